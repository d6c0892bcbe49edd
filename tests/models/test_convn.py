import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from blockwave import InputError
from blockwave.models import convn
from tests.cases import CONVOLUTIONS
from tests.reference import assert_close


@pytest.mark.parametrize(("x", "k", "mode", "axes", "expected"), CONVOLUTIONS)
def test_known_values(x, k, mode, axes, expected):
    assert_close(convn(torch.tensor(x), torch.tensor(k), mode, axes), expected)


def by_scipy(x, k, mode, axes):
    """Direct convolution of each broadcast slice."""
    x, k = (a.reshape((1,) * (max(x.ndim, k.ndim) - a.ndim) + a.shape) for a in (x, k))
    others = [axis for axis in range(x.ndim) if axis not in axes]
    core = (
        ",".join(f"({','.join(f'{name}{i}' for i in axes)})" for name in "xk")
        + f"->({','.join(f'y{i}' for i in axes)})"
    )
    each = np.vectorize(lambda a, b: signal.convolve(a, b, mode, "direct"), signature=core)
    return each(x.transpose(others + axes), k.transpose(others + axes)).transpose(np.argsort(others + axes))


@settings(max_examples=150)
@given(st.data(), st.integers(1, 4), st.sampled_from(["full", "same", "valid"]), st.booleans(), st.booleans())
def test_against_scipy(data, rank, mode, complex_x, complex_k):
    axes = sorted(data.draw(st.sets(st.integers(0, rank - 1), min_size=1)))
    shapes = [[], []]
    swap = data.draw(st.booleans())
    for axis in range(rank):
        pair = [data.draw(st.integers(1, 6)) for _ in range(2)]
        if axis not in axes:
            pair = data.draw(st.sampled_from([(pair[0], pair[0]), (1, pair[0]), (pair[0], 1)]))
        elif mode == "valid":
            pair = sorted(pair, reverse=swap)
        for shape, size in zip(shapes, pair, strict=True):
            shape.append(size)
    x, k = (
        torch.randn(shape, dtype=torch.complex128 if is_complex else torch.float64)
        for shape, is_complex in zip(shapes, (complex_x, complex_k), strict=True)
    )
    k = k[0] if k.shape[0] == 1 else k
    y = convn(x, k, mode, axes)
    assert y.is_complex() == (complex_x or complex_k)
    assert_close(y, by_scipy(x.numpy(), k.numpy(), mode, axes), 1e-12)


def test_scalars():
    assert convn(torch.tensor(3.0), torch.tensor(2j)).item() == pytest.approx(6j)
    assert_close(convn(torch.tensor([1.0, 2.0]), 3), [3, 6])


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_gradients(dtype):
    x, k = torch.randn(2, 5, 4, dtype=dtype, requires_grad=True), torch.randn(3, 2, dtype=dtype, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x, k: convn(x, k, "same", (1, 2)), (x, k))


def test_nan_stays_in_its_row():
    x = torch.randn(3, 50)
    x[1, 7] = torch.nan
    assert convn(x, torch.randn(5), axes=1).isfinite().all(1).tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("x", "k", "options", "message"),
    [
        ((2, 5), (3, 3), {"mode": "valid"}, "larger on all"),
        ((2, 5), (3, 3), {"axes": 1}, "do not broadcast"),
        ((0,), (3,), {}, "empty"),
        ((5,), (3,), {"axes": 1}, "distinct axes"),
        ((5,), (3,), {"mode": "wrap"}, "'full', 'same' or 'valid'"),
    ],
)
def test_errors(x, k, options, message):
    with pytest.raises(InputError, match=message):
        convn(torch.zeros(x), torch.zeros(k), **options)
