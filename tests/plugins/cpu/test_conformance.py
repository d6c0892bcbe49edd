import os

import pytest

from blockwave.plugins import cpu
from tests.plugins.conformance import Conformance
from tests.plugins.onnx_convolver import onnx_convolver

# The sanitizer and lane-count tests run this file again, on a library of their own.
LIBRARY = os.environ.get("BLOCKWAVE_TEST_LIBRARY") or cpu.library_path()


class TestNative(Conformance):
    @pytest.fixture(params=list(enumerate(cpu.instruction_sets())), ids=lambda param: param[1])
    def convolver(self, request, monkeypatch):
        index, name = request.param
        monkeypatch.setenv("BLOCKWAVE_CPU_ISA", name)
        return onnx_convolver(LIBRARY, threads=3 if index == 0 else 1)
