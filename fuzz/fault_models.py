"""Small models for the fault fuzzer. Each could make validation blind, or raise a false alarm."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random

import torch
from torch import Tensor, nn
from torch.nn import functional

from blockwave.models import FFTConv1d, FFTConv2d


class Composed(nn.Module):
    """A function of its layers and its inputs."""

    def __init__(self, function: Callable[..., object], *layers: nn.Module, **buffers: Tensor) -> None:
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)
        for name, value in buffers.items():
            self.register_buffer(name, value)

    def forward(self, inputs: list[Tensor]) -> object:
        return self.function(*self.layers, *self.buffers(recurse=False), *inputs)


@dataclass(frozen=True)
class Subject:
    """`axes` of every input may be dynamic. `in_half` says whether the values fit float16.

    In a spectrum, any sound FFT may leave its usual noise in every bin, even in one that happens to be exact here.
    """

    model: nn.Module
    inputs: list[Tensor]
    axes: tuple[int, ...] = (0,)
    in_half: bool = True
    is_spectrum: bool = False


def masked_logits(random: Random) -> Subject:
    fill, kept = random.choice([-1e4, -1e9]), random.choice([6, 40, 60])
    model = Composed(
        lambda conv, hidden, x: conv(x).masked_fill(hidden, fill),
        FFTConv1d(4, 4, 33, padding=16),
        hidden=torch.randperm(64) >= kept,
    )
    return Subject(model, [torch.randn(2, 4, 64)], in_half=fill == -1e4)


def detector(random: Random) -> Subject:
    """Boxes in pixels beside scores, with the channels last or second."""
    last = random.random() < 0.5

    def forward(body: nn.Module, x: Tensor) -> Tensor:
        y = body(x).sigmoid()
        joined = torch.cat([y[:, :4] * 640, y[:, 4:]], 1).flatten(2)
        return joined.transpose(1, 2) if last else joined

    body = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.SiLU(), nn.Conv2d(8, 6, 3, padding=1))
    return Subject(Composed(forward, body), [torch.rand(2, 3, 24, 24) * 4], (0, 2))


def weather(random: Random) -> Subject:
    """Channels of very different scales, some on a large offset."""
    scale = torch.tensor([10.0 ** random.randint(-6, 3) for _ in range(5)]).view(5, 1, 1)
    offset = scale * torch.tensor([random.choice([0, 0, 30, 1e3, 1e4]) for _ in range(5)]).view(5, 1, 1)
    model = Composed(
        lambda conv, scale, offset, x: conv(x) * scale + offset,
        FFTConv2d(2, 5, 7, padding=3),
        scale=scale,
        offset=offset,
    )
    return Subject(model, [torch.randn(2, 2, 16, 20)], (0, 3), in_half=False)


def log_mel(random: Random) -> Subject:
    size, floor = random.choice([64, 100, 256]), random.choice([1e-3, 1e-6, 1e-10])
    bins = torch.arange(size // 2 + 1)
    bank = (1 - (bins - torch.linspace(1, size // 2 - 1, 12)[:, None]).abs() / (size / 24)).clamp(min=0)

    def forward(window: Tensor, bank: Tensor, x: Tensor) -> Tensor:
        power = torch.stft(x, size, size // 4, window=window, return_complex=True).abs().square()
        return (bank @ power + floor).log()

    tone = torch.sin(torch.arange(1500) * random.uniform(0.1, 2))
    x = 0.3 * tone + random.choice([0.1, 1e-3]) * torch.randn(2, 1500)
    return Subject(Composed(forward, window=torch.hann_window(size), bank=bank), [x], (0, 1), in_half=floor == 1e-3)


def magnitude_and_phase(random: Random) -> Subject:
    size = random.choice([32, 60])

    def forward(window: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        spectrum = torch.stft(x, size, size // 4, window=window, return_complex=True)
        return spectrum.abs(), spectrum.angle()

    return Subject(Composed(forward, window=torch.hann_window(size)), [torch.randn(2, 600)])


def large_convolution(random: Random) -> Subject:
    """Export makes an FftConv of it, so silence is no longer exactly zero."""
    conv = nn.Conv2d(3, 3, 31, padding=15, groups=3, bias=random.random() < 0.5)
    body = nn.Sequential(conv, random.choice([nn.ReLU(), nn.GELU(), nn.Identity()]))
    return Subject(Composed(lambda body, x: body(x), body), [torch.randn(1, 3, 48, 48)])


def partial_convolution(random: Random) -> Subject:
    def forward(conv: nn.Module, x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        cover = functional.avg_pool2d(mask, 5, 1, 2)
        return conv(x * mask) / (cover + 1e-3), (cover > 0).to(x.dtype)

    inputs = [torch.randn(2, 2, 20, 20), (torch.rand(2, 1, 20, 20) < random.uniform(0.1, 0.9)).float()]
    return Subject(Composed(forward, nn.Conv2d(2, 3, 5, padding=2, bias=False)), inputs, (0, 3))


def classifier(random: Random) -> Subject:
    """Probabilities over many decades, a label, and one small number."""
    sharpness = random.choice([1, 30])

    def forward(body: nn.Module, head: nn.Module, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = body(x)
        logits = head(features.mean((2, 3))) * sharpness
        return logits.softmax(-1), features.argmax(1), features.square().mean() * 1e-2

    body = nn.Sequential(nn.Conv2d(3, 8, 3), nn.GroupNorm(2, 8), nn.ReLU(), nn.Conv2d(8, 8, 3, 2))
    return Subject(Composed(forward, body, nn.Linear(8, 10)), [torch.randn(3, 3, 20, 20)])


def attention(random: Random) -> Subject:
    def forward(layer: nn.Module, x: Tensor, padding: Tensor) -> Tensor:
        return layer(x, src_key_padding_mask=padding)

    layer = nn.TransformerEncoderLayer(16, 2, 32, activation=random.choice(["relu", "gelu"]), batch_first=True)
    return Subject(Composed(forward, layer), [torch.randn(2, 12, 16), torch.zeros(2, 12, dtype=torch.bool)], ())


def spectrum_of_image(random: Random) -> Subject:
    """One huge bin beside many small ones."""
    after = random.choice([torch.view_as_real, torch.abs, lambda z: z.abs().log1p()])
    x = functional.interpolate(torch.rand(2, 1, 4, 4), (24, 30), mode="bilinear") + 0.02 * torch.randn(2, 1, 24, 30)
    return Subject(Composed(lambda x: after(torch.fft.rfft2(x))), [x], (0, 3), is_spectrum=True)


def spectral_filter(random: Random) -> Subject:
    def forward(mix: nn.Module, gains: Tensor, x: Tensor) -> Tensor:
        return mix(torch.fft.irfft(torch.fft.rfft(x) * gains, 96)).relu()

    gains = torch.randn(4, 49, dtype=torch.complex64) * torch.logspace(0, -random.randint(0, 4), 49)
    return Subject(Composed(forward, nn.Conv1d(4, 4, 1, bias=False), gains=gains), [torch.randn(2, 4, 96)])


FAMILIES = [
    masked_logits,
    detector,
    weather,
    log_mel,
    magnitude_and_phase,
    large_convolution,
    partial_convolution,
    classifier,
    attention,
    spectrum_of_image,
    spectral_filter,
]
