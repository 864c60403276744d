"""Linear systems in a sparse problem's Hessian, which is never formed."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from breakdown.arrays import Bools, Floats
from breakdown.model.losses import HINGE
from breakdown.model.problem import TrainingProblem
from breakdown.model.sparse import SparseProblem, squared

_HINGE_WIDTH = 0.15
_LEAST_CURVATURE = 1e-9
_FULL_ROW = 300


def smooth_curvatures(problem: TrainingProblem, theta: Floats) -> Floats:
    """Each row's, with the hinge's kink spread out."""
    loss, margins = problem.loss, problem.margins(theta)
    if loss.shape != HINGE:
        return np.maximum(loss.curvature(margins), 0)
    return loss.scale / (2 * _HINGE_WIDTH) / (1 + ((margins - 1) / _HINGE_WIDTH) ** 2) ** 1.5


class Hessian:
    """Nothing rests on its accuracy: every user measures what is left."""

    def __init__(self, problem: SparseProblem, curvatures: Floats) -> None:
        rows = problem.features
        weights, full = _merged(rows, problem.weights * curvatures)
        if full.any() or np.count_nonzero(weights) < 0.7 * len(weights):
            weights, rows, full = weights[weights > 0], rows[weights > 0], full[weights > 0]
        self._weights, self._rows, self._columns = weights[:, None], rows, rows.T
        # A full row adds one large eigenvalue, which costs a step. On the diagonal it costs many.
        weights = weights * ~full
        stiffness = problem.stiffness.copy()
        # A free intercept has no curvature where no row has any.
        stiffness[0] += _LEAST_CURVATURE * problem.weights.sum() + 1e-100
        total, sums = weights.sum() + stiffness[0], weights @ rows
        # The preconditioner is the diagonal that the Hessian has once the rows are centred.
        centre = sums / total * problem.has_intercept
        spreads = np.maximum(weights @ squared(rows) - centre * sums, 0)
        inverse = np.append(problem.has_intercept / total, 1 / (spreads + stiffness[1:]))
        self._stiffness, self._centre, self._inverse = stiffness[:, None], centre, inverse[:, None]

    def times(self, vectors: Floats) -> Floats:
        pulls = self._rows @ vectors[1:]
        pulls += vectors[0]
        pulls *= self._weights
        images = self._stiffness * vectors
        images[0] += pulls.sum(axis=0)
        images[1:] += self._columns @ pulls
        return images

    def _roughly_solved(self, vectors: Floats) -> Floats:
        steps = vectors.copy()
        steps[1:] -= np.outer(self._centre, vectors[0])
        steps *= self._inverse
        steps[0] -= self._centre @ steps[1:]
        return steps

    def solve(
        self, vectors: Floats, tolerance: float, most_steps: int, across: Floats | None = None
    ) -> Floats:
        """H⁻¹ times each column, by conjugate gradients; within the plane `across`·θ = 0."""
        left, found = vectors.copy(), np.zeros_like(vectors)
        normal = None if across is None else self._roughly_solved(across[:, None])[:, 0]

        def descent() -> Floats:
            if across is not None and normal is not None:
                left[:] -= np.outer(across, normal @ left / (normal @ across))
            return self._roughly_solved(left)

        step = descent()
        first = size = _products(left, step)
        for _ in range(most_steps):
            if np.all(size <= tolerance**2 * first):
                break
            image = self.times(step)
            bend = _products(step, image)
            # Beside one vast curvature, rounding can leave a step with none.
            length = np.where(bend > 0, size, 0) / (np.abs(bend) + 1e-300)
            found += length * step
            left -= length * image
            steepest, last = descent(), size
            size = _products(left, steepest)
            step *= size / (last + 1e-300)
            step += steepest
        return found


def _merged(rows: Any, weights: Floats) -> tuple[Floats, Bools]:
    """Which rows are far fuller than most, as a witness's points are; and the weights, with one
    copy of each such row taking that of all."""
    if not issparse(rows):
        return weights, np.zeros(len(weights), bool)
    sizes = np.diff(rows.indptr)
    full = sizes > max(_FULL_ROW, 10 * np.quantile(sizes, 0.4))
    if len(places := np.flatnonzero(full)):
        blends = rows[places] @ np.random.default_rng(0).random(rows.shape[1])
        _, firsts, copies = np.unique(blends, return_index=True, return_inverse=True)
        totals, weights = np.bincount(copies, weights[places]), weights * ~full
        weights[places[firsts]] = totals
    return weights, full


def _products(first: Floats, second: Floats) -> Floats:
    return np.einsum("ij,ij->j", first, second)
