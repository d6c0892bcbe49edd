"""Solving, inverting and factoring, against LAPACK in double precision."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest
import torch
from torch import linalg
from torch.export import Dim

from blockwave import InputError
from blockwave.export import export
from blockwave.export.lowering._matrix_rules import MATRIX_RULES, MOST_ROWS
from blockwave.runtime import build_engine, load, validate
from blockwave.runtime.triton_server.rows import why_rows_may_mix
from blockwave.signature import read_signature
from blockwave.torch_internals import tree_leaves, tree_map
from tests.export.eager_rules import by_rule, doubled
from tests.support import Function, needs_tensorrt

aten = torch.ops.aten
both_dtypes = pytest.mark.parametrize("dtype", [torch.float32, torch.complex64], ids=["real", "complex"])
pytestmark = pytest.mark.filterwarnings("ignore:torch.cholesky is deprecated")


def normal(*shape, dtype):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape)))


def calls(rows, dtype):
    """Each is an overload, its arguments and its options. The first pivot is 0, and the unread triangle is NaN."""
    a, b = normal(3, rows, rows, dtype=dtype), normal(2, 1, rows, 2, dtype=dtype)
    a = a + 3 * torch.eye(rows).flip(0)
    a[:, 0, 0] *= rows == 1
    positive = a @ a.mH + torch.eye(rows)
    lower = linalg.cholesky(positive)
    unread = torch.full((rows, rows), torch.nan).triu(1)
    return [
        *((aten.linalg_solve.default, (a, sides), {}) for sides in (b, b[0, 0, :, 0], a[..., 0] + 1)),
        (aten.linalg_solve.default, (a[0], b), {}),
        (aten.linalg_solve.default, (a, b.mT), {"left": False}),
        (aten.linalg_solve_ex.default, (a, b), {}),
        *((op.default, (a,), {}) for op in (aten.inverse, aten.linalg_inv, aten.linalg_inv_ex)),
        *((op.default, (a,), {}) for op in (aten.det, aten.linalg_det, aten.slogdet, aten.linalg_slogdet)),
        (aten.logdet.default, (a if a.is_complex() else positive,), {}),
        *((aten.linalg_matrix_power.default, (a, exponent), {}) for exponent in (-2, 0, 5)),
        (aten.matrix_power.default, (a, -1), {}),
        (aten.linalg_cholesky.default, (positive + unread,), {}),
        (aten.linalg_cholesky_ex.default, (positive + unread.T,), {"upper": True}),
        *([(aten.cholesky.default, (positive, True), {})] if hasattr(aten, "cholesky") else []),  # gone in torch 2.14
        (aten.cholesky_solve.default, (b, lower), {}),
        (aten.cholesky_inverse.default, (lower.mH, True), {}),
        (aten.linalg_solve_triangular.default, (lower + unread, b), {"upper": False}),
        (
            aten.linalg_solve_triangular.default,
            (a / 4 + unread.T, b.mT),
            {"upper": True, "left": False, "unitriangular": True},
        ),
    ]


@both_dtypes
@pytest.mark.parametrize("rows", [1, 2, 5])
def test_every_rule(rows, dtype):
    cases = calls(rows, dtype)
    assert {op.overloadpacket for op, _, _ in cases} == set(MATRIX_RULES)
    for op, args, options in cases:
        wanted = tree_leaves(tuple(r) if isinstance(r := op(*tree_map(doubled, args), **options), tuple) else r)
        for found, truth in zip(by_rule(op, *args, **options), wanted, strict=True):
            scale = float(truth.abs().max())
            torch.testing.assert_close(doubled(found), truth, rtol=0, atol=1e-5 * scale, msg=f"{op} {options}")


@both_dtypes
@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
def test_ill_conditioned_systems_are_solved_as_well_as_by_pytorch(dtype, scale):
    left, right = linalg.qr(normal(2, 50, MOST_ROWS, MOST_ROWS, dtype=dtype)).Q
    a, b = left * torch.logspace(0, -4, MOST_ROWS) @ right * scale, normal(50, MOST_ROWS, 2, dtype=dtype)
    truth = linalg.solve(doubled(a), doubled(b))
    (found,) = by_rule(aten.linalg_solve.default, a, b)
    assert (found - truth).norm() < 2 * (linalg.solve(a, b) - truth).norm()


@both_dtypes
def test_singular_matrices(dtype):
    a = torch.tensor([[[1, 2, 3], [2, 4, 6], [0, 0, 1]], [[0] * 3] * 3, [[1, 0, 0], [0, 0, 2], [0, 1, 0]]], dtype=dtype)
    assert by_rule(aten.linalg_det.default, a)[0].tolist() == [0, 0, -2]
    assert by_rule(aten.linalg_slogdet.default, a)[0].tolist() == [0, 0, -1]
    inverse, info = by_rule(aten.linalg_inv_ex.default, a)
    assert info.tolist() == linalg.inv_ex(a).info.tolist() == [2, 1, 0]
    assert inverse.isfinite().all(-1).all(-1).tolist() == [False, False, True]
    assert by_rule(aten.linalg_cholesky_ex.default, a)[1].tolist() == linalg.cholesky_ex(a).info.tolist()


def test_a_large_matrix_is_refused_by_name(onnx_path):
    with pytest.raises(InputError, match=rf"linalg_inv at .*:\d+: .* 1 to {MOST_ROWS} rows, and this one has 500"):
        export(Function(linalg.inv), (torch.eye(500),), onnx_path)


@pytest.mark.thorough
def test_dynamic_rows_are_refused_by_name(onnx_path):
    with pytest.raises(InputError, match=r"linalg_inv at .*:\d+: .* dynamic number of rows"):
        export(Function(linalg.inv), (torch.eye(3),), onnx_path, ({0: "n", 1: "n"},))


@pytest.mark.thorough
def test_one_matrix_for_a_dynamic_batch_keeps_its_rows_apart(onnx_path):
    matrix, x = torch.tensor([[1.0, 2], [3, 4]]), torch.rand(3, 4, 2, 5)
    export(Function(lambda x: linalg.solve(matrix, x)), (x,), onnx_path, ({0: Dim("batch")},))
    np.testing.assert_allclose(load(onnx_path, "cpu").run(x[:1])[0], linalg.solve(matrix, x[:1]), atol=1e-5)
    model = onnx.load(onnx_path)
    assert why_rows_may_mix(ir.from_proto(model), read_signature(model), "batch") is None


def beamformer(x):
    spectrum = torch.fft.rfft(x)
    covariance = spectrum @ spectrum.mH + torch.eye(2)
    return linalg.solve(covariance.cdouble(), spectrum.cdouble()).abs().float()


def test_beamformer_in_double_precision(onnx_path):
    model, x = Function(beamformer), torch.randn(3, 2, 16)
    with pytest.warns(UserWarning, match=r"at .*:\d+ is complex128.* computes in float32"):
        export(model, (x,), onnx_path)
    assert validate(model, onnx_path, (x,)).passed


@needs_tensorrt
@pytest.mark.thorough
def test_dynamic_batch_runs_and_builds(onnx_path):
    def outputs(x):
        a = x[..., :3] + torch.eye(3).flip(0) * 4
        factor = linalg.cholesky(a @ a.mT)
        solutions = linalg.solve(a * 1j, x + 0j).imag, linalg.solve(torch.eye(3) + a.mean(0), x[None])
        return *solutions, *linalg.inv_ex(a), a.det(), torch.cholesky_solve(x, factor)

    model = Function(outputs)
    export(model, (torch.rand(2, 3, 5),), onnx_path, ({0: Dim("batch", max=8)},))
    session = load(onnx_path, "cpu")
    for x in (torch.rand(batch, 3, 5) for batch in (1, 3, 8)):
        for found, wanted in zip(session.run(x), model(x), strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-6)
    build_engine(onnx_path, onnx_path.with_suffix(".engine"))


@pytest.mark.parametrize(("shape", "driver"), [((3, 7), "gels"), ((7, 3), None)])
def test_least_squares_with_a_constant_matrix(onnx_path, shape, driver):
    a = normal(1, *shape, dtype=torch.float32)

    def solutions(b):
        return linalg.lstsq(a, b, driver=driver).solution, linalg.lstsq(a[0], b[0, :, 0], driver=driver)[0]

    export(Function(solutions), (torch.randn(2, shape[0], 4),), onnx_path, ({2: "columns"},))
    b = normal(2, shape[0], 5, dtype=torch.float32)
    for found, wanted in zip(load(onnx_path).run(b), solutions(b), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-5)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: linalg.lstsq(x, x).solution, "pinv at support.py"),
        (lambda x: linalg.lstsq(torch.eye(3), x).rank, "OtherResultOfLstsq"),
        (lambda x: x * (linalg.lstsq(torch.eye(3), x).rank == 3), "only the solution exports"),
        (lambda x: aten.linalg_lstsq(x, x)[0], "test_matrices.py:.* linalg_lstsq does not export"),
    ],
)
def test_other_least_squares_are_refused(onnx_path, function, message):
    with pytest.raises(InputError, match=message):
        export(Function(function), (torch.randn(3, 3),), onnx_path)
