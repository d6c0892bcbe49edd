"""Drop-in replacements for nn.Conv1d, nn.Conv2d and nn.Conv3d that convolve by FFT."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from blockwave.errors import InputError
from blockwave.models.functional import complex_fft_conv, require, torch_padding
from blockwave.torch_internals import ConvBase

_Sizes = int | tuple[int, ...]


class _FFTConv(ConvBase):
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
        torch_knows_padding = padding not in ("causal", "full")
        # Each subclass puts nn.Conv1d, 2d or 3d next in the method resolution order.
        conv: Any = super()
        conv.__init__(
            in_channels, out_channels, kernel_size, stride, padding if torch_knows_padding else 0, dilation, groups,
            bias, padding_mode, device, dtype,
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

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    # nn.Conv's own name, by which subclasses give it a weight that they have computed.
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
            input, weight = _autocast(input), _autocast(weight)
            bias = None if bias is None else _autocast(bias)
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
    """`nn.Conv1d` by FFT, with the same arguments, `state_dict` and result.

    It takes (batch, in_channels, length), and the batch axis may be left out.

    Args:
        padding: As in `nn.Conv1d`, or "causal" (kernel size - 1 at the start) or "full" (that much at both ends).

    Raises:
        InputError: For another `padding`, or an input whose channels, dtype or size do not fit the layer.
    """


class FFTConv2d(_FFTConv, nn.Conv2d):
    """`nn.Conv2d` by FFT, with the same arguments, `state_dict` and result.

    It takes (batch, in_channels, height, width), and the batch axis may be left out.

    Args:
        padding: As in `nn.Conv2d`, or "causal" (kernel size - 1 at the start) or "full" (that much at both ends).

    Raises:
        InputError: For another `padding`, or an input whose channels, dtype or size do not fit the layer.
    """


class FFTConv3d(_FFTConv, nn.Conv3d):
    """`nn.Conv3d` by FFT, with the same arguments, `state_dict` and result.

    It takes (batch, in_channels, depth, height, width), and the batch axis may be left out.

    Args:
        padding: As in `nn.Conv3d`, or "causal" (kernel size - 1 at the start) or "full" (that much at both ends).

    Raises:
        InputError: For another `padding`, or an input whose channels, dtype or size do not fit the layer.
    """
