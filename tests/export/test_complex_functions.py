"""Elementary functions of complex values, against complex128, and the complex operations that PyTorch decomposes."""

import itertools

import numpy as np
import pytest
import torch
from torch import fft, linalg
from torch.nn import functional

from blockwave.export import export
from blockwave.export.lowering._complex_functions import FUNCTIONS
from blockwave.runtime import load
from tests.export.eager_rules import by_rule
from tests.export.hostile import mismatches
from tests.support import Function

SIZES = [0.0, 1e-30, 1e-12, 1e-4, 0.3, 0.9999, 1.0, 1.0001, 1.5, 7.0, 50.0, 120.0, 1e6, 1e30]
GRID = torch.tensor([complex(*z) for z in itertools.product([*SIZES, *(-size for size in SIZES)], repeat=2)])


def wrong_points(name, found):
    """Left out: results that overflow, and angles so large that a runtime's sine, or scaling them, has no digits."""
    truth = getattr(torch, name)(GRID.cdouble())
    angle = GRID.real if name in ("sin", "cos", "tan") else GRID.imag
    is_periodic = not name.startswith(("a", "log", "sqrt", "sgn"))
    fair = (truth.abs() < 1e35) & ((angle.abs() < 100) | (not is_periodic))
    # Near the unit circle a logarithm is right to the rounding of its argument. PyTorch's own acos cancels near 1.
    floor = {"log": 2e-7, "log2": 2e-7, "log10": 2e-7, "acos": 1e-15}.get(name, 1e-37)
    return GRID[fair & ~((found - truth).abs() <= 5e-6 * truth.abs() + floor)].tolist()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_over_the_whole_plane(name):
    assert wrong_points(name, *by_rule(getattr(torch.ops.aten, name).default, GRID)) == []


@pytest.mark.thorough
def test_over_the_whole_plane_in_a_file(onnx_path):
    export(Function(lambda z: [getattr(z, name)() for name in FUNCTIONS]), (GRID,), onnx_path)
    results = zip(FUNCTIONS, load(onnx_path, "cpu").run(GRID), strict=True)
    wrong = {name: wrong_points(name, torch.from_numpy(found)) for name, found in results}
    assert {name: points for name, points in wrong.items() if points} == {}


def low_pass(v):
    spectrum = fft.rfft(v.x)
    spectrum[..., fft.rfftfreq(6) > 0.2] = 0
    return fft.irfft(spectrum)


def test_everyday_spellings(onnx_path):
    cases = {
        "low pass": low_pass,
        "zero": lambda v: (v.z * 0j, v.x * 0j, (v.x * 0j).exp()),
        "tanh": lambda v: v.z.tanh().prod(1),
        "diagonal": lambda v: v.z[0].clone().fill_diagonal_(2j),
    }
    assert mismatches(onnx_path, cases, atol=1e-6) == {}


DECOMPOSED = {
    "products": lambda v: (v.z[0].kron(v.z[1]), v.z[0, 0].outer(v.z[0, 1]), torch.tensordot(v.z, v.z, ([2], [2]))),
    "mixtures": lambda v: (v.z.lerp(v.z * 1j, 0.3), v.z.addcmul(v.z, v.z), v.z.diff(), v.z[0].trace()),
    "norms": lambda v: (linalg.matrix_norm(v.z), functional.normalize(v.z), *torch.var_mean(v.z, 1)),
    "tests": lambda v: (v.z.isfinite(), v.z.isreal(), v.z.isclose(v.z.conj())),
    "copies": lambda v: (v.z.repeat_interleave(2, 1), v.z.tile(2), v.z.rot90()),
}


@pytest.mark.thorough
def test_decomposed_operations(onnx_path):
    assert mismatches(onnx_path, DECOMPOSED, atol=2e-6) == {}


@pytest.mark.thorough
def test_random_values_have_pytorchs_distribution(onnx_path):
    def draws(z):
        made = [make(z.shape, dtype=z.dtype) for make in (torch.rand, torch.randn)]
        return *made, torch.rand_like(z), torch.randn_like(z), z.clone().normal_(2, 3), z.clone().uniform_(-1, 3)

    def moments(z):
        return z.mean(), z.real.std(), z.imag.std(), np.corrcoef(z.real, z.imag)[0, 1]

    z = torch.zeros(100_000, dtype=torch.complex64)
    export(Function(draws), (z,), onnx_path)
    for found, wanted in zip(load(onnx_path, "cpu").run(z), draws(z), strict=True):
        np.testing.assert_allclose(moments(found), moments(wanted.numpy()), atol=0.08)
