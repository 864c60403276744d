"""Chooses the rival θ⁺ and the price of a row for a convex loss, by trial on small trees."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from breakdown.arrays import Floats
from breakdown.budget import Budget
from breakdown.problem import Solution
from breakdown.proof.claim import descent_claim
from breakdown.prover.frame import Frame
from breakdown.prover.root import ceiling_of, plant
from breakdown.question import Question

_SCOUTED_ROWS, _SCOUTED_AXES = 800, 40


def best_rival(
    question: Question, fit: Solution, minus: Solution, budget: Budget
) -> tuple[Floats, float]:
    """The rival is the fit, rescaled and shifted. A pattern search tunes both, and the price."""
    spread = float(np.std(question.problem.scores(fit.theta))) + 1e-300
    small, shrink = _miniature(question)
    frame, small_minus = Frame.of(small), Solution(shrink(minus.theta), minus.objective)

    def candidate(place: Floats) -> tuple[Floats, float]:
        size, price, shift = np.exp(place[0]), np.exp(place[1]), place[2]
        rival = fit.theta / spread
        rival[0] += 0.3 * shift
        return size * rival, size * price * max(question.class_weights)

    def safe_share(place: Floats) -> float:
        rival, price = candidate(place)
        claim = descent_claim(small, shrink(rival), price, 5, question.score_range(rival))
        tree = plant(claim, frame, ceiling_of(claim, small_minus), 0.01)
        while tree.nodes < budget.pick(25, 50, 120):
            tree.grow()
        # Below zero, a ratio would reward ever higher prices.
        return tree.floor / claim.costs[0] if tree.floor > 0 else tree.floor / np.exp(place[0])

    place, steps = np.array([np.log(1.5), np.log(1.6), 0.0]), np.array([-0.6, 0.5, 0.7])
    best, trials = safe_share(place), budget.pick(7, 24, 48)
    for trial in range(trials):
        if budget.expired():
            break
        budget.progress(0.0, "choosing the proof's rival")
        axis = (1, 0, 1, 2, 0, 2)[trial % 6]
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
