"""Each ATen operation on complex values, in terms of their real and imaginary parts.

A rule takes the overload, then the operation's arguments, as `apply_rule` describes.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from blockwave.export.capture import POWER_OP, ROTATE_OP, rotate
from blockwave.export.lowering._assignments import with_part_replaced
from blockwave.export.lowering._complex_factories import FACTORY_RULES, convert
from blockwave.export.lowering._complex_functions import FUNCTIONS, log_of_sum
from blockwave.export.lowering._dynamic_views import VIEW_RULES, reshape
from blockwave.export.lowering._matrix_rules import MATRIX_RULES
from blockwave.export.lowering._pairs import ComplexValue, Pair
from blockwave.export.lowering._pruned_transforms import BlockSparse
from blockwave.export.lowering._real_rules import real_rule_for
from blockwave.export.lowering._rotations import roll
from blockwave.export.lowering._running_totals import cumprod, prod
from blockwave.export.shapes import slice_range
from blockwave.torch_internals import (
    CAST,
    LAZY_CONJUGATE,
    PHYSICAL_CONJUGATE,
    UNSAFE_VIEW,
    tree_map,
)

aten = torch.ops.aten
Rule = Callable[..., Any]


def _for_parts(op: Any) -> Any:
    rule = real_rule_for(op)
    return functools.partial(rule, op) if rule else VIEW_RULES.get(op, op)


def _partwise(op: Any, *args: Any, **options: Any) -> Any:
    """For an operation that only moves or adds elements. Its other tensors, such as indices, serve both parts."""

    def part(index: int) -> Any:
        parts = tree_map(lambda v: v.pair().tensors()[index] if isinstance(v, ComplexValue) else v, args)
        return _for_parts(op)(*parts, **options)

    re, im = part(0), part(1)
    return list(map(Pair, re, im)) if isinstance(re, tuple | list) else Pair(re, im)


def _reduce(op: Any, x: Any, *args: Any, dtype: torch.dtype | None = None, **options: Any) -> Any:
    """PyTorch casts to `dtype` first."""
    x = convert(op, x, dtype)
    return _partwise(op, x, *args, **options) if isinstance(x, ComplexValue) else op(x, *args, dtype=dtype, **options)


def _scatter(op: Any, x: Any, source: Any, *args: Any, **options: Any) -> Any:
    """The source is cast to the type of the tensor that it is written into."""
    if isinstance(x, Tensor):
        return op(x, convert(op, source, x.dtype), *args, **options)
    return _partwise(op, x, Pair.of(source), *args, **options)


def _join(op: Any, parts: Any, dim: int = 0) -> Any:
    return _partwise(op, [Pair.of(part) for part in parts], dim)


def _unary(function: Callable[[Pair], Any]) -> Rule:
    return lambda op, x: function(Pair.of(x))


def _binary(function: Callable[[Pair, Pair], Any]) -> Rule:
    return lambda op, x, y: function(Pair.of(x), Pair.of(y))


def _as_tensor(value: Any) -> Pair:
    return Pair(*Pair.of(value).tensors())


def _pad(op: Any, x: Any, pads: Any, value: Any = None, **options: Any) -> Pair:
    re, im = Pair.of(x).tensors()
    if value is None:
        return Pair(op(re, pads, **options), op(im, pads, **options))
    value = complex(value)
    return Pair(op(re, pads, value=value.real, **options), op(im, pads, value=value.imag, **options))


def _slice(op: Any, x: Any, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Any:
    if isinstance(x, BlockSparse) and step == 1:
        first, count = slice_range(x.shape[dim], start, end)
        if count > 0:
            return x.narrow(dim % len(x.shape), first, count)
    return _partwise(op, x, dim, start, end, step)


def _assign(op: Any, x: Any, value: Any, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Any:
    if step != 1 or isinstance(x, Tensor):
        return _scatter(op, x, value, dim, start, end, step)
    value = convert(op, value)
    first, count = slice_range(x.shape[dim], start, end)
    if isinstance(x, BlockSparse) and count > 0 and (result := x.assign(dim % len(x.shape), first, value)):
        return result
    return _partwise(with_part_replaced, x, value, dim, first, count)


def _product(op: Any, x: Any, y: Any) -> Pair:
    return _as_tensor(x).bilinear(op, _as_tensor(y))


def _linear(op: Any, x: Any, weight: Any, bias: Any = None) -> Pair:
    return _product(op, x, weight) + Pair.of(bias)


def _addmm(op: Any, x: Any, first: Any, second: Any, beta: Any = 1, alpha: Any = 1) -> Pair:
    product = _product(torch.matmul, first, second) * Pair.of(alpha)
    if op is aten.addbmm.default:
        product = product.map(lambda part: part.sum(0))
    # With a beta of 0, not even a NaN in `x` is read.
    return product if beta == 0 else Pair.of(x) * Pair.of(beta) + product


def _bilinear(op: Any, x: Any, y: Any, weight: Any, bias: Any = None) -> Pair:
    halfway = _product(functools.partial(torch.einsum, "...i,oij->...oj"), x, weight)
    return _product(functools.partial(torch.einsum, "...oj,...j->...o"), halfway, y) + Pair.of(bias)


def _convolution(op: Any, x: Any, weight: Any, bias: Any = None, **options: Any) -> Pair:
    result = _product(lambda signal, kernel: op(signal, kernel, None, **options), x, weight)
    return result + Pair.of(bias).map(lambda part: part.reshape(-1, *[1] * (len(weight.shape) - 2)))


def _write(op: Any, x: Any, dim: int, index: Tensor, source: Any) -> Any:
    """The source is a tensor or a number."""
    parts = Pair.of(source).tensors() if isinstance(source, Tensor | ComplexValue) else (source.real, source.imag)
    return Pair(*(_for_parts(op)(part, dim, index, new) for part, new in zip(x.pair().tensors(), parts, strict=True)))


def _index_add(op: Any, x: Any, dim: int, index: Tensor, source: Any, alpha: Any = 1) -> Any:
    return _write(op, x, dim, index, Pair.of(source) * Pair.of(alpha))


def _with_parts_in_order(op: Any, x: Any, *args: Any, **options: Any) -> Any:
    """For an operation that counts places in memory, where the two parts may lie in turns."""
    parts = (part.clone(memory_format=torch.contiguous_format) for part in x.pair().tensors())
    return _partwise(op, Pair(*parts), *args, **options)


def _of_truths(op: Any, *args: Any, **options: Any) -> Any:
    """For an operation that asks only which elements are not zero."""
    return op(*(convert(op, x, torch.bool) if isinstance(x, ComplexValue) else x for x in args), **options)


def _multiplying(function: Callable[..., Pair]) -> Rule:
    def rule(op: Any, x: Any, *args: Any, dtype: torch.dtype | None = None, **options: Any) -> Any:
        x = convert(op, x, dtype)
        if isinstance(x, Tensor):
            return op(x, *args, dtype=dtype, **options)
        return function(_as_tensor(x), *args, **options)

    return rule


def _variance(op: Any, x: Any, dim: Any = None, correction: Any = None, keepdim: bool = False) -> Tensor:
    variance = torch.add(*(torch.var(part, dim, correction=correction, keepdim=keepdim) for part in x.pair().tensors()))
    return variance.sqrt() if op in (aten.std.correction, aten.std_mean.correction) else variance


def _variance_and_mean(op: Any, x: Any, dim: Any = None, correction: Any = None, keepdim: bool = False) -> Any:
    mean = _partwise(torch.mean, x, dim or list(range(len(x.shape))), keepdim)
    return _variance(op, x, dim, correction, keepdim), mean


def _norm(op: Any, x: Any, dtype: torch.dtype | None = None, **options: Any) -> Any:
    return op(Pair.of(x).abs(), dtype=dtype and dtype.to_real(), **options)


_MOVES = """
    channel_shuffle diag_embed diagonal embedding expand flip gather im2col index index_select masked_select narrow_copy
    permute pixel_shuffle pixel_unshuffle reflection_pad1d reflection_pad2d reflection_pad3d repeat
    replication_pad1d replication_pad2d replication_pad3d reshape select split split_with_sizes squeeze t take
    transpose tril triu unbind unfold unsqueeze
"""
_CONVOLUTIONS = "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d"
_OF_TRUTHS = "all any count_nonzero logical_and logical_not logical_or logical_xor nonzero"

_BY_NAME: dict[str, Rule] = {
    **FACTORY_RULES,
    **dict.fromkeys(_MOVES.split(), _partwise),
    **dict.fromkeys(["cumsum", "mean", "sum"], _reduce),
    **dict.fromkeys(["diagonal_scatter", "select_scatter"], _scatter),
    **dict.fromkeys(["alias", "clone", "detach", "lift_fresh_copy", "resolve_conj"], lambda op, x: x),
    **dict.fromkeys(["bmm", "dot", "matmul", "mm", "mv"], _product),
    **dict.fromkeys(["addbmm", "addmm", "addmv", "baddbmm"], _addmm),
    **dict.fromkeys(_CONVOLUTIONS.split(), _convolution),
    **dict.fromkeys(["cat", "stack"], _join),
    **dict.fromkeys(["index_copy", "index_fill", "scatter", "scatter_add"], _write),
    **dict.fromkeys(["masked_scatter", "nan_to_num", "put", "uniform"], _partwise),
    **dict.fromkeys(["as_strided", "as_strided_scatter"], _with_parts_in_order),
    **dict.fromkeys(_OF_TRUTHS.split(), _of_truths),
    **{name: _unary(function) for name, function in FUNCTIONS.items()},
    "index_add": _index_add,
    "cumprod": _multiplying(cumprod),
    "prod": _multiplying(prod),
    "logaddexp": _binary(log_of_sum),
    "ldexp": lambda op, x, exponent: Pair.of(x) * FUNCTIONS["exp2"](Pair.of(exponent)),
    "dist": lambda op, x, y, p=2: torch.linalg.vector_norm((Pair.of(x) - Pair.of(y)).abs(), p),
    "index_put": lambda op, x, at, values, accumulate=False: _partwise(op, x, at, Pair.of(values), accumulate),
    "conj_physical": _unary(Pair.conj),
    "roll": lambda op, x, shifts, dims=(): _partwise(roll, x, shifts, dims),
    "view": lambda op, x, shape: _partwise(reshape, x, shape),
    "complex": lambda op, re, im: Pair(re.float(), im.float()),
    "polar": lambda op, radius, angle: Pair(None, angle).exp() * Pair.of(radius),
    "view_as_complex": lambda op, x: Pair(x.select(-1, 0), x.select(-1, 1)),
    "view_as_real": _unary(lambda z: torch.stack(z.tensors(), -1)),
    "real": _unary(lambda z: z.tensors()[0]),
    "imag": _unary(lambda z: z.tensors()[1]),
    "sym_size": lambda op, x, axis: x.shape[axis],
    "sym_numel": lambda op, x: functools.reduce(operator.mul, x.shape, 1),
    "pad": _pad,
    "constant_pad_nd": _pad,
    "slice": _slice,
    "slice_scatter": _assign,
    "where": lambda op, mask, x, y: _partwise(torch.where, mask, _as_tensor(x), _as_tensor(y)),
    "masked_fill": lambda op, x, mask, value: _partwise(torch.where, mask, _as_tensor(value), x),
    "add": lambda op, x, y, alpha=1: Pair.of(x) + Pair.of(y) * Pair.of(alpha),
    "sub": lambda op, x, y, alpha=1: Pair.of(x) - Pair.of(y) * Pair.of(alpha),
    "rsub": lambda op, x, y, alpha=1: Pair.of(y) - Pair.of(x) * Pair.of(alpha),
    "mul": _binary(operator.mul),
    "div": _binary(operator.truediv),
    "pow": lambda op, x, exponent: _as_tensor(x) ** exponent,
    "eq": _binary(Pair.equals),
    "ne": _binary(lambda x, y: ~x.equals(y)),
    "neg": _unary(lambda z: z.map(operator.neg)),
    "reciprocal": _unary(lambda z: z**-1),
    "rsqrt": _unary(lambda z: z**-0.5),
    "abs": _unary(Pair.abs),
    "angle": _unary(Pair.angle),
    "isnan": _unary(lambda z: torch.logical_or(*(part.isnan() for part in z.tensors()))),
    "isinf": _unary(lambda z: torch.logical_or(*(part.isinf() for part in z.tensors()))),
    "linear": _linear,
    "bilinear": _bilinear,
    "linalg_vector_norm": _norm,
}

# By overload packet. `apply_rule` refuses an overload whose arguments the rule does not take.
COMPLEX_RULES: dict[Any, Rule] = {getattr(aten, name): rule for name, rule in _BY_NAME.items()}
COMPLEX_RULES |= dict.fromkeys([LAZY_CONJUGATE, PHYSICAL_CONJUGATE], _BY_NAME["conj_physical"])
COMPLEX_RULES |= {UNSAFE_VIEW: _BY_NAME["view"], CAST: convert}
COMPLEX_RULES |= {
    POWER_OP: _unary(lambda z: (z * z.conj()).tensors()[0]),
    ROTATE_OP: lambda op, x, axis, start: _partwise(rotate, x, axis, start),
}
# By overload, where the others are better decomposed.
COMPLEX_RULES |= {aten.var.correction: _variance, aten.std.correction: _variance}
COMPLEX_RULES |= dict.fromkeys([aten.var_mean.correction, aten.std_mean.correction], _variance_and_mean)


def complex_rule_for(op: Any) -> Rule | None:
    if op is aten.view.dtype:
        return None
    packet = getattr(op, "overloadpacket", None)
    return COMPLEX_RULES.get(op) or COMPLEX_RULES.get(packet) or MATRIX_RULES.get(packet)
