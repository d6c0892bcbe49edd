"""Medians, ranks and running extremes, which PyTorch's exporter cannot translate."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def _nan_as_largest(x: Tensor) -> Tensor:
    """As PyTorch sorts it. ONNX's TopK gives a NaN no place."""
    return torch.where(x.isnan(), math.inf, x.clamp(max=torch.finfo(x.dtype).max)) if x.is_floating_point() else x


def _picked(x: Tensor, index: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, Tensor]:
    value = x.gather(dim, index)
    return (value, index) if keepdim else (value.squeeze(dim), index.squeeze(dim))


def _index_of_kth(x: Tensor, k: int, dim: int) -> Tensor:
    return _nan_as_largest(x).topk(k, dim, largest=False).indices.narrow(dim, k - 1, 1)


def _kthvalue(op: Any, x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    return _picked(x, _index_of_kth(x, k, dim), dim, keepdim)


def _median(op: Any, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower of two middle values, or NaN if there is one."""
    if dim is None:
        return _median(op, x.reshape(-1), 0)[0]
    index = _index_of_kth(x, (x.shape[dim] + 1) // 2, dim)
    if x.is_floating_point():
        nans = x.isnan().float()
        index = torch.where(nans.amax(dim, keepdim=True) > 0, nans.argmax(dim, keepdim=True), index)
    return _picked(x, index, dim, keepdim)


def _sort(op: Any, x: Tensor, stable: bool | None = None, dim: int = -1, descending: bool = False) -> Any:
    """ONNX's TopK keeps equal values in order, so every sort is stable."""
    return torch.ops.aten.sort.default(x, dim, descending)


def _running_extreme(is_as_good: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Any]:
    """Each step doubles the run that is searched. The last of equal values wins, and so does a NaN."""

    def rule(op: Any, x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
        values = x.movedim(dim, -1)
        size = operator.index(values.shape[-1])  # a dynamic size becomes fixed, and export then names the line
        places = torch.arange(size, device=x.device).expand(values.shape)
        for distance in (2**step for step in range(max(size - 1, 0).bit_length())):
            values_before, places_before = (
                torch.cat([now[..., :distance], now[..., :-distance]], -1) for now in (values, places)
            )
            stays = is_as_good(values, values_before) | (values != values)
            values, places = torch.where(stays, values, values_before), torch.where(stays, places, places_before)
        return values.movedim(-1, dim), places.movedim(-1, dim)

    return rule


def _searchsorted(
    op: Any, edges: Tensor, x: Any, out_int32: bool = False, right: bool = False, side: str | None = None
) -> Tensor:
    """Counts the edges that each value has not passed."""
    if isinstance(x, Tensor):
        edges, x = edges if edges.ndim == 1 else edges.unsqueeze(-2), x.unsqueeze(-1)
    ahead: Tensor = edges > x if right or side == "right" else edges >= x
    return (~ahead).sum(-1).to(torch.int32 if out_int32 else torch.int64)


# By the name of the operation.
ORDER_RULES: dict[str, Callable[..., Any]] = {
    "argsort": lambda op, x, stable=None, dim=-1, descending=False: _sort(op, x, stable, dim, descending)[1],
    "cummax": _running_extreme(operator.ge),
    "cummin": _running_extreme(operator.le),
    "kthvalue": _kthvalue,
    "median": _median,
    "searchsorted": _searchsorted,
    "sort": _sort,
}
