"""Validation fails on small faults beside large values, and passes what only rounding has changed."""

import copy
import threading

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional

from blockwave.export import export
from blockwave.models import FFTConv1d
from blockwave.runtime import load, validate
from blockwave.runtime.validation import TorchReference, _validation
from blockwave.torch_calls import ModelCall
from tests.support import Function

GENERATOR = torch.Generator().manual_seed(0)
X, SOUND = torch.randn(2, 4, 64, generator=GENERATOR), torch.randn(1, 4000, generator=GENERATOR)
HIDDEN = torch.rand(2, 4, 64, generator=GENERATOR) < 0.95


def exported(folders, model, x, **options):
    path = folders.mktemp("limits") / "model.onnx"
    export(model, (x,), path, **options)
    return load(path, "cpu")


class MixedScales(nn.Module):
    """In each output, what `conv` gives is tiny beside the rest."""

    def __init__(self, large, offset):
        super().__init__()
        self.conv, self.large, self.offset = FFTConv1d(4, 4, 33, padding=16), large, offset

    def forward(self, x):
        y = self.conv(x)
        beside = torch.cat([x.sigmoid() * self.large, y[:, :1].sigmoid()], 1)
        return {
            "masked": y.masked_fill(HIDDEN, -self.large),
            "first": beside.transpose(0, 1),
            "second": beside,
            "last": beside.transpose(1, 2),
            "one": torch.cat([x.flatten() * self.large / 10, y[0, 0, :1]]),
            "offset": y + self.offset,
        }


@pytest.fixture(scope="module", params=[("float32", 1e9, 1e4, 0.1), ("float16", 6e3, 10, 0.5)], ids=lambda p: p[0])
def mixed(request, tmp_path_factory):
    dtype, large, offset, fault = request.param
    torch.manual_seed(0)
    model = MixedScales(large, offset)
    return model, exported(tmp_path_factory, model, X, dtype=dtype), fault


def test_mixed_scales_pass(mixed):
    report = validate(*mixed[:2], (X,))
    assert report.passed, report


def test_large_values_hide_no_fault(mixed):
    model, session, fault = copy.deepcopy(mixed[0]), *mixed[1:]
    model.conv.weight.data *= 1 + fault
    report = validate(model, session, (X,))
    failed = {check.output for check in report.failures if check.inputs == "your inputs"}
    assert failed == {"masked", "first", "second", "last", "one", "offset"}
    assert report.module == "conv"


def test_chosen_tolerance_does_not_let_a_channel_hide(mixed):
    model, session, _ = mixed
    assert validate(model, session, (X,), tolerance=2e-3).passed
    other = copy.deepcopy(model)
    other.conv.weight.data.neg_()
    assert {"first", "second", "last"} <= {c.output for c in validate(other, session, (X,), tolerance=2e-3).failures}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    torch.manual_seed(0)
    layer = nn.Linear(64, 32)
    return layer, exported(tmp_path_factory, layer, X)


def with_massive_activations(layer, gain=1.0):
    """As in Whisper's encoder, huge values inside cost PyTorch digits that the inputs' size does not predict."""
    return nn.Sequential(layer, Function(lambda y: (y * gain + 3000) - 3000))


def test_export_that_is_closer_to_float64_than_pytorch_passes(plain):
    layer, session = plain
    model = with_massive_activations(layer)
    assert np.linalg.norm(session.run(X)[0] - model(X).detach().numpy()) > 5e-5 * layer(X).norm()
    report = validate(model, session, (X,))
    assert report.passed, report
    assert report.error < 1e-6
    assert not validate(with_massive_activations(layer, 1.01), session, (X,)).passed


def test_float64_reaches_every_tensor_of_a_copy():
    model = Function(lambda x, spectrum: (x * spectrum).real @ torch.eye(64, dtype=x.dtype), spectrum=X * (1 + 1j))
    model.table = [torch.randn(64, 3)]
    model.register_forward_hook(lambda module, args, y: y @ module.table[0])
    (found,) = TorchReference(model, ModelCall((X,))).run_in_other_precision([X.numpy()])
    np.testing.assert_allclose(found, X.double().square() @ model.table[0].double(), rtol=1e-12)
    assert (model.spectrum.dtype, model.table[0].dtype) == (torch.complex64, torch.float32)


@pytest.mark.parametrize("obstacle", ["cast", "lock"])
def test_model_that_does_not_run_in_float64_is_compared_as_it_is(plain, obstacle):
    def make(gain):
        model = nn.Sequential(
            Function(lambda x: x.float() if obstacle == "cast" else x), *with_massive_activations(plain[0], gain)
        )
        model.lock = threading.Lock() if obstacle == "lock" else None
        return model

    assert TorchReference(make(1), ModelCall((X,))).run_in_other_precision([X.numpy()]) is None
    assert validate(make(1), plain[1], (X,)).passed
    assert not validate(make(1.02), plain[1], (X,)).passed


def test_model_that_fails_with_noise_inside_is_judged_by_channel(plain):
    def make(gain):
        def needs_exact_arithmetic(y):
            assert torch.equal(y * 3, y * 3)
            return y * gain

        return nn.Sequential(plain[0], Function(needs_exact_arithmetic))

    report = validate(make(1), plain[1], (X,))
    assert report.passed, report
    assert "fails with noise" in report.skipped[-1]
    assert not validate(make(1.001), plain[1], (X,)).passed


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (lambda x: x.clamp(-50, 50), "1000 times louder"),
        (lambda x: x if x.abs().max() > 0.1 else 2 * x, "1000 times quieter"),
        (lambda x: x.masked_fill(x == 0, 1e-3), "silent stretches"),
        (lambda x: x + ((x == x.roll(1, -1)) & (x == x.roll(2, -1)) & (x != 0)), "flat regions"),
    ],
)
def test_fault_on_one_kind_of_input_is_found_and_named(plain, change, kind):
    (failure,) = validate(nn.Sequential(Function(change), plain[0]), plain[1], (X,)).failures
    assert kind in str(failure)


def test_inputs_on_which_pytorch_gives_nan_are_skipped(plain):
    report = validate(nn.Sequential(Function(lambda x: x * (x / x)), plain[0]), plain[1], (X,))
    assert report.passed, report
    assert ["silent stretches" in reason and "NaN" in reason for reason in report.skipped] == [True]
    assert "inputs with flat regions" in {check.inputs for check in report.checks}


def test_what_time_does_not_allow_is_reported(plain, monkeypatch):
    monkeypatch.setattr(_validation, "_LEAST_BUDGET_SECONDS", 0)
    monkeypatch.setattr(_validation, "_BUDGET_FACTOR", 1)
    report = validate(*plain, (X,))
    assert len(report.checks) == 2
    assert ["time budget" in reason for reason in report.skipped] == [True, True]


class Remembers(nn.Module):
    previous = X

    def forward(self, x):
        result, self.previous = x + 0.01 * (x - self.previous), x
        return result


@pytest.mark.parametrize("first", [Remembers, lambda: Function(lambda x: functional.dropout(x, 0.1))])
def test_state_and_randomness_are_named(plain, first):
    (check,) = validate(nn.Sequential(first(), plain[0]), plain[1], (X,)).checks
    assert "keeps state between calls or draws random numbers" in check.problem


def phase(x):
    return torch.stft(x, 400, 100, window=torch.hann_window(400), return_complex=True).angle()


@pytest.fixture(scope="module")
def phases(tmp_path_factory):
    return exported(tmp_path_factory, Function(phase), SOUND)


def test_phase_that_flips_is_reported_and_the_rest_compared(phases):
    flips = np.count_nonzero(np.abs(phases.run(SOUND)[0] - phase(SOUND).numpy()) > 6)
    report = validate(Function(phase), phases, (SOUND,))
    assert report.passed, report
    assert report.checks[0].undecided == flips > 10
    assert f"{flips} elements differ at a discontinuity" in str(report)
    assert report.error < 1e-5


def test_fault_at_the_discontinuity_itself_is_found(phases):
    def spoiled(x):
        y = phase(x)
        return torch.where((y.abs() > 3.1415) & (torch.arange(y.shape[-1]) == 0), 0.99 * y, y)

    assert validate(Function(spoiled), phases, (SOUND,)).checks[0].problem


def test_check_that_leaves_out_too_much_does_not_pass(phases):
    """Every bin but two of a constant signal is rounding noise, whose phase is anything."""
    report = validate(Function(phase), phases, (torch.ones_like(SOUND),))
    assert "leaves too little to check" in report.checks[0].problem


def test_near_ties_may_go_either_way_but_other_labels_may_not(tmp_path_factory):
    def decisions(x, threshold=0.3):
        y = x * torch.linspace(0.99, 1.01, 8000).view(4, 2000).to(x.dtype)
        return y.argmax(1), y > threshold, (y * 8).floor(), (y - 0.3).relu()

    x = 0.3 + 0.02 * torch.randn(2, 4, 2000)
    session = exported(tmp_path_factory, Function(lambda x: decisions(x + 0.001)), x, dtype="float16")
    report = validate(Function(lambda x: decisions(x + 0.001)), session, (x,))
    assert report.passed, report
    assert any(check.undecided for check in report.checks)
    assert not validate(Function(lambda x: decisions(x + 0.001, 0.305)), session, (x,)).passed


def test_noise_of_an_fft_in_silence_passes_unless_the_model_blows_it_up(tmp_path_factory):
    direct, by_fft = nn.Conv1d(4, 4, 17, padding=8, bias=False), FFTConv1d(4, 4, 17, padding=8, bias=False)
    by_fft.weight, x = direct.weight, torch.randn(2, 4, 300)

    def network(conv):
        return nn.Sequential(conv, Function(lambda y: (y, y / (y.abs() + 1e-8))))

    session = exported(tmp_path_factory, network(by_fft), x)
    assert validate(network(by_fft), session, (x,)).passed
    (failure,) = validate(network(direct), session, (x,)).failures
    assert (failure.output, "silent" in failure.inputs) == ("output_1", True)


def written_by_hand(folder, outputs, body):
    """Export may choose more accurate operators than these."""
    path = folder / "model.onnx"
    header = '<ir_version: 10, opset_import: ["": 20]>'
    onnx.save(onnx.parser.parse_model(f"{header} g (float[1, 64] x) => ({outputs}) {{ {body} }}"), path)
    return load(path, "cpu")


@pytest.mark.parametrize(
    ("function", "body", "lowest", "highest", "passes"),
    [
        (torch.sigmoid, "y = Sigmoid(x)", -17, 5, True),
        (torch.sigmoid, "y = Sigmoid(x)", -20, -14, True),
        (functional.silu, "s = Sigmoid(x) y = Mul(x, s)", -20, -10, True),
        (lambda x: functional.silu(x * 1, inplace=True), "s = Sigmoid(x) y = Mul(x, s)", -20, 5, True),
        (functional.gelu, "y = Gelu(x)", -8, -3, True),
        (functional.softplus, "y = Softplus(x)", -20, 5, True),
        (lambda x: x.log_softmax(-1), "y = LogSoftmax(x)", -17, 5, True),
        (lambda x: x.sigmoid().log(), "s = Sigmoid(x) y = Log(s)", -9, 5, True),
        (lambda x: x.sigmoid().log(), "s = Sigmoid(x) y = Log(s)", -17, 5, False),
        (lambda x: x.sigmoid() / x.sigmoid().sum(), "s = Sigmoid(x) t = ReduceSum(s) y = Div(s, t)", -17, -14, False),
        (
            lambda x: (x.sigmoid() + 1e-8).log(),
            "e = Constant<value_float = 1e-7>() s = Sigmoid(x) t = Add(s, e) y = Log(t)",
            -17,
            5,
            False,
        ),
    ],
)
def test_approximation_passes_unless_the_model_blows_it_up(tmp_path, function, body, lowest, highest, passes):
    session = written_by_hand(tmp_path, "float[1, 64] y", body)
    check = validate(Function(function), session, (torch.linspace(lowest, highest, 64)[None],)).checks[0]
    assert (check.problem is None, check.undecided) == (passes, 0), check


def test_ties_may_be_sorted_in_any_order_but_other_values_may_not(tmp_path):
    def ranks(x):
        return x.topk(5).indices, x.argsort(descending=True)

    def session(first):
        body = "k = Constant<value_ints = [5]>() n = Constant<value_ints = [64]>() a, y = TopK(z, k) b, w = TopK(z, n)"
        return written_by_hand(tmp_path, "int64[1, 5] y, int64[1, 64] w", f"z = {first}(x) {body}")

    report = validate(Function(ranks), session("Identity"), (X[0, :1],))
    assert report.passed, report
    assert any(check.undecided for check in report.checks)
    failures = validate(Function(ranks), session("Abs"), (X[0, :1],)).failures
    assert {check.output for check in failures if check.inputs == "your inputs"} == {"y", "w"}


def test_exact_halves_must_round_to_even(tmp_path):
    model, x = Function(lambda x: (x / 2).round()), (torch.arange(64.0) % 5)[None]
    halved = "h = Constant<value_float = 0.5>() a = Mul(x, h)"
    assert validate(model, written_by_hand(tmp_path, "float[1, 64] y", f"{halved} y = Round(a)"), (x,)).passed
    upwards = written_by_hand(tmp_path, "float[1, 64] y", f"{halved} b = Add(a, h) y = Floor(b)")
    assert validate(model, upwards, (x,)).checks[0].problem


@pytest.mark.thorough
def test_operators_that_round_in_ways_of_their_own(tmp_path_factory):
    def forward(x):
        resized = [functional.interpolate(x, (70, 333), mode=mode) for mode in ("bilinear", "bicubic")]
        steep = [f(x) for f in (torch.sigmoid, functional.softplus, functional.gelu, functional.glu, functional.elu)]
        return *resized, *steep, x.abs().log1p(), x.softmax(-1), x.cumsum(-1), x.mean((0, 2)), x.sum()

    x = torch.randn(1, 3, 128, 160)
    report = validate(Function(forward), exported(tmp_path_factory, Function(forward), x), (x,))
    assert report.passed, report


@pytest.mark.thorough
def test_branch_on_a_value_still_runs_afterwards(tmp_path_factory):
    model = Function(lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x * 1.5,)))
    report = validate(model, exported(tmp_path_factory, model, X), (X,))
    assert (report.passed, report.skipped) == (True, ())
