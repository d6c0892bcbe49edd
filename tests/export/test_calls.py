"""The calls that export intercepts, in every spelling, against eager PyTorch."""

import numpy as np
import pytest
import torch
from torch import fft
from torch.export import Dim

from blockwave import InputError
from blockwave.export import export
from blockwave.export.capture._binding import call_replacement
from blockwave.export.capture._interception import SpectralMode
from blockwave.export.loading import load_model
from blockwave.runtime import load
from tests.export.hostile import difference, mismatches
from tests.support import Binary, Function

aten = torch.ops.aten
RANDOM = torch.Generator().manual_seed(0)
X, SIGNAL = torch.randn(8, 5, generator=RANDOM), torch.randn(2, 41, generator=RANDOM)
Z, SPECTRUM = (torch.randn(shape, dtype=torch.complex64, generator=RANDOM) for shape in [(8, 5), (2, 5, 6)])
WINDOW = torch.hann_window(8)


def outcome(call):
    try:
        return call()
    except (InputError, RuntimeError, IndexError, TypeError) as error:
        return error


def assert_intercepted_like_eager(call):
    """Interception also works on real tensors, which is far quicker than an export."""
    wanted = outcome(call)
    with SpectralMode(None):
        found = outcome(call)
    if isinstance(wanted, Exception):
        assert isinstance(found, Exception), f"PyTorch says: {wanted}"
    else:
        assert not isinstance(found, Exception), found
        assert difference(found.resolve_conj().numpy(), wanted.detach(), 2e-5) is None
    return not isinstance(wanted, Exception)


NAMES = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]


@pytest.mark.parametrize("name", NAMES)
def test_transform_of_one_axis(name):
    function, operator = getattr(fft, name), getattr(aten, f"fft_{name}")
    accepted = [
        *(lambda key=key: function(**{key: X}, axis=-2) for key in ("input", "x", "a", "x1")),
        lambda: function(X, np.int64(6), torch.tensor(0), "ortho"),
        lambda: function(X > 0, n=torch.tensor(3), out=None),
        lambda: function(X, out=function(X * 0).resolve_conj()),
        lambda: operator(X, 7, 0),
        lambda: operator.default(X, dim=0, norm="forward"),
    ]
    assert all(map(assert_intercepted_like_eager, accepted))
    for options in ({"n": -1}, {"n": 0}, {"dim": 2}, {"norm": "none"}, {"axes": 0}, {"out": torch.ones(2).long()}):
        assert not assert_intercepted_like_eager(lambda options=options: function(X, **options))


@pytest.mark.parametrize("name", [name + suffix for name in NAMES for suffix in "2n"])
def test_transform_of_several_axes(name):
    for x in (X, Z, X[0], X[0, 0]):
        for s in (None, (), 3, (-1, 4), [6], (0, 3), (-2, 3), (2, 3, 4)):
            for axes in ({}, {"dim": ()}, {"axis": 0}, {"dim": (1, 0)}, {"dim": (0, -2)}, {"dim": torch.Size([1])}):
                assert_intercepted_like_eager(lambda x=x, s=s, axes=axes: getattr(fft, name)(x, s, **axes))


@pytest.mark.parametrize("function", [fft.fftshift, fft.ifftshift])
def test_shifts(function):
    for options in ({}, {"axis": 0}, {"dim": (1, 1)}, {"dim": ()}, {"dim": 2}, {"axis": np.int32(-1)}):
        assert_intercepted_like_eager(lambda options=options: function(x=X, **options))


@pytest.mark.parametrize("function", [fft.fftfreq, fft.rfftfreq])
def test_frequencies(function):
    storage = {"layout": torch.strided, "device": "cpu", "requires_grad": True, "pin_memory": False}
    for options in ({"d": torch.tensor(0.5)}, {"dtype": torch.float16}, {"dtype": torch.int32}, storage):
        assert_intercepted_like_eager(lambda options=options: function(n=7, **options))
    assert_intercepted_like_eager(lambda: function(6, out=torch.empty(0)))
    wanted = [function(n, 0.3) for n in range(1, 60)]
    with SpectralMode(None):  # to the last bit, which a mask of frequencies shows
        assert all(torch.equal(function(n, 0.3), one) for n, one in enumerate(wanted, 1))


def drawn(choices, count):
    random = np.random.default_rng(0)
    return [{name: values[random.integers(len(values))] for name, values in choices.items()} for _ in range(count)]


FRAMING = {"n_fft": [8, 8, 9], "hop_length": [None, None, 3, 3, 5, 0], "normalized": [False, True]}
TAPS = [(None, None), (4, None), (None, WINDOW), (8, WINDOW + 1), (6, WINDOW[1:7]), (None, WINDOW + 1j), (5, WINDOW)]


@pytest.mark.filterwarnings("ignore")
def test_stft_with_every_option():
    choices = FRAMING | {
        "input": [SIGNAL, SIGNAL, SIGNAL[0], SIGNAL * 1j, SIGNAL[None], SIGNAL[:, :7]],
        "taps": TAPS,
        "center": [False, False, True],
        "pad_mode": ["reflect", "constant", "replicate", "circular"],
        "onesided": [None, None, False, True],
        "return_complex": [None, False, True, True],
        "align_to_window": [None, None, False, True],
        "function": [torch.stft, torch.Tensor.stft, aten.stft, aten.stft.center, aten.stft.default],
    }
    accepted = 0
    for options in drawn(choices, 700):
        function, x = options.pop("function"), options.pop("input")
        options["win_length"], options["window"] = options.pop("taps")
        if function is aten.stft.default:
            del options["center"], options["pad_mode"]
        accepted += assert_intercepted_like_eager(lambda f=function, x=x, options=options: f(x, **options))
    assert accepted > 100


@pytest.mark.filterwarnings("ignore")
def test_istft_with_every_option():
    choices = FRAMING | {
        "input": [SPECTRUM, SPECTRUM, SPECTRUM[0], Z, Z, Z[:7], SPECTRUM.real],
        "taps": TAPS,
        "center": [False, True, True],
        "onesided": [None, None, None, False, True],
        "length": [None, None, 7, 13, 60],
        "return_complex": [False, False, True],
        "function": [torch.istft, torch.Tensor.istft, aten.istft, aten.istft.default],
    }
    accepted = 0
    for options in drawn(choices, 700):
        function, x = options.pop("function"), options.pop("input")
        options["win_length"], options["window"] = options.pop("taps")
        if options["window"] is not None and options["window"].is_complex():
            options["length"] = 7 if options["center"] else None  # a complex window is checked only by the graph
        accepted += assert_intercepted_like_eager(lambda f=function, x=x, options=options: f(x, **options))
    assert accepted > 50


@pytest.mark.filterwarnings("ignore:Casting complex")
def test_complex_mean():
    calls = [
        lambda: torch.mean(x=Z, axis=0, keepdims=True),
        lambda: torch.mean(input=Z),
        lambda: Z.mean(()),
        lambda: Z.mean(1, dtype=torch.complex64),
        lambda: Z.mean(dtype=torch.float32),
        lambda: torch.mean(Z, 0, out=torch.empty(5, dtype=torch.complex64)),
        lambda: aten.mean.dim(Z, [1], True),
    ]
    assert all(map(assert_intercepted_like_eager, calls))


@pytest.mark.parametrize(("key", "value"), [("taper", 0.5), ("layout", torch.sparse_coo)])
def test_argument_that_is_not_understood_is_named(key, value):
    with pytest.raises(InputError, match=f"fft does not export with .*{key}"):
        call_replacement("fft", lambda input: input, (X,), {key: value})


def test_spellings_survive_an_export(onnx_path):
    cases = {
        "axis": lambda v: fft.fft(v.x, axis=0),
        "x": lambda v: fft.fftshift(fft.ifft(x=v.x, n=np.int64(6)), axis=0),
        "no axes": lambda v: fft.fftn(v.x, dim=()),
        "out": lambda v: fft.rfft(v.x, out=torch.empty(0, dtype=torch.complex64)),
        "aligned": lambda v: v.x.flatten().stft(8, 3, 4, center=False, return_complex=True, align_to_window=True),
        "one sample": lambda v: v.x * torch.hann_window(window_length=1) + torch.hamming_window(5, False, 0.3, 0.2),
    }
    assert mismatches(onnx_path, cases, {"x": X}, atol=2e-6) == {}


def test_windows_of_a_dynamic_length(onnx_path):
    cases = {
        "alpha and beta": lambda v: torch.hamming_window(v.x.shape[0], periodic=True, alpha=0.5, beta=0.5),
        "by position": lambda v: torch.hamming_window(v.x.shape[0], False, 0.3),
        "by keyword": lambda v: torch.hann_window(window_length=v.x.shape[0], periodic=False, requires_grad=False),
        "blackman": lambda v: torch.blackman_window(v.x.shape[0], device="cpu", layout=torch.strided),
        "bartlett": lambda v: torch.bartlett_window(v.x.shape[0], False, dtype=torch.float32),
        "frequencies": lambda v: fft.fftfreq(v.x.shape[0], d=0.25),
    }
    first, *others = ({"x": torch.ones(n)} for n in (6, 1, 2, 1001))
    assert mismatches(onnx_path, cases, first, atol=1e-6, dynamic={"x": {0: Dim("n")}}, other_inputs=others) == {}


def test_istft_whose_windows_do_not_overlap_is_refused(onnx_path):
    model = Function(lambda z, window: torch.istft(z, 8, 4, window=window, center=False), window=WINDOW)
    with pytest.raises(InputError, match="windows overlap too little"):
        export(model, (SPECTRUM,), onnx_path)


def test_istft_with_such_a_window_as_an_input_gives_no_number(onnx_path):
    model = Binary(lambda z, window: torch.istft(z, 8, 4, window=window, center=False))
    export(model, (SPECTRUM, WINDOW + 1), onnx_path)
    session = load(onnx_path, "cpu")
    assert difference(session.run(SPECTRUM, WINDOW + 1)[0], model(SPECTRUM, WINDOW + 1), 1e-6) is None
    assert np.isnan(session.run(SPECTRUM, WINDOW + 1e-7)[0]).all()


@pytest.mark.thorough
def test_spellings_in_a_saved_program(onnx_path, tmp_path):
    def forward(x, window):
        spectrum = torch.stft(x, 8, 2, 6, window, normalized=True, return_complex=True)
        return fft.fftshift(fft.irfft2(spectrum), axis=1).sum() + spectrum.istft(8, 2, 6, window, length=30)

    model = Function(forward, window=WINDOW[1:7].clone())
    torch.export.save(torch.export.export(model, (SIGNAL,)), tmp_path / "model.pt2")
    export(load_model(str(tmp_path / "model.pt2")), (SIGNAL,), onnx_path)
    assert difference(load(onnx_path, "cpu").run(SIGNAL)[0], model(SIGNAL), 1e-5) is None
