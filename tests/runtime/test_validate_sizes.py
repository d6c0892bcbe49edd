"""The sizes that validation tries. The file doubles its input, and the model departs from that at some sizes."""

import onnx
import pytest
import torch

from blockwave.runtime import validate
from blockwave.signature import Axis, write_metadata
from tests.support import Function

X = torch.randn(2, 1000, generator=torch.Generator().manual_seed(0))
AXES = {"b": Axis(1, 8), "n": Axis(2)}


def write_doubling(path, kept=(), dropped=()):
    text = '<ir_version: 10, opset_import: ["": 18]> g (float[b,n] x) => (float[b,n] y) {y = Add(x, x)}'
    model = onnx.parser.parse_model(text)
    write_metadata(model, AXES, list(kept), [], dropped)
    onnx.save(model, path)


@pytest.mark.parametrize(
    ("dropped", "departs"),
    [
        ([["!=", ["%", "n", 777], 0]], lambda b, n: n % 777 == 0),
        ([["!=", ["//", "n", 4], 1]], lambda b, n: n // 4 == 1),
        ([["!=", "n", 50_000]], lambda b, n: n == 50_000),
        ([["!=", ["*", "b", "n"], 2468]], lambda b, n: b * n == 2468),
        ([["or", ["!=", "b", 5], ["<=", "n", 70_000]]], lambda b, n: b == 5 and n > 70_000),
        ([], lambda b, n: b == 1 and n > 1500),
        ([], lambda b, n: n % 1024 == 0),
    ],
)
def test_size_at_which_the_model_departs_is_found(onnx_path, dropped, departs):
    write_doubling(onnx_path, dropped=dropped)
    report = validate(Function(lambda x: x * (3 if departs(*x.shape) else 2)), onnx_path, (X,))
    assert report.failures
    assert all(departs(*check.shapes[0]) for check in report.failures)


@pytest.mark.parametrize(
    ("kept", "lengths"),
    [
        (["!=", ["//", "n", 100], 12], {1199, 1300}),
        (["<", ["*", "n", "b"], 9000], {4499}),
        (["==", ["%", ["//", "n", 8], 25], 0], {807, 1007, 1200}),
    ],
)
def test_nearest_legal_sizes_beside_a_kept_condition_are_tried(onnx_path, kept, lengths):
    write_doubling(onnx_path, kept=[kept])
    report = validate(Function(lambda x: x * 2), onnx_path, (X,))
    assert (report.passed, report.skipped) == (True, ())
    assert {check.shapes[0][1] for check in report.checks} >= lengths


def test_condition_that_turns_at_too_large_a_size_is_reported(onnx_path):
    write_doubling(onnx_path, dropped=[["<", "n", 10**8]])
    assert f"skipped (2, {10**8})" in str(validate(Function(lambda x: x * 2), onnx_path, (X,)))
