"""Layers that move blocks of pixels into channels, and back."""

import math
import operator
from collections.abc import Sequence
from numbers import Integral
from typing import Literal

import torch
from torch import Tensor, nn

from blockwave._errors import InputError
from blockwave.models._checks import require

Order = Literal["crd", "dcr"]


def depth_side_axes(rank: int, order: str, column_major: bool) -> list[int]:
    """From (item, channel, block 0, offset 0, block 1, offset 1, ...) to the depth side's axes."""
    offsets = list(range(3, 2 + 2 * rank, 2))[:: -1 if column_major else 1]
    return [0, *([1, *offsets] if order == "crd" else [*offsets, 1]), *range(2, 2 + 2 * rank, 2)]


def space_to_depth(x: Tensor, block: Sequence[int], order: str, column_major: bool) -> Tensor:
    *leading, channels = x.shape[: -len(block)]
    blocks = [size // side for size, side in zip(x.shape[-len(block) :], block, strict=True)]
    split = x.reshape(math.prod(leading), channels, *[n for pair in zip(blocks, block, strict=True) for n in pair])
    moved = split.permute(depth_side_axes(len(block), order, column_major))
    return moved.clone(memory_format=torch.contiguous_format).view(*leading, channels * math.prod(block), *blocks)


def depth_to_space(x: Tensor, block: Sequence[int], order: str, column_major: bool) -> Tensor:
    *leading, depth = x.shape[: -len(block)]
    channels, blocks = depth // math.prod(block), list(zip(x.shape[-len(block) :], block, strict=True))
    sizes = [math.prod(leading), channels, *[n for pair in blocks for n in pair]]
    permutation = depth_side_axes(len(block), order, column_major)
    split = x.reshape([sizes[axis] for axis in permutation])
    moved = split.permute([permutation.index(axis) for axis in range(len(sizes))])
    return moved.clone(memory_format=torch.contiguous_format).view(
        *leading, channels, *[n * side for n, side in blocks]
    )


# As composite ops they stay whole under torch.export, so that export can choose their ONNX form,
# while autograd, torch.compile and other exporters see the reshapes.
_LIBRARY = torch.library.Library("blockwave", "FRAGMENT")
for _function in (space_to_depth, depth_to_space):
    _LIBRARY.define(f"{_function.__name__}(Tensor x, int[] block, str order, bool column_major) -> Tensor")
    _LIBRARY.impl(_function.__name__, _function, "CompositeImplicitAutograd")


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
    result: Tensor = torch.ops.blockwave.depth_to_space(x, block, order, column_major)
    return result


class SpaceToDepth(_Rearrangement):
    """Moves each block of pixels into channels.

    `block` is an int for two spatial axes, or a tuple for one to three. With order "crd" the pixels
    of one input channel stay together, as in PyTorch; with "dcr" the channels of one pixel do, as in
    ONNX and TensorFlow. `column_major` makes the first axis vary fastest within a block.
    """

    def forward(self, x: Tensor) -> Tensor:
        _require_axes(x, len(self.block))
        sizes = x.shape[-len(self.block) :]
        for size, side in zip(sizes, self.block, strict=True):
            require(size % side == 0, lambda: f"block {self.block} does not divide the size {tuple(sizes)}")
        result: Tensor = torch.ops.blockwave.space_to_depth(x, self.block, self.order, self.column_major)
        return result


class DepthToSpace(_Rearrangement):
    """The exact inverse of `SpaceToDepth` with the same arguments."""

    def forward(self, x: Tensor) -> Tensor:
        return _to_space(x, self.block, self.order, self.column_major)


class SplitByPhase(SpaceToDepth):
    """One channel for each JPEG phase: `y[n, c*B*B + dy*B + dx, i, j] = x[n, c, i*B + dy, j*B + dx]`."""

    def __init__(self, block: int = 8) -> None:
        super().__init__(block)


class ReshapeConcat(nn.Module):
    """Column-major blocks, as MATLAB lays them: `y[n, 0, i*B + dy, j*B + dx] = x[n, dx*B + dy, i, j]`.

    B is the square root of the channel count unless given. With B given, every B*B channels make one.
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
