"""Hidden logistic regression (Rousseeuw and Christmann), which is finite under separation.

The search for hyperplanes uses the same small Newton fit.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from sklearn.covariance import MinCovDet

from breakdown.arrays import Floats, Ints
from breakdown.model.columns import ALIASED_BELOW
from breakdown.separation.design import triangle_of

_DELTA = 0.01
_SUPPORT = 0.75
_MOST_MCD_ROWS = 1500


@dataclass(frozen=True)
class HiddenFit:
    """The intercept, then each feature. A feature that others determine has 0 and NaN."""

    estimates: Floats
    standard_errors: Floats
    converged: bool
    n_downweighted: int


@dataclass(frozen=True)
class HiddenFits:
    mel: HiddenFit
    wemel: HiddenFit
    fitted_features: Ints
    leverage_features: Ints


def hidden_logistic(
    features: Floats,
    signs: Floats,
    independent: Ints,
    seed: int,
    hurried: bool = False,
    row_weights: Floats | None = None,
) -> HiddenFits:
    """`independent` lists the features that are not exact combinations of earlier ones.

    `hurried` leaves out WEMEL's weights, which take most of the time.
    """
    design = Standardized.of(features, independent)
    own = np.ones(len(signs)) if row_weights is None else row_weights
    unit = float(own.mean())
    own = own / unit
    share = np.clip(np.average(signs > 0, weights=own), _DELTA, 1 - _DELTA)
    responses = ((signs > 0) + share * _DELTA) / (1 + _DELTA)

    def fit(weights: Floats) -> HiddenFit:
        found = fit_logistic(design.matrix, responses, weights * own)
        eta = design.matrix @ found.coefficients
        # The sandwich, which for equal weights is the inverse of the Fisher information.
        spread = design.matrix * (weights * np.sqrt(own / unit * expit(eta) * expit(-eta)))[:, None]
        root = design.to_table @ np.linalg.pinv(found.information) @ triangle_of(spread).T
        estimates, errors = np.zeros(features.shape[1] + 1), np.full(features.shape[1] + 1, np.nan)
        places = np.append(0, design.features + 1)
        estimates[places] = design.to_table @ found.coefficients
        errors[places] = np.hypot.reduce(root, axis=1, initial=0)
        return HiddenFit(estimates, errors, found.converged, int((weights < 1).sum()))

    continuous = np.flatnonzero([_is_continuous(column) for column in design.matrix.T])
    weights = None if hurried else _leverage_weights(design.matrix[:, continuous], seed)
    mel = fit(np.ones(len(signs)))
    if weights is None:
        return HiddenFits(mel, mel, design.features, continuous[:0])
    return HiddenFits(mel, fit(weights), design.features, design.features[continuous - 1])


def _is_continuous(column: Floats) -> bool:
    """A value that fills the MCD's whole support would make its covariance singular."""
    counts = np.unique(column, return_counts=True)[1]
    return len(counts) > 2 and counts.max() < _SUPPORT * len(column) - 1


def _leverage_weights(continuous: Floats, seed: int) -> Floats | None:
    """M/max(RD², M); None where there are too few rows for a robust covariance."""
    n, p = continuous.shape
    if p == 0 or min(n, _MOST_MCD_ROWS) < 2 * (p + 1):
        return None
    # Sorted first, so that the answer does not depend on the order of the rows.
    ordered = continuous[np.lexsort(continuous.T)]
    sample = ordered[np.random.default_rng(seed).permutation(n)[:_MOST_MCD_ROWS]]
    # Gross outliers inflate a standard deviation until the other rows look constant.
    center = np.median(sample, axis=0)
    scale = np.quantile(np.abs(sample - center), 0.8, axis=0)
    scale[scale == 0] = 1
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about rows in one hyperplane, which pinv copes with
        try:
            mcd = MinCovDet(support_fraction=_SUPPORT, random_state=seed)
            mcd.fit((sample - center) / scale)
        except ValueError:
            return None
    distances = mcd.mahalanobis((continuous - center) / scale)
    cutoff = np.quantile(distances, _SUPPORT)
    return cutoff / np.maximum(distances, cutoff) if cutoff > 0 else None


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
