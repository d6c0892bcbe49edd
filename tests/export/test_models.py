"""Models as people write them."""

import collections
import copy
import dataclasses

import pytest
import torch
from torch import nn

from blockwave import InputError
from blockwave.export import export
from blockwave.models import FFTConv2d
from blockwave.runtime import load, validate
from tests.reference import assert_close
from tests.support import Binary, Function


def test_model_in_training_mode_exports_for_inference_and_is_left_alone(onnx_path):
    model = nn.Sequential(FFTConv2d(2, 2, 3), nn.BatchNorm2d(2), nn.Dropout(), nn.Dropout().eval())
    before, x = copy.deepcopy(model), torch.randn(2, 2, 8, 8)
    export(model, (x,), onnx_path, dtype=torch.float16)
    assert validate(model, onnx_path, (x,)).passed
    assert [m.training for m in model.modules()] == [True, True, True, True, False]
    torch.testing.assert_close(model.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert_close(load(onnx_path).run(x)[0], before.eval()(x), 2e-3)


@dataclasses.dataclass(frozen=True)
class Result:
    logits: torch.Tensor
    rest: dict


class Nested(nn.Module):
    def forward(self, pair, scale, mode="add", *more):
        total = pair.left + pair.right * scale if mode == "add" else pair.left
        return Result(total, {"count": len(more), "none": None, "same": more[0], "pair_left": total > 0})


def test_nested_and_non_tensor_values(onnx_path):
    pair = collections.namedtuple("Pair", "left right")(torch.randn(3), torch.randn(3))
    arguments = (pair, 2.0, "add", torch.arange(2))
    export(Nested(), arguments, onnx_path)
    session = load(onnx_path)
    assert [spec.name for spec in session.inputs] == ["pair_left", "pair_right", "more"]
    assert [spec.name for spec in session.outputs] == ["logits", "rest_count", "rest_same", "rest_pair_left"]
    assert validate(Nested(), session, arguments).passed


def test_one_tensor_passed_twice_makes_two_inputs(onnx_path):
    x = torch.ones(3)
    export(Binary(lambda x, k: x.mul_(2) - k), (x, x), onnx_path)
    assert x.tolist() == [1, 1, 1]
    assert load(onnx_path).run(x, 5 * x)[0].tolist() == [-3, -3, -3]


def test_float64_is_refused_by_name_unless_cast(onnx_path):
    model, x = FFTConv2d(1, 1, 3, dtype=torch.float64), torch.randn(1, 1, 8, 8, dtype=torch.float64)
    with pytest.raises(InputError, match="input 'input' is float64"):
        export(model, (x,), onnx_path)
    export(model, (x,), onnx_path, dtype=torch.float32)
    assert validate(model, onnx_path, (x,)).passed


def test_cast_reaches_plain_attributes_and_weight_norm(onnx_path):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = torch.randn(3, 3)
            self.linear = nn.utils.parametrizations.weight_norm(nn.Linear(3, 2))

        def forward(self, x):
            return self.linear(x @ self.table)

    model, x = Model(), torch.randn(20, 3)
    export(model, (x,), onnx_path, dtype="float16")
    assert model.table.dtype == torch.float32
    assert validate(model, onnx_path, (x,)).passed


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Function(lambda x: x if x.sum() > 0 else -x), r"at .*test_models.py:\d+: .*branches on the values"),
        (Function(lambda x: x.double() * 2), r"at .*support.py:\d+ is float64"),
        (Function(lambda x, state: x + state.add_(1), state=torch.zeros(3)), "changes its own 'state'"),
        (Function(lambda x: (x, "text")), "returns a str"),
        (Function(lambda x: torch.special.airy_ai(x)), "airy_ai"),
        (Function(lambda x: torch.linalg.pinv(x.diag() * 1j)), "linalg.* at .*support.py"),
        (Function(lambda x: torch.fft.fft(x, out=x * 1)), "its out= is torch.float32"),
        (Binary(torch.add), r"do not fit forward\(x, k\)"),
        (lambda x: x, "must be a torch.nn.Module"),
    ],
)
def test_failures_are_one_line_and_leave_the_earlier_file(onnx_path, model, message):
    onnx_path.write_text("earlier")
    with pytest.raises(InputError, match=message) as caught:
        export(model, (torch.randn(3),), onnx_path)
    assert "\n" not in str(caught.value)
    assert [file.read_text() for file in onnx_path.parent.iterdir()] == ["earlier"]


def test_file_names_a_source_file_but_not_its_folder(onnx_path):
    export(Function(lambda x: x.sin()), (torch.randn(3),), onnx_path)
    assert b'"support.py"' in onnx_path.read_bytes()
    assert b"/support.py" not in onnx_path.read_bytes()


def test_no_value_is_simplified_away(onnx_path):
    def forward(x):
        small = (x.abs() + 1e-8).log(), x / (x.abs() + 1e-9), x * 1.000009
        clamps = x.clamp(0, 1).clamp(2, 3), x.clamp(-3, -1).relu(), x.clamp(0, 1).clamp(0.1, 0.9)
        return *small, *clamps, torch.atan2(0 * x, x.flip(0) - 1)

    x = torch.tensor([0.0, 0.5, 2.0, 1.0])
    export(Function(forward), (x,), onnx_path)
    for found, expected in zip(load(onnx_path).run(x), forward(x), strict=True):
        torch.testing.assert_close(torch.from_numpy(found), expected, rtol=1e-6, atol=0)
