"""Sizes the root box of a claim's tree."""

import math
from collections.abc import Callable

import numpy as np

from breakdown.arrays import Floats
from breakdown.problem import Solution
from breakdown.proof.check import Bounds
from breakdown.proof.claim import Claim, margin_grid
from breakdown.prover.frame import Frame
from breakdown.prover.tree import Tree


def ceiling_of(claim: Claim, minus: Solution) -> float:
    """No floor exceeds G at a point of Δ⁻, here `minus` or a constant model."""
    if not claim.question.problem.loss.convex:
        return minus.objective
    problem = claim.question.problem
    points, cells = margin_grid(50, 0.02)
    least, members = claim.least(*cells), claim.members.round().astype(int)

    def value(theta: Floats) -> float:
        terms = least[members, np.searchsorted(points, problem.margins(theta))]
        beta = theta[1:]
        penalty = claim.ridge * beta @ beta + claim.lasso * np.abs(beta).sum() + claim.linear @ beta
        return float(problem.weights @ terms + penalty + claim.constant)

    constants = [np.append(b, np.zeros(problem.dimension)) for b in (-1.0, 0.0, 1.0)]
    # The coarse grid and the rounded members understate G a little.
    return 1.1 * max(min(value(theta) for theta in [minus.theta, *constants]), 1e-6) + 0.02


def plant(claim: Claim, frame: Frame, ceiling: float, spacing: float) -> Tree:
    """The root box is just large enough that G is about at its ceiling outside it."""
    probe = Bounds(claim, 1.0, 0.02)
    radius = _least(lambda radius: probe.outside_ball(radius) >= ceiling, 1e-30, 1e30)
    bounds = Bounds(claim, radius, spacing)
    enough = min(ceiling, bounds.beyond_reach(bounds.widest_reach))
    enough -= 1e-4 * abs(enough)
    reach = _least(lambda reach: bounds.beyond_reach(reach) >= enough, 1.0, bounds.widest_reach)
    return Tree(frame, bounds, reach)


def _least(holds: Callable[[float], bool], low: float, high: float) -> float:
    while high > 1.03 * low:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high
