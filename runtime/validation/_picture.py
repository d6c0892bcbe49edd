"""A picture of where an image-shaped output differs."""

import numpy as np
from PIL import Image, ImageDraw

from blockwave.files import StrPath, replacing
from blockwave.runtime.validation._precision import widen

_LEAST_SIDE, _CAPTION, _GAP = 256, 18, 4
_NOT_FINITE = (255, 0, 255)


def save_difference(expected: np.ndarray, found: np.ndarray, path: StrPath) -> None:
    """The plane that differs most: PyTorch's, ours, and the difference. NaN and Inf are magenta."""
    expected, found = widen(expected), widen(found)
    with np.errstate(invalid="ignore"):
        difference = np.where(expected == found, 0, np.abs(found - expected))
    badness = np.nan_to_num(difference, nan=np.inf, posinf=np.inf).sum((-2, -1))
    plane = tuple(map(int, np.unravel_index(badness.argmax(), badness.shape)))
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
