"""The formula of each operation that people use to multiply two spectra. Any other operation has none."""

import cmath
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import sympy
import torch
from torch import fx

from blockwave.export.capture import dtype_of
from blockwave.export.fx_passes._index_algebra import KERNEL, SIGNAL, Formula, NoFormulaError
from blockwave.export.shapes import is_open_end
from blockwave.torch_internals import (
    CAST,
    LAZY_CONJUGATE,
    LAZY_NEGATION,
    PHYSICAL_CONJUGATE,
    UNSAFE_VIEW,
    named_arguments,
    size_formula,
)

aten = torch.ops.aten
_LARGEST_REGION = 200

# A rule takes the node's arguments by name, with formulas for tensors, and the shape of its result.
_Given = dict[str, Any]
_Rule = Callable[[_Given, list[Any]], Any]


def region_before(result: fx.Node, stop: Any) -> tuple[list[fx.Node], list[fx.Node]] | None:
    """The tensor nodes that `result` is computed by, in order, and the calls of `stop` that they start from."""
    inner: set[fx.Node] = set()
    sources, waiting = set(), [result]
    while waiting:
        node = waiting.pop()
        if node.target == stop:
            sources.add(node)
        elif node not in inner and not _is_number(node):
            if not _has_rule(node) or len(inner) > _LARGEST_REGION:
                return None
            inner.add(node)
            waiting += node.all_input_nodes
    return sorted(inner), sorted(sources)


def formula_of(inner: Sequence[fx.Node], signal: fx.Node, kernel: fx.Node) -> tuple[Formula, dict[Any, fx.Node]]:
    """Of the last of `inner`. Also the node of each symbol in it that stands for a dynamic number."""
    values: dict[fx.Node, Any] = {
        signal: Formula.of_spectrum(SIGNAL, shape_formulas(signal)),
        kernel: Formula.of_spectrum(KERNEL, shape_formulas(kernel)),
    }
    numbers = {n: sympy.Symbol(n.name, real=True) for node in inner for n in node.all_input_nodes if _is_number(n)}
    values |= numbers
    for node in inner:
        if node.target is operator.getitem:
            source, position = node.args
            values[node] = values[source][position]  # type: ignore[index]
            continue
        # A cast to a coarser type rounds, and one to a real type drops the imaginary part.
        if dtype_of(node) not in (None, torch.float32, torch.complex64):
            raise NoFormulaError
        given = {name: fx.node.map_arg(value, values.__getitem__) for name, value in named_arguments(node).items()}
        result = _RULES[node.target](given, shape_formulas(node))
        values[node] = result.mapped(sympy.re) if dtype_of(node) == torch.float32 else result
    return values[inner[-1]], {symbol: node for node, symbol in numbers.items()}


def shape_formulas(node: fx.Node) -> list[Any]:
    """As formulas, so that a dynamic size that is 1 in the example cannot pass for a broadcast."""
    return [size_formula(size) for size in getattr(node.meta["val"], "shape", ())]


def _is_number(node: fx.Node) -> bool:
    return isinstance(node.meta.get("val"), int | float | torch.SymInt | torch.SymFloat)


def _has_rule(node: fx.Node) -> bool:
    return node.target is operator.getitem or node.target in _RULES


def _exact(number: Any) -> Any:
    if isinstance(number, Formula) or (isinstance(number, float | complex) and not cmath.isfinite(number)):
        raise NoFormulaError
    if isinstance(number, int | float | complex):
        return sympy.Rational(number.real) + sympy.I * sympy.Rational(number.imag)
    return number


def _fixed(argument: Any) -> int:
    if not isinstance(argument, int):
        raise NoFormulaError
    return argument


def _linear(function: Callable[[Any], Any]) -> _Rule:
    return lambda given, shape: given["self"].mapped(function)


def _sum_of(first: Any, second: Any, factor: Any, shape: list[Any]) -> Formula:
    if not isinstance(second, Formula):  # an added number is not bilinear, however small
        raise NoFormulaError
    result: Formula = first.expanded(shape).plus(second.expanded(shape).mapped(lambda value: value * factor))
    return result


def _multiply(given: _Given, shape: list[Any]) -> Any:
    first, second = given["self"], given["other"]
    return first.times(second) if isinstance(second, Formula) else first.mapped(lambda value: value * _exact(second))


def _divide(given: _Given, shape: list[Any]) -> Any:
    if (divisor := _exact(given["other"])) == 0:
        raise NoFormulaError
    return given["self"].mapped(lambda value: value / divisor)


def _transpose(given: _Given, shape: list[Any]) -> Any:
    order, first, second = list(range(len(shape))), given["dim0"], given["dim1"]
    order[first], order[second] = order[second], order[first]
    return given["self"].permuted(order)


def _sum(given: _Given, shape: list[Any]) -> Any:
    total = given["self"]
    for axis in given["dim"] or range(total.rank):
        total = total.summed_over(axis % total.rank)
    return total.reshaped(shape)


def _matmul(given: _Given, shape: list[Any]) -> Any:
    first, second = given["self"], given.get("other") or given["mat2"]
    if min(first.rank, second.rank) < 2:
        raise NoFormulaError
    rows = replace(first, axes=(*first.axes, ()))
    columns = replace(second, axes=(*second.axes[:-2], (), *second.axes[-2:]))
    product = rows.times(columns)
    return product.summed_over(product.rank - 2).reshaped(shape)


def _einsum(given: _Given, shape: list[Any]) -> Any:
    operands = given["tensors"]
    inputs, arrow, output = given["equation"].replace(" ", "").partition("->")
    if not arrow or len(operands) != 2:
        raise NoFormulaError
    labels = [_labels(term, operand.rank) for term, operand in zip(inputs.split(","), operands, strict=True)]
    kept = _labels(output, len(shape))
    every = list(dict.fromkeys([*kept, *labels[0], *labels[1]]))
    first, second = (
        replace(operand, axes=tuple(operand.axes[own.index(label)] if label in own else () for label in every))
        for operand, own in zip(operands, labels, strict=True)
    )
    product = first.times(second)
    for axis in range(len(kept), len(every)):
        product = product.summed_over(axis)
    return product.reshaped(shape)


def _labels(term: str, rank: int) -> list[Any]:
    """The axes under an ellipsis are numbered from its end, as they broadcast."""
    before, _, after = term.partition("...")
    labels: list[Any] = [*before, *range(len(before) + len(after) - rank, 0), *after]
    if len(set(labels)) < len(labels):  # a diagonal
        raise NoFormulaError
    return labels


def _whole_slice(given: _Given, shape: list[Any]) -> Any:
    if given["start"] or not is_open_end(given["end"]) or given["step"] != 1:
        raise NoFormulaError
    return given["self"]


def _select(formula: Formula, axis: int, position: Any) -> Formula:
    return formula.selected(axis % formula.rank, _fixed(position) % 2)


def _pair_along(formula: Formula, axis: int) -> list[Formula]:
    if math.prod(index.size for index in formula.axes[axis]) != 2:
        raise NoFormulaError
    return [_select(formula, axis, position) for position in range(2)]


def _select_scatter(given: _Given, shape: list[Any]) -> Formula:
    axis = given["dim"] % len(shape)
    parts = _pair_along(given["self"], axis)
    parts[_fixed(given["index"])] = given["src"]
    return parts[0].stacked_with(parts[1], axis)


def _stack(given: _Given, shape: list[Any]) -> Any:
    if len(given["tensors"]) != 2:
        raise NoFormulaError
    first, second = given["tensors"]
    return first.stacked_with(second, given["dim"] % len(shape))


def _view_as_real(given: _Given, shape: list[Any]) -> Any:
    z = given["self"]
    return z.mapped(sympy.re).stacked_with(z.mapped(sympy.im), z.rank)


def _view_as_complex(given: _Given, shape: list[Any]) -> Formula:
    real, imaginary = _pair_along(given["self"], -1)
    return _sum_of(real, imaginary, sympy.I, shape)


_RULES: dict[Any, _Rule] = {
    **dict.fromkeys(
        [aten.alias.default, aten.clone.default, aten.resolve_conj.default, aten.resolve_neg.default, CAST.default],
        lambda given, shape: given["self"],
    ),
    **dict.fromkeys(
        [
            aten.view.default,
            UNSAFE_VIEW.default,
            aten.reshape.default,
            aten.unsqueeze.default,
            aten.squeeze.default,
            aten.squeeze.dim,
            aten.squeeze.dims,
        ],
        lambda given, shape: given["self"].reshaped(shape),
    ),
    **dict.fromkeys(
        [aten.zeros.default, aten.zeros_like.default, aten.empty.memory_format, aten.empty_like.default],
        lambda given, shape: Formula.of_zeros(shape),
    ),
    **dict.fromkeys(
        [LAZY_CONJUGATE.default, PHYSICAL_CONJUGATE.default, aten.conj_physical.default], _linear(sympy.conjugate)
    ),
    **dict.fromkeys([aten.neg.default, LAZY_NEGATION.default], _linear(operator.neg)),
    **dict.fromkeys([aten.matmul.default, aten.bmm.default], _matmul),
    aten.real.default: _linear(sympy.re),
    aten.imag.default: _linear(sympy.im),
    aten.add.Tensor: lambda given, shape: _sum_of(given["self"], given["other"], _exact(given["alpha"]), shape),
    aten.sub.Tensor: lambda given, shape: _sum_of(given["self"], given["other"], -_exact(given["alpha"]), shape),
    aten.complex.default: lambda given, shape: _sum_of(given["real"], given["imag"], sympy.I, shape),
    aten.mul.Tensor: _multiply,
    aten.div.Tensor: _divide,
    aten.copy.default: lambda given, shape: given["src"].expanded(shape),
    aten.expand.default: lambda given, shape: given["self"].expanded(shape),
    aten.permute.default: lambda given, shape: given["self"].permuted(given["dims"]),
    aten.t.default: lambda given, shape: given["self"].permuted(range(len(shape))[::-1]),
    aten.transpose.int: _transpose,
    aten.sum.dim_IntList: _sum,
    aten.einsum.default: _einsum,
    aten.slice.Tensor: _whole_slice,
    aten.select.int: lambda given, shape: _select(given["self"], given["dim"], given["index"]),
    aten.unbind.int: lambda given, shape: _pair_along(given["self"], given["dim"]),
    aten.select_scatter.default: _select_scatter,
    aten.stack.default: _stack,
    aten.view_as_real.default: _view_as_real,
    aten.view_as_complex.default: _view_as_complex,
}
