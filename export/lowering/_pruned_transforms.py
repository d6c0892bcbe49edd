"""Transforms that compute only the modes which are kept, from only the modes that were set."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.nn import functional

from blockwave.export.lowering._pairs import ComplexValue, Pair
from blockwave.export.shapes import assume, usual_size
from blockwave.ops import DOMAIN, DOMAIN_OPSET
from blockwave.plugins.portable.fourier import LONGEST_DYNAMIC_MATRIX, TRANSFORM, TRANSFORM_SIZES
from blockwave.torch_internals import is_concrete_int, statically_known_true


@dataclass(frozen=True)
class _Span:
    """One axis of a transform, as the portable form's `AxisTransform` takes it."""

    axis: int
    length: int
    count: int
    first_input: int = 0
    first_output: int = 0


@dataclass(frozen=True)
class PendingTransform(ComplexValue):
    """A transform that is not written until its result is used, so that slices can narrow it first."""

    source: Pair
    spans: tuple[_Span, ...]
    inverse: bool
    power: float
    real: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        counts = {span.axis: span.count for span in self.spans}
        return tuple(counts.get(axis, size) for axis, size in enumerate(self.source.shape))

    def narrow(self, axis: int, start: int, count: int) -> "PendingTransform":
        if all(span.axis != axis for span in self.spans):
            return replace(self, source=_narrow(self.source, axis, start, count))
        spans = (
            replace(s, first_output=s.first_output + start, count=count) if s.axis == axis else s for s in self.spans
        )
        return replace(self, spans=tuple(spans))

    def pair(self) -> Pair:
        return self._written

    @functools.cached_property
    def _written(self) -> Pair:
        parts = self.source.tensors()[: 1 if self.source.im is None else 2]
        attributes: dict[str, Any] = {
            "axes": [span.axis for span in self.spans],
            "bounded": [int(_limit_if_short(span.length)) for span in self.spans],
            "shape": list(map(usual_size, parts[0].shape)),
            "sign": 1 if self.inverse else -1,
            "power": float(self.power),
        }
        for name in TRANSFORM_SIZES:
            attributes[name] = [usual_size(getattr(span, name)) for span in self.spans]
            attributes[f"{name}_is_dynamic"] = [int(not is_concrete_int(getattr(span, name))) for span in self.spans]
        sizes = [getattr(span, name) for span in self.spans for name in TRANSFORM_SIZES]
        dynamic_sizes = [torch.full((1,), size, dtype=torch.int64) for size in sizes if not is_concrete_int(size)]
        count = 1 if self.real else 2
        results = torch.onnx.ops.symbolic_multi_out(
            f"{DOMAIN}::{TRANSFORM}",
            [*parts, *dynamic_sizes],
            attributes,
            dtypes=[torch.float32] * count,
            shapes=[self.shape] * count,
            version=DOMAIN_OPSET,
        )
        device = parts[0].device
        return Pair(results[0].to(device), None if self.real else results[1].to(device))


def _limit_if_short(length: int) -> bool:
    """A short dynamic length is fastest as one matrix, which grows with its square, so the length gets a limit."""
    if usual_size(length) > LONGEST_DYNAMIC_MATRIX // 2:
        return False
    assume(length <= LONGEST_DYNAMIC_MATRIX)
    return True


def _narrow(value: Pair, axis: int, start: int, count: int) -> Pair:
    if statically_known_true(count == value.shape[axis]):
        return value
    re, im = (torch.narrow(part, axis, start, count) for part in value.tensors())
    return Pair(re, None if value.im is None else im)


@dataclass(frozen=True)
class BlockSparse(ComplexValue):
    """Zeros, into which blocks that do not overlap have been assigned. Each has its corner."""

    sizes: tuple[int, ...]
    blocks: tuple[tuple[tuple[int, ...], Pair], ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.sizes

    def pair(self) -> Pair:
        return Pair(*sum((self._spread(*block) for block in self.blocks), Pair(None, None)).tensors(self.sizes))

    def _spread(self, corner: Sequence[int], block: Pair) -> Pair:
        sides = zip(corner, block.shape, self.sizes, strict=True)
        pads = [pad for start, size, whole in reversed(list(sides)) for pad in (start, whole - start - size)]
        if all(statically_known_true(pad == 0) for pad in pads):
            return block
        return Pair(*(functional.pad(part, pads) for part in block.tensors()))

    def _blocks_in_and_out(self, axis: int, start: int, count: int) -> tuple[list[Any], list[Any]] | None:
        """The blocks inside and outside a range, or None if one crosses its edge."""
        inside, outside = [], []
        for corner, block in self.blocks:
            low, high = corner[axis], corner[axis] + block.shape[axis]
            if usual_size(high) <= usual_size(start) or usual_size(low) >= usual_size(start + count):
                assume(high <= start if usual_size(high) <= usual_size(start) else low >= start + count)
                outside.append((corner, block))
            elif statically_known_true(low >= start) and statically_known_true(high <= start + count):
                inside.append((corner, block))
            else:
                return None
        return inside, outside

    def narrow(self, axis: int, start: int, count: int) -> ComplexValue:
        if (parted := self._blocks_in_and_out(axis, start, count)) is None:
            return _narrow(self.pair(), axis, start, count)
        return BlockSparse(_replaced(self.sizes, axis, count), _moved(parted[0], axis, -start))

    def assign(self, axis: int, start: int, value: Any) -> "BlockSparse | None":
        given = (
            value
            if isinstance(value, BlockSparse)
            else BlockSparse(value.shape, (((0,) * len(self.sizes), Pair.of(value)),))
        )
        parted = self._blocks_in_and_out(axis, start, given.sizes[axis])
        return parted and BlockSparse(self.sizes, (*parted[1], *_moved(given.blocks, axis, start)))


def _replaced(sizes: Sequence[int], axis: int, size: int) -> tuple[int, ...]:
    return (*sizes[:axis], size, *sizes[axis + 1 :])


def _moved(blocks: Sequence[Any], axis: int, distance: int) -> tuple[Any, ...]:
    return tuple((_replaced(corner, axis, corner[axis] + distance), block) for corner, block in blocks)


def lower_transform(x: Any, axes: list[int], lengths: list[int], inverse: bool, half: str, power: float) -> Any:
    """The rule for `blockwave::transform`."""
    spans = [_Span(axis, length, length) for axis, length in zip(axes, lengths, strict=True)]
    used = [span.length for span in spans]
    if half == "output":
        spans[-1] = replace(spans[-1], count=lengths[-1] // 2 + 1)
    if half == "input":
        used[-1] = lengths[-1] // 2 + 1
    whole = all(statically_known_true(x.shape[axis] <= size) for axis, size in zip(axes, used, strict=True))
    if whole and isinstance(x, BlockSparse) and x.blocks:
        result = _transform_blocks(x, spans, inverse, power, half == "input")
        return result.tensors()[0] if half == "input" else result
    source = Pair.of(x)
    for axis, size in zip(axes, used, strict=True):
        if not statically_known_true(source.shape[axis] <= size):
            # One Pad both cuts and extends, so a dynamic size may fall on either side.
            pads = [0, 0] * (len(source.shape) - 1 - axis) + [0, size - source.shape[axis]]
            re, im = (functional.pad(part, pads) for part in source.tensors())
            source = Pair(re, None if source.im is None else im)
    spectrum = PendingTransform(source, tuple(spans), inverse, power, real=half == "input")
    return spectrum.pair().re if spectrum.real else spectrum


def _transform_blocks(x: BlockSparse, spans: list[_Span], inverse: bool, power: float, real: bool) -> Pair:
    """An axis at a time, adding up the blocks that then lie in the same place."""
    for span in spans:
        merged: dict[str, tuple[tuple[int, ...], Pair]] = {}
        for corner, block in x.blocks:
            shifted = (replace(span, first_input=corner[span.axis]),)
            result = PendingTransform(block, shifted, inverse, power, real and span is spans[-1]).pair()
            corner = _replaced(corner, span.axis, 0)
            place = str((corner, result.shape))
            merged[place] = (corner, merged[place][1] + result if place in merged else result)
        x = BlockSparse(_replaced(x.sizes, span.axis, span.count), tuple(merged.values()))
    return x.pair()
