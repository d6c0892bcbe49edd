"""What the plugin's arithmetic is timed against. Each maker yields its variants, and the fastest one counts."""

import importlib
import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.workloads import Workload
from blockwave.ops import transform_lengths

Run = Callable[[], Tensor]
# Direct convolution is left out beyond this many multiply-adds, and CuPy beyond this many products.
_DIRECT_WORK, _BROADCAST_ELEMENTS = 1e11, 1 << 28


class Skipped(Exception):
    """Says why."""


def _crop(workload: Workload) -> tuple[object, ...]:
    """Of a true convolution with the flipped kernel."""
    starts = (taps - 1 - pad for taps, pad in zip(workload.weight[2:], workload.pads, strict=False))
    return (..., *(slice(start, start + size) for start, size in zip(starts, workload.output[2:], strict=True)))


def fast_lengths(workload: Workload) -> list[tuple[int, ...]]:
    """The shortest with no factor over 7, then powers of two. No pad may be as long as the kernel."""
    shortest = transform_lengths(workload.input[2:], workload.weight[2:], workload.pads)
    return list(dict.fromkeys([shortest, tuple(1 << (n - 1).bit_length() for n in shortest)]))


class TorchFft(torch.nn.Module):
    """With a cached spectrum that carries the scale. It uses only what `torch.onnx.export` can write."""

    def __init__(self, workload: Workload, w: Tensor, lengths: tuple[int, ...], precision: torch.dtype) -> None:
        super().__init__()
        self.workload, self.lengths, self.precision = workload, lengths, precision
        self.axes = list(range(-len(lengths), 0))
        spectrum = torch.fft.rfftn(w.double().flip(self.axes), lengths, self.axes, norm="forward")
        if w.shape[1] == 1:
            spectrum = spectrum.reshape(workload.group, -1, *spectrum.shape[2:])
        else:
            spectrum = spectrum.flatten(2).unflatten(0, (workload.group, -1)).permute(0, 3, 2, 1)
        self.register_buffer("spectrum", torch.view_as_real(spectrum.contiguous()).to(precision))

    def forward(self, x: Tensor) -> Tensor:
        workload, spectrum = self.workload, torch.view_as_complex(self.spectrum)
        product = torch.fft.rfftn(x.to(self.precision), self.lengths, self.axes)
        bins = product.shape[2:]
        if workload.weight[1] == 1:
            product = product.reshape(len(x), -1, 1, *bins) * spectrum
        else:
            by_bin = product.reshape(len(x), workload.group, workload.weight[1], -1).permute(1, 3, 0, 2)
            product = (by_bin.contiguous() @ spectrum).permute(2, 0, 3, 1)
        y = torch.fft.irfftn(product.reshape(len(x), -1, *bins), self.lengths, self.axes, norm="forward")
        # A plugin has to give a dense tensor of the input's dtype, so this does too.
        return y[_crop(workload)].to(x.dtype).contiguous()


def reference(workload: Workload, x: Tensor, w: Tensor) -> Tensor:
    return TorchFft(workload, w, fast_lengths(workload)[0], torch.float64)(x.double())


def torch_fft(workload: Workload, x: Tensor, w: Tensor) -> Iterator[Run]:
    options = [(lengths, torch.float32) for lengths in fast_lengths(workload)]
    if x.is_cuda and x.dtype == torch.float16 and w.shape[1] == 1:
        options.append((options[-1][0], torch.float16))  # cuFFT has half precision at powers of two
    for lengths, precision in options:
        module = TorchFft(workload, w, lengths, precision)
        yield lambda module=module: module(x)


def cudnn(workload: Workload, x: Tensor, w: Tensor) -> Iterator[Run]:
    """As torch calls it. For some depthwise shapes, torch prefers a kernel of its own."""
    work = math.prod(workload.output) * math.prod(w.shape[1:])
    if work > _DIRECT_WORK * min(w.shape[1], 10):
        raise Skipped(f"{work:.0e} multiply-adds would take too long")
    rank = x.ndim - 2
    convolve, starts = getattr(functional, f"conv{rank}d"), workload.pads[:rank]
    if starts == workload.pads[rank:]:
        yield lambda: convolve(x, w, padding=starts, groups=workload.group)
    else:
        padding = [pad for pair in reversed(workload.pad_pairs) for pad in pair]
        yield lambda: convolve(functional.pad(x, padding), w, groups=workload.group)


def fftconvolve(workload: Workload, x: Tensor, w: Tensor) -> Iterator[Run]:
    """CuPy's. SciPy's has the same interface, and stands in on the host."""
    names = ("cupy", "cupyx.scipy.signal") if x.is_cuda else ("numpy", "scipy.signal")
    try:
        arrays, signal = map(importlib.import_module, names)
    except ImportError as error:
        raise Skipped(f"{error.name} is not installed") from error
    if math.prod(workload.output) * w.shape[1] > _BROADCAST_ELEMENTS:
        raise Skipped("it would hold every product of an input and an output channel")
    # (item, group, output, input, *sizes)
    signals = arrays.from_dlpack(x.unflatten(1, (workload.group, 1, -1)))
    filters = arrays.from_dlpack(w.flip(list(range(2, w.ndim))).unflatten(0, (1, workload.group, -1)))
    axes = tuple(range(4, x.ndim + 2))

    def run() -> Tensor:
        y = signal.fftconvolve(signals, filters, mode="full", axes=axes)[_crop(workload)]
        y = y.sum(3) if w.shape[1] > 1 else y
        return torch.from_dlpack(arrays.ascontiguousarray(y, signals.dtype)).view(workload.output)

    yield run
    if x.is_cuda:  # torch cannot use what CuPy has cached
        arrays.fft.config.get_plan_cache().clear()
        arrays.get_default_memory_pool().free_all_blocks()


def copy(workload: Workload, x: Tensor, w: Tensor) -> Iterator[Run]:
    """Reads and writes as many bytes as the convolution must."""
    source, target = x.new_ones((2, (x.numel() + math.prod(workload.output)) // 2 // 16 * 16))
    yield lambda: target.copy_(source)


PEERS = {"torch.fft": torch_fft, "cuDNN": cudnn, "CuPy": fftconvolve}
