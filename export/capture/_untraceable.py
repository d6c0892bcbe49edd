"""Calls that PyTorch cannot trace, or traces wrongly, at any size."""

import itertools
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor

from blockwave.errors import InputError
from blockwave.torch_internals import storage_of, tree_leaves


def _deep_copy(tensor: Tensor, memo: dict[Any, Any]) -> Any:
    """PyTorch's own copies the storage, which a trace does not have. Copies of two views would have to share it."""
    first_on_storage = memo.setdefault(("blockwave", storage_of(tensor)), tensor)
    return tensor.detach().clone() if first_on_storage is tensor else NotImplemented


class _OtherResultOfLstsq:
    def _refuse(self, *_: Any) -> NoReturn:
        raise InputError("of the results of lstsq, only the solution exports")

    __bool__ = __eq__ = __ne__ = __getitem__ = __len__ = _refuse


def _least_squares(a: Tensor, b: Tensor, rcond: float | None = None, *, driver: str | None = None) -> Any:
    """The pseudo-inverse of a constant matrix is computed during the export. `gels` assumes a full rank."""
    epsilon = torch.finfo(a.dtype).eps
    cutoff = epsilon * max(a.shape[-2:]) if rcond is None else epsilon if rcond < 0 else rcond
    precise = a.to(torch.promote_types(a.dtype, torch.float64))
    inverse = torch.linalg.pinv(precise, rtol=0.0 if driver == "gels" else cutoff).to(a.dtype)
    are_vectors = b.ndim == 1 or (b.ndim == a.ndim - 1 and b.shape == a.shape[:-1])
    solution = (inverse @ b.unsqueeze(-1)).squeeze(-1) if are_vectors else inverse @ b
    return torch.return_types.linalg_lstsq((solution, *[_OtherResultOfLstsq()] * 3))  # type: ignore[attr-defined]


def _einsum(equation: Any, *operands: Any) -> Any:
    """Of one tensor it may be a view, but a trace takes it for a copy, and would lose a write through it."""
    tensors = tree_leaves(operands)
    if not (isinstance(equation, str) and len(tensors) == 1):
        return NotImplemented
    x, (given, arrow, wanted) = tensors[0], equation.replace(" ", "").partition("->")
    unnamed = "".join(chr(code) for code in range(x.ndim - len(given.replace("...", ""))))
    labels = list(given.replace("...", unnamed))
    result = list(wanted.replace("...", unnamed)) if arrow else sorted(a for a in labels if labels.count(a) == 1)
    if len(labels) != x.ndim or sorted(result) != sorted(set(labels)):
        return NotImplemented
    while repeated := [(a, b) for a, b in itertools.combinations(range(len(labels)), 2) if labels[a] == labels[b]]:
        x = x.diagonal(0, *repeated[0])
        labels = [*(label for axis, label in enumerate(labels) if axis not in repeated[0]), labels[repeated[0][0]]]
    return x.permute([labels.index(label) for label in result])


# Each of these gives `NotImplemented` where it has no better way.
UNTRACEABLE: dict[Any, Callable[..., Any]] = {
    Tensor.__deepcopy__: _deep_copy,
    torch.einsum: _einsum,
    torch.linalg.lstsq: _least_squares,
}
