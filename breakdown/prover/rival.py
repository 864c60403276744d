"""Chooses the rival θ⁺ and the price of a row for a convex loss, by trial on small trees."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from breakdown.arrays import Floats
from breakdown.budget import Budget
from breakdown.problem import Solution
from breakdown.proof.claim import Claim, descent_claim
from breakdown.prover.frame import Frame
from breakdown.prover.root import plant
from breakdown.prover.steering import steerable
from breakdown.question import Question

_SCOUTED_ROWS, _SCOUTED_AXES = 800, 40


def knots_for(question: Question, rival: Floats, fineness: int) -> Floats:
    """Dense where the rival's margins are, with room to move if each box takes its own rival."""
    aims = question.problem.margins(rival)
    if steerable(question):
        unit = 1.5 * float(np.std(aims) + np.abs(aims.mean()))
        end = np.arcsinh(3 * np.abs(aims).max() / unit)
        return unit * np.sinh(np.linspace(-end, end, 9 + 8 * fineness))
    knots = np.quantile(aims, (1 - np.cos(np.linspace(0, np.pi, 5 + 4 * fineness))) / 2)
    knots[[0, -1]] += np.array([-1e-6, 1e-6]) * (1 + np.abs(aims).max())
    # Stepping stones toward a far row, since the checker refuses knots that are too far apart.
    stones = np.outer([-1, 1], 300.0 ** np.arange(1, 12)).ravel()
    return np.unique([*knots, *stones[(knots[0] < stones) & (stones < knots[-1])]])


def floor_for(claim: Claim, rows_lower: int) -> float:
    """A little more than the floor that proves it, for a convex loss."""
    return 1.02 * float(claim.costs[0]) * (rows_lower - 1) / claim.question.problem.n_rows


def best_rival(
    question: Question, fit: Solution, goal: int, budget: Budget
) -> tuple[Floats, float]:
    """The rival is the fit, rescaled and shifted. A pattern search tunes both, and the price."""
    spread = float(np.std(question.problem.scores(fit.theta))) + 1e-300
    small, shrink = _miniature(question)
    frame, rows_per_sampled = Frame.of(small), question.problem.n_rows / small.problem.n_rows

    def candidate(place: Floats) -> tuple[Floats, float]:
        size, price, shift = np.exp(place[0]), np.exp(place[1]), place[2]
        rival = fit.theta / spread
        rival[0] += 0.3 * shift
        return size * rival, float(size * price * max(question.class_weights))

    def safe_share(place: Floats) -> float:
        rival, price = candidate(place)
        aim, scores = shrink(rival), question.score_range(rival)
        claim = descent_claim(small, aim, price, knots_for(small, aim, 0), scores)
        ceiling = floor_for(claim, goal) / rows_per_sampled
        if not ceiling < np.inf:
            return -np.inf
        tree = plant(claim, aim, frame, ceiling, 0.01)
        while tree.nodes < budget.pick(25, 50, 120):
            tree.grow()
        # Below zero, a ratio would reward ever higher prices.
        return tree.floor / claim.costs[0] if tree.floor > 0 else tree.floor / np.exp(place[0])

    place, steps = np.array([np.log(1.5), np.log(1.6), 0.0]), np.array([-0.6, 0.5, 0.7])
    axes = [1, 0, 1, 2, 0, 2] * budget.pick(1, 4, 8)
    if steerable(question):
        # Each box corrects the rival for itself, so only the price is left to choose.
        place[1], axes = np.log(2.7), [1] * budget.pick(2, 5, 8)
    best = safe_share(place)
    for axis in axes:
        if budget.expired():
            break
        budget.progress(0.0, "choosing the proof's rival")
        moved = place + steps[axis] * (np.arange(3) == axis)
        share = safe_share(moved)
        if share > best:
            place, best = moved, share
        else:
            steps[axis] *= -0.75
    return candidate(place)


def _miniature(question: Question) -> tuple[Question, Callable[[Floats], Floats]]:
    """A sample of the rows on their leading axes, and the map of θ to it. It only guides."""
    problem = question.problem.thinned(_SCOUTED_ROWS, np.random.default_rng(0))
    axes = np.eye(problem.dimension)
    if problem.dimension > 2 * _SCOUTED_AXES:
        centred = problem.features - problem.features.mean(axis=0)
        leading = np.linalg.svd(centred, full_matrices=False)[2][:_SCOUTED_AXES]
        axes = np.linalg.qr(np.vstack([question.direction, leading]).T)[0]
    small = replace(
        question,
        # As a linear space, it has no residual to measure.
        space=replace(question.space, lift=None),
        problem=replace(problem, features=problem.features @ axes),
        reference=question.reference @ axes,
        direction=question.direction @ axes,
    )
    return small, lambda theta: np.append(theta[0], theta[1:] @ axes)
