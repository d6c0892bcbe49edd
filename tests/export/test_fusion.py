"""Which nodes each spelling becomes, and that it still computes what PyTorch does. One export holds many cases."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
from torch import fft, nn
from torch.export import Dim
from torch.nn import functional

from benchmarks import spectral_models as models
from blockwave.errors import InputError
from blockwave.export import export
from blockwave.graph import use_native_nodes
from blockwave.runtime import load
from tests.reference import assert_close
from tests.support import Function, stock_session

GENERATOR = torch.Generator().manual_seed(0)
WINDOW = torch.hamming_window(16)
SPECTRUM = torch.randn(6, 6, dtype=torch.complex64, generator=GENERATOR)
GAINS = torch.rand(6, 10, generator=GENERATOR) + 0.5
# These move no data, or only compute sizes.
FREE = {"Reshape", "Squeeze", "Unsqueeze", "Identity", "Shape", "ConstantOfShape"}


class Cases(nn.Module):
    def __init__(self, cases):
        super().__init__()
        self.cases = cases

    def forward(self, x, z, signal, frames):
        inputs = SimpleNamespace(x=x, z=z, signal=signal, frames=frames, window=WINDOW.to(x.dtype))
        return {name: function(inputs) for name, (function, _) in self.cases.items()}


def inputs_of(batch=2, height=6, width=10, samples=70):
    real, complex_ = torch.randn, lambda *shape: torch.randn(shape, dtype=torch.complex64)
    return real(batch, height, width), complex_(batch, height, width), real(batch, samples), complex_(batch, 9, width)


def nodes_by_output(path):
    """The nodes that lie between the inputs' values and each output."""
    model = onnx.load(path)
    use_native_nodes(model, lambda operator, call: True)
    before = {value.name: {} for value in model.graph.input}
    for index, node in enumerate(model.graph.node):
        if (sources := [before[name] for name in node.input if name in before]) and node.op_type != "Shape":
            found = {key: op for source in sources for key, op in source.items()}
            before |= dict.fromkeys(node.output, found if node.op_type in FREE else found | {index: node.op_type})
    return [Counter(before[value.name].values()) for value in model.graph.output]


def check(path, cases, dynamic=None, other_sizes=()):
    """A case lists all of its nodes, or ends with "..." and lists only blockwave's transforms and products."""
    model = Cases(cases)
    export(model, inputs_of(), path, dynamic)
    session, stock, wrong = load(path, "cpu"), stock_session(path), {}
    for inputs in [inputs_of(), *(inputs_of(*sizes) for sizes in other_sizes)]:
        expected = model(*(x.to(torch.promote_types(x.dtype, torch.float64)) for x in inputs))
        stored = [(torch.view_as_real(x) if x.is_complex() else x).numpy() for x in inputs]
        portable = stock.run(None, {value.name: x for value, x in zip(stock.get_inputs(), stored, strict=True)})
        for (name, wanted), native, standard in zip(expected.items(), session.run(*inputs), portable, strict=True):
            wanted = wanted.resolve_conj().resolve_neg()
            try:
                assert_close(native, wanted, 3e-6)
                assert_close(standard, torch.view_as_real(wanted) if wanted.is_complex() else wanted, 3e-6)
            except AssertionError:
                wrong[name] = f"its values at {tuple(inputs[0].shape)}"
    for (name, (_, nodes)), found in zip(cases.items(), nodes_by_output(path), strict=True):
        if nodes.endswith("..."):
            found = Counter({op: found[op] for op in ("Dft", "FftFilter", "Stft", "Istft", "ComplexMul")})
        if +found != Counter(nodes.removesuffix("...").split()):
            wrong[name] = " ".join(found.elements())
    assert wrong == {}


def cut_and_swapped(x, axis, cut, other=None):
    return torch.cat([x.narrow(axis, cut, x.shape[axis] - cut), x.narrow(axis, 0, other or cut)], axis)


def centred_as_in_fastmri(v):
    pairs = cut_and_swapped(cut_and_swapped(torch.view_as_real(v.z), -3, 3), -2, 5)
    image = torch.view_as_real(fft.ifftn(torch.view_as_complex(pairs), dim=(-2, -1), norm="ortho"))
    return (cut_and_swapped(cut_and_swapped(image, -3, 3), -2, 5) ** 2).sum(-1).sqrt()


def corners(v):
    spectrum, out = fft.rfft2(v.x), torch.zeros_like(v.z[..., : v.x.shape[-1] // 2 + 1])
    out[:, :2, :2], out[:, -2:, :2] = spectrum[:, :2, :2] * SPECTRUM[:2, :2], spectrum[:, -2:, :2] * SPECTRUM[2:4, :2]
    return fft.irfft2(out, v.x.shape[1:])


def of(make, use):
    return lambda v: use(make(v))


def half(v):
    return fft.rfft2(v.x)


DFTS = {
    "real": (lambda v: fft.rfftn(v.x), "Dft"),
    "inverse": (lambda v: fft.irfftn(v.z), "Dft"),
    "cut and extended": (lambda v: fft.ifft2(v.z, (4, 13)), "Dft"),
    "pairs": (lambda v: torch.view_as_real(fft.fft(torch.view_as_complex(v.x.view(-1, 5, 2)))), "Dft"),
    "real part": (lambda v: fft.ifft(v.z).real, "Dft"),
    "magnitude": (lambda v: fft.fft2(v.x).abs(), "Dft"),
    "squared magnitude": (lambda v: half(v).abs() ** 2 / 7, "Dft"),
    "magnitude by itself": (of(lambda v: half(v).abs(), lambda m: m * m), "Dft"),
    "squared parts": (of(half, lambda z: z.imag.square() + z.real * z.real), "Dft"),
    "root of squared parts": (of(half, lambda z: torch.sqrt(z.real**2 + z.imag**2)), "Dft"),
    "hypot": (of(half, lambda z: torch.hypot(*torch.view_as_real(z).unbind(-1))), "Dft"),
    "summed pairs": (lambda v: torch.view_as_real(half(v)).pow(2).sum(-1), "Dft"),
    "norm of pairs": (lambda v: torch.view_as_real(half(v)).norm(dim=-1), "Dft"),
    "times its conjugate": (of(half, lambda z: (z * z.conj()).real), "Dft"),
    "magnitude past a move": (lambda v: half(v).flip(1).abs().mT.square(), "Dft Slice Transpose"),
    "shifts": (lambda v: fft.fftshift(fft.fft2(fft.ifftshift(v.z, (1, 2))), (1, 2)), "Dft"),
    "odd shift": (lambda v: fft.ifftshift(fft.fft(v.x, 7).abs(), -1), "Dft"),
    "rolls": (lambda v: fft.irfft2(v.z.roll(-8, 1)).roll((1, 25), (1, 2))[..., 3:-2], "Dft"),
    "shifts by cat": (centred_as_in_fastmri, "Dft"),
    "scales": (lambda v: -fft.fft(v.x / 255) * 3, "Dft"),
    "kept modes": (lambda v: fft.fftshift(fft.fft2(v.x), -1)[:, -3:, 3:7], "Dft"),
    "two corners": (corners, "Dft ComplexMul ComplexMul Dft..."),
}

DFT_NEAR_MISSES = {
    "another reader": (of(half, lambda z: z.abs() + z.real), "Dft ComplexAbs Add"),
    "magnitude read twice": (of(lambda v: half(v).abs(), lambda m: m**2 + m), "Dft Pow Add"),
    "shift read twice": (of(lambda v: v.z.roll(2, -1), lambda z: fft.fft(z) + z), "Dft..."),
    "unshifted read too": (of(half, lambda z: fft.ifft(fft.fftshift(z, -1)) - z), "Dft Dft..."),
    "one part twice": (of(half, lambda z: z.real**2 + z.real**2), "Dft..."),
    "parts of two": (lambda v: half(v).real ** 2 + fft.rfft(v.x).imag ** 2, "Dft Dft Pow Pow Add"),
    "weighted parts": (of(half, lambda z: torch.add(z.real**2, z.imag**2, alpha=2)), "Dft Pow Pow Mul Add"),
    "cubed": (lambda v: half(v).abs() ** 3, "Dft Pow"),
    "sum along another axis": (lambda v: torch.view_as_real(half(v)).pow(2).sum(0), "Dft Pow ReduceSum"),
    "negated magnitude": (lambda v: half(v).abs() * -2, "Dft Mul"),
    "tiny scale": (lambda v: fft.irfft(v.z) * 1e-20, "Dft Mul"),
    "shift of half a spectrum": (lambda v: fft.fftshift(half(v)).abs(), "Dft..."),
    "shift before a real inverse": (lambda v: fft.irfft2(fft.ifftshift(v.z), (6, 18)), "Dft..."),
    "shift before a cut": (lambda v: fft.fft(v.z.roll(3, -1), 7), "Dft..."),
    "cat that repeats": (lambda v: cut_and_swapped(fft.fft(v.z), -1, 3, 4), "Dft..."),
    "swapped pairs": (lambda v: fft.fft(torch.view_as_complex(torch.view_as_real(v.z).roll(1, -1))), "Dft..."),
    "flat roll": (lambda v: fft.fft(v.x.roll(3)), "Dft..."),
    "overlapping slices": (of(lambda v: fft.fft(v.z), lambda z: z[..., 1:] - z[..., :-1]), "Dft..."),
    "nine axes": (lambda v: fft.fftn(v.z.view(2, 1, 2, 3, 1, 2, 1, 5, 1), dim=(3, 7)).abs(), "Dft Dft..."),
    "empty signal": (lambda v: fft.fft(v.x[..., :0], 4) + v.z[..., :4], "..."),
}


def wiener(x, psf, noise):
    blur = fft.rfft2(psf, s=x.shape[-2:])
    return fft.irfft2(fft.rfft2(x) * blur.conj() / (blur.abs() ** 2 + noise), s=x.shape[-2:])


def low_pass(v):
    mask = v.x[:1].abs()
    return fft.ifft2(fft.ifftshift(fft.fftshift(fft.fft2(v.x), (1, 2)) * mask, (1, 2))).real


def circular(v):
    return fft.irfft2(half(v) * fft.rfft2(v.x[:1].sin()), v.x.shape[1:])


FILTERS = {
    "constant": (lambda v: fft.irfft2(SPECTRUM * half(v)), "FftFilter"),
    "first axes": (lambda v: fft.irfftn(fft.rfftn(v.x, dim=(0, 1), norm="ortho") * GAINS[:4], dim=(0, 1)), "FftFilter"),
    "complex": (lambda v: fft.ifft2(fft.fft2(v.z, norm="forward") * GAINS / 3)[:, 1:], "FftFilter"),
    "at run time": (circular, "Slice Sin Dft FftFilter"),
    "kernel first": (lambda v: fft.ifft(fft.fft(v.x[0, 0]) * fft.fft(v.z)).abs(), "Dft FftFilter..."),
    "kernel with a new axis": (lambda v: fft.ifft(fft.fft(v.z) * fft.fft(v.x[:, 0])[:, None]), "Dft FftFilter..."),
    "between shifts": (low_pass, "FftFilter..."),
    "constant Wiener": (lambda v: wiener(v.x, GAINS[:3, :3], 0.01), "FftFilter"),
    "Wiener at run time": (lambda v: wiener(v.x, v.x[0, :3, :3], v.x.var()), "Dft FftFilter..."),
    "quotient": (lambda v: fft.ifft(fft.fft(v.z) / (1 + v.x[0] ** 2)), "FftFilter..."),
    # Near misses
    "spectrum read twice": (of(half, lambda z: fft.irfft2(z * z.abs())), "Dft ComplexAbs ComplexMul Dft"),
    "product read twice": (of(lambda v: fft.fft(v.z) * v.x, lambda z: fft.ifft(z) + z), "Dft ComplexMul Dft..."),
    "another length": (lambda v: fft.irfft2(half(v) * SPECTRUM, (6, 11)), "Dft ComplexMul Dft"),
    "other axes": (lambda v: fft.ifft(fft.fft(v.z) * GAINS, dim=1), "Dft ComplexMul Dft"),
    "forward twice": (lambda v: fft.fft(fft.fft(v.z) * GAINS), "Dft ComplexMul Dft"),
    "one shift": (lambda v: fft.ifft(fft.fftshift(fft.fft(v.z), -1) * GAINS), "Dft ComplexMul Dft"),
    "shifted signal": (lambda v: fft.ifft(fft.fft(v.z.roll(1, -1)) * GAINS), "Dft ComplexMul Dft"),
    "complex signal, real result": (lambda v: fft.irfft(fft.fft(v.z)[..., :6] * SPECTRUM), "Dft ComplexMul Dft"),
    "a bank of filters": (lambda v: fft.ifft(fft.fft(v.z[:, :1]) * GAINS), "Dft ComplexMul Dft..."),
    "filter out of range": (
        lambda v: fft.ifft(fft.fft(v.z * 1e-20) * (GAINS * 1e25) / (GAINS * 1e-25)) * 1e-30,
        "ComplexMul Dft Dft...",
    ),
    "quotient by halves": (lambda v: fft.ifft(fft.fft(v.z) / (1 + 2 * (v.x > 0).half())), "Dft Dft..."),
    "unbounded quotient": (lambda v: fft.ifft(fft.fft(v.z) * v.z / v.x.exp()), "Dft ComplexMul Dft..."),
}


def stft(v, signal=None, **options):
    return torch.stft(v.signal if signal is None else signal, 16, 4, window=v.window, return_complex=True, **options)


def istft(v, frames=None, **options):
    return torch.istft(v.frames if frames is None else frames, 16, 4, window=v.window, **options)


def padded(v, mode):
    return functional.pad(v.signal.unsqueeze(1), (6, 5), mode).squeeze(1)


def strided(signal, hop, step, left_out=0):
    batch, samples = signal.shape
    return signal.as_strided((batch, (samples - 16) // hop + 1 - left_out, 16), (samples, hop, step))


def folded(frames, hop=4, padding=0, size=16):
    length = (frames.shape[-1] - 1) * hop + size - 2 * padding
    return functional.fold(frames, (1, length), (1, size), stride=(1, hop), padding=(0, padding))


def as_in_torchaudio(v):
    spectrum = stft(v, v.signal.view(-1, v.signal.shape[-1]))
    return (spectrum.reshape(1, -1, *spectrum.shape[-2:]) / v.window.square().sum().sqrt()).abs().pow(2.0).mT


STFTS = {
    "stft": (stft, "Stft"),
    "every option": (
        lambda v: stft(v, v.signal[0], pad_mode="circular", normalized=True, onesided=False),
        "Gather Stft",
    ),
    "frames first": (lambda v: stft(v).transpose(1, 2)[..., :-1], "Stft"),
    "as in Whisper": (lambda v: stft(v)[..., :-1].abs() ** 2, "Stft"),
    "as in torchaudio": (as_in_torchaudio, "Stft"),
    "transposed pairs": (lambda v: torch.view_as_real(stft(v)).transpose(2, 1).pow(2).sum(-1).pow(1), "Stft"),
    "inner frames": (lambda v: stft(v, pad_mode="replicate")[..., 2:-2], "Stft"),
    "padded first": (lambda v: stft(v, padded(v, "reflect"), center=False), "Stft"),
    "zeros twice": (lambda v: stft(v, padded(v, "constant") / 8, pad_mode="constant"), "Stft"),
    "unfold": (lambda v: fft.rfft(v.signal.unfold(-1, 16, 5) * v.window).abs(), "Stft"),
    "unfold, extended": (lambda v: fft.fft(v.signal.unfold(1, 9, 11), 12, norm="ortho"), "Stft"),
    "as_strided": (lambda v: fft.rfft(strided(v.signal, 5, 1)), "Stft"),
    "istft": (istft, "Istft"),
    "longer istft": (lambda v: istft(v, length=60, normalized=True) * 2, "Istft"),
    "istft, frames first": (lambda v: istft(v, v.frames[:, :, :9].mT)[:, 3:-1], "Slice Istft"),
    "istft of fewer bins": (lambda v: istft(v, functional.pad(stft(v)[:, :-1], (0, 0, 0, 1))), "Stft Istft"),
    "as in Vocos": (lambda v: folded(fft.irfft(v.frames, 16, 1) * v.window[None, :, None])[:, 0, 0, 6:-6], "Istft"),
    "fold, frames first": (lambda v: folded((v.window * fft.irfft(stft(v).mT)).mT, 5, 2), "Stft Istft"),
    "fold with gaps": (lambda v: folded(fft.irfft(v.frames, dim=1, norm="ortho"), 19), "Istft"),
}

STFT_NEAR_MISSES = {
    "padded twice": (lambda v: stft(v, padded(v, "replicate")), "Pad Stft"),
    "padded with ones": (lambda v: stft(v, functional.pad(v.signal, (2, 2), value=1), center=False), "Pad Stft"),
    "cut first": (lambda v: stft(v, functional.pad(v.signal, (2, -2)), center=False), "Pad Stft"),
    "no first bin": (lambda v: stft(v)[:, 1:].abs(), "Stft Slice"),
    "frames beyond the padding": (lambda v: stft(v)[..., 3:].abs(), "Stft Slice"),
    "batch last": (lambda v: stft(v).abs().permute(1, 2, 0), "Stft Transpose"),
    "a window for each item": (lambda v: fft.rfft(v.signal.unfold(-1, 16, 4) * v.signal[:, None, :16]), "Dft..."),
    "across frames": (lambda v: fft.rfft(v.signal.unfold(-1, 16, 4), dim=1), "Dft..."),
    "every other sample": (lambda v: fft.rfft(strided(v.signal, 40, 2, 1)), "Dft..."),
    "a frame short": (lambda v: fft.rfft(strided(v.signal, 5, 1, 1)), "Dft..."),
    "frames cut": (lambda v: fft.rfft(v.signal.unfold(-1, 16, 4), 12), "Dft..."),
    "complex signal": (lambda v: stft(v, v.z.flatten(1)), "ComplexMul Dft..."),
    "zero for the first bin": (lambda v: istft(v, functional.pad(v.frames[:, 1:], (0, 0, 1, 0))), "Istft..."),
    "a gain for each frame": (lambda v: folded(fft.irfft(v.frames, dim=1) * v.x[0, 0]), "Dft..."),
    "frames read twice": (of(lambda v: fft.irfft(v.frames, dim=1), lambda y: folded(y) + y.sum()), "Dft..."),
    "two channels": (lambda v: folded(fft.irfft(v.frames, dim=1), 3, 1, 8), "Dft..."),
}

POINTWISE = {
    "product": (lambda v: v.z * SPECTRUM[:, :1], "ComplexMul"),
    "with a conjugate": (lambda v: v.z.conj() * fft.fft(v.x), "Dft ComplexMul"),
    "with a real": (lambda v: v.x * v.z, "ComplexMul"),
    "magnitude": (lambda v: v.z.abs(), "ComplexAbs"),
    "power": (lambda v: v.z.abs().square(), "ComplexAbs"),
    "log1p": (lambda v: fft.fft(v.x).abs().log1p(), "Dft Log1p"),
}


@pytest.mark.parametrize(
    "cases",
    [DFTS, DFT_NEAR_MISSES, FILTERS, STFTS, STFT_NEAR_MISSES | POINTWISE],
    ids=["dfts", "dft near misses", "filters", "stfts", "stft near misses and pointwise"],
)
@pytest.mark.filterwarnings("ignore:The length of signal")
def test_nodes_and_values(onnx_path, cases):
    check(onnx_path, cases)


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore:axis .* takes fewer sizes")
def test_fusions_hold_at_dynamic_sizes(onnx_path):
    names = ["real", "inverse", "squared parts", "shifts", "two corners", "at run time", "between shifts"]
    names += [
        "constant Wiener",
        "stft",
        "as in Whisper",
        "padded first",
        "unfold",
        "as_strided",
        "istft",
        "as in Vocos",
        "with a real",
    ]
    cases = {name: (DFTS | FILTERS | STFTS | POINTWISE)[name] for name in names}
    cases["constant Wiener"] = (cases["constant Wiener"][0], "FftFilter...")
    batch, height, width, samples = map(Dim, ("batch", "height", "width", "samples"))
    image = {0: batch, 1: height, 2: width}
    dynamic = (image, image, {0: batch, 1: samples}, {0: batch, 2: width})
    check(onnx_path, cases, dynamic, [(1, 7, 5, 17), (3, 4, 9, 333), (1, 5, 5003, 64)])


def test_rolls_by_a_dynamic_amount(onnx_path):
    def forward(x):
        n, z = x.shape[1], torch.complex(x, 2 * x)
        alone = x.roll(n // 2, 1), x.roll(-3 * n - 1), z.roll((n, -(n // 3)), (0, 1))
        return *alone, fft.fft(x.roll(n // 2, 1)), fft.ifft(x.roll(n // 2, 1) / 2), fft.fft(x).roll(n // 2, 1)

    export(Function(forward), (torch.randn(3, 10),), onnx_path, ({1: Dim("n", min=2)},))
    for x in (torch.randn(3, n) for n in (2, 7, 10)):
        for found, expected in zip(load(onnx_path, "cpu").run(x), forward(x.double()), strict=True):
            assert_close(found, expected.resolve_conj(), 3e-6)


def test_corners_that_overlap_on_a_short_axis(onnx_path):
    def forward(x):
        spectrum = fft.fft(x)
        return spectrum[:3] * spectrum[-3:]

    export(Function(forward), (torch.randn(40),), onnx_path, ({0: Dim("n", min=3)},))
    assert nodes_by_output(onnx_path)[0]["Dft"] == 1
    for x in map(torch.randn, (3, 5, 6, 41)):
        assert_close(load(onnx_path, "cpu").run(x)[0], forward(x.double()), 3e-6)


@pytest.mark.parametrize(
    ("model", "shape", "nodes"),
    [
        (models.Wiener(5), (1, 3, 16, 16), "FftFilter"),
        (models.GlobalFilter(4, 7, 7), (2, 7, 7, 4), "FftFilter"),
        (models.CentredSpectrum(), (2, 1, 8, 9), "Dft Log1p"),
        (models.StftMask(16, 4), (2, 80), "Stft ComplexAbs Log1p Conv Sigmoid ComplexMul Istft"),
    ],
    ids=["wiener", "gfnet", "fftshift", "stft"],
)
@pytest.mark.thorough
def test_benchmark_models(onnx_path, model, shape, nodes):
    export(model, (torch.randn(shape),), onnx_path)
    assert nodes_by_output(onnx_path) == [Counter(nodes.split())]


@pytest.mark.parametrize("make", [lambda z: z, fft.fft], ids=["an input", "a spectrum"])
def test_a_view_as_another_dtype_is_refused(onnx_path, make):
    with pytest.raises(InputError, match="does not export for complex tensors"):
        export(Function(lambda z: make(z).view(torch.float32).abs()), (SPECTRUM,), onnx_path)


def test_real_bins_of_an_stft_keep_their_angle(onnx_path):
    model = Function(lambda x: torch.stft(x, 14, 2, window=torch.ones(14), center=False, return_complex=True).angle())
    x = -torch.rand(2, 60) - torch.tensor([3.0, 0]).repeat(30)
    export(model, (x,), onnx_path)
    for angles in (load(onnx_path, "cpu").run(x)[0], stock_session(onnx_path).run(None, {"x": x.numpy()})[0]):
        np.testing.assert_allclose(angles[:, [0, -1]], np.pi, rtol=1e-6)
