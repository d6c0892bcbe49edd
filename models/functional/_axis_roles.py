"""A broadcast convolution, laid out as a grouped one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from torch import Tensor

from blockwave.models.functional._checks import is_one

GroupedConv = Callable[[Tensor, Tensor, Sequence[int], int], Tensor]


@dataclass(frozen=True)
class AxisRoles:
    """Each axis is convolved, or is one that only the input has, or both operands, or only the kernel.

    Any further axes of a tensor stay at its end.
    """

    batch: list[int]
    shared: list[int]
    filters: list[int]
    spatial: list[int]

    @classmethod
    def of(cls, x_shape: Sequence[int], w_shape: Sequence[int], spatial: list[int]) -> Self:
        others = [axis for axis in range(len(x_shape)) if axis not in spatial]
        batch = [axis for axis in others if is_one(w_shape[axis])]
        filters = [axis for axis in others if axis not in batch and is_one(x_shape[axis])]
        return cls(batch, [axis for axis in others if axis not in batch + filters], filters, spatial)

    def _order(self, rank: int) -> list[int]:
        order = [*self.batch, *self.shared, *self.filters, *self.spatial]
        return [*order, *range(len(order), rank)]

    def _grouped(self, tensor: Tensor, first: list[int], second: list[int]) -> Tensor:
        leading = [math.prod([tensor.shape[axis] for axis in axes]) for axes in (first, second)]
        sizes = [tensor.shape[axis] for axis in self.spatial] or [1]
        further = tensor.shape[len(self._order(0)) :]
        return tensor.permute(self._order(tensor.ndim)).reshape(*leading, *sizes, *further)

    def as_weight(self, kernel: Tensor) -> Tensor:
        """(group x filter, 1, spatial)"""
        return self._grouped(kernel, self.shared + self.filters, [])

    def convolve(
        self, conv: GroupedConv, x: Tensor, weight: Tensor, w_shape: Sequence[int], pads: Sequence[int]
    ) -> Tensor:
        """`w_shape` is the kernel's shape before `as_weight`."""
        grouped = self._grouped(x, self.batch, self.shared)
        y = conv(grouped, weight, pads, grouped.shape[1])
        outer = [x.shape[axis] for axis in self.batch + self.shared] + [w_shape[axis] for axis in self.filters]
        y = y.reshape([*outer, *y.shape[2 if self.spatial else 3 :]])
        order = self._order(y.ndim)
        return y.permute([order.index(axis) for axis in range(y.ndim)])
