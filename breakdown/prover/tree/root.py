"""Sizes the root box of a claim's tree."""

import math
from collections.abc import Callable

from breakdown.arrays import Floats
from breakdown.proof.tree.check import Bounds
from breakdown.proof.tree.claim import Claim
from breakdown.prover.tree.basis import Basis
from breakdown.prover.tree.branching import Tree


def plant(claim: Claim, rival: Floats, basis: Basis, ceiling: float, spacing: float) -> Tree:
    """The root box is just large enough that G is about at the wanted ceiling outside it."""
    probe = Bounds(claim, 1.0, 0.02)
    ball = _least(lambda ball: probe.outside_ball(ball) >= ceiling, 1e-30, 1e30)
    bounds = Bounds(claim, ball, spacing)
    enough = min(ceiling, bounds.beyond_reach(bounds.widest_reach))
    enough -= 1e-4 * abs(enough)
    reach = _least(lambda reach: bounds.beyond_reach(reach) >= enough, 1.0, bounds.widest_reach)
    return Tree(basis, bounds, reach, rival)


def _least(holds: Callable[[float], bool], low: float, high: float) -> float:
    while high > 1.03 * low:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high
