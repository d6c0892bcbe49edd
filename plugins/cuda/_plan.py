"""A problem, the ways to cut it into tiles, and what every way to compute it offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from blockwave.ops import conv_output_shape, transform_lengths

Spectrum = tuple[Tensor, ...]


@dataclass(frozen=True)
class Problem:
    x: tuple[int, ...]
    weight: tuple[int, ...]
    pads: tuple[int, ...]
    group: int
    constant_weight: bool
    dtype: torch.dtype
    device: torch.device

    @property
    def rank(self) -> int:
        return len(self.x) - 2

    @cached_property
    def output(self) -> tuple[int, ...]:
        return conv_output_shape(self.x, self.weight, self.pads, self.group)

    @cached_property
    def whole_lengths(self) -> tuple[int, ...]:
        return transform_lengths(self.x[2:], self.weight[2:], self.pads)


@dataclass(frozen=True)
class Tiling:
    """On each axis, `counts` tiles of `lengths` samples each give `steps` results."""

    lengths: tuple[int, ...]
    steps: tuple[int, ...]
    counts: tuple[int, ...]

    @property
    def samples(self) -> int:
        return math.prod(self.lengths) * math.prod(self.counts)


def tile(problem: Problem, lengths: Sequence[int]) -> Tiling:
    """No length may be shorter than the kernel."""
    steps = []
    for axis, length in enumerate(lengths):
        size, taps, results = problem.x[2 + axis], problem.weight[2 + axis], problem.output[2 + axis]
        # Where only padding wraps around, one tile gives every result.
        whole = length >= max(size + max(problem.pads[axis :: problem.rank]), results)
        steps.append(results if whole else length - taps + 1)
    counts = (-(-results // step) for results, step in zip(problem.output[2:], steps, strict=True))
    return Tiling(tuple(lengths), tuple(steps), tuple(counts))


class Plan(ABC):
    """One way to compute one problem. It holds no tensor, and never waits for the device once it has run.

    `method` names the same way for problems of other sizes. Plans of one method and the same
    `tiling.lengths` take the same spectrum.
    """

    def __init__(self, problem: Problem, method: str, tiling: Tiling) -> None:
        self.problem, self.method, self.tiling = problem, method, tiling

    @abstractmethod
    def spectrum(self, weight: Tensor) -> Spectrum: ...

    @abstractmethod
    def run(self, x: Tensor, spectrum: Spectrum, out: Tensor) -> None:
        """`x` and `out` are contiguous, and need only be aligned to their elements."""
