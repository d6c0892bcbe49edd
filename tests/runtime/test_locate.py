import copy

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from blockwave.export import export
from blockwave.models import FFTConv2d, SplitByPhase
from blockwave.runtime import validate
from tests.support import Function

X = torch.randn(2, 2, 16, 20, generator=torch.Generator().manual_seed(0))


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(2, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(inplace=True))
        self.body = nn.ModuleList(nn.Sequential(FFTConv2d(4, 4, 5, padding=2), nn.Tanh()) for _ in range(3))
        self.shared = nn.Conv2d(4, 4, 1)
        self.head = SplitByPhase(2)
        self.bend = 0

    def forward(self, x):
        x = self.shared(self.stem(x))
        for block in self.body:
            x = x + block(x)
        return self.head(self.shared(x + self.bend)) * 2


@pytest.fixture(scope="module", params=[False, True], ids=["native", "portable"])
def exported(request, tmp_path_factory):
    model, path = Network(), tmp_path_factory.mktemp("locate") / "model.onnx"
    export(model, (X,), path, portable=request.param)
    return model, path


def test_fault_in_the_middle(exported, tmp_path):
    model = copy.deepcopy(exported[0])
    model.body[1][0].weight.data[0, 0, 0, 0] += 0.05
    report = validate(model, exported[1], (X,), picture=tmp_path / "difference.png")
    assert report.module == "body.1.0"
    assert "first module to differ is 'body.1.0' (FFTConv2d): error" in str(report)
    assert "the last to agree is 'body.0'" in str(report)
    picture = np.asarray(Image.open(report.picture))
    assert picture[20:, -256:].std() > 10


def test_fault_before_a_second_call(exported):
    model = copy.deepcopy(exported[0])
    model.bend = 0.1
    assert "'shared' (Conv2d, call 2)" in validate(model, exported[1], (X,)).diagnosis


def test_no_diagnosis_or_picture_on_a_pass(exported, tmp_path):
    report = validate(*exported, (X,), picture=tmp_path / "difference.png")
    assert (report.passed, report.module, report.picture) == (True, None, None)
    assert not list(tmp_path.iterdir())


def test_float16_overflow(onnx_path, tmp_path):
    model = nn.Sequential(Function(lambda x: x * 3e3), FFTConv2d(2, 2, 5, padding=2), nn.Conv2d(2, 2, 1), nn.ReLU())
    model[1].weight.data *= 100
    export(model, (X / 1000,), onnx_path, dtype="float16")
    report = validate(model, onnx_path, (X,), picture=tmp_path / "difference.png")
    assert report.module == "1"
    assert "Inf in rows 0, 1 that only this back end has" in report.diagnosis
    assert (np.asarray(Image.open(report.picture)) == (255, 0, 255)).all(-1).any()
