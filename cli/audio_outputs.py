"""Writes a model's waveforms as WAV or FLAC files."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import soundfile

from blockwave.cli.console import note
from blockwave.cli.inputs import InputFile
from blockwave.errors import BlockwaveError, InputError, explained
from blockwave.files import staging
from blockwave.runtime.tensors import kind_of
from blockwave.signature import describe_shape

_MOST_CHANNELS, _MOST_FLAC_CHANNELS = 64, 8
# Rounding alone takes a full-scale signal this far.
_FULL_SCALE = 1 + 1e-5
# An output with this many times fewer samples than the input is features or scores.
_MOST_DECIMATION = 16


def output_rate(path: Path, given: Sequence[InputFile], chosen: int | None) -> int:
    if rate := chosen or next((one.recording.rate for one in given if one.recording), None):
        return rate
    raise InputError(f"no input is audio, so give the sample rate of {path} as --sample-rate")


def input_lengths(given: Sequence[InputFile], fitted: Sequence[InputFile]) -> dict[int, int]:
    """For each length of audio that the model got, the longest recording that was padded to it."""
    pairs = zip(given, fitted, strict=True)
    return dict(sorted((max(fed.array.shape), one.array.shape[1]) for one, fed in pairs if one.recording))


def write_audio(path: Path, outputs: Mapping[str, np.ndarray], rate: int, lengths: Mapping[int, int]) -> list[Path]:
    """A file for each source of each output. `lengths` is from `input_lengths`."""
    files: list[tuple[Path, np.ndarray]] = []
    for name, array in outputs.items():
        sources = _sources(name, array, min(lengths, default=0))
        length = sources.shape[-1]
        if (recorded := lengths.get(length, length)) < length:
            note(f"cut '{name}' back to the input's {recorded} samples, without the padding")
            sources = sources[..., :recorded]
        elif lengths and all(abs(length - fed) > fed / 10 for fed in lengths):
            note(f"'{name}' has {length} samples for the input's {max(lengths)}; --sample-rate overrides {rate} Hz")
        stem = path.stem + ("-" + re.sub(r"\W", "_", name)) * (len(outputs) > 1)
        for index, source in enumerate(sources):
            files.append((path.with_stem(stem + f"-{index}" * (len(sources) > 1)), source))
    if len(dict(files)) < len(files):
        raise InputError(f"the outputs {', '.join(outputs)} do not give distinct file names; save them as .npz")
    with staging(path.parent) as folder:
        for file, source in files:
            subtype = _subtype_for(file, source)
            with explained(f"cannot write {file}", BlockwaveError):
                soundfile.write(folder / file.name, source.T, rate, subtype)
    return [file for file, _ in files]


def _sources(name: str, array: np.ndarray, input_length: int) -> np.ndarray:
    """(sources, channels, samples). Time is the longer of the last two axes."""
    waves = np.atleast_2d(array)
    if waves.shape[-2] > waves.shape[-1]:
        waves = waves.swapaxes(-2, -1)
    *leading, channels, length = waves.shape
    counts = [size for size in leading if size != 1]
    is_long_enough = waves.size > 0 and length * _MOST_DECIMATION > input_length
    if kind_of(array.dtype.name) != "float" or len(counts) > 1 or channels > _MOST_CHANNELS or not is_long_enough:
        raise InputError(
            f"output '{name}', {array.dtype} of shape {describe_shape(array.shape)}, is no waveform; save it as .npz"
        )
    if not np.isfinite(waves).all():
        raise InputError(f"output '{name}' holds NaN or Inf, which is no sound; save it as .npz")
    if counts or channels > 1:
        parts = [f"{count} sources" for count in counts] + [f"{channels} channel{'s' * (channels > 1)}"]
        note(f"took '{name}', of shape {describe_shape(array.shape)}, as {' of '.join(parts)}")
    return waves.reshape(-1, channels, length).astype(np.float32)


def _subtype_for(file: Path, source: np.ndarray) -> str:
    peak = np.abs(source).max()
    if file.suffix.lower() == ".wav":
        if peak > _FULL_SCALE:
            note(f"{file} peaks at {peak:.4g} times full scale; the file keeps that, but a player will clip it")
        return "FLOAT"
    if peak > _FULL_SCALE:
        raise InputError(f"{file} would clip, as it peaks at {peak:.4g} times full scale; a .wav file keeps that")
    if len(source) > _MOST_FLAC_CHANNELS:
        raise InputError(f"{file} would have {len(source)} channels, and FLAC holds {_MOST_FLAC_CHANNELS}; use .wav")
    return "PCM_24"
