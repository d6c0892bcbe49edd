"""Compiles the ONNX Runtime custom-op library. Everything else is in pyproject.toml."""

import runpy
import subprocess
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

compile_native = runpy.run_path("scripts/native_build.py")["compile_native"]


class BuildNativeLibrary(build_ext):
    """Builds a plain shared library, which any language can load, in place of a Python extension."""

    def get_ext_filename(self, fullname: str) -> str:
        return str(Path(*fullname.split("."))) + ".so"

    def build_extension(self, ext: Extension) -> None:
        try:
            compile_native(Path(self.get_ext_fullpath(ext.name)))
        except (OSError, subprocess.CalledProcessError) as error:
            raise CompileError(str(error)) from error


# Optional: with no compiler the install succeeds, and sessions run the portable form.
library = Extension("blockwave.plugins.cpu.libblockwave_ort", ["plugins/cpu/native/ort_op.cpp"], optional=True)
setup(ext_modules=[library], cmdclass={"build_ext": BuildNativeLibrary})
