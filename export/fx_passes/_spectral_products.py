"""Proves that the nodes between two forward transforms and an inverse one are the product of a convolution.

People spell that product in many ways, down to four real matmuls and an assignment to `.imag`. Each spelling is
reduced to a formula in exact arithmetic, which must be the signal times the kernel, or its conjugate, at every bin.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sympy
from torch import Tensor, fx

from blockwave.export.capture import TransformCall
from blockwave.export.fx_passes._formula_rules import formula_of, shape_formulas
from blockwave.export.fx_passes._index_algebra import ELEMENTS, KERNEL, SIGNAL, Formula, Index, NoFormulaError, Place
from blockwave.export.shapes import whole_quotient

# For each axis of the result, the operand's own axis that lies there, or None for a new one of size 1.
Layout = tuple[int | None, ...]


@dataclass(frozen=True)
class Product:
    """`signal` times `kernel`, which are forward transforms, times `scale` and each of `factors` to its power.

    With `mixing`, the kernel is laid out as Conv's weight, and channels are summed. Otherwise the two broadcast.
    """

    signal: fx.Node
    kernel: fx.Node
    layouts: tuple[Layout, Layout]
    mixing: bool
    conjugate: bool
    scale: float = 1.0
    factors: tuple[tuple[fx.Node, int], ...] = ()


def lay_out(tensor: Tensor, layout: Layout) -> Tensor:
    kept = [axis for axis in layout if axis is not None]
    moved = tensor.permute([*kept, *(axis for axis in range(tensor.ndim) if axis not in kept)])
    return moved.reshape([1 if axis is None else tensor.shape[axis] for axis in layout])


def identify(inner: list[fx.Node], signal: fx.Node, kernel: fx.Node, axes: list[int]) -> Product | None:
    """`axes` are the transformed ones of the last of `inner`."""
    try:
        formula, numbers = formula_of(inner, signal, kernel)
        shapes = shape_formulas(signal), shape_formulas(kernel)
        mixing = bool(formula.summed) or any(len(indices) > 1 for indices in formula.axes)
        layouts = _mixing_layouts(formula, shapes, axes) if mixing else _broadcast_layouts(formula, shapes)
    except NoFormulaError:
        return None
    for layout, transform in zip(layouts, (signal, kernel), strict=True):
        if [layout[axis] for axis in axes] != list(TransformCall.of(transform).axes):
            return None
    for conjugate in (False, True):
        plain = ELEMENTS[SIGNAL] * (sympy.conjugate(ELEMENTS[KERNEL]) if conjugate else ELEMENTS[KERNEL])
        scale = formula.polynomial.subs({symbol: int(symbol.name.endswith("re")) for symbol in plain.free_symbols})
        number, sizes = scale.as_coeff_Mul()
        powers = {symbol: power for symbol, power in sizes.as_powers_dict().items() if symbol != 1}
        if number != 0 and set(powers) <= set(numbers) and sympy.expand(formula.polynomial - scale * plain) == 0:
            factors = tuple((numbers[symbol], int(power)) for symbol, power in powers.items())
            return Product(signal, kernel, layouts, mixing, conjugate, float(number), factors)
    return None


def _broadcast_layouts(formula: Formula, shapes: Sequence[Sequence[Any]]) -> tuple[Layout, Layout]:
    """Each axis of the result is one whole axis of the signal, of the kernel, or of both."""
    if any(index.places == (None, None) for indices in formula.axes for index in indices):
        raise NoFormulaError
    signal, kernel = (
        tuple(_whole_axis([i for i in indices if i.places[which]], which, shapes) for indices in formula.axes)
        for which in (SIGNAL, KERNEL)
    )
    return signal, kernel


def _mixing_layouts(formula: Formula, shapes: Sequence[Sequence[Any]], axes: list[int]) -> tuple[Layout, Layout]:
    """As Conv: (item, group x input) with (group x output, input) gives (item, group x output)."""
    if axes != list(range(2, formula.rank)):
        raise NoFormulaError
    items, channels, *bins = formula.axes
    groups = list(itertools.takewhile(lambda index: index.places[SIGNAL], channels))
    if any(index.places[KERNEL] for index in items) or any(index.places[SIGNAL] for index in channels[len(groups) :]):
        raise NoFormulaError
    if any(index.size.free_symbols for index in groups):  # `group` is an attribute
        raise NoFormulaError
    signal = [_whole_axis(indices, SIGNAL, shapes) for indices in (items, [*groups, *formula.summed], *bins)]
    kernel = [_whole_axis(indices, KERNEL, shapes) for indices in (channels, formula.summed, *bins)]
    return tuple(signal), tuple(kernel)


def _whole_axis(indices: Sequence[Index], which: int, shapes: Sequence[Sequence[Any]]) -> int | None:
    """The axis of a spectrum that `indices` run through from end to end, in order. None if there are no indices."""
    if not indices:
        return None
    innermost, covered = indices[-1].places[which], sympy.Integer(1)
    for index in reversed(indices):
        if innermost is None or index.places[which] != Place(innermost.axis, covered):
            raise NoFormulaError
        covered *= index.size
    assert innermost is not None
    if whole_quotient(shapes[which][innermost.axis], covered) != 1:
        raise NoFormulaError
    return innermost.axis
