"""What PyTorch asks about strides must not limit a dynamic size, unless a write makes the answer matter."""

import warnings

import pytest
import torch
from torch.nn import functional

from blockwave import InputError
from blockwave.export import export
from blockwave.runtime import load
from tests.reference import assert_close
from tests.support import Function

LENGTH = ({2: torch.export.Dim("n", min=8, max=40)},)


def padded(x):
    return functional.pad(x, (0, -x.shape[-1] % 8)) * 2


def assert_same(session, function, length):
    x = torch.randn(2, 4, length)
    for found, expected in zip(session.run(x), function(x), strict=True):
        assert_close(found, expected)


@pytest.mark.filterwarnings("error:axis")
@pytest.mark.parametrize("length", [24, pytest.param(21, marks=pytest.mark.thorough)])
def test_a_crop_may_keep_everything_or_not(onnx_path, length):
    def uses(x):
        crop = padded(x)[..., : x.shape[-1]]
        reshaped = crop.view(2, 2, 2, -1), crop.reshape(8, -1), crop.contiguous(), (padded(x) * 1j)[..., :9].flatten(1)
        layers = functional.conv1d(crop, torch.ones(2, 4, 3)), functional.group_norm(crop, 2), crop @ crop.mT
        return *reshaped, *layers, padded(x)[..., : x.shape[-1]].flatten(1).relu_()

    export(Function(uses), (torch.randn(2, 4, length),), onnx_path, LENGTH)
    for other in (13, 16):
        assert_same(load(onnx_path), uses, other)


def test_a_write_that_shows_whether_it_was_copied(onnx_path):
    def writes(x):
        whole = padded(x)
        whole[..., : x.shape[-1]].flatten(1).relu_()
        return [whole]

    with warnings.catch_warnings(record=True, action="always") as caught:
        export(Function(writes), (torch.randn(2, 4, 24),), onnx_path, LENGTH)
    assert f"at {__file__}:" in str(caught[-1].message)
    assert_same(load(onnx_path), writes, 16)
    with pytest.raises(InputError):
        load(onnx_path).run(torch.randn(2, 4, 13))


@pytest.mark.filterwarnings("error:axis")
def test_an_example_of_one_window(onnx_path):
    def by_window(x):
        windows = padded(x).unflatten(-1, (-1, 8))
        return [torch.einsum("bcwp,bcwq->bwpq", windows, windows)]

    export(Function(by_window), (torch.randn(2, 4, 8),), onnx_path, LENGTH)
    for other in (8, 21):
        assert_same(load(onnx_path), by_window, other)


def test_a_copy_does_not_hide_the_strides_of_a_crop(onnx_path):
    model = Function(lambda x: padded(x)[..., : x.shape[-1]].flatten(0, 1).as_strided((2, 4), (22, 1)))
    with pytest.raises(InputError, match="as_strided"):
        export(model, (torch.randn(2, 4, 21),), onnx_path, LENGTH)


def test_a_write_through_an_einsum_of_one_tensor(onnx_path):
    def without_diagonal(x):
        y = x[:, :2] * 2
        torch.einsum("iit->it", y).zero_()
        return [y, torch.einsum("bct->tb", x)]

    export(Function(without_diagonal), (torch.randn(2, 4, 21),), onnx_path, LENGTH)
    assert_same(load(onnx_path), without_diagonal, 9)
