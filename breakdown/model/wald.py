"""Wald's standard errors, for unpenalised logistic regression."""

import numpy as np

from breakdown.arrays import Floats, row_blocks
from breakdown.model.collinearity import find_collinearity
from breakdown.model.kernels import squared_lengths
from breakdown.model.problem import TrainingProblem, mirrored
from breakdown.model.space import Space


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


def covariance(problem: TrainingProblem, theta: Floats, n_rows: int) -> Floats:
    """The inverse of the information at θ. The weights are class weights over `n_rows`."""
    curvatures = n_rows * problem.weights * problem.loss.curvature(problem.margins(theta))
    information = weighted_gram(problem.features, curvatures)
    if problem.has_intercept:
        return balanced_inverse(information)
    return np.pad(balanced_inverse(information[1:, 1:]), ((1, 0), (1, 0)))


def standard_errors(space: Space, problem: TrainingProblem, theta: Floats) -> Floats:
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
