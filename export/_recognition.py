"""Finds a forward transform, a product, an inverse transform and a crop that make a linear convolution."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import functional

from blockwave import _contract
from blockwave.export._capture import Captured
from blockwave.export._constants import IS_KERNEL, constant_nodes
from blockwave.export._guards import size_formula, slice_range, usual_size
from blockwave.export._products import Product, identify, lay_out, region_before
from blockwave.export._rules import fft_conv
from blockwave.export._spectral import transform_op
from blockwave.models._checks import require
from blockwave.models._fft_conv import torch_padding
from blockwave.models._roles import Roles

aten = torch.ops.aten
_TRANSFORM = transform_op._opoverload


@dataclass(frozen=True)
class _Axis:
    """One transformed axis, in the positions of the transform. Its numbers may be dynamic."""

    lengths: Sequence[int]  # of the signal's, the kernel's and the inverse transform
    signal_pads: Sequence[int]
    kernel_pads: Sequence[int]
    slices: Sequence[tuple[int | None, int | None, int]]
    size: int
    taps: int

    @property
    def signal_start(self) -> int:
        return sum(self.signal_pads[::2])

    @property
    def kernel_start(self) -> int:
        return sum(self.kernel_pads[::2])

    def outputs(self) -> tuple[int, int, int]:
        """The first, how many follow it up to the end, and the step."""
        first, count, step = 0, self.lengths[-1], 1
        for start, end, step in self.slices:  # noqa: B007
            skipped, count = slice_range(count, start, end)
            first += skipped
        return first, count, step

    def pads(self, taps: int, correlates: bool) -> tuple[int, int]:
        """How far before and after the signal the outputs reach."""
        first, count, _ = self.outputs()
        lowest = first + self.kernel_start if correlates else first - self.kernel_start - (taps - 1)
        return self.signal_start - lowest, lowest + count + taps - 1 - (self.signal_start + self.size)

    def conditions(self, correlates: bool) -> list[bool]:
        """Nothing is cut off, and no output reaches round to the signal's other end."""
        length = self.lengths[-1]
        whole = [self.signal_start + self.size <= length, self.kernel_start + self.taps <= length]
        unaliased = [self.size + pad <= length for pad in self.pads(self.taps, correlates)]
        margins = [*(pad >= 0 for pad in (*self.signal_pads, *self.kernel_pads)), self.outputs()[1] >= 1]
        return [*(other == length for other in self.lengths[:-1]), *whole, *unaliased, *margins]


@dataclass(frozen=True)
class _Convolution:
    """Its two methods become nodes, so that a constant kernel can be folded between them."""

    product: Product
    axes: list[int]
    roles: Roles | None
    fixed_scale: float | None

    def kernel(self, k: Tensor) -> Tensor:
        weight = lay_out(k, self.product.layouts[1])
        weight = self.roles.as_weight(weight) if self.roles else weight
        weight = weight if self.product.conjugate else weight.flip(list(range(2, weight.ndim)))
        return weight if self.fixed_scale in (None, 1) else weight * self.fixed_scale

    def convolve(self, x: Tensor, weight: Tensor, k: Tensor, numbers: Sequence[Any], factors: Sequence[Any]) -> Tensor:
        x, w_shape = lay_out(x, self.product.layouts[0]), lay_out(k, self.product.layouts[1]).shape
        axes = _axes(numbers, [x.shape[axis] for axis in self.axes], [w_shape[axis] for axis in self.axes])
        for axis in axes:
            for condition in axis.conditions(self.product.conjugate):
                require(condition, str)
        starts, ends = zip(
            *(a.pads(k, self.product.conjugate) for a, k in zip(axes, weight.shape[2:], strict=True)), strict=True
        )
        if self.roles:
            y = self.roles.convolve(_cropping_conv, x, weight, w_shape, [*starts, *ends])
        else:
            y = _cropping_conv(x, weight, [*starts, *ends], x.shape[1] // weight.shape[1])
        for place, axis in zip(self.axes, axes, strict=True):
            y = y if axis.outputs()[2] == 1 else aten.slice(y, place, None, None, axis.outputs()[2])
        if self.fixed_scale is None:
            y = y * self.product.scale
            for factor, power in factors:
                y = y * torch.full((), factor, dtype=y.dtype, device=y.device) ** power
        return y


def _axes(numbers: Sequence[Any], sizes: Sequence[int], taps: Sequence[int]) -> list[_Axis]:
    return [_Axis(*own, size, count) for own, size, count in zip(numbers, sizes, taps, strict=True)]  # type: ignore[call-arg]


def _cropping_conv(x: Tensor, weight: Tensor, pads: Sequence[int], group: int) -> Tensor:
    """A negative pad crops."""
    kept = [pad if statically_known_true(pad >= 0) else 0 for pad in pads]
    rest = [pad - own for pad, own in zip(pads, kept, strict=True)]
    if not all(statically_known_true(pad == 0) for pad in rest):
        x = functional.pad(x, torch_padding(rest))
    return fft_conv(x, weight, kept, group)


def recognise_convolutions(captured: Captured) -> None:
    """Afterwards each such convolution is two calls, and what it replaced has no users."""
    for inverse in captured.graph.find_nodes(op="call_function", target=_TRANSFORM):
        source, axes, _, is_inverse, half, _ = inverse.args
        if not is_inverse or half == "output" or len(axes) > _contract.MAX_SPATIAL_AXES or axes != sorted(axes):
            continue
        inner, sources = region_before(source, _TRANSFORM) or ([], [])
        if len(sources) != 2 or not all(_is_forward(node, inverse) for node in sources):
            continue
        constant = constant_nodes(captured)
        signal, kernel = sorted(
            sources, key=lambda n: (n in constant, -usual_size(_unpadded(n)[0].meta["val"].numel()))
        )
        product = identify(inner, signal, kernel, axes) or identify(inner, kernel, signal, axes)
        if product and (crop := _crop_after(inverse)):
            _replace(captured.graph, product, inverse, *crop)
    captured.graph.eliminate_dead_code(
        lambda node: node.op != "call_function" or node.target == aten._assert_scalar.default
    )


def _is_forward(node: Any, inverse: Any) -> bool:
    source, axes, _, is_inverse, half, _ = node.args
    real = source.meta["val"].dtype == torch.float32
    return (
        real and not is_inverse and len(axes) == len(inverse.args[1]) and half == ("output" if inverse.args[4] else "")
    )


def _unpadded(transform: Any) -> tuple[fx.Node, list[list[Any]]]:
    """The tensor before any padding with zeros, and the pads of each transformed axis: start, end, start and so on."""
    node, axes = transform.args[:2]
    found: list[list[Any]] = [[] for _ in axes]
    while node.target in (aten.pad.default, aten.constant_pad_nd.default):
        pads, rank = node.args[1], node.meta["val"].ndim
        plain = all(argument in (None, 0, "constant") for argument in [*node.args[2:], *node.kwargs.values()])
        elsewhere = any(pad != 0 and rank - 1 - index // 2 not in axes for index, pad in enumerate(pads))
        if not plain or elsewhere or min(_usual(pads)) < 0:
            break
        for padded, axis in zip(found, axes, strict=True):
            padded += pads[2 * (rank - 1 - axis) :][:2]
        node = node.args[0]
    return node, found


def _value(argument: Any) -> Any:
    return fx.node.map_arg(argument, lambda node: node.meta["val"])


def _usual(argument: Any) -> Any:
    return fx.node.map_arg(argument, lambda node: usual_size(node.meta["val"]))


def _crop_after(inverse: Any) -> tuple[fx.Node, list[list[Any]]] | None:
    """The last node of the crop, and each transformed axis's slices. A complex result must be made real."""
    node, axes, rank = inverse, inverse.args[1], inverse.meta["val"].ndim
    slices: list[list[Any]] = [[] for _ in axes]
    while len(users := [user for user in node.users if isinstance(user.meta.get("val"), Tensor)]) == 1:
        user = users[0]
        if user.target == aten.slice.Tensor:
            given: list[Any] = list(user.args[1:])
            axis, start, end, step = given + [0, None, None, 1][len(given) :]
            if axis % rank in axes and all(earlier[2] == 1 for earlier in slices[axes.index(axis % rank)]):
                slices[axes.index(axis % rank)].append((start, end, step))
            elif (start or 0, step) != (0, 1) or not (end is None or (isinstance(end, int) and end >= 2**62)):
                break
        elif user.target == aten.view_as_real.default and [_is_real_part(other) for other in user.users] == [True]:
            user = next(iter(user.users))
        elif user.target not in (aten.real.default, aten.alias.default):
            break
        node = user
    return None if node.meta["val"].is_complex() else (node, slices)


def _is_real_part(node: Any) -> bool:
    return node.target == aten.select.int and node.args[1] in (-1, node.meta["val"].ndim) and node.args[2] == 0


def _replace(graph: fx.Graph, product: Product, inverse: Any, last: fx.Node, slices: list[list[Any]]) -> None:
    transforms: list[Any] = [product.signal, product.kernel, inverse]
    (x, signal_pads), (k, kernel_pads) = map(_unpadded, transforms[:2])
    lengths = list(zip(*(node.args[2] for node in transforms), strict=True))
    numbers = list(zip(lengths, signal_pads, kernel_pads, slices, strict=True))
    x_shape, w_shape = (
        [1 if a is None else n.meta["val"].shape[a] for a in layout]
        for n, layout in zip((x, k), product.layouts, strict=True)
    )
    axes = list(inverse.args[1])
    usual = _axes(_usual(numbers), *([usual_size(shape[axis]) for axis in axes] for shape in (x_shape, w_shape)))
    if not all(all(axis.conditions(product.conjugate)) for axis in usual):
        return

    # Our convolution is the product of unscaled spectra, under an inverse that divides by its length.
    power = 1 - sum(node.args[5] for node in transforms)
    factors = [*product.factors, *((length, power) for length in inverse.args[2] if power)]
    roles = None if product.mixing else Roles.of(x_shape, w_shape, axes)
    convolution = _Convolution(product, axes, roles, _fixed_scale(product.scale, factors))
    causal = not product.conjugate and len(axes) == 1 and not signal_pads[0] and not kernel_pads[0]
    with graph.inserting_before(last):
        weight = graph.call_function(convolution.kernel, (_uncut(k, product, slices[0]) if causal else k,))
        result = graph.call_function(convolution.convolve, (x, weight, k, numbers, factors))
    weight.meta |= {"val": k.meta["val"], IS_KERNEL: True}
    result.meta |= last.meta
    last.replace_all_uses_with(result)


def _fixed_scale(scale: float, factors: Sequence[tuple[Any, float]]) -> float | None:
    """The whole scale, if the sizes in it cancel."""
    sizes = math.prod(size_formula(_value(factor)) ** sympy.Rational(power) for factor, power in factors)
    if sympy.sympify(sizes).free_symbols:
        return None
    return 1.0 if math.isclose(scale * sizes, 1, rel_tol=3e-7) else float(scale * sizes)


def _uncut(k: Any, product: Product, slices: Sequence[Any]) -> fx.Node:
    """For a causal result of n samples, a filter that was cut to n may stay whole, and so stay constant."""
    if k.target != aten.slice.Tensor or len(k.args) != 4 or len(slices) != 1:
        return k  # type: ignore[no-any-return]
    source, axis, start, end = k.args
    on_axis = axis % k.meta["val"].ndim == product.kernel.args[1][0]  # type: ignore[index]
    same_end = (
        isinstance(end, fx.Node)
        and slices[0][1] is not None
        and statically_known_true(_value(end) == _value(slices[0][1]))
    )
    return source if on_axis and not start and same_end and _usual(end) > 0 else k  # type: ignore[no-any-return]
