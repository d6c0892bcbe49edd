"""Complex convolution as real convolution, so that one real op serves every dtype."""

from collections.abc import Sequence

import torch
from torch import Tensor

from blockwave.models.functional._fft_conv import fft_conv


def to_parts(tensor: Tensor) -> Tensor:
    """A real tensor with a last axis for the parts: of 2 if `tensor` is complex, else of 1."""
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor.unsqueeze(-1)


def from_parts(parts: Tensor) -> Tensor:
    return torch.complex(*parts.unbind(-1)) if parts.shape[-1] == 2 else parts.squeeze(-1)


def parts_fft_conv(x: Tensor, weight: Tensor, pads: Sequence[int], group: int) -> Tensor:
    """`fft_conv` of tensors that have a last axis for their parts."""
    x_is_complex, weight_is_complex = x.shape[-1] == 2, weight.shape[-1] == 2
    if not weight_is_complex:
        if not x_is_complex:
            return fft_conv(x.squeeze(-1), weight.squeeze(-1), pads, group).unsqueeze(-1)
        # The two parts go through the same filters, as two batch items.
        output = fft_conv(x.movedim(-1, 1).flatten(0, 1), weight.squeeze(-1), pads, group)
        return torch.unflatten(output, 0, (x.shape[0], 2)).movedim(1, -1)

    filters = weight.movedim(-1, 1)
    if x_is_complex:
        # Each complex tap is the 2x2 real matrix that multiplies by it.
        times_i = torch.stack([-filters[:, 1], filters[:, 0]], 1)
        filters = torch.stack([filters, times_i], 3).flatten(2, 3)
    output = fft_conv(x.movedim(-1, 2).flatten(1, 2), filters.flatten(0, 1), pads, group)
    return torch.unflatten(output, 1, (weight.shape[0], 2)).movedim(2, -1)


def complex_fft_conv(x: Tensor, weight: Tensor, pads: Sequence[int], group: int) -> Tensor:
    """`fft_conv` of real or complex tensors."""
    if not (x.is_complex() or weight.is_complex()):
        return fft_conv(x, weight, pads, group)
    return from_parts(parts_fft_conv(to_parts(x), to_parts(weight), pads, group))
