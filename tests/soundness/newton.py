"""Refits thousands of tiny training sets at once."""

import numpy as np
from scipy.optimize import linprog

from tests.soundness.losses import rounded_abs

ROUGH = (0.1, 0.01)
FINE = (0.1, 0.01, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8)
ZERO = 1e-5


def descend(world, counts, starts, widths=FINE, wall=None):
    """A local minimum for each row of `counts`; on the plane θ·wall = 0, if there is one."""
    fits = np.array(starts, float)
    weights = np.broadcast_to(counts * world.weights, (len(fits), len(world.pool)))
    kinked = world.loss.kinked or world.lasso
    for width in widths if kinked else widths[-1:]:
        _newton(world, weights, fits, width, wall)
    if wall is not None:
        fits -= np.outer(fits @ wall, wall)
    elif widths is FINE:
        # A rounded kink leaves a trace where the true fit has an exact zero.
        beta = fits[:, 1:]
        beta[np.linalg.norm(beta, axis=1) < ZERO] = 0
        beta[(np.abs(beta) < ZERO / 10) & (world.lasso > 0)] = 0
    return fits


def _newton(world, weights, fits, width, wall):
    pool, size, half = world.pool, world.size, len(world.design)
    squares = (world.design[:, :, None] * world.design[:, None]).reshape(half, -1)
    penalised = world.shrunk
    bowl = np.diag(2 * world.ridge * penalised**2)
    if wall is not None:
        bowl = bowl + 1e6 * np.outer(wall, wall)

    def value(at, theta):
        losses = (weights[at] * world.loss(theta @ pool.T, width)[0]).sum(axis=1)
        lasso = world.lasso * rounded_abs(theta, width)[0] @ penalised
        return losses + lasso + ((theta @ bowl) * theta).sum(axis=1) / 2

    active = np.arange(len(fits))
    values = value(active, fits)
    for _ in range(15 if width >= ROUGH[-1] else 150):
        theta = fits[active]
        _, slope, curvature = world.loss(theta @ pool.T, width)
        _, pull, bend = rounded_abs(theta, width)
        gradient = (weights[active] * slope) @ pool + theta @ bowl + world.lasso * pull * penalised
        curvature = weights[active] * np.maximum(curvature, 0)
        hessian = ((curvature[:, :half] + curvature[:, half:]) @ squares).reshape(-1, size, size)
        hessian += bowl
        diagonal = np.einsum("bii->bi", hessian)
        diagonal += world.lasso * bend * penalised + 1e-12 * (1 + diagonal)
        step = -np.linalg.solve(hessian, gradient[..., None])[..., 0]
        reach = 3 + np.linalg.norm(theta, axis=1)
        step /= np.maximum(1, np.linalg.norm(step, axis=1) / reach)[:, None]
        promise = -(step * gradient).sum(axis=1)

        moved, trying = np.zeros(len(active), bool), np.flatnonzero(promise > width**2 / 100)
        for length in 0.3 ** np.arange(20):
            if not len(trying):
                break
            at, trial = active[trying], theta[trying] + length * step[trying]
            found = value(at, trial)
            better = found < values[at] - 0.1 * length * promise[trying]
            fits[at[better]], values[at[better]] = trial[better], found[better]
            moved[trying[better]], trying = True, trying[~better]
        active = active[moved]
        if not len(active):
            return


def constants(world):
    """The two constant classifiers, which a bounded loss reaches only in the limit."""
    return np.outer([-40.0, 40.0], np.arange(world.size) == 0) * world.has_intercept


def minima(world, counts, known, rng, wall=None):
    """One training set's local minima, best first, from the `known` fits and from random ones."""
    starts = np.reshape(known, (-1, world.size))
    if world.loss.convex:
        return descend(world, counts, np.zeros((1, world.size)), wall=wall)
    targets = np.sign(world.design @ rng.normal(size=(world.size, 40))) * rng.choice([1, 3], 40)
    gram = world.design.T @ world.design + 0.1 * np.eye(world.size)
    guesses = np.linalg.solve(gram, world.design.T @ targets).T
    rough = descend(world, counts, np.vstack([starts, -starts, guesses]), ROUGH, wall)
    best = rough[np.argsort(world.objective(counts, rough))[:8]]
    fits = descend(world, counts, np.vstack([best, starts, constants(world)]), wall=wall)
    return fits[np.argsort(world.objective(counts, fits))]


def separated(world, counts):
    """Whether a plane has no row on its wrong side and some off it. Then λ = 0 leaves no fit."""
    rows = world.pool[counts > 0]
    return -linprog(-rows.sum(axis=0), -rows, np.zeros(len(rows)), bounds=(-1, 1)).fun > 1e-7
