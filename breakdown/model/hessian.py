"""Second derivatives of a problem of two classes.

Dense rows get a matrix, whose inverse gives Wald's standard errors. For sparse rows the matrix is
never formed, and `SparseHessian` solves its linear systems by conjugate gradients.
"""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from breakdown.arrays import Bools, Floats, row_blocks
from breakdown.model.columns import find_collinearity
from breakdown.model.kernels import squared_lengths
from breakdown.model.losses import HINGE
from breakdown.model.problem import BinaryProblem, mirrored
from breakdown.model.space import Space
from breakdown.model.sparse import SparseProblem, squared

_HINGE_WIDTH = 0.15
_LEAST_CURVATURE = 1e-9
_FULL_ROW = 300


def weighted_gram(features: Floats, weights: Floats) -> Floats:
    """Σ weightᵢ·zᵢzᵢᵀ, with zᵢ = ±(1, featuresᵢ)."""
    gram = np.empty((features.shape[1] + 1,) * 2)
    gram[0, 0], gram[1:, 1:] = weights.sum(), 0.0
    gram[0, 1:] = gram[1:, 0] = weights @ features
    for block in row_blocks(len(features), 4000):
        gram[1:, 1:] += (features[block].T * weights[block]) @ features[block]
    return gram


def balanced_inverse(matrix: Floats) -> Floats:
    """A pseudo-inverse of a semidefinite matrix, whatever the scales of its columns."""
    scales = 1 / np.sqrt(np.maximum(matrix.diagonal(), 1e-300))
    balanced = np.linalg.pinv(matrix * scales * scales[:, None], rcond=1e-13, hermitian=True)
    return balanced * scales * scales[:, None]


def covariance(problem: BinaryProblem, theta: Floats, n_rows: int) -> Floats:
    """The inverse of the information at θ. The weights are class weights over `n_rows`."""
    curvatures = n_rows * problem.weights * problem.loss.curvature(problem.margins(theta))
    information = weighted_gram(problem.features, curvatures)
    if problem.has_intercept:
        return balanced_inverse(information)
    return np.pad(balanced_inverse(information[1:, 1:]), ((1, 0), (1, 0)))


def standard_errors(space: Space, problem: BinaryProblem, theta: Floats) -> Floats:
    """Of the intercept and each coefficient, in the table's units; NaN if undetermined."""
    scaling, columns = space.scaling, space.rows.shape[1]
    zero = space.embed(scaling.apply(np.zeros(columns)))
    slopes = np.vstack([zero, space.direction(np.eye(columns))])
    probes = np.column_stack([np.arange(columns + 1) == 0, slopes])
    variances = np.sum(probes @ covariance(problem, theta, problem.n_rows) * probes, axis=1)
    errors = np.sqrt(np.where(variances > 0, variances, np.nan)) / np.append(1, scaling.scale)
    if space.collinearity is not None:
        errors[1 + space.collinearity.involved] = np.nan
        if not space.collinearity.holds_zero(space.rows[0]):
            errors[0] = np.nan
    # Dropping or replacing rows can leave more undetermined.
    features = problem.features if problem.has_intercept else mirrored(problem.features)
    if problem.features is not space.features and (lost := find_collinearity(features)):
        slopes[0] -= problem.features[0]
        basis = lost.basis(np.ones(problem.dimension))
        outside = squared_lengths(slopes - slopes @ basis @ basis.T)
        errors[outside > 1e-12 * squared_lengths(slopes)] = np.nan
    return errors


def smooth_curvatures(problem: BinaryProblem, theta: Floats) -> Floats:
    """Each row's, with the hinge's kink spread out."""
    loss, margins = problem.loss, problem.margins(theta)
    if loss.shape != HINGE:
        return np.maximum(loss.curvature(margins), 0)
    return loss.scale / (2 * _HINGE_WIDTH) / (1 + ((margins - 1) / _HINGE_WIDTH) ** 2) ** 1.5


class SparseHessian:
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
        moves = self._rows @ vectors[1:]
        moves += vectors[0]
        moves *= self._weights
        images = self._stiffness * vectors
        images[0] += moves.sum(axis=0)
        images[1:] += self._columns @ moves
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
