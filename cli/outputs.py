"""Writes a model's results as NumPy files or images."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from blockwave.cli.inputs import AUDIO_SUFFIXES
from blockwave.errors import InputError
from blockwave.files import replacing


def to_image(array: np.ndarray) -> Image.Image:
    """One (channels, height, width) picture from 0 to 1, clipped and rounded to 8 bits."""
    planes = array.reshape(array.shape[-3:]) if array.shape[:-3] == (1,) else array
    if planes.ndim != 3 or len(planes) not in (1, 3, 4) or planes.dtype.kind in "iuc":
        raise InputError(f"a {array.dtype} output of shape {array.shape} is not one picture; save it as .npy")
    if np.isnan(planes).any():
        raise InputError("the output holds NaN, which a picture would hide; save it as .npy")
    pixels = (planes.astype(np.float32).clip(0, 1) * 255).round().astype(np.uint8)
    return Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))


def check_output_path(path: Path, count: int) -> None:
    suffix = path.suffix.lower()
    if suffix not in (".npy", ".npz", *AUDIO_SUFFIXES, *Image.registered_extensions()):
        raise InputError(f"cannot write {path}: outputs are .npy files, .npz files, images, or WAV or FLAC audio")
    if count > 1 and suffix not in (".npz", *AUDIO_SUFFIXES):
        raise InputError(f"the model has {count} outputs, so {path} must be a .npz file")


def write_outputs(path: Path, outputs: Mapping[str, np.ndarray]) -> None:
    # NumPy's format has no bfloat16.
    arrays = {k: v.astype(np.float32) if v.dtype.name == "bfloat16" else v for k, v in outputs.items()}
    with replacing(path) as staged:
        if path.suffix.lower() == ".npz":
            # Not np.savez, which would take an output called `file` for its own argument.
            with zipfile.ZipFile(staged, "w") as archive:
                for name, array in arrays.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.save(member, array)
        elif path.suffix.lower() == ".npy":
            with staged.open("wb") as file:
                np.save(file, next(iter(arrays.values())))
        else:
            to_image(*arrays.values()).save(staged)
