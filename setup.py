"""Compiles the ONNX Runtime custom-op library. Everything else is in pyproject.toml."""

import os
import platform
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

NATIVE = Path("plugins/cpu/native")
KERNELS = NATIVE / "kernels.cpp"
FLAGS = ["-std=c++17", "-O3", "-g0", "-fvisibility=hidden", "-ffp-contract=fast", "-fno-wrapv"]

# Instruction set: vector lanes, and the flags that enable it.
INSTRUCTION_SETS: dict[str, tuple[int, list[str]]] = {"baseline": (4, [])}
if platform.machine() == "x86_64":
    INSTRUCTION_SETS["avx2"] = (8, ["-mavx2", "-mfma", "-mf16c", "-mtune=skylake"])
    INSTRUCTION_SETS["avx512"] = (16, ["-mavx512f", "-mfma", "-mtune=skylake-avx512"])


class BuildNativeLibrary(build_ext):
    """Builds a plain shared library, with one copy of the kernels for each instruction set."""

    def get_ext_filename(self, fullname: str) -> str:
        return str(Path(*fullname.split("."))) + ".so"

    def build_extension(self, ext: Extension) -> None:
        jobs = [
            (str(KERNELS), isa, [*flags, f"-DBLOCKWAVE_ISA={isa}", f"-DBLOCKWAVE_LANES={lanes}"])
            for isa, (lanes, flags) in INSTRUCTION_SETS.items()
        ]
        jobs += [(source, "common", []) for source in ext.sources if Path(source) != KERNELS]

        def compile_one(source: str, folder: str, flags: list[str]) -> str:
            output = str(Path(self.build_temp, folder))
            return self.compiler.compile([source], output, extra_postargs=FLAGS + flags)[0]

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(lambda job: compile_one(*job), jobs))
        self.compiler.link_shared_object(
            objects, self.get_ext_fullpath(ext.name), extra_postargs=["-pthread"], target_lang="c++"
        )


setup(
    ext_modules=[
        Extension("blockwave.plugins.cpu.libblockwave_ort", sorted(map(str, NATIVE.glob("*.cpp"))))
    ],
    cmdclass={"build_ext": BuildNativeLibrary},
)
