"""The groups of an output's elements that are judged by their own scale: channels, and bands of magnitude."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

# A channel or a line of fewer elements says too little about its scale.
_LEAST_ELEMENTS = 8
# A band's noise is only typical of it if at least this share of its elements have any.
_LEAST_MOVING_SHARE = 0.25
# The root mean square of normal noise, over the geometric mean of its magnitudes.
_RMS_PER_GEOMETRIC_MEAN = 1.9
# A quiet channel lowers an element's noise without limit, but noisy ones raise it by this factor at most.
_MOST_ABOVE_THE_BAND = 4


@dataclass(frozen=True)
class Grouping:
    """One way to divide the elements: by their index along `axis`, or by band if that is None."""

    groups: "Groups"
    axis: int | None

    def sums(self, values: np.ndarray) -> np.ndarray:
        if self.axis is None:
            return np.bincount(self.groups.bands.ravel(), values.ravel())
        before = int(np.prod(values.shape[: self.axis]))
        by_index = values.reshape(before, values.shape[self.axis], -1)
        return np.asarray(np.einsum("bia->i", by_index, dtype=np.float64))

    def for_each_element(self, per_group: np.ndarray) -> np.ndarray:
        """In a shape that broadcasts to the output's."""
        if self.axis is None:
            return np.asarray(per_group[self.groups.bands])
        return per_group.reshape(-1, *[1] * (self.groups.bands.ndim - self.axis - 1))

    def describe(self, index: int) -> str:
        if self.axis is not None:
            return f"at index {index} of axis {self.axis}"
        members = np.abs(self.groups.values[self.groups.bands == index])
        return f"in the values of size {members.min():.2g} to {members.max():.2g}" if index else "in the zeros"


class Groups:
    """Any axis may be the one that holds the channels, so each is tried. A band spans a factor of 4."""

    def __init__(self, values: np.ndarray) -> None:
        """`values` is finite, real and not empty."""
        self.values = values
        powers = np.frexp(values)[1] >> 1
        self.bands = np.where(values == 0, 0, powers - (powers.min() - 1)).astype(np.intp)

    @property
    def by_band(self) -> Grouping:
        return Grouping(self, None)

    def by_channel(self) -> Iterator[Grouping]:
        for axis, length in enumerate(self.values.shape):
            if length > 1 and self.values.size // length >= _LEAST_ELEMENTS:
                yield Grouping(self, axis)

    def typical(self, noise: np.ndarray) -> np.ndarray:
        """For each element, the noise that is typical of its band, scaled by how its channels compare with that.

        One sample of noise is often near zero by chance. A geometric mean pools many, and resists a few large ones.
        """
        moving = noise > 0
        logs = np.log(noise, out=np.zeros_like(noise), where=moving)
        band = self.by_band
        sizes, counts = np.bincount(self.bands.ravel()), band.sums(moving)
        known = (counts > 0) & (counts >= _LEAST_MOVING_SHARE * sizes)
        means = np.where(known, band.sums(logs) / np.maximum(counts, 1), -np.inf)
        to_rms = _RMS_PER_GEOMETRIC_MEAN ** (1 - 1 / np.sqrt(np.maximum(sizes, 1)))  # one sample is its own mean
        if not known[0] and sizes[1:].any():
            # A ReLU's zero may be a tiny value on the other side, so it has the noise of the quietest band.
            means[0] = means[1:][sizes[1:] > 0].min()

        expected = band.for_each_element(means)
        moving &= np.isfinite(expected)
        excess = np.subtract(logs, expected, out=np.zeros_like(noise), where=moving)
        least, more = np.zeros(()), np.zeros(())
        for channel in self.by_channel():
            counts = channel.sums(moving)
            means = np.where(counts > 0, channel.sums(excess) / np.maximum(counts, 1), -np.inf)
            least = np.minimum(least, channel.for_each_element(means))
            more = more + channel.for_each_element(np.maximum(means, 0))
        shift = least + np.minimum(more, np.log(_MOST_ABOVE_THE_BAND))
        return np.asarray(band.for_each_element(to_rms) * np.exp(expected + shift))

    @functools.cached_property
    def variation(self) -> np.ndarray:
        """For each element, the least standard deviation of a line through it. An offset does not add to that."""
        axes = [axis for axis, length in enumerate(self.values.shape) if length >= _LEAST_ELEMENTS]
        least = np.asarray(self.values.std())
        for axis in axes:
            least = np.minimum(least, self.values.std(axis, keepdims=True))
        return least

    @functools.cached_property
    def scale(self) -> np.ndarray:
        """For each element, its own magnitude, or that of the quietest of its channels that is not all zero."""
        squares = self.values**2
        least = np.asarray(squares.mean())
        for channel in self.by_channel():
            sums = channel.sums(squares)
            means = np.where(sums > 0, sums * len(sums) / squares.size, np.inf)
            least = np.minimum(least, channel.for_each_element(means))
        return np.asarray(np.sqrt(np.maximum(least, squares)))
