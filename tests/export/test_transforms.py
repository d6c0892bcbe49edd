"""torch.fft and complex arithmetic, through export. Each export holds many results, to keep this quick."""

import numpy as np
import pytest
import torch
from torch import fft, nn
from torch.export import Dim
from torch.nn import functional

from blockwave import InputError
from blockwave.export import export
from blockwave.models import convn
from blockwave.runtime import load, validate
from blockwave.trees import map_leaves
from tests.reference import assert_close
from tests.support import Binary, Function, op_types, transform_nodes

ANY = Dim.DYNAMIC


class Many(nn.Module):
    def __init__(self, functions):
        super().__init__()
        self.functions = functions

    def forward(self, x, z):
        return {name: function(x, z) for name, function in self.functions.items()}


def check(path, functions, shape, dynamic=(), other_shapes=(), tolerance=2e-6):
    def inputs(shape):
        return torch.randn(shape), torch.randn(shape, dtype=torch.complex64)

    export(Many(functions), inputs(shape), path, ({axis: Dim(f"d{axis}") for axis in dynamic},) * 2)
    assert not {"DFT", "STFT"} & set(op_types(path))
    session = load(path, "cpu")
    for x, z in map(inputs, [shape, *other_shapes]):
        expected = Many(functions)(x.double(), z.to(torch.complex128))
        for (name, wanted), found in zip(expected.items(), session.run(x, z), strict=True):
            assert np.iscomplexobj(found) == wanted.is_complex(), name
            try:
                assert_close(found, wanted.resolve_conj().resolve_neg(), tolerance)
            except AssertionError:
                pytest.fail(f"{name} is wrong at {tuple(x.shape)}")


TRANSFORMS = {
    "fft": lambda x, z: fft.fft(z),
    "fft of real, padded": lambda x, z: fft.fft(x, 23, 1, "ortho"),
    "ifft, cut": lambda x, z: fft.ifft(z, n=3, dim=-2, norm="forward"),
    "rfft": lambda x, z: fft.rfft(x, norm="forward"),
    "rfft of the batch": lambda x, z: fft.rfft(x, dim=0),
    "irfft": lambda x, z: fft.irfft(z),
    "irfft, odd": lambda x, z: fft.irfft(z, 7, 1, "ortho"),
    "irfft, long": lambda x, z: fft.irfft(z, 64),
    "hfft": lambda x, z: fft.hfft(z),
    "ihfft": lambda x, z: fft.ihfft(x),
    "fft2": lambda x, z: fft.fft2(z, norm="ortho"),
    "ifft2": lambda x, z: fft.ifft2(z, (4, 30)),
    "rfft2, swapped": lambda x, z: fft.rfft2(x, dim=(2, 1)),
    "irfft2": lambda x, z: fft.irfft2(z, s=x.shape[1:]),
    "fftn": lambda x, z: fft.fftn(x),
    "ifftn": lambda x, z: fft.ifftn(z, s=(-1, 5)),
    "rfftn": lambda x, z: fft.rfftn(x, (3, 11), (0, 2)),
    "irfftn": lambda x, z: fft.irfftn(z, norm="forward"),
    "kept modes": lambda x, z: fft.fft2(z)[:, -3:, 1:4],
    "fftshift": lambda x, z: fft.fftshift(z),
    "ifftshift": lambda x, z: fft.ifftshift(x, 1),
    "fftfreq": lambda x, z: fft.fftfreq(x.shape[1], 0.5)[:, None] + fft.rfftfreq(n=x.shape[2]),
}


def test_every_transform(onnx_path):
    check(onnx_path, TRANSFORMS, (2, 7, 10))


@pytest.mark.thorough
def test_every_transform_at_dynamic_sizes(onnx_path):
    names = ["fft of real, padded", "irfft", "ifft2", "rfft2, swapped", "irfftn", "kept modes", "fftshift", "fftfreq"]
    check(
        onnx_path,
        {name: TRANSFORMS[name] for name in names},
        (2, 7, 10),
        [0, 1, 2],
        [(3, 6, 13), (1, 40, 9), (2, 257, 300)],
    )


LONG = {name: TRANSFORMS[name] for name in ("fft", "rfft", "irfft")}


@pytest.mark.parametrize("length", [1000, 4099, pytest.param(48000, marks=pytest.mark.thorough)])
def test_long_transforms_cost_far_less_than_the_square(onnx_path, length):
    check(onnx_path, LONG, (2, 1, length))
    assert onnx_path.stat().st_size < 8000 * length  # one whole matrix would take 16 * length**2


def test_long_dynamic_length(onnx_path):
    check(onnx_path, LONG, (1, 1, 5000), [2], [(1, 1, 3), (1, 1, 65537)])


@pytest.mark.filterwarnings("error:axis n")
def test_short_dynamic_length_has_no_limit(onnx_path):
    export(Function(fft.rfft), (torch.randn(64),), onnx_path, ({0: Dim("n", max=10**5)},))
    x = torch.randn(10**5)
    assert_close(load(onnx_path, "cpu").run(x)[0], fft.rfft(x.double()), 2e-6)


def window(x, taps):
    return torch.hamming_window(taps, dtype=x.dtype)


def test_short_time_transforms(onnx_path):
    def there_and_back(x, hop, length, **options):
        spectrum = torch.stft(x[:, 0], 30, hop, return_complex=True, **options)
        return torch.istft(spectrum * spectrum.abs(), 30, hop, length=length, **options)

    functions = {
        "stft": lambda x, z: torch.stft(x[:, 0], 32, window=window(x, 32), return_complex=True),
        "narrow window": lambda x, z: x[0, 0].stft(
            31, 7, 20, window(x, 20), False, normalized=True, return_complex=True
        ),
        "complex": lambda x, z: torch.stft(z[:, 0], 16, 16, window=window(x, 16), pad_mode="constant"),
        "istft": lambda x, z: there_and_back(x, 7, None, window=window(x, 30)),
        "istft, cut": lambda x, z: there_and_back(x, 10, 90, window=window(x, 30), center=False, normalized=True),
        "istft, two-sided": lambda x, z: there_and_back(x, 15, x.shape[-1], window=window(x, 30), onesided=False),
    }
    check(onnx_path, functions, (2, 1, 200))


def assigned(x, z):
    out = torch.zeros_like(z)
    out[:, 1:3] = z[:, :2] * 2
    out[:, 2:5, 1:] = x[:, :3, 1:]
    out[0, ::2] += 1j
    out.imag[:, 0] = 3
    return out


ARITHMETIC = {
    "sum": lambda x, z: 1 - z + x * 2j - torch.add(x, z, alpha=3),
    "product": lambda x, z: z * z.conj().flip(1) * (1 + 2j) * x,
    "quotient": lambda x, z: z / (z.roll(1, 2) + 9) / 3 + 2 / (z + 9) + z / (x + 9),
    "powers": lambda x, z: z**2 + z.square() + (z + 9) ** -3 + z**0.5 + (z + 9).rsqrt() + 2**z,
    "parts": lambda x, z: z.real * z.conj().imag + z.abs() + z.angle() + (-x.abs() + 0j).angle(),
    "polar": lambda x, z: torch.polar(x.abs(), x) + torch.exp(1j * x) + z.exp() + z.log() + z.sgn(),
    "trigonometry": lambda x, z: z.sin() + z.cos() + z.sinh() + z.cosh(),
    "views": lambda x, z: torch.view_as_complex(torch.view_as_real(z).flip(-1)).permute(2, 0, 1).flatten(1).T[None],
    "cast": lambda x, z: x.to(z.dtype) + torch.complex(x, -x) + z.new_ones(1),
    "matmul": lambda x, z: z @ z.mH @ z + functional.linear(z, z[0]).sum(-1, keepdim=True),
    "einsum": lambda x, z: torch.einsum("bij,bkj,bk->bi", z, z.conj(), z[:, :, 0]),
    "reductions": lambda x, z: (
        z.sum(0) + z.mean((0, 2))[:, None] + z.cumsum(1)[0] + z.var() + torch.linalg.vector_norm(z)
    ),
    "joins": lambda x, z: torch.stack(torch.cat([z, x], 1).chunk(2, 1)).movedim(0, -1).repeat(1, 2, 1, 1),
    "pads": lambda x, z: functional.pad(functional.pad(z, (1, -1, 2, 0), value=2), (2, 1), "reflect"),
    "wrap": lambda x, z: functional.pad(z, (2, 1), "circular").unbind(1)[1].narrow(1, 1, 3),
    "indices": lambda x, z: z[:, [0, 2, 2], 1::2] + z[..., -1:].index_select(1, torch.tensor([1])),
    "where": lambda x, z: torch.where(x > 0, z, 1j).masked_fill(x < -1, 2) * (z != 0),
    "assignment": assigned,
}


def test_complex_arithmetic(onnx_path):
    check(onnx_path, ARITHMETIC, (2, 5, 6), tolerance=1e-5)


@pytest.mark.thorough
def test_complex_arithmetic_with_a_dynamic_batch(onnx_path):
    check(onnx_path, ARITHMETIC, (2, 5, 6), [0], [(1, 5, 6), (4, 5, 6)], 1e-5)


def test_phase_of_a_real_bin_is_not_flipped_by_rounding(onnx_path):
    model, x = Function(lambda x: fft.rfft(x).angle()), -torch.rand(4, 16) - torch.tensor([3.0, 0]).repeat(8)
    export(model, (x,), onnx_path, ({1: ANY},))
    np.testing.assert_allclose(load(onnx_path).run(x)[0][:, [0, -1]], np.pi, rtol=1e-6)


def test_unsupported_operation_is_named_with_its_line(onnx_path):
    class Model(nn.Module):
        def forward(self, z):
            return torch.logcumsumexp(z, 0)

    line = Model.forward.__code__.co_firstlineno + 1
    with pytest.raises(
        InputError, match=rf"logcumsumexp at .*test_transforms.py:{line}: it does not export for complex"
    ):
        export(Model(), (torch.randn(3, dtype=torch.complex64),), onnx_path)


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_convn_over_four_axes(onnx_path, dtype):
    model = Binary(lambda x, k: convn(x, k, "same", (1, 2, 3, 4)))
    inputs = torch.randn(2, 5, 6, 4, 7, dtype=dtype), torch.randn(3, 2, 3, 4, dtype=dtype)
    export(model, inputs, onnx_path, ({0: ANY}, None))
    assert validate(model, onnx_path, inputs, tolerance=2e-6).passed


def spectral_product(n, first, last, combine=torch.mul, dim=-1):
    return lambda x, k: fft.irfft(combine(fft.rfft(x, n, dim), fft.rfft(k, n, dim)), n, dim).narrow(
        dim, first, last - first
    )


def two_axes(x, k):
    size = [n + 4 for n in x.shape[-2:]]
    return fft.ifft2(fft.fft2(x, size, norm="ortho") * fft.fft2(k, size)).real[..., 2:-2, 2:-2:2]


@pytest.mark.parametrize(
    ("function", "x", "k", "recognised"),
    [
        (spectral_product(40, 0, 40), (2, 3, 30), (3, 9), True),
        (spectral_product(30, 8, 30), (2, 3, 30), (9,), True),
        (spectral_product(45, 3, 20, lambda a, b: -2 * b.conj() * a), (2, 1, 30), (4, 9), True),
        (spectral_product(40, 4, 34, lambda a, b: torch.einsum("bif,iof->bof", a, b)), (2, 3, 30), (3, 3, 9), True),
        (lambda x, k: fft.irfft(fft.rfft(x, 64, 1) * fft.rfft(k, 64).T, dim=1)[:, :30], (2, 30, 3), (3, 30), True),
        (two_axes, (2, 3, 12, 11), (5, 5), True),
        (spectral_product(30, 7, 30), (2, 3, 30), (9,), False),
        (spectral_product(25, 8, 25), (2, 3, 30), (9,), False),
        (spectral_product(40, 0, 40, lambda a, b: a * b * 1j), (2, 3, 30), (9,), False),
        (spectral_product(40, 0, 40, lambda a, b: a * b.real), (2, 3, 30), (9,), False),
        (spectral_product(40, 0, 40, lambda a, b: a * b + a), (2, 3, 30), (9,), False),
    ],
)
def test_only_linear_convolutions_are_recognised(onnx_path, function, x, k, recognised):
    model, x = Function(function, k=torch.randn(k)), torch.randn(x)
    export(model, (x,), onnx_path, ({0: ANY},))
    assert ("FftConv" in op_types(onnx_path), bool(transform_nodes(onnx_path))) == (recognised, not recognised)
    assert validate(model, onnx_path, (x,), tolerance=2e-6).passed


def test_recognised_with_a_run_time_kernel_and_a_scale_that_depends_on_size(onnx_path):
    def forward(x, k):
        n = x.shape[-1] + k.shape[-1]
        return fft.irfft(fft.rfft(x, n, norm="ortho") * fft.rfft(k, n), n)[..., 1:-1]

    inputs = map_leaves(lambda shape: torch.randn(2, shape), (50, 8))
    export(Binary(forward), inputs, onnx_path, ({1: ANY}, {1: ANY}))
    assert "FftConv" in op_types(onnx_path)
    assert validate(Binary(forward), onnx_path, inputs, tolerance=2e-6).passed


def capped(x, k):
    n = 2 * min(x.shape[-1], 256)
    return fft.irfft(fft.rfft(x, n, norm="ortho") * fft.rfft(k, n, norm="ortho"), n, norm="ortho")[..., : n // 2]


@pytest.mark.parametrize(
    ("function", "axis"),
    [
        (lambda x, k: fft.irfft(fft.rfft(x, 128) * fft.rfft(x[..., :16].tanh(), 128)[0], 128)[..., :64], 0),
        (lambda x, k: fft.irfft(fft.rfft(x * 1e-7, 128) * fft.rfft(k, 128) + 1e-6)[..., :64], 0),
        (capped, 2),
        (lambda x, k: fft.rfft(x * torch.hann_window(x.shape[-1])), 2),
    ],
    ids=["first item's kernel", "small offset", "capped length", "window"],
)
def test_what_only_holds_for_the_example_is_not_assumed(onnx_path, function, axis):
    model, x = Function(function, k=torch.randn(3, 16)), torch.randn(1, 3, 64)
    export(model, (x,), onnx_path, ({axis: ANY},))
    report = validate(model, onnx_path, (x,))
    assert report.passed, report
    assert len({check.shapes for check in report.checks}) > 2
