"""The `blockwave` fixture, which runs the command in this process."""

import sys

import numpy as np
import pytest
from click.testing import CliRunner

from blockwave.cli import main

NETWORKS = """
import torch
from torch import nn
from blockwave.models import FFTConv2d, SplitByPhase

def small(channels=3):
    return nn.Sequential(FFTConv2d(channels, 2, 7, padding=3), nn.BatchNorm2d(2), SplitByPhase(2))

def needs(width):
    return small(width)

class Pair(nn.Module):
    def forward(self, image, scale=2.0, mask=None):
        return {"file": image * scale * mask, "total": image.sum()}

class Drifts(nn.Module):
    def forward(self, x):
        return x + (1 if torch.compiler.is_exporting() else 0)
"""


@pytest.fixture
def blockwave(tmp_path, monkeypatch):
    """Runs the command in a folder that holds nets.py and x.npy, and checks its exit code."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "nets", raising=False)
    (tmp_path / "nets.py").write_text(NETWORKS)
    np.save("x.npy", np.random.default_rng(0).random((1, 3, 16, 20), np.float32))

    def run(command, *more, code=0):
        result = CliRunner().invoke(main, [*command.split(), *map(str, more)], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    return run
