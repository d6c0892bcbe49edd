"""Compares the outputs for one set of inputs, running the reference again only as often as it takes to explain them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from blockwave.runtime.validation._difference import Difference
from blockwave.runtime.validation._messages import describe_non_finite
from blockwave.runtime.validation._precision import Precision, Probe
from blockwave.runtime.validation._reference import Arrays, Reference
from blockwave.runtime.validation._report import Check
from blockwave.signature import describe_shape

# Fewer will do where the verdict does not depend on it.
MOST_PROBES, FEWER_PROBES = 32, 8
# The last probes are louder, to be sure to reach the other side of any tie that the export has crossed.
_FIRST_LOUD_PROBE, _LOUD_GAIN = 24, 3
_AMPLIFIED_GAIN = 64
# With this many elements unexplained after eight probes, and no progress, more probes would only cost memory.
_HOPELESS = 1 << 16


@dataclass(frozen=True)
class Comparison:
    """`is_given` says that `arrays` are the caller's own inputs, rather than ones that validation made."""

    reference: Reference
    arrays: Arrays
    precision: Precision
    is_given: bool
    most_probes: int = MOST_PROBES

    def run(self, blanks: Sequence[Check], expected: Arrays, found: Sequence[np.ndarray | None]) -> list[Check]:
        """Fill in a check for each output. One that `found` has None for is left as it is."""
        checks, differences, other = list(blanks), {}, self.reference.name
        for index, (blank, theirs, ours) in enumerate(zip(blanks, expected, found, strict=True)):
            if ours is None:
                continue
            if ours.shape != theirs.shape:
                problem = f"shape {describe_shape(ours.shape)}, but {other} gives {describe_shape(theirs.shape)}"
                checks[index] = replace(blank, problem=problem)
            elif np.isnan(theirs).any():
                checks[index] = replace(blank, problem=describe_non_finite(theirs, ours, np.isnan(ours), other))
            elif ours.size == 0:
                checks[index] = replace(blank, error=0.0, tolerance=0.0, largest_error=0.0, largest_tolerance=0.0)
            else:
                differences[index] = Difference(theirs, ours, self.precision, may_be_infinite=not self.is_given)

        self._explain(differences)
        for index, difference in differences.items():
            checks[index] = difference.fill_in(blanks[index], other, holds_to_chosen=self.is_given)
        return checks

    def _explain(self, differences: dict[int, Difference]) -> None:
        # The limits on the caller's inputs are always worked out, because they are reported and handed to Polygraphy.
        pending = {i: d for i, d in differences.items() if self.is_given or not d.review(other_kernels=False)}
        done, count = 0, 1
        while pending and count <= self.most_probes:
            suspects = sum(difference.suspects for difference in pending.values())
            for probe in map(self._probe, range(done, count)):
                for difference, result in self._pair(pending, self.reference.run_with_noise(self.arrays, probe)):
                    difference.add_probe(result, probe.gain)
            self._widen_search(pending, count)
            other_kernels = self.is_given or count > 1
            pending = {i: d for i, d in pending.items() if not self._is_settled(d, other_kernels, count)}
            left = sum(difference.suspects for difference in pending.values())
            if count >= FEWER_PROBES and left > max(_HOPELESS, 0.9 * suspects):
                break
            done, count = count, 2 * count
        self._tell_jumps_from_cancellation(differences)

    def _is_settled(self, difference: Difference, other_kernels: bool, count: int) -> bool:
        """A large error is not reported before float64 has shown whose it is."""
        if not difference.review(other_kernels):
            return False
        tolerance = self.precision.tolerance if self.precision.chosen is None else self.precision.chosen
        return count > 1 or not self.is_given or difference.is_within(tolerance)

    def _widen_search(self, pending: dict[int, Difference], count: int) -> None:
        """Brings in the other kinds of evidence, once one probe has not been enough."""
        if count == 2:
            for difference, result in self._pair(pending, self.reference.run_in_other_precision(self.arrays)):
                difference.add_other_precision(result)
        if count in (2, 8, 32):
            probe = Probe(self.precision.dtype, seed=count, other_algorithms=True)
            for difference, result in self._pair(pending, self.reference.run_with_noise(self.arrays, probe)):
                difference.add_other_algorithms(result)
        tolerance = self.precision.chosen
        if tolerance is None and not self.reference.sees_inside:
            tolerance = self.precision.tolerance
        if tolerance:
            for difference in pending.values():
                difference.allow_tolerance(tolerance)

    def _tell_jumps_from_cancellation(self, differences: dict[int, Difference]) -> None:
        for seed in range(3):
            if unclear := {index: d for index, d in differences.items() if d.undecided.any()}:
                probe = Probe(self.precision.dtype, seed, _AMPLIFIED_GAIN)
                for difference, result in self._pair(unclear, self.reference.run_with_noise(self.arrays, probe)):
                    difference.add_amplified(result, probe.gain)

    def _probe(self, index: int) -> Probe:
        """In each eight, the second four are the opposites of the first."""
        block, place = divmod(index, 8)
        gain = (_LOUD_GAIN if index >= _FIRST_LOUD_PROBE else 1) * (1 if place < 4 else -1)
        return Probe(self.precision.dtype, 4 * block + place % 4, gain)

    @staticmethod
    def _pair(differences: dict[int, Difference], results: Arrays | None) -> Iterator[tuple[Difference, np.ndarray]]:
        """Noise may change a shape that depends on values. Such a result says nothing about the elements."""
        for index, difference in differences.items():
            if results is not None and index < len(results) and results[index].shape == difference.expected.shape:
                yield difference, results[index]
