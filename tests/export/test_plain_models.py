"""Trained models that know nothing of blockwave."""

import fft_conv_pytorch
import onnx
import pytest
import torch
from torch import nn
from torch.export import Dim

from benchmarks import spectral_models as models
from blockwave.export import export
from blockwave.runtime import build_engine, load, validate
from tests.support import Function, op_types, require_tensorrt, stock_session, transform_nodes

# A maker that takes the input's shape, an even and an odd shape, the dynamic axes, and whether FftConv results.
MODELS = {
    "hyena": (lambda s: models.LongConv(4, 300), (2, 4, 256), (1, 4, 201), [0, 2], True),
    "fft-conv-1d": (
        lambda s: fft_conv_pytorch.FFTConv1d(4, 6, 33, padding=5, groups=2),
        (2, 4, 100),
        (1, 4, 77),
        [0],
        True,
    ),
    "fft-conv-2d": (
        lambda s: fft_conv_pytorch.FFTConv2d(3, 2, 7, 3, stride=2, dilation=2),
        (2, 3, 20, 24),
        (1, 3, 21, 19),
        [0],
        True,
    ),
    "gfnet": (lambda s: models.GlobalFilter(s[3], s[1], s[2]), (2, 14, 14, 8), (1, 7, 9, 8), [0], False),
    "lama": (lambda s: models.FourierUnit(3), (2, 3, 16, 20), (1, 3, 15, 9), [0, 2, 3], False),
    "fno": (lambda s: models.SpectralConv(3, 4), (2, 3, 16, 20), (1, 3, 15, 13), [0, 2, 3], False),
    "wiener": (lambda s: models.Wiener(5), (2, 3, 32, 20), (1, 3, 31, 21), [0], False),
    "fftshift": (lambda s: models.CentredSpectrum(), (2, 1, 16, 20), (1, 1, 15, 9), [0, 2, 3], False),
    "stft": (lambda s: models.StftMask(64, 16), (2, 800), (1, 777), [0, 1], False),
    "log-mel": (lambda s: models.LogMel(64, 16, 8), (2, 800), (1, 777), [0, 1], False),
    "unshuffle": (lambda s: nn.PixelUnshuffle(3), (2, 3, 6, 12), (1, 3, 9, 15), [0, 2, 3], False),
    "replknet": (lambda s: models.LargeKernelBlock(8), (2, 8, 32, 32), (1, 8, 33, 41), [0, 2, 3], True),
}


# Validation takes a dynamic axis through odd sizes by itself. The other models need a second export for them.
@pytest.mark.parametrize(
    ("name", "parity"),
    [(name, "even") for name in MODELS]
    + [pytest.param(name, "odd", marks=pytest.mark.thorough) for name in MODELS if MODELS[name][3] == [0]],
)
def test_exports_validates_and_builds(onnx_path, name, parity):
    make, even, odd, axes, convolves = MODELS[name]
    x = torch.randn(even if parity == "even" else odd)
    # One export has every axis dynamic that can be, and the other only the batch.
    dynamic = {
        axis: Dim.DYNAMIC(max=x.shape[axis] + (3 if axis == 0 else 30)) for axis in (axes if parity == "even" else [0])
    }
    model = make(x.shape)
    export(model, (x,), onnx_path, (dynamic,))

    ops = op_types(onnx_path)
    assert not {"DFT", "STFT", "ScatterND"} & set(ops)
    assert ops.count("FftConv") == convolves
    if convolves:
        assert not transform_nodes(onnx_path)
        assert b"constant_weight\x18\x01" in onnx_path.read_bytes()
    stock_session(onnx_path)
    report = validate(model, onnx_path, (x,))
    assert report.passed, report
    assert report.error < 3e-6
    assert not report.skipped
    assert {check.shapes[0][0] for check in report.checks} >= {1, 2, 4}
    require_tensorrt()
    build_engine(onnx_path, onnx_path.with_suffix(".engine"))
    assert (b"FftConv" in onnx_path.with_suffix(".engine").read_bytes()) == convolves


@pytest.mark.parametrize(
    "name", ["lama", *(pytest.param(name, marks=pytest.mark.thorough) for name in ("hyena", "fno", "stft"))]
)
def test_float16(onnx_path, name):
    model, x = MODELS[name][0](None), torch.randn(MODELS[name][1])
    export(model, (x,), onnx_path, dtype=torch.float16)
    assert load(onnx_path).outputs[0].dtype == "float16"
    assert validate(model, onnx_path, (x,)).passed


def test_fno_computes_only_the_modes_that_it_keeps(onnx_path):
    x = torch.randn(1, 3, 64, 64)
    export(models.SpectralConv(3, 4), (x,), onnx_path, native="cpu")
    model = onnx.shape_inference.infer_shapes(onnx.load(onnx_path))
    sizes = [torch.Size(d.dim_value for d in v.type.tensor_type.shape.dim).numel() for v in model.graph.value_info]
    assert max(size for size in sizes if size != x.numel()) <= x.numel() // 8


@pytest.mark.parametrize(
    ("conv", "keep", "swapped"),
    [
        (nn.Conv2d(4, 4, 31, padding=15, groups=4), True, False),
        (nn.Conv2d(4, 4, 7, padding=3, groups=4), False, False),
        (nn.Conv2d(3, 8, 16, stride=16), False, False),
        (nn.Conv2d(4, 4, 11, padding=10, dilation=2), False, False),
        (nn.Conv2d(1, 2, (40, 33), stride=(2, 1), padding=(3, 20)), False, True),
        (nn.Conv2d(2, 2, 24, padding="same"), False, True),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_which_convolutions_are_swapped(onnx_path, conv, keep, swapped):
    x = torch.randn(1, conv.in_channels, 96, 96)
    export(conv, (x,), onnx_path, keep_convs=keep)
    assert ("FftConv" in op_types(onnx_path), "Conv" in op_types(onnx_path)) == (swapped, not swapped)
    assert validate(conv, onnx_path, (x,)).passed


@pytest.mark.parametrize("after", [lambda y: (y > 0).float(), lambda y: (y * 2).sqrt(), lambda y: 1 / y])
def test_convolution_whose_exact_zeros_matter_is_kept(onnx_path, after):
    model = Function(lambda x, k: after(nn.functional.conv2d(x, k)), k=torch.ones(1, 1, 21, 21))
    export(model, (torch.rand(1, 1, 256, 256),), onnx_path)
    assert "Conv" in op_types(onnx_path)


@pytest.mark.parametrize("example", [40, 64])
def test_long_convolution_runs_up_to_its_filters_length(onnx_path, example):
    model, x = models.LongConv(4, 64), torch.randn(2, 4, example)
    export(model, (x,), onnx_path, ({2: Dim("length", max=64)},))
    report = validate(model, onnx_path, (x,))
    assert report.passed
    assert {check.shapes[0][2] for check in report.checks} >= {1, 64}


def test_kernel_from_complex_numbers_in_float16(onnx_path):
    model, x = Function(lambda x, a: (x * (1j * a - a.exp()).exp()).real, a=torch.randn(9)), torch.randn(9)
    export(model, (x,), onnx_path, dtype="float16")
    assert validate(model, onnx_path, (x,)).passed
