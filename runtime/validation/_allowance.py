"""How far each element of one output may be from the reference's, as runs with noise show it."""

import numpy as np

from blockwave.runtime.validation._groups import Groups
from blockwave.runtime.validation._precision import PEAK_ALLOWANCE, Precision, type_info

# An element may be off by this many standard deviations of its noise.
MARGIN = 7
# A group's root mean square error may be this share of what its elements are allowed one by one.
GROUP_SHARE = 0.4
# Kernels less accurate than the noise assumes, such as Winograd's, get up to this many times more.
_MOST_FOR_OTHER_KERNELS = 8
# With a chosen tolerance, an element may be off by this many tolerances times the scale of its channel.
_CHANNEL_ALLOWANCE = 32
# Noise of up to this share of the largest element has not been blown up by a division or a logarithm.
_SLIGHT_SHARE = 1 / 512


class Allowance:
    """`limits` only grows as evidence comes in, so a check may stop as soon as it passes."""

    def __init__(self, groups: Groups, precision: Precision, dtype: np.dtype) -> None:
        """`dtype` is that of the exported model's output."""
        self._groups, self._precision = groups, precision
        self.peak = float(np.abs(groups.values).max())
        # A larger move may be a jump across a discontinuity, and a multiple of a jump would allow anything.
        self.largest_noise = precision.tolerance * self.peak
        self._slight = self.peak * _SLIGHT_SHARE
        self._not_blown_up = max(PEAK_ALLOWANCE * self.largest_noise, self._slight)
        self._squares, self._count, self._counted = np.zeros(groups.values.shape), 0, 0
        if precision.chosen == 0:
            self.limits = np.zeros(groups.values.shape)
        else:
            info = type_info(dtype)
            underflow = max(float(info.smallest_subnormal), MARGIN * float(np.finfo(np.float32).tiny))
            self.limits = (float(info.eps) / 2 * np.abs(groups.values) + underflow) / GROUP_SHARE

    def add_probe(self, moves: np.ndarray) -> None:
        self._squares += moves**2
        self._count += 1

    def allow_probes(self) -> None:
        if self._count == self._counted:
            return
        self._counted = self._count
        self._raise_to(self._for_any_kernel(self._limits_for(np.sqrt(self._squares / self._count))))

    def allow_own_rounding(self, moves: np.ndarray) -> None:
        """`moves` is the distance between the reference's float32 and float64 results."""
        self._raise_to(self._limits_for(moves))

    def allow_other_algorithms(self, moves: np.ndarray) -> None:
        """The reference does not have this noise. So it is allowed only where the model does not blow it up."""
        self._raise_to(np.minimum(self._limits_for(moves), self._not_blown_up))

    def allow_approximations(self, moves: np.ndarray) -> None:
        """Nor does it have this. The error is relative to 1, so an output that is tiny throughout may still show it."""
        limits = self._for_any_kernel(MARGIN * np.maximum(moves, self._groups.typical(moves)))
        self._raise_to(np.minimum(limits, max(self._not_blown_up, self._precision.tolerance)))

    def allow_tolerance(self, tolerance: float) -> None:
        by_channel = _CHANNEL_ALLOWANCE * self._groups.scale
        self._raise_to(tolerance * np.minimum(by_channel, PEAK_ALLOWANCE * self.peak))

    def _limits_for(self, moves: np.ndarray) -> np.ndarray:
        # What most of a band shows is noise rather than a jump, even if it is rather large.
        typical = np.minimum(self._groups.typical(moves), max(self.largest_noise, self._slight))
        return np.asarray(MARGIN * np.maximum(np.minimum(moves, self.largest_noise), typical))

    def _for_any_kernel(self, limits: np.ndarray) -> np.ndarray:
        if self._precision.dtype != "float32":  # in half precision, storing a result costs more than any kernel
            return limits
        usual = self._precision.tolerance / GROUP_SHARE * self._groups.variation
        return np.asarray(np.maximum(limits, np.minimum(_MOST_FOR_OTHER_KERNELS * limits, usual)))

    def _raise_to(self, limits: np.ndarray) -> None:
        np.maximum(self.limits, limits, out=self.limits)
