"""Operations whose own trace fixes a dynamic size, or limits it for no reason. Each has PyTorch's parameters."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from blockwave.export.capture.size_code import SYMBOLIC


def linspace(start: Any, end: Any, steps: int, *, dtype: torch.dtype | None = None, device: Any = None) -> Tensor:
    """As PyTorch does, it counts the first half up from `start` and the second down from `end`."""
    dtype = dtype or torch.get_default_dtype()
    if not dtype.is_floating_point:  # PyTorch then rounds the ends first
        start, end = (torch.sym_int(bound) for bound in (start, end))
    working = torch.promote_types(dtype, torch.float32)
    first, last, gaps = (_scalar(number, working, device) for number in (start, end, steps - 1))
    step, index = (last - first) / gaps.clamp(min=1), torch.arange(steps, device=device)
    upwards, downwards = first + step * index.to(working), last - step * (gaps - index.to(working))
    return torch.where(index < torch.sym_max(steps // 2, 1), upwards, downwards).to(dtype)


def logspace(
    start: Any, end: Any, steps: int, base: float = 10.0, *, dtype: torch.dtype | None = None, device: Any = None
) -> Tensor:
    return torch.pow(base, linspace(start, end, steps, device=device)).to(dtype or torch.get_default_dtype())


def as_tensor(data: Any, dtype: torch.dtype | None = None, device: Any = None) -> Tensor:
    if isinstance(data, SYMBOLIC):
        return _scalar(data, dtype or (torch.int64 if isinstance(data, torch.SymInt) else torch.float32), device)
    return torch.tensor(data, dtype=dtype, device=device)


def _scalar(number: Any, dtype: torch.dtype, device: Any) -> Tensor:
    return number.to(dtype) if isinstance(number, Tensor) else torch.scalar_tensor(number, dtype=dtype, device=device)


def _new_tensor(input: Tensor, data: Any, *, dtype: torch.dtype | None = None, device: Any = None) -> Tensor:
    return as_tensor(data, dtype or input.dtype, device or input.device)


# For calls with a symbolic size among their arguments.
OF_SIZES: dict[Any, Callable[..., Any]] = {
    torch.linspace: linspace,
    torch.logspace: logspace,
    torch.as_tensor: as_tensor,
    Tensor.new_tensor: _new_tensor,
}
