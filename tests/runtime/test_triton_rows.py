"""The proof that the rows of a batch cannot affect each other."""

# A graph reads best on one line.
# ruff: noqa: E501

import contextlib
import random
import warnings
from dataclasses import replace

import numpy as np
import onnx
import onnx_ir as ir
import pytest
import torch
from onnx import parser
from onnx.backend.test.case.node import collect_testcases
from torch.export import Dim

from benchmarks import spectral_models
from blockwave.export import export
from blockwave.graph import single_node_model
from blockwave.models import convn
from blockwave.models.restore import trained_restore
from blockwave.runtime import load
from blockwave.runtime.triton_server.repository import add_version
from blockwave.runtime.triton_server.rows import _proof, conditions_ignore_batch, why_rows_may_mix
from blockwave.runtime.triton_server.rows._size_arithmetic import constant_tensor
from blockwave.signature import holds, read_signature
from tests import networks
from tests.runtime.random_batch_graphs import RandomGraph
from tests.support import Function, op_types, stock_session

# Every graph below may use these, and `n`, `size` and `each`: the batch's size as a vector and a scalar, and its range.
CONSTANTS = """
    int64[1] i0 = {0}, int64[1] i1 = {1}, int64[1] i2 = {2}, int64[1] back = {-1}, int64[1] end = {9999999999},
    int64[1] start = {-9999999999}, int64 zero = {0}, int64 one = {1}, float f1 = {1}, float f8 = {8}, bool yes = {1},
    float[4] w4 = {1, 2, 3, 4}, float[4, 4] w44 = {1, 2, 3, 4, 0, 1, 0, 1, 5, 4, 3, 2, 1, 0, 0, 1}
"""
PREAMBLE = "shape = Shape(x) n = Shape<end = 1>(x) size = Squeeze(n) each = Range(zero, size, one)"


def model_of(body, constants=""):
    return parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 20, "other": 1]>
        g (float[batch, 4, length] x) => (float[batch, ?, ?] y) <{CONSTANTS} {constants}> {{ {PREAMBLE} {body} }}
    """)


def obstacle(model):
    return why_rows_may_mix(ir.from_proto(model), read_signature(model), "batch")


def hostile_batches(shape):
    """The middle row is ordinary, huge, and then NaN."""
    for factor in (1, 1e12, np.nan):
        x = np.random.default_rng(0).standard_normal((3, *shape), np.float32)
        x[1] *= factor
        yield x


def rows_agree(run, shape, tolerance=1e-4):
    for x in hostile_batches(shape):
        together = run(x)
        for row in (0, 2):
            alone = run(x[row : row + 1])
            limit = tolerance * max(1, np.abs(np.nan_to_num(alone)).max())
            if together[row].shape != alone[0].shape or not np.allclose(together[row], alone[0], 0, limit, True):
                return False
    return True


def runner(model):
    session = stock_session(model)
    return lambda x: session.run(None, {"x": x})[0]


def branches(first, second):
    return f"then_branch = a () => (float[?,?,?] p) {{ p = {first} }}, else_branch = b () => (float[?,?,?] q) {{ q = {second} }}"


# What the reason must hold, and the nodes.
MIXING = {
    "floor of a log-mel": ("ReduceMax", "m = ReduceMax(x) floor = Sub(m, f8) y = Max(x, floor)"),
    "peak normalization": ("ReduceMax", "a = Abs(x) m = ReduceMax<keepdims = 0>(a) c = Clip(m, f8) y = Div(x, c)"),
    "mean over the batch": ("ReduceMean", "m = ReduceMean(x, i0) y = Sub(x, m)"),
    "division by the size": ("batch's size", "s = Cast<to = 1>(size) y = Div(x, s)"),
    "division by the count": ("batch's size", "c = Size(x) s = Cast<to = 1>(c) y = Div(x, s)"),
    "row number": ("position", "c = Cast<to = 1>(each) k = Concat<axis = 0>(n, i1, i1) r = Reshape(c, k) y = Add(x, r)"),
    "table of positions": ("position", "c = Gather(w4, each) k = Concat<axis = 0>(n, i1, i1) r = Reshape(c, k) y = Add(x, r)"),
    "flip": ("Slice", "y = Slice(x, back, start, i0, back)"),
    "roll": ("Slice", "a = Slice(x, i1, end, i0) b = Slice(x, i0, i1, i0) y = Concat<axis = 0>(a, b)"),
    "shift": ("Pad", "p = Concat<axis = 0>(i1, back) y = Pad(x, p, , i0)"),
    "shift by the size": ("batch's size", "m = Neg(n) p = Concat<axis = 0>(n, m) y = Pad(x, p, , i2)"),
    "window at the size": ("batch's size", "e = Add(n, i1) y = Slice(x, n, e, i2)"),
    "first row": ("Gather", "g = Gather(x, i0) y = Add(x, g)"),
    "transpose undone by a reshape": ("Reshape", "t = Transpose<perm = [1, 0, 2]>(x) y = Reshape(t, shape)"),
    "dynamic quantization": ("DynamicQuantizeLinear", "q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z)"),
    "batch statistics": ("training", "y, m, v = BatchNormalization<training_mode = 1>(x, w4, w4, w4, w4)"),
    "count of positives": ("NonZero", "r = Relu(x) i = NonZero(r) c = Size(i) s = Cast<to = 1>(c) y = Add(x, s)"),
    "count of values": ("Unique", "r = Round(x) u = Unique(r) c = Size(u) s = Cast<to = 1>(c) y = Add(x, s)"),
    "branch on values": ("ReduceMax", f"m = ReduceMax<keepdims = 0>(x) c = Less(m, f8) y = If<{branches('Abs(x)', 'Neg(x)')}>(c)"),
    "branch on the size": ("If", f"c = Equal(size, one) y = If<{branches('Abs(x)', 'Neg(x)')}>(c)"),
    "mixing in a branch": ("Softmax", f"l = Shape<start = 2>(x) c = Less(l, i2) y = If<{branches('Abs(x)', 'Softmax<axis = 0>(x)')}>(c)"),
    "noise": ("random", "r = RandomNormalLike(x) y = Add(x, r)"),
    "shared noise": ("random", "r = RandomUniform<shape = [1]>() y = Add(x, r)"),
    "dropout": ("random", "half = Div(f1, f8) y = Dropout(x, half, yes)"),
    "indices of maxima": ("position", "v, i = MaxPool<kernel_shape = [2]>(x) y = Cast<to = 1>(i)"),
    "attention between rows": ("MatMul", "t = Transpose<perm = [1, 0, 2]>(x) u = Transpose<perm = [1, 2, 0]>(x) s = MatMul(u, t) y = Einsum<equation = \"bcl,clm->bcm\">(x, s)"),
    "recurrence over rows": ("RNN", "w = Unsqueeze(w44, i0) t = Transpose<perm = [0, 2, 1]>(x) h = RNN<hidden_size = 4>(t, w, w) y = Squeeze(h, i1)"),
    "scan with a state": ("Scan", "last, y = Scan<num_scan_inputs = 1, body = b (float s, float[?,?] i) => (float t, float[?,?] o) { o = Add(i, s) t = Add(s, f1) }>(f1, x)"),
    "transform over rows": ("DFT", "u = Unsqueeze(x, back) f = DFT(u, , zero) y = ReduceSum<keepdims = 0>(f, back)"),
    "linear resize of a signal": ("NaN", "s = Constant<value = float[3] {1, 1, 2}>() y = Resize<mode = \"linear\">(x, , s)"),
}  # fmt: skip

INDEPENDENT = {
    "floor of each row": "a = Concat<axis = 0>(i1, i2) m = ReduceMax(x, a) floor = Sub(m, f8) y = Max(x, floor)",
    "division by the length": "l = Shape<start = 2>(x) s = Cast<to = 1>(l) y = Div(x, s)",
    "size that cancels": "c = Size(x) p = Div(c, size) s = Cast<to = 1>(p) y = Div(x, s)",
    "size by float division": "k = Concat<axis = 0>(back, i2) r = Reshape(x, k) c = Size(r) f = Cast<to = 1>(c) l = Shape<start = 2>(x) g = Cast<to = 1>(l) h = Mul(g, f8) t = Add(f, f) q = Div(t, h) b = Cast<to = 7>(q) s = Concat<axis = 0>(b, i2, back) y = Reshape(r, s)",
    "batch as an inner factor": "t = Transpose<perm = [2, 0, 1]>(x) r = Flatten<axis = 2>(t) g = Gemm(r, w44, w4) s = Shape(t) u = Reshape(g, s) y = Transpose<perm = [1, 2, 0]>(u)",
    "two batches joined and parted": "m = Neg(x) c = Concat<axis = 0>(x, m) s = Softmax(c) a, b = Split<num_outputs = 2>(s) y = Sub(a, b)",
    "each row's own channel": "m = ReduceMax<keepdims = 0>(x, i2) i = ArgMax<axis = 1>(m) e = Unsqueeze(each, i1) at = Concat<axis = 1>(e, i) g = GatherND(x, at) y = Unsqueeze(g, i1)",
    "assignment to a channel": "t = Transpose<perm = [1, 0, 2]>(x) g = Gather(t, i2) at = Unsqueeze(i0, i0) s = ScatterND(t, at, g) y = Transpose<perm = [1, 0, 2]>(s)",
    "branch on the length": f"l = Shape<start = 2>(x) c = Less(l, i2) y = If<{branches('Abs(x)', 'Softmax<axis = 1>(x)')}>(c)",
    "loop": "three = Constant<value_int = 3>() y = Loop<body = b (int64 i, bool c, float[?,?,?] s) => (bool d, float[?,?,?] t) { d = Identity(c) m = MatMul(w44, s) t = Add(m, x) }>(three, yes, x)",
    "scan over time": "h = ReduceSum<keepdims = 0>(x, i2) last, y = Scan<num_scan_inputs = 1, scan_input_axes = [2], scan_output_axes = [2], body = b (float[?,?] s, float[?,?] i) => (float[?,?] t, float[?,?] o) { t = Add(i, s) o = Neg(t) }>(h, x)",
    "pieces": "s = SplitToSequence<axis = 2>(x, one) y = SequenceAt(s, one)",
    "static quantization": "s = Div(f1, f8) q = QuantizeLinear(x, s) y = DequantizeLinear(q, s)",
    "unused statistic": "m = ReduceMax(x) y = Relu(x)",
}  # fmt: skip


@pytest.mark.parametrize("name", MIXING)
def test_rows_that_do_affect_each_other(name):
    reason, body = MIXING[name]
    assert reason in obstacle(model_of(body))
    assert not rows_agree(runner(model_of(body)), (4, 6))


@pytest.mark.parametrize("name", INDEPENDENT)
def test_rows_that_do_not(name):
    model = model_of(INDEPENDENT[name])
    assert obstacle(model) is None
    assert rows_agree(runner(model), (4, 6))


@pytest.mark.parametrize(
    ("condition", "ignores_batch"),
    [
        (["==", ["*", "batch", "length"], ["*", 4, "batch", ["//", "length", 4]]], True),
        (["==", ["%", ["*", 6, "batch", "length"], ["*", 2, "length"]], 0], True),
        (["or", [">", ["+", "length", ["%", ["*", -1, "length"], 4]], 0], ["==", "batch", 1]], True),
        (["==", ["%", ["*", "batch", "length"], 2], 0], False),
        (["<=", ["*", "batch", "length"], 20], False),
        (["not", ["==", "batch", "length"]], False),
    ],
)
def test_conditions_on_sizes(condition, ignores_batch):
    signature = replace(read_signature(model_of("y = Relu(x)")), conditions=[condition])
    verdicts = [
        {holds(condition, {"batch": batch, "length": length}) for batch in range(1, 9)} for length in range(1, 9)
    ]
    assert conditions_ignore_batch(signature, "batch") == all(len(found) == 1 for found in verdicts) == ignores_batch


def test_an_unknown_node_is_named():
    assert obstacle(model_of("[mystery] y = other.Relu(x)")).startswith("Relu node 'mystery' is of a kind")


def test_a_function_is_followed_inside():
    model = model_of("y = other.Centre(x)")
    text = '<domain: "other", opset_import: ["": 20]> Centre (a) => (b) { m = ReduceMean(a) b = Sub(a, m) }'
    model.functions.append(parser.parse_function(text))
    assert "ReduceMean" in obstacle(model)


def test_the_files_notes_on_shapes_are_not_believed():
    model = model_of("t = Transpose<perm = [1, 0, 2]>(x) s = Softmax<axis = 1>(t) y = Transpose<perm = [1, 0, 2]>(s)")
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("t", 1, ["batch", 4, "length"]))
    assert "Softmax" in obstacle(model)


def test_rows_that_fit_a_reshape_only_together():
    """At an odd length a row fails alone, and two rows share a group of 8."""
    body = "k = Constant<value_ints = [-1, 8]>() r = Reshape(x, k) s = Softmax(r) y = Reshape(s, shape)"
    assert "Reshape" in obstacle(model_of(body))


@pytest.mark.parametrize("count", [300, pytest.param(3000, marks=pytest.mark.thorough)])
def test_random_graphs_are_proved_only_if_their_rows_agree(count):
    proved = 0
    for seed in range(count):
        for model in RandomGraph(random.Random(seed), steps=1 + seed % 7).models():
            if obstacle(model) is None:
                proved += 1
                run = runner(model)
                assert all(rows_agree(run, (6, length), 1e-3) for length in (1, 3)), onnx.printer.to_text(model)
    assert proved > count / 3


@pytest.mark.parametrize("shape", [(1, 3000), (3, 500), (1, 40, 40), (3, 70, 50)], ids=str)
def test_the_native_convolution_keeps_rows_apart(onnx_path, shape):
    """The proof takes FftConv for Conv. That would be false of an FFT that packed two rows into one complex signal."""
    rank = len(shape) - 1
    weight = np.random.default_rng(0).standard_normal((shape[0], 1, *[31] * rank))
    onnx.save(single_node_model(("batch", *shape), weight, [15] * (2 * rank), shape[0]), onnx_path)
    session = load(onnx_path, "cpu")
    assert rows_agree(lambda x: session.run(x)[0], shape)


def own_kernels(x):
    return convn(x, x[..., :5, :5], "same", axes=(2, 3))


# A maker, the input's shape, its dynamic axes, and how it is written.
NETWORKS = {
    "restore": (trained_restore, (3, 40, 48), [0, 2, 3], ["blockwave", "portable"]),
    "hyena": (lambda: spectral_models.LongConv(4, 300), (4, 256), [0, 2], ["blockwave", "portable"]),
    "gfnet": (lambda: spectral_models.GlobalFilter(8, 14, 14), (14, 14, 8), [0], ["blockwave"]),
    "lama": (lambda: spectral_models.FourierUnit(3), (3, 16, 20), [0, 2, 3], ["blockwave"]),
    "fno": (lambda: spectral_models.SpectralConv(3, 4), (3, 16, 20), [0, 2, 3], ["blockwave"]),
    "wiener": (lambda: spectral_models.Wiener(5), (3, 32, 20), [0, 2, 3], ["blockwave"]),
    "fftshift": (spectral_models.CentredSpectrum, (1, 16, 20), [0, 2, 3], ["blockwave"]),
    "stft": (lambda: spectral_models.StftMask(64, 16), (800,), [0, 1], ["blockwave"]),
    "replknet": (lambda: spectral_models.LargeKernelBlock(8), (8, 32, 32), [0, 2, 3], ["blockwave", "portable"]),
    "own kernels": (lambda: Function(own_kernels), (2, 20, 20), [0], ["blockwave", "portable"]),
    "unet": (networks.UNet, (3, 32, 32), [0, 2, 3], ["blockwave", "dynamo", "torchscript"]),
    "vit": (networks.VisionTransformer, (3, 16, 16), [0], ["blockwave", "dynamo", "torchscript"]),
    "text": (networks.TextTransformer, (7,), [0, 1], ["blockwave", "dynamo"]),
    "swin": (networks.WindowAttention, (8, 12, 8), [0], ["blockwave", "dynamo", "torchscript"]),
    "rnn": (networks.Recurrent, (7, 4), [0], ["blockwave", "dynamo", "torchscript"]),
}
QUICK = [("restore", "portable"), ("lama", "blockwave"), ("text", "dynamo"), ("own kernels", "blockwave")]


def write_network(model, x, axes, writer, path):
    names = {axis: f"axis_{axis}" for axis in axes}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if writer == "dynamo":
            torch.onnx.export(model, (x,), path, dynamic_shapes=(names,), verbose=False)
        elif writer == "torchscript":
            torch.onnx.export(model, (x,), path, dynamo=False, input_names=["x"], dynamic_axes={"x": names})
        else:
            dynamic = {axis: Dim.DYNAMIC(max=x.shape[axis] + 30) for axis in axes}
            export(model, (x,), path, (dynamic,), portable=writer == "portable")


@pytest.mark.parametrize(
    ("name", "writer"),
    [
        pytest.param(
            name, writer, marks=[] if (name, writer) in QUICK or writer == "torchscript" else [pytest.mark.thorough]
        )
        for name, (*_, writers) in NETWORKS.items()
        for writer in writers
    ],
)
def test_ordinary_networks_are_batched(onnx_path, tmp_path, name, writer):
    make, shape, axes, _ = NETWORKS[name]
    x = torch.randint(1, 10, (2, *shape)) if name == "text" else torch.randn(2, *shape)
    write_network(make().eval(), x, axes, writer, onnx_path)
    version = add_version(onnx_path, tmp_path / "repository")
    assert version.config.max_batch_size > 1, version.notes
    assert ("Scan" in op_types(onnx_path)) == (name == "own kernels")
    if x.is_floating_point():
        session = load(onnx_path, "cpu")
        assert rows_agree(lambda x: session.run(x)[0], shape)


@pytest.mark.thorough
def test_the_shapes_that_the_proof_works_out_are_those_of_the_onnx_standard():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    wrong, compared = [], 0
    for case in cases:
        (inputs, outputs), model = case.data_sets[0], ir.from_proto(case.model)
        if not all(isinstance(array, np.ndarray | np.generic) for array in (*inputs, *outputs)):
            continue
        pairs = zip(model.graph.inputs, inputs, strict=True)
        given = {value: constant_tensor(ir.Tensor(np.asarray(array))) for value, array in pairs}
        with contextlib.suppress(_proof._ObstacleError):
            results = _proof._follow_graph(model.graph, given, model.opset_imports.get("", 0), [])
            for result, array in zip(results, outputs, strict=True):
                compared += 1
                known = [(size.constant, real) for size, real in zip(result.shape, array.shape, strict=False)]
                if result.elements is not None:
                    known += [
                        (size.constant, real) for size, real in zip(result.elements.flat, array.flat, strict=False)
                    ]
                if result.rank != array.ndim or any(found not in (None, real) for found, real in known):
                    wrong.append(case.name)
    assert wrong == []
    assert compared > 1000
