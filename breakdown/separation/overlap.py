"""Everything that the `overlap` job reports about one table."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.budget import Budget
from breakdown.model.scaling import without_noise
from breakdown.separation.cone import cone_of, infinite_signs
from breakdown.separation.counts import Counts, removal_counts
from breakdown.separation.design import Design
from breakdown.separation.hidden import HiddenFits, hidden_logistic

Separation = Literal["complete", "quasi_complete", "none"]


@dataclass(frozen=True)
class Overlap:
    separation: Separation
    n_separated: int
    infinite: dict[int, int]
    """Signs by column of (1, x), with the aliased features left out of the model."""
    separating_features: Ints
    rank: int
    aliased_features: Ints
    counts: Counts
    hidden: HiddenFits


def analyze_overlap(
    features: Floats, signs: Floats, budget: Budget, weights: Floats | None = None
) -> Overlap:
    """Only the hidden logistic fits feel the rows' weights."""
    budget.progress(0.0, "testing for separation")
    features = without_noise(features)
    design = Design.of(features, signs)
    cone = cone_of(design)
    separation: Separation = "quasi_complete" if len(cone.tied) else "complete"
    infinite = infinite_signs(design, cone, budget)
    counts = removal_counts(design, cone, features.shape[1], budget)
    budget.progress(0.95, "fitting hidden logistic regression")
    independent = design.columns[1:] - 1
    return Overlap(
        separation="none" if cone.direction is None else separation,
        n_separated=int(design.weights[cone.separated].sum()),
        infinite=infinite,
        separating_features=_separating_alone(features, signs),
        rank=design.rank,
        aliased_features=np.setdiff1d(np.arange(features.shape[1]), independent),
        counts=counts,
        hidden=hidden_logistic(
            features, signs, independent, budget.seed, budget.expired(), weights
        ),
    )


def _separating_alone(features: Floats, signs: Floats) -> Ints:
    """Features on which the two classes' ranges share at most one value."""
    classes = [(signs == sign)[:, None] for sign in (1, -1)]
    lows = np.array([features.min(axis=0, where=rows, initial=np.inf) for rows in classes])
    highs = np.array([features.max(axis=0, where=rows, initial=-np.inf) for rows in classes])
    varies = highs.max(axis=0) > lows.min(axis=0)
    return np.flatnonzero(varies & (highs.min(axis=0) <= lows.max(axis=0)))
