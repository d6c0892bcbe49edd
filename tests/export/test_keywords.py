"""Example arguments by keyword."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from blockwave import InputError
from blockwave.cli.inputs import InputFile
from blockwave.cli.inputs.examples import example_arguments
from blockwave.export import export
from blockwave.runtime import load, validate
from tests.reference import assert_close

SOURCE = """
import torch

class Keywords(torch.nn.Module):
    def forward(self, x, scale=2.0, mask=None, *, bias, **more):
        return x * scale * mask + bias - more["left"] / (1 + more["right"])

class OnlyKeywords(torch.nn.Module):
    def forward(self, **given):
        return given["a"] - given["b"]
"""
exec(SOURCE, MODELS := {})


def test_keywords_become_named_inputs(onnx_path):
    model, x = MODELS["Keywords"](), torch.rand(2, 4)
    kwargs = {name: torch.rand(4) for name in ("right", "bias", "left")} | {"mask": torch.rand(2, 4), "scale": 3.0}
    export(model, (x,), onnx_path, {"x": {0: "batch"}, "mask": {0: "batch"}, "left": None}, kwargs=kwargs)
    session = load(onnx_path)
    assert [spec.name for spec in session.inputs] == ["x", "mask", "bias", "right", "left"]
    assert validate(model, session, (x,), kwargs=dict(reversed(kwargs.items()))).passed

    x, kwargs["mask"] = torch.rand(2, 5, 4)
    tensors = {name: value for name, value in kwargs.items() if name != "scale"}
    assert_close(session.run(x, **tensors)[0], model(x, **kwargs))


def test_container_by_keyword_keeps_its_place(onnx_path):
    class Pairs(nn.Module):
        def forward(self, *, pair, pair_gain, mask):
            return (pair[0] - pair[1]) * pair_gain + mask

    kwargs = {"mask": torch.rand(4), "pair_gain": torch.rand(4), "pair": (torch.rand(4), torch.rand(4))}
    export(Pairs(), (), onnx_path, kwargs=kwargs)
    assert validate(Pairs(), onnx_path, (), kwargs=kwargs).passed


def test_lone_array_of_an_archive_is_no_keyword():
    class Optional(nn.Module):
        def forward(self, pixels=None, **options):
            return pixels + 1

    (pixels,) = example_arguments(Optional(), [InputFile("image", np.ones((1, 2), np.float32), Path("x.npz"))])
    assert pixels.shape == (1, 2)


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [({"weight": torch.rand(2)}, "do not fit forward"), ([torch.rand(2)], "kwargs must be a dict")],
)
def test_keywords_that_do_not_fit(kwargs, message, onnx_path):
    with pytest.raises(InputError, match=message):
        export(nn.ReLU(), (torch.rand(2),), onnx_path, kwargs=kwargs)


@pytest.mark.thorough
def test_command_gives_files_by_keyword(blockwave):
    Path("keywords.py").write_text(SOURCE)
    np.save("y.npy", np.random.default_rng(1).random((1, 3, 16, 20), np.float32))
    files = "-i x.npy -i right=x.npy -i left=y.npy -i bias=y.npy -i mask=y.npy"
    blockwave(f"deploy keywords.py:Keywords {files} -o out -d 0=1..4 --no-engine")
    assert [spec.name for spec in load("out/model.onnx").inputs] == ["x", "mask", "bias", "right", "left"]

    blockwave("export keywords.py:OnlyKeywords -i a=x.npy -i b=y.npy -o m.onnx -d 0=1..4")
    blockwave("validate keywords.py:OnlyKeywords m.onnx -i b=y.npy -i a=x.npy")
    assert "NAME=FILE" in blockwave("export keywords.py:OnlyKeywords -i x.npy -o m.onnx", code=2)
    assert "no --input is given for bias" in blockwave("export keywords.py:Keywords -i x.npy -o m.onnx", code=2)
