"""The range of sizes that is asked of a model, and the sizes in it that are tried."""

import random
from collections.abc import Iterator

import sympy
import torch
from torch import Tensor

from blockwave.errors import InputError
from blockwave.signature import Signature
from zoo.subject import Subject

Sizes = dict[str, int]
LARGEST_BATCH = 8
_REFUSALS_TRIED = 8


class SizeRange:
    """A batch of 1 to 8, and every other dynamic axis from half to twice the example's."""

    def __init__(self, subject: Subject) -> None:
        self._inputs = list(zip(subject.inputs, subject.axes, strict=True))
        self.usual = {name: tensor.shape[axis] for tensor, axes in self._inputs for axis, name in axes.items()}
        self.ranges = {name: range(size // 2, 2 * size + 1) for name, size in self.usual.items()}
        self.ranges["batch"] = range(1, LARGEST_BATCH + 1)

    def dynamic_shapes(self) -> tuple[dict[int, object], ...]:
        dims = {name: torch.export.Dim(name, min=sizes[0], max=sizes[-1]) for name, sizes in self.ranges.items()}
        return tuple({axis: dims[name] for axis, name in axes.items()} for _, axes in self._inputs)

    def inputs_at(self, sizes: Sizes) -> list[Tensor]:
        """Drawn from the example's own values, so that masks and token ids stay valid."""
        drawn = []
        for tensor, axes in self._inputs:
            for axis, name in axes.items():
                tensor = tensor.index_select(axis, torch.randint(tensor.shape[axis], (sizes[name],)))
            drawn.append(tensor)
        return drawn

    def probes(self) -> Iterator[Sizes]:
        """Both ends, the kinds of size that models treat specially, and some at random."""
        generator = random.Random(0)
        kinds = [
            lambda size: size // 2,
            lambda size: 2 * size,
            lambda size: size + 1,
            lambda size: int(sympy.prevprime(size)),
            lambda size: 1 << size.bit_length(),
            lambda size: size * 3 // 2 // 16 * 16,
            *[lambda size: generator.randint(size // 2, 2 * size)] * 3,
        ]
        lengths = {name: size for name, size in self.usual.items() if name != "batch"}
        yield from (self.usual | {"batch": batch} for batch in (1, LARGEST_BATCH))
        for index, kind in enumerate(kinds):
            yield {"batch": 1 + index % 3} | {name: kind(size) for name, size in lengths.items()}
        yield from (self.usual | {name: size + 1} for name, size in lengths.items())

    def refused_by(self, signature: Signature) -> list[Sizes]:
        """Some of the sizes that the file does not take, found by going through the whole range of each axis."""
        refused = []
        for name, sizes in self.ranges.items():
            along = [self.usual | {name: size} for size in sizes]
            found = [tried for tried in along if not self._fits(signature, tried)]
            refused += random.Random(0).sample(found, min(len(found), _REFUSALS_TRIED))
        return refused

    def _fits(self, signature: Signature, sizes: Sizes) -> bool:
        shapes = [list(tensor.shape) for tensor, _ in self._inputs]
        for shape, (_, axes) in zip(shapes, self._inputs, strict=True):
            for axis, name in axes.items():
                shape[axis] = sizes[name]
        try:
            signature.sizes_of([tuple(shape) for shape in shapes])
        except InputError:
            return False
        return True
