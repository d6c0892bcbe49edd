"""Reads an image with black as 0 and white as 1, whatever its file calls them. Pillow does the decoding."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from PIL.TiffImagePlugin import BITSPERSAMPLE, PHOTOMETRIC_INTERPRETATION, PLANAR_CONFIGURATION, SAMPLEFORMAT

from blockwave.cli.console import note

# Values of TIFF tags.
_WHITE_IS_ZERO, _SIGNED, _SEPARATE_PLANES = 0, 2, 2
_FORMATS_OF_16_BIT_GREY = ("JPEG2000", "PNG", "PPM", "TIFF")


def read_image(path: Path) -> tuple[np.ndarray, bool]:
    """(1, channels, height, width), and whether the file has an alpha channel that was left out as all opaque."""
    with Image.open(path) as stored:
        stored.verify()  # decoding alone skips a PNG's checksums
    with Image.open(path) as stored:
        if stored.format != "MPO" and getattr(stored, "n_frames", 1) > 1:  # a phone's JPEG may carry previews
            raise ValueError("it holds several pictures; save a stack as .npy")
        tags = dict(getattr(stored, "tag_v2", {}))
        if _SIGNED in tags.get(SAMPLEFORMAT, ()):
            raise ValueError("its signed pixels have no agreed black; save it with unsigned ones, or as .npy")
        if stored.mode == "F":
            pixels = _float_grey(stored, tags, path)
        elif stored.mode.startswith("I"):
            pixels = _deep_grey(stored, tags)
        else:
            pixels = _in_8_bits(stored, tags, path)
        opaque = bool((pixels[-1] == 1).all())
        return np.ascontiguousarray(pixels[:-1] if opaque else pixels)[None], opaque and stored.mode in ("RGBA", "LA")


# Each of these gives (channels, height, width), with alpha as the last channel.


def _float_grey(stored: Image.Image, tags: dict[int, Any], path: Path) -> np.ndarray:
    if tags.get(PHOTOMETRIC_INTERPRETATION) == _WHITE_IS_ZERO:
        raise ValueError("its floating-point pixels are white at 0, with no agreed black; save it as .npy")
    grey = np.asarray(ImageOps.exif_transpose(stored), np.float32)
    if grey.min() < 0 or grey.max() > 1:
        note(f"took the floating-point pixels of {path} as they are, from {grey.min():g} to {grey.max():g}")
    return np.stack([grey, np.ones_like(grey)])


def _deep_grey(stored: Image.Image, tags: dict[int, Any]) -> np.ndarray:
    """Pillow scales a PGM to 16 bits, and a PNG is stored so. A TIFF comes as it is stored."""
    if stored.mode == "I" and stored.format != "PPM":
        raise ValueError("its 32-bit pixels have no agreed white; save it in 8 or 16 bits, or as .npy")
    if stored.format not in _FORMATS_OF_16_BIT_GREY:
        raise ValueError(f"16-bit {stored.format} pixels have no agreed white; save it as PNG, TIFF or .npy")
    levels = np.asarray(ImageOps.exif_transpose(stored), np.float32)
    largest = np.float32(2 ** tags.get(BITSPERSAMPLE, (16,))[0] - 1)
    grey = largest - levels if tags.get(PHOTOMETRIC_INTERPRETATION) == _WHITE_IS_ZERO else levels
    return np.stack([grey / largest, levels != stored.info.get("transparency", -1)])


def _in_8_bits(stored: Image.Image, tags: dict[int, Any], path: Path) -> np.ndarray:
    layout = stored.tile[0][3] if getattr(stored, "tile", None) else ()  # type: ignore[attr-defined]
    has_deep_colour = (
        max(tags.get(BITSPERSAMPLE, (8,))) > 8
        or re.search(r";16[BLN]", str(layout)) is not None
        or (stored.format == "PPM" and isinstance(layout, tuple) and isinstance(layout[-1], int) and layout[-1] > 255)
    )
    if has_deep_colour and (tags.get(PLANAR_CONFIGURATION) == _SEPARATE_PLANES or "transparency" in stored.info):
        raise ValueError(
            "Pillow misreads 16-bit colour in separate planes or with a transparent colour; save it as .npy"
        )
    if has_deep_colour:
        note(f"read the 16-bit colour of {path} at 8 bits; a .npy file keeps them all")
    if stored.mode in ("CMYK", "LAB"):
        note(f"converted {path} from {stored.mode} to RGB without its colour profile")

    image = ImageOps.exif_transpose(stored)
    if stored.format == "PNG" and layout in ("L;2", "L;4") and "transparency" in image.info:
        # Pillow scales these pixels to 8 bits, but not the level that is transparent.
        image.info["transparency"] *= 255 // (2 ** int(str(layout)[-1]) - 1)
    pixels = np.asarray(image.convert("LA" if image.mode in ("1", "L", "LA") else "RGBA"))
    return np.asarray(pixels.transpose(2, 0, 1) / np.float32(255))
