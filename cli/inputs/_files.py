"""Reads inputs from NumPy files, images and audio."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from blockwave.archives import check_archive
from blockwave.cli.inputs._audio import read_audio
from blockwave.cli.inputs._audio_axes import Recording
from blockwave.cli.inputs._images import read_image
from blockwave.errors import InputError, explained, internal
from blockwave.signature import describe_shape

AUDIO_SUFFIXES = (".wav", ".flac")
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True)
class InputFile:
    """One input as it was read. An image is (1, channels, height, width), from 0 to 1."""

    name: str | None
    array: np.ndarray
    source: Path
    is_image: bool = False
    # The file has an alpha channel, which is left out because all of it is opaque.
    opaque_alpha: bool = False
    # For audio that is yet to be fitted to a model's axes.
    recording: Recording | None = None
    # The array has the exported model's axes already.
    is_fitted: bool = False

    def readings(self) -> list[tuple[np.ndarray, str | None]]:
        """What the file could be meant as, likeliest first, each with a note if it is not as stored."""
        if self.recording:
            return [*self.recording.readings()]
        if self.is_fitted:
            return [(self.array, None)]
        with_alpha = np.concatenate([self.array, np.ones_like(self.array[:, :1])], 1) if self.opaque_alpha else None
        return self._plain_readings() + ([] if with_alpha is None else [(with_alpha, None)])

    def _plain_readings(self) -> list[tuple[np.ndarray, str | None]]:
        array, source = self.array, self.source
        if not self.is_image:
            return [(array, None), (array[None], f"added a batch axis to {source}")]
        if array.shape[1] in (2, 4):
            return [(array, None)]
        if array.shape[1] == 1:
            return [(array, None), (array.repeat(3, 1), f"repeated the grey of {source} in three channels")]
        if (array == array[:, :1]).all():
            return [(array, None), (array[:, :1], None)]
        return [(array, None), (np.einsum("nchw,c->nhw", array, _LUMA)[:, None], f"took the luma of {source}")]

    def hint(self) -> str:
        """What more there is to say if the file fits no model."""
        if self.recording:
            others = ", ".join(describe_shape(array.shape) for array, _ in self.readings()[1:])
            return f"; {self.source} was also tried as {others}"
        transparent = self.is_image and self.array.shape[1] in (2, 4)
        return f"; {self.source} has transparent pixels, so put it on a background first" if transparent else ""


def read_inputs(texts: Sequence[str]) -> list[InputFile]:
    given = []
    for text in texts:
        name, _, rest = text.partition("=")
        named = bool(rest) and not Path(text).exists()
        found = _read(Path(rest if named else text))
        if named and len(found) > 1:
            raise InputError(f"{rest} holds {len(found)} arrays, so it cannot be the one input '{name}'")
        given += [replace(one, name=name) for one in found] if named else found
    recordings = [one.recording for one in given if one.recording]
    if len({recording.rate for recording in recordings}) > 1:
        rates = ", ".join(f"{recording.source} is at {recording.rate} Hz" for recording in recordings)
        raise InputError(f"{rates}; resample them to the model's rate")
    return given


def _read(path: Path) -> list[InputFile]:
    with explained(f"cannot read {path}"), path.open("rb") as file:
        if path.suffix.lower() == ".npy":
            arrays = {"arr_0": np.lib.format.read_array(file)}
        elif path.suffix.lower() == ".npz":
            check_archive(path)
            arrays = dict(np.lib.npyio.NpzFile(file))
        elif path.suffix.lower() in AUDIO_SUFFIXES:
            samples, rate = read_audio(path)
            return [InputFile(None, samples, path, recording=Recording(samples, rate, path))]
        elif path.suffix.lower() in Image.registered_extensions():
            pixels, opaque_alpha = read_image(path)
            return [InputFile(None, pixels, path, True, opaque_alpha)]
        else:
            raise ValueError("inputs are .npy files, .npz files, images, or WAV or FLAC audio")
    with internal(f"cannot read {path}"):
        # np.savez calls the arrays that it is given by position arr_0, arr_1 and so on.
        return [
            InputFile(None if name == f"arr_{index}" else name, _numeric(array, path), path)
            for index, (name, array) in enumerate(arrays.items())
        ]


def _numeric(array: np.ndarray, path: Path) -> np.ndarray:
    if array.dtype.kind not in "biufc":
        raise InputError(f"cannot read {path}: it holds {array.dtype}, not numbers")
    return array.astype(array.dtype.newbyteorder("="), order="C", copy=False)
