"""PyTorch branches on whether a crop has kept everything: then `reshape` gives a view, and otherwise a copy.

Here it always gets a copy, so that it does not ask. Only a later write, or a look at the strides, tells the difference.
"""

import itertools
import re
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from blockwave.export.branches._sharing import Sharing
from blockwave.export.branches._source import Site
from blockwave.export.shapes import whole_quotient
from blockwave.torch_internals import (
    has_free_unbacked_symbols,
    size_formula,
    size_in_example,
    statically_known_true,
    storage_of,
    strides_and_sizes,
)

# Stands for the places of all these branches.
CROPS: Site = ("<crops>", 0)
_MAY_GIVE_A_VIEW = {"contiguous", "flatten", "ravel", "reshape", "reshape_as"}
_SEES_STRIDES = re.compile(r"as_strided\w*|is_contiguous|storage_offset|stride")
_RESHAPES_INSIDE = re.compile(
    r"einsum|tensordot|_*r?matmul_*|linear|conv(_transpose)?\dd|\w+_norm|\w+_attention\w*|\w+_(un)?shuffle|roll"
)


class CropMode(TorchFunctionMode):
    def __init__(self, sharing: Sharing) -> None:
        super().__init__()
        self._sharing = sharing
        # By their storages, the copies that stand for what may be a view with gaps.
        self._copies: dict[Any, Tensor] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = "" if torch.compiler.is_dynamo_compiling() else getattr(func, "__name__", "")
        if name in _MAY_GIVE_A_VIEW and args and _may_have_gaps(args[0]):
            copy = args[0].clone(memory_format=torch.contiguous_format)
            self._sharing.may_be_one(CROPS, copy, args[0])
            args = (copy, *args[1:])
            if name != "contiguous":
                self._copies[storage_of(copy)] = copy
        elif self._copies and _SEES_STRIDES.fullmatch(name) and args and storage_of(args[0]) in self._copies:
            self._sharing.spoil(CROPS)
        elif name and _RESHAPES_INSIDE.fullmatch(name) and (name != "einsum" or len(args) > 2):  # or it may be a view
            args = tuple(map(_without_gaps, args))
        return func(*args, **(kwargs or {}))


def _without_gaps(x: Any) -> Any:
    return x.clone(memory_format=torch.contiguous_format) if _may_have_gaps(x) else x


def _may_have_gaps(x: Any) -> bool:
    """Whether it has them at some sizes, and perhaps not at others."""
    axes = strides_and_sizes(x) if isinstance(x, Tensor) else []
    if has_free_unbacked_symbols(axes):
        return False
    axes = [(stride, size) for stride, size in axes if size_in_example(stride)]  # not those that only repeat
    axes.sort(key=lambda axis: tuple(map(size_in_example, axis)))
    return any(_may_differ(stride * size, outer) for (stride, size), (outer, _) in itertools.pairwise(axes))


def _may_differ(extent: Any, stride: Any) -> bool:
    first, second = map(size_formula, (extent, stride))
    is_settled = first == second or not (first.free_symbols or second.free_symbols)
    if is_settled or statically_known_true(extent == stride) or statically_known_true(extent != stride):
        return False
    # A multiple is equal only where a size is 1, and the guard log drops PyTorch's questions about that.
    return whole_quotient(second, first) is None
