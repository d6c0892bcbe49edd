"""The same source, compiled in other ways than `pip install` does."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from blockwave.plugins import cpu
from scripts.native_build import BASELINE, X86, compile_native
from tests.support import require_tool

HERE = Path(__file__).parent


def test_under_address_and_undefined_behaviour_sanitizers(tmp_path):
    runtimes = [subprocess.getoutput(f"g++ -print-file-name={name}") for name in ("libasan.so", "libstdc++.so")]
    require_tool(all(Path(path).is_absolute() for path in runtimes), "needs g++ and its sanitizers")
    sets = dict(X86 if platform.machine() == "x86_64" else BASELINE)
    if "avx512" in sets and "avx512" not in cpu.instruction_sets():
        # The 16-lane logic then runs as the baseline, on whatever vectors this CPU has.
        sets |= {"baseline": (16, ["-Wno-psabi"]), "avx512": (4, ["-O0", "-fno-sanitize=all"])}
    flags = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    library = compile_native(tmp_path / "sanitized.so", flags=flags, instruction_sets=sets, compiler="g++")
    assert b"__asan_report_load" in library.read_bytes()

    variables = {
        "LD_PRELOAD": ":".join(runtimes),
        "ASAN_OPTIONS": "detect_leaks=0",
        "BLOCKWAVE_TEST_LIBRARY": str(library),
    }
    command = [sys.executable, "-m", "pytest", "-qxs", HERE / "test_conformance.py", HERE / "test_malformed.py"]
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]


@pytest.mark.skipif(
    not (shutil.which("aarch64-linux-gnu-g++") and shutil.which("qemu-aarch64")),
    reason="needs g++-aarch64-linux-gnu and qemu-user",
)
@pytest.mark.thorough
def test_on_emulated_arm(tmp_path):
    program = compile_native(
        tmp_path / "check", [HERE / "self_check.cpp"], ["-static"], BASELINE, "aarch64-linux-gnu-g++"
    )
    errors = [float(word) for word in subprocess.check_output(["qemu-aarch64", program]).split()]
    assert len(errors) == 4
    assert max(errors) < 2e-6
