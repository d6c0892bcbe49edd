"""What the analysis knows of a tensor and of a node."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

# Trained networks keep their activations in a narrow range, though the product of their layers' gains is vast.
_ORDINARY_GAIN = 8


@dataclass(frozen=True)
class Signal:
    """What a tensor holds. `low` and `high` are certain, and `size` is its usual magnitude for inputs of about 1.

    `can_be_silent` is false once a bias has set its channels apart. A statistic has come from a reduction.
    """

    low: float = -math.inf
    high: float = math.inf
    size: float = 1
    can_be_silent: bool = True
    is_statistic: bool = False

    @property
    def distance_from_zero(self) -> float:
        return max(self.low, -self.high, 0)


Signals = Mapping[ir.Value | None, Signal]


@dataclass(frozen=True)
class Effect:
    """What a node does to noise. Only the values in `gains` and `ignored` may carry any.

    Attributes:
        gains: Each value whose noise reaches the result, and the factor.
        ignored: Inputs that give only a type, or whose noise `gains` already accounts for.
        is_learned: The node is a layer with weights, which may undo an ordinary gain of the layers before it.
        has_own_scale: The result does not just grow with the input, so large noise would show beside it.
        shifts: It adds something, against which a later kink could measure the noise.
        epsilon: Only a normalization has one. `across_space` says that its statistics span whole planes.
    """

    gains: Sequence[tuple[ir.Value | None, float]]
    ignored: Sequence[ir.Value | None] = ()
    is_learned: bool = False
    has_own_scale: bool = False
    shifts: bool = False
    epsilon: float | None = None
    across_space: bool = False


def beyond_ordinary(level: float) -> float:
    """What is left of a level once one layer's ordinary gain is set aside."""
    return max(min(level, 1), level / _ORDINARY_GAIN)


def root_mean_square(array: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(array))))


def inverse(number: float) -> float:
    return 1 / number if number else math.inf
