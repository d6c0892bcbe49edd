"""Works out what the nodes between two forward transforms and an inverse one compute.

People spell a product of spectra in many ways, down to four real matmuls and an assignment to
`.imag`. So the nodes are run on random spectra, and the result is compared with each product that
a convolution could be. Only polynomial operations are let in, for which one random point decides.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx

from blockwave.export.shapes import usual_size
from blockwave.models.functional import is_one
from blockwave.torch_internals import CAST, LAZY_CONJUGATE, LAZY_NEGATION, PHYSICAL_CONJUGATE, UNSAFE_VIEW, size_formula

aten = torch.ops.aten
_POLYNOMIAL_NAMES = """
    add alias bmm clone complex conj_physical copy div einsum
    empty expand imag matmul mul neg permute real reshape resolve_conj resolve_neg select select_scatter squeeze
    stack sub sum t transpose unbind unsqueeze view view_as_complex view_as_real zeros zeros_like
"""
_POLYNOMIAL = {getattr(aten, name) for name in _POLYNOMIAL_NAMES.split()}
_POLYNOMIAL |= {LAZY_CONJUGATE, PHYSICAL_CONJUGATE, LAZY_NEGATION, CAST, UNSAFE_VIEW}
_LARGEST_REGION = 200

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


def region_before(result: fx.Node, stop: Any) -> tuple[list[fx.Node], list[fx.Node]] | None:
    """The tensor nodes that `result` is computed by, in order, and the calls of `stop` that they start from."""
    inner: set[fx.Node] = set()
    sources, waiting = set(), [result]
    while waiting:
        node = waiting.pop()
        if node.target == stop:
            sources.add(node)
        elif node not in inner and not _is_number(node):
            if not _is_polynomial(node) or len(inner) > _LARGEST_REGION:
                return None
            inner.add(node)
            waiting += node.all_input_nodes
    return sorted(inner), sorted(sources)


def _is_number(node: Any) -> bool:
    return not isinstance(node, fx.Node) or isinstance(
        node.meta.get("val"), int | float | torch.SymInt | torch.SymFloat
    )


def _is_polynomial(node: fx.Node) -> bool:
    packet = getattr(node.target, "overloadpacket", None)
    if packet is aten.div:
        return _is_number(node.args[1]) and not node.kwargs
    if packet is CAST:
        return node.meta["val"].dtype in (torch.float32, torch.complex64)
    # An added number could be too small for the comparison to see.
    if packet in (aten.add, aten.sub):
        return not any(map(_is_number, [*node.args, *node.kwargs.values()]))
    # Where a dynamic axis is 1 in the example, picking from it or summing it looks like doing nothing.
    if packet in (aten.select, aten.select_scatter, aten.unbind, aten.sum):
        given = _shape(node.all_input_nodes[0])
        axes = [*node.args, 0][2 if packet is aten.select_scatter else 1] or (
            [0] if packet is not aten.sum else range(len(given))
        )
        fixed = all(isinstance(given[axis], int) for axis in ([axes] if isinstance(axes, int) else axes))  # type: ignore[union-attr,index]
        return fixed and not any(map(_is_number, node.all_input_nodes))
    return packet in _POLYNOMIAL or getattr(node.target, "__name__", "") == "getitem"


def identify(inner: list[fx.Node], signal: fx.Node, kernel: fx.Node, axes: list[int]) -> Product | None:
    """`axes` are the transformed ones of the last of `inner`."""
    random = torch.Generator().manual_seed(0)
    spectra = {
        node: torch.randn(list(map(usual_size, _shape(node))), dtype=torch.complex64, generator=random).to(
            node.meta["val"].device
        )
        for node in (signal, kernel)
    }
    found, stand_ins = _run(inner, spectra)
    for product in _candidates(inner, signal, kernel, axes):
        expected = _multiply(product, spectra[signal], spectra[kernel]).flatten().to(torch.complex128)
        actual = found.flatten().to(torch.complex128)
        scale = float(torch.vdot(expected, actual).real / torch.vdot(expected, expected).real)
        if (actual - scale * expected).norm() < 1e-5 * actual.norm():
            scale /= math.prod(value**power for _, power, value in stand_ins)
            factors = tuple((node, power) for node, power, _ in stand_ins)
            return Product(signal, kernel, product.layouts, product.mixing, product.conjugate, scale, factors)
    return None


def _run(inner: list[fx.Node], spectra: dict[fx.Node, Tensor]) -> tuple[Tensor, list[tuple[fx.Node, int, float]]]:
    """Each factor that depends on a size gets its own odd value, so that only a factor of the whole can match."""
    values: dict[fx.Node, Any] = dict(spectra)
    stand_ins: list[tuple[fx.Node, int, float]] = []
    for node in inner:
        numbers: dict[fx.Node, Any] = {n: usual_size(n.meta["val"]) for n in node.all_input_nodes if _is_number(n)}
        packet = getattr(node.target, "overloadpacket", None)
        for number in numbers if packet in (aten.mul, aten.div) else ():
            numbers[number] = 1.25 + len(stand_ins) / 8
            stand_ins.append((number, 1 if packet is aten.mul else -1, numbers[number]))
        args, kwargs = fx.node.map_arg((node.args, node.kwargs), (values | numbers).__getitem__)
        values[node] = node.target(*args, **kwargs)  # type: ignore[operator]
    return values[inner[-1]], stand_ins


def _shape(node: fx.Node) -> tuple[int, ...]:
    return tuple(getattr(node.meta["val"], "shape", ()))


def _formulas(shape: Any) -> list[Any]:
    return [size_formula(size) for size in shape]


def _candidates(inner: list[fx.Node], signal: fx.Node, kernel: fx.Node, axes: list[int]) -> Iterator[Product]:
    """Shapes are compared as formulas, so that a batch of 1 in the example cannot pass for a broadcast."""
    result, rank = _formulas(_shape(inner[-1])), len(_shape(inner[-1]))
    choices = [
        [layout for layout in _layouts(inner, node, rank) if [layout[axis] for axis in axes] == list(node.args[1])]  # type: ignore[arg-type]
        for node in (signal, kernel)
    ]
    if len(_shape(kernel)) == rank > 2:  # a weight stored as (input, output, ...)
        choices[1].append((1, 0, *range(2, rank)))
    for layouts in itertools.product(*choices):
        x, w = (
            _formulas(1 if axis is None else _shape(node)[axis] for axis in layout)
            for node, layout in zip((signal, kernel), layouts, strict=True)
        )
        aligned = [layouts[1][axis] for axis in axes] == list(kernel.args[1])  # type: ignore[arg-type]
        broadcasts = all({a, b} - {1} == {size} - {1} for a, b, size in zip(x, w, result, strict=True))
        mixes = axes == list(range(2, rank)) and [x[0], w[0]] == result[:2] and x[2:] == w[2:] == result[2:]
        groups = x[1] / w[1] if mixes else None
        mixes = groups is not None and groups.is_Integer and (w[0] / groups).is_Integer
        for mixing, conjugate in itertools.product((False, True), repeat=2):
            if aligned and (mixes if mixing else broadcasts):
                yield Product(signal, kernel, (layouts[0], layouts[1]), mixing, conjugate)


def _layouts(inner: list[fx.Node], source: fx.Node, rank: int) -> list[Layout]:
    """Every arrangement of `source`'s axes that some node has, at the result's rank."""
    shape = _shape(source)
    known: dict[Any, Layout] = {source: tuple(None if is_one(size) else axis for axis, size in enumerate(shape))}
    for node in inner:
        if (layout := next((known[n] for n in node.all_input_nodes[:1] if n in known), None)) is None:
            continue
        if getattr(node.target, "overloadpacket", None) in (aten.permute, aten.transpose, aten.t):
            # Sizes 2, 3, 4 and so on show where the operation sends each axis.
            probe = torch.empty(list(range(2, 2 + len(layout))), device="meta")
            known[node] = tuple(layout[size - 2] for size in node.target(probe, *node.args[1:]).shape)  # type: ignore[operator]
            continue
        axes = [axis for axis in layout if axis is not None]
        if _formulas(shape[axis] for axis in axes) == _formulas(size for size in _shape(node) if not is_one(size)):
            known[node] = tuple(None if is_one(size) else axes.pop(0) for size in _shape(node))
    return list(dict.fromkeys((None,) * (rank - len(each)) + each for each in known.values() if len(each) <= rank))


def _multiply(product: Product, signal: Tensor, kernel: Tensor) -> Tensor:
    x, w = lay_out(signal, product.layouts[0]), lay_out(kernel, product.layouts[1])
    w = w.conj_physical() if product.conjugate else w
    if not product.mixing:
        return x * w
    groups = x.shape[1] // w.shape[1]
    return torch.einsum("ngc...,gmc...->ngm...", x.unflatten(1, (groups, -1)), w.unflatten(0, (groups, -1)))
