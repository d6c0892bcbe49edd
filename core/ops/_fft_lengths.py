"""Lengths at which an FFT is fast."""

from collections.abc import Sequence
from functools import lru_cache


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
