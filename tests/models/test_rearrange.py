import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from blockwave import InputError, models
from blockwave.models import DepthToSpace, ReshapeConcat, SpaceToDepth, SplitByPhase
from tests.cases import REARRANGEMENTS


@pytest.mark.parametrize(("layer", "order", "shape", "expected"), REARRANGEMENTS)
def test_known_orders(layer, order, shape, expected):
    assert getattr(models, layer)(2, order)(torch.arange(8).reshape(shape)).flatten().tolist() == expected


@given(
    st.lists(st.integers(1, 3), min_size=1, max_size=3),
    st.sampled_from(["crd", "dcr"]),
    st.booleans(),
    st.integers(1, 3),
)
def test_definition_and_inverse(block, order, column_major, channels):
    x = torch.randn(2, channels, *[side * (2 + i) for i, side in enumerate(block)])
    y = SpaceToDepth(tuple(block), order, column_major)(x)
    offsets = sorted(itertools.product(*map(range, block)), key=lambda o: o[::-1] if column_major else o)
    for channel, (phase, offset) in itertools.product(range(channels), enumerate(offsets)):
        place = channel * len(offsets) + phase if order == "crd" else phase * channels + channel
        assert torch.equal(y[:, place], x[:, channel][(..., *map(slice, offset, [None] * 3, block))])
    assert torch.equal(DepthToSpace(tuple(block), order, column_major)(y), x)


def test_crd_is_pytorchs_order():
    x = torch.randn(2, 3, 6, 9)
    assert torch.equal(SpaceToDepth(3)(x), functional.pixel_unshuffle(x, 3))


def test_split_by_phase():
    x = torch.randn(2, 2, 16, 24)
    y = SplitByPhase()(x)
    for c, dy, dx in itertools.product(range(2), range(8), range(8)):
        assert torch.equal(y[:, c * 64 + dy * 8 + dx], x[:, c, dy::8, dx::8])


@pytest.mark.parametrize("side", [1, 3, 32])
def test_reshape_concat_and_its_gradient_for_every_sample(side):
    x = torch.randn(3, side * side, 2, 4, requires_grad=True)
    y = ReshapeConcat()(x)
    upstream = torch.randn_like(y)
    y.backward(upstream)
    for dy, dx in itertools.product(range(side), repeat=2):
        assert torch.equal(y[:, 0, dy::side, dx::side], x[:, dx * side + dy])
        assert torch.equal(x.grad[:, dx * side + dy], upstream[:, 0, dy::side, dx::side])


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.bfloat16, torch.complex64])
def test_any_dtype_and_layout(dtype):
    x = torch.randint(2, (2, 3, 4, 6)).to(dtype)
    expected = SpaceToDepth(2)(x)
    assert expected.dtype == dtype
    assert torch.equal(SpaceToDepth(2)(x.to(memory_format=torch.channels_last)), expected)
    assert torch.equal(SpaceToDepth(2)(x[0]), expected[0])
    assert SpaceToDepth(2)(x[:0]).shape == (0, 12, 2, 3)


@pytest.mark.parametrize(
    ("make", "shape", "message"),
    [
        (lambda: SpaceToDepth(4), (1, 1, 8, 10), r"does not divide the size \(8, 10\)"),
        (lambda: DepthToSpace(2), (1, 6, 2, 2), "multiple of 4 channels"),
        (lambda: ReshapeConcat(), (1, 8, 2, 2), "8 channels make no square block"),
        (lambda: SpaceToDepth(0), (), "positive integer"),
        (lambda: SpaceToDepth(2, "rcd"), (), "'crd'"),
        (lambda: SpaceToDepth(2), (4, 4), "needs channels"),
    ],
)
def test_errors(make, shape, message):
    with pytest.raises(InputError, match=message):
        make()(torch.zeros(shape))
