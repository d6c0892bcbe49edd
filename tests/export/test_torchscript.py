"""TorchScript is converted, or refused by name. Its own interpreter is the reference."""

import inspect
import math
from typing import NamedTuple
from unittest import TestCase

import numpy as np
import pytest
import torch
from torch import Tensor, nn

from blockwave import InputError
from blockwave.export import export
from blockwave.runtime import load, validate
from tests.reference import assert_close
from tests.support import transform_nodes

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
X = torch.rand(2, 2, 16, generator=torch.Generator().manual_seed(0))


class Result(NamedTuple):
    features: Tensor
    spectrum: Tensor


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv1d(2, 4, 3, padding=1), nn.BatchNorm1d(4), nn.ReLU(True), nn.Dropout())

    def forward(self, x, gain: float = 2.0):
        if x.min() < -1e9 or not x.isfinite().all():
            raise ValueError("out of range")
        batch, channels, length = x.shape
        parts = [self.layers(x) * step for step in range(1, 3)]
        spectrum = torch.fft.rfft(x.reshape(batch * channels, length)).abs().to(x.dtype)
        return Result(torch.cat(parts, 1)[..., : length // 2] * gain / math.sqrt(3), spectrum)


def test_scripted_model(onnx_path):
    with TestCase().assertLogs("blockwave.export") as logs:
        export(model := torch.jit.script(Network()), (X,), onnx_path)
    assert model.training
    assert f"{__file__}:{inspect.getsourcelines(Network.forward)[1] + 1}" in logs.output[0]
    assert transform_nodes(onnx_path) == ["Dft"]
    session = load(onnx_path)
    assert [spec.name for spec in (*session.inputs, *session.outputs)] == ["x", "features", "spectrum"]
    for ours, theirs in zip(session.run(X), model.eval()(X), strict=True):
        assert_close(ours, theirs.detach())


@pytest.mark.thorough
@pytest.mark.parametrize("compiled", [torch.jit.script, lambda model: torch.jit.trace(model, X)])
def test_file_on_the_command_line(compiled, blockwave):
    torch.jit.save(compiled(Network().eval()), "model.pt")
    torch.save(Network().state_dict(), "weights.pt")
    np.save("signal.npy", X.numpy())
    blockwave("export model.pt -i x=signal.npy -o m.onnx -d 0=1..4 -d 2=4..64")
    blockwave("validate model.pt m.onnx -i signal.npy")
    x = torch.rand(3, 2, 37)
    assert_close(load("m.onnx").run(x)[0], torch.jit.load("model.pt")(x)[0].detach())
    assert "goes in --weights" in blockwave("export weights.pt -i signal.npy -o m.onnx", code=2)


def swish(x, gain):
    return x * torch.sigmoid(gain * x) / x.shape[1]


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.function, self.gain = torch.jit.script(swish), nn.Parameter(torch.rand(2, 1))
        self.traced = torch.jit.trace(nn.Conv1d(2, 2, 3), X)

    def forward(self, x):
        return self.traced(self.function(x, gain=self.gain))


@pytest.mark.thorough
def test_parts_of_a_python_model(onnx_path):
    model = Mixed()
    export(model, (X,), onnx_path, dtype="float16")
    assert isinstance(model.traced, torch.jit.ScriptModule)
    assert validate(model, onnx_path, (X,)).passed
    model.traced.bias.data += 1
    assert not validate(model, onnx_path, (X,)).passed


class Branches(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


class CallsPython(nn.Module):
    @torch.jit.ignore
    def helper(self, x: Tensor) -> Tensor:
        return x + 1

    def forward(self, x):
        return self.helper(x)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.jit.script(Branches()), r"Branches at .*test_torchscript.py:\d+: .*torch.where"),
        (lambda: torch.jit.script(CallsPython()), "TorchScript's prim::PythonOp .* export the Python module"),
        (lambda: torch.jit.trace(nn.Dropout(), X, check_trace=False), "TorchScript has dropout in training mode"),
        (lambda: torch.jit.script(swish), "TorchScript function; wrap it"),
    ],
)
def test_refusals(make, message, onnx_path):
    with pytest.raises(InputError, match=message):
        export(make(), (X,), onnx_path)
