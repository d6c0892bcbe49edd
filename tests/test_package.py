"""The package as a whole: its names, its layers and its installs."""

import ast
import importlib
import inspect
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

from blockwave.cli import main
from tests.support import run_python

ROOT = Path(__file__).parents[1]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]

# Programs rely on these. A name or parameter may be added, and none may go or move.
PUBLIC = {
    "blockwave": {"BlockwaveError": None, "InputError": None, "UnavailableError": None},
    "blockwave.models": {
        "SpaceToDepth": "block order column_major",
        "DepthToSpace": "block order column_major",
        "SplitByPhase": "block",
        "ReshapeConcat": "block",
        "convn": "input kernel mode axes",
        "CSNet": "measurements",
        **dict.fromkeys(["FFTConv1d", "FFTConv2d", "FFTConv3d"]),
    },
    "blockwave.export": {"export": "model args path dynamic_shapes dtype portable keep_convs"},
    "blockwave.runtime": {
        "load": "path backend threads",
        "build_engine": "onnx_path engine_path shapes tf32 timing_cache progress",
        "validate": "model exported args tolerance picture",
        "Session": None,
        "TensorSpec": "name dtype shape",
        "Report": "backend implementation checks skipped module diagnosis picture",
        "Check": "shapes output problem error tolerance largest_error largest_tolerance",
    },
    "blockwave.plugins.cpu": dict.fromkeys(["library_path", "is_compiled", "instruction_set", "instruction_sets"], ""),
    "blockwave.plugins.tensorrt": {"register": ""},
    "blockwave.cli": {"main": None},
}

MAY_IMPORT = {
    "core": set(),
    "plugins": {"core"},
    "models": {"core"},
    "export": {"core", "models", "plugins"},
    "runtime": {"core", "plugins"},
    "cli": {"core", "plugins", "models", "export", "runtime"},
}


@pytest.mark.parametrize("package", PUBLIC)
def test_public_names(package):
    module = importlib.import_module(package)
    assert set(module.__all__) == set(PUBLIC[package])
    for name, parameters in PUBLIC[package].items():
        if parameters is not None:
            assert list(inspect.signature(getattr(module, name)).parameters) == parameters.split()


def test_commands():
    assert " ".join(main.commands) == "deploy export build validate run bench optimize triton report doctor"


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_import_directions(folder):
    used = set()
    for node in (node for file in (ROOT / folder).rglob("*.py") for node in ast.walk(ast.parse(file.read_text()))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for top, second, *_ in (f"{prefix}{alias.name}.".split(".") for alias in node.names):
                used |= {second if second in MAY_IMPORT else "core"} if top == "blockwave" else set()
    assert used
    assert used - {folder} <= MAY_IMPORT[folder]


def test_every_subpackage_is_listed():
    folders = [file.parent.relative_to(ROOT) for name in MAY_IMPORT for file in (ROOT / name).rglob("__init__.py")]
    assert {".".join(["blockwave", *f.parts]).removesuffix(".core") for f in folders} == set(SETTINGS["packages"])


def test_help_imports_nothing_heavy():
    code = """
import sys
from blockwave.cli import main
for arguments in [[], *([name] for name in main.commands)]:
    main([*arguments, "--help"], standalone_mode=False)
print(sorted({"numpy", "onnx", "torch", "rich", "polygraphy"} & set(sys.modules)))
"""
    assert run_python(code).splitlines()[-1] == "[]"


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    ignored = shutil.ignore_patterns(".*", "build", "*.so", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, folder / "source", ignore=ignored)
    subprocess.run(
        [sys.executable, "-m", "build", "--sdist", "--outdir", folder, folder / "source"],
        check=True,
        capture_output=True,
    )
    return next(folder.glob("*.tar.gz"))


@pytest.mark.parametrize(("compiler", "implementation"), [("c++", "native"), ("no-such-compiler", "portable")])
@pytest.mark.thorough
def test_installed_copy_deploys(sdist, tmp_path, compiler, implementation):
    """pip makes a wheel of the sdist. `make install-check` also installs the dependencies afresh."""
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-cache-dir",
        "--target",
        tmp_path / "site",
        sdist,
    ]
    subprocess.run(install, env=os.environ | {"CXX": compiler, "CXXFLAGS": "-O0"}, check=True, capture_output=True)
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((1, 1, 40, 50), np.float32))
    code = """
import sys
sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in repr(finder).lower()]
from blockwave.cli import main
for command in ("deploy restore -i x.npy -o out --no-engine", "doctor"):
    assert not main(command.split(), standalone_mode=False)
assert all("/site/" in module.__file__ for name, module in sys.modules.items() if name.startswith("blockwave"))
"""
    output = run_python(code, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")})
    assert f"cpu ({implementation})" in output
    assert ("the native kernel was not compiled" in output) == (implementation == "portable")
    assert (tmp_path / "site/blockwave/py.typed").exists()
