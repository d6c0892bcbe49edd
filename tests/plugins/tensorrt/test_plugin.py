import ml_dtypes
import numpy as np
import onnx
import pytest
import torch

from blockwave import BlockwaveError
from blockwave.graph import single_node_model
from blockwave.plugins.tensorrt import failures
from blockwave.plugins.tensorrt.bindings import import_tensorrt, logger
from blockwave.runtime import build_engine
from blockwave.runtime.backends._engine_builder import count_plugin_layers, parse_network
from tests.plugins.conformance import Conformance, normal
from tests.plugins.tensorrt.driver import Context, create
from tests.reference import assert_close, direct_conv
from tests.support import needs_tensorrt, run_python

pytestmark = needs_tensorrt


def poisoned_output(x, w, pads):
    rank = x.ndim - 2
    sizes = [x.shape[2 + i] + pads[i] + pads[rank + i] - w.shape[2 + i] + 1 for i in range(rank)]
    return np.full((len(x), len(w), *sizes), np.nan, x.dtype)


class TestCallbacks(Conformance):
    dtypes = (np.float32, np.float16, ml_dtypes.bfloat16)

    @pytest.fixture
    def convolver(self):
        def convolver(x_shape, w, pads, group, dtype, constant):
            context = Context(create(pads, group, constant))
            return lambda x, w: context.enqueue(x, w, poisoned_output(x, w, pads))

        return convolver


@pytest.mark.parametrize(("constant", "transforms"), [(True, 4), (False, 6)])
def test_constant_spectrum_is_computed_once(constant, transforms):
    x, w = normal((1, 2, 3, 5, 4)), normal((2, 2, 2, 2, 2))
    context = Context(create([0] * 6, 1, constant))
    with torch.profiler.profile() as profile:
        for _ in range(3):
            context.enqueue(x, w, poisoned_output(x, w, [0] * 6))
    assert sum(event.name == "aten::fft_rfftn" for event in profile.events()) == transforms


def test_contexts_keep_their_own_state():
    built, x = create([0, 0], 1, True), normal((1, 1, 50))
    for w in (normal((1, 1, 9), 1), normal((1, 1, 9), 2)):
        assert_close(Context(built).enqueue(x, w, poisoned_output(x, w, [0, 0])), direct_conv(x, w, [0, 0], 1))


def test_failed_enqueue_poisons_the_output_and_surfaces():
    x, w, stale = normal((1, 1, 50)), normal((1, 1, 9)), np.ones((1, 1, 41), np.float32)

    def swallow_as_tensorrt_does():
        with failures.watching("the run failed"), pytest.raises(ValueError, match="shape"):
            Context(create([0, 0], 1, True)).enqueue(x, w, stale)

    with pytest.raises(BlockwaveError, match="the run failed: the callback enqueue failed"):
        swallow_as_tensorrt_does()
    assert np.isnan(stale).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    ("x", "w", "pads", "expected"),
    [
        ((2, 4, 100), (6, 2, 31), [30, 0], (2, 6, 100)),
        (("n", 4, "h", 20), (6, 2, 5, 7), [1, 2, 3, 4], (-1, 6, -1, 20)),
        ((1, 4, 9, 10, 11), (4, 2, 3, 3, 3), [0] * 6, (1, 4, 7, 8, 9)),
    ],
)
def test_network_holds_the_plugin_and_builds(onnx_path, x, w, pads, expected, dtype):
    onnx.save(single_node_model(x, normal(w), pads, 2, dtype), onnx_path)
    trt = import_tensorrt()
    builder = trt.Builder(logger())
    network, _parser = parse_network(builder, onnx_path, 1, failures.FailureLog("parsing"))
    assert count_plugin_layers(network) == 1
    assert tuple(network.get_output(0).shape) == expected
    assert network.get_output(0).dtype == getattr(trt, np.dtype(dtype).name)

    shapes = {"x": [(1, 4, 8, 20), (2, 4, 30, 20), (8, 4, 64, 20)]} if "n" in x else None
    build_engine(onnx_path, onnx_path.with_suffix(".engine"), shapes)
    assert b"FftConv" in onnx_path.with_suffix(".engine").read_bytes()


@pytest.mark.parametrize("callback", ["get_workspace_size", "get_fields_to_serialize", "get_output_shapes"])
def test_exception_in_a_callback_fails_the_build(onnx_path, monkeypatch, callback):
    from blockwave.plugins.tensorrt._fft_conv import FftConvPlugin

    def broken(*arguments):
        raise RuntimeError("planted")

    broken.__name__ = callback
    monkeypatch.setattr(FftConvPlugin, callback, failures.recorded(broken))
    onnx.save(single_node_model((1, 1, 50), normal((1, 1, 9)), [0, 0], 1), onnx_path)
    with pytest.raises(BlockwaveError, match=f"{callback} failed: planted"):
        build_engine(onnx_path, onnx_path.with_suffix(".engine"))
    assert [file.name for file in onnx_path.parent.iterdir()] == ["model.onnx"]


def test_every_callback_records_its_exceptions():
    from blockwave.plugins.tensorrt import _fft_conv

    methods = [*vars(_fft_conv.FftConvPlugin).items(), *vars(_fft_conv.FftConvCreator).items()]
    callbacks = [method for name, method in methods if callable(method) and not name.startswith("_")]
    assert len(callbacks) > 10
    assert all(hasattr(callback, "__wrapped__") for callback in callbacks)


def test_rtx_imported_first_is_an_error_not_an_abort(onnx_path):
    if import_tensorrt().__name__ != "tensorrt_rtx":
        pytest.skip("is about the TensorRT-RTX wheel")
    onnx.save(single_node_model((1, 1, 50), normal((1, 1, 9)), [0, 0], 1), onnx_path)
    code = """
import os, sys, tensorrt_rtx, blockwave.runtime
os.environ["POLYGRAPHY_USE_TENSORRT_RTX"] = "1"
try:
    blockwave.runtime.build_engine(sys.argv[1], sys.argv[1] + ".engine")
except blockwave.UnavailableError as error:
    print(error)
"""
    assert "register() before importing" in run_python(code, onnx_path)
