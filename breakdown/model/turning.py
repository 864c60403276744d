"""How far a model has turned, where it may have been trained with another scaling."""

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.predictor import Predictor


def cosine_between(clean: Predictor, other: Predictor) -> float | None:
    """In the clean model's scaling. None for two kernel models that share no space."""
    if clean.kernel.type == "linear":
        return _cosine(clean.coefficients, other.coefficients * (clean.scale / other.scale))
    same = clean.kernel == other.kernel and bool(len(clean.landmarks)) == bool(len(other.landmarks))
    same = same and np.array_equal(clean.center, other.center)
    return clean.cosine(other) if same and np.array_equal(clean.scale, other.scale) else None


def correlation(first: Floats, second: Floats, weights: Floats | None = None) -> float:
    """Of two models' scores: the cosine of their angle in the covariance metric."""
    roots = 1.0 if weights is None else np.sqrt(weights)
    one, other = (roots * (each - np.average(each, weights=weights)) for each in (first, second))
    return _cosine(one, other) if np.ptp(first) and np.ptp(second) else 0.0


def cosine_on(rows: Floats, clean: Predictor, other: Predictor) -> float:
    """Two kernel models that share no space are compared by their scores of the clean rows."""
    cosine = cosine_between(clean, other)
    return correlation(clean.scores(rows), other.scores(rows)) if cosine is None else cosine


def _cosine(first: Floats, second: Floats) -> float:
    if not (first.any() and second.any()):
        return 0.0
    first, second = first / np.abs(first).max(), second / np.abs(second).max()
    return float(first @ second / np.sqrt((first @ first) * (second @ second)))
