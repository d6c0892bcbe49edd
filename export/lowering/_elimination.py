"""Gaussian elimination and its relatives, unrolled over the rows of a batch of small matrices.

A matrix is a `Pair` of two tensors of one shape, or of one tensor if it is real. Nothing here is a matrix product,
which a GPU might round to TF32.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from blockwave.export.lowering._pairs import Pair, joined

_ALL, _FIRST, _REST = slice(None), slice(None, 1), slice(1, None)


class Elimination(NamedTuple):
    """One entry for each row of the triangle that is left."""

    # What follows the pivot in its row, divided by the pivot.
    rows: list[Pair]
    pivots: list[Pair]
    # How far below its place each pivot was found. The last one has no choice, and no entry.
    distances: list[Tensor]


def block(matrix: Pair, rows: slice, columns: slice) -> Pair:
    return matrix.map(lambda part: part[..., rows, columns])


def magnitude(values: Pair) -> Any:
    """The sum of the parts' sizes, by which LAPACK too chooses pivots."""
    return values.re.abs() if values.im is None else values.re.abs() + values.im.abs()


def eliminate(matrix: Pair, may_be_singular: bool = False) -> Elimination:
    """With partial pivoting. Columns beyond the square are right-hand sides.

    A pivot of 0 makes all that follows NaN, unless `may_be_singular`.
    """
    result = Elimination([], [], [])
    for height in range(matrix.shape[-2], 0, -1):
        row = matrix
        if height > 1:
            distance = magnitude(block(matrix, _ALL, _FIRST)).argmax(-2, keepdim=True)
            row, matrix = _take_row(matrix, distance)
            result.distances.append(distance)
        pivot = block(row, _ALL, _FIRST)
        result.pivots.append(pivot)
        if may_be_singular:
            pivot += Pair((magnitude(pivot) == 0).float(), None)
        result.rows.append(block(row, _ALL, _REST) / pivot)
        if height > 1:
            matrix = block(matrix, _ALL, _REST) - block(matrix, _ALL, _FIRST) * result.rows[-1]
    return result


def _take_row(matrix: Pair, index: Tensor) -> tuple[Pair, Pair]:
    """That row, and the others, with the first in its place."""
    is_taken = torch.arange(matrix.shape[-2], device=index.device)[:, None] == index
    is_replaced = is_taken[..., 1:, :]
    row = matrix.map(lambda part: torch.where(is_taken, part, 0.0).sum(-2, keepdim=True))
    return row, matrix.map(lambda part: torch.where(is_replaced, part[..., :1, :], part[..., 1:, :]))


def substitute_back(rows: Sequence[Pair]) -> Pair:
    """The solution, from the `rows` of an `Elimination`."""
    solution = rows[-1]
    for known, row in enumerate(reversed(rows[:-1]), 1):
        weights = block(row, _ALL, slice(known)).map(lambda part: part.mT)
        total = (weights * solution).map(lambda part: part.sum(-2, keepdim=True))
        solution = joined([block(row, _ALL, slice(known, None)) - total, solution], -2)
    return solution


def rows_of_triangle(matrix: Pair, has_unit_diagonal: bool) -> list[Pair]:
    """The `rows` of an `Elimination`, for a matrix that needs none. What lies below its diagonal is not read."""
    rows = []
    for index in range(matrix.shape[-2]):
        here = slice(index, index + 1)
        row = block(matrix, here, slice(index + 1, None))
        rows.append(row if has_unit_diagonal else row / block(matrix, here, here))
    return rows


def cholesky(matrix: Pair) -> tuple[Pair, list[Tensor]]:
    """The lower factor, from the lower triangle, and the squares of its diagonal, which must be positive."""
    size, columns, squares = matrix.shape[-1], [], []
    for index in range(size):
        squares.append(matrix.re[..., :1, :1])
        column = root = Pair(squares[-1].sqrt(), None)
        if index < size - 1:
            below = block(matrix, _REST, _FIRST) / root
            matrix = block(matrix, _REST, _REST) - below * below.conj().map(lambda part: part.mT)
            column = joined([root, below], -2)
        columns.append(_lowered(column, index))
    return joined(columns, -1), squares


def _lowered(column: Pair, rows: int) -> Pair:
    return column.map(lambda part: functional.pad(part, (0, 0, rows, 0))) if rows else column
