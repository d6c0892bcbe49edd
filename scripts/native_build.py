"""Builds the native sources for tests and benchmarks. The flags and the list of sources are in the CMake files."""

import os
import subprocess
import sysconfig
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NATIVE = ROOT / "plugins/cpu/native"


def build_library(
    folder: Path, compiler: str | None = None, flags: Sequence[str] = (), cmake_options: Sequence[str] = ()
) -> Path:
    """Build the custom-op library in `folder`. `compiler` replaces CXX, and `flags` follow CXXFLAGS."""
    _build("blockwave_ort", folder, compiler, flags, cmake_options)
    return folder / "libblockwave_ort.so"


def build_program(source: Path, folder: Path, compiler: str | None = None, flags: Sequence[str] = ()) -> Path:
    """Build an executable in `folder`, from the kernels and a source that has a main()."""
    _build("program", folder, compiler, flags, [f"-DBLOCKWAVE_PROGRAM={source.resolve()}"])
    return folder / "program"


def _build(target: str, folder: Path, compiler: str | None, flags: Sequence[str], options: Sequence[str]) -> None:
    variables = dict(os.environ)
    # The dev extra installs cmake and ninja, and the environment need not be activated.
    variables["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    variables["CXXFLAGS"] = " ".join([os.environ.get("CXXFLAGS", ""), *flags])
    if compiler:
        variables["CXX"] = compiler
    subprocess.run(["cmake", "-G", "Ninja", "-S", ROOT, "-B", folder, *options], env=variables, check=True)
    subprocess.run(["cmake", "--build", folder, "--target", target], env=variables, check=True)
