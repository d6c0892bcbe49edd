"""A convolution that was written with transforms, as the calls that take its place in the graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from blockwave.export.fx_passes._spectral_products import Product, lay_out
from blockwave.export.lowering import lower_fft_conv
from blockwave.export.shapes import assume, slice_range
from blockwave.models.functional import AxisRoles, torch_padding
from blockwave.torch_internals import statically_known_true


@dataclass(frozen=True)
class ConvolvedAxis:
    """One transformed axis, in the positions of the transform. Its numbers may be dynamic."""

    lengths: Sequence[int]  # of the signal's, the kernel's and the inverse transform
    signal_pads: Sequence[int]  # start, end, start and so on
    kernel_pads: Sequence[int]
    slices: Sequence[tuple[int | None, int | None, int]]  # start, end and step of each crop of the result
    size: int
    taps: int

    @property
    def signal_start(self) -> int:
        return sum(self.signal_pads[::2])

    @property
    def kernel_start(self) -> int:
        return sum(self.kernel_pads[::2])

    @property
    def step(self) -> int:
        """Only the last slice may have one."""
        return self.slices[-1][-1] if self.slices else 1

    def outputs(self) -> tuple[int, int]:
        """The first output that is kept, and how many there are from it to the end of the crop."""
        first, count = 0, self.lengths[-1]
        for start, end, _ in self.slices:
            skipped, count = slice_range(count, start, end)
            first += skipped
        return first, count

    def pads(self, taps: int, correlates: bool) -> tuple[int, int]:
        """How far before and after the signal the outputs reach."""
        first, count = self.outputs()
        lowest = first + self.kernel_start if correlates else first - self.kernel_start - (taps - 1)
        return self.signal_start - lowest, lowest + count + taps - 1 - (self.signal_start + self.size)

    def conditions(self, correlates: bool) -> list[bool]:
        """Nothing is cut off, and no output reaches round to the signal's other end."""
        length = self.lengths[-1]
        whole = [self.signal_start + self.size <= length, self.kernel_start + self.taps <= length]
        unaliased = [self.size + pad <= length for pad in self.pads(self.taps, correlates)]
        _, kept = self.outputs()
        margins = [*(pad >= 0 for pad in (*self.signal_pads, *self.kernel_pads)), kept >= 1]
        return [*(other == length for other in self.lengths[:-1]), *whole, *unaliased, *margins]


@dataclass(frozen=True)
class LinearConvolution:
    """Its two methods become nodes, so that a constant kernel can be folded between them."""

    product: Product
    axes: list[int]
    roles: AxisRoles | None
    fixed_scale: float | None

    def kernel(self, k: Tensor) -> Tensor:
        weight = lay_out(k, self.product.layouts[1])
        weight = self.roles.as_weight(weight) if self.roles else weight
        weight = weight if self.product.conjugate else weight.flip(list(range(2, weight.ndim)))
        return weight if self.fixed_scale in (None, 1) else weight * self.fixed_scale

    def convolve(self, x: Tensor, weight: Tensor, k: Tensor, numbers: Sequence[Any], factors: Sequence[Any]) -> Tensor:
        x, w_shape = lay_out(x, self.product.layouts[0]), lay_out(k, self.product.layouts[1]).shape
        axes = convolved_axes(numbers, [x.shape[axis] for axis in self.axes], [w_shape[axis] for axis in self.axes])
        for axis in axes:
            for condition in axis.conditions(self.product.conjugate):
                assume(condition)
        starts, ends = zip(
            *(a.pads(k, self.product.conjugate) for a, k in zip(axes, weight.shape[2:], strict=True)), strict=True
        )
        if self.roles:
            y = self.roles.convolve(_cropping_conv, x, weight, w_shape, [*starts, *ends])
        else:
            y = _cropping_conv(x, weight, [*starts, *ends], x.shape[1] // weight.shape[1])
        for place, axis in zip(self.axes, axes, strict=True):
            y = y if axis.step == 1 else torch.ops.aten.slice(y, place, None, None, axis.step)
        if self.fixed_scale is None:
            y = y * self.product.scale
            for factor, power in factors:
                y = y * torch.full((), factor, dtype=y.dtype, device=y.device) ** power
        return y


def convolved_axes(numbers: Sequence[Any], sizes: Sequence[int], taps: Sequence[int]) -> list[ConvolvedAxis]:
    return [ConvolvedAxis(*own, size, count) for own, size, count in zip(numbers, sizes, taps, strict=True)]  # type: ignore[call-arg]


def _cropping_conv(x: Tensor, weight: Tensor, pads: Sequence[int], group: int) -> Tensor:
    """A negative pad crops."""
    kept = [pad if statically_known_true(pad >= 0) else 0 for pad in pads]
    rest = [pad - own for pad, own in zip(pads, kept, strict=True)]
    if not all(statically_known_true(pad == 0) for pad in rest):
        x = functional.pad(x, torch_padding(rest))
    return lower_fft_conv(x, weight, kept, group)
