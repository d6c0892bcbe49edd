"""What a model works out from a dynamic size is the same in the graph, at every size."""

import math

import pytest
import torch
from torch.nn import functional

from blockwave import InputError
from blockwave.export import export
from blockwave.runtime import load
from tests.reference import assert_close
from tests.support import Function, op_types

LENGTH = ({2: "n"},)


def resized(mode, factor, **options):
    return lambda x: functional.interpolate(x.unsqueeze(2).expand(1, 1, 2, -1), None, (1, factor), mode, **options)


# In float64, 90 * 0.7 is just under 63, and 50 * 1.1 just over 55. In float32, both are whole.
SIZES = [
    lambda x: x[..., : torch.sym_int(x.shape[-1] * 0.7)],
    lambda x: x[..., : math.floor(x.shape[-1] * 0.7)],
    lambda x: functional.pad(x, (0, math.ceil(x.shape[-1] * 1.1))),
    lambda x: functional.pad(x, (0, round(x.shape[-1] / 4))),
    lambda x: x * x.shape[-1] ** -0.5,
    lambda x: torch.arange(0, x.shape[-1], 0.7),
    lambda x: functional.interpolate(x, scale_factor=0.7),
    lambda x: functional.interpolate(x, scale_factor=0.7, mode="linear"),
    resized("bilinear", 0.7),
    resized("bicubic", 1.1),
    resized("bilinear", 0.7, align_corners=True),
    resized("bilinear", 0.7, antialias=True),
    lambda x: x.chunk(2, -1)[1] * 2,
    lambda x: (x * 1j).chunk(2, -1)[1].imag,
]


def test_sizes_are_those_of_pytorch(onnx_path):
    model = Function(lambda x: [function(x) for function in SIZES])
    export(model, (torch.randn(1, 1, 21),), onnx_path, LENGTH)
    assert "SplitToSequence" not in op_types(onnx_path)
    session = load(onnx_path)
    for length in range(10, 200):
        x = torch.randn(1, 1, length)
        for result, expected in zip(session.run(x), model(x), strict=True):
            assert_close(result, expected, 1e-4)


def test_fixed_size_is_that_of_pytorch(onnx_path):
    model, x = Function(resized("bilinear", 0.7)), torch.randn(1, 1, 90)
    export(model, (x,), onnx_path)
    assert_close(load(onnx_path).run(x)[0], model(x), 1e-4)


def test_size_that_a_factor_leaves_alone_is_refused(onnx_path):
    """There, some of PyTorch's kernels copy and others interpolate."""
    model = Function(lambda x: functional.interpolate(x, scale_factor=1.1, mode="linear"))
    export(model, (torch.randn(1, 1, 21),), onnx_path, LENGTH)
    with pytest.raises(InputError):
        load(onnx_path).run(torch.randn(1, 1, 9))


def test_dynamic_axis_of_size_one_is_squeezed(onnx_path):
    model = Function(lambda x: x[..., ::8].squeeze(-1).sum(-1))
    export(model, (torch.randn(2, 3, 5),), onnx_path, LENGTH)
    session, x = load(onnx_path), torch.randn(2, 3, 7)
    assert_close(session.run(x)[0], model(x), 1e-6)
    with pytest.raises(InputError):
        session.run(torch.randn(2, 3, 9))
