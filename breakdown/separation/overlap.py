"""A table's overlap, and a fit's depth. The depth is n_complete of its residuals' signs."""

from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Literal

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.budget import Budget
from breakdown.model.columns import without_noise
from breakdown.separation.cone import cone_of, infinite_signs
from breakdown.separation.counts import Counts, RemovalBounds, Separator, removal_counts
from breakdown.separation.design import Design
from breakdown.separation.exact import as_integers, exact_signs
from breakdown.separation.logistic import HiddenFits, hidden_logistic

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


@dataclass(frozen=True)
class Depth:
    residual_signs: Ints
    bracket: RemovalBounds


def regression_depth(predictors: Floats, response: Floats, fit: Floats, budget: Budget) -> Depth:
    """`fit` is the intercept, then the slopes. A row exactly on the fit must always be removed."""
    n, p = predictors.shape
    table = np.column_stack([response, np.ones(n), predictors])
    signs = exact_signs(table, as_integers(np.append(1.0, -fit))[0]).astype(np.int64)
    off = signs != 0
    removed, sides = np.ones(n, dtype=bool), np.zeros(n, dtype=np.int64)
    if not off.any():
        constant = Separator([Decimal(1)] + [Decimal(0)] * p, sides, removed, np.ones(n))
        return Depth(signs, RemovalBounds(n, "none_needed", constant))
    design = Design.of(without_noise(predictors)[off], signs[off].astype(np.float64))
    found = removal_counts(design, cone_of(design), p, budget, prove_overlap=False).complete
    scores = table[:, 1:] @ np.array([float(value) for value in found.witness.hyperplane])
    removed[off], sides[off] = found.witness.removed, found.witness.sides
    scores[off] = found.witness.scores
    witness = replace(found.witness, sides=sides, removed=removed, scores=scores)
    return Depth(signs, RemovalBounds(found.lower + int((~off).sum()), found.proof, witness))
