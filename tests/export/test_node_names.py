"""Each node is named after its module, and records the model's line."""

import inspect
from pathlib import Path

import onnx
import onnx_ir as ir
import pytest
import torch
from torch import nn

from blockwave.export import export
from blockwave.graph import ORIGIN_KEY, SIZE_CHECK_NAME, NodeOrigin, all_nodes, node_origins
from blockwave.models import FFTConv1d
from blockwave.runtime import load
from blockwave.runtime.backends import lowered, take_native_nodes


class Front(nn.Module):
    def forward(self, x):
        spectrum = torch.stft(x, 16, 4, window=torch.hann_window(16), center=False, return_complex=True)
        return spectrum.abs()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.front = Front()
        self.blocks = nn.Sequential(nn.Conv1d(9, 2, 3, padding=1), nn.Tanh(), FFTConv1d(2, 2, 5, padding=2))

    def forward(self, x):
        y = self.blocks(self.front(x.view(1, -1, 4).flatten(1)))
        return self.blocks[1](y).cos()


def line_with(text, function):
    lines, first = inspect.getsourcelines(function)
    return first + next(index for index, line in enumerate(lines) if text in line)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("names") / "net.onnx"
    with pytest.warns(UserWarning, match="length"):
        export(Net(), (torch.rand(1, 64),), path, dynamic_shapes=({1: "length"},))
    return path


def assert_named_after_modules(model):
    nodes = [node for node in all_nodes(model) if node.name or node.op_type != "Conv"]  # FftConv's definition is shared
    assert len({node.name for node in nodes}) == len(nodes)
    origins = node_origins(model)
    for node in nodes:
        if "size check" not in node.name:
            assert node.name.startswith(f"{origins[node.name].module or 'Net'}/")


def test_names_and_lines(path):
    model, file = onnx.load(path), Path(__file__).name
    assert_named_after_modules(model)
    origins = node_origins(model)
    assert origins["front/Stft"] == NodeOrigin("front", "Front", file, line_with("stft", Front.forward))
    assert origins["blocks.0/Conv"] == NodeOrigin("blocks.0", "Conv1d", file, line_with("y =", Net.forward))
    assert origins["blocks.1/Tanh_1"].line == origins["Net/Cos"].line == line_with("cos", Net.forward)
    assert origins["blocks.2/FftConv"].module_class == "FFTConv1d"
    assert sum(node.name.startswith(SIZE_CHECK_NAME) for node in model.graph.node) == 1


def test_no_folder_is_recorded(path):
    content = path.read_bytes()
    assert str(Path(__file__).parent).encode() not in content
    assert b"site-packages" not in content


@pytest.mark.parametrize("implemented", [(), ("Stft",), ("Stft", "FftConv")])
def test_the_nodes_that_a_back_end_is_given(path, implemented):
    model = onnx.load(path)
    take_native_nodes(model, implemented)
    model = ir.to_proto(lowered(model, path, implemented))
    assert_named_after_modules(model)
    assert ("FftConv" in implemented) != any(node.name.startswith("blocks.2/FftConv/") for node in model.graph.node)


def test_a_change_in_one_module_renames_nothing_in_another(onnx_path):
    def names_with(first):
        export(nn.Sequential(first, nn.Softsign()), (torch.rand(3),), onnx_path)
        return [node.name for node in onnx.load(onnx_path).graph.node if not node.name.startswith("0/")]

    assert names_with(nn.Softsign()) == names_with(nn.Tanh()) == ["1/Abs", "1/Add", "1/Div"]


@pytest.mark.parametrize("text", ["{", '{"format": "blockwave.origin", "version": 2}', "[]"])
def test_an_origin_that_cannot_be_read_is_passed_over(path, onnx_path, text):
    model = onnx.load(path)
    for node in model.graph.node:
        onnx.helper.set_metadata_props(node, {ORIGIN_KEY: text})
    onnx.save(model, onnx_path)
    assert node_origins(model) == {}
    assert load(onnx_path).run(torch.rand(1, 64))[0].shape == (1, 2, 13)
