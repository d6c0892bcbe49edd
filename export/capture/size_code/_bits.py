"""The usual operations on a size's bits, as arithmetic. Neither a trace nor TensorRT can reason about bits."""

import math
from collections.abc import Callable
from typing import Any

import torch

from blockwave.export.capture.size_code._numbers import log2
from blockwave.torch_internals import size_formula, statically_known_true

_OWN: dict[str, Any] = {name: getattr(torch.SymInt, f"__{name}__") for name in ("and", "or", "eq", "ne")}
# An attribute of `n & (n - 1)`, which is zero just where n is a power of two. It holds n.
_TESTED = "blockwave_tested"


def _bit_length(size: Any) -> Any:
    return math.ceil(log2(abs(size) + 1))


def _and(size: Any, mask: Any) -> Any:
    if _is_lowest_bits(mask):
        return size % (mask + 1)
    if isinstance(mask, int) and _is_lowest_bits(~mask):
        return size // -mask * -mask
    result = _OWN["and"](size, mask)
    for larger, smaller in ((size, mask), (mask, size)) if isinstance(mask, torch.SymInt) else ():
        if size_formula(larger) - size_formula(smaller) == 1 and statically_known_true(larger > 0):
            setattr(result, _TESTED, larger)
    return result


def _or(size: Any, mask: Any) -> Any:
    return _and(size, ~mask) + mask if _is_lowest_bits(mask) else _OWN["or"](size, mask)


def _is_lowest_bits(mask: Any) -> bool:
    return isinstance(mask, int) and mask > 0 and (mask + 1).bit_count() == 1


def _comparison(name: str) -> Callable[[Any, Any], Any]:
    def compare(size: Any, other: Any) -> Any:
        if hasattr(size, _TESTED) and isinstance(other, int) and other == 0:
            size = getattr(size, _TESTED)
            other = 2 ** math.ceil(log2(size))
        return _OWN[name](size, other)

    return compare


BIT_METHODS = {
    "bit_length": _bit_length,
    "__invert__": lambda size: -size - 1,
    # torch 2.11 cannot shift by a size.
    "__lshift__": lambda size, bits: size * 2**bits,
    "__rlshift__": lambda bits, size: size * 2**bits,
    "__rshift__": lambda size, bits: size // 2**bits,
    "__rrshift__": lambda bits, size: size // 2**bits,
    "__and__": _and,
    "__or__": _or,
    "__eq__": _comparison("eq"),
    "__ne__": _comparison("ne"),
}
