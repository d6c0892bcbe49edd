"""Reads a WAV or FLAC file, with full scale as 1. soundfile does the decoding."""

import io
import struct
from pathlib import Path

import numpy as np
import soundfile

from blockwave.cli.console import note

# By libsndfile's names for the formats.
_SUFFIXES = {"WAV": ".wav", "WAVEX": ".wav", "RF64": ".wav", "FLAC": ".flac"}
_WAV_STARTS = (b"RIFF", b"RIFX", b"RF64")
_UNRECOGNISED_FORMAT = 1
_BLOCK_SAMPLES = 1 << 16
# A program that writes to a pipe cannot go back to fill in the length. It leaves 0, or about 2 GiB or 4 GiB.
_UNSET_BYTES = (range(2**31 - 2**17, 2**31 + 1), range(2**32 - 2**17, 2**32))
_UNSET_SAMPLES = 2**63 - 1


class _Stream(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Otherwise soundfile seeks after each read, which fails at the end of a FLAC file of unset length."""
        return False


def read_audio(path: Path) -> tuple[np.ndarray, int]:
    """(channels, samples), and the sample rate."""
    content = path.read_bytes()
    if not content:
        raise ValueError("it is empty")
    try:
        with _Stream(io.BytesIO(_with_checked_length(content))) as stream:
            _check_format(stream.format, path)
            samples = _decode(stream)
    except soundfile.LibsndfileError as error:
        if error.code == _UNRECOGNISED_FORMAT and not content.startswith((*_WAV_STARTS, b"fLaC")):
            raise ValueError("it is not WAV or FLAC audio, despite its name") from error
        if (bits := _flac_bits(content)) not in (None, 8, 16, 24):
            raise ValueError(f"libsndfile does not read FLAC of {bits} bits; convert it to WAV") from error
        raise ValueError(f"it is cut short, damaged or in an unknown encoding ({error.error_string})") from error
    if stream.frames not in (samples.shape[1], _UNSET_SAMPLES):
        raise ValueError("it is cut short or damaged; copy or download it again")
    if not samples.size:
        raise ValueError("it holds no samples")
    if not np.isfinite(samples).all():
        raise ValueError("it holds NaN or Inf")
    if (peak := np.abs(samples).max()) > 1:
        note(f"took the floating-point samples of {path} as they are, up to {peak:g} where full scale is 1")
    return samples, stream.samplerate


def _decode(stream: _Stream) -> np.ndarray:
    """No further than the stated length, as tags may follow."""
    blocks, left = [np.empty((0, stream.channels), np.float32)], stream.frames
    while left and len(block := stream.read(min(left, _BLOCK_SAMPLES), "float32", always_2d=True)):
        blocks.append(block)
        left -= len(block)
    return np.ascontiguousarray(np.concatenate(blocks).T)


def _check_format(name: str, path: Path) -> None:
    if name not in _SUFFIXES:
        raise ValueError(f"it is {name} audio, despite its name; convert it to WAV or FLAC")
    if _SUFFIXES[name] != path.suffix.lower():
        note(f"read {path} as the {name} file that it is, despite its name")


def _flac_bits(content: bytes) -> int | None:
    has_header = content.startswith(b"fLaC") and len(content) >= 22
    return (int.from_bytes(content[20:22]) >> 4 & 31) + 1 if has_header else None


def _with_checked_length(content: bytes) -> bytes:
    """libsndfile reads what is left of a WAV file without a word, and nothing of one whose length is left at 0."""
    if content[:4] not in _WAV_STARTS:
        return content
    order, start = ">" if content[:4] == b"RIFX" else "<", 12
    while start + 8 <= len(content):
        name, size = struct.unpack_from(f"{order}4sI", content, start)
        start += 8
        if name == b"data":
            break
        start += size + size % 2
    else:
        return content  # libsndfile says what is wrong with it
    if content[:4] == b"RF64":  # its first chunk holds the sizes in 64 bits
        size_at, size_format = 28, "<Q"
        (size,) = struct.unpack_from(size_format, content, size_at)
    else:
        size_at, size_format = start - 4, f"{order}I"
    left = len(content) - start
    # An empty recording may be followed by its tags, but then the size of the whole file is filled in.
    is_finished = struct.unpack_from(f"{order}I", content, 4)[0] == len(content) - 8
    if size == 0 and not is_finished:
        filled_in = struct.pack(size_format, left)
        return content[:size_at] + filled_in + content[size_at + len(filled_in) :]
    if size > left and not any(size in unset for unset in _UNSET_BYTES):
        raise ValueError(f"it is cut short: it has {left} of its {size} bytes of samples; copy or download it again")
    return content
