"""Checks on values are left out, values that no input affects are constants, and any other read is refused by line."""

import contextlib
import inspect
import math
import re
import warnings
from unittest import TestCase

import numpy as np
import pytest
import torch
from torch import nn

from blockwave import InputError
from blockwave.export import export
from blockwave.runtime import load
from tests.reference import assert_close
from tests.support import Function, op_types


def line_of(function, offset=1):
    return f"{__file__}:{inspect.getsourcelines(function)[1] + offset}"


def require(condition, message):
    if not condition:
        raise ValueError(message)


class Checked(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("scale", torch.tensor(2.0))

    def forward(self, x):
        assert (x.abs() < 10).all()
        if x.min() < 0 or x.max().item() > 1:
            raise ValueError(f"the peak is {x.max():.2f}")
        y = torch.fft.rfft(x).abs()
        assert torch.equal(y, y.abs()) and torch.allclose(y, y.abs()) and not math.isnan(y.sum())  # noqa: PT018
        torch._assert(y.isfinite().all(), "overflow")
        if y.max() > 1e3:
            warnings.warn("loud", stacklevel=1)
        assert np.isfinite(y.numpy()).all()
        assert self.scale > 0
        require(bool((y >= 0).all()), "negative")
        return y * self.scale


def test_checks_are_left_out_with_a_note_for_each(onnx_path):
    with TestCase().assertLogs("blockwave.export") as logs:
        export(Checked(), (torch.rand(2, 16),), onnx_path)
    notes = {re.search(r"check on values at (\S+):", record.message)[1]: record.levelname for record in logs.records}
    expected = {line_of(Checked.forward, offset): "WARNING" for offset in (1, 2, 5, 6, 7, 9, 11)}
    assert notes == expected | {line_of(Checked.forward, 10): "INFO"}
    assert not {"Less", "Greater", "Equal", "ReduceMin", "ReduceMax"}.intersection(op_types(onnx_path))
    x = 20 * torch.randn(2, 16)
    assert_close(load(onnx_path).run(x)[0], 2 * torch.fft.rfft(x).abs())


def test_check_that_the_example_fails(onnx_path):
    with pytest.raises(InputError, match=f"at {line_of(Checked.forward)}: assert"):
        export(Checked(), (torch.full((2, 16), 11.0),), onnx_path)
    with pytest.raises(InputError, match=f"at {line_of(Checked.forward, 3)}: the peak is 3.00$"):
        export(Checked(), (torch.full((2, 16), 3.0),), onnx_path)


class Constants(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain, self.plain = nn.Parameter(torch.tensor(0.5), requires_grad=False), torch.tensor([2, 4])
        self.register_buffer("count", torch.tensor(3))
        self.register_buffer("places", torch.tensor([1, 2, 5]))

    def forward(self, x):
        filled = torch.zeros_like(x)
        filled[0] += 2
        numbers = [float(self.gain), self.gain.item(), int(filled.sum()), *self.places.tolist(), self.plain.numpy()[1]]
        y = x[:, : self.count] * sum(numbers) + x.narrow(1, self.count, 3) + x[:, int(torch.arange(4)[-1]), None]
        for step in range(self.count):
            y = y.sin() + step if self.gain > 0 else -y
        return y, torch.fft.rfft(x[:, torch.arange(8) > 2]).abs(), x[:, :3].repeat_interleave(self.places, 1)


def test_value_that_no_input_affects_is_a_constant(onnx_path):
    export(model := Constants(), (torch.rand(2, 8),), onnx_path)
    session, x = load(onnx_path), torch.rand(2, 8)
    assert [spec.shape for spec in session.outputs] == [(2, 3), (2, 3), (2, 8)]
    for ours, theirs in zip(session.run(x), model(x), strict=True):
        assert_close(ours, theirs)


@pytest.mark.thorough
def test_values_from_sizes_at_other_sizes(onnx_path):
    def forward(x):
        weights = torch.ones(x.shape[1]).cumsum(0)
        require(float(weights.min()) > 0, "no weight")
        last = int(torch.arange(1, x.shape[1], 2)[-1])
        return (x / weights)[:, :last] * weights.sum().item() / int(torch.tensor(x.shape).prod())

    export(Function(forward), (torch.rand(2, 8),), onnx_path, ({1: torch.export.Dim("n", min=4, max=64)},))
    for x in (torch.rand(2, 5), torch.rand(2, 64)):
        assert_close(load(onnx_path).run(x)[0], forward(x))


@pytest.mark.thorough
def test_padding_from_a_size_and_a_buffer(onnx_path):
    def forward(x, stride):
        missing = torch.ceil((x.shape[0] - stride) / stride + 1).long() * stride - x.shape[0]
        padded = nn.functional.pad(x, (stride // 2, missing))
        return padded if padded.shape[0] > stride else -padded

    model = Function(forward, stride=torch.tensor(4))
    export(model, (torch.rand(10),), onnx_path, ({0: torch.export.Dim("n", min=5, max=64)},))
    for x in (torch.rand(5), torch.rand(64)):
        assert_close(load(onnx_path).run(x)[0], model(x))


@pytest.mark.thorough
def test_constant_is_not_rounded_by_a_cast(onnx_path):
    model = Function(lambda x, rate: x[: int(rate) // 4410], rate=torch.tensor(44100.0))
    export(model, (torch.rand(12),), onnx_path, dtype="float16")
    assert load(onnx_path).outputs[0].shape == (10,)


@pytest.mark.thorough
def test_data_attribute(onnx_path):
    def forward(x, weight):
        weight.data = weight.data.clamp(max=0.5)
        result = torch.zeros(3)
        result.data = x * weight
        return result + weight.data.max().item()

    export(Function(forward, weight=torch.arange(3.0)), (torch.rand(3),), onnx_path)
    assert_close(load(onnx_path).run(torch.ones(3))[0], torch.tensor([0.5, 1, 1]))
    with pytest.raises(InputError, match="changes its own 'mean'"):
        export(Function(lambda x, mean: setattr(mean, "data", x) or x, mean=torch.ones(3)), torch.rand(3), onnx_path)


@pytest.mark.parametrize("check", [torch._assert_async, lambda holds: torch._check(holds.item())])
def test_assertion_that_is_a_call(check, onnx_path):
    with pytest.raises(InputError, match="this assertion fails"):
        export(Function(lambda x: check(x.min() > 5) or x), (torch.rand(3),), onnx_path)


@pytest.mark.thorough
def test_other_value_from_a_size_fixes_that_size(onnx_path):
    def forward(x):
        return x * int(torch.ones(x.shape[1]).cumsum(0).sum())

    with pytest.raises(InputError, match=f"cannot be dynamic.*{line_of(forward)}"):
        export(Function(forward), (torch.rand(2, 8),), onnx_path, ({1: "n"},))


def branch(x):
    return x if x.sum() > 0 else -x


def branch_on_equality(x):
    return x if torch.equal(x, x.abs()) else -x


def branch_on_chance(x):
    return x if torch.rand(()) > 0.5 else -x


def through_numpy(x):
    return torch.from_numpy(x.numpy() * 2)


def through_a_view(x, table):
    return (table[0].copy_(x[0]), x * int(table.sum()))[1]


def swallowed(x):
    with contextlib.suppress(Exception): x = x * float(x.max())  # noqa: E701  # fmt: skip
    return x


@pytest.mark.parametrize(
    "function", [branch, branch_on_equality, branch_on_chance, through_numpy, through_a_view, swallowed]
)
def test_value_that_matters_is_refused_by_line(function, onnx_path, capfd):
    buffers = {"table": torch.zeros(2, 8)} if function is through_a_view else {}
    with pytest.raises(InputError, match=f"^cannot export Function at {line_of(function)}: .*where.*torch.cond$"):
        export(Function(function, **buffers), (torch.rand(2, 8),), onnx_path)
    assert capfd.readouterr() == ("", "")


def test_line_of_code_that_has_no_file(onnx_path):
    with pytest.raises(InputError, match="at <string>:2: the model branches"):
        export(Function(eval("(\nlambda x: x if x.sum() > 0 else -x)")), (torch.rand(2),), onnx_path)


def test_size_from_values_is_one_line(onnx_path, capfd):
    def forward(x):
        return torch.stack(x[x > 0.5].split(2))

    with pytest.raises(InputError, match=f"^[^\n]*{line_of(forward)}[^\n]*depends on the values[^\n]*$"):
        export(Function(forward), (torch.rand(2, 8),), onnx_path)
    assert capfd.readouterr() == ("", "")


def test_transforms_in_a_conditional(onnx_path):
    def forward(x):
        spectrum = torch.cond(x.sum() > 0, torch.fft.rfft, lambda x: torch.fft.rfft(x.flip(-1)), (x,))
        return torch.cond(x[0] > 0, lambda z: torch.fft.irfft(z), lambda z: torch.fft.irfft(z * 2j), (spectrum,))

    export(Function(forward), (torch.rand(16),), onnx_path)
    x = torch.rand(16)
    assert_close(load(onnx_path).run(x)[0], x)
    assert_close(load(onnx_path).run(-x)[0], torch.fft.irfft(torch.fft.rfft(-x.flip(-1)) * 2j))


@pytest.mark.thorough
def test_transform_in_a_loop_is_refused(onnx_path):
    def forward(x):
        return torch.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, torch.fft.fft(y).abs()), (torch.tensor(0), x))

    with pytest.raises(InputError, match=r"while_loop .* holds a transform .* torch.where"):
        export(Function(forward), (torch.rand(16),), onnx_path)


def test_conditional_with_transforms_of_two_shapes(onnx_path):
    def forward(x):
        return torch.cond(x.sum() > 0, torch.fft.rfft, torch.fft.fft, (x,))

    with pytest.raises(InputError, match=f"{line_of(forward)}: the branches .* one shape"):
        export(Function(forward), (torch.rand(16),), onnx_path)
