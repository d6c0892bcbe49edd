"""Layers that move blocks of pixels into channels, and back."""

import math
import operator
from collections.abc import Sequence
from numbers import Integral
from typing import Literal

from torch import Tensor, nn

from blockwave.errors import InputError
from blockwave.models.functional import depth_to_space_op, require, space_to_depth_op

Order = Literal["crd", "dcr"]


class _Rearrangement(nn.Module):
    def __init__(self, block: int | Sequence[int], order: Order = "crd", column_major: bool = False) -> None:
        super().__init__()
        self.block = _block_sides(block)
        if order not in ("crd", "dcr"):
            raise InputError(f"order is {order!r}, but must be 'crd' (PyTorch's) or 'dcr' (ONNX's default)")
        self.order = order
        self.column_major = column_major

    def extra_repr(self) -> str:
        return f"block={self.block}, order={self.order!r}, column_major={self.column_major}"


def _block_sides(block: int | Sequence[int]) -> tuple[int, ...]:
    sides = tuple(block) if isinstance(block, Sequence) else (block, block)
    if not 1 <= len(sides) <= 3 or not all(isinstance(side, Integral) and side >= 1 for side in sides):
        raise InputError(f"block is {block!r}, but must be a positive integer, or one to three of them")
    return tuple(map(int, sides))


def _require_axes(x: Tensor, spatial_axes: int) -> None:
    require(
        x.ndim > spatial_axes,
        lambda: f"the input has shape {tuple(x.shape)}, but needs channels and {spatial_axes} spatial axes",
    )


def _to_space(x: Tensor, block: tuple[int, ...], order: Order, column_major: bool) -> Tensor:
    _require_axes(x, len(block))
    channels = x.shape[-len(block) - 1]
    require(
        channels % math.prod(block) == 0,
        lambda: f"block {block} needs a multiple of {math.prod(block)} channels, but the input has {channels}",
    )
    result: Tensor = depth_to_space_op(x, block, order, column_major)
    return result


class SpaceToDepth(_Rearrangement):
    """Moves each block of pixels into channels: (..., C, H, W) becomes (..., C * B * B, H / B, W / B).

    Args:
        block: The block's side B for two spatial axes, or a tuple of sides for one to three.
        order: With "crd" the pixels of one input channel stay together, as in PyTorch. With "dcr" the channels of
            one pixel do, as in ONNX and TensorFlow.
        column_major: Makes the first spatial axis vary fastest within a block.

    Raises:
        InputError: If `block` or `order` is not valid, or the block does not divide the input's size.
    """

    def forward(self, x: Tensor) -> Tensor:
        _require_axes(x, len(self.block))
        sizes = x.shape[-len(self.block) :]
        for size, side in zip(sizes, self.block, strict=True):
            require(size % side == 0, lambda: f"block {self.block} does not divide the size {tuple(sizes)}")
        result: Tensor = space_to_depth_op(x, self.block, self.order, self.column_major)
        return result


class DepthToSpace(_Rearrangement):
    """Moves channels into blocks of pixels: the exact inverse of `SpaceToDepth` with the same arguments.

    Args:
        block: The block's side for two spatial axes, or a tuple of sides for one to three.
        order: "crd" as in PyTorch's `pixel_shuffle`, or "dcr" as in ONNX and TensorFlow.
        column_major: Makes the first spatial axis vary fastest within a block.

    Raises:
        InputError: If `block` or `order` is not valid, or the channels are no multiple of the block's pixels.
    """

    def forward(self, x: Tensor) -> Tensor:
        return _to_space(x, self.block, self.order, self.column_major)


class SplitByPhase(SpaceToDepth):
    """One channel for each JPEG phase: `y[n, c*B*B + dy*B + dx, i, j] = x[n, c, i*B + dy, j*B + dx]`.

    Args:
        block: The side B.

    Raises:
        InputError: If B does not divide the input's height and width.
    """

    def __init__(self, block: int = 8) -> None:
        super().__init__(block)


class ReshapeConcat(nn.Module):
    """Column-major blocks, as MATLAB lays them out: `y[n, 0, i*B + dy, j*B + dx] = x[n, dx*B + dy, i, j]`.

    Args:
        block: The side B, so that every B*B channels make one. By default, the square root of the channel count.

    Raises:
        InputError: If the channel count is no multiple of B*B, or is no square where B is not given.
    """

    def __init__(self, block: int | None = None) -> None:
        super().__init__()
        self.block = None if block is None else _block_sides(block)

    def forward(self, x: Tensor) -> Tensor:
        block = self.block
        if block is None:
            _require_axes(x, 2)
            channels = operator.index(x.shape[-3])
            side = round(channels**0.5)
            require(0 < side * side == channels, lambda: f"{channels} channels make no square block; give `block`")
            block = (side, side)
        return _to_space(x, block, "crd", column_major=True)

    def extra_repr(self) -> str:
        return f"block={self.block}"
