import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim

from blockwave.export import export
from blockwave.models import FFTConv2d, SpaceToDepth, convn
from blockwave.runtime import load, validate
from tests.support import Function

X = torch.randn(3, 2, 16, 20, generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module", params=["float32", "float16"])
def exported(request, tmp_path_factory):
    torch.manual_seed(0)
    model = nn.Sequential(FFTConv2d(2, 2, 7, padding=3), SpaceToDepth(2))
    path = tmp_path_factory.mktemp("validate") / "model.onnx"
    export(model, (X,), path, ({0: Dim("n", max=6), 2: Dim("h", max=40), 3: Dim.DYNAMIC},), request.param)
    return model, load(path)


def test_passes_at_the_bounds_and_between(exported):
    report = validate(*exported, (X,))
    assert report.passed
    assert report
    shapes = np.array([check.shapes[0] for check in report.checks])
    assert set(shapes[:, 0]) >= {1, 3, 4, 6}
    assert set(shapes[:, 2]) >= {2, 16, 18, 40}
    assert shapes[:, 3].max() > 22


def change_weight(model):
    changed = copy.deepcopy(model)
    changed[0].weight.data[0, 0, 0, 0] += 0.03
    return changed


def one_element(y):
    y.view(-1)[5] += 0.1
    return y


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda m: nn.Sequential(Function(lambda x: x.roll(1, -1)), m), "over the tolerance"),
        (lambda m: nn.Sequential(m[0], SpaceToDepth(2, "dcr")), "over the tolerance"),
        (change_weight, "over the tolerance"),
        (lambda m: nn.Sequential(m, Function(one_element)), r"over the tolerance|element \(0, 0, 0, 5\)"),
        (lambda m: nn.Sequential(m, Function(lambda y: y[..., 1:])), r"shape \(3, 8, 8, 10\), but PyTorch gives"),
        (lambda m: nn.Sequential(m, Function(lambda y: y.int())), "PyTorch gives int32"),
        (lambda m: nn.Sequential(m, Function(lambda y: (y, y))), "1 outputs, but PyTorch gives 2"),
        (lambda m: nn.Sequential(m, Function(lambda y: y / 0)), "Inf in rows 0, 1, 2 that only PyTorch has"),
    ],
    ids=["shift", "channel order", "weight", "element", "shape", "dtype", "count", "inf"],
)
def test_fails_on(exported, spoil, message):
    report = validate(spoil(exported[0]), exported[1], (X,))
    assert not report.passed
    assert not report
    assert pytest.RaisesExc(match=message).matches(Exception(report.checks[0].problem))


def test_fault_at_another_size_only(exported):
    model = nn.Sequential(exported[0], Function(lambda y: y if len(y) < 6 else -y))
    report = validate(model, exported[1], (X,))
    assert {check.shapes[0][0] for check in report.failures} == {6}


def test_nan_is_named_by_row(exported):
    x = X.clone()
    x[1, 0, 3, 3] = torch.nan
    (failure,) = validate(*exported, (x,)).failures
    assert "NaN in row 1; PyTorch has" in failure.problem
    assert "input 'input' has 1 NaN or Inf in row 1" in failure.problem


def test_float16_overflow(onnx_path):
    model = Function(lambda x: (x * 1e3).square())
    export(model, (X / 100,), onnx_path, dtype="float16")
    mild = validate(model, onnx_path, (X / 100,))
    assert mild.passed, mild
    assert "Inf in rows 0, 1, 2 that only this back end has" in str(validate(model, onnx_path, (X,)))


def test_tolerance_allows_for_a_result_that_cancels(onnx_path):
    def high_pass(scale):
        return Function(lambda x, k: convn(x, k, "valid"), k=scale * torch.tensor([1.0, -2.0, 1.0]))

    x = 100 + torch.linspace(0, 1, 500).square()
    export(high_pass(1), (x,), onnx_path)
    assert validate(high_pass(1), onnx_path, (x,)).passed
    assert not validate(high_pass(1), onnx_path, (x,), tolerance=2e-5).passed
    assert not validate(nn.Sequential(high_pass(1), Function(lambda y: y + 0.01)), onnx_path, (x,)).passed


def test_zeros_as_the_example_do_not_hide_a_fault(onnx_path):
    export(Function(lambda x: 2 * x), (torch.zeros(9),), onnx_path)
    assert not validate(Function(lambda x: 3 * x), onnx_path, (torch.zeros(9),)).passed


def test_bound_too_large_to_try_is_reported(onnx_path):
    model = Function(torch.sin)
    export(model, (torch.randn(5),), onnx_path, ({0: Dim("n", max=2**30)},))
    report = validate(model, onnx_path, (torch.randn(5),))
    assert report.passed
    assert f"skipped ({2**30})" in str(report)


def test_lost_epsilon_is_found(onnx_path):
    export(Function(lambda x: x.abs().log()), (X,), onnx_path)
    on_silence, on_zeros = validate(Function(lambda x: (x.abs() + 1e-20).log()), onnx_path, (X,)).failures
    assert "silent stretches" in str(on_silence)
    assert "on inputs of zeros: NaN or Inf" in str(on_zeros)
