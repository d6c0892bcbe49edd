"""Neural operators and models of sequences, with random weights."""

import torch
from torch import nn

from zoo.subject import BATCH_AND_LENGTH, BATCH_AND_PICTURE, BATCH_ONLY, Subject


def _fno(*modes: int) -> nn.Module:
    from neuralop.models import FNO

    return FNO(modes, in_channels=1, out_channels=1, hidden_channels=32, n_layers=2)


def fno1d() -> Subject:
    return Subject(_fno(32), [torch.randn(2, 1, 1024)], [BATCH_AND_LENGTH])


def fno2d() -> Subject:
    return Subject(_fno(16, 16), [torch.randn(2, 1, 64, 64)], [BATCH_AND_PICTURE])


def harmonics_sht() -> Subject:
    from torch_harmonics import InverseRealSHT, RealSHT

    grid = 64, 128
    there_and_back = nn.Sequential(RealSHT(*grid), InverseRealSHT(*grid)).float()
    return Subject(there_and_back, [torch.randn(2, 8, *grid)], [BATCH_ONLY])


def fnet() -> Subject:
    from transformers import FNetConfig, FNetModel

    config = FNetConfig(hidden_size=256, intermediate_size=512, num_hidden_layers=2, vocab_size=1000)
    return Subject(FNetModel(config), [torch.randint(4, config.vocab_size, (2, 128))], [BATCH_AND_LENGTH])


MODELS = [fno1d, fno2d, harmonics_sht, fnet]
