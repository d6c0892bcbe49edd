"""Interpolation that picks the same samples as PyTorch, and gives the same size."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from blockwave.errors import InputError
from blockwave.export.lowering._onnx_nodes import onnx_node
from blockwave.torch_internals import statically_known_true

# With these, multiplying by the reciprocal in float32 rounds down to the same index as dividing does.
_EXACT_FACTORS = (1, 2, 3, 4, 5, 6, 7, 8, 16, 32, 64, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32)


def lower_nearest(x: Tensor, sizes: Sequence[int] | None, factors: Sequence[float] | None) -> Tensor:
    """PyTorch multiplies by the step where Resize divides by the factor, so from 14 to 46 they differ at index 23."""
    axes = range(2, x.ndim)
    if factors is None:
        assert sizes is not None
        exact = all(_is_exact(x.shape[axis], size) for axis, size in zip(axes, sizes, strict=True))
    else:
        exact = all(isinstance(factor, int | float) and factor in _EXACT_FACTORS for factor in factors)
        sizes = [torch.sym_int(x.shape[axis] * factor) for axis, factor in zip(axes, factors, strict=True)]
    if exact:
        resize = getattr(torch.ops.aten, f"upsample_nearest{len(axes)}d").vec
        resized: Tensor = resize(x, sizes if factors is None else None, factors)
        return resized

    # The last axis is the slowest to gather along, so it goes first, while an enlarged tensor is still small.
    for axis in reversed(axes):
        before, after = x.shape[axis], sizes[axis - 2]
        step = _number(before, x) / _number(after, x) if factors is None else 1 / factors[axis - 2]
        positions = torch.arange(after, device=x.device).float() * step
        x = x.index_select(axis, torch.minimum(positions, _number(before - 1, x)).long())
    return x


def lower_smooth(
    resize: Callable[..., Tensor],
    x: Tensor,
    sizes: Sequence[int] | None,
    align_corners: bool,
    factors: Sequence[float] | None,
) -> Tensor:
    """Linear or cubic interpolation. `resize` is the operation."""
    if factors is None or not all(isinstance(factor, int | float) for factor in factors):
        return resize(x, sizes, align_corners, factors)
    sizes = [torch.sym_int(size * factor) for size, factor in zip(x.shape[2:], factors, strict=True)]
    if align_corners:  # then the factors decide nothing but the sizes
        return resize(x, sizes, True, None)

    for before, after, factor in zip(x.shape[2:], sizes, factors, strict=True):
        # On a dynamic axis, asking this makes it a condition of the export.
        if 1 < factor < 2 and (before == after) & (before > 1):
            raise InputError(f"it does not export where scale_factor={factor} leaves a size as it is; give size=")
    rounded = [float(np.float32(factor)) for factor in factors]
    if rounded == list(factors):
        return resize(x, None, False, factors)
    # Resize works out the size in float32. With factors that are never too small, it is at most one too large.
    larger = [
        f if f == r else float(np.nextafter(np.float32(f), np.inf)) for f, r in zip(factors, rounded, strict=True)
    ]
    resized = resize(x, None, False, larger)
    ends = torch.stack([torch.full((), size, dtype=torch.int64) for size in sizes])
    limits = [torch.zeros_like(ends), ends, torch.arange(2, x.ndim)]
    return onnx_node("Slice", [resized, *limits], {}, [*x.shape[:2], *sizes])


def _is_exact(before: int, after: int) -> bool:
    ratios = (float(factor).as_integer_ratio() for factor in _EXACT_FACTORS)
    return any(statically_known_true(after * down == before * up) for up, down in ratios)


def _number(size: int, like: Tensor) -> Tensor:
    return torch.full((), size, dtype=torch.float32, device=like.device)
