"""The small logistic fits behind the paper's directions and hidden logistic regression."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from breakdown.arrays import Floats, Ints
from breakdown.model.collinearity import ALIASED_BELOW
from breakdown.separation.frame import triangle_of


@dataclass(frozen=True)
class Standardized:
    """(1, x) with x standardised, less the columns that floats cannot tell from earlier ones."""

    matrix: Floats
    features: Ints
    to_table: Floats
    """Turns coefficients of `matrix` into an intercept and coefficients of those features."""

    @classmethod
    def of(cls, features: Floats, candidates: Ints) -> "Standardized":
        peak = np.maximum(np.abs(features[:, candidates]).max(axis=0), 1e-300)
        matrix = np.column_stack([np.ones(len(features)), features[:, candidates] / peak])
        center, scale = matrix.mean(axis=0), matrix.std(axis=0)
        center[0], scale[scale == 0] = 0, 1
        matrix -= center
        matrix /= scale
        triangle = triangle_of(matrix) / np.sqrt(len(matrix))
        kept = np.arange(matrix.shape[1])
        while len(weak := np.flatnonzero(np.abs(np.diag(triangle)) < ALIASED_BELOW)):
            kept = np.delete(kept, weak[0])
            triangle = triangle_of(np.delete(triangle, weak[0], axis=1))
        to_table = np.diag(1 / (scale * np.append(1, peak))[kept])
        to_table[0] -= (center / scale)[kept]
        return cls(matrix[:, kept], candidates[kept[1:] - 1], to_table)


@dataclass(frozen=True)
class LogisticFit:
    coefficients: Floats
    information: Floats
    converged: bool


def fit_logistic(
    matrix: Floats,
    responses: Floats,
    weights: Floats,
    *,
    offset: Floats | float = 0.0,
    ridge: float = 0.0,
    start: Floats | None = None,
    iterations: int = 100,
) -> LogisticFit:
    """Minimise Σ wᵢ(log(1 + exp ηᵢ) − yᵢηᵢ) + ridge·‖slopes‖²/2 with η = matrix·θ + offset.

    Responses lie in [0, 1]. Damped Newton; without a minimum it returns its last step.
    """
    penalty = np.append(0.0, np.full(matrix.shape[1] - 1, ridge))

    def objective(theta: Floats) -> float:
        eta = matrix @ theta + offset
        losses = responses * np.logaddexp(0, -eta) + (1 - responses) * np.logaddexp(0, eta)
        return float(weights @ losses + penalty @ theta**2 / 2)

    theta = np.zeros(matrix.shape[1]) if start is None else start
    value = objective(theta)
    for _ in range(iterations):
        eta = matrix @ theta + offset
        gradient = matrix.T @ (weights * (expit(eta) - responses)) + penalty * theta
        information = (matrix.T * (weights * expit(eta) * expit(-eta))) @ matrix + np.diag(penalty)
        step = np.linalg.lstsq(information, gradient, rcond=1e-15)[0]
        if gradient @ step <= 1e-13 * value:
            return LogisticFit(theta - step, information, True)
        for _ in range(50):
            if (trial := objective(theta - step)) < value:
                break
            step = step / 2
        else:
            break
        theta, value = theta - step, trial
    return LogisticFit(theta, information, False)
