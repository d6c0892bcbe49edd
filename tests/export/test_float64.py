"""Steps inside a model that compute in float64."""

import math

import numpy as np
import pytest
import torch
from torch.export import Dim
from torch.nn import functional as F

from blockwave import InputError
from blockwave.export import export
from blockwave.runtime import build_engine, load
from tests.support import Function, needs_tensorrt

pytestmark = pytest.mark.filterwarnings("error:.*(float64|complex128)")
DOUBLE = torch.float64


def written(x):
    y = x.clone()
    y[0], y[:, 1:3] = 0.1, x[:, :2] * 0.3
    return y


# No number here is exact in float32.
STEPS = {
    "arithmetic": lambda x: [x + 0.1, x - 0.1, 0.1 - x, x * 0.1, x / 0.3, 0.3 / x, -x, x.abs(), x + (2**24 + 1)],
    "powers": lambda x: [x.square(), x.abs() ** 0.3, 0.3**x, x.abs() ** x, x.abs().sqrt(), x.abs().rsqrt()],
    "functions": lambda x: [x.exp(), x.abs().log(), x.sin(), x.cos(), x.tanh(), x.sigmoid(), x.relu(), x.sign()],
    "logarithms": lambda x: [x.abs().log2(), x.abs().log10(), x.log().isnan().double()],
    "order": lambda x: [x.sort().values, x.topk(2).values, x.tril(), x.triu(), x.unfold(1, 2, 1)],
    "indices": lambda x: [x.index_put((torch.tensor([1, 1]),), x, True), x.gather(1, x.argmax(1, keepdim=True))],
    "rounding": lambda x: [x % 0.3, x.fmod(0.3), x // 0.3, x.floor(), x.ceil(), x.round(), x.frac()],
    "divisions": lambda x: [x.div(0.3, rounding_mode="trunc"), x.div(0.3, rounding_mode="floor"), x % x.flip(1)],
    "limits": lambda x: [x.clamp(-0.1, 0.3), x.clamp(min=0.1), x.clamp_min(0.1), x.clamp_max(0.1), x.clamp(x / 3)],
    "choices": lambda x: [x.where(x > 0, 0.1), x.masked_fill(x > 0, 0.1), x.maximum(x / 3), x.minimum(x / 3)],
    "comparisons": lambda x: [
        compare(x * 1e-12 + 0.1, 0.1).double()
        for compare in (torch.eq, torch.ne, torch.lt, torch.le, torch.gt, torch.ge)
    ],
    "sums": lambda x: [x.sum(), x.mean(), x.mean(1), x.cumsum(1), x.float().cumsum(1, dtype=DOUBLE), x.diff()],
    "spreads": lambda x: [x.var(), x.std(1), *torch.var_mean(x, 0), *torch.std_mean(x), x.norm(dim=1), x.norm(1)],
    "extremes": lambda x: [x.max(), x.min(1)[0], x.amax(0), x.amin(1), x.argmax(1).double(), x.argmin().double()],
    "softmax": lambda x: [x.softmax(1), x.log_softmax(0)],
    "products": lambda x: [x @ x.T * 0.1, x.mm(x.t()), x[None].bmm(x[None].mT), x.mv(x[0]), x[0].dot(x[1])],
    "layers": lambda x: [F.linear(x, x, x[:, 0]), torch.einsum("ij,kj->ik", x, x), x[0].outer(x[1])],
    "factories": lambda x: [
        x + y
        for y in (torch.full_like(x, 0.1), x.new_full((1,), 0.1), torch.full(x.shape, 0.1, dtype=DOUBLE), x.new_ones(1))
    ],
    "ranges": lambda x: [x + torch.arange(x.shape[1], dtype=DOUBLE) / 7, torch.arange(0.1, x.shape[1], dtype=DOUBLE)],
    "moves": lambda x: [x.roll(1, 1), x.repeat(2, 1), torch.stack(x.unbind()), x[[1, 0]], x.chunk(2)[1], written(x)],
    "padding": lambda x: (
        [F.pad(x, (1, 1), mode) for mode in ("reflect", "replicate", "circular")] + [F.pad(x, (1, 1), value=0.1)]
    ),
}


def oscillator(pitch):
    phase = (pitch.double() * (2 * math.pi / 48000)).cumsum(1) % (2 * math.pi)
    return torch.sin(phase.float())


def test_phase_keeps_its_digits(onnx_path):
    pitch = torch.full((1, 480_000), 440.0)
    export(Function(oscillator), (pitch,), onnx_path)
    np.testing.assert_allclose(load(onnx_path, "cpu").run(pitch)[0], oscillator(pitch), atol=1e-6)


@pytest.mark.thorough
def test_steps_stay_in_float64(onnx_path):
    def in_two_parts(x):
        results = [torch.cat([y.flatten() for y in step(x.double() / 0.7)]) for step in STEPS.values()]
        return [torch.stack([y.float(), (y - y.float()).float()]) for y in results]

    x = torch.randn(2, 5, generator=torch.Generator().manual_seed(0))
    export(Function(in_two_parts), (x,), onnx_path, ({1: Dim("n", min=4, max=64)},))
    for name, found, wanted in zip(STEPS, load(onnx_path, "cpu").run(x), in_two_parts(x), strict=True):
        np.testing.assert_allclose(found.sum(0, np.float64), wanted.double().sum(0), 1e-12, 1e-13, err_msg=name)


def test_a_result_is_cast_only_at_the_end(onnx_path):
    x = torch.rand(3)
    export(Function(lambda x: x.double() + 1e8 - 1e8), (x,), onnx_path, dtype="float32")
    np.testing.assert_allclose(load(onnx_path, "cpu").run(x)[0], x.numpy(), atol=1e-7, strict=True)


def test_only_the_steps_around_one_with_no_kernel_are_narrowed(onnx_path):
    def both(x):
        return (x.double() + 1e8 - 1e8).float(), (x.double() / 2).erf().float()

    x = torch.rand(3)
    with pytest.warns(UserWarning, match=r"erf.* at .*:\d+ is float64.* computes in float32"):
        export(Function(both), (x,), onnx_path)
    np.testing.assert_allclose(load(onnx_path, "cpu").run(x), torch.stack(both(x)), atol=1e-6)


def test_narrowing_that_changes_the_example_is_refused(onnx_path):
    with pytest.raises(InputError, match=r"at .*:\d+ is float64.* float32 changes the result"):
        export(Function(lambda x: (x.double() + 1e8 - 1e8).erf().float()), (torch.rand(3),), onnx_path)


@needs_tensorrt
@pytest.mark.thorough
def test_an_engine_builds_with_a_warning_except_for_sizes(onnx_path):
    class Model(torch.nn.Module):
        def forward(self, x):
            return (x.double().cumsum(1) % 0.3 - x.double().var()).float()

    x, sizes, engine = torch.rand(2, 8), ({1: Dim("n", min=4, max=64)},), onnx_path.with_suffix(".engine")
    export(Model(), (x,), onnx_path, sizes)
    with pytest.warns(RuntimeWarning, match=rf"float32, .*test_float64.py:{Model.forward.__code__.co_firstlineno + 1}"):
        build_engine(onnx_path, engine)
    export(Function(lambda x: x[:, : int(x.shape[1] ** 0.7)] * x.shape[1] ** -0.5), (x,), onnx_path, sizes)
    build_engine(onnx_path, engine)
