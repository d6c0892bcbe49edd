"""Small networks of the usual kinds, in plain PyTorch, for the analyses that must accept them."""

import torch
from torch import nn
from torch.nn import functional


class SqueezeExcite(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.gate = nn.Sequential(nn.Conv2d(channels, 2, 1), nn.ReLU(), nn.Conv2d(2, channels, 1), nn.Sigmoid())

    def forward(self, x):
        return x * self.gate(functional.adaptive_avg_pool2d(x, 1))


class ResponseNorm(nn.Module):
    """ConvNeXt V2's global response normalization, with channels last."""

    def __init__(self, channels):
        super().__init__()
        self.gain, self.bias = nn.Parameter(torch.randn(channels)), nn.Parameter(torch.randn(channels))

    def forward(self, x):
        energy = torch.norm(x, p=2, dim=(1, 2), keepdim=True)
        return self.gain * (x * (energy / (energy.mean(-1, keepdim=True) + 1e-6))) + self.bias + x


class ChannelNorm(nn.Module):
    """Layer normalization with channels first, written out as ConvNeXt does."""

    def forward(self, x):
        mean = x.mean(1, keepdim=True)
        return (x - mean) / torch.sqrt((x - mean).pow(2).mean(1, keepdim=True) + 1e-6)


def depthwise(channels, kernel, norm=True):
    padding = tuple(side // 2 for side in kernel)
    conv = nn.Conv2d(channels, channels, kernel, padding=padding, groups=channels, bias=not norm)
    return nn.Sequential(conv, nn.BatchNorm2d(channels)) if norm else conv


class RepLKBlock(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.before = nn.Sequential(nn.BatchNorm2d(channels), nn.Conv2d(channels, channels, 1), nn.ReLU())
        self.large, self.small = depthwise(channels, (31, 31)), depthwise(channels, (5, 5))
        self.after = nn.Conv2d(channels, channels, 1)
        self.feed = nn.Sequential(nn.Conv2d(channels, 4 * channels, 1), nn.GELU(), nn.Conv2d(4 * channels, channels, 1))

    def forward(self, x):
        y = self.before(x)
        x = x + self.after(functional.relu(self.large(y) + self.small(y)))
        return x + self.feed(x)


class NextBlock(nn.Module):
    """ConvNeXt's block. With two long kernels it is SLaK's, and with `excite` UniRepLKNet's."""

    def __init__(self, channels, kernels, excite=False):
        super().__init__()
        self.branches = nn.ModuleList(depthwise(channels, kernel, norm=len(kernels) > 1) for kernel in kernels)
        self.excite = SqueezeExcite(channels) if excite else nn.Identity()
        self.feed = nn.Sequential(
            nn.LayerNorm(channels, eps=1e-6), nn.Linear(channels, 4 * channels), nn.GELU(),
            ResponseNorm(4 * channels), nn.Linear(4 * channels, channels),
        )  # fmt: skip
        self.scale = nn.Parameter(torch.rand(channels))

    def forward(self, x):
        y = self.excite(sum(branch(x) for branch in self.branches))
        return x + (self.scale * self.feed(y.permute(0, 2, 3, 1))).permute(0, 3, 1, 2)


def classifier(block, depth, channels=8):
    """Two stages of `depth` blocks each."""
    return nn.Sequential(
        nn.Conv2d(3, channels, 2, 2), *(block(channels) for _ in range(depth)),
        ChannelNorm(), nn.Conv2d(channels, 2 * channels, 2, 2), *(block(2 * channels) for _ in range(depth)),
        nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.LayerNorm(2 * channels), nn.Linear(2 * channels, 5), nn.Softmax(-1),
    )  # fmt: skip


class UNet(nn.Module):
    def __init__(self, kernel=3):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 4, kernel, padding="same"), nn.GroupNorm(2, 4), nn.SiLU())
        self.down = nn.Sequential(
            nn.MaxPool2d(2), nn.Conv2d(4, 8, kernel, padding="same"), nn.InstanceNorm2d(8), nn.LeakyReLU()
        )
        self.bottom = nn.Sequential(nn.AvgPool2d(2), nn.ConvTranspose2d(8, 8, 2, 2), nn.PReLU(8))
        self.last = nn.Sequential(nn.Conv2d(12, 4, 3, padding=1, padding_mode="reflect"), nn.PixelShuffle(2))

    def forward(self, x):
        skip = self.first(x)
        low = self.down(skip)
        low = low + functional.interpolate(self.bottom(low), size=low.shape[2:], mode="bilinear")
        up = functional.interpolate(low, scale_factor=2)
        up = functional.pad(up, [0, skip.shape[3] - up.shape[3], 0, skip.shape[2] - up.shape[2]])
        return self.last(torch.cat([skip, up], 1)).sigmoid()


class VisionTransformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(3, 8, 4, 4)
        self.token, self.places = nn.Parameter(torch.randn(1, 1, 8)), nn.Parameter(torch.randn(1, 17, 8))
        self.layer, self.head = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), nn.Linear(8, 5)

    def forward(self, x):
        tokens = torch.cat([self.token.expand(x.shape[0], -1, -1), self.patches(x).flatten(2).transpose(1, 2)], 1)
        return self.head(self.layer(tokens + self.places)[:, 0])


class TextTransformer(nn.Module):
    """Token 0 is padding. Its first attention has tokens first, and its second is causal."""

    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(10, 8), nn.Embedding(64, 8)
        self.attention, self.project, self.norm = nn.MultiheadAttention(8, 2), nn.Linear(8, 24), nn.RMSNorm(8)

    def forward(self, tokens):
        batch, length = tokens.shape
        x = (self.words(tokens) + self.places(torch.arange(length))).transpose(0, 1)
        x = self.attention(x, x, x, key_padding_mask=tokens == 0)[0].transpose(0, 1)
        flat = self.project(self.norm(x).reshape(-1, 8))
        query, key, value = flat.view(batch, length, 3, 2, 4).permute(2, 0, 3, 1, 4).unbind(0)
        y = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        return y.transpose(1, 2).reshape(batch, length, -1).cumsum(1).log_softmax(-1)


class WindowAttention(nn.Module):
    """Swin's shifted windows of 4 by 4, on (batch, height, width, 8)."""

    def __init__(self):
        super().__init__()
        self.project, self.bias = nn.Linear(8, 24), nn.Parameter(torch.randn(2, 16, 16))

    def forward(self, x):
        batch, height, width, channels = x.shape
        grid = x.roll((-2, -2), (1, 2)).view(batch, height // 4, 4, width // 4, 4, channels)
        windows = grid.permute(0, 1, 3, 2, 4, 5).reshape(-1, 16, channels)
        query, key, value = self.project(windows).reshape(windows.shape[0], 16, 3, 2, 4).permute(2, 0, 3, 1, 4)
        scores = query @ key.transpose(-1, -2) + self.bias
        count = (height // 4) * (width // 4)
        mask = torch.arange(count * 16.0).view(1, count, 1, 1, 16).sin()
        scores = (scores.view(-1, count, 2, 16, 16) + mask).view(-1, 2, 16, 16)
        y = (scores.softmax(-1) @ value).transpose(1, 2).reshape(-1, height // 4, width // 4, 4, 4, channels)
        return y.permute(0, 1, 3, 2, 4, 5).reshape(-1, height, width, channels).roll((2, 2), (1, 2))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 3, num_layers=2, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(6, 5, batch_first=True)

    def forward(self, x):
        y, state = self.gru(self.lstm(x)[0])
        return y[:, -1] + state[-1]
