import collections

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blockwave.graph import single_node_model
from blockwave.plugins.portable import lower_operators
from blockwave.plugins.portable.conv import _nodes, _planner
from blockwave.runtime import build_engine
from tests.plugins.conformance import Conformance, assert_is_conv, normal, problems
from tests.plugins.onnx_convolver import onnx_convolver
from tests.reference import assert_close, direct_conv
from tests.support import needs_tensorrt, run_python, stock_session


def portable(model):
    graph = ir.from_proto(model)
    lower_operators(graph, {"n": 2, "h": 50, "w": 50, "k": 30})
    return ir.to_proto(graph)


def counts(model):
    return collections.Counter(node.op_type for node in model.graph.node)


@pytest.fixture
def always_transform(monkeypatch):
    """Small problems would all become Conv."""
    monkeypatch.setattr(_planner, "_CLEAR_GAIN", 0)
    _planner._choose.cache_clear()
    yield
    _planner._choose.cache_clear()


class TestPortable(Conformance):
    examples = 25

    @pytest.fixture
    def convolver(self, always_transform):
        return onnx_convolver(rewrite=portable)


@given(problems(), st.booleans(), st.booleans(), st.data())
def test_every_candidate_plan_is_right(problem, constant, dynamic, data):
    x_shape, w_shape, pads, group = problem

    def any_plan(problem, constant):
        axes = tuple(data.draw(st.sampled_from(list(_planner._options(extent)))) for extent in problem.extents)
        plan = _planner.Plan(axes, data.draw(st.booleans()))
        return plan if any(axes) and _planner.price_of(problem, constant, plan) < np.inf else None

    x, w = normal(x_shape), normal(w_shape, 1)
    declared = ("n", x_shape[1], *"hwd"[: x.ndim - 2]) if dynamic else x_shape
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_nodes, "choose_plan", any_plan)
        run = onnx_convolver(rewrite=portable)(declared, w, pads, group, np.float32, constant)
    assert_is_conv(run(x, w), x, w, pads, group)


def test_kernel_of_dynamic_size():
    session = stock_session(portable(single_node_model(("n", 2, "w"), (4, 1, "k"), [3, 40], 2)))
    for size, taps in [(50, 30), (1, 1), (2000, 777), (9, 50)]:
        x, w = normal((2, 2, size)), normal((4, 1, taps))
        assert_close(session.run(None, {"x": x, "w": w})[0], direct_conv(x, w, [3, 40], 2))


@pytest.mark.parametrize(
    ("x", "w", "group"),
    [
        ((1, 8, 4096), (8, 1, 4096), 8),
        (("n", 4, "h", "w"), (4, 4, 41, 41), 1),
        (("n", 4, "h", "w", "d"), (8, 2, 9, 9, 9), 2),
    ],
)
def test_only_plain_nodes_of_up_to_eight_axes(x, w, group):
    model = portable(single_node_model(x, normal(w), [w[-1] // 2] * (2 * len(x) - 4), group))
    onnx.checker.check_model(model, full_check=True)
    assert counts(model)["MatMul"] >= 2
    assert not {"DFT", "Conv", "FftConv"} & set(counts(model))
    assert not model.functions
    assert [opset.domain for opset in model.opset_import] == [""]
    values = onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True).graph.value_info
    assert 3 <= max(len(value.type.tensor_type.shape.dim) for value in values) <= 8


def test_small_kernel_becomes_conv():
    x, w = normal((1, 8, 64, 64)), normal((8, 1, 3, 3))
    model = portable(single_node_model(x.shape, w, [1] * 4, 8))
    assert counts(model) == {"Conv": 1}
    assert_close(stock_session(model).run(None, {"x": x})[0], direct_conv(x, w, [1] * 4, 8))


def test_layers_share_their_matrices():
    def two_layers(count):
        model = single_node_model((1, 1, 200, 200), normal((1, 1, 41, 41)), [20] * 4, 1)
        if count == 2:
            model.graph.initializer.append(onnx.numpy_helper.from_array(normal((1, 1, 41, 41), 1), "v"))
            second = model.graph.node.add()
            second.CopyFrom(model.graph.node[0])
            model.graph.node[0].output[0] = second.input[0] = "between"
            second.input[1], second.name = "v", "second"
        return portable(model)

    one, two = two_layers(1), two_layers(2)
    assert counts(two)["MatMul"] == 2 * counts(one)["MatMul"]
    assert len(two.graph.initializer) == len(one.graph.initializer) + 1  # the second spectrum


@needs_tensorrt
@pytest.mark.parametrize(("w", "dtype"), [(normal((4, 1, 41, 41)), np.float16), ((4, 4, 21, 21), np.float32)])
def test_engine_builds_with_no_plugin_registered(onnx_path, always_transform, w, dtype):
    onnx.save(
        portable(single_node_model(("n", 4, "h", "w"), w, [20] * 4, 4 if dtype == np.float16 else 1, dtype)), onnx_path
    )
    code = """
import sys
from blockwave.runtime import build_engine
build_engine(sys.argv[1], sys.argv[2], {"x": [(1, 4, 8, 8), (2, 4, 50, 50), (4, 4, 300, 200)]})
print(sorted({"torch", "blockwave.plugins.tensorrt._plugin"} & set(sys.modules)))
"""
    assert run_python(code, onnx_path, onnx_path.with_suffix(".engine")).strip() == "[]"
    assert '"implementation": "portable"' in onnx_path.with_suffix(".engine.json").read_text()


@needs_tensorrt
def test_engine_builds_for_a_kernel_of_dynamic_size(onnx_path):
    onnx.save(portable(single_node_model((1, 2, "w"), (2, 1, "k"), [40, 40], 2)), onnx_path)
    shapes = {"x": [(1, 2, 9), (1, 2, 50), (1, 2, 900)], "w": [(2, 1, 3), (2, 1, 30), (2, 1, 80)]}
    build_engine(onnx_path, onnx_path.with_suffix(".engine"), shapes)
    assert onnx_path.with_suffix(".engine").stat().st_size > 0
