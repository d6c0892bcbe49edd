"""torch.stft and torch.istft from a transform and whole-block gathers, for any signal length."""

import torch
from torch import Tensor
from torch.nn import functional

from blockwave.models.functional import require
from blockwave.ops import Framing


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
    require(not align_to_window, lambda: "stft with align_to_window does not export")
    hop, signal = hop_length or n_fft // 4, input.reshape(-1 if input.ndim == 2 else 1, 1, input.shape[-1])
    if center:
        signal = functional.pad(signal, [n_fft // 2] * 2, pad_mode)
    require(signal.shape[-1] >= n_fft, lambda: f"stft needs at least {n_fft} samples")
    framing = Framing(n_fft, hop)
    count, block = framing.frame_count(signal.shape[-1]), framing.block
    needed = framing.blocks_covered(count)
    blocks = functional.pad(signal, [0, needed * block - signal.shape[-1]]).reshape(signal.shape[0], needed, block)
    frames = _gather_blocks(blocks, count, hop // block, n_fft // block, 1).flatten(2) * _padded_window(
        window, win_length, n_fft, input
    )

    transform = torch.fft.rfft if (not frames.is_complex() if onesided is None else onesided) else torch.fft.fft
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
    hop, norm = hop_length or n_fft // 4, "ortho" if normalized else None
    spectrum = (input if input.ndim == 3 else input.unsqueeze(0)).transpose(1, 2)
    if return_complex:
        frames = torch.fft.ifft(spectrum, norm=norm)
    else:
        frames = torch.fft.irfft(spectrum[..., : n_fft // 2 + 1], n_fft, norm=norm)
    weights = _padded_window(window, win_length, n_fft, input)
    envelope = _overlap_add((weights * weights).expand(1, frames.shape[1], n_fft), hop)
    signal = _overlap_add(frames * weights, hop)

    # Only what the frames cover is divided: past them the envelope is zero.
    covered, start = Framing(n_fft, hop).samples_covered(frames.shape[1]), n_fft // 2 if center else 0
    kept = covered - 2 * start if length is None else torch.sym_min(length, covered - start)
    cut = [-start, start + kept - signal.shape[-1]]
    result = functional.pad(signal, cut) / functional.pad(envelope, cut)
    result = result if length is None else functional.pad(result, [0, length - kept])
    return result if input.ndim == 3 else result.squeeze(0)


def _padded_window(window: Tensor | None, taps: int | None, n_fft: int, like: Tensor) -> Tensor:
    window = torch.ones(taps or n_fft, device=like.device) if window is None else window
    spare = n_fft - window.shape[0]
    return functional.pad(window, [spare // 2, spare - spare // 2]) if spare else window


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
