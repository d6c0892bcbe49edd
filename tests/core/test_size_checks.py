"""The graph's own check of a condition agrees with Python's at every size."""

import itertools
import math

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from blockwave.graph.editing import add_size_checks, remove_size_checks
from blockwave.runtime import build_engine
from blockwave.signature import describe_condition, holds
from tests.support import needs_tensorrt, stock_session

# Each holds where n is 6 and k is 7.
CONDITIONS = {
    "n % 4 != 0": ["!=", ["%", "n", 4], 0],
    "(n - 9) // 4 == -1 or not(k < 3)": ["or", ["==", ["//", ["+", -9, "n"], 4], -1], ["not", ["<", "k", 3]]],
    "(n - 9) // 4 >= -1 and (n - 9) % 4 > 0": [
        "and",
        [">=", ["//", ["+", -9, "n"], 4], -1],
        [">", ["%", ["+", -9, "n"], 4], 0],
    ],
    "k % max(n - 3, 2) <= min(1, abs(n - 5))": [
        "<=",
        ["%", "k", ["max", ["+", -3, "n"], 2]],
        ["min", 1, ["abs", ["+", -5, "n"]]],
    ],
    "n ** 2 < 6 * k": ["<", ["**", "n", 2], ["*", 6, "k"]],
    "trunc(0.7 * n) % 2 == 0": ["==", ["%", ["trunc", ["*", 0.7, "n"]], 2], 0],
    "ceil(k / 3) == round(n / 2)": ["==", ["ceil", ["/", "k", 3]], ["round", ["/", "n", 2]]],
    "floor(sqrt(n)) != 3": ["!=", ["floor", ["sqrt", "n"]], 3],
    "2 ** ceil(log2(n)) > k": [">", ["**", 2, ["ceil", ["log2", "n"]]], "k"],
    "(n / k) % 1 > 0.5": [">", ["%", ["/", "n", "k"], 1], 0.5],
}


def checked(conditions, second="k"):
    text = f"""<ir_version: 10, opset_import: ["": 20]>
        g (float[2, n] x, float[{second}] w) => (float[2, n] y, float[{second}] v) {{ y = Relu(x) v = Relu(w) }}"""
    model = ir.from_proto(onnx.parser.parse_model(text))
    add_size_checks(model, conditions)
    return model


def runs(session, n, k):
    try:
        y, _ = session.run(None, {"x": np.ones((2, n), np.float32), "w": np.ones(k, np.float32)})
    except Exception as error:
        if "exported only for sizes where" not in str(error):
            raise
        return False
    return y.shape == (2, n)


@pytest.mark.parametrize("text", CONDITIONS)
def test_stock_onnx_runtime_fails_exactly_where_python_says_no(text):
    assert describe_condition(CONDITIONS[text]) == text
    model = ir.to_proto(checked([CONDITIONS[text]]))
    onnx.checker.check_model(model, full_check=True)
    # In float32, 0.7 * 90 would be 63, and not just under it.
    session, sizes = stock_session(model), list(itertools.product([*range(1, 18), 32, 90], range(1, 10)))
    expected = [bool(eval(text, vars(math) | {"n": n, "k": k})) for n, k in sizes]
    assert set(expected) == {False, True}
    assert [runs(session, *size) for size in sizes] == expected


def test_axes_of_one_name_must_be_equal():
    session = stock_session(ir.to_proto(checked([], second="n")))
    assert [runs(session, 3, k) for k in (1, 3)] == [False, True]


def test_nothing_is_added_where_there_is_nothing_to_check():
    assert len(checked([]).graph) == 2


def test_checks_can_be_removed():
    remove_size_checks(model := checked(list(CONDITIONS.values())))
    assert [node.op_type for node in model.graph] == ["Relu", "Relu"]


@needs_tensorrt
@pytest.mark.parametrize("text", CONDITIONS)
def test_tensorrt_builds_the_check(onnx_path, text):
    ir.save(checked([CONDITIONS[text]]), onnx_path)
    build_engine(onnx_path, onnx_path.with_suffix(".engine"), {"x": [(2, 6), (2, 6), (2, 7)], "w": [(7,), (7,), (8,)]})
    assert b"blockwave size check" in onnx_path.with_suffix(".engine").read_bytes()


@needs_tensorrt
@pytest.mark.parametrize("rounding", ["ceil", "floor"])
def test_a_power_of_two_is_checked_in_integers(onnx_path, rounding):
    size = ["/", ["/", "n", 2.0**-37], 2.0**37]
    condition = [">=", ["trunc", ["**", 2.0, [rounding, ["log2", size]]]], "k"]
    ir.save(checked([condition]), onnx_path)
    session = stock_session(onnx_path)
    for n, k in itertools.product([1, 2, 3, 7, 8, 9], [1, 2, 4, 5, 8, 9, 16, 17]):
        assert runs(session, n, k) == holds(condition, {"n": n, "k": k})
    shapes = {"x": [(2, 4), (2, 9), (2, 70)], "w": [(2,), (7,), (50,)]}
    build_engine(onnx_path, onnx_path.with_suffix(".engine"), shapes)
