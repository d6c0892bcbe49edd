"""The GPU check, rehearsed on the CPU. This is also what runs the `check_` files in Triton's interpreter."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support import needs_no_gpu, needs_tensorrt, needs_triton

pytestmark = needs_triton
SCRIPT = Path(__file__).parents[3] / "scripts" / "gpu_check.py"
BARE = """
import sys
sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in repr(finder).lower()]
sys.modules.update(dict.fromkeys(["hypothesis", "scipy", "scipy.signal", "ml_dtypes", "onnxruntime", "onnx_ir"]))
sys.modules.update(dict.fromkeys(["onnxscript", "polygraphy", "tensorrt", "tensorrt_rtx"]))
"""


def gpu_check(folder, *arguments, startup=None):
    variables = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    if startup:
        (folder / "sitecustomize.py").write_text(startup)
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    result = subprocess.run(
        [sys.executable, SCRIPT, *arguments],
        cwd=folder,
        env=variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    return result.returncode, result.stdout.decode()


def test_rehearsal_from_a_bare_checkout(tmp_path):
    status, output = gpu_check(tmp_path, "--rehearse", startup=BARE)
    assert status == 0, output
    assert int(re.search(r"(\d+) passed", output)[1]) > 120
    assert {line.split(": ")[-1] for line in output.splitlines() if "SKIPPED" in line} == {"needs CUDA's streams"}
    rows = [line.strip("| ").split(" | ") for line in output.splitlines() if line.startswith("| tiny")]
    assert len(rows) == 16
    assert all(row.count("-") == 2 for row in rows)  # CuPy, and the target
    for phrase in ["scipy.signal is not installed", "skipped: TensorRT is not installed", "nothing ran on a GPU"]:
        assert phrase in output
    assert "engines: NOTHING RAN" in output


def test_engine_stage_that_runs_nothing_does_not_succeed(tmp_path):
    status, output = gpu_check(tmp_path, "--rehearse", "--only", "engines", startup=BARE)
    assert status == 2, output


@needs_tensorrt
def test_rehearsal_of_the_engines(tmp_path):
    status, output = gpu_check(tmp_path, "--rehearse", "--only", "engines")
    assert status == 0, output
    for route in ["plugin", "plugin, float16", "portable"]:
        assert f"TensorRT, {route}, tiny-2d: passed on cpu" in output
    assert re.search("its own DFT, tiny-2d: (passed|skipped: TensorRT cannot build)", output)


def test_peer_that_a_bare_checkout_lacks():
    import torch

    from benchmarks import gpu_peers, gpu_workloads
    from tests.reference import assert_close, direct_conv

    for workload in gpu_workloads.TINY:
        x, w = torch.randn(workload.input), torch.randn(workload.weight)
        expected = direct_conv(x, w, workload.pads, workload.group)
        (run,) = gpu_peers.fftconvolve(workload, x, w)
        assert_close(run(), expected)
        assert_close(gpu_peers.reference(workload, x, w), expected, 1e-12)


def test_failed_stage_fails_the_check(tmp_path):
    startup = "import os, sys\nif 'benchmarks.gpu' in sys.orig_argv:\n    os._exit(3)"
    status, output = gpu_check(tmp_path, "--rehearse", "--only", "benchmarks", startup=startup)
    assert status == 1
    assert "benchmarks: FAILED with status 3" in output


@needs_no_gpu
def test_no_gpu_is_a_failure(tmp_path):
    status, output = gpu_check(tmp_path)
    assert status == 2
    assert "sees no GPU" in output
