"""How far each of a batch's computed fits can be from every true minimiser of its problem.

A doubt is a pair, for the intercept and for β, and is infinite where nothing bounds it.
docs/proofs.md has the arguments, under "Refits".
"""

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.kernels import squared_lengths
from breakdown.proof.batches.batch import Batch, Shared, softmax_curvatures, softmax_of
from breakdown.proof.geometry import Inequality

_SUM_ROUNDING, _MARGIN_ROUNDING = 1e-13, 3e-16
_STEP_ROUNDING = 1e-11
"""Of a penalty's slope, since a retrained scale has lost a few digits."""
_MOST_LOST, _ROUNDS = 0.8, 4


def axes_of(matrix: Floats) -> Floats | None:
    """Of the ellipsoid dᵀ·matrix·d ≤ 1, if it is one. It overwrites the matrix."""
    matrix[np.diag_indices_from(matrix)] *= 1 - 1e-12
    ellipsoid = Inequality(matrix, np.zeros(len(matrix)), 1).ellipsoid()
    return None if ellipsoid is None else ellipsoid.axes


def row_spreads(shared: Shared, axes: Floats) -> Floats:
    """outputs × outputs × rows: the products of the reaches of each row's scores."""
    reaches = shared.design @ axes.reshape(shared.outputs, -1, len(axes))
    return np.einsum("jia,kia->jki", reaches, reaches)


def farthest_move(spreads: Floats) -> float:
    """On the unit ellipsoid, of any row's score, or of the difference of two of its scores."""
    own = np.einsum("jji->ji", spreads)
    if len(own) == 1:
        return float(np.sqrt(own.max()))
    return float(np.sqrt(((own + own[:, None]) * (1 + 1e-9) - 2 * spreads).max()))


def smooth_doubts(batch: Batch, thetas: Floats, move: float) -> Floats:
    """Each row lends the least curvature that it has within `move` of its score."""
    doubts = _by_one_matrix(batch, thetas, move)
    left = np.isinf(doubts[:, 1])
    if left.any() and batch.shared.outputs == 1 and batch.shared.stiffness[1:].all():
        doubts[left] = _by_own_curvatures(batch[left], thetas[left], move)
    return doubts


def _by_one_matrix(batch: Batch, thetas: Floats, move: float) -> Floats:
    """It lies below every problem's Hessian. The subgradients then point outward all over a small
    ellipsoid about each fit."""
    shared, scores = batch.shared, batch.shared.scores(thetas)
    own, flipped, errors = _row_bounds(shared, thetas, scores, move)
    lightest, doubts = batch.class_weights.min(axis=0), np.full((len(batch), 2), np.inf)
    stiffness, credit = batch.stiffness.min(axis=0), lightest[shared.labels]
    for _ in range(_ROUNDS):
        axes = axes_of(shared.matrix(own * credit * shared.masses, stiffness))
        if axes is None:
            return doubts
        # A change takes at most its own leverage, as a share, from the matrix.
        spreads = row_spreads(shared, axes)
        taken, put = ((each * spreads).sum(axis=(0, 1))[batch.rows] for each in (own, flipped))
        taken *= credit[batch.rows] * batch.lost * (1 + 1e-9)
        shares = np.maximum(taken - put * lightest[batch.labels] * batch.gained, 0).sum(axis=1)
        if not (greedy := shares > _MOST_LOST).any():
            break
        # Crediting a row with less curvature is always safe, and then less can be taken away.
        credit[batch.rows[greedy][batch.lost[greedy] > 0]] /= 4

    gradient = batch.shortest(batch.gradient(thetas, scores), thetas).reshape(len(batch), -1)
    assert axes is not None
    stretches = np.sqrt(squared_lengths(axes)).reshape(thetas.shape[1:])
    lengths = np.sqrt(squared_lengths(gradient @ axes))
    lengths += _gradient_errors(batch, thetas, errors) @ stretches.sum(axis=0)
    radii = 1.1 * lengths / np.maximum(1 - shares, 1e-100)
    holds = (shares <= _MOST_LOST) & (radii * farthest_move(spreads) <= move)
    of_beta = np.sqrt(squared_lengths(stretches[:, 1:]).max())
    of_beta = min(of_beta, 1.000001 / np.sqrt(stiffness[1:].min(initial=np.inf) + 1e-300))
    doubts[holds] = np.outer(radii[holds], [stretches[:, 0].max() * shared.design[0, 0], of_beta])
    return doubts


def _gradient_errors(batch: Batch, thetas: Floats, slope_errors: Floats) -> Floats:
    """problems × width: at least the error in any output's computed gradient."""
    shared, sizes = batch.shared, np.abs(batch.shared.design)
    changed = slope_errors.sum(axis=0)[batch.rows] * batch.lost
    of_rows = (slope_errors[0] * shared.masses) @ sizes + np.outer(
        changed.sum(axis=1), sizes.max(axis=0)
    )
    of_penalty = (batch.stiffness + shared.outputs * shared.gauge) * np.abs(thetas).max(axis=1)
    return batch.class_weights.max() * of_rows + _STEP_ROUNDING * (of_penalty + batch.lasso)


def _row_bounds(
    shared: Shared, thetas: Floats, scores: Floats, move: float
) -> tuple[Floats, Floats, Floats]:
    """Over all the problems: each row's least curvature under its own label and under another,
    and the error in its computed slope under each."""
    score_errors = _SUM_ROUNDING * np.abs(shared.design) @ np.abs(thetas).max(axis=(0, 1))
    moves = move + 2 * score_errors
    if shared.outputs > 1:
        least = softmax_of(scores.copy()).min(axis=0) * np.exp(-moves) * (1 - 1e-9)
        curvatures = softmax_curvatures(least)
        return curvatures, curvatures, np.tile(_SUM_ROUNDING + score_errors, (2, 1))
    loss, signs = shared.loss, 2.0 * shared.labels - 1
    ends = np.array([scores.min(axis=0)[0] - moves, scores.max(axis=0)[0] + moves])
    margins = np.sort([signs * ends, -signs * ends], axis=1)
    # Each curvature has one peak, so on an interval it is least at an end.
    own, flipped = loss.curvature(margins).min(axis=1)[:, None, None]
    most = loss.curvature(np.clip(loss.curvature_peak, margins[:, 0], margins[:, 1]))
    errors = _SUM_ROUNDING * (1 + np.abs(loss.slope(margins)).max(axis=1)) + most * score_errors
    return own, flipped, errors if margins.min() >= loss.exact_from else errors + np.inf


def _by_own_curvatures(batch: Batch, thetas: Floats, move: float) -> Floats:
    """For problems that share too few curved rows, as under the squared hinge.

    A row of curvature h lies above its tangent by h·(τ|t| − τ²/2), for any τ up to the move.
    """
    shared, scores = batch.shared, batch.shared.scores(thetas)
    margins = (2 * shared.labels - 1) * scores[:, 0]
    lent = batch.weights * np.minimum(
        *(shared.loss.curvature(margins + by) for by in (-move, move))
    )
    np.put_along_axis(lent, batch.rows, 0.0, axis=1)
    errors = _gradient_errors(batch, thetas, _row_bounds(shared, thetas, scores, move)[2])
    gradient = np.abs(batch.shortest(batch.gradient(thetas, scores), thetas)[:, 0]) + errors
    totals = lent.sum(axis=1) + 1e-100
    reaches = np.minimum(4 * gradient.max(axis=1) / totals, move / 2)
    return _by_the_ridge(batch, gradient, totals * reaches**2 / 2, lent * reaches[:, None])


def corner_doubts(batch: Batch, thetas: Floats, duals: Floats) -> Floats:
    """By the duality gap of the hinge under a ridge."""
    shared, (labels, weights) = batch.shared, batch.written_out()
    signs, duals, weights = 2.0 * labels - 1, np.clip(duals, 0, 1), weights * shared.loss.scale
    shortfalls = shared.loss.corner - signs * shared.scores(thetas)[:, 0]
    sizes = np.abs(shared.design)
    errors = _MARGIN_ROUNDING * (2 + thetas.shape[2] * np.abs(thetas[:, 0]) @ sizes.T)
    gaps = (weights * (np.maximum(shortfalls, 0) - duals * shortfalls + errors)).sum(axis=1)
    pushes, of_ridge = weights * duals, batch.stiffness * thetas[:, 0]
    gradient = batch.shortest((of_ridge - (signs * pushes) @ shared.design)[:, None], thetas)[:, 0]
    rounding = _SUM_ROUNDING * pushes @ sizes + _STEP_ROUNDING * (np.abs(of_ridge) + batch.lasso)
    sharpness = weights * np.minimum(duals, 1 - duals)
    return _by_the_ridge(batch, np.abs(gradient) + rounding, gaps, sharpness)


def _by_the_ridge(batch: Batch, gradient: Floats, gaps: Floats, sharpness: Floats) -> Floats:
    """The objective rises by at least the ridge's square, less the gradient's part and the gap.
    At the cost of one more gap, each row adds its sharpness times its move in size."""
    shared = batch.shared
    # Lengths are under the ridge's own metric, without a free intercept.
    held = shared.stiffness > 0
    softness = held / np.where(held, batch.stiffness, 1)
    steepness = np.sqrt((gradient**2 * softness).sum(axis=1))
    firmness = sharpness.sum(axis=1) * (1 - 1e-9) + 1e-100
    leverage = (sharpness * np.sqrt(softness @ shared.design.T**2)).sum(axis=1)
    share = np.minimum(gradient[:, 0] / firmness, 1) * (not held[0])
    slope = steepness + share * leverage
    radii = 1.001 * (slope + np.sqrt(slope**2 + 2 * (1 + share) * gaps))
    if held[0]:
        intercepts = radii * np.sqrt(softness[:, 0]) * shared.design[0, 0]
    else:
        intercepts = 2 * (2 * gaps + (steepness + leverage) * radii) / firmness
    doubts = np.column_stack([intercepts, radii * np.sqrt(softness[:, 1:].max(axis=1, initial=0))])
    return np.where(((share <= 0.5) & np.isfinite(intercepts))[:, None], doubts, np.inf)
