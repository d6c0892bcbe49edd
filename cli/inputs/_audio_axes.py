"""Fits a recording of (channels, samples) to a model's axes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from blockwave.errors import InputError
from blockwave.signature import Axis, TensorSpec, describe_shape

# What a dynamic axis is taken to hold if the file does not say: a few items, or more than a spectrum has bins.
_GUESSED_BATCH, _GUESSED_LENGTH = 64, 4096
_BATCH, _CHANNELS, _SAMPLES = "batch", "channels", "samples"
_Layout = tuple[str, ...]


@dataclass(frozen=True)
class Recording:
    samples: np.ndarray
    rate: int
    source: Path

    def readings(self) -> list[tuple[np.ndarray, str]]:
        """What to try a PyTorch model on, likeliest first. Only running it shows which axes it takes."""
        first, last = (_BATCH, _CHANNELS, _SAMPLES), (_BATCH, _SAMPLES, _CHANNELS)
        stored, several = len(self.samples), max(len(self.samples), 2)
        mono = [(layout, 1) for layout in ((_BATCH, _SAMPLES), first, (_SAMPLES,))]
        choices = [*mono, (first, several)] if stored == 1 else [(first, several), *mono]
        # A model for (batch, samples) would run on the first of these, and one that pads time is slow on the others.
        choices += [(first[1:], several), (last, stored), (last, 2 if stored == 1 else 1), (last[1:], several)]
        return [self._arranged(layout, channels, self.samples.shape[1]) for layout, channels in choices]

    def fitted_to(self, spec: TensorSpec, axes: Mapping[str, Axis]) -> tuple[np.ndarray, str]:
        """The reading that an exported model takes."""
        if spec.shape is None:
            return self.readings()[0]
        channels, length = self.samples.shape
        takes = f"input '{spec.name}' takes {describe_shape(spec.shape)}"
        if not 1 <= len(spec.shape) <= 3 or spec.is_complex:
            raise InputError(f"{self.source} is audio, but {takes}{' complex' * spec.is_complex}, which is no waveform")
        ranges = [axes[size] if isinstance(size, str) else Axis(size, size, usual=size) for size in spec.shape]
        layout = _layout_of(ranges)
        sizes = dict(zip(layout, ranges, strict=True))
        if not sizes.get(_BATCH, Axis()).allows(1):
            raise InputError(f"{self.source} is one recording, but {takes}; save a batch as .npy")
        counts = [channels, 2 if channels == 1 else 1]
        if not (allowed := list(filter(sizes.get(_CHANNELS, Axis(1, 1)).allows, counts))):
            raise InputError(f"{self.source} has {_describe_channels(channels)}, but {takes} as ({', '.join(layout)})")
        time = sizes[_SAMPLES]
        padded = max(length + (time.minimum - length) % time.divisor, time.minimum)
        if not time.allows(padded):
            raise InputError(
                f"{self.source} has {length} samples, but {takes}, with at most {time.maximum}; cut the recording, "
                f"or export the model with --dynamic {layout.index(_SAMPLES)}=MIN..MAX"
            )
        return self._arranged(layout, allowed[0], padded)

    def _arranged(self, layout: _Layout, channels: int, length: int) -> tuple[np.ndarray, str]:
        samples, changes = self.samples, []
        if channels < len(samples):
            samples = samples.mean(0, keepdims=True)
            changes.append("averaged to mono")
        elif channels > len(samples):
            samples = samples.repeat(channels, 0)
            changes.append("repeated in both channels")
        if padding := length - samples.shape[1]:
            samples = np.pad(samples, [(0, 0), (0, padding)])
            changes.append(f"padded with {padding} samples of silence")
        shape = [{_BATCH: 1, _CHANNELS: channels, _SAMPLES: length}[axis] for axis in layout]
        channels_last = _CHANNELS in layout[layout.index(_SAMPLES) :]
        array = np.ascontiguousarray(samples.T if channels_last else samples).reshape(shape)
        stored = f"{self.source} ({_describe_channels(len(self.samples))}, {self.rate} Hz)"
        return array, ", ".join([f"took {stored} as ({', '.join(layout)}) = {describe_shape(shape)}", *changes])


def _layout_of(ranges: list[Axis]) -> _Layout:
    """Time is the axis that is usually longest, and the last of equals."""
    usual = [axis.usual or (_GUESSED_LENGTH if index else _GUESSED_BATCH) for index, axis in enumerate(ranges)]
    time = max(range(len(usual)), key=lambda index: (usual[index], index))
    others = [_BATCH, _CHANNELS][3 - len(ranges) :]
    if len(ranges) == 2 and time == 1 and ranges[0].allows(1):
        others = [_BATCH]
    return (*others[:time], _SAMPLES, *others[time:])


def _describe_channels(count: int) -> str:
    return f"{count} channel{'s' * (count > 1)}"
