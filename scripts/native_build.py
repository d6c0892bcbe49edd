"""Compiles the native kernel: for setup.py, and in other forms for tests and benchmarks."""

import os
import platform
import shlex
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

NATIVE = Path(__file__).resolve().parents[1] / "plugins/cpu/native"
FLAGS = ["-std=c++17", "-O3", "-fPIC", "-pthread", "-fvisibility=hidden", "-ffp-contract=fast", f"-I{NATIVE}"]

# Instruction set: vector lanes, and the flags that enable it.
BASELINE = {"baseline": (4, [])}
X86 = {
    **BASELINE,
    "avx2": (8, ["-mavx2", "-mfma", "-mf16c", "-mtune=skylake"]),
    "avx512": (16, ["-mavx512f", "-mfma", "-mtune=skylake-avx512"]),
}


def compile_native(
    target: Path,
    programs: Sequence[Path] = (),
    flags: Sequence[str] = (),
    instruction_sets: Mapping[str, tuple[int, list[str]]] = X86 if platform.machine() == "x86_64" else BASELINE,
    compiler: str = os.environ.get("CXX", "c++"),
) -> Path:
    """Make a shared library, or an executable if `programs` has a main(). kernels.cpp goes in once for each set."""
    jobs = [
        [NATIVE / "kernels.cpp", *enabling, f"-DBLOCKWAVE_ISA={name}", f"-DBLOCKWAVE_LANES={lanes}"]
        for name, (lanes, enabling) in instruction_sets.items()
    ]
    jobs += [[source] for source in [*sorted(NATIVE.glob("*.cpp")), *programs] if source.name != "kernels.cpp"]
    command = [*shlex.split(compiler), *FLAGS, *shlex.split(os.environ.get("CXXFLAGS", "")), *flags]
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = [Path(folder, f"{index}.o") for index in range(len(jobs))]
        list(pool.map(lambda job, out: subprocess.run([*command, "-c", *job, "-o", out], check=True), jobs, objects))
        subprocess.run([*command, *([] if programs else ["-shared"]), *objects, "-o", target], check=True)
    return target
