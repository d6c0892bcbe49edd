"""Writes original.onnx and sound.wav, without blockwave."""

import soundfile
import torch
from torch import nn


class ReverbSpectrogram(nn.Module):
    def __init__(self):
        super().__init__()
        self.reverb = nn.Conv1d(1, 1, 2001, padding=1000)
        self.register_buffer("window", torch.hann_window(400))

    def forward(self, audio):
        spectrum = torch.stft(self.reverb(audio)[:, 0], 400, 160, window=self.window, return_complex=True)
        return spectrum.real**2 + spectrum.imag**2


torch.manual_seed(0)
sound = torch.rand(16000) - 0.5
soundfile.write("sound.wav", sound.numpy(), 16000)
torch.onnx.export(ReverbSpectrogram().eval(), (sound[None, None],), "original.onnx", external_data=False, verbose=False)
