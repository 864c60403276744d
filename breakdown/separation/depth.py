"""The regression depth of a linear fit: n_complete of its residuals' signs."""

from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.budget import Budget
from breakdown.model.scaling import without_noise
from breakdown.separation.cone import cone_of
from breakdown.separation.counts import RemovalBounds, removal_counts
from breakdown.separation.design import Design
from breakdown.separation.exact import as_integers, exact_signs
from breakdown.separation.witness import Separator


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
