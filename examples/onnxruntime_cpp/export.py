"""Writes model.onnx, and raw float32 files of an input and of PyTorch's result."""

import torch
from torch import nn

from blockwave.export import export
from blockwave.models import FFTConv1d


class ReverbSpectrogram(nn.Module):
    def __init__(self):
        super().__init__()
        self.reverb = FFTConv1d(2, 1, 4001, padding="causal")
        self.register_buffer("window", torch.hann_window(512))

    def forward(self, audio):
        return torch.stft(self.reverb(audio)[:, 0], 512, 128, window=self.window, return_complex=True).abs()


torch.manual_seed(0)
model, audio = ReverbSpectrogram(), torch.randn(1, 2, 48000)
export(model, (audio,), "model.onnx", native="cpu")
audio.numpy().tofile("input.f32")
model(audio).detach().numpy().tofile("expected.f32")
