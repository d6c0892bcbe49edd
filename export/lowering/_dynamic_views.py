"""Views whose rank or number depends on a dynamic size. Asking for it here makes it a condition of the export."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from blockwave.export.capture import has_dense_strides
from blockwave.torch_internals import has_free_unbacked_symbols, is_concrete_int

aten = torch.ops.aten


def _split(x: Tensor, split_size: int, dim: int = 0) -> list[Tensor]:
    """Pieces of a dynamic size would become an ONNX sequence, which TensorRT does not have."""
    pieces: list[Tensor] = aten.split.Tensor(x, split_size, dim)
    if is_concrete_int(split_size) and is_concrete_int(x.shape[dim]):
        return pieces
    return list(x.split_with_sizes([piece.shape[dim] for piece in pieces], dim))


def _squeeze(x: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    """PyTorch would keep a dynamic axis of size 1, and ONNX would drop one that is 1 only at run time."""
    asked = range(x.ndim) if dim is None else [dim] if isinstance(dim, int) else dim
    for axis in sorted({axis % x.ndim for axis in asked} if x.ndim else (), reverse=True):
        size = x.shape[axis]
        if not has_free_unbacked_symbols(size) and size == 1:
            x = x.squeeze(axis) if is_concrete_int(size) else x.select(axis, 0)
    return x


def reshape(x: Tensor, shape: Sequence[int]) -> Tensor:
    """PyTorch would ask whether a crop has left gaps, and its answer would become a condition. A file has no gaps."""
    is_dynamic = not all(map(is_concrete_int, (*x.shape, *x.stride())))
    if is_dynamic and not has_dense_strides(x):
        x = x.clone(memory_format=torch.contiguous_format)
    return x.reshape(shape)


VIEW_RULES: dict[Any, Callable[..., Any]] = {
    aten.split.Tensor: _split,  # also what `chunk` becomes
    aten.squeeze.default: _squeeze,
    aten.squeeze.dim: _squeeze,
    aten.squeeze.dims: _squeeze,
}
