"""Real operations, which PyTorch's exporter translates, against eager PyTorch on hostile values."""

import operator

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional

from blockwave import InputError
from blockwave.export import export
from blockwave.export.lowering import _corrections
from blockwave.export.lowering._refusals import REFUSALS, refuse_mistranslated
from blockwave.runtime import build_engine, load
from tests.export.hostile import Cases, hostile_inputs, mismatches
from tests.support import Function, needs_tensorrt

aten = torch.ops.aten


def rows(v):
    return v.index[:, None, None].expand(4, 5, 6)


def broadcast_assignment(v):
    y = v.x.clone()
    y[:] = v.x[0, 0]
    return y.sum(0)


def tame(a):
    """PyTorch's own remainder overflows where the quotient would."""
    return a.clamp(-1e4, 1e4)


CORRECTED = {
    "signbit": lambda v: (v.a.signbit(), v.i.signbit(), v.a.half().signbit()),
    "log1p": lambda v: (v.a.log1p(), torch.special.log1p(v.i), v.a.half().log1p()),
    "expm1": lambda v: (v.a.expm1(), torch.special.expm1(v.a / 3)),
    "zeros of both signs": lambda v: [1 / (v.image * zero) for zero in (-0.0, 0.0)],
    "shifts": lambda v: (v.i % 99 << 3, v.i >> 2, v.i.bitwise_left_shift(1), v.i.bitwise_right_shift(40)),
    "logsigmoid": lambda v: functional.logsigmoid(v.a),
    "logaddexp": lambda v: (v.a.logaddexp(v.b), v.a.logaddexp2(v.b + 0.25)),
    "logcumsumexp": lambda v: (v.x * 200 + 7).logcumsumexp(-2),
    "remainder": lambda v: (tame(v.a) % v.b, v.a % -0.1, torch.remainder(1.0, v.b), v.i % v.j, v.i % -3, v.i % 2.5),
    "floor": lambda v: (tame(v.a) // v.b, tame(v.a) // 0.1, v.i // v.j, v.i // -2, 7 // v.j, v.i % 9 // 2.5),
    "rounded quotient": lambda v: [v.i.div(v.j, rounding_mode=mode) for mode in ("floor", "trunc", None)],
    "by a number": lambda v: (
        aten.div.Scalar_mode(v.i, -2, rounding_mode="trunc"),
        v.a.div(v.b, rounding_mode="trunc"),
    ),
    "any": lambda v: (v.x[:, :0].any(), v.x[:, :0].any(1), (v.x > 1).any((0, -1), True), v.x.any(())),
    "diagonal": lambda v: (v.wild.diagonal(-1, 2, 1), v.wild.diagonal(9), aten.diagonal_copy(v.x > 0, 2, 0, -1)),
    "broadcast assignment": broadcast_assignment,
    "baddbmm": lambda v: [torch.baddbmm(v.wild[..., :5], v.x, v.x.mT, beta=beta, alpha=2) for beta in (0, -1)],
    "addbmm": lambda v: torch.addbmm(v.wild[0, :, :5], v.x, v.x.mT, beta=0),
    "addmv": lambda v: torch.addmv(v.wild[0, :, 0], v.x[0], v.x[0, 0], beta=0),
    "mean": lambda v: ((v.x * 2**15).half().mean(1, dtype=torch.float32), v.x.mean(None, True), v.x[0, 0, 0].mean(0)),
    "softmax": lambda v: (
        v.x.half().softmax(1, torch.float32),
        v.x.half().log_softmax(-1, torch.float32),
        v.a[2].softmax(0),
    ),
    "attention": lambda v: [
        functional.scaled_dot_product_attention(v.x[None], v.x[None], v.x[None] + 2, mask, scale=0.3)
        for mask in (None, v.x[0, :, :5] > 0.9, (v.x[0, :, :5] > 0.9).float().log())
    ],
    "elu": lambda v: (aten.elu(v.x, 2, 3, 0.5), functional.elu(v.x)),
    "bernoulli": lambda v: (v.x > 0).float().bernoulli(),
    "antialiased": lambda v: [
        functional.interpolate(v.image + 1, mode=mode, antialias=True, **size)
        for mode in ("bilinear", "bicubic")
        for size in ({"scale_factor": 0.625}, {"size": (3, 14)})
    ],
    "whole axis": lambda v: (v.x.index_add(0, torch.arange(4), v.x * 3), v.x.index_put((torch.arange(4),), v.x, True)),
}


@pytest.fixture
def translated(monkeypatch):
    """The operations that a corrected translation was used for."""
    seen = set()

    def watched(op, translation):
        return lambda *args, **kwargs: (seen.add(op), translation(*args, **kwargs))[1]

    for op, translation in _corrections.CORRECTIONS.items():
        monkeypatch.setitem(_corrections.CORRECTIONS, op, watched(op, translation))
    return seen


def test_corrected_translations(onnx_path, translated):
    assert mismatches(onnx_path, CORRECTED) == {}
    assert set(_corrections.CORRECTIONS) - translated == set()


@needs_tensorrt
@pytest.mark.thorough
def test_corrected_translations_build_in_tensorrt(onnx_path):
    export(Cases(CORRECTED), (hostile_inputs(),), onnx_path)
    build_engine(onnx_path, onnx_path.with_suffix(".engine"))


@pytest.mark.thorough
def test_dynamic_sizes(onnx_path):
    cases = {
        "ceiling": lambda v: v.x.new_ones(-(-v.x.shape[1] // 4)),
        "negative quotient": lambda v: v.x * operator.floordiv(v.x.shape[1] - 20, 3),
        "distance": lambda v: v.x * torch.full((1,), v.x.shape[1] + -20).abs(),
        "diagonal": lambda v: v.x.diagonal(-1, 1, 2),
        "logcumsumexp": lambda v: (v.x * 200).logcumsumexp(1),
        "nearest": lambda v: functional.interpolate(v.x.mT, 46),
        "assignment": lambda v: v.x.clone().copy_(v.x[:, :1]),
        "frames": lambda v: v.x.as_strided((v.x.shape[1], 3), (2, 1)),
    }
    first, *others = ({"x": torch.randn(2, n, 6)} for n in (9, 14, 23))
    dynamic = {"x": {1: Dim.DYNAMIC}}
    assert mismatches(onnx_path, cases, first, atol=1e-4, dynamic=dynamic, other_inputs=others) == {}


AS_THEY_COME = {
    "rounding": lambda v: (v.a.sign(), v.a.round(), v.a.round(decimals=1), v.a.trunc(), v.a.frac()),
    "fmod": lambda v: (tame(v.a).fmod(v.b), v.i.fmod(v.j)),
    "clamp": lambda v: (v.a.clamp(min=0), v.a.clamp(2, 1), v.a.clamp(v.b, -v.b), v.i.clamp(min=0.5), v.a.relu()),
    "pow": lambda v: (v.a**v.b, v.a**2, v.a**3, v.a**-1, 2**v.a, v.i**2, tame(v.a) ** 0.5),
    "logarithms": lambda v: (functional.softplus(v.a), v.a.xlogy(v.b), v.a.logit(), v.wild.logsumexp(2)),
    "ties": lambda v: (tuple(v.wild.max(2)), tuple(v.wild.min(1)), v.wild.argmax(1), v.x.argmin(), v.x.topk(2)[0]),
    "cumsum": lambda v: (v.wild.cumsum(1), (v.x > 0).cumsum(1)),
    "moves": lambda v: (v.wild.roll((-7, 13), (1, -1)), v.wild.roll(5), v.wild.flip(0, -1), v.wild.unfold(1, 3, 2)),
    "spread": lambda v: ((v.x + 100).var(1), v.x.std((0, 2), correction=0), v.x.var(1, correction=-1)),
    "dtype": lambda v: (v.x.sum(1, dtype=torch.int64), (v.x * 2**15).half().sum(1, dtype=torch.float32)),
    "empty": lambda v: (v.x[:, :0].sum(1), v.x[:, :0].all(1), v.x[:, :0].prod(1)),
    "scatter": lambda v: (v.x.scatter(0, rows(v), v.x), v.x.scatter_add(0, rows(v), v.x)),
    "scatter_reduce": lambda v: [v.x.scatter_reduce(0, rows(v), v.x, r, include_self=False) for r in ("amax", "prod")],
    "index_put": lambda v: (v.x.index_put((v.index,), v.x), v.x.index_put((v.index - 4,), v.x, True)),
    "index_add": lambda v: (v.x.index_add(0, v.index, v.x, alpha=2), v.x.index_fill(1, v.index, 2.0)),
    "addmm": lambda v: torch.addmm(v.wild[0, :, :5], v.x[0], v.x[0].T, beta=0),
    "as_strided": lambda v: v.x[1:].as_strided((2, 3), (1, 2)),
    "avg_pool": lambda v: [functional.avg_pool2d(v.image, 3, 2, 1, True, counted) for counted in (False, True)],
    "adaptive": lambda v: functional.adaptive_avg_pool2d(v.image, (3, 4)),
    "pads": lambda v: [
        functional.pad(v.wild, (3, -1), mode) for mode in ("constant", "reflect", "replicate", "circular")
    ],
    "interpolate": lambda v: [
        functional.interpolate(v.image + 1, scale_factor=1.75, mode=mode, align_corners=corners)
        for mode in ("bilinear", "bicubic")
        for corners in (False, True)
    ],
}


@pytest.mark.thorough
def test_stock_translations(onnx_path):
    assert mismatches(onnx_path, AS_THEY_COME) == {}


@pytest.mark.thorough
def test_constant_folder_computes_the_same(onnx_path):
    """The same cases, with inputs that are constants."""
    inputs = hostile_inputs()
    model = Cases(CORRECTED | AS_THEY_COME)
    folded = {name: lambda v, name=name: Cases({name: model.cases[name]})(inputs) for name in model.cases}
    assert mismatches(onnx_path, folded, {"unused": torch.ones(1)}) == {}


REFUSED = [
    (lambda x: x.mT.as_strided((2, 3), (1, 2)), "transposed"),
    (lambda x: x[1:].as_strided((2, 3), (1, 2), 0), "sliced"),
    (lambda x: aten.as_strided_scatter(x.mT, x[0, 0], [6], [2]), "transposed"),
    (lambda x: x[x[..., 0] > 0, torch.tensor([1])], "mask beside other"),
    (lambda x: aten.upsample_linear1d(x, [10], False, 1.7), "scales=1.7"),
    (lambda x: functional.interpolate(x, scale_factor=2.1), "scale_factor=2.1 on a size of 6"),
    (lambda x: functional.interpolate(x[None], scale_factor=1.1), "scale_factor=1.1"),
    (lambda x: functional.interpolate(x[None, None], scale_factor=1.1), "scale_factor=1.1"),
    (lambda x: functional.interpolate(x[None], scale_factor=(1.1, 2), mode="bilinear"), "scale_factor=1.1"),
    (lambda x: functional.interpolate(x[None], scale_factor=(1.1, 2), mode="bicubic"), "scale_factor=1.1"),
    (lambda x: functional.interpolate(x[None, None], scale_factor=1.1, mode="trilinear"), "scale_factor=1.1"),
]


def test_each_refusal_names_its_cause():
    model = Function(lambda x: [function(x) for function, _ in REFUSED])
    refused = {}
    for node in torch.export.export(model, (torch.rand(4, 5, 6),)).graph.nodes:
        try:
            refuse_mistranslated(node)
        except InputError as error:
            refused[node] = str(error)
    for message, (_, cause) in zip(refused.values(), REFUSED, strict=True):
        assert cause in message
    assert {node.target.overloadpacket for node in refused} == set(REFUSALS)


def test_refusal_names_the_line(onnx_path):
    class Model(nn.Module):
        def forward(self, x):
            return functional.avg_pool2d(x, 2, ceil_mode=True, divisor_override=1)

    with pytest.raises(
        InputError, match=r"avg_pool2d at .*test_translations.py:\d+: .* divisor_override and ceil_mode"
    ):
        export(Model(), (torch.ones(1, 4, 4),), onnx_path)


@pytest.mark.thorough
def test_antialiasing_with_aligned_corners_is_refused(onnx_path):
    model = Function(lambda x: functional.interpolate(x, (2, 3), None, "bilinear", True, antialias=True))
    with pytest.raises(InputError, match="antialias=True and align_corners=True"):
        export(model, (torch.ones(1, 1, 7, 7),), onnx_path)


@pytest.mark.thorough
def test_random_draws_stay_apart_and_fresh(onnx_path):
    def draws(x, chances):
        pair = [(chances.bernoulli(), torch.rand_like(x), functional.dropout(chances, training=True)) for _ in "ab"]
        return *pair[0], *pair[1]

    x = torch.ones(1000)
    export(Function(draws, chances=x / 4), (x,), onnx_path)
    session = load(onnx_path, "cpu")
    first, second = session.run(x), session.run(x)
    assert abs(first[0].mean() - 0.25) < 0.1
    assert len({draw.tobytes() for draw in map(np.asarray, [*first, *second])}) == 12


def test_small_sigmoid_keeps_its_digits_where_they_show(onnx_path):
    def outputs(x):
        return x.sigmoid().log(), ((x * 1.1).sigmoid() + 1e-8).log(), functional.normalize((x - 30).sigmoid(), 1, 0, 0)

    model, x = Function(outputs), torch.linspace(-17, 5, 64)
    export(model, (x,), onnx_path)
    for found, expected in zip(load(onnx_path).run(x), model(x), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_choice_between_truth_values_runs(onnx_path):
    model = Function(lambda x: (torch.where(x > 0, x > 1, x < -1), (x > 1).masked_fill(x < -1, True)))
    x = torch.tensor([-2.0, -0.5, 0.5, 2.0])
    export(model, (x,), onnx_path)
    assert [y.tolist() for y in load(onnx_path).run(x)] == [[True, False, False, True]] * 2
