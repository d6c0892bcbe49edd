"""Each ATen operation on complex values, in terms of their real and imaginary parts."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from blockwave.export.lowering._pairs import ComplexValue, Pair
from blockwave.export.lowering._pruned_transforms import BlockSparse, PendingTransform
from blockwave.export.shapes import slice_range
from blockwave.torch_internals import (
    CAST,
    LAZY_CONJUGATE,
    PHYSICAL_CONJUGATE,
    UNSAFE_VIEW,
    statically_known_true,
    tree_map,
)

aten = torch.ops.aten
Rule = Callable[..., Any]
_I = Pair(None, 1.0)


def _partwise(op: Any, *args: Any, **kwargs: Any) -> Any:
    """For an operation that only moves or adds elements. Real operands beside complex ones are promoted."""
    kwargs.pop("dtype", None)
    written: dict[int, tuple[Tensor, Tensor]] = {}

    def part(index: int, value: Any) -> Any:
        if isinstance(value, ComplexValue) or (isinstance(value, Tensor) and value.is_floating_point()):
            return written.setdefault(id(value), Pair.of(value).tensors())[index]
        return value

    re, im = (
        op(*tree_map(functools.partial(part, i), args), **tree_map(functools.partial(part, i), kwargs)) for i in (0, 1)
    )
    return list(map(Pair, re, im)) if isinstance(re, tuple | list) else Pair(re, im)


def _unary(function: Callable[[Pair], Any]) -> Rule:
    return lambda op, x, *args, **kwargs: function(Pair.of(x))


def _binary(function: Callable[[Pair, Pair], Any]) -> Rule:
    return lambda op, x, y, alpha=1: function(Pair.of(x), Pair.of(y) * Pair.of(alpha))


def _cosh(z: Pair) -> Pair:
    re, im = z.tensors()
    return Pair(re.cosh() * im.cos(), re.sinh() * im.sin())


def _sinh(z: Pair) -> Pair:
    re, im = z.tensors()
    return Pair(re.sinh() * im.cos(), re.cosh() * im.sin())


def _sign(z: Pair) -> Pair:
    magnitude = z.abs()
    return z / Pair(torch.where(magnitude == 0, 1.0, magnitude), None)


def _as_tensor(value: Any) -> Pair:
    return Pair(*Pair.of(value).tensors())


def _equal(x: Pair, y: Pair) -> Tensor:
    (a, b), (c, d) = x.tensors(), y.tensors()
    return (a == c) & (b == d)


def _convert(op: Any, x: Any, dtype: torch.dtype | None = None, **kwargs: Any) -> Any:
    if dtype is None or dtype.is_complex:
        return x if isinstance(x, ComplexValue) else Pair.of(x)
    return ~_equal(x.pair(), Pair(0.0, None)) if dtype == torch.bool else x.pair().tensors()[0].to(dtype)


def _copy(op: Any, target: Any, source: Any, non_blocking: bool = False) -> Any:
    if isinstance(target, Tensor):
        return op(target, Pair.of(source).tensors()[0])
    return Pair(*Pair.of(source).tensors(target.shape))


def _filled(value: Any, shape: Any) -> ComplexValue:
    return BlockSparse(tuple(shape)) if value == 0 else Pair(*Pair.of(value).tensors(tuple(shape)))


def _filled_like(fill: Any = None) -> Rule:
    def rule(op: Any, x: Any, *value: Any, dtype: torch.dtype | None = None, **kwargs: Any) -> Any:
        content = value[0] if value else fill
        return (
            torch.full(x.shape, content, dtype=dtype) if dtype and not dtype.is_complex else _filled(content, x.shape)
        )

    return rule


def _new_filled(fill: Any = None) -> Rule:
    return lambda op, x, size, *value, **kwargs: _filled_like(fill)(op, BlockSparse(tuple(size)), *value, **kwargs)


def _pad(op: Any, x: Any, pads: Any, *args: Any, **kwargs: Any) -> Pair:
    """The constant is the real part's alone."""
    re, im = Pair.of(x).tensors()
    return Pair(op(re, pads, *args, **kwargs), op(im, pads, *(args[:1] if op is aten.pad.default else ())))


def _slice(op: Any, x: Any, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Any:
    if isinstance(x, PendingTransform | BlockSparse) and step == 1:
        first, count = slice_range(x.shape[dim], start, end)
        if count > 0:
            return x.narrow(dim % len(x.shape), first, count)
    return _partwise(op, x, dim, start, end, step)


def _assign(op: Any, x: Any, value: Any, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Any:
    if step != 1:
        return _partwise(op, x, value, dim, start, end, step)
    size = x.shape[dim]
    first, count = slice_range(size, start, end)
    if isinstance(x, BlockSparse) and count > 0 and (result := x.assign(dim % len(x.shape), first, value)):
        return result
    # Concat is far faster than the ScatterND that the exporter would write.
    before, after = (
        [] if statically_known_true(length == 0) else [_partwise(torch.narrow, x, dim, at, length)]
        for at, length in ((0, first), (first + count, size - first - count))
    )
    return _partwise(torch.cat, [*before, value, *after], dim)


def _product(op: Any, x: Any, y: Any) -> Pair:
    return _as_tensor(x).bilinear(op, _as_tensor(y))


def _linear(op: Any, x: Any, weight: Any, bias: Any = None) -> Pair:
    return _product(op, x, weight) + Pair.of(bias)


def _variance(op: Any, x: Any, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Tensor:
    variance = torch.add(*(torch.var(part, dim, correction=correction, keepdim=keepdim) for part in x.pair().tensors()))
    return variance.sqrt() if op is aten.std.correction else variance


_MOVES = """
    cumsum diag_embed diagonal diagonal_scatter expand flip gather index index_put index_select mean
    permute reflection_pad1d reflection_pad2d reflection_pad3d repeat replication_pad1d replication_pad2d
    replication_pad3d reshape roll select select_scatter split split_with_sizes squeeze sum t transpose tril triu
    unbind unfold unsqueeze
"""

_BY_NAME: dict[str, Rule] = {
    **dict.fromkeys(_MOVES.split(), _partwise),
    **dict.fromkeys(["alias", "clone", "detach", "lift_fresh_copy", "resolve_conj"], lambda op, x, **kwargs: x),
    "conj_physical": _unary(Pair.conj),
    **dict.fromkeys(["bmm", "dot", "matmul", "mm", "mv"], _product),
    **dict.fromkeys(["zeros", "empty"], lambda op, size, **kwargs: BlockSparse(tuple(size))),
    "view": lambda op, x, shape: _partwise(torch.reshape, x, shape),
    **dict.fromkeys(["cat", "stack"], lambda op, parts, *args: _partwise(op, list(map(Pair.of, parts)), *args)),
    "complex": lambda op, re, im: Pair(re.float(), im.float()),
    "polar": lambda op, radius, angle: Pair(None, angle).exp() * Pair.of(radius),
    "view_as_complex": lambda op, x: Pair(x.select(-1, 0), x.select(-1, 1)),
    "view_as_real": _unary(lambda z: torch.stack(z.tensors(), -1)),
    "real": _unary(lambda z: z.tensors()[0]),
    "imag": _unary(lambda z: z.tensors()[1]),
    "sym_size": lambda op, x, axis: x.shape[axis],
    "sym_numel": lambda op, x: functools.reduce(operator.mul, x.shape, 1),
    "copy": _copy,
    "ones": lambda op, size, **kwargs: _filled(1.0, size),
    "full": lambda op, size, value, **kwargs: _filled(value, size),
    "scalar_tensor": lambda op, value, **kwargs: _as_tensor(value),
    "fill": lambda op, x, value: Pair(*Pair.of(value).tensors(x.shape)),
    "zeros_like": _filled_like(0),
    "empty_like": _filled_like(0),
    "ones_like": _filled_like(1.0),
    "full_like": _filled_like(),
    "new_zeros": _new_filled(0),
    "new_empty": _new_filled(0),
    "new_ones": _new_filled(1.0),
    "new_full": _new_filled(),
    "pad": _pad,
    "constant_pad_nd": _pad,
    "slice": _slice,
    "slice_scatter": _assign,
    "where": lambda op, mask, x, y: _partwise(torch.where, mask, _as_tensor(x), _as_tensor(y)),
    "masked_fill": lambda op, x, mask, value: _partwise(torch.where, mask, _as_tensor(value), x),
    "add": _binary(operator.add),
    "sub": _binary(operator.sub),
    "rsub": lambda op, x, y, alpha=1: _binary(operator.sub)(op, y, x, alpha),
    "mul": _binary(operator.mul),
    "div": _binary(operator.truediv),
    "pow": lambda op, x, exponent: _as_tensor(x) ** exponent,
    "eq": _binary(_equal),
    "ne": _binary(lambda x, y: ~_equal(x, y)),
    "neg": _unary(lambda z: z.map(operator.neg)),
    "reciprocal": _unary(lambda z: z**-1),
    "sqrt": _unary(lambda z: z**0.5),
    "rsqrt": _unary(lambda z: z**-0.5),
    "abs": _unary(Pair.abs),
    "angle": _unary(Pair.angle),
    "sgn": _unary(_sign),
    "exp": _unary(Pair.exp),
    "log": _unary(Pair.log),
    "cosh": _unary(_cosh),
    "sinh": _unary(_sinh),
    "cos": _unary(lambda z: _cosh(z * _I)),
    "sin": _unary(lambda z: _sinh(z * _I) / _I),
    "isnan": _unary(lambda z: torch.logical_or(*(part.isnan() for part in z.tensors()))),
    "isinf": _unary(lambda z: torch.logical_or(*(part.isinf() for part in z.tensors()))),
    "linear": _linear,
    "addmm": lambda op, x, a, b, beta=1, alpha=1: (
        Pair.of(x) * Pair.of(beta) + _product(torch.mm, a, b) * Pair.of(alpha)
    ),
    "linalg_vector_norm": lambda op, x, *args, **kwargs: op(x.pair().abs(), *args, **kwargs),
}

# By overload packet. A rule's first argument is the overload.
COMPLEX_RULES: dict[Any, Rule] = {getattr(aten, name): rule for name, rule in _BY_NAME.items()}
COMPLEX_RULES |= dict.fromkeys([LAZY_CONJUGATE, PHYSICAL_CONJUGATE], _BY_NAME["conj_physical"])
COMPLEX_RULES |= {UNSAFE_VIEW: _BY_NAME["view"], CAST: _convert}
# By overload, where the others are better decomposed.
COMPLEX_RULES |= {aten.var.correction: _variance, aten.std.correction: _variance}


def complex_rule_for(op: Any) -> Rule | None:
    if op is aten.view.dtype:
        return None
    return COMPLEX_RULES.get(op) or COMPLEX_RULES.get(getattr(op, "overloadpacket", None))
