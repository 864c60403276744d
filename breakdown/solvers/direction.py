"""Solves the Newton system: by Cholesky over the columns or the rows, or by conjugate gradients."""

import math

import numpy as np
from numba import njit

from breakdown.arrays import Floats, Ints
from breakdown.solvers.smoothed import REORDER

_BLOCK = 256
_FEW_COLUMNS = 80
_FEW_ROWS = 600
_TOO_MANY_TO_FACTOR = 3000


@njit(cache=True, nogil=True, fastmath=REORDER)
def _hessian(features: Floats, rows: Ints, curvatures: Floats, diagonal: Floats) -> Floats:
    size = len(diagonal)
    hessian = np.zeros((size, size))
    plain = np.empty((min(_BLOCK, len(rows)), size))
    weighted = np.empty_like(plain)
    for first in range(0, len(rows), _BLOCK):
        count = min(_BLOCK, len(rows) - first)
        for k in range(count):
            row, curvature = features[rows[first + k]], curvatures[first + k]
            plain[k, 0], weighted[k, 0] = 1.0, curvature
            for j in range(size - 1):
                plain[k, j + 1], weighted[k, j + 1] = row[j], curvature * row[j]
        product = np.dot(plain[:count].T, weighted[:count])
        for j in range(size):
            for k in range(j + 1):
                hessian[j, k] += product[j, k]
    for j in range(size):
        hessian[j, j] += diagonal[j]
    return hessian


@njit(cache=True, nogil=True, fastmath=REORDER, error_model="numpy")
def _factor_and_solve(matrix: Floats, sides: Floats, semidefinite: bool) -> bool:
    """In place. A vanishing pivot is raised if the matrix is known to be semidefinite."""
    size = len(matrix)
    for j in range(size):
        row = matrix[j]
        smallest = 1e-13 * abs(row[j])
        for k in range(j + 1):
            other = matrix[k]
            entry = row[k]
            for m in range(k):
                entry -= row[m] * other[m]
            if k < j:
                row[k] = entry / other[k]
            elif entry > smallest:
                row[j] = math.sqrt(entry)
            elif semidefinite:
                row[j] = math.sqrt(max(abs(entry), 10 * smallest)) if smallest > 0 else 1.0
            else:
                return False
    for s in range(len(sides)):
        side = sides[s]
        for j in range(size):
            entry = side[j]
            for k in range(j):
                entry -= matrix[j, k] * side[k]
            side[j] = entry / matrix[j, j]
        for j in range(size - 1, -1, -1):
            side[j] /= matrix[j, j]
            entry = side[j]
            for k in range(j):
                side[k] -= matrix[j, k] * entry
    return True


@njit(cache=True, nogil=True, fastmath=REORDER)
def dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for j in range(len(first)):
        total += first[j] * second[j]
    return total


@njit(cache=True, nogil=True, fastmath=REORDER, error_model="numpy")
def _conjugate_gradients(
    features: Floats, rows: Ints, curvatures: Floats, diagonal: Floats, side: Floats, most: int
) -> int:
    """In place. 1 if solved, 0 if out of steps, −1 on negative curvature."""
    size = len(side)
    scales = diagonal.copy()
    for k in range(len(rows)):
        row, curvature = features[rows[k]], abs(curvatures[k])
        scales[0] += curvature
        for j in range(size - 1):
            scales[j + 1] += curvature * row[j] * row[j]
    residual, search, image = side.copy(), np.empty(size), np.empty(size)
    for j in range(size):
        scales[j] = 1 / scales[j] if scales[j] > 0 else 1.0
        search[j], side[j] = scales[j] * residual[j], 0.0
    energy = dot(search, residual)
    enough = 1e-7 * energy
    for _ in range(most):
        if energy <= enough:
            return 1
        for j in range(size):
            image[j] = diagonal[j] * search[j]
        for k in range(len(rows)):
            row = features[rows[k]]
            pull = curvatures[k] * (search[0] + dot(row, search[1:]))
            image[0] += pull
            for j in range(size - 1):
                image[j + 1] += pull * row[j]
        bend = dot(search, image)
        if not bend > 0:
            return -1
        length, previous, energy = energy / bend, energy, 0.0
        for j in range(size):
            side[j] += length * search[j]
            residual[j] -= length * image[j]
            energy += scales[j] * residual[j] * residual[j]
        for j in range(size):
            search[j] = scales[j] * residual[j] + energy / previous * search[j]
    return 0


@njit(cache=True, nogil=True, fastmath=REORDER, error_model="numpy")
def _solve_over_rows(
    features: Floats, rows: Ints, curvatures: Floats, diagonal: Floats, sides: Floats
) -> None:
    """In place, by the Woodbury identity: cheap when few rows bend, as at a hinge's kink."""
    count, columns = len(rows), len(diagonal) - 1
    roots, scaled = np.empty(columns), np.empty((count, columns))
    for j in range(columns):
        roots[j] = 1 / math.sqrt(diagonal[j + 1])
        for s in range(len(sides)):
            sides[s, j + 1] *= roots[j]
    for k in range(count):
        for j in range(columns):
            scaled[k, j] = features[rows[k], j] * roots[j]
    gram, pulls = np.dot(scaled, scaled.T), np.ones((len(sides) + 1, count))
    for k in range(count):
        gram[k, k] += 1 / curvatures[k]
        for s in range(len(sides)):
            pulls[s, k] = dot(scaled[k], sides[s, 1:])
    _factor_and_solve(gram, pulls, semidefinite=True)
    for s in range(len(sides)):
        # The intercept is whatever makes the rows' pulls add up to its own entry.
        sides[s, 0] = (sides[s, 0] - pulls[s].sum()) / pulls[-1].sum()
        for k in range(count):
            pull = pulls[s, k] + sides[s, 0] * pulls[-1, k]
            for j in range(columns):
                sides[s, j + 1] -= pull * scaled[k, j]
        for j in range(columns):
            sides[s, j + 1] *= roots[j]


@njit(cache=True, nogil=True)
def solve_system(
    features: Floats,
    rows: Ints,
    curvatures: Floats,
    diagonal: Floats,
    sides: Floats,
    semidefinite: bool,
) -> bool:
    """Multiplies each of `sides` by the inverse Hessian; False if that is indefinite."""
    size = len(diagonal)
    few_rows = 0 < len(rows) < min(_FEW_ROWS, 0.7 * size)
    if size > _FEW_COLUMNS and few_rows and semidefinite and diagonal[1:].min() > 0:
        _solve_over_rows(features, rows, curvatures, diagonal, sides)
        return True
    if size > _FEW_COLUMNS:
        factorable = size <= _TOO_MANY_TO_FACTOR
        # No more steps than would cost as much as the factorisation.
        most = (size // 6 + size * size // (8 * len(rows) + 8)) // len(sides)
        solved, status = sides.copy(), 1
        for s in range(len(sides)):
            if status == 1 or not factorable:
                limit = min(most, 2000)
                outcome = _conjugate_gradients(
                    features, rows, curvatures, diagonal, solved[s], limit
                )
                status = min(status, outcome)
        if status == -1 and not semidefinite:
            return False
        if status == 1 or not factorable:
            for s in range(len(sides)):
                for j in range(size):
                    sides[s, j] = solved[s, j]
            return True
    return _factor_and_solve(_hessian(features, rows, curvatures, diagonal), sides, semidefinite)
