"""Real operations that PyTorch's exporter cannot translate."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.export import Dim

from blockwave import InputError
from blockwave.export import export
from blockwave.export.lowering._real_rules import REAL_RULES
from blockwave.runtime import load
from blockwave.torch_internals import tree_leaves
from tests.export.eager_rules import by_rule
from tests.export.hostile import difference, hostile_inputs, mismatches
from tests.support import Function

aten = torch.ops.aten


def call(op, arguments, **options):
    return op, arguments, options


def rows(v):
    return v.index[:2, None, None].expand(2, 3, 6).clamp(max=0)


def with_nans(v):
    return v.wild * (v.x != 1).float() / (v.x != 1)


def labels(v):
    return (v.x[:, 0] * 2).long().abs()


CALLS = [
    call(aten.add.Tensor, lambda v: [v.x > 0, v.x[0] < 1]),
    call(aten.add.Tensor, lambda v: [v.x, v.x[0] < 1], alpha=2),
    call(aten.amax.default, lambda v: [v.x]),
    call(aten.amin.default, lambda v: [v.x[0, 0, 0]]),
    call(aten.flip.default, lambda v: [v.x[0, 0, 0], [0]]),
    call(aten.clamp.default, lambda v: [v.a, 0, 0.5]),
    call(aten.clip.default, lambda v: [v.index, 0.5, 2]),
    call(aten.copysign.Tensor, lambda v: [v.a, v.b]),
    call(aten.copysign.Scalar, lambda v: [v.index, -0.0]),
    call(aten.hypot.default, lambda v: [v.a, v.b]),
    call(aten.fmax.default, lambda v: [with_nans(v), with_nans(v)[0]]),
    call(aten.fmin.default, lambda v: [with_nans(v), v.index[:, None, None]]),
    call(aten.special_erfcx.default, lambda v: [torch.cat([v.a, v.image.flatten() * 12 - 3])]),
    call(aten.cdist.default, lambda v: [v.x, v.x[0], 1.0]),
    call(aten.cdist.default, lambda v: [v.image.view(-1, 10), v.image[0, 0] + 1]),
    call(aten.cumsum.default, lambda v: [torch.stack([v.a, v.b.flip(0), v.a.clamp(-9, 9) + 10]), 1]),
    call(aten.cumsum.default, lambda v: [v.x.half(), 1]),
    call(aten.cumsum.default, lambda v: [v.x, 1], dtype=torch.float16),
    call(aten.cumprod.default, lambda v: [v.x, 1]),
    call(aten.cumprod.default, lambda v: [v.index.int() + 1, 0]),
    # Order
    *(call(op.default, lambda v: [with_nans(v), 1]) for op in (aten.cummax, aten.cummin)),
    call(aten.median.default, lambda v: [v.x]),
    call(aten.median.default, lambda v: [with_nans(v)]),
    call(aten.median.dim, lambda v: [v.image, -1, True]),
    call(aten.kthvalue.default, lambda v: [v.image, 2, 1]),
    call(aten.kthvalue.default, lambda v: [torch.stack([v.a[5] * math.nan, v.a[5] * 0 + math.inf]), 1]),
    call(aten.argsort.stable, lambda v: [v.x], stable=True, dim=1, descending=True),
    call(aten.sort.stable, lambda v: [v.x], stable=True, dim=1, descending=True),
    call(aten.searchsorted.Tensor, lambda v: [v.x.sort().values, v.wild], side="right"),
    call(aten.searchsorted.Scalar, lambda v: [v.x[0, 0].sort().values, 0.5], out_int32=True),
    # Einsums: the first two mix channels in each bin.
    call(
        aten.einsum.default,
        lambda v: ["bcft,dct->bdft", [v.image.view(2, 3, 2, 35), v.x.view(2, 3, 20).tile(2)[..., :35]]],
    ),
    call(aten.einsum.default, lambda v: ["cet, ect -> t", [v.x.view(2, 3, 20), v.x.view(3, 2, 20)]]),
    call(aten.einsum.default, lambda v: ["bct,dct->bdt", [v.x.view(2, 3, 20), v.x.view(6, 1, 20)]]),
    call(aten.einsum.default, lambda v: ["cct,dct->dt", [v.x[:, :4, :5].reshape(2, 2, 20), v.x.view(3, 2, 20)]]),
    # Scatters
    *(
        call(aten.slice_scatter.default, lambda v, at=at: [v.wild, v.x[:, slice(*at)], 1, *at])
        for at in [(1, 3), (-2, None), (None, 99), (3, 2), (0, 5, 2)]
    ),
    *(call(aten.select_scatter.default, lambda v, at=at: [v.wild, v.x[..., 0], -1, at]) for at in (0, 2, -1)),
    call(aten.scatter.src, lambda v: [v.x, 0, rows(v)[:1], v.wild]),
    call(aten.scatter_add.default, lambda v: [v.x, 0, rows(v), v.x]),
    *(
        call(aten.scatter_reduce.two, lambda v: [v.x, 0, rows(v), v.x, "mean"], include_self=own)
        for own in (True, False)
    ),
    call(aten.put.default, lambda v: [v.x, v.index - 1, v.x[0, :2, :2], True]),
    call(aten.index_put.default, lambda v: [v.wild, [None, v.x[0] > 0], v.x[:, v.x[0] > 0].cumsum(1)]),
    call(aten.index_put.default, lambda v: [v.wild, [None, v.index[0] > v.x[0, :, 0] + 3], v.x[0, 0], True]),
    call(aten.masked_select.default, lambda v: [v.wild, v.x[0] > 0]),
    call(aten.diagonal_scatter.default, lambda v: [v.wild, v.x[:, :4, 0], -2, 2, 1]),
    call(aten.diagonal_scatter.default, lambda v: [v.wild, v.x[0, :, :3], 3, 0, 2]),
    call(aten.as_strided_scatter.default, lambda v: [v.wild, v.x[0, :2, :3], [2, 3], [20, 3], 4]),
    call(aten.repeat_interleave.self_Tensor, lambda v: [v.wild, v.index, 0], output_size=7),
    call(aten.repeat_interleave.self_int, lambda v: [v.wild, 2, 1]),
    # Layers
    call(aten.adaptive_avg_pool3d.default, lambda v: [v.image, [2, 3, 4]]),
    call(aten.avg_pool2d.default, lambda v: [v.image, [3], [2], [1], False, False, 2]),
    call(aten.avg_pool1d.default, lambda v: [v.image[0, ..., :9], [2], [2], [1], True, False]),
    call(aten.avg_pool2d.default, lambda v: [v.image, [2, 3], [2], [1], True]),
    call(aten.max_pool1d.default, lambda v: [v.x, [2]], dilation=[2]),
    call(aten.max_pool2d.default, lambda v: [v.image, [2, 3], [2], [1], [1], True]),
    call(aten.max_pool3d.default, lambda v: [v.image, [1, 2, 1], [2, 2, 4]], ceil_mode=True),
    call(aten.avg_pool3d.default, lambda v: [v.image, [1, 2, 3]], divisor_override=1),
    call(aten.scaled_dot_product_attention.default, lambda v: [v.x, v.x, v.x + 2, v.x[0, :, :5] > -1]),
    call(aten.cross_entropy_loss.default, lambda v: [v.x, labels(v), v.image[0, 0, 0, :5], 1, 2, 0.2]),
    call(aten.cross_entropy_loss.default, lambda v: [v.wild[0, :4], v.index, None, 1, 0, 0.2]),
    call(aten.cross_entropy_loss.default, lambda v: [v.x, v.x.softmax(1), None, 0], label_smoothing=0.1),
    call(aten.cross_entropy_loss.default, lambda v: [v.x, v.x.softmax(1), v.image[0, 0, 0, :5]]),
]
RANDOM = {aten.multinomial, aten.randperm, aten.uniform}


def results_of(op, arguments, options, inputs):
    result = op(*arguments(inputs), **options)
    return tree_leaves(tuple(result) if isinstance(result, tuple) else result)


def test_every_rule_by_itself():
    inputs, wrong = SimpleNamespace(**hostile_inputs()), {}
    for op, arguments, options in CALLS:
        wanted = results_of(op, arguments, options, inputs)
        for found, truth in zip(by_rule(op, *arguments(inputs), **options), wanted, strict=True):
            if problem := difference(found.numpy(), truth):
                wrong[f"{op} {options}"] = problem
    assert wrong == {}
    assert {op.overloadpacket for op, _, _ in CALLS} | RANDOM == set(REAL_RULES)


@pytest.mark.thorough
def test_every_rule_in_an_export(onnx_path):
    cases = {f"{number} {one[0]}": lambda v, one=one: results_of(*one, v) for number, one in enumerate(CALLS)}
    assert mismatches(onnx_path, cases) == {}


@pytest.mark.thorough
def test_random_draws(onnx_path):
    def draws(weights):
        return weights.multinomial(3), torch.randperm(50), weights.clone().uniform_(2, 3)

    weights = torch.tensor([6.0, 0, 3, 1]).repeat(4000, 1)
    export(Function(draws), (weights,), onnx_path)
    picks, order, uniform = load(onnx_path, "cpu").run(weights)
    assert (np.sort(picks) == [0, 2, 3]).all()
    np.testing.assert_allclose(np.bincount(picks[:, 0]) / 4000, [0.6, 0, 0.3, 0.1], atol=0.05)
    assert sorted(order) == list(range(50)) != list(order)
    np.testing.assert_allclose([uniform.min(), uniform.mean(), uniform.max()], [2, 2.5, 3], atol=0.02)


def test_an_oscillators_phase_does_not_drift(onnx_path):
    steps = torch.tensor([[2 * math.pi * 440 / 48000], [1e-20]]).repeat(1, 480_000)
    export(Function(lambda x: x.cumsum(1)), (steps,), onnx_path)
    np.testing.assert_allclose(load(onnx_path, "cpu").run(steps)[0], steps.double().cumsum(1), rtol=1e-5)


@pytest.mark.thorough
def test_along_a_dynamic_axis(onnx_path):
    cases = {
        "sum": lambda v: v.x.cumsum(1),
        "products": lambda v: (v.x.cumprod(1), (v.x * 1j + 0.5).cumprod(1), (v.x * 1j + 0.5).prod(1)),
        "spread": lambda v: torch.std_mean(v.x * 1j + v.x.flip(1), 1, keepdim=True),
        "distances": lambda v: torch.cdist(v.x.T, v.x.T + 9),
        "median": lambda v: v.x.median(1).values,
    }
    first, *others = ({"x": torch.randn(2, n, generator=torch.Generator().manual_seed(0))} for n in (9, 2, 30))
    assert mismatches(onnx_path, cases, first, atol=1e-6, dynamic={"x": {1: Dim.DYNAMIC}}, other_inputs=others) == {}


def test_an_operation_with_no_onnx_form_is_named_with_its_line(onnx_path):
    class Model(torch.nn.Module):
        def forward(self, x):
            return torch.digamma(x)

    line = Model.forward.__code__.co_firstlineno + 1
    with pytest.raises(InputError, match=rf"^cannot export Model: digamma at test_real_rules.py:{line}: [^\n]*$"):
        export(Model(), (torch.rand(3),), onnx_path)


@pytest.mark.thorough
def test_embedding_with_max_norm_is_no_state_unless_its_weight_is_shared(onnx_path):
    class Tied(torch.nn.Embedding):
        def forward(self, tokens):
            return super().forward(tokens) @ self.weight.T

    model, tokens = torch.nn.Embedding(5, 30, max_norm=1.0), torch.tensor([4, 0, 4])
    export(model, (tokens,), onnx_path)
    np.testing.assert_allclose(
        load(onnx_path, "cpu").run(tokens - tokens // 4)[0], model(tokens - tokens // 4).detach(), 1e-5
    )
    with pytest.raises(InputError, match="changes its own 'weight'"):
        export(Tied(5, 30, max_norm=1.0), (tokens,), onnx_path)
