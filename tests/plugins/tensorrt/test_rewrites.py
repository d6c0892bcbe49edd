"""What exports also builds. Each rewritten graph runs in ONNX Runtime against PyTorch; no engine is run."""

import inspect
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional as F

from blockwave import BlockwaveError
from blockwave.export import export
from blockwave.plugins.tensorrt.rewrites import rewrite_for_tensorrt
from blockwave.runtime import build_engine
from blockwave.runtime.backends import Manifest
from tests.support import Function, needs_tensorrt, op_types, require_tensorrt, stock_session

pytestmark = pytest.mark.filterwarnings("ignore:.*(axis|size).*:UserWarning")


def signal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def assigned(x, index, values):
    y = x.clone()
    y[index] = values
    return y


def masks(x):
    high, rows, columns = x > 0.3, x[:, :, 0, 0] > 0, x[0, :, 0, 0] > 0
    raised = x.clone()
    raised[high] += x.mean()
    counts = (x * 3).long()
    return [
        assigned(x, x > 0.5, (x / 2)[x > 0.5]),
        assigned(x, high, x[high].log() * x.flip(1)[high] + 1),
        assigned(x, rows, x[rows] * x[0, 0]),
        assigned(x, (slice(None), columns), x[:, columns].sigmoid()),
        assigned(x, (slice(None), columns), x[:, columns] / (x[0][columns] + 9)),
        assigned(x, (..., x[0, 0, 0] > 0), 0),
        assigned(x, torch.where(high), -1),
        assigned(x, high.nonzero(as_tuple=True), torch.zeros_like(x[high])),
        assigned(x < 0, high, (x > 1)[high]),
        assigned(counts, high, x[high].long()),
        raised,
        x.index_put((high,), x[high], accumulate=True),
        x.masked_scatter(high, x.flip(2)),
        x[high].log().sum(),
        x[rows].square().mean(),
        x.masked_select(high).min(),
        x[~high].max(),
        counts[high].sum(),
    ]


def few_axes(x):
    total, flat = x.mean(), x.flatten()
    return [
        total.mean(),
        total.max(),
        total.prod(),
        total.softmax(0),
        flat.argmax(),
        flat.log_softmax(0),
        (x > 1).amax(1),
    ]


def folds(x):
    size = x.shape[2:]
    options = [{"kernel_size": 3, "padding": 1}, {"kernel_size": (2, 3), "dilation": (2, 1), "stride": (3, 2)}]
    return [F.fold(F.unfold(x, **given).sin(), size, **given) for given in options]


def pools(x):
    tied = x.round()
    return [
        *F.max_pool2d(tied, 2, return_indices=True),
        *F.max_pool2d(tied, (3, 4), 2, 1, ceil_mode=True, return_indices=True),
        *F.max_pool1d(tied.flatten(2), 3, 2, 1, 2, return_indices=True),
        F.max_pool2d(x, 2, dilation=2),
        F.conv_transpose2d(x, torch.arange(24.0).view(4, 1, 3, 2), stride=2, dilation=(2, 3), groups=2, padding=1),
    ]


def resizes(x):
    return [
        F.interpolate(x, size=(5, 17), mode="bilinear", antialias=True),
        F.interpolate(x, size=(x.shape[2] // 2, 3), mode="bicubic", antialias=True),
        F.interpolate(x, scale_factor=(0.5, 0.75), mode="bicubic", antialias=True),
    ]


def scatters(x):
    places, fixed = (x.abs() * 3).long() % 4, torch.tensor([3, 0, 3, 1])
    return [
        x.scatter_add(2, places, x),
        x.scatter_add(1, places[:, :2, :3], x[:, :2, :3]),
        *(x.scatter_reduce(3, places, x.cos(), reduction) for reduction in ("amax", "amin", "prod")),
        x.scatter_reduce(1, places, x, "amax", include_self=False),
        x.index_add(2, places[0, 0, :, 0], x),
        x.index_add(1, fixed, x),
        x[0, :, :4, 0].scatter_add(1, fixed.expand(4, 4).contiguous(), x[0, :, :4, 1]),
        x[0].index_put((fixed, places[0, :, 0, 0] - 4), x[0, :, 0], accumulate=True),
    ]


def integers(x):
    first, second = (x * 1e4).long(), (x.flip(1) * 1e4).int()
    pixels = (x * 60).clamp(0, 255).to(torch.uint8)
    return [
        *(first & 5, first & -8, second | 6, second ^ second.flip(2), ~first, first << 3, second >> 2),
        (first[..., :4] // 100) @ (first[..., :4, :] // 100),
        (pixels * 3 - 7).float(),
        pixels.permute(0, 2, 3, 1),
        (first.short() * 9).float(),
        (first.to(torch.int8) + 100).float(),
    ]


def algebra(x):
    labels = (x[:, 0].abs() * 3).long() % 4
    return [
        *(torch.det(x[..., :size, :size]) for size in (1, 2, 4)),
        torch.einsum("bcIj,bcKj", x, x),
        F.cross_entropy(x, labels),
        F.cross_entropy(x, labels, x[0, :, 0, 0].abs(), ignore_index=1),
        F.cross_entropy(x, labels, reduction="none"),
        F.nll_loss(x[0, :, :4, 0], labels[0, :4, 0], reduction="sum"),
    ]


def splits(x):
    return [*x.split([2, x.shape[3] - 3, 1], 3), *x.split(3, 1), *x.unbind(1), *x.chunk(2, 1)]


def assert_rewritten_matches(function, path, inputs, largest_sizes=None, gone=None):
    model = ir.load(path)
    rewrite_for_tensorrt(model, True, largest_sizes)
    assert gone not in [node.op_type for node in model.graph]
    names = [node.name for node in model.graph if node.name]
    assert len(set(names)) == len(names)
    session = stock_session(ir.to_proto(model))
    for x in inputs:
        for index, (ours, theirs) in enumerate(zip(session.run(None, {"x": x.numpy()}), function(x), strict=True)):
            tolerance = 2e-5 if theirs.is_floating_point() else 0
            np.testing.assert_allclose(ours, theirs.numpy(), tolerance, tolerance, err_msg=f"{index}", strict=True)


def thorough(*functions):
    return [pytest.param(function, marks=pytest.mark.thorough) for function in functions]


@pytest.mark.parametrize("function", [folds, few_axes, *thorough(masks, pools, resizes, scatters, integers, algebra)])
def test_at_a_fixed_size(function, onnx_path):
    x = signal(2, 4, 8, 9)
    export(Function(function), (x,), onnx_path)
    assert_rewritten_matches(function, onnx_path, [x, -x])
    require_tensorrt()
    build_engine(onnx_path, onnx_path.with_suffix(".engine"))


@pytest.mark.parametrize("function", thorough(masks, folds, pools, resizes, scatters, splits))
def test_at_dynamic_sizes(function, onnx_path):
    axes = {2: Dim("height", min=6, max=20), 3: Dim("width", min=6, max=20)}
    export(Function(function), (signal(2, 4, 8, 9),), onnx_path, dynamic_shapes=(axes,))
    assert_rewritten_matches(function, onnx_path, [signal(2, 4, 8, 9), signal(2, 4, 13, 7), signal(2, 4, 20, 16)])
    require_tensorrt()
    build_engine(onnx_path, onnx_path.with_suffix(".engine"))


@pytest.mark.thorough
def test_determinants_from_another_exporter(onnx_path):
    def function(x):
        return [torch.det(x[..., :size, :size]) for size in (1, 2, 4)]

    torch.onnx.export(Function(function).eval(), (x := signal(2, 4, 4),), onnx_path, verbose=False)
    assert "Det" in op_types(onnx_path)
    assert_rewritten_matches(function, onnx_path, [x], gone="Det")


def test_a_constant_mask_needs_no_nonzero(onnx_path):
    def function(x):
        gains = torch.arange(20000.0).sin()
        loud = gains > 0.1
        return [assigned(x, (slice(None), loud), x[:, loud] / gains[loud]), assigned(x.T, loud, x[:, 0])]

    export(Function(function), (x := signal(2, 20000),), onnx_path)
    assert "NonZero" not in op_types(onnx_path)
    assert_rewritten_matches(function, onnx_path, [x])


def test_rewrites_that_cost_nothing_are_in_the_file(onnx_path):
    def function(x):
        return [assigned(x, x > 0, (x / 2)[x > 0]), x.sum().mean()]

    export(Function(function), (x := signal(2, 5),), onnx_path)
    assert not {"NonZero", "ReduceMean"} & set(op_types(onnx_path))
    assert_rewritten_matches(function, onnx_path, [x, x.abs(), -x.abs()])


@pytest.mark.thorough
def test_a_selection_is_left_where_its_order_or_its_mask_matters(onnx_path):
    def function(x):
        high, counts = x > 0, (x * 2).long()
        return [
            assigned(x, high, x[high.flip(1)]),
            assigned(x, high, x[high].cumsum(0)),
            assigned(x, high, x[high] - x[high].sum()),
            assigned(counts, counts != 0, torch.div(7, counts[counts != 0], rounding_mode="trunc")),
        ]

    export(Function(function), (x := signal(3, 6),), onnx_path)
    assert_rewritten_matches(function, onnx_path, [x, -x])


@pytest.mark.thorough
def test_only_a_file_for_tensorrt_loses_nodes_that_the_cpu_runs_better(onnx_path):
    for native, kept in [(None, True), ("tensorrt", False)]:
        export(Function(folds), (signal(1, 1, 6, 6),), onnx_path, native=native)
        assert ("Col2Im" in op_types(onnx_path)) == kept


@needs_tensorrt
def test_bytes_as_an_input(onnx_path):
    text = """<ir_version: 10, opset_import: ["": 20]> g (uint8[2, 3] x) => (uint8[3, 2] y) {
        one = Constant<value = uint8 {200}>()  t = Transpose(x)  y = Add(t, one) }"""
    onnx.save(onnx.parser.parse_model(text), onnx_path)
    x = torch.tensor([[0, 55, 56], [255, 1, 128]], dtype=torch.uint8)
    build_engine(onnx_path, onnx_path.with_suffix(".engine"))
    onnx.shape_inference.infer_shapes_path(onnx_path)
    assert_rewritten_matches(lambda x: [x.T + 200], onnx_path, [x])


@needs_tensorrt
@pytest.mark.thorough
def test_a_kernel_for_each_item_of_a_dynamic_batch(onnx_path):
    def function(x):
        spectrum = torch.fft.rfft(x, 32) * torch.fft.rfft(x[..., :9].cos(), 32)
        return [torch.fft.irfft(spectrum, 32)[..., :28]]

    export(Function(function), (signal(3, 2, 20),), onnx_path, dynamic_shapes=({0: Dim("batch", min=1, max=5)},))
    assert "Scan" in op_types(onnx_path)
    assert_rewritten_matches(function, onnx_path, [signal(size, 2, 20) for size in (1, 2, 5)], {"batch": 5}, "Scan")
    build_engine(onnx_path, onnx_path.with_suffix(".engine"))


@needs_tensorrt
@pytest.mark.thorough
def test_a_transform_with_many_dynamic_sizes_stays_portable_in_a_wide_profile(onnx_path):
    model = Function(lambda x: torch.fft.fftshift(torch.fft.fft2(x)).abs())
    export(model, (signal(12, 10),), onnx_path, dynamic_shapes=({0: "height", 1: "width"},))
    engine = onnx_path.with_suffix(".engine")
    build_engine(onnx_path, engine, {"x": [(4, 4), (12, 10), (32, 32)]})
    assert Manifest.read(engine).plugin_layers == 1
    with pytest.warns(RuntimeWarning, match="narrow the profile"):
        build_engine(onnx_path, engine, {"x": [(4, 4), (12, 10), (512, 512)]})
    assert Manifest.read(engine).plugin_layers == 0


class Distinct(nn.Module):
    def forward(self, x):
        return x.unique().sum()


class Sorted(nn.Module):
    def forward(self, x):
        return x.sort().values


@needs_tensorrt
@pytest.mark.parametrize(("module", "reason"), [(Distinct, "Unique node"), (Sorted, "K exceeds")])
def test_a_failed_build_names_the_module_and_the_line(onnx_path, module, reason):
    export(nn.Sequential(nn.Sigmoid(), module()), (signal(1, 4000),), onnx_path)
    place = f"'1' ({module.__name__}) at {Path(__file__).name}:{inspect.getsourcelines(module.forward)[1] + 1}: "
    with pytest.raises(BlockwaveError, match=reason) as raised:
        build_engine(onnx_path, onnx_path.with_suffix(".engine"))
    assert place in str(raised.value)
    assert not any(noise in str(raised.value) for noise in ("\n", ".cpp"))
