import torch
from torch import nn


class SpectralConv(nn.Module):
    """Mixes the channels of the lowest frequencies, and drops the others."""

    def __init__(self, channels, modes):
        super().__init__()
        self.modes = modes
        self.weight = nn.Parameter(torch.randn(2, channels, channels, modes, modes, dtype=torch.cfloat) / channels)

    def forward(self, x):
        batch, channels, height, width = x.shape
        modes = self.modes
        spectrum = torch.fft.rfft2(x)
        mixed = torch.zeros(batch, channels, height, width // 2 + 1, dtype=torch.cfloat, device=x.device)
        mixed[:, :, :modes, :modes] = torch.einsum("bixy,ioxy->boxy", spectrum[:, :, :modes, :modes], self.weight[0])
        mixed[:, :, -modes:, :modes] = torch.einsum("bixy,ioxy->boxy", spectrum[:, :, -modes:, :modes], self.weight[1])
        return torch.fft.irfft2(mixed, s=(height, width))


class FNO(nn.Module):
    """From a field of (batch, 1, height, width) to another."""

    def __init__(self, channels=8, modes=6, layers=2):
        super().__init__()
        self.lift = nn.Conv2d(3, channels, 1)
        self.spectral = nn.ModuleList(SpectralConv(channels, modes) for _ in range(layers))
        self.pointwise = nn.ModuleList(nn.Conv2d(channels, channels, 1) for _ in range(layers))
        self.project = nn.Conv2d(channels, 1, 1)

    def forward(self, field):
        batch, _, height, width = field.shape
        y = torch.linspace(0, 1, height, device=field.device).reshape(1, 1, height, 1).repeat(batch, 1, 1, width)
        x = torch.linspace(0, 1, width, device=field.device).reshape(1, 1, 1, width).repeat(batch, 1, height, 1)
        hidden = self.lift(torch.cat([field, y, x], 1))
        for spectral, pointwise in zip(self.spectral, self.pointwise, strict=True):
            hidden = nn.functional.gelu(spectral(hidden) + pointwise(hidden))
        return self.project(hidden)
