"""A picture of where an image or a waveform differs."""

import numpy as np
from PIL import Image, ImageDraw

from blockwave.files import StrPath, replacing
from blockwave.runtime.validation._precision import widen
from blockwave.runtime.validation._spectrogram import decibels

_LEAST_SIDE, _CAPTION, _GAP = 256, 18, 4
_NOT_FINITE = (255, 0, 255)
_RANGE_DECIBELS, _SPECTROGRAM_SIZE = 80, (512, 257)


def save_difference(expected: np.ndarray, found: np.ndarray, path: StrPath) -> None:
    """The plane that differs most: PyTorch's, ours, and the difference. NaN and Inf are magenta."""
    expected, found = widen(expected), widen(found)
    with np.errstate(invalid="ignore"):
        difference = np.where(expected == found, 0, np.abs(found - expected))
    plane = _worst(difference, (-2, -1))
    theirs, ours = (np.abs(a[plane]) if np.iscomplexobj(a) else a[plane] for a in (expected, found))
    low, high = _finite_range(theirs)
    largest = _finite_range(difference[plane])[1]
    panels = {
        f"PyTorch, plane {list(plane)}": _shades(theirs, low, high),
        "exported": _shades(ours, low, high),
        f"difference, 0 to {largest:.1e}": _shades(difference[plane], 0, largest),
    }
    zoom = -(-_LEAST_SIDE // theirs.shape[1])
    width, height = theirs.shape[1] * zoom, theirs.shape[0] * min(zoom, -(-4 * _LEAST_SIDE // theirs.shape[0]))
    _save_panels(panels, width, height, path)


def save_spectrograms(expected: np.ndarray, found: np.ndarray, path: StrPath) -> None:
    """The channel that differs most. The difference has a scale of its own, since it may be far quieter."""
    expected, found = widen(expected), widen(found)
    with np.errstate(invalid="ignore"):
        difference = np.where(expected == found, 0, found - expected)
    channel = _worst(np.abs(difference), (-1,))
    theirs, ours, error = (decibels(waveforms[channel]) for waveforms in (expected, found, difference))
    peak, error_peak = _finite_range(theirs)[1], _finite_range(error)[1]
    has_levels = expected[channel].any() and np.nan_to_num(difference[channel], posinf=0, neginf=0).any()
    level = f", peak {error_peak - peak:+.0f} dB against PyTorch's" if has_levels else ""
    axes = f"{expected.shape[-1]} samples across, 0 Hz to half the sample rate upwards"
    panels = {
        f"PyTorch, channel {list(channel)}: {axes}": _levels(theirs),
        "exported": _levels(ours, theirs),
        f"difference{level}": _levels(error),
    }
    _save_panels(panels, *_SPECTROGRAM_SIZE, path)


def _levels(spectrogram: np.ndarray, scaled_like: np.ndarray | None = None) -> Image.Image:
    quietest, loudest = _finite_range(spectrogram if scaled_like is None else scaled_like)
    return _shades(spectrogram, max(quietest, loudest - _RANGE_DECIBELS), loudest)


def _worst(difference: np.ndarray, summed_axes: tuple[int, ...]) -> tuple[int, ...]:
    badness = np.nan_to_num(difference, nan=np.inf, posinf=np.inf).sum(summed_axes)
    return tuple(map(int, np.unravel_index(badness.argmax(), badness.shape)))


def _save_panels(panels: dict[str, Image.Image], width: int, height: int, path: StrPath) -> None:
    picture = Image.new("RGB", (3 * width + 2 * _GAP, height + _CAPTION), "white")
    for index, (caption, panel) in enumerate(panels.items()):
        picture.paste(panel.resize((width, height), Image.Resampling.NEAREST), (index * (width + _GAP), _CAPTION))
        ImageDraw.Draw(picture).text((index * (width + _GAP) + 2, 3), caption, "black")
    with replacing(path) as staged:
        picture.save(staged)


def _finite_range(values: np.ndarray) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    return (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)


def _shades(values: np.ndarray, low: float, high: float) -> Image.Image:
    grey = np.nan_to_num((values - low) / (high - low or 1)).clip(0, 1) * 255
    return Image.fromarray(np.where(np.isfinite(values)[..., None], grey[..., None], _NOT_FINITE).astype(np.uint8))
