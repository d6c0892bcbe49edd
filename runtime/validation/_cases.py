"""Further inputs for a validation, made from the values of the given ones."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from blockwave.runtime.tensors import is_inexact
from blockwave.runtime.validation._precision import widen
from blockwave.runtime.validation._report import BOUNDARY, DRAWN
from blockwave.runtime.validation._sizes import FurtherShapes, Shapes

# A shorter axis holds channels or a batch, rather than time or space.
_LEAST_STRETCHED_LENGTH = 8


@dataclass(frozen=True)
class Variant:
    """One way to fill a case's shapes. `change` is applied to each input, after its values are drawn."""

    kind: str
    change: Callable[[np.ndarray], np.ndarray] = np.asarray
    is_loud: bool = False


@dataclass(frozen=True)
class Case:
    """The first of `variants` that the model takes is used. Only an `essential` case runs if time is short."""

    shapes: Shapes
    variants: tuple[Variant, ...]
    essential: bool = False

    def arrays(self, variant: Variant, given: Sequence[np.ndarray], seed: int) -> list[np.ndarray]:
        random = np.random.default_rng(seed)
        drawn = [resample(array, shape, random) for array, shape in zip(given, self.shapes, strict=True)]
        return [np.asarray(variant.change(array)) for array in drawn]


def further_cases(given: Shapes, further: FurtherShapes, dtype: str) -> list[Case]:
    """In order of importance."""
    gaps = Variant("inputs with silent stretches, holes and flat regions", lambda a: _with_silence(_with_flats(a)))
    flats = Variant("inputs with flat regions", _with_flats)
    drawn = Variant(DRAWN)
    gains = (30, 4) if dtype == "float16" else (1000, 30)
    loud = [Variant(f"inputs {g} times louder", functools.partial(_scaled, g), is_loud=True) for g in gains]
    quiet = [Variant(f"inputs {g} times quieter", functools.partial(_scaled, 1 / g)) for g in gains]
    boundary = Variant(BOUNDARY)
    return [
        Case(given, (gaps, flats, drawn), essential=True),
        *(Case(shapes, (drawn,), essential=True) for shapes in further.usual),
        *(Case(shapes, (boundary,)) for shapes in further.boundaries),
        Case(given, tuple(loud)),
        Case(given, tuple(quiet)),
        *(Case(shapes, (drawn,)) for shapes in further.corners),
    ]


def resample(array: np.ndarray, shape: Sequence[int], random: np.random.Generator) -> np.ndarray:
    """Drawing from the given values keeps them in the model's domain. A constant array tests nothing."""
    if not is_inexact(array):
        # Indices and masks often have a structure, which repeating keeps and shuffling would not.
        return (
            array[np.ix_(*(np.arange(new) % old for new, old in zip(shape, array.shape, strict=True)))]
            if shape
            else array
        )
    values = array[np.isfinite(array)]
    if values.size == 0 or (values == values[0]).all():
        return np.asarray(random.random(shape)).astype(array.dtype)
    return np.asarray(values[random.integers(values.size, size=shape)])


def _is_mask(array: np.ndarray) -> bool:
    return array.dtype == bool or bool(((array == 0) | (array == 1)).all() and array.any())


def _scaled(gain: float, array: np.ndarray) -> np.ndarray:
    if not is_inexact(array) or _is_mask(array):
        return array
    with np.errstate(over="ignore"):
        return np.asarray(widen(array) * gain).astype(array.dtype)


def _stretched_axes(array: np.ndarray) -> list[int]:
    """Any long axis may be time or space. The first is a batch, unless it is the longest."""
    longest = max(array.shape, default=0)
    least = max(2, min(_LEAST_STRETCHED_LENGTH, longest))
    return [axis for axis, length in enumerate(array.shape) if length >= least and (axis or length == longest)]


def _with_flats(array: np.ndarray) -> np.ndarray:
    """A quarter of each long axis repeats one slice."""
    if not is_inexact(array):
        return array
    for axis in _stretched_axes(array):
        length = array.shape[axis]
        indices = np.arange(length)
        indices[length // 2 : length * 3 // 4] = length // 2
        array = array.take(indices, axis)
    return array


def _with_silence(array: np.ndarray) -> np.ndarray:
    """A signal starts with silence and a mask ends with a hole, so that one does not hide the other.

    At an end, where padding adds to the gap, even a wide kernel sees nothing else.
    """
    axes, is_mask, filler = _stretched_axes(array), _is_mask(array), 0
    if not is_inexact(array):
        if not is_mask:
            return array
        # Only the last axis, since an attention mask must not lose whole rows. Its polarity is not known.
        axes, filler = axes[-1:], int(2 * np.count_nonzero(array) < array.size)
    array = array.copy()
    for axis in axes:
        gap = max(1, array.shape[axis] * 2 // 5)
        np.moveaxis(array, axis, 0)[slice(-gap, None) if is_mask else slice(gap)] = filler
    return array
