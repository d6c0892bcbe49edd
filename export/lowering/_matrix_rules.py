"""Solving, inverting and factoring small matrices, real or complex. ONNX has no node for these.

A rule takes the overload, then the operation's arguments, as `apply_rule` describes.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from blockwave.errors import InputError
from blockwave.export.lowering import _elimination as elimination
from blockwave.export.lowering._pairs import ComplexValue, Pair, joined
from blockwave.torch_internals import is_concrete_int, size_formula, size_in_example

aten = torch.ops.aten
# Each row adds nodes to the file, and seconds to an export and to an engine's build.
MOST_ROWS = 32


def _matrix(value: Any) -> Pair:
    return Pair(*value.pair().tensors()) if isinstance(value, ComplexValue) else Pair.of(value)


def _square(value: Any) -> Pair:
    if _is_cut_to_a_number(value.shape[-1]):
        every = torch.arange(operator.index(value.shape[-1]), device=_matrix(value).re.device)
        value = _matrix(value).map(lambda part: part.index_select(-2, every).index_select(-1, every))
    if not is_concrete_int(value.shape[-1]):
        raise InputError("it does not export for a dynamic number of rows; leave that axis fixed")
    if not 0 < (rows := value.shape[-1]) <= MOST_ROWS:
        raise InputError(f"it exports for matrices of 1 to {MOST_ROWS} rows, and this one has {rows}")
    return _matrix(value)


def _is_cut_to_a_number(size: Any) -> bool:
    """As by `[:3, :3]` of a dynamic axis. That the axis has as many then becomes a condition."""
    formula = size_formula(size)
    return type(formula).__name__ == "Min" and size_in_example(size) in formula.args


def _like(given: Any, result: Pair) -> Any:
    return Pair(*result.tensors()) if isinstance(given, ComplexValue) else result.re.to(given.dtype)


def _transposed(matrix: Pair) -> Pair:
    return matrix.map(lambda part: part.mT)


def _adjoint(matrix: Pair) -> Pair:
    return _transposed(matrix).conj()


def _identity(matrix: Pair) -> Pair:
    places = torch.arange(matrix.shape[-1], device=matrix.re.device)
    return Pair((places[:, None] == places).float(), None)


def _beside(matrix: Pair, sides: Pair) -> Pair:
    batch = torch.broadcast_shapes(matrix.shape[:-2], sides.shape[:-2])
    blocks = [one.map(lambda part: part.expand(*batch, *part.shape[-2:])) for one in (matrix, sides)]
    return joined(blocks, -1)


def _first_failure(failed: Sequence[Tensor]) -> Tensor:
    """LAPACK's `info`: the first step that failed, counted from 1, or 0."""
    steps = torch.cat(list(failed), -1).squeeze(-2).int()
    return ((steps.argmax(-1) + 1) * steps.amax(-1)).int()


def _solved(matrix: Pair, sides: Pair) -> tuple[Pair, list[Pair]]:
    """The solution, and the pivots."""
    kept = int(not is_concrete_int(sides.shape[0]))  # a dynamic batch stays an axis, so that Triton may batch the file
    if len(matrix.shape) == 2 < len(sides.shape) - kept:  # one elimination serves all the right-hand sides
        columns = sides.map(lambda part: part.movedim(-2, kept))
        solution, pivots = _solved(matrix, columns.map(lambda part: part.flatten(kept + 1)))
        return solution.map(lambda part: part.reshape(columns.shape).movedim(kept, -2)), pivots
    rows, pivots, _ = elimination.eliminate(_beside(matrix, sides))
    return elimination.substitute_back(rows), pivots


def _singularity(pivots: Sequence[Pair]) -> Tensor:
    return _first_failure([elimination.magnitude(pivot) == 0 for pivot in pivots])


def _solve(op: Any, a: Any, b: Any, left: bool = True) -> Any:
    matrix, sides = _square(a), _matrix(b)
    if len(b.shape) == 1 or (len(b.shape) == len(a.shape) - 1 and tuple(b.shape) == tuple(a.shape[:-1])):
        solution, _ = _solved(matrix, sides.map(lambda part: part.unsqueeze(-1)))
        return _like(a, solution.map(lambda part: part.squeeze(-1)))
    if left:
        return _like(a, _solved(matrix, sides)[0])
    return _like(a, _transposed(_solved(_transposed(matrix), _transposed(sides))[0]))


def _solve_ex(op: Any, a: Any, b: Any, left: bool = True, check_errors: bool = False) -> tuple[Any, Tensor]:
    """`info` has the batch of `a` alone, so it has an elimination of its own, which is dropped unless it is read."""
    return _solve(op, a, b, left), _singularity(elimination.eliminate(_square(a)).pivots)


def _invert_ex(op: Any, a: Any, check_errors: bool = False) -> tuple[Any, Tensor]:
    matrix = _square(a)
    inverse, pivots = _solved(matrix, _identity(matrix))
    return _like(a, inverse), _singularity(pivots)


def _power(op: Any, a: Any, exponent: int) -> Any:
    if exponent < 0:
        return _power(op, _invert_ex(op, a)[0], -exponent)
    if isinstance(a, Tensor):
        return op(a, exponent)
    if exponent < 2:
        return a if exponent else Pair(*_identity(_matrix(a)).tensors(a.shape))
    root = _matrix(_power(op, a, exponent // 2))
    square = root.bilinear(torch.matmul, root)
    return square.bilinear(torch.matmul, _matrix(a)) if exponent % 2 else square


def _factors_of_determinant(a: Any) -> list[Pair]:
    """The pivots, negated where rows were swapped."""
    _, pivots, distances = elimination.eliminate(_square(a), may_be_singular=True)
    signs = [Pair(torch.where(distance == 0, 1.0, -1.0), None) for distance in distances]
    factors = [*map(operator.mul, pivots, signs), pivots[-1]]
    return [factor.map(lambda part: part[..., 0, 0]) for factor in factors]


def _needs_det_node(a: Any) -> bool:
    """ONNX's Det takes real matrices of any size, but TensorRT does not have it."""
    return isinstance(a, Tensor) and not (is_concrete_int(a.shape[-1]) and a.shape[-1] <= MOST_ROWS)


def _determinant(op: Any, a: Any) -> Any:
    return op(a) if _needs_det_node(a) else _like(a, functools.reduce(operator.mul, _factors_of_determinant(a)))


def _sign_and_logarithm(op: Any, a: Any) -> tuple[Any, ...]:
    """Not from the determinant, which may overflow."""
    if _needs_det_node(a):
        return tuple(op(a))
    factors = joined([one.map(lambda part: part[..., None]) for one in _factors_of_determinant(a)], -1)
    sizes = factors.abs()
    units = factors / Pair(torch.where(sizes == 0, 1.0, sizes), None)
    each = [units.map(operator.itemgetter((..., index))) for index in range(sizes.shape[-1])]
    return _like(a, functools.reduce(operator.mul, each)), sizes.log().sum(-1)


def _log_determinant(op: Any, a: Any) -> Any:
    if _needs_det_node(a):
        return op(a)
    sign, logarithm = _sign_and_logarithm(op, a)
    return logarithm + sign.log() if isinstance(sign, Tensor) else Pair(logarithm, sign.angle())


def _solve_triangle(matrix: Pair, sides: Pair, upper: bool, has_unit_diagonal: bool = False) -> Pair:
    if upper:
        return elimination.substitute_back(elimination.rows_of_triangle(_beside(matrix, sides), has_unit_diagonal))
    matrix, sides = matrix.map(lambda part: part.flip(-2, -1)), sides.map(lambda part: part.flip(-2))
    return _solve_triangle(matrix, sides, True, has_unit_diagonal).map(lambda part: part.flip(-2))


def _solve_triangular(op: Any, a: Any, b: Any, *, upper: bool, left: bool = True, unitriangular: bool = False) -> Any:
    if left:
        return _like(a, _solve_triangle(_square(a), _matrix(b), upper, unitriangular))
    solution = _solve_triangle(_transposed(_square(a)), _transposed(_matrix(b)), not upper, unitriangular)
    return _like(a, _transposed(solution))


def _cholesky_ex(op: Any, a: Any, upper: bool = False, check_errors: bool = False) -> tuple[Any, Tensor]:
    factor, squares = elimination.cholesky(_adjoint(_square(a)) if upper else _square(a))
    return _like(a, _adjoint(factor) if upper else factor), _first_failure([~(square > 0) for square in squares])


def _solve_factored(factor: Any, sides: Pair, upper: bool) -> Any:
    lower = _adjoint(_square(factor)) if upper else _square(factor)
    return _like(factor, _solve_triangle(_adjoint(lower), _solve_triangle(lower, sides, False), True))


_BY_NAME: dict[str, Callable[..., Any]] = {
    "linalg_solve": _solve,
    "linalg_solve_ex": _solve_ex,
    **dict.fromkeys(["inverse", "linalg_inv"], lambda op, a: _invert_ex(op, a)[0]),
    "linalg_inv_ex": _invert_ex,
    **dict.fromkeys(["matrix_power", "linalg_matrix_power"], _power),
    **dict.fromkeys(["det", "linalg_det"], _determinant),
    **dict.fromkeys(["slogdet", "linalg_slogdet"], _sign_and_logarithm),
    "logdet": _log_determinant,
    "linalg_solve_triangular": _solve_triangular,
    **dict.fromkeys(["cholesky", "linalg_cholesky"], lambda op, a, upper=False: _cholesky_ex(op, a, upper)[0]),
    "linalg_cholesky_ex": _cholesky_ex,
    "cholesky_solve": lambda op, b, factor, upper=False: _solve_factored(factor, _matrix(b), upper),
    "cholesky_inverse": lambda op, factor, upper=False: _solve_factored(factor, _identity(_square(factor)), upper),
}
# By overload packet. torch 2.14 has no `cholesky`.
MATRIX_RULES: dict[Any, Callable[..., Any]] = {
    getattr(aten, name): rule for name, rule in _BY_NAME.items() if hasattr(aten, name)
}
