"""FftConv by torch.fft, which is cuFFT on a GPU. Nothing here waits for the device."""

from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import Tensor

from blockwave._shapes import conv_output_shape, transform_lengths

_CACHED_SPECTRA = 4
_CACHED_BYTES = 1 << 30


class Convolver:
    """One node's arithmetic and its cached spectra. One thread at a time may use it."""

    def __init__(self, pads: Sequence[int], group: int, constant_weight: bool) -> None:
        self._pads = tuple(pads)
        self._group = group
        self._constant_weight = constant_weight
        self._spectra: OrderedDict[tuple[int, ...], Tensor] = OrderedDict()

    @torch.no_grad()
    def run(self, x: Tensor, weight: Tensor, out: Tensor) -> None:
        shape = conv_output_shape(x.shape, weight.shape, self._pads, self._group)
        if out.shape != shape:
            raise ValueError(f"the output has shape {tuple(out.shape)}, but the result has {shape}")
        if out.numel() == 0:
            return
        lengths = transform_lengths(x.shape[2:], weight.shape[2:], self._pads)
        axes = tuple(range(2, x.ndim))
        # One copy both pads and widens: half-precision transforms would overflow on large sums.
        padded = x.new_zeros((*x.shape[:2], *lengths), dtype=torch.float32)
        inside = (slice(start, start + size) for start, size in zip((0, 0, *self._pads), x.shape, strict=False))
        padded[tuple(inside)].copy_(x)
        signal = torch.fft.rfftn(padded, dim=axes)
        product = self._multiply(signal.flatten(2), self._spectrum(weight, lengths))
        result = torch.fft.irfftn(product.reshape(*shape[:2], *signal.shape[2:]), lengths, axes, norm="forward")
        out.copy_(result[tuple(map(slice, shape))])

    def _spectrum(self, weight: Tensor, lengths: tuple[int, ...]) -> Tensor:
        if lengths in self._spectra:
            self._spectra.move_to_end(lengths)
            return self._spectra[lengths]
        # This side carries the scale, which saves a pass over the result.
        spectrum: Tensor = torch.fft.rfftn(weight.float(), lengths, tuple(range(2, weight.ndim)), norm="forward")
        spectrum = spectrum.conj_physical().flatten(2).unflatten(0, (self._group, -1))
        if weight.shape[1] > 1:
            spectrum = spectrum.permute(0, 3, 2, 1).contiguous()  # (group, bin, input, output)
        # Work recorded in a CUDA graph has not run, so its result is not there to reuse.
        if self._constant_weight and not (weight.is_cuda and torch.cuda.is_current_stream_capturing()):
            self._remember(lengths, spectrum)
        return spectrum

    def _remember(self, lengths: tuple[int, ...], spectrum: Tensor) -> None:
        self._spectra[lengths] = spectrum
        while len(self._spectra) > 1 and (
            len(self._spectra) > _CACHED_SPECTRA or sum(s.nbytes for s in self._spectra.values()) > _CACHED_BYTES
        ):
            self._spectra.popitem(last=False)

    def _multiply(self, signal: Tensor, spectrum: Tensor) -> Tensor:
        """(batch, channel, bin) to (batch, group, output, bin)."""
        grouped: Tensor = signal.unflatten(1, (self._group, -1))
        if grouped.shape[2] == 1:
            return grouped * spectrum.squeeze(2)
        by_bin = grouped.permute(1, 3, 0, 2)
        # The process may have let cuBLAS round to TF32, which would cost three digits.
        if torch.backends.cuda.matmul.fp32_precision == "tf32":
            by_bin, spectrum = by_bin.to(torch.complex128), spectrum.to(torch.complex128)
        return (by_bin @ spectrum).to(torch.complex64).permute(2, 0, 3, 1)
