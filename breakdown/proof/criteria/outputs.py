"""What a metric reads from a model, and how each of those follows from our own models' scores."""

from typing import Any, Literal

import numpy as np
from scipy.special import expit, softmax

from breakdown.arrays import Floats
from breakdown.model.problem import classes_of
from breakdown.proof.limits import Probes

Graded = Literal["ranking", "probabilities"]
"""Of two classes, one number that orders the rows; or a column for each class."""
Output = Literal["classes"] | Graded

SAME_SCORE = 1e-13
"""Of a score and a usual one. A matrix product may sum two equal rows in different orders."""


def output_of(kind: Output, scores: Floats, cut: float = 0.0) -> Any:
    """Probabilities are those of the logistic loss. Admission keeps other losses from them."""
    if kind == "classes":
        return classes_of(scores, cut)
    if kind == "ranking":
        return _tied(scores)
    if scores.ndim == 1:
        return expit(np.column_stack([-scores, scores]))
    return softmax(np.column_stack([*map(_tied, scores.T)]), axis=1)


def _tied(scores: Floats) -> Floats:
    """Scores that only rounding parts become equal."""
    order = np.argsort(scores)
    rising, tied = scores[order], np.empty(len(scores))
    sizes = np.abs(rising)
    is_new = np.diff(rising, prepend=-np.inf) > SAME_SCORE * (sizes + np.median(sizes))
    tied[order] = rising[is_new][np.cumsum(is_new) - 1]
    return tied


def raw_scores(probes: Probes, theta: Floats) -> Floats:
    """From `question.scores_at`. With several classes, there is a column for each."""
    return probes.at(theta) if theta.ndim == 1 else probes.vectors @ theta.T
