"""Compares the outputs for one set of inputs, running the reference again only as often as it takes to explain them."""

import functools
from collections.abc import Callable, Iterator, Sequence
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
# For each pair of probes. Louder ones reach the other side of any tie that the export has crossed. Quieter ones
# reach the middle of a steep slope, such as that of x / (|x| + 1e-8), which the others overshoot.
_GAINS = (1,) * 8 + (3,) * 6 + (1 / 4, 1 / 16)
_AMPLIFIED_GAIN = 64
# With this many elements unexplained after eight probes, and no progress, more probes would only cost memory.
_HOPELESS = 1 << 16
# Places in the list of steps.
_FLOAT64_STEP, _LAST_QUICK_STEP = 2, 8

# By the index of the output.
Differences = dict[int, Difference]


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

    def _explain(self, differences: Differences) -> None:
        # The limits on the caller's inputs are always worked out, because they are reported and handed to Polygraphy.
        pending = {index: d for index, d in differences.items() if self.is_given or not d.review()}
        for step, gather in enumerate(self._steps()):
            if not pending:
                break
            suspects = sum(difference.suspects for difference in pending.values())
            gather(pending)
            pending = {index: d for index, d in pending.items() if not self._is_settled(d, step)}
            left = sum(difference.suspects for difference in pending.values())
            if step > _LAST_QUICK_STEP and left > max(_HOPELESS, 0.9 * suspects):
                break
        self._tell_jumps_from_cancellation(differences)

    def _steps(self) -> Iterator[Callable[[Differences], None]]:
        """Each gathers more evidence. Most correct results need only the first."""
        yield functools.partial(self._add_probes, range(1))
        yield functools.partial(self._add_probes, range(1, 2))
        yield self._add_other_precision
        done = 2
        while done < self.most_probes:
            yield functools.partial(self._add_approximations, done)
            yield functools.partial(self._add_other_algorithms, done)
            yield functools.partial(self._add_probes, range(done, 2 * done))
            done *= 2

    def _is_settled(self, difference: Difference, step: int) -> bool:
        chosen = self.precision.chosen
        tolerance = self.precision.tolerance if chosen is None else chosen
        if chosen or (chosen is None and not self.reference.sees_inside):
            difference.allow_tolerance(tolerance)
        if not difference.review():
            return False
        # A large error on the caller's inputs is not reported before float64 has shown whose it is.
        return step >= _FLOAT64_STEP or not self.is_given or difference.is_within(tolerance)

    def _add_probes(self, indices: range, differences: Differences) -> None:
        for probe in map(self._probe, indices):
            for difference, result in self._pair(differences, self.reference.run_with_noise(self.arrays, probe)):
                difference.add_probe(result, probe.gain)

    def _add_other_precision(self, differences: Differences) -> None:
        for difference, result in self._pair(differences, self.reference.run_in_other_precision(self.arrays)):
            difference.add_other_precision(result)

    def _add_other_algorithms(self, seed: int, differences: Differences) -> None:
        probe = Probe(self.precision, seed, other_algorithms=True)
        for difference, result in self._pair(differences, self.reference.run_with_noise(self.arrays, probe)):
            difference.add_other_algorithms(result)

    def _add_approximations(self, seed: int, differences: Differences) -> None:
        if not self.reference.sees_inside:
            return
        probe = Probe(self.precision, seed, approximations=True)
        for difference, result in self._pair(differences, self.reference.run_with_noise(self.arrays, probe)):
            difference.add_approximations(result)

    def _tell_jumps_from_cancellation(self, differences: Differences) -> None:
        for seed in range(3):
            if unclear := {index: d for index, d in differences.items() if d.undecided.any()}:
                probe = Probe(self.precision, seed, _AMPLIFIED_GAIN)
                for difference, result in self._pair(unclear, self.reference.run_with_noise(self.arrays, probe)):
                    difference.add_amplified(result, probe.gain)

    def _probe(self, index: int) -> Probe:
        """In each eight, the second four are the opposites of the first."""
        block, place = divmod(index, 8)
        pair = 4 * block + place % 4
        return Probe(self.precision, pair, _GAINS[pair] if place < 4 else -_GAINS[pair])

    @staticmethod
    def _pair(differences: Differences, results: Arrays | None) -> Iterator[tuple[Difference, np.ndarray]]:
        """Noise may change a shape that depends on values. Such a result says nothing about the elements."""
        for index, difference in differences.items():
            if results is not None and index < len(results) and results[index].shape == difference.expected.shape:
                yield difference, results[index]
