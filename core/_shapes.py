"""Shape arithmetic that every implementation of FftConv shares."""

from collections.abc import Sequence
from functools import lru_cache

from blockwave._errors import InputError


def conv_output_shape(x: Sequence[int], w: Sequence[int], pads: Sequence[int], group: int) -> tuple[int, ...]:
    """The shape of ONNX Conv's result. `pads` lists every axis's start, then every axis's end."""
    rank = len(x) - 2

    def refuse(rule: str) -> InputError:
        return InputError(f"{rule} (X is {list(x)}, W is {list(w)}, pads is {list(pads)}, group is {group})")

    if rank < 1 or len(w) != len(x) or len(pads) != 2 * rank:
        raise refuse("X, W and pads must agree on one or more spatial axes")
    if group < 1 or w[0] % group or x[1] != w[1] * group:
        raise refuse("the channels of X and W do not match the group count")
    if min(pads) < 0 or min(*x[1:], *w) < 1:
        raise refuse("pads cannot be negative, and only the batch axis may be empty")
    sizes = [x[2 + i] + pads[i] + pads[rank + i] - w[2 + i] + 1 for i in range(rank)]
    if min(sizes) < 1:
        raise refuse("the kernel is larger than the padded input")
    return (x[0], w[0], *sizes)


@lru_cache(maxsize=4096)
def fast_length(least: int) -> int:
    """The smallest length from `least` up that has no prime factor over 7."""
    odd_parts = [1]
    for prime in (3, 5, 7):
        for part in odd_parts:  # the list grows as it is walked
            if part < least:
                odd_parts.append(part * prime)
    return min(part << ((least - 1) // part).bit_length() for part in odd_parts)


def transform_lengths(sizes: Sequence[int], kernel: Sequence[int], pads: Sequence[int]) -> tuple[int, ...]:
    """Fast lengths at which a circular correlation equals the padded one.

    The two paddings of an axis meet when it wraps around, so only the longer one needs room.
    """
    lengths = []
    for size, taps, start, end in zip(sizes, kernel, pads[: len(sizes)], pads[len(sizes) :], strict=True):
        least = max(size + max(start, end), size + start + end - taps + 1, taps)
        lengths.append(fast_length(least))
    # Real transforms of an even length take half the work.
    if lengths[-1] > 1:
        lengths[-1] = 2 * fast_length((least + 1) // 2)
    return tuple(lengths)
