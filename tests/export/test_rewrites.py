"""Each ONNX rewrite keeps every bit, on graphs that it changes and on near misses that it must leave.

The reference is the graph as written, in ONNX Runtime with its own optimizer off.
"""

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import pytest
from onnx_ir.passes import common
from onnxscript import rewriter
from onnxscript.optimizer import _constant_folding

from blockwave.export.onnx_passes import _data_movement, _simplify

X = np.array([0.0, -0.0, np.inf, -np.inf, 1e30, -1e-30, 1, 1, -2.5, 3, 7, -7], np.float32).reshape(2, 3, 2)
IMAGE = np.arange(-6, 6, dtype=np.float32).reshape(1, 2, 6)
NORM = "float[2] g = {2, -1}, float[2] s = {1, 0}, float[2] m = {4, -2}, float[2] v = {3.75, 0}"
WEIGHT = "float[2,2,1] w = {1, -2, 3, 0}"
ROWS = "int64[2,1] rows = {0, 1}"


def ints(**lists):
    return ", ".join(f"int64[{len(v)}] {name} = {{{', '.join(map(str, v))}}}" for name, v in lists.items())


# Name: initializers, then the nodes that make y. They may read x, its copy n with a dynamic first axis, and image.
GRAPHS = {
    "casts": ("", "a = Cast<to=1>(x) b = Cast<to=10>(a) y = CastLike(b, x)"),
    "expands": (ints(same=[2, 3, 2], more=[2, 1, 1, 1]), "a = Expand(x, same) y = Expand(a, more)"),
    "transposes": ("", "a = Transpose<perm=[0,1,2]>(x) b = Transpose<perm=[1,2,0]>(a) y = Transpose<perm=[0,2,1]>(b)"),
    "filled, cast": (
        "",
        "s = Shape(n) a = ConstantOfShape<value=float[1]{-2.7}>(s) b = Cast<to=7>(a) y = Cast<to=1>(b)",
    ),
    "whole slice": (ints(a=[0], b=[99], axis=[-2], one=[1]), "y = Slice(x, a, b, axis, one)"),
    "all but the last": (ints(a=[0], b=[-1], one=[1]), "y = Slice(x, a, b, one, one)"),
    "strided slice": (ints(a=[0], b=[2**63 - 1], two=[2]), "y = Slice(x, a, b, two, two)"),
    "slice of a dynamic axis": (ints(a=[0], one=[1]), "y = Slice(n, a, one, a, one)"),
    "rows replaced": (ROWS, "a = Neg(x) y = ScatterND(x, rows, a)"),
    "rows added": (ROWS, 'y = ScatterND<reduction="add">(x, rows, x)'),
    "rows multiplied": (ROWS, 'y = ScatterND<reduction="mul">(x, rows, x)'),
    "rows swapped": ("int64[2,1] rows = {1, 0}", "y = ScatterND(x, rows, x)"),
    "some rows of a dynamic axis": (
        "int64[1,1] rows = {0}, " + ints(i=[1]),
        "a = Gather(x, i) y = ScatterND(n, rows, a)",
    ),
    "reshapes": (ints(a=[3, 4], b=[0, 2, 2]), "c = Reshape(n, a) y = Reshape(c, b)"),
    "empty reshapes": (
        ints(zero=[0], a=[0, 6], b=[4, 0]),
        "e = Slice(x, zero, zero) c = Reshape<allowzero=1>(e, a) y = Reshape<allowzero=1>(c, b)",
    ),
    "size as a number": (ints(a=[-1]), "s = Shape<end=1>(n) b = Squeeze(s) c = Reshape(b, a) y = Cast<to=1>(c)"),
    "unsqueezes": (ints(a=[2], b=[0], c=[-1]), "d = Unsqueeze(x, a) e = Unsqueeze(d, b) y = Unsqueeze(e, c)"),
    "normalized": (f"{WEIGHT}, {NORM}", "a = Conv(image, w) y = BatchNormalization<epsilon=0.25>(a, g, s, m, v)"),
    "normalized, transposed": (
        f"float[2,1,1] w = {{3, -2}}, {NORM}",
        "a = ConvTranspose<group=2>(image, w) y = BatchNormalization<epsilon=0.25>(a, g, s, m, v)",
    ),
    "normalized and used": (
        f"{WEIGHT}, {NORM}",
        "a = Conv(image, w) b = BatchNormalization<epsilon=0.25>(a, g, s, m, v) y = Add(a, b)",
    ),
    "normalized, weight shared": (
        f"{WEIGHT}, {NORM}",
        "a = Conv(image, w) b = BatchNormalization<epsilon=0.25>(a, g, s, m, v) y = Conv(b, w)",
    ),
    "zero bias": (f"{WEIGHT}, float[2] b = {{0, 0}}", "y = Conv(image, w, b)"),
    "tiny bias": (f"{WEIGHT}, float[2] b = {{0, 1e-30}}", "a = Sub(image, image) y = Conv(a, w, b)"),
    "tiny addend": ("float eps = {1e-12}, float almost = {1.0000001}", "a = Add(x, eps) y = Mul(a, almost)"),
    "zeros of both signs": (
        "float a = {0.0}, float b = {-0.0}",
        "c = Mul(image, a) d = Mul(image, b) e = Constant<value_float=0.0>() f = Constant<value_float=-0.0>() "
        "g = Mul(image, e) h = Mul(image, f) y = Concat<axis=0>(c, d, g, h)",
    ),
    "filled with both zeros": (
        "",
        "s = Shape(n) a = ConstantOfShape<value=float[1]{0.0}>(s) b = ConstantOfShape<value=float[1]{-0.0}>(s) "
        "y = Concat<axis=0>(a, b)",
    ),
    "distance of a size": (ints(k=[-5]), "s = Shape<end=1>(n) a = Add(s, k) b = Abs(a) y = Cast<to=1>(b)"),
    "sizes": (
        ints(i=[-1, 0], one=[1]),
        "s = Shape(n) a = Gather<axis=0>(s, i) b = Size(x) c = Reshape(b, one) "
        "d = Concat<axis=0>(a, c) y = Cast<to=1>(d)",
    ),
    "empty parts": (ints(zero=[0]), "e = Slice(x, zero, zero) a = Concat<axis=0>(e, x, e) y = Concat<axis=0>(a, n)"),
    "uneven split": (
        "int64 two = {2}, int64 last = {-1}",
        "s = SplitToSequence<axis=-2>(x, two) a = SequenceAt(s, last) q = SequenceConstruct(a, a) "
        "y = ConcatFromSequence<axis=-1, new_axis=1>(q)",
    ),
    "dropout at rest": ("float p = {0.5}, bool training = {0}", "a = Dropout(x, p, training) y = Identity(a)"),
    "fixed branch": (
        "bool no = {0}",
        "y = If<then_branch = t() => (float[2,3,2] a) {a = Abs(x)}, "
        "else_branch = e() => (float[2,3,2] b) {b = Neg(x)}>(no)",
    ),
    "integer quotient": (ints(a=[-7, 7, -(2**40) - 1], b=[2, -2, 1]), "q = Div(a, b) r = Mod(q, b) y = Cast<to=1>(r)"),
    "moved stack": (
        ints(last=[-1]),
        "m = Neg(x) a = Unsqueeze(x, last) b = Unsqueeze(m, last) c = Concat<axis=-1>(a, b, a) "
        "y = Transpose<perm=[0,3,1,2]>(c)",
    ),
    "stack, shuffled": (ints(at=[1]), "a = Unsqueeze(x, at) c = Concat<axis=1>(a, a) y = Transpose<perm=[3,1,2,0]>(c)"),
    "join along another axis": (
        ints(at=[1]),
        "a = Unsqueeze(x, at) c = Concat<axis=0>(a, a) y = Transpose<perm=[1,2,3,0]>(c)",
    ),
    "moved selection": ("int64 i = {-1}", "a = Transpose<perm=[1,2,0]>(x) y = Gather<axis=-1>(a, i)"),
    "selection, shuffled": ("int64 i = {1}", "a = Transpose<perm=[2,1,0]>(x) y = Gather<axis=1>(a, i)"),
    "selection of several": (ints(i=[1, 1]), "a = Transpose<perm=[1,2,0]>(x) y = Gather<axis=2>(a, i)"),
    "idle reshapes": (ints(at=[1]), "m = Neg(x) a = Unsqueeze(m, at) b = Squeeze(a, at) y = Neg(b)"),
    "same shape, moved": (ints(s=[2, 3, 2]), "a = Transpose<perm=[0,2,1]>(x) y = Reshape(a, s)"),
}


def parsed(name):
    initializers, nodes = GRAPHS[name]
    text = f"""<ir_version: 10, opset_import: ["": 20]>
        g (float[2,3,2] x, float[N,3,2] n, float[1,2,6] image) => (y) <{initializers}> {{ {nodes} }}"""
    return onnx.shape_inference.infer_shapes(onnx.parser.parse_model(text))


def result_of(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL, 4
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    (y,) = session.run(None, {one.name: array for one, array in zip(model.graph.input, (X, -X, IMAGE), strict=True)})
    return y


def optimize(model):
    _simplify.simplify(model)
    _data_movement.remove_data_movement(model)
    common.RemoveUnusedNodesPass()(model)
    common.OutputFixPass()(model)


@pytest.mark.parametrize("name", GRAPHS)
def test_result_keeps_every_bit(name):
    wanted, model = result_of(parsed(name)), ir.from_proto(parsed(name))
    optimize(model)
    found = result_of(ir.to_proto(model))
    np.testing.assert_array_equal(found, wanted, strict=True)
    assert (np.signbit(found) == np.signbit(wanted)).all()


@pytest.mark.parametrize("rule", [*_simplify._EXACT_RULES, _simplify.integer_abs_rule])
def test_each_rule_applies_to_some_graph(rule):
    rule_set = rewriter.pattern.RewriteRuleSet([rule])
    assert any(rule_set.apply_to_model(ir.from_proto(parsed(name))) for name in GRAPHS)


def test_each_partial_evaluator_meets_some_graph():
    written = {node.op_type for name in GRAPHS for node in parsed(name).graph.node}
    assert {op_type for _, op_type in _constant_folding.registry.op_evaluators} - written == set()


def test_each_data_movement_pattern_matches_some_graph():
    patterns = [value for value in vars(_data_movement).values() if hasattr(value, "match")]
    nodes = [node for name in GRAPHS for node in ir.from_proto(parsed(name)).graph]
    assert [any(map(pattern.match, nodes)) for pattern in patterns] == [True] * max(len(patterns), 2)


def test_idle_reshapes_are_skipped():
    optimize(model := ir.from_proto(parsed("idle reshapes")))
    assert [node.op_type for node in model.graph] == ["Neg", "Neg"]


def test_random_nodes_are_neither_merged_nor_folded():
    model = ir.from_onnx_text("""<ir_version: 10, opset_import: ["": 20]>
        g () => (float[2] y) <float[2] p = {0.5, 0.5}, float half = {0.5}, bool training = {1}> {
            a = RandomUniformLike(p) b = RandomUniformLike(p) c = Dropout(p, half, training)
            d = Dropout(p, half, training) e = Bernoulli(p) y = Sum(a, b, c, d, e)
        }""")
    optimize(model)
    assert len(model.graph) == 6
