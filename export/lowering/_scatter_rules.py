"""Writing and picking elements by index, in the ways that PyTorch's exporter gets wrong or lacks."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from blockwave.torch_internals import statically_known_true


def _cut_to(index: Tensor, source: Any) -> Any:
    """PyTorch takes a source that is larger than the index, and ONNX does not."""
    for axis, size in enumerate(index.shape if isinstance(source, Tensor) else ()):
        if not statically_known_true(source.shape[axis] == size):
            source = source.narrow(axis, 0, size)
    return source


def _scatter(op: Any, x: Tensor, dim: int, index: Tensor, source: Any, **options: Any) -> Any:
    return op(x, dim, index, _cut_to(index, source), **options)


def _scatter_reduce(
    op: Any, x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, include_self: bool = True
) -> Any:
    source = _cut_to(index, source)
    if reduce != "mean":
        return op(x, dim, index, source, reduce, include_self=include_self)
    counts = torch.full_like(x, int(include_self)).scatter_add(dim, index, torch.ones_like(source))
    totals = (x if include_self else torch.zeros_like(x)).scatter_add(dim, index, source)
    means = totals.div(counts.clamp(min=1), rounding_mode=None if x.is_floating_point() else "floor")
    return torch.where(counts == 0, x, means)


def _put(op: Any, x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    return x.reshape(-1).index_put((index.reshape(-1),), source.reshape(-1), accumulate).reshape(x.shape)


def _index_put(op: Any, x: Tensor, indices: Sequence[Any], values: Tensor, accumulate: bool = False) -> Any:
    """The exporter takes a mask only on the first axes."""
    *skipped, mask = indices
    if not skipped or any(index is not None for index in skipped) or mask is None or mask.dtype != torch.bool:
        return op(x, indices, values, accumulate)
    masked, first = tuple(range(len(skipped), len(skipped) + mask.ndim)), tuple(range(mask.ndim))
    values = values[(None,) * (x.ndim - mask.ndim + 1 - values.ndim)].movedim(len(skipped), 0)
    return op(x.movedim(masked, first), [mask], values, accumulate).movedim(first, masked)


def _diagonal_scatter(op: Any, x: Tensor, source: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    matrices = x.movedim((dim1, dim2), (-2, -1))
    rows, columns = (torch.arange(size, device=x.device) for size in matrices.shape[-2:])
    if statically_known_true(source.shape[-1] == 0):
        return x
    by_row = source.index_select(-1, (rows + min(offset, 0)).clamp(min=0).clamp(max=source.shape[-1] - 1))
    written = torch.where(columns - rows[:, None] == offset, by_row.unsqueeze(-1).to(x.dtype), matrices)
    return written.movedim((-2, -1), (dim1, dim2))


def _as_strided_scatter(
    op: Any, x: Tensor, source: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """Requires that the elements of `x` lie in order. `fill_diagonal_` becomes this."""
    places = torch.full((), storage_offset or 0, dtype=torch.int64, device=x.device)
    for count, step in zip(size, stride, strict=True):
        places = places.unsqueeze(-1) + torch.arange(count, device=x.device) * step
    return _put(op, x, places, source.to(x.dtype))


def _masked_select(op: Any, x: Tensor, mask: Tensor) -> Tensor:
    x, mask = torch.broadcast_tensors(x, mask)
    return x.reshape(-1)[mask.reshape(-1)]


def _repeat_interleave(op: Any, *operands: Any, output_size: int | None = None, **options: Any) -> Any:
    """With counts in a tensor, the exporter does not take `output_size`. Without it, the size depends on the data."""
    counts = operands[-1]
    if output_size is None or not isinstance(counts, Tensor):
        return op(*operands, **options)
    if len(operands) == 1:
        return (counts.cumsum(0) <= torch.arange(output_size, device=counts.device)[:, None]).sum(1).to(counts.dtype)
    x, dim = (operands[0].reshape(-1), 0) if options.get("dim") is None else (operands[0], options["dim"])
    return x.index_select(dim, _repeat_interleave(op, counts.expand(x.shape[dim]), output_size=output_size))


# By the name of the operation.
SCATTER_RULES: dict[str, Callable[..., Any]] = {
    "as_strided_scatter": _as_strided_scatter,
    "diagonal_scatter": _diagonal_scatter,
    "index_put": _index_put,
    "masked_select": _masked_select,
    "put": _put,
    "repeat_interleave": _repeat_interleave,
    **dict.fromkeys(["scatter", "scatter_add"], _scatter),
    "scatter_reduce": _scatter_reduce,
}
