"""The Hessian over the columns, its Cholesky factor, and solving by that."""

import math

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.compiling import compiled
from breakdown.solvers.passes import REORDER

_BLOCK = 256
_WORTH_A_BLAS_CALL = 4000


@compiled(fastmath=REORDER)
def fill_hessian(
    features: Floats, rows: Ints, curvatures: Floats, diagonal: Floats, hessian: Floats
) -> None:
    """Its lower triangle."""
    size = len(diagonal)
    for j in range(size):
        for k in range(j):
            hessian[j, k] = 0.0
        hessian[j, j] = diagonal[j]
    if len(rows) * size * size < _WORTH_A_BLAS_CALL:
        for at in range(len(rows)):
            i = rows[at]
            hessian[0, 0] += curvatures[at]
            for j in range(size - 1):
                weighted = curvatures[at] * features[i, j]
                hessian[j + 1, 0] += weighted
                for k in range(j + 1):
                    hessian[j + 1, k + 1] += weighted * features[i, k]
        return
    plain = np.empty((min(_BLOCK, len(rows)), size))
    scaled = np.empty_like(plain)
    for first in range(0, len(rows), _BLOCK):
        count = min(_BLOCK, len(rows) - first)
        for k in range(count):
            row, curvature = features[rows[first + k]], curvatures[first + k]
            plain[k, 0], scaled[k, 0] = 1.0, curvature
            for j in range(size - 1):
                plain[k, j + 1], scaled[k, j + 1] = row[j], curvature * row[j]
        product = np.dot(plain[:count].T, scaled[:count])
        for j in range(size):
            for k in range(j + 1):
                hessian[j, k] += product[j, k]


@compiled(fastmath=REORDER, error_model="numpy")
def factorise(matrix: Floats, semidefinite: bool) -> bool:
    """In place, with the diagonal inverted. A semidefinite matrix has a vanishing pivot raised."""
    size = len(matrix)
    for j in range(size):
        entry = matrix[j, j]
        smallest = 1e-13 * abs(entry)
        for m in range(j):
            entry -= matrix[j, m] * matrix[j, m]
        if not entry > smallest:
            if not semidefinite:
                return False
            entry = max(abs(entry), 10 * smallest) if smallest > 0 else 1.0
        matrix[j, j] = inverse = 1 / math.sqrt(entry)
        for k in range(j + 1, size):
            entry = matrix[k, j]
            for m in range(j):
                entry -= matrix[k, m] * matrix[j, m]
            matrix[k, j] = entry * inverse
    return True


@compiled(fastmath=REORDER)
def substitute(factor: Floats, sides: Floats) -> None:
    """Multiplies each of `sides` by the inverse of the matrix that was factorised."""
    size = len(factor)
    for s in range(len(sides)):
        for j in range(size):
            entry = sides[s, j]
            for k in range(j):
                entry -= factor[j, k] * sides[s, k]
            sides[s, j] = entry * factor[j, j]
        for j in range(size - 1, -1, -1):
            sides[s, j] = entry = sides[s, j] * factor[j, j]
            for k in range(j):
                sides[s, k] -= factor[j, k] * entry
