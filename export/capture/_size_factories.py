"""Factories whose own trace would fix a dynamic size. Each has PyTorch's parameters."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from blockwave.export.capture.size_code import SYMBOLIC


def linspace(start: Any, end: Any, steps: int, *, dtype: torch.dtype | None = None, device: Any = None) -> Tensor:
    """As PyTorch does, it counts the first half up from `start` and the second down from `end`."""
    dtype = dtype or torch.get_default_dtype()
    if not dtype.is_floating_point:
        return _fixed(torch.linspace, start, end, steps, dtype=dtype, device=device)
    working = torch.promote_types(dtype, torch.float32)
    first, last, gaps = (_scalar(number, working, device) for number in (start, end, steps - 1))
    step, index = (last - first) / gaps.clamp(min=1), torch.arange(steps, device=device)
    upwards, downwards = first + step * index.to(working), last - step * (gaps - index.to(working))
    return torch.where(index < torch.sym_max(steps // 2, 1), upwards, downwards).to(dtype)


def logspace(
    start: Any, end: Any, steps: int, base: float = 10.0, *, dtype: torch.dtype | None = None, device: Any = None
) -> Tensor:
    if dtype and not dtype.is_floating_point:
        return _fixed(torch.logspace, start, end, steps, base, dtype=dtype, device=device)
    return torch.pow(base, linspace(start, end, steps, device=device)).to(dtype or torch.get_default_dtype())


def _fixed(factory: Callable[..., Tensor], *numbers: Any, **options: Any) -> Tensor:
    """Integers would show where float32 rounds otherwise than PyTorch's float64, so their sizes become conditions."""
    plain = {torch.SymInt: int, torch.SymFloat: float}
    return factory(*(plain[type(n)](n) if isinstance(n, SYMBOLIC) else n for n in numbers), **options)


def as_tensor(data: Any, dtype: torch.dtype | None = None, device: Any = None) -> Tensor:
    if isinstance(data, SYMBOLIC):
        return _scalar(data, dtype or (torch.int64 if isinstance(data, torch.SymInt) else torch.float32), device)
    return torch.tensor(data, dtype=dtype, device=device)


def _scalar(number: Any, dtype: torch.dtype, device: Any) -> Tensor:
    return number.to(dtype) if isinstance(number, Tensor) else torch.scalar_tensor(number, dtype=dtype, device=device)


def _new_tensor(input: Tensor, data: Any, *, dtype: torch.dtype | None = None, device: Any = None) -> Tensor:
    return as_tensor(data, dtype or input.dtype, device or input.device)


def eye(n: int, m: int | None = None, *, dtype: torch.dtype | None = None, device: Any = None) -> Tensor:
    rows, columns = (torch.arange(count, device=device) for count in (n, n if m is None else m))
    return (rows[:, None] == columns).to(dtype or torch.get_default_dtype())


def _one_hot(input: Tensor, num_classes: int) -> Tensor:
    return (input[..., None] == torch.arange(num_classes, device=input.device)).long()


def _affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    def positions(count: int) -> Tensor:
        """Those of the pixels' centres. A single one is in the middle."""
        gaps = torch.sym_max(count - 1, 1) if align_corners else count
        return ((2 * torch.arange(count, device=theta.device) + 1 - count) / gaps).to(theta.dtype)

    axes = torch.meshgrid(*map(positions, size[2:]), indexing="ij")
    points = torch.stack([*reversed(axes), torch.ones_like(axes[0])], -1)
    return torch.unflatten(points.flatten(0, -2) @ theta.mT, 1, axes[0].shape)


# For calls with a symbolic size among their arguments.
FACTORIES: dict[Any, Callable[..., Any]] = {
    torch.linspace: linspace,
    torch.logspace: logspace,
    functional.affine_grid: _affine_grid,
    torch.eye: eye,
    functional.one_hot: _one_hot,
    torch.as_tensor: as_tensor,
    Tensor.new_tensor: _new_tensor,
}
