"""Solves the Newton system: by Cholesky over the columns or the rows, or by conjugate gradients."""

import math

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.compiling import compiled
from breakdown.solvers.cholesky import factorise, fill_hessian, substitute
from breakdown.solvers.passes import REORDER

FEW_COLUMNS = 80
_FEW_ROWS = 600
_TOO_MANY_TO_FACTOR = 3000


@compiled(fastmath=REORDER)
def dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for j in range(len(first)):
        total += first[j] * second[j]
    return total


@compiled(fastmath=REORDER, error_model="numpy")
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


@compiled(fastmath=REORDER, error_model="numpy")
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
    factorise(gram, semidefinite=True)
    substitute(gram, pulls)
    for s in range(len(sides)):
        # The intercept is whatever makes the rows' pulls add up to its own entry.
        sides[s, 0] = (sides[s, 0] - pulls[s].sum()) / (pulls[-1].sum() + diagonal[0])
        for k in range(count):
            pull = pulls[s, k] + sides[s, 0] * pulls[-1, k]
            for j in range(columns):
                sides[s, j + 1] -= pull * scaled[k, j]
        for j in range(columns):
            sides[s, j + 1] *= roots[j]


@compiled()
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
    if size > FEW_COLUMNS and few_rows and semidefinite and diagonal[1:].min() > 0:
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
