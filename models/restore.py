"""A small deblurring network that uses all three of blockwave's operations.

It undoes one known blur, `camera_shake()`. scripts/train_restore.py makes its weights.
"""

from importlib.resources import files

import torch
from safetensors.torch import load
from torch import Tensor, nn
from torch.nn import functional

from blockwave.models._conv import FFTConv2d
from blockwave.models._convn import convn
from blockwave.models._rearrange import ReshapeConcat, SplitByPhase

NOISE = 0.01
_SHAKE_SIDE = 21
_FILTER_SIDE = 63
_BLOCK = 2
_FEATURES = 32


def camera_shake() -> Tensor:
    """The point-spread function of a curved path, 21 pixels square."""
    time = torch.linspace(-1, 1, 400)
    path = torch.stack([5 * torch.sin(2.6 * time) + 3 * time**2 - 1, 8 * time - 2 * torch.cos(4 * time) * time])
    offsets = torch.arange(_SHAKE_SIDE) - _SHAKE_SIDE // 2
    rows, columns = (1 - (offsets[:, None] - path[:, None]).abs()).clamp(min=0)
    spread: Tensor = rows @ columns.T
    return spread / spread.sum()


def degrade(sharp: Tensor, generator: torch.Generator) -> Tensor:
    """What a shaken camera records of (N, C, H, W) images: blurred, noisy and in 8 bits."""
    blurred = convn(functional.pad(sharp, [_SHAKE_SIDE // 2] * 4, "reflect"), camera_shake(), "valid")
    noisy = blurred + NOISE * torch.randn(blurred.shape, generator=generator)
    return (noisy.clamp(0, 1) * 255).round() / 255


def _wiener_filter(grid: int = 256) -> Tensor:
    """The best linear inverse of the blur, for images whose power falls as frequency squared."""
    response = torch.fft.fft2(camera_shake(), (grid, grid))
    frequency = torch.fft.fftfreq(grid)
    noise_to_signal = NOISE**2 * (frequency[:, None] ** 2 + frequency**2) / 1e-3
    # A layer correlates, so its weight has the conjugate of the filter's spectrum.
    taps = torch.fft.ifft2(response / (response.abs() ** 2 + noise_to_signal)).real
    centred: Tensor = taps.roll([_FILTER_SIDE // 2 - _SHAKE_SIDE // 2] * 2, (0, 1))[:_FILTER_SIDE, :_FILTER_SIDE]
    return centred / centred.sum()


class Restore(nn.Module):
    """Deblurs (N, C, H, W) images from 0 to 1, of any size, one channel at a time."""

    def __init__(self) -> None:
        super().__init__()
        self.deconvolve = FFTConv2d(1, 1, _FILTER_SIDE, padding="same", padding_mode="replicate", bias=False)
        self.split = SplitByPhase(_BLOCK)
        self.denoise = nn.Sequential()
        for channels, dilation in ((2 * _BLOCK**2, 1), (_FEATURES, 2), (_FEATURES, 3), (_FEATURES, 1)):
            self.denoise.extend([nn.Conv2d(channels, _FEATURES, 3, padding=dilation, dilation=dilation), nn.ReLU()])
        last = nn.Conv2d(_FEATURES, _BLOCK**2, 3, padding=1, bias=False)
        self.denoise.append(last)
        self.assemble = ReshapeConcat(_BLOCK)
        with torch.no_grad():
            self.deconvolve.weight.copy_(_wiener_filter())
            last.weight.zero_()

    def forward(self, x: Tensor) -> Tensor:
        height, width = x.shape[-2:]
        planes = x.reshape(-1, 1, height, width)
        estimate = self.deconvolve(planes)
        spare = [(size + _BLOCK - 1) // _BLOCK * _BLOCK - size for size in (width, height)]
        both = functional.pad(torch.cat([estimate, planes], 1) - 0.5, [0, spare[0], 0, spare[1]])
        correction = functional.pad(self.assemble(self.denoise(self.split(both))), [0, -spare[0], 0, -spare[1]])
        result: Tensor = (estimate + correction).reshape(x.shape)
        return result


def trained_restore() -> Restore:
    model = Restore()
    model.load_state_dict(load(files(__package__).joinpath("restore.safetensors").read_bytes()))
    return model.eval()
