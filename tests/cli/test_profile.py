"""`bench --profile` on ONNX Runtime. No check depends on how long anything takes."""

import re
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from blockwave.export import export
from blockwave.models import FFTConv2d
from blockwave.runtime import load
from blockwave.runtime.backends import profile
from blockwave.runtime.backends._profiling import _median_times


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.act, self.blur = nn.Conv2d(16, 16, 3), nn.ReLU(), FFTConv2d(16, 2, 5)
        self.head = nn.Sequential(nn.Linear(6, 4), nn.ReLU())

    def forward(self, x):
        return self.head(torch.fft.rfft(self.blur(self.act(self.stem(x)))).abs())


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("profile") / "net.onnx"
    export(Net(), (torch.rand(1, 16, 16, 16),), path)
    return path


def tables_of(output):
    """Each after the first, as its rows' first cells and shares."""
    rows = [re.findall(r"(?m)^ *(\(.*?\)|\S+) .* ([\d.]+)% *$", table) for table in output.split("\n\n")[1:3]]
    return [{label: float(share) for label, share in table} for table in rows]


def test_by_module_and_by_operator(blockwave, path, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    before = set(Path().rglob("*"))
    output = blockwave("bench --profile --seconds 0 --threads 1 --backend cpu", path)
    modules, operators = tables_of(output)
    assert {"stem", "blur", "head.0", "(the model)"} <= set(modules)
    assert {"FftConv", "Dft"} <= set(operators)
    assert [sum(modules.values()), sum(operators.values())] == pytest.approx([100, 100], abs=1)
    assert re.search(r"blur +FFTConv2d +test_profile\.py:\d+", output)
    assert set(Path().rglob("*")) == before


def test_a_fused_node_belongs_to_the_module_that_does_the_work(path):
    times = profile(load(path, "cpu"), [np.ones((1, 16, 16, 16), np.float32)], 1, 1)
    assert [time.origin.module for time in times if time.operator in ("Conv", "FusedConv")] == ["stem"]


def test_a_file_with_no_names(blockwave):
    text = """<ir_version: 8, opset_import: ["": 15]> g (float[n] x) => (float[n] y) { s = Sin(x)  y = Exp(s) }"""
    onnx.save(onnx.parser.parse_model(text), "m.onnx")
    nodes, operators = tables_of(blockwave("bench m.onnx --profile --seconds 0 --shape x=5000 --backend cpu"))
    assert (len(nodes), set(operators)) == (2, {"Sin", "Exp"})


def test_warm_up_is_left_out_and_a_branch_counts_once():
    def run(start, inner):
        return [
            {"name": "inner_kernel_time", "ts": start + 20, "dur": inner, "args": {"op_name": "Cos"}},
            {"name": "outer_kernel_time", "ts": start + 10, "dur": inner + 30, "args": {"op_name": "If"}},
            {"name": "after_kernel_time", "ts": start + inner + 40, "dur": 5, "args": {"op_name": "Sin"}},
            {"name": "model_run", "ts": start, "dur": 900},
        ]

    times = _median_times(
        [event for i, inner in enumerate([800, 800, 100, 700, 200]) for event in run(1000 * i, inner)]
    )
    assert times == pytest.approx({("inner", "Cos"): 200e-6, ("outer", "If"): 30e-6, ("after", "Sin"): 5e-6})
