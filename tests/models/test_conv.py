import inspect

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from blockwave import InputError
from blockwave.models import FFTConv1d, FFTConv2d, FFTConv3d, ReshapeConcat, SplitByPhase, convn
from tests.reference import assert_close
from tests.support import Function

PAIRS = {1: (FFTConv1d, nn.Conv1d), 2: (FFTConv2d, nn.Conv2d), 3: (FFTConv3d, nn.Conv3d)}


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@given(st.data(), st.integers(1, 3), st.sampled_from(["zeros", "reflect", "replicate", "circular"]), st.booleans())
def test_drop_in(data, rank, padding_mode, bias):
    def sizes(low, high):
        return tuple(data.draw(st.integers(low, high)) for _ in range(rank))

    groups = data.draw(st.integers(1, 2))
    padding = data.draw(st.sampled_from(["same", "valid", sizes(0, 3)]))
    stride = 1 if padding == "same" else sizes(1, 3)
    arguments = (2 * groups, 3 * groups, sizes(1, 4), stride, padding, sizes(1, 2), groups, bias, padding_mode)
    ours, theirs = (layer(*arguments, dtype=torch.float64) for layer in PAIRS[rank])
    ours.load_state_dict(theirs.state_dict())
    x = torch.randn(
        *data.draw(st.sampled_from([(), (2,)])), 2 * groups, *sizes(7, 11), dtype=torch.float64, requires_grad=True
    )

    def result_and_gradients(layer):
        y = layer(x)
        return y, *torch.autograd.grad(y.square().sum(), [x, *layer.parameters()])

    for found, expected in zip(result_and_gradients(ours), result_and_gradients(theirs), strict=True):
        assert_close(found, expected, 1e-12)


@pytest.mark.parametrize(("ours", "theirs"), PAIRS.values())
def test_same_arguments_in_the_same_order(ours, theirs):
    def parameters(layer):
        return [(p.name, p.default) for p in inspect.signature(layer).parameters.values()]

    assert parameters(ours) == parameters(theirs)


@pytest.mark.parametrize(("padding", "pads"), [("causal", (8, 0)), ("full", (8, 8))])
def test_further_paddings(padding, pads):
    layer, x = FFTConv1d(2, 2, 5, padding=padding, dilation=2), torch.randn(1, 2, 30)
    assert_close(layer(x), functional.conv1d(functional.pad(x, pads), layer.weight, layer.bias, dilation=2))


def test_one_tap_with_stride_and_padding():
    assert FFTConv2d(3, 64, 1, (2, 1), 1)(torch.randn(1, 3, 32, 128)).shape == (1, 64, 17, 130)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 1e-3), (torch.bfloat16, 8e-3)])
def test_half_precision(dtype, tolerance):
    layer, x = FFTConv2d(1, 1, 5, dtype=dtype), torch.randn(1, 1, 528, 422, dtype=dtype)
    y = layer(x)
    assert y.dtype == dtype
    assert_close(y.float(), functional.conv2d(x.float(), layer.weight.float(), layer.bias.float()), tolerance)


def test_autocast_gives_the_dtype_that_conv_does():
    with torch.autocast("cpu"):
        assert FFTConv2d(1, 1, 5)(torch.randn(1, 1, 9, 9)).dtype == nn.Conv2d(1, 1, 5)(torch.randn(1, 1, 9, 9)).dtype


def test_complex():
    layer, x = FFTConv1d(2, 4, 5, groups=2, dtype=torch.complex64), torch.randn(2, 2, 20, dtype=torch.complex64)
    assert_close(layer(x), functional.conv1d(x, layer.weight, layer.bias, groups=2))


def test_gradcheck_with_dilation():
    layer = FFTConv2d(2, 2, 3, dilation=2, dtype=torch.float64)
    x = torch.randn(1, 2, 7, 6, dtype=torch.float64, requires_grad=True)

    def run(x, weight):
        return torch.func.functional_call(layer, {"weight": weight}, x)

    assert torch.autograd.gradcheck(run, (x, layer.weight))


@pytest.mark.parametrize(("shape", "message"), [((1, 3, 9, 9), "takes 2 channels"), ((1, 2, 3, 9), "kernel is larger")])
def test_errors(shape, message):
    with pytest.raises(InputError, match=message):
        FFTConv2d(2, 2, 5)(torch.zeros(shape))


def network():
    smooth = Function(lambda x, k: convn(x, k, "same", (2, 3)), k=torch.randn(3, 4))
    return nn.Sequential(FFTConv2d(2, 4, 5, 1, 2, groups=2), SplitByPhase(2), smooth, ReshapeConcat())


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.thorough)])
def test_compiles_whole_with_gradients(backend):
    model = network()
    compiled = torch.compile(model, fullgraph=True, backend=backend, dynamic=backend == "aot_eager")
    for shape in [(2, 2, 8, 12), (3, 2, 10, 6)][: 2 if backend == "aot_eager" else 1]:
        x = torch.randn(shape, requires_grad=True)
        found, expected = (torch.autograd.grad(m(x).square().sum(), [x, model[0].weight]) for m in (compiled, model))
        for ours, theirs in zip(found, expected, strict=True):
            assert_close(ours, theirs, 1e-5)


@pytest.mark.parametrize("strict", [False, True])
def test_torch_export(strict):
    model, dynamic = network(), torch.export.Dim.DYNAMIC
    program = torch.export.export(
        model, (torch.randn(2, 2, 8, 12),), dynamic_shapes=({0: dynamic, 2: dynamic},), strict=strict
    )
    x = torch.randn(3, 2, 20, 12)
    assert_close(program.module()(x), model(x))
