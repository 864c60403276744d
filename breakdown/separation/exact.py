"""Exact linear algebra on floats, each read as the shortest decimal that prints it.

So 0.1 + 0.2 is 0.3 here, as it is for the person who typed the table.
"""

import math
from decimal import Decimal
from itertools import count

import numpy as np
from flint import fmpz, fmpz_mat, nmod_mat
from numpy.typing import NDArray

from breakdown.arrays import Floats, Ints

Integers = NDArray[np.object_]
"""Python integers, of any size."""

EPSILON = 2.0**-52
_UNDERFLOW = 1e-300
_CELLS_AT_ONCE = 1_000_000


def as_integers(values: Floats) -> tuple[Integers, int]:
    """Numerators, and their common denominator."""
    distinct, places = np.unique(values, return_inverse=True)
    ratios = [Decimal(repr(value)).as_integer_ratio() for value in distinct.tolist()]
    common = math.lcm(*{denominator for _, denominator in ratios})
    numerators = np.array([top * (common // bottom) for top, bottom in ratios], dtype=object)
    return numerators[places].reshape(values.shape), common


def to_flint(matrix: Integers) -> fmpz_mat:
    return fmpz_mat(matrix.shape[0], matrix.shape[1], matrix.ravel().tolist())


def from_flint(matrix: fmpz_mat) -> Integers:
    entries = np.array([int(entry) for entry in matrix.entries()], dtype=object)
    return entries.reshape(matrix.nrows(), matrix.ncols())


def product(left: Integers, right: Integers) -> Integers:
    return from_flint(to_flint(left) * to_flint(right))


def approximate(vectors: Integers) -> Floats:
    """Each column divided by its largest magnitude, correctly rounded."""
    return (vectors / np.maximum(np.abs(vectors).max(axis=0), 1)).astype(np.float64)


def kernel(matrix: Integers) -> Integers:
    """Columns that span the vectors orthogonal to every row, each in lowest terms."""
    vectors, nullity = to_flint(matrix).nullspace()
    basis = from_flint(vectors)[:, :nullity]
    for column in basis.T:
        column //= math.gcd(*column)
    return basis


def exact_signs(matrix: Floats, vectors: Integers) -> NDArray[np.int8]:
    """The sign of every entry of `matrix @ vectors`; only near ties cost exact arithmetic."""
    if vectors.ndim == 1:
        return exact_signs(matrix, vectors[:, None])[:, 0]
    signs = np.zeros((len(matrix), vectors.shape[1]), dtype=np.int8)
    used = np.flatnonzero((vectors != 0).any(axis=1))
    if not len(used):
        return signs
    rounded = approximate(vectors[used])
    slack = (len(used) + 4) * EPSILON * np.abs(rounded) + _UNDERFLOW
    step = max(1, _CELLS_AT_ONCE // len(used))
    for start in range(0, len(matrix), step):
        rows, found = matrix[start : start + step, used], signs[start : start + step]
        with np.errstate(over="ignore", invalid="ignore"):
            values = rows @ rounded
            sure = np.isfinite(values) & (np.abs(values) > np.abs(rows) @ slack + _UNDERFLOW)
        found[sure] = np.sign(values[sure])
        doubtful = ~sure & ((rows != 0) @ (vectors[used] != 0).astype(np.float64) > 0)
        if doubtful.any():
            across, down = np.flatnonzero(doubtful.any(axis=0)), doubtful.any(axis=1)
            distinct, places, _ = distinct_rows(rows[down])
            exact = product(as_integers(distinct)[0], vectors[np.ix_(used, across)])
            found[np.ix_(down, across)] = np.sign(exact).astype(np.int8)[places]
    return signs


def distinct_rows(matrix: Floats) -> tuple[Floats, Ints, Ints]:
    """The distinct rows in a fixed order, each row's place among them, and their counts."""
    cells = np.ascontiguousarray(matrix + 0.0)  # adding zero turns −0.0 into 0.0
    keys = cells.view(np.dtype((np.void, cells.itemsize * cells.shape[1]))).ravel()
    _, first, places, counts = np.unique(keys, True, True, True)
    return cells[first], places, counts


def row_space(matrix: Floats) -> tuple[Ints, Integers]:
    """The earliest rows that span all rows, and the kernel of the matrix."""
    width = matrix.shape[1]
    chosen, outside = np.zeros(0, dtype=np.int64), np.arange(len(matrix))
    basis = np.eye(width, dtype=np.int64).astype(object)
    # Independence modulo a prime proves independence; a row it misses comes up again.
    primes = (number for number in count(2**61 - 1, 2) if fmpz(number).is_prime())
    while len(outside):
        tried = np.concatenate([chosen, outside[: 2 * width]])
        integers = as_integers(matrix[tried])[0]
        echelon, rank = nmod_mat(to_flint(integers.T), next(primes)).rref()
        pivots = [next(j for j in range(i, len(tried)) if echelon[i, j] != 0) for i in range(rank)]
        chosen = tried[pivots]
        if rank == width:
            return np.sort(chosen), basis[:, :0]
        basis = kernel(integers[pivots])
        outside = outside[exact_signs(matrix[outside], basis).any(axis=1)]
    return np.sort(chosen), basis


def independent_columns(matrix: Floats) -> Ints:
    """The earliest columns that span all columns."""
    if len(matrix) > matrix.shape[1]:
        matrix = matrix[row_space(matrix)[0]]
    return row_space(matrix.T)[0]


def positive_dependence(rows: Integers, weights: Floats) -> int | None:
    """The rank of `rows`, if some strictly positive combination of them is zero.

    `weights` approximates the combination. It is kept on the lightest rows, and solved for
    exactly on a basis among the heaviest, which can best absorb the correction.
    """
    order = np.argsort(-weights, kind="stable")
    echelon, scale, rank = to_flint(rows[order].T).rref()
    pivots = [next(j for j in range(i, len(rows)) if echelon[i, j] != 0) for i in range(rank)]
    free = sorted(set(range(len(rows))) - set(pivots))
    kept = [1 + int(weight / weights.max() * 2**62) for weight in weights[order[free]]]
    sums = (sum(echelon[i, j] * w for j, w in zip(free, kept, strict=True)) for i in range(rank))
    return int(rank) if free and all(total * scale < 0 for total in sums) else None
