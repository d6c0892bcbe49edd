"""The precision that a comparison is made at. docs/validation.md gives the reasons for the numbers."""

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from blockwave.errors import InputError
from blockwave.runtime.tensors import kind_of

# The relative error that any sound algorithm stays within, on a result that does not cancel.
TOLERANCES = {"float32": 2e-5, "float16": 5e-3, "bfloat16": 4e-2}
# How far one element may be off, in tolerances times the largest element.
PEAK_ALLOWANCE = 4


@dataclass(frozen=True)
class Precision:
    """`dtype` is the coarsest type on either side. `chosen` is the tolerance that the caller gave, if any."""

    dtype: str
    chosen: float | None = None
    tf32: bool = False

    def __post_init__(self) -> None:
        if self.chosen is not None and not 0 <= self.chosen < float("inf"):
            raise InputError(f"tolerance is {self.chosen}, but must be a finite number from 0 up")

    @property
    def tolerance(self) -> float:
        return TOLERANCES[self.dtype]


@dataclass(frozen=True)
class Probe:
    """One run of the reference with noise in place of rounding.

    Attributes:
        precision: Whose rounding the noise stands for.
        seed: Chooses the noise.
        gain: Multiplies it. Two probes with opposite gains land on both sides of a tie.
        other_algorithms: Also allow for convolutions by FFT, and for long sums that are added up one by one.
        approximations: Add only the error of the runtimes' approximations of functions, at its full size.
    """

    precision: Precision
    seed: int
    gain: float = 1.0
    other_algorithms: bool = False
    approximations: bool = False


def type_info(dtype: np.dtype | str) -> Any:
    """Like NumPy's `finfo`, and for bfloat16 too."""
    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def widen(array: np.ndarray) -> np.ndarray:
    return array.astype(np.complex128 if kind_of(array.dtype.name) == "complex" else np.float64)


def as_real(array: np.ndarray) -> np.ndarray:
    """In float64, with at least one axis. A complex array gets a last axis of 2."""
    wide = widen(array)
    return np.stack([wide.real, wide.imag], -1) if np.iscomplexobj(wide) else np.atleast_1d(wide)
