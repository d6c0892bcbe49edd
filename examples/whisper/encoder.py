import torch
from torch import nn
from transformers import WhisperFeatureExtractor, WhisperModel

NAME = "openai/whisper-tiny"


class Encoder(nn.Module):
    """From (batch, samples) at 16 kHz to (batch, 1500, 384)."""

    def __init__(self):
        super().__init__()
        settings = WhisperFeatureExtractor.from_pretrained(NAME)
        self.length, self.hop = settings.n_samples, settings.hop_length
        self.register_buffer("window", torch.hann_window(settings.n_fft))
        self.register_buffer("mel_filters", torch.tensor(settings.mel_filters.T, dtype=torch.float32))
        self.encoder = WhisperModel.from_pretrained(NAME).encoder

    def forward(self, audio):
        audio = nn.functional.pad(audio, (0, self.length - audio.shape[1]))
        spectrum = torch.stft(audio, len(self.window), self.hop, window=self.window, return_complex=True)
        levels = (self.mel_filters @ spectrum[..., :-1].abs() ** 2).clamp(min=1e-10).log10()
        levels = torch.maximum(levels, levels.amax((1, 2), keepdim=True) - 8)
        return self.encoder((levels + 4) / 4).last_hidden_state
