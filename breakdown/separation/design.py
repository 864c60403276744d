"""A labelled table as distinct signed rows yᵢ(1, xᵢ), and coordinates in which to search it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from flint import fmpq, fmpq_mat
from scipy.linalg import solve_triangular

from breakdown.arrays import Bools, Floats, Ints, row_blocks
from breakdown.errors import MethodError
from breakdown.separation.exact import (
    EPSILON,
    Integers,
    as_integers,
    distinct_rows,
    exact_signs,
    from_flint,
    independent_columns,
    product,
)

_EXTREME = 1e120
_TOLERABLE_LOSS = 1e5
_MOST_PASSES = 8
_ROWS_AT_ONCE = 10_000


@dataclass(frozen=True)
class Design:
    rows: Floats
    """Of full column rank. A direction classifies a row rightly if their product is positive."""
    weights: Ints
    """How often each row occurs."""
    places: Ints
    """Each table row's position in `rows`."""
    columns: Ints
    """The columns of (1, x) that were kept: the earliest that span the others."""

    @classmethod
    def of(cls, features: Floats, signs: Floats) -> "Design":
        signed = np.column_stack([signs, features * signs[:, None]])
        rows, places, weights = distinct_rows(signed)
        peaks = np.abs(rows).max(axis=0)
        if ((peaks > _EXTREME) | ((peaks > 0) & (peaks < 1 / _EXTREME))).any():
            raise MethodError(
                "extreme_values",
                "A feature's largest magnitude lies outside 1e-120 to 1e120, so its coefficient "
                "may not fit in a float. Change that column's units.",
            )
        columns = independent_columns(rows)
        if len(columns) < rows.shape[1]:
            rows = np.ascontiguousarray(rows[:, columns])
        return cls(rows, weights, places, columns)

    @property
    def rank(self) -> int:
        return len(self.columns)

    @property
    def signs(self) -> Floats:
        return self.rows[:, 0]

    @cached_property
    def frame(self) -> "Frame":
        return Frame(self.rows)

    def removed_by(self, direction: Integers, strict: bool) -> Bools:
        """The rows on the wrong side, and if `strict` also those on the hyperplane."""
        return exact_signs(self.rows, direction) < int(strict)


class Frame:
    """Well-conditioned coordinates for a subspace of directions, with an exact way back.

    `matrix` has full column rank. `rows @ z` has, to rounding, the signs of
    `matrix @ direction(z)`, and the columns of `rows` are orthonormal. Where floats would cancel,
    as with a large offset or a column that is nearly the sum of others, the product is computed
    exactly first.
    """

    def __init__(self, matrix: Floats, basis: Integers | None = None) -> None:
        self.matrix = matrix
        self.basis = basis
        """Columns that span the subspace; None for the whole space."""
        self._axes = None if basis is None else _unit_columns(basis)
        for passes in range(1, _MOST_PASSES + 1):
            rows = matrix if self._axes is None else _accurate_product(matrix, self._axes)
            scale = np.maximum(np.abs(rows).max(axis=0), 1e-280)
            rows = rows / scale
            triangle = triangle_of(rows)
            diagonal = np.diag(triangle)
            np.fill_diagonal(triangle, np.where(np.abs(diagonal) < EPSILON, EPSILON, diagonal))
            inverse = solve_triangular(triangle, np.eye(len(scale)))
            self._inverse = inverse / scale[:, None]
            loss = (np.linalg.norm(rows, axis=0) @ np.abs(inverse)).max()
            if loss < _TOLERABLE_LOSS or passes == _MOST_PASSES:
                break
            self._axes = self._in_matrix_space(self._inverse)
        self.rows: Floats = rows @ inverse

    @cached_property
    def unit_rows(self) -> Floats:
        rows = self.rows / np.maximum(np.abs(self.rows).max(axis=1, keepdims=True), 1e-300)
        return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)

    def direction(self, coordinates: Floats) -> Integers:
        """A positive multiple of the direction with these coordinates, exactly in the subspace."""
        rational = self._in_matrix_space((self._inverse @ coordinates)[:, None])
        direction = from_flint(rational.numer_denom()[0])[:, 0]
        return direction // max(math.gcd(*direction), 1)

    def exact_rows(self, positions: np.ndarray) -> Integers:
        """Some rows in the coordinates of `basis`, all scaled by one positive number."""
        rows = as_integers(self.matrix[positions])[0]
        return rows if self.basis is None else product(rows, self.basis)

    def _in_matrix_space(self, vectors: Floats) -> fmpq_mat:
        exact = fmpq_mat([[fmpq(*x.as_integer_ratio()) for x in row] for row in vectors.tolist()])
        return exact if self._axes is None else self._axes * exact


def triangle_of(matrix: Floats) -> Floats:
    """R of the QR decomposition."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _unit_columns(basis: Integers) -> fmpq_mat:
    scales = [1 << largest.bit_length() for largest in np.abs(basis).max(axis=0)]
    return fmpq_mat([[fmpq(*pair) for pair in zip(row, scales, strict=True)] for row in basis])


def _accurate_product(matrix: Floats, axes: fmpq_mat) -> Floats:
    numerators, denominator = axes.numer_denom()
    exact = from_flint(numerators)
    rounded = (exact / int(denominator)).astype(np.float64)
    result = matrix @ rounded
    gross = (np.abs(matrix) @ np.abs(rounded)).max(axis=0)
    cancelled = np.flatnonzero(gross > _TOLERABLE_LOSS * np.abs(result).max(axis=0))
    if len(cancelled):
        for part in row_blocks(len(matrix), _ROWS_AT_ONCE):
            rows, common = as_integers(matrix[part])
            sums = product(rows, exact[:, cancelled])
            result[part, cancelled] = sums / (common * int(denominator))
    return result
