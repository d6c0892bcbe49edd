import re
from pathlib import Path

import pytest

from blockwave.plugins.cuda import _capture
from tests.plugins.cuda.rig import Gpu
from tests.support import run_python

triton = pytest.importorskip("triton")
ROOT = Path(__file__).parents[3]
# The most that one block may have.
SHARED_BYTES = {"sm_80": 163 << 10, "sm_90": 227 << 10}


def test_every_configuration_compiles_once_and_fits_its_chip():
    report = run_python("from benchmarks.gpu_compiler import main; main()", cwd=ROOT)
    rows = [line.strip("| ").split(" | ") for line in report.splitlines() if "sm_" in line]
    # 18 fused kernels and 7 others; sm_80 is not offered the two largest in float32.
    assert [sum(row[1] == chip for row in rows) for chip in SHARED_BYTES] == [23, 25]
    for name, chip, warps, _registers, spilled, shared, tensor_cores in rows:
        assert int(shared) <= SHARED_BYTES[chip], name
        assert int(spilled) == 0, name
        if name.startswith("fused"):
            assert tensor_cores.endswith(" wgmma" if chip == "sm_90" and int(warps) >= 4 else " mma"), name
        else:
            assert int(shared) == 0, name


def test_driver_names_and_constants_are_cudas():
    header = (Path(triton.__file__).parent / "backends/nvidia/include/cuda.h").read_text()
    source = "".join(Path(module).read_text() for module in (_capture.__file__, Path(__file__).with_name("rig.py")))
    names = set(re.findall(r"\bcu(?:Stream|Graph|Thread)\w+", source))
    assert len(names) == 7
    assert all(re.search(rf"\b{name}\b", header) for name in names)
    constants = {
        "CU_STREAM_CAPTURE_MODE_RELAXED": _capture._RELAXED,
        "CU_STREAM_CAPTURE_MODE_GLOBAL": Gpu._STRICTEST_CAPTURE,
        "CU_STREAM_NON_BLOCKING": Gpu._NON_BLOCKING,
    }
    assert {name: int(re.search(rf"{name} += (\w+)", header)[1], 0) for name in constants} == constants
