"""The multipliers of a vote's joint count, by projected subgradient steps on its dual."""

import numpy as np

from breakdown.arrays import Floats
from breakdown.proof.votes import Contest

_STEPS, _MOST_ENTRIES = 200, 5_000_000


def joint_multipliers(contest: Contest, weights: Floats) -> Floats | None:
    """None if they would prove no more than counting row by row."""
    reach, stakes = contest.limits.reach, weights[contest.at_risk]
    if len(stakes) < 2 or len(stakes) * len(reach.exposed) > _MOST_ENTRIES:
        return None
    pushes, multipliers = contest.pushes, np.full(len(stakes), 0.5)
    best, most_saved = multipliers, 0.0
    for step in range(_STEPS):
        priced = multipliers * stakes
        shortfalls = 1 - pushes[reach.worst_parts(pushes @ priced)].sum(axis=0)
        if (saved := priced @ shortfalls) > most_saved:
            best, most_saved = multipliers, saved
        multipliers = np.clip(multipliers + 2 * shortfalls / np.sqrt(1 + step), 0, 1)
    return best if contest.most_lost(weights, best) < contest.most_lost(weights) else None
