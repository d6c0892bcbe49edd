"""Every `python` and `sh` block of a page runs, in order, in one empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import needs_tensorrt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks_of(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


SLOW_PAGES = ["commands", "export", "polygraphy", "serving", "validation"]
MARKS = {"tensorrt": needs_tensorrt, **dict.fromkeys(SLOW_PAGES, pytest.mark.thorough)}


@pytest.mark.parametrize(
    "page", [pytest.param(p, id=p.name, marks=MARKS.get(p.stem, ())) for p in PAGES if blocks_of(p)]
)
def test_examples(page, tmp_path):
    # One interpreter runs them all, so a block may use the names of those before it.
    steps = [
        code if language == "python" else f"__import__('subprocess').run(['bash', '-euc', {code!r}], check=True)"
        for language, code in blocks_of(page)
    ]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    (tmp_path / "page.py").write_text("\n".join(steps))
    command = [sys.executable, "page.py"]
    result = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    "page",
    [*PAGES, *sorted(ROOT.glob("examples/*/README.md")), ROOT / "examples/README.md"],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_links(page):
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", re.sub(r"(?s)```.*?```", "", page.read_text())):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_readme_lists_every_page():
    assert set(re.findall(r"\(docs/([\w-]+\.md)\)", PAGES[0].read_text())) == {page.name for page in PAGES[1:]}
