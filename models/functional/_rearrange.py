"""Space-to-depth and depth-to-space as operations of PyTorch."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor


def depth_side_axes(rank: int, order: str, column_major: bool) -> list[int]:
    """The permutation from (item, channel, block 0, offset 0, block 1, offset 1, ...) to the depth side's axes."""
    item, channel = 0, 1
    blocks, offsets = list(range(2, 2 + 2 * rank, 2)), list(range(3, 2 + 2 * rank, 2))
    if column_major:
        offsets.reverse()
    depth = [channel, *offsets] if order == "crd" else [*offsets, channel]
    return [item, *depth, *blocks]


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


space_to_depth_op = torch.ops.blockwave.space_to_depth.default
depth_to_space_op = torch.ops.blockwave.depth_to_space.default
