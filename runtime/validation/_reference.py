"""What a session is compared with."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from blockwave.errors import internal_error, is_our_bug
from blockwave.runtime.tensors import is_inexact
from blockwave.runtime.validation._precision import Precision, Probe, type_info, widen

Arrays = Sequence[np.ndarray]

# Noise on the inputs alone stands for all the roundings inside, so it is as large as several.
INPUT_NOISE = 1e-6


class Reference(ABC):
    """A model that gives the right results, and can show how far rounding moves them."""

    name: str
    input_dtypes: list[str]
    # Whether `run_with_noise` reaches the operations inside the model.
    sees_inside = False

    @abstractmethod
    def run(self, arrays: Arrays) -> list[np.ndarray]: ...

    @abstractmethod
    def run_in_other_precision(self, arrays: Arrays) -> list[np.ndarray] | None:
        """Of float32 and float64, the one that `run` does not use. None if the model does not run so."""

    def run_with_noise(self, arrays: Arrays, probe: Probe) -> list[np.ndarray] | None:
        """None if the noise makes the model fail."""
        noisy = shaken(arrays, probe)
        try:
            return self.run(noisy)
        except Exception as error:  # any model may refuse values that were moved out of its domain
            raise_if_our_bug(error)
            return None

    def overflows(self, arrays: Arrays, precision: Precision) -> bool:
        """Whether a value inside the model is known to be too large for the precision's type."""
        return False


def raise_if_our_bug(error: Exception) -> None:
    """A bug must not loosen the limits. PyTorch's operators raise their errors on our line that calls them."""
    if is_our_bug(error) and not isinstance(error, RuntimeError | IndexError):
        raise internal_error("cannot validate", error) from error


def shaken(arrays: Arrays, probe: Probe) -> list[np.ndarray]:
    random = np.random.default_rng(probe.seed)
    level = probe.gain * max(INPUT_NOISE, float(type_info(probe.precision.dtype).eps))

    def shake(array: np.ndarray) -> np.ndarray:
        size = np.abs(widen(array))
        if probe.other_algorithms:  # an FFT spreads its error over the silent parts too
            size = size + np.sqrt(np.mean(size**2))
        return np.asarray(widen(array) + level * size * random.uniform(-1, 1, array.shape)).astype(array.dtype)

    return [shake(array) if is_inexact(array) and array.size else array for array in arrays]
