"""torch.stft and torch.istft from a transform and whole-block gathers, for any signal length."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from blockwave.errors import InputError
from blockwave.models.functional import require
from blockwave.ops import Framing
from blockwave.torch_internals import size_in_example

# PyTorch refuses to divide by overlapped windows that add up to less.
_LEAST_ENVELOPE = 1e-11


def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    require(input.ndim in (1, 2), lambda: f"stft takes a signal of 1 or 2 axes, not {input.ndim}")
    require(input.is_floating_point() or input.is_complex(), lambda: f"stft does not take {input.dtype}")
    require(not center or align_to_window is None, lambda: "stft takes align_to_window only with center=False")
    hop, taps = _hop_and_taps("stft", n_fft, hop_length, win_length, window)
    weights = _padded_window(window, taps, n_fft, input)
    is_complex = input.is_complex() or weights.is_complex()
    require(is_complex or return_complex is not None, lambda: "stft of a real signal needs return_complex")
    require(not (is_complex and onesided), lambda: "stft of a complex signal or window cannot be onesided")

    signal = input.reshape(-1 if input.ndim == 2 else 1, 1, input.shape[-1])
    if center:
        signal = functional.pad(signal, [n_fft // 2] * 2, pad_mode)
    require(signal.shape[-1] >= n_fft, lambda: f"stft needs at least {n_fft} samples")
    if align_to_window:
        # PyTorch pads both ends by the smaller margin, and fails if the last frame then reaches past the end.
        fits = (n_fft - taps) % 2 == 0 or (signal.shape[-1] - taps) % hop != 0
        require(fits, lambda: "stft with align_to_window needs n_fft and win_length to differ by an even number here")
        signal = functional.pad(signal, _margins(taps, n_fft))  # the window is zero there, so any padding will do
    framing = Framing(n_fft, hop)
    count, block = framing.frame_count(signal.shape[-1]), framing.block
    needed = framing.blocks_covered(count)
    blocks = functional.pad(signal, [0, needed * block - signal.shape[-1]]).reshape(signal.shape[0], needed, block)
    frames = _gather_blocks(blocks, count, hop // block, n_fft // block, 1).flatten(2) * weights

    transform = torch.fft.fft if is_complex or onesided is False else torch.fft.rfft
    spectrum: Tensor = transform(frames, norm="ortho" if normalized else None).transpose(1, 2)
    spectrum = spectrum if input.ndim == 2 else spectrum.squeeze(0)
    return torch.view_as_real(spectrum) if return_complex is False else spectrum


def uncentred_stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    """The ATen operator, which torch.stft calls after it has padded."""
    return stft(
        input, n_fft, hop_length, win_length, window, False, "", normalized, onesided, return_complex, align_to_window
    )


def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    require(input.is_complex() and input.ndim in (2, 3), lambda: "istft takes a complex spectrum of 2 or 3 axes")
    hop, taps = _hop_and_taps("istft", n_fft, hop_length, win_length, window)
    require(hop <= taps, lambda: f"istft has a hop_length of {hop}, which is more than its win_length of {taps}")
    weights = _padded_window(window, taps, n_fft, input)
    is_half = input.shape[-2] != n_fft if onesided is None else onesided
    bins = n_fft // 2 + 1 if is_half else n_fft
    require(input.shape[-2] == bins, lambda: f"istft needs {bins} frequencies, but was given {input.shape[-2]}")
    require(not (return_complex and is_half), lambda: "istft cannot return a complex signal from a onesided spectrum")
    require(return_complex or not weights.is_complex(), lambda: "istft with a complex window needs return_complex")

    norm = "ortho" if normalized else None
    spectrum = (input if input.ndim == 3 else input.unsqueeze(0)).transpose(1, 2)
    if return_complex:
        frames = torch.fft.ifft(spectrum, norm=norm)
    else:
        frames = torch.fft.irfft(spectrum[..., : n_fft // 2 + 1], n_fft, norm=norm)

    # Only what the frames cover is divided: past them the envelope is zero.
    count, start = frames.shape[1], n_fft // 2 if center else 0
    covered = Framing(n_fft, hop).samples_covered(count)
    kept = covered - 2 * start if length is None else torch.sym_min(length, covered - start)
    require(size_in_example(kept) != 0, lambda: "istft would return no samples")
    example = [size_in_example(size) for size in (hop, count, start, kept)]
    if not weights.is_complex() and None not in example:
        weights = _checked_window(weights, *example)
    envelope = _envelope(weights, hop, count, start, kept)
    # At another size, or with a window that is an input, only the graph can tell. It has no way to raise.
    envelope = envelope * torch.where(envelope.abs().min() < _LEAST_ENVELOPE, math.nan, 1.0)

    result = _cut(_overlap_add(frames * weights, hop), start, kept) / envelope
    result = result if length is None else functional.pad(result, [0, length - kept])
    return result if input.ndim == 3 else result.squeeze(0)


@torch.library.custom_op("blockwave::checked_window", mutates_args=())
def _checked_window(window: Tensor, hop: int, count: int, start: int, kept: int) -> Tensor:
    """The window as it is. A trace has no values, so the check runs when constant windows are folded."""
    if _envelope(window, hop, count, start, kept).min() < _LEAST_ENVELOPE:
        raise InputError("istft's windows overlap too little: at some sample they add up to zero")
    return window.clone()


@_checked_window.register_fake
def _(window: Tensor, hop: int, count: int, start: int, kept: int) -> Tensor:
    return window.new_empty(window.shape)


CHECKED_WINDOW_OP = torch.ops.blockwave.checked_window.default


def _envelope(window: Tensor, hop: int, count: int, start: int, kept: int) -> Tensor:
    return _cut(_overlap_add((window * window).expand(1, count, -1), hop), start, kept)


def _cut(signal: Tensor, start: int, kept: int) -> Tensor:
    return functional.pad(signal, [-start, start + kept - signal.shape[-1]])


def _hop_and_taps(
    name: str, n_fft: int, hop_length: int | None, win_length: int | None, window: Tensor | None
) -> tuple[int, int]:
    hop = n_fft // 4 if hop_length is None else hop_length
    taps = n_fft if win_length is None else win_length
    require(hop > 0, lambda: f"{name} has a hop_length of {hop}")
    require(0 < taps <= n_fft, lambda: f"{name} has a win_length of {taps}, but an n_fft of {n_fft}")
    if window is not None:
        require(
            window.shape == (taps,), lambda: f"{name} has a win_length of {taps}, but a window of {[*window.shape]}"
        )
    return hop, taps


def _margins(taps: int, n_fft: int) -> list[int]:
    """The samples of a frame before and after its window."""
    before = (n_fft - taps) // 2
    return [before, n_fft - taps - before]


def _padded_window(window: Tensor | None, taps: int, n_fft: int, like: Tensor) -> Tensor:
    window = torch.ones(taps, device=like.device) if window is None else window
    return window if taps == n_fft else functional.pad(window, _margins(taps, n_fft))


def _gather_blocks(blocks: Tensor, rows: int, row_step: int, columns: int, column_step: int, first: int = 0) -> Tensor:
    """From (item, block, sample) to (item, row, column, sample)."""
    starts, offsets = (
        torch.arange(n, device=blocks.device) * step for n, step in ((rows, row_step), (columns, column_step))
    )
    picked = blocks.index_select(1, (starts[:, None] + (offsets + first)).flatten())
    return picked.reshape(blocks.shape[0], rows, columns, blocks.shape[2])


def _overlap_add(frames: Tensor, hop: int) -> Tensor:
    """Each hop of the result gathers its piece of every frame that covers it."""
    items, count, size = frames.shape
    pieces = -(-size // hop)
    padded = functional.pad(frames, [0, pieces * hop - size, pieces - 1, pieces - 1])
    blocks = padded.reshape(items, padded.shape[1] * pieces, hop)
    return _gather_blocks(blocks, count + pieces - 1, pieces, pieces, pieces - 1, first=pieces - 1).sum(2).flatten(1)
