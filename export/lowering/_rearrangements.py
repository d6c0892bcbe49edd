"""Rearrangements as ONNX's own nodes where those have the order, and otherwise as transposes.

ONNX Runtime has fast kernels for moving one axis, and a slow loop for any other Transpose. So
moving the axes one at a time is about five times as fast, though it makes more passes.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from blockwave.export.lowering._onnx_nodes import onnx_node
from blockwave.models.functional import depth_side_axes, is_one


def lower_space_to_depth(x: Tensor, block: Sequence[int], order: str, column_major: bool) -> Tensor:
    *leading, channels = x.shape[: -len(block)]
    blocks = [size // side for size, side in zip(x.shape[-len(block) :], block, strict=True)]
    shape = [*leading, channels * math.prod(block), *blocks]
    # ONNX's node has DCR order. Opset 28 adds CRD, which TensorRT silently reads as DCR.
    if _has_standard_node(x, block, column_major) and (order == "dcr" or is_one(channels)):
        return onnx_node("SpaceToDepth", [x], {"blocksize": block[0]}, shape)
    for move in _moves(math.prod(leading), channels, blocks, block, order, column_major):
        x = _swap(x, *move)
    return x.reshape(shape)


def lower_depth_to_space(x: Tensor, block: Sequence[int], order: str, column_major: bool) -> Tensor:
    *leading, depth = x.shape[: -len(block)]
    channels, blocks = depth // math.prod(block), x.shape[-len(block) :]
    shape = [*leading, channels, *(count * side for count, side in zip(blocks, block, strict=True))]
    if _has_standard_node(x, block, column_major):
        return onnx_node("DepthToSpace", [x], {"blocksize": block[0], "mode": order.upper()}, shape)
    for before, passed, moved, after in reversed(
        _moves(math.prod(leading), channels, blocks, block, order, column_major)
    ):
        x = _swap(x, before, moved, passed, after)
    return x.reshape(shape)


def _has_standard_node(x: Tensor, block: Sequence[int], column_major: bool) -> bool:
    square = len(block) == 2 and block[0] == block[1]
    return square and x.ndim == 4 and not column_major and x.dtype in (torch.float32, torch.float16)


def _moves(
    items: int, channels: int, blocks: Sequence[int], block: Sequence[int], order: str, column_major: bool
) -> list[tuple[int, int, int, int]]:
    """Each offset within the block moves forward to its place, as (before, passed, moved, after) sizes."""
    sizes = [items, channels, *(size for pair in zip(blocks, block, strict=True) for size in pair)]
    target, current, moves = depth_side_axes(len(block), order, column_major), list(range(len(sizes))), []
    for offset in range(3, len(sizes), 2):
        place = sum(target.index(axis) < target.index(offset) for axis in current[:offset])
        before, passed, after = (
            math.prod([sizes[axis] for axis in part])
            for part in (current[:place], current[place:offset], current[offset + 1 :])
        )
        moves.append((before, passed, sizes[offset], after))
        current.insert(place, current.pop(offset))
    return moves


def _swap(x: Tensor, before: int, first: int, second: int, after: int) -> Tensor:
    if is_one(first) or is_one(second):
        return x
    swapped = x.reshape(before, first, second, *([] if is_one(after) else [after])).transpose(1, 2)
    return swapped.clone(memory_format=torch.contiguous_format)
