"""Python, NumPy and PyTorch code on a dynamic size exports for the whole range, and gives what eager mode gives."""

import builtins
import functools
import importlib
import math
import sys
import threading
from math import log2
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional

from blockwave import InputError
from blockwave.export import export
from blockwave.runtime import build_engine, load
from blockwave.trees import leaves
from tests.reference import assert_close
from tests.support import Function, needs_tensorrt, op_types

# A narrowed range is a warning.
pytestmark = pytest.mark.filterwarnings("error:axis")
RANGE = ({0: Dim("batch", max=4), 1: Dim("n", min=16, max=2048)},)
SHAPES = [(1 + n % 3, n) for n in (*range(16, 36), 63, 64, 65, 90, 100, 242, 243, 244, 999, 1000, 1024, 1025, 2048)]


def assert_same_at(shapes, model, path):
    session = load(path)
    for shape in shapes:
        x = torch.randn(shape)
        with torch.no_grad():
            expected = [torch.as_tensor(value).resolve_conj() for _, value in leaves(model(x))]
        for result, wanted in zip(session.run(x), expected, strict=True):
            assert result.shape == wanted.shape
            if wanted.is_floating_point() or wanted.is_complex():
                assert_close(result, wanted, 1e-5)
            else:
                assert np.array_equal(result, wanted), shape


def exported(function, path, example=(2, 100), dynamic_shapes=RANGE):
    model = Function(function)
    export(model, (torch.randn(example),), path, dynamic_shapes)
    return model


def whole_numbers(x):
    n = x.shape[1]
    return [
        int(math.ceil(n / 10)) * len(x),  # noqa: RUF046
        int(float(n) / 3) + math.floor(-n / 7),
        math.ceil((n - 70) / min(n, 20)) + math.floor(-n / len(x)) + int(-1000 / n),
        math.floor((((n - 1) | 15) + 1 - n) / 2),
        int(np.ceil(n / 16) * 16 - n),
        round(n / 4) + round(n * 1.5),
        2 ** math.ceil(log2(n)),
        1 << (n - 1).bit_length(),
        math.floor(log2(1 + (n - 64) / 64)) + math.ceil(log2(n % 8 / 2 + 1)),
        int(2 ** np.ceil(np.log2(n))),
        # Python's logarithms are not exact: these two are too small at 243 and at 1000.
        int(math.log(n, 3)),
        int(math.log(n) / math.log(10)),
        int(math.log10(n)),
        ((n + 7) & ~7) + (n & 3) + (n | 1) + (n >> 2),
        int(np.prod(x.shape)) + np.ceil(n / 3).astype(int) + int(np.round(n / 4)),
        x.shape.numel() + math.prod(divmod(n, 7)),
        sum(map(int, x.shape)) + int(math.pow(n, 2)),
    ]


def test_whole_numbers_are_pythons_and_need_no_float(onnx_path):
    assert_same_at(SHAPES, exported(whole_numbers, onnx_path), onnx_path)
    casts = [node.attribute[0].i for node in onnx.load(onnx_path).graph.node if node.op_type == "Cast"]
    assert onnx.TensorProto.DOUBLE not in casts


def floats(x):
    n = x.shape[1]
    return [
        x / np.sqrt(n) + math.sqrt(n) + np.float64(2) * n + np.pi * n,
        x * math.log(n) + math.cos(math.pi / n) + math.sin(1 / n) + math.exp(-1 / n),
        x * torch.exp(-2j * math.pi / n * torch.arange(n)),
        x[:, : math.isqrt(n) + int(n * 0.7)],
        x * 2 if n & (n - 1) == 0 else x * 3,
        x.abs() ** (1 / n) + -n % 2.5 + n / 4 % 1,
        x / torch.tensor(x.shape).prod(),
    ]


def scalar_tensors(x):
    n = x.shape[1]
    length = (2 ** torch.ceil(torch.log2(torch.tensor(2 * n - 1)))).int()
    return [
        torch.fft.irfft(torch.fft.rfft(x, length) / torch.fft.rfft(x.new_ones(1), length), length)[:, :n],
        x[:, : torch.ceil(torch.as_tensor(2 * n / 3)).long()],
        x.new_ones(int(torch.tensor(n) // 2)) / x.new_tensor(n).sqrt(),
    ]


def slices(x):
    n = x.shape[1]
    shift, half = (n + 1) // 2 % n, min(8, n) // 2
    marked = torch.zeros_like(x)
    marked[:, : min(20, n // 2 + 1)] = x[:, : min(20, n // 2 + 1)]
    return [
        torch.fft.rfft(x[:, : n - n % 4]),
        torch.fft.ifft(x[:, n // 2 - half : n // 2 + half]),
        torch.fft.fft(torch.cat([x.narrow(1, n - shift, shift), x.narrow(1, 0, n - shift)], 1)),
        marked,
        x + torch.linspace(0, 1, n + 1)[:-1],
    ]


def pieces(x):
    n = x.shape[1]
    hops = math.ceil((n - 16) / 8)
    padded = functional.pad(x, (0, 8 * hops + 16 - n))
    return [
        padded.as_strided((len(x), hops + 1, 16), (padded.stride(0), 8, 1)),
        torch.linalg.inv((x[:, None] * x[..., None])[:, :3, :3] + torch.eye(3)),
        [*x.chunk(2, 1), *x.tensor_split(3, dim=1)],
        [x[:, -(n // 4) :], x[:, 10:40], x[:, -30 : n // 2 + 20], x[:, :: n // 4]],
        [functional.avg_pool1d(x, n), functional.max_pool2d(x[None], kernel_size=x.shape)],
        [functional.max_pool1d(x, 2), nn.MaxPool1d(3, (2,), 1, 2)(x[:, None]), torch.max_pool1d(x, n)],
    ]


def factories(x):
    batch, n = x.shape
    return [
        [torch.linspace(-1, 1, steps=batch), torch.linspace(0, n, 5), torch.logspace(-1, 1, n, base=2)],
        [x.repeat_interleave(n // 8, 1), torch.repeat_interleave(x, batch)],
        functional.affine_grid(x[:, :6].reshape(-1, 2, 3), x[:, None, None].shape, align_corners=False),
        functional.affine_grid(x[:, :12].reshape(-1, 3, 4), (batch, 1, 2, batch + 1, n), align_corners=True),
        [torch.eye(batch, n), functional.one_hot(torch.arange(4), n)],
        [torch.kaiser_window(n), torch.kaiser_window(batch, False, 5.0)],
    ]


def kernel_for_each_item(x):
    batch = len(x)
    kernels, image = x[:, :12].reshape(2 * batch, 1, 2, 3), x[None, :, None].expand(1, batch, 3, -1)
    return [
        functional.conv1d(x[None], x[:, None, :4], x[:, 0], 2, 3, groups=batch),
        functional.conv_transpose1d(x[None], x[:, None, :4], x[:, 0], 3, 5, 1, batch),
        functional.conv_transpose2d(image, x[:, :12].reshape(-1, 2, 2, 3), None, (1, 2), 0, (0, 1), batch, (2, 1)),
        functional.conv1d(input=x[None], weight=x[:, None, :4], groups=batch),
        functional.conv1d(x[:, None], x[:1, None, :4], padding=x.shape[1] % 3),
        functional.conv_transpose1d(x[:, None], x[:1, None, :4], x[0, :1], 3, batch % 2, x.shape[1] % 3),
        functional.conv2d(image, kernels, padding="same", dilation=(1, 2), groups=batch),
    ]


def test_slices_at_computed_offsets(onnx_path):
    assert_same_at(SHAPES, exported(slices, onnx_path), onnx_path)


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore:Using padding")
@pytest.mark.parametrize("function", [floats, scalar_tensors, pieces, factories, kernel_for_each_item])
def test_code_on_a_size(function, onnx_path):
    assert_same_at(SHAPES, exported(function, onnx_path), onnx_path)


@needs_tensorrt
@pytest.mark.thorough
def test_computed_sizes_build_an_engine(onnx_path):
    exported(lambda x: [*(x.new_ones(abs(size)) for size in whole_numbers(x)[:7]), *scalar_tensors(x)], onnx_path)
    build_engine(onnx_path, onnx_path.with_suffix(".engine"))


@pytest.mark.thorough
def test_rounding_errors_of_long_sizes_are_kept(onnx_path):
    def rounded(x):
        n = x.shape[1]
        in_tensors = [torch.tensor(n).log2().ceil(), torch.as_tensor(160 * n / 441).ceil()]
        return [math.ceil(math.log(n, 2)), math.ceil(math.log2(n)), *(int(value) for value in in_tensors)]

    exported(rounded, onnx_path, (0, 100), ({1: "n"},))
    session = load(onnx_path)
    for n in (2**20 + 1, 2**21 + 1, 2**21 + 2, 2**29, 2**30, *range(4_000_000, 4_000_441)):
        x = torch.empty(0, n)
        assert [int(result) for result in session.run(x)] == rounded(x), n


@pytest.mark.thorough
def test_batch_of_one_in_the_example(onnx_path):
    weight, circular = torch.randn(33, 7), nn.Conv1d(33, 2, 5, padding=2, padding_mode="circular")
    model = Function(lambda x, weight: [x.transpose(-1, -2) @ weight, circular(x)], weight=weight)
    model.circular = circular
    export(model, (torch.randn(1, 33, 20),), onnx_path, ({0: "batch", 2: Dim("n", min=8)},))
    assert_same_at([(1, 33, 9), (3, 33, 20)], model, onnx_path)


class Recurrent(nn.Module):
    """Each layer gets a first state that depends on the input."""

    def __init__(self, *layers):
        super().__init__()
        self.layers = nn.ModuleList(layers)

    def forward(self, x):
        return [layer(x, self.state_for(layer, x)) for layer in self.layers]

    def state_for(self, layer, x):
        rows = x.mean(int(layer.batch_first)).repeat(layer.num_layers * (1 + layer.bidirectional), 1, 1).cumsum(0)
        state = rows[..., : layer.proj_size or 4], rows[..., -4:]
        return state if isinstance(layer, nn.LSTM) else state[0]


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize(
    "layers",
    [
        [functools.partial(nn.LSTM, batch_first=True, bidirectional=True), nn.GRU],
        pytest.param(
            [
                functools.partial(nn.LSTM, num_layers=2, bidirectional=True, proj_size=3),
                functools.partial(nn.GRU, num_layers=2, bias=False, bidirectional=True, dropout=0.5),
                functools.partial(nn.RNN, nonlinearity="relu", bidirectional=True),
                nn.RNN,
            ],
            marks=pytest.mark.thorough,
        ),
    ],
)
def test_recurrent_layers_are_nodes(layers, onnx_path):
    model = Recurrent(*(make(5, 4) for make in layers)).eval()
    export(model, (torch.randn(2, 7, 5),), onnx_path, ({0: "a", 1: "b"},))
    assert {"LSTM", "GRU"} <= set(op_types(onnx_path))
    assert_same_at([(1, 1, 5), (1, 9, 5), (4, 1, 5), (3, 30, 5)], model, onnx_path)


def test_python_is_as_before_in_other_threads_and_afterwards(onnx_path):
    seen = []

    def ordinary():
        seen.append((int("12", 8), float("1.5"), len("abc"), type(int(2.5)) is int, builtins.int, math.log(8, 2)))

    def function(x):
        x = x[: int(x.shape[0] / 2)]
        thread = threading.Thread(target=ordinary)
        thread.start()
        thread.join()
        raise ValueError("it ends here")

    before = function.__code__, ordinary.__code__, dict(vars(torch.SymInt)), dict(vars(torch.SymFloat))
    with pytest.raises(InputError, match="it ends here"):
        exported(function, onnx_path, (8,), ({0: "n"},))
    assert seen == [(10, 1.5, 3, True, int, 3.0)]
    assert (function.__code__, ordinary.__code__, vars(torch.SymInt), vars(torch.SymFloat)) == before


@pytest.mark.thorough
def test_file_that_changed_after_its_import_is_not_trusted(onnx_path, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited_later.py").write_text("def scaled(x):\n    return x * int(x.shape[0] + 1)\n")
    scaled = importlib.import_module("edited_later").scaled
    (tmp_path / "edited_later.py").write_text("def scaled(x):\n    return x * int(x.shape[0] - 1)\n")
    with pytest.raises(InputError, match=r"cannot be dynamic.*edited_later.py:2"):
        exported(scaled, onnx_path, (8,), ({0: "n"},))


def test_write_through_a_view_reaches_a_scalar_of_sizes(onnx_path):
    def model(x):
        count = torch.tensor(x.shape[1]) // 4
        count += 2
        head = x[:, :count]
        count.view(1).add_(1)
        return head, x * count.item()

    assert_same_at(SHAPES[:4], exported(model, onnx_path), onnx_path)


def test_float32_factor_and_a_write_that_may_fill_its_target(onnx_path):
    def model(x):
        fixed, same, count = x.new_zeros(len(x), 24), torch.zeros_like(x), min(x.shape[1], 24)
        fixed[:, :count] = same[:, :count] = x[:, :count]
        return fixed, same, int(x.shape[1] * np.float32(0.7))

    assert_same_at(SHAPES, exported(model, onnx_path), onnx_path)


def test_a_size_passes_for_an_int(onnx_path):
    model = Function(lambda x: x * (2 if isinstance(x.shape[0], int) and isinstance(x.shape[0] / 2, float) else 3))
    export(model, (torch.ones(5),), onnx_path, ({0: "n"},))
    assert load(onnx_path).run(torch.ones(3))[0].tolist() == [2, 2, 2]


@pytest.mark.thorough
def test_a_size_scaled_by_a_whole_float_is_found_again_by_its_text(onnx_path):
    def cropped_from_a_table(x):
        n = x.shape[1]
        lengths = {f"{[round(2.0 * n), int(n * 2.0), math.ceil(n * 2.0)]}": n + round(n * 1.5) // 2}
        doubled = functional.interpolate(x[:, None], scale_factor=2, mode="linear")
        return doubled[..., : lengths[f"{[doubled.shape[-1]] * 3}"]]

    assert_same_at(SHAPES[:4], exported(cropped_from_a_table, onnx_path), onnx_path)


def test_the_order_of_an_einsum_is_chosen_for_the_example(onnx_path, monkeypatch):
    seen = []

    def contract_path(equation, *operands, optimize):
        seen.append([tuple(operand.shape) for operand in operands])
        return [(0, 1) if operands[0].shape[1] > 50 else (1, 2), (0, 1)], None

    planner = SimpleNamespace(contract_path=contract_path)
    monkeypatch.setitem(sys.modules, "opt_einsum", planner)

    def product(x):
        order, _ = planner.contract_path("bn,cn,cm->bm", x, x, x, optimize="auto")
        return x @ x.T @ x if order[0] == (0, 1) else x @ (x.T @ x)

    model = exported(product, onnx_path)
    assert {type(size) for shapes in seen for shape in shapes for size in shape} == {int}
    assert planner.contract_path is contract_path
    assert_same_at([(1, 16), (3, 101)], model, onnx_path)


def adaptive_pools(x):
    n, image = x.shape[1], torch.stack([x, -x, x * x], 1)[:, None]
    return [
        functional.adaptive_avg_pool1d(x, 7),
        functional.adaptive_max_pool1d(x, n // 3),
        nn.AdaptiveAvgPool2d((None, 20))(image),
        nn.AdaptiveMaxPool2d((2, 1))(image),
        functional.adaptive_avg_pool2d(image, (2, n // 4)),
        functional.adaptive_avg_pool2d(torch.stack([image[:, 0], image[:, 0] + 1], -1).permute(0, 3, 1, 2), 1),
    ]


@pytest.mark.thorough
def test_adaptive_pools_take_any_size(onnx_path):
    assert_same_at(SHAPES, exported(adaptive_pools, onnx_path), onnx_path)
