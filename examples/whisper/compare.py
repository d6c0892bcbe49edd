"""Compares the exported model's features with those of transformers."""

import sys

import numpy as np
import soundfile
import torch
from transformers import WhisperFeatureExtractor, WhisperModel

NAME = "openai/whisper-tiny"
samples, rate = soundfile.read(sys.argv[1], dtype="float32", always_2d=True)
log_mel = WhisperFeatureExtractor.from_pretrained(NAME)(samples.mean(1), sampling_rate=rate, return_tensors="pt")
with torch.no_grad():
    expected = WhisperModel.from_pretrained(NAME).encoder(log_mel.input_features).last_hidden_state.numpy()

error = np.linalg.norm(np.load(sys.argv[2]) - expected) / np.linalg.norm(expected)
print(f"relative error against transformers: {error:.1e}")
sys.exit(0 if error < 1e-3 else "the features differ")
