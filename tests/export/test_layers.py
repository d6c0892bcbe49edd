"""blockwave's own layers, through export and every way to run the file."""

import numpy as np
import onnx
import pytest
import torch
from torch.export import Dim

from blockwave import InputError, models
from blockwave.export import export
from blockwave.models import (
    DepthToSpace,
    FFTConv1d,
    FFTConv2d,
    FFTConv3d,
    ReshapeConcat,
    SpaceToDepth,
    SplitByPhase,
    convn,
)
from blockwave.runtime import build_engine, load, validate
from tests.cases import CONVOLUTIONS, REARRANGEMENTS, single_precision
from tests.reference import assert_close
from tests.support import Binary, Function, needs_tensorrt, op_types, stock_session

ANY = Dim.DYNAMIC


def fft_conv_attributes(path):
    (node,) = (node for node in onnx.load(path).graph.node if node.op_type == "FftConv")
    return {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}


@pytest.mark.parametrize(("x", "k", "mode", "axes", "expected"), CONVOLUTIONS)
def test_known_convolutions(onnx_path, x, k, mode, axes, expected, monkeypatch):
    x, k = single_precision(x), single_precision(k)
    export(Binary(lambda x, k: convn(x, k, mode, axes)), (x, k), onnx_path)
    assert_close(load(onnx_path, "cpu").run(x, k)[0], expected)
    monkeypatch.setattr("blockwave.plugins.cpu.is_compiled", lambda: False)
    session = load(onnx_path, "cpu")
    assert session.implementation == "portable"
    assert_close(session.run(x, k)[0], expected)


@pytest.mark.parametrize(("layer", "order", "shape", "expected"), REARRANGEMENTS)
def test_known_orders(onnx_path, layer, order, shape, expected):
    x = np.arange(8, dtype=np.float32).reshape(shape)
    export(getattr(models, layer)(2, order), (x,), onnx_path)
    assert stock_session(onnx_path).run(None, {"x": x})[0].ravel().tolist() == expected


@pytest.mark.parametrize(
    ("layer", "shape", "dtype"),
    [
        (SpaceToDepth(2, "dcr"), (2, 3, 4, 6), torch.float32),
        (SplitByPhase(), (2, 1, 16, 8), torch.float32),
        (SplitByPhase(), (2, 3, 16, 8), torch.float16),
        (SpaceToDepth((2, 1, 3), "dcr", column_major=True), (1, 2, 4, 4, 6), torch.int32),
        (DepthToSpace(3), (2, 18, 2, 3), torch.float32),
        (DepthToSpace((4,), "dcr"), (2, 8, 5), torch.float32),
        (ReshapeConcat(), (2, 16, 3, 2), torch.float32),
        (ReshapeConcat(2), (2, 12, 3, 2), torch.float32),
    ],
    ids=str,
)
def test_rearrangements_are_standard_and_exact(onnx_path, layer, shape, dtype):
    x = (torch.randn(shape) * 100).to(dtype)
    export(layer, (x,), onnx_path, ({axis: ANY for axis in range(x.ndim) if axis != 1},))
    assert {node.domain for node in onnx.load(onnx_path).graph.node} == {""}
    assert validate(layer, onnx_path, (x,), tolerance=0).passed


LAYERS = {
    "causal": (lambda: FFTConv1d(4, 4, 65, padding="causal", groups=4), (2, 4, 100)),
    "strided": (lambda: FFTConv2d(3, 64, 1, (2, 1), 1), (1, 3, 32, 128)),
    "dilated": (lambda: FFTConv2d(4, 6, (5, 4), (1, 3), (2, 3), (2, 3), 2, padding_mode="reflect"), (1, 4, 20, 21)),
    "circular": (lambda: FFTConv1d(1, 2, 6, padding="same", padding_mode="circular"), (2, 1, 30)),
    "volume": (lambda: FFTConv3d(2, 2, 5, padding="same", bias=False), (1, 2, 8, 9, 10)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_convolution_layers(onnx_path, name):
    layer, x = LAYERS[name][0](), torch.randn(LAYERS[name][1])
    export(layer, (x,), onnx_path, ({axis: ANY for axis in range(x.ndim) if axis != 1},))
    onnx.checker.check_model(onnx_path, full_check=True)
    assert fft_conv_attributes(onnx_path)["constant_weight"] == 1
    assert_close(stock_session(onnx_path).run(None, {"input": x.numpy()})[0], layer(x))
    report = validate(layer, onnx_path, (x,))
    assert report.passed, report
    assert report.implementation == "native"


def test_dynamic_length(onnx_path):
    model = Function(lambda x, k: convn(x, k), k=torch.randn(113))
    export(model, (torch.randn(2, 1, 400),), onnx_path, ({0: Dim("batch"), 2: Dim("length")},))
    assert op_types(onnx_path) == ["FftConv"]
    onnx.shape_inference.infer_shapes(onnx.load(onnx_path), check_type=True, strict_mode=True)
    for shape in [(1, 1, 1), (5, 1, 401), (1, 1, 5000)]:
        x = torch.randn(shape)
        assert_close(load(onnx_path).run(x)[0], model(x))


def test_large_computed_kernel_is_folded(onnx_path):
    def forward(x, decay):
        return convn(x, torch.fft.irfft(torch.polar(decay, decay)), "same", -1)

    model, x = Function(forward, decay=torch.rand(64, 8193)), torch.randn(1, 64, 500)
    export(model, (x,), onnx_path)
    assert op_types(onnx_path) == ["FftConv"]
    assert fft_conv_attributes(onnx_path)["constant_weight"] == 1
    assert validate(model, onnx_path, (x,)).passed


@pytest.mark.parametrize("portable", [False, True])
def test_each_item_has_its_own_kernel_of_any_size(onnx_path, portable):
    model, inputs = Binary(lambda x, k: convn(x, k, "same", 2)), (torch.randn(2, 3, 90), torch.randn(2, 3, 9))
    export(model, inputs, onnx_path, ({0: ANY, 2: ANY}, {0: ANY, 2: ANY}), portable=portable)
    report = validate(model, onnx_path, inputs)
    assert report.passed, report
    assert len({check.shapes for check in report.checks}) > 6
    assert report.implementation == ("portable" if portable else "native")


@pytest.mark.parametrize("kinds", [(torch.complex64, torch.float32), (torch.float32, torch.complex64)])
def test_complex_tensors_have_a_last_axis_of_two(onnx_path, kinds):
    model = Function(lambda x, k: convn(x, k, "same", (1, 2)), k=torch.randn(3, 4, dtype=kinds[1]))
    x = torch.randn(2, 10, 11, dtype=kinds[0])
    export(model, (x,), onnx_path, ({0: ANY},))
    assert stock_session(onnx_path).get_outputs()[0].shape[1:] == [10, 11, 2]
    (y,) = load(onnx_path).run(x.numpy())
    assert y.dtype == np.complex64
    assert_close(y, model(x))


@pytest.mark.parametrize("portable", [False, True])
def test_float16(onnx_path, portable):
    layer, x = FFTConv2d(1, 1, 5), torch.randn(1, 1, 528, 422)
    export(layer, (x,), onnx_path, dtype=torch.float16, portable=portable)
    assert load(onnx_path).run(x)[0].dtype == np.float16
    assert 1e-5 < validate(layer, onnx_path, (x,)).error < 1e-3


@needs_tensorrt
def test_bfloat16_is_for_tensorrt_alone(onnx_path):
    export(FFTConv2d(1, 1, 5), (torch.randn(1, 1, 528, 422),), onnx_path, dtype="bfloat16")
    build_engine(onnx_path, onnx_path.with_suffix(".engine"))
    assert '"dtype": "bfloat16"' in onnx_path.with_suffix(".engine.json").read_text()
    with pytest.raises(RuntimeError, match="only TensorRT runs"):
        load(onnx_path, "cpu")


@pytest.mark.thorough
def test_inside_a_branch(onnx_path):
    def forward(x, k):
        return torch.cond(x.sum() > 0, lambda x, k: convn(x, k, "same"), lambda x, k: -x, (x, k))

    model = Function(forward, k=torch.randn(5))
    export(model, (torch.rand(30),), onnx_path)
    for x in (torch.rand(30), -torch.rand(30)):
        assert_close(load(onnx_path).run(x)[0], model(x))


def test_block_that_does_not_divide(onnx_path):
    with pytest.raises(InputError, match="does not divide"):
        export(SplitByPhase(), (torch.zeros(1, 1, 16, 12),), onnx_path)
