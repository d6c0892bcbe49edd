"""Spectrograms for the picture of a waveform that differs."""

from collections.abc import Sequence

import numpy as np

from blockwave.runtime.tensors import kind_of

_MOST_CHANNELS = 8
# A shorter output may be a row of scores, unless an input is as long.
_LEAST_SAMPLES, _LEAST_SAMPLES_LIKE_AN_INPUT = 1024, 128
_WINDOW, _MOST_COLUMNS = 512, 512


def as_waveforms(output: np.ndarray, inputs: Sequence[np.ndarray]) -> np.ndarray | None:
    """The output with time as its last axis, if it is shaped like audio."""
    if kind_of(output.dtype.name) != "float" or not 1 <= output.ndim <= 4 or not output.size:
        return None
    if output.ndim > 1 and output.shape[-1] <= _MOST_CHANNELS:
        output = output.swapaxes(-2, -1)
    if output.ndim > 2 and output.shape[-2] > _MOST_CHANNELS:
        return None
    length = output.shape[-1]
    is_like_an_input = any(length in array.shape for array in inputs if array.ndim <= 3)
    return output if length >= (_LEAST_SAMPLES_LIKE_AN_INPUT if is_like_an_input else _LEAST_SAMPLES) else None


def decibels(waveform: np.ndarray) -> np.ndarray:
    """(frequencies from high to low, times). A column shows the loudest of its frames, so that no click is missed."""
    window = min(_WINDOW, 2 ** (len(waveform).bit_length() - 3))
    hop = min(max(1, len(waveform) // _MOST_COLUMNS), window // 2)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(waveform, window // 2), window)[::hop]
    edges = np.linspace(0, len(frames), min(len(frames), _MOST_COLUMNS) + 1).astype(int)
    with np.errstate(invalid="ignore"):
        columns = [np.abs(np.fft.rfft(group * np.hanning(window))).max(0) for group in np.split(frames, edges[1:-1])]
    return np.asarray(20 * np.log10(np.maximum(np.stack(columns, 1)[::-1], np.finfo(np.float64).tiny)))
