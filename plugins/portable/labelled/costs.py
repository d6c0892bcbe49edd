"""Predicted nanoseconds of standard nodes in ONNX Runtime, on two CPU threads.

The constants are rounded from timings of single nodes on a Zen 3 core pair with AVX2. They only
have to put plans in the right order.
"""

import math

_NODE = 3000
_MULTIPLY_ADDS_PER_NANOSECOND = 80
_CACHED_ELEMENTS = 1 << 20
# A longer sum takes several sweeps over the result.
_CACHED_INNER = 128


def traffic(elements: int) -> float:
    """To read or write them once, from all threads."""
    return elements * (0.1 if elements < _CACHED_ELEMENTS else 0.25)


def elementwise(elements: int, run: int, operands: int) -> float:
    """`run` is how many neighbouring elements one step of the node handles."""
    return _NODE + traffic(elements) + traffic(operands) + elements / max(run, 1) * 8


def copy(elements: int, run: int) -> float:
    """Pad, Slice and Transpose work on one thread."""
    return _NODE + 3 * traffic(elements) + elements * min(8 / max(run, 1), 2.5)


def matmul(count: int, rows: int, inner: int, columns: int, left_elements: int, right_elements: int) -> float:
    """`count` products of (rows, inner) and (inner, columns). Columns go 16 at a time."""
    work: float = (rows + 3) * (inner + 4) * math.ceil(columns / 16) * 16
    work *= 1.5 if inner > _CACHED_INNER else 1
    moved = traffic(left_elements) + traffic(right_elements) + traffic(count * rows * columns)
    return _NODE + count * (60 + work / _MULTIPLY_ADDS_PER_NANOSECOND) + moved


def direct_conv(points: int, group: int, inputs: int, outputs: int, taps: int, blocked: bool) -> float:
    """`points` counts batch times output positions, and channels are those of one group.

    `blocked` is whether ONNX Runtime's NCHWc kernels apply. Otherwise it unfolds the input first.
    """
    windows = points * group * inputs * taps
    if blocked:
        rate = min(max(28, 2.5 * outputs), 62)  # few outputs reuse each load little
        return _NODE + windows * outputs / rate + 4 * traffic(points * group * (inputs + outputs))
    return _NODE + windows * (0.2 + outputs / _MULTIPLY_ADDS_PER_NANOSECOND) + traffic(points * group * outputs)
