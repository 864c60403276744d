"""Bounds a Wald standard error from the margins' intervals."""

import math

import numpy as np
from scipy.linalg import cho_solve, lapack

from breakdown.arrays import Floats, row_blocks
from breakdown.proof.region.box import Box
from breakdown.proof.rigour import ROUNDING


def standard_errors(box: Box, low: Floats, high: Floats, probe: Floats) -> tuple[float, float]:
    """For the logistic loss, whose curvature is even and falls away from 0."""
    centre = box.centre
    loss, effect, ends = centre.loss, centre.effect, (centre.u + low, centre.u + high)
    flattest = np.minimum(*(loss.curvature(end) for end in ends))
    sharpest = loss.curvature(np.clip(0, *ends))
    change = (effect.keeps - 1) * centre.own + effect.flips * centre.other
    least = _least_variance(box, centre.own * sharpest, change * sharpest, probe)
    most = _most_variance(box, centre.own * flattest, -change * flattest, probe)
    return math.sqrt(least) * (1 - 1e3 * ROUNDING), math.sqrt(most) * (1 + 1e3 * ROUNDING)


def _inverse(box: Box, curvatures: Floats) -> Floats | None:
    """Over the coordinates that the model has, and 0 in the rest."""
    block = np.ix_(*[np.flatnonzero(box.centre.movable)] * 2)
    gram = box.centre.gram(curvatures)
    (factor, singular), inverse = lapack.dpotrf(gram[block], lower=1), np.zeros_like(gram)
    if singular:
        return None
    inverse[block] = cho_solve((factor, True), np.eye(len(factor)))
    return inverse


def _least_variance(box: Box, curvatures: Floats, gained: Floats, probe: Floats) -> float:
    """aᵀH⁻¹a ≥ (a·v)²/vᵀHv for any v."""
    centre, inverse = box.centre, _inverse(box, curvatures)
    if inverse is None:
        return 0.0
    v = inverse @ probe
    squares, point = centre.margins_of(v) ** 2, 0.0
    if centre.effect.adds_point:
        farthest = max(map(abs, centre.question.score_range(v)))
        point = max(centre.question.class_weights) * farthest**2 / 4
    information = curvatures @ squares + box.worst(gained * squares, point)
    return float((probe @ v) ** 2 / information) if information > 0 else 0.0


def _most_variance(box: Box, curvatures: Floats, lost: Floats, probe: Floats) -> float:
    """With H whitened and the lost terms X ⪯ ρI, (I − X)⁻¹ ⪯ I + X/(1 − ρ)."""
    centre, inverse = box.centre, _inverse(box, curvatures)
    if inverse is None:
        return math.inf
    blocks = (centre.rows(block) for block in row_blocks(len(lost)))
    leverages = np.concatenate([np.einsum("ij,ij->i", rows @ inverse, rows) for rows in blocks])
    share, v = box.worst(lost * leverages), inverse @ probe
    if not share < 1 - 1e-3:
        return math.inf
    return float(probe @ v + box.worst(lost * centre.margins_of(v) ** 2) / (1 - share))
