"""Hidden logistic regression (Rousseeuw and Christmann), which is finite under separation."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from sklearn.covariance import MinCovDet

from breakdown.arrays import Floats, Ints
from breakdown.separation.frame import triangle_of
from breakdown.separation.logistic import Standardized, fit_logistic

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
