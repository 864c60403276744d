"""Chooses the rival θ⁺ and the price of a row for a convex loss, by trial on small trees."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from breakdown.arrays import Floats
from breakdown.budget import Budget
from breakdown.model.problem import Solution
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.boxes.check import allows_own_rivals
from breakdown.proof.boxes.claim import Claim, descent_claim
from breakdown.proof.criteria.angle import Angle
from breakdown.proof.criteria.linear import HalfSpace
from breakdown.proof.rigour import effect_of
from breakdown.proof.steps.allowance import Allowance
from breakdown.proof.steps.statistics import Range
from breakdown.prover.boxes.branching import Tree, plant
from breakdown.prover.boxes.relaxation import Basis

_SCOUTED_ROWS, _SCOUTED_AXES = 800, 40
_SHARE_OF_A_LONG_TRIAL = 1 / 16


def knots_for(question: BinaryQuestion, rival: Floats, fineness: int) -> Floats:
    """Dense where the rival's margins are, with room to move if each box takes its own rival."""
    problem = question.problem
    aims = problem.margins(rival)
    if allows_own_rivals(question):
        unit = 1.5 * (problem.spread_of(aims) + abs(float(problem.mean_of(aims))))
        end = np.arcsinh(3 * np.abs(aims).max() / unit)
        return unit * np.sinh(np.linspace(-end, end, 9 + 8 * fineness))
    levels = (1 - np.cos(np.linspace(0, np.pi, 5 + 4 * fineness))) / 2
    if problem.copies is None:
        knots = np.quantile(aims, levels)
    else:
        knots = np.quantile(aims, levels, weights=problem.copies, method="inverted_cdf")
    knots[[0, -1]] += np.array([-1e-6, 1e-6]) * (1 + np.abs(aims).max())
    # Stepping stones toward a far row, since the checker refuses knots that are too far apart.
    stones = np.outer([-1, 1], 300.0 ** np.arange(1, 12)).ravel()
    return np.unique([*knots, *stones[(knots[0] < stones) & (stones < knots[-1])]])


def floor_for(claim: Claim, rows_lower: int) -> float:
    """A little more than the floor that proves it, for a convex loss."""
    return 1.02 * float(claim.costs[0]) * (rows_lower - 1) / claim.question.problem.n_rows


def first_ceiling(claim: Claim, minus: Floats) -> float:
    """A guess at the highest floor, from G at the best model in Δ⁻. It only sizes the root."""
    question, problem = claim.question, claim.question.problem
    rows = np.arange(problem.n_distinct)[:: problem.n_distinct // 5000 + 1]
    margins, beta = problem.margins(minus)[rows], minus[1:]
    h = claim.least_h(margins, margins)[np.rint(claim.members[rows]).astype(int), range(len(rows))]
    value = problem.n_distinct * np.mean(problem.weights[rows] * h) + claim.g0
    value += (claim.q * beta + claim.p) @ beta + claim.lasso * np.abs(beta).sum()
    value = max(float(value), floor_for(claim, 2 + question.minority // 16))
    return min(value, floor_for(claim, max(2, question.most_safe_rows + 1)))


def best_rival(
    allowance: Allowance,
    fit: Solution,
    minus: Solution,
    likely: int,
    nodes: int,
    budget: Budget,
) -> tuple[Floats, float]:
    """For a tree of so many nodes. The rival is on a line from Δ⁻ through the fit, shifted."""
    question = allowance.question
    anchor, away, size = np.zeros_like(fit.theta), fit.theta, 1.5
    spread = question.problem.spread_of(question.problem.scores(away)) + 1e-300
    if not isinstance(allowance.asked.criterion, Angle):
        anchor, away = minus.theta, fit.theta - minus.theta
        spread = (
            float(np.sqrt(question.problem.mean_of(question.problem.scores(away) ** 2))) + 1e-300
        )
        size = min(size, 2 * spread)
    scouted, shrink = _miniature(allowance)
    small = scouted.question
    basis, priced = Basis.of(small), not effect_of(question).keeps

    def candidate(place: Floats) -> tuple[Floats, float]:
        size, price, shift = np.exp(place[0]), np.exp(place[1]), place[2]
        rival = away / spread
        rival[0] += 0.3 * shift * question.problem.has_intercept
        return anchor + size * rival, float(priced * size * price * max(question.class_weights))

    def planted(place: Floats) -> Tree | None:
        rival, price = candidate(place)
        aim, scores = shrink(rival), allowance.score_range(rival)
        claim = descent_claim(scouted, aim, price, knots_for(small, aim, 0), scores)
        ceiling = floor_for(claim, max(2, likely)) * small.problem.n_rows / question.problem.n_rows
        ceiling = min(ceiling, first_ceiling(claim, shrink(minus.theta)))
        return plant(claim, aim, basis, ceiling, 0.01) if ceiling < np.inf else None

    def share(tree: Tree, floor: float, place: Floats) -> float:
        # Below zero, a ratio would reward ever higher prices.
        return float(floor / (tree.bounds.claim.costs[0] if floor > 0 else np.exp(place[0])))

    short, long = budget.pick(25, 50, 120), int(nodes * _SHARE_OF_A_LONG_TRIAL)

    def short_trial(place: Floats) -> float:
        if (tree := planted(place)) is None:
            return -np.inf
        while tree.nodes < short:
            tree.grow()
        return share(tree, tree.floor, place)

    def long_trial(place: Floats) -> float:
        """The whole tree is taken to gain half as much again as this one does by growing."""
        if (tree := planted(place)) is None:
            return -np.inf
        shares = []
        for length in (short, long):
            while tree.nodes < length:
                tree.grow(polish_from=np.inf)
            shares.append(share(tree, tree.least_value, place))
        return shares[1] + (max(shares[1], 0) - max(shares[0], 0)) / 2

    place = np.array([np.log(size), np.log(1.6), 0.0])
    axes = [1, 0, 1, 2, 0, 2] * budget.pick(1, 4, 8)
    if allows_own_rivals(question):
        # Each box corrects the rival for itself, so only the price is left to choose.
        place[1] = np.log(2.7 if effect_of(question).flips else 1.2)
        axes = [1] * budget.pick(2, 5, 8)
    elif not priced:
        axes = [0, 2] * budget.pick(2, 5, 10)
    place = _climbed(short_trial, place, [-0.6, 0.5, 0.7], axes, budget)
    if priced and long >= 3 * short:
        # Small trees favour a high price, which proves its little without branching.
        place = _climbed(long_trial, place, [0.2, -0.35, 0.0], [1, 1, 1, 0, 1], budget)
    return candidate(place)


def _climbed(
    height: Callable[[Floats], float],
    place: Floats,
    steps: list[float],
    axes: list[int],
    budget: Budget,
) -> Floats:
    """A pattern search, which tries a step along each of these axes in turn."""
    best = height(place)
    for axis in axes:
        if budget.expired():
            break
        budget.progress(0.0, "choosing the proof's rival")
        moved = place + steps[axis] * (np.arange(len(place)) == axis)
        if (reached := height(moved)) > best:
            place, best = moved, reached
        else:
            steps[axis] *= -0.75
    return place


def _miniature(allowance: Allowance) -> tuple[Allowance, Callable[[Floats], Floats]]:
    """A sample of the rows on their leading axes, and the map of θ to it. It only guides."""
    question = allowance.question
    problem, rows = question.problem.sampled(_SCOUTED_ROWS, np.random.default_rng(0))
    trusted = None if (mask := question.suspects.trusted) is None else mask[rows]
    axes, (normal, level) = np.eye(problem.dimension), question.edge
    if problem.dimension > 2 * _SCOUTED_AXES:
        centred = problem.features - problem.features.mean(axis=0)
        leading = np.linalg.svd(centred, full_matrices=False)[2][:_SCOUTED_AXES]
        axes = np.linalg.qr(np.vstack([normal[1:], question.fit.beta, leading]).T)[0]
    shrunk = np.append(normal[0], normal[1:] @ axes)
    small = replace(
        question,
        # As a linear space, it has no residual to measure.
        space=replace(question.space, lift=None),
        problem=replace(problem, features=problem.features @ axes),
        reference=question.reference @ axes,
        direction=question.direction @ axes,
        criterion=HalfSpace(shrunk, -level),
        contamination=replace(question.contamination, trusted=trusted, groups=None),
    )
    scales = 1 + (allowance.scales.high - 1) @ axes**2
    scouted = replace(
        allowance,
        question=small,
        scales=Range(np.ones_like(scales), scales),
        centres=allowance.centres @ axes**2,
    )
    return scouted, lambda theta: np.append(theta[0], theta[1:] @ axes)
