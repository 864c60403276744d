"""Minimises every problem of a batch at once. Nothing rests on how near it comes."""

from typing import Any

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.proof.batches.batch import Batch, Shared, softmax_curvatures, softmax_of
from breakdown.proof.batches.enclosure import axes_of, farthest_move, row_spreads

_MOST_STEPS, _MEMORY, _SEEN_IN_SINGLE_PRECISION = 60, 6, 1e-2
_MOST_NEWTON_STEPS, _LAST_BARRIER, _ZERO = 30, 1e-12, 1e-7


def _dots(first: Floats, second: Floats) -> Floats:
    return np.einsum("ij,ij->i", first, second)[:, None]


def _curvatures(shared: Shared, thetas: Floats, labels: Ints) -> Floats:
    """problems × outputs × outputs × rows"""
    scores = shared.scores(thetas)
    if shared.outputs > 1:
        return softmax_curvatures(softmax_of(scores))
    return shared.loss.curvature((2 * labels - 1) * scores[:, 0])[:, None, None]


def quasi_newton(batch: Batch, starts: Floats, tolerance: float) -> Floats:
    """L-BFGS from one Hessian for all, until no score seems off by more than the tolerance."""
    shared, found, shape = batch.shared, starts.copy(), (-1, *starts.shape[1:])
    usual = _curvatures(shared, starts[:: len(starts) // 16 + 1], shared.labels).mean(axis=0)
    weights = batch.class_weights.mean(axis=0)[shared.labels] * shared.masses
    if (axes := axes_of(shared.matrix(usual * weights, batch.stiffness.mean(axis=0)))) is None:
        return found
    enough = (tolerance / farthest_move(row_spreads(shared, axes))) ** 2
    live, thetas = np.arange(len(batch)), starts
    if tolerance > _SEEN_IN_SINGLE_PRECISION:
        batch = batch.in_single_precision()
        thetas, axes = (each.astype(batch.lost.dtype) for each in (thetas, axes))
    gradient = batch.gradient(thetas).reshape(len(live), -1) @ axes
    history: list[tuple[Floats, ...]] = []
    for _ in range(_MOST_STEPS):
        if not (going := _dots(gradient, gradient)[:, 0] > enough).any():
            break
        if going.mean() < 0.85:
            found[live] = thetas
            live, thetas, gradient, batch = (
                live[going],
                thetas[going],
                gradient[going],
                batch[going],
            )
            history = [tuple(each[going] for each in pair) for pair in history]
        step = _direction(gradient, history)
        moved = thetas + (step @ axes.T).reshape(shape)
        reached = batch.gradient(moved).reshape(len(live), -1) @ axes
        change = reached - gradient
        bend, before = _dots(step, change), _dots(step, gradient)
        # A step that goes too far is not taken. What it showed of the curvature shortens the next.
        is_taken, is_bent = bend < -1.9 * before, bend > -1e-6 * before
        inverse = np.where(is_bent, 1 / bend, 0.0)
        history = [*history[1 - _MEMORY :], (step, change, inverse)]
        thetas = np.where(is_taken[:, None], moved, thetas)
        gradient = np.where(is_taken, reached, gradient)
    found[live] = thetas
    return found


def _direction(gradient: Floats, history: list[tuple[Floats, ...]]) -> Floats:
    direction, shares = -gradient, []
    for step, change, inverse in reversed(history):
        shares.append(inverse * _dots(step, direction))
        direction -= shares[-1] * change
    for step, change, inverse in history:
        direction += (shares.pop() - inverse * _dots(change, direction)) * step
    return direction


def interior_point(batch: Batch, starts: Floats) -> tuple[Floats, Floats]:
    """For the hinge or an ℓ1 penalty, by Mehrotra's method. It also gives the rows' dual values.

    Each term with a corner is a *site*, weight·max(t, 0) with t linear in θ. t is `above` less
    `below`, which are positive, as are its dual value and the `rest` of that up to 1.
    """
    shared, (labels, row_weights), count = batch.shared, batch.written_out(), len(batch)
    design, width = shared.design, starts.shape[2]
    n, thetas = len(design) * shared.loss.has_corner, starts[:, 0]
    lasso = np.broadcast_to(batch.lasso, (count, width))
    sized = np.flatnonzero(lasso[0])
    sites = np.vstack([design[:n], np.eye(width)[sized]])
    signs = np.hstack([1 - 2.0 * labels[:, :n], np.ones((count, len(sized)))])
    weights = np.hstack([shared.loss.scale * row_weights[:, :n], 2 * lasso[:, sized]])
    site_squares, row_squares = (
        (each[:, :, None] * each[:, None]).reshape(len(each), -1) for each in (sites, design)
    )
    values = signs * (thetas @ sites.T)
    values[:, :n] += shared.loss.corner if n else 0.0
    above = np.maximum(values, 0) + 0.3
    below = above - values
    duals = above / (above + below)
    rest, live = 1 - duals, np.arange(count)
    found, found_duals = thetas.copy(), duals.copy()
    for _ in range(_MOST_NEWTON_STEPS):
        found[live], found_duals[live] = thetas, duals
        barrier = (_dots(duals, below) + _dots(rest, above)) / (2 * len(sites))
        if not (going := barrier[:, 0] > _LAST_BARRIER).any():
            break
        if not going.all():
            state: tuple[Any, ...] = (
                live,
                thetas,
                labels,
                row_weights,
                lasso,
                signs,
                weights,
                barrier,
            )
            live, thetas, labels, row_weights, lasso, signs, weights, barrier = (
                each[going] for each in state
            )
            above, below, duals, rest = (each[going] for each in (above, below, duals, rest))
            batch = batch[going]
        give = 1 / (above / rest + below / duals)
        matrices = (weights * give) @ site_squares
        if n:
            gradient = batch.stiffness * thetas - lasso
        else:
            gradient = batch.gradient(thetas[:, None])[:, 0] - lasso
            curvatures = _curvatures(shared, thetas[:, None], labels)[:, 0, 0]
            matrices += (curvatures * row_weights) @ row_squares
        matrices = matrices.reshape(-1, width, width)
        diagonals = np.einsum("ijj->ij", matrices)
        diagonals += batch.stiffness + 1e-14 * diagonals + 1e-100
        signed, aims = signs * weights, (-below, -above)
        for is_corrector in (False, True):
            shift = aims[0] - aims[1]
            target = gradient + (signed * (duals + give * shift)) @ sites
            step = -np.linalg.solve(matrices, target[:, :, None])[:, :, 0]
            rise = give * (signs * (step @ sites.T) + shift)
            of_duals, of_rest = rise / duals, rise / rest
            lower, higher = aims[0] - below * of_duals, aims[1] + above * of_rest
            falls = np.minimum(
                np.minimum(of_duals, -of_rest), np.minimum(lower / below, higher / above)
            )
            length = 1 / np.maximum(-falls.min(axis=1, keepdims=True) / 0.995, 1)
            if not is_corrector:
                aim = barrier * np.maximum(1 - length, 0.1) ** 2
                aims = (aim - rise * lower) / duals - below, (aim + rise * higher) / rest - above
        thetas, rise = thetas + length * step, length * rise
        duals, rest = duals + rise, rest - rise
        above, below = above + length * higher, below + length * lower
    # The barrier leaves a coefficient that the penalty holds at 0 just beside it.
    is_held = np.abs(found[:, sized]) < _ZERO * np.minimum(found_duals, 1 - found_duals)[:, n:]
    found[:, sized] *= ~is_held
    return found.reshape(starts.shape), found_duals[:, :n]
