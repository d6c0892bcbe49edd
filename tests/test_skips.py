"""With BLOCKWAVE_REQUIRE_TOOLS, as in CI, a missing tool fails its tests."""

import os
import subprocess
import sys

import pytest

from tests.sources import ROOT

SKIPS = """
import pytest
from tests.support import needs_tensorrt

@needs_tensorrt
def test_tensorrt(): pass

def test_csnet(csnet_folder): pass

@pytest.mark.skipif(True, reason="needs a new tool")
def test_marked(): pass

def test_imported(): pytest.importorskip("a_new_tool")

def test_for_other_machines(): pytest.skip("is about machines with no GPU")
"""


@pytest.mark.parametrize(("required", "summary"), [("", "5 skipped"), ("1", "1 failed, 1 skipped, 3 errors")])
def test_skips(tmp_path, required, summary):
    (tmp_path / "test_it.py").write_text(SKIPS)
    code = "import sys, pytest; sys.modules['tensorrt'] = sys.modules['tensorrt_rtx'] = None; pytest.main(sys.argv[1:])"
    variables = os.environ | {"BLOCKWAVE_REQUIRE_TOOLS": required, "BLOCKWAVE_CSNET_DIR": ""}
    command = [sys.executable, "-c", code, "-q", "-p", "tests.conftest", tmp_path / "test_it.py"]
    output = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True).stdout
    assert output.splitlines()[-1].startswith(f"{summary} in ")
