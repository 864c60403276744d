"""Solves the Newton system: by Cholesky over the columns or the rows, or by conjugate gradients."""

import math

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.compiling import linked
from breakdown.solvers.smoothed import REORDER

_BLOCK = 256
_WORTH_A_BLAS_CALL = 4000
FEW_COLUMNS = 80
_FEW_ROWS = 600
_TOO_MANY_TO_FACTOR = 3000


@linked(allocates=True, fastmath=REORDER)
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
    scaled = np.empty(plain.shape)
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


@linked(fastmath=REORDER, error_model="numpy")
def factorise(matrix: Floats, semidefinite: bool) -> bool:
    """Cholesky in place, with the diagonal inverted. If semidefinite, vanishing pivots are raised.

    `np.linalg.cholesky` would fail there. This is also 1.5 times as fast at 9 columns
    and level with it at 80, past which conjugate gradients come first.
    """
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


@linked(fastmath=REORDER)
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


@linked(fastmath=REORDER)
def dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for j in range(len(first)):
        total += first[j] * second[j]
    return total


@linked()
def total_of(values: Floats) -> float:
    """numba's own `sum` takes far longer to compile."""
    total = 0.0
    for j in range(len(values)):
        total += values[j]
    return total


@linked()
def _is_penalised(diagonal: Floats) -> bool:
    """Whether every coefficient is."""
    penalised = True
    for j in range(1, len(diagonal)):
        penalised &= diagonal[j] > 0
    return penalised


@linked(allocates=True, fastmath=REORDER, error_model="numpy")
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
            amount = curvatures[k] * (search[0] + dot(row, search[1:]))
            image[0] += amount
            for j in range(size - 1):
                image[j + 1] += amount * row[j]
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


@linked(allocates=True, fastmath=REORDER, error_model="numpy")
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
    gram, duals = np.dot(scaled, scaled.T), np.empty((len(sides) + 1, count))
    for k in range(count):
        gram[k, k] += 1 / curvatures[k]
        duals[-1, k] = 1.0
        for s in range(len(sides)):
            duals[s, k] = dot(scaled[k], sides[s, 1:])
    factorise(gram, True)
    substitute(gram, duals)
    for s in range(len(sides)):
        # The intercept is whatever makes the rows' dual values add up to its own entry.
        sides[s, 0] = (sides[s, 0] - total_of(duals[s])) / (total_of(duals[-1]) + diagonal[0])
        for k in range(count):
            amount = duals[s, k] + sides[s, 0] * duals[-1, k]
            for j in range(columns):
                sides[s, j + 1] -= amount * scaled[k, j]
        for j in range(columns):
            sides[s, j + 1] *= roots[j]


@linked(allocates=True)
def solve_system(
    features: Floats,
    rows: Ints,
    curvatures: Floats,
    diagonal: Floats,
    sides: Floats,
    semidefinite: bool,
    factor: Floats,
) -> bool:
    """Multiplies each of `sides` by the inverse Hessian; False if that is indefinite.

    With few columns, the Hessian's factor is left in `factor`.
    """
    size = len(diagonal)
    few_rows = 0 < len(rows) < min(_FEW_ROWS, 0.7 * size)
    if size > FEW_COLUMNS and few_rows and semidefinite and _is_penalised(diagonal):
        _solve_over_rows(features, rows, curvatures, diagonal, sides)
        return True
    if size > FEW_COLUMNS:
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
        factor = np.empty((size, size))
    fill_hessian(features, rows, curvatures, diagonal, factor)
    if not factorise(factor, semidefinite):
        return False
    substitute(factor, sides)
    return True
