"""Drop-in replacements for nn.Conv1d, nn.Conv2d and nn.Conv3d that convolve by FFT."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.modules.conv import _ConvNd

from blockwave._errors import InputError
from blockwave.models._checks import require
from blockwave.models._complex import complex_fft_conv
from blockwave.models._fft_conv import torch_padding

_Sizes = int | tuple[int, ...]


class _FFTConv(_ConvNd):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: _Sizes,
        stride: _Sizes = 1,
        padding: str | _Sizes = 0,
        dilation: _Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        if isinstance(padding, str) and padding not in ("valid", "same", "causal", "full"):
            raise InputError(f"padding is {padding!r}, but must be sizes, 'valid', 'same', 'causal' or 'full'")
        ours = padding in ("causal", "full")
        # Next in line is nn.Conv1d, 2d or 3d.
        conv: Any = super()
        conv.__init__(
            in_channels, out_channels, kernel_size, stride, 0 if ours else padding, dilation, groups, bias,
            padding_mode, device, dtype,
        )  # fmt: skip
        if isinstance(padding, str):
            self.padding = padding

    def _pads(self) -> list[int]:
        if not isinstance(self.padding, str):
            return [*self.padding, *self.padding]
        reach = [step * (taps - 1) for step, taps in zip(self.dilation, self.kernel_size, strict=True)]
        none = [0] * len(reach)
        same = [r // 2 for r in reach] + [r - r // 2 for r in reach]
        return {"valid": none + none, "same": same, "causal": reach + none, "full": reach + reach}[self.padding]

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        rank = weight.ndim - 2
        if input.ndim == rank + 1:
            return self._conv_forward(input.unsqueeze(0), weight, bias).squeeze(0)
        require(
            input.ndim == rank + 2 and input.shape[1] == weight.shape[1] * self.groups,
            lambda: (
                f"{type(self).__name__} takes {weight.shape[1] * self.groups} channels "
                f"and {rank} spatial axes, but the input has shape {tuple(input.shape)}"
            ),
        )
        if input.device.type != "meta" and torch.is_autocast_enabled(input.device.type):
            input, weight, bias = (_autocast(t) if t is not None else t for t in (input, weight, bias))  # type: ignore[assignment]
        require(input.dtype == weight.dtype, lambda: f"the input is {input.dtype}, but the weight is {weight.dtype}")

        pads = self._pads()
        if self.padding_mode != "zeros":
            input, pads = functional.pad(input, torch_padding(pads), self.padding_mode), [0] * (2 * rank)
        output = complex_fft_conv(input, _dilate(weight, self.dilation), pads, self.groups)
        if any(step > 1 for step in self.stride):
            strided = output[tuple(slice(None, None, step) for step in (1, 1, *self.stride))]
            output = strided.clone(memory_format=torch.contiguous_format)  # contiguous() guards on sizes
        return output if bias is None else output + bias.reshape(-1, *[1] * rank)


def _autocast(tensor: Tensor) -> Tensor:
    eligible = tensor.is_floating_point() and tensor.dtype != torch.float64
    return tensor.to(torch.get_autocast_dtype(tensor.device.type)) if eligible else tensor


def _dilate(weight: Tensor, dilation: tuple[int, ...]) -> Tensor:
    for axis, step in enumerate(dilation, start=2):
        if step > 1:
            spread = torch.stack([weight, *[torch.zeros_like(weight)] * (step - 1)], axis + 1)
            weight = spread.flatten(axis, axis + 1).narrow(axis, 0, step * (weight.shape[axis] - 1) + 1)
    return weight


class FFTConv1d(_FFTConv, nn.Conv1d):
    """`nn.Conv1d` by FFT. `padding` may also be "causal" (all at the start) or "full"."""


class FFTConv2d(_FFTConv, nn.Conv2d):
    """`nn.Conv2d` by FFT. `padding` may also be "causal" (all at the start) or "full"."""


class FFTConv3d(_FFTConv, nn.Conv3d):
    """`nn.Conv3d` by FFT. `padding` may also be "causal" (all at the start) or "full"."""
