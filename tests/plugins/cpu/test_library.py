from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from blockwave import UnavailableError
from blockwave.graph import single_node_model
from blockwave.plugins import cpu
from blockwave.runtime import load
from tests.plugins.conformance import normal
from tests.reference import assert_close, direct_conv
from tests.support import run_python, stock_session


def test_each_instruction_set_is_a_different_kernel(monkeypatch):
    x, w = normal((1, 1, 99, 99)), normal((1, 1, 15, 15))
    results = set()
    for name in cpu.instruction_sets():
        monkeypatch.setenv("BLOCKWAVE_CPU_ISA", name)
        session = stock_session(single_node_model(x.shape, w, [0] * 4, 1), cpu.library_path())
        results.add(session.run(None, {"x": x})[0].tobytes())
    assert len(results) == len(cpu.instruction_sets())


def test_unknown_instruction_set(monkeypatch, onnx_path):
    onnx.save(single_node_model((1, 1, 9), normal((1, 1, 3)), [0, 0], 1), onnx_path)
    monkeypatch.setenv("BLOCKWAVE_CPU_ISA", "mmx")
    with pytest.raises(UnavailableError, match=r"'mmx', but this CPU runs only: .*baseline"):
        load(onnx_path, "cpu")


def test_an_overridden_initializer_is_not_cached():
    x, w = normal((1, 1, 200)), normal((1, 1, 33))
    model = single_node_model(x.shape, w, [0, 0], 1)
    model.graph.input.append(onnx.helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, w.shape))
    session = stock_session(model, cpu.library_path())
    session.run(None, {"x": x})
    assert_close(session.run(None, {"x": x, "w": -w})[0], direct_conv(x, -w, [0, 0], 1))


@pytest.mark.parametrize("group", [1, 4])
def test_eight_threads_share_a_session(onnx_path, group):
    w, pads = normal((4, 4 // group, 11, 11)), [5] * 4
    onnx.save(single_node_model(("n", 4, "h", "w"), w, pads, group), onnx_path)
    session = load(onnx_path, "cpu", threads=2)

    def work(seed):
        random = np.random.default_rng(seed)
        for _ in range(20):
            x = normal((random.integers(1, 3), 4, *random.integers(1, 70, 2)), random.integers(1000))
            assert_close(session.run(x)[0], direct_conv(x, w, pads, group))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


# Not getrusage(): its peak is inherited from pytest, which is far larger than this process.
MEMORY = """
import re, sys, numpy as np, onnx
from pathlib import Path
from blockwave.graph import single_node_model
from blockwave.runtime import load

def mebibytes(field):
    return int(re.search(field + r":\\s+(\\d+) kB", Path("/proc/self/status").read_text())[1]) >> 10

random = np.random.default_rng(0)
onnx.save(single_node_model((1, 2, "h", "w"), random.random((2, 1, 9, 9)), [4] * 4, 2), sys.argv[1])
session = load(sys.argv[1], "cpu", threads=1)
"""


def test_memory_stays_flat_over_ten_thousand_sizes(onnx_path):
    code = """
def run(count):
    for height, width in random.integers(1, 150, (count, 2)):
        session.run(np.ones((1, 2, height, width), np.float32))
    return mebibytes("VmRSS")
print(run(1000), run(9000))
"""
    warm, later = map(int, run_python(MEMORY + code, onnx_path).split())
    assert later - warm <= 4


def test_scratch_does_not_grow_with_the_input(onnx_path):
    code = """
x = np.ones((1, 2, 4096, 4096), np.float32)
before = mebibytes("VmRSS")
(y,) = session.run(x)
print(mebibytes("VmHWM") - before - (y.nbytes >> 20))
"""
    # Much less than zero would mean that the measurement missed even the output.
    assert -4 <= int(run_python(MEMORY + code, onnx_path)) <= 16
