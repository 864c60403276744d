"""A proof on the plane under balanced weights, in pieces by the positive class's share.

A cell lets each row take any weight in its class's range, which costs many rows if that is wide.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.special import expit, logit

from breakdown.budget import Budget
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.cells.plane import PlaneCertificate
from breakdown.proof.steps.allowance import Allowance, Shares, clean_share, weights_follow_share
from breakdown.prover.cells.plane import Descent, Roots
from breakdown.solvers import solve

_WIDTH = 0.2
"""Of a piece, in the log odds of the share."""
_HOPED_GAIN = 1.3


def improvements(roots: Roots, proved: int, budget: Budget) -> Iterator[PlaneCertificate]:
    """Those of a descent, and then one in pieces if that proves more."""
    question = roots.question
    for found in Descent(roots, proved, budget).improvements():
        proved = found.rows
        yield found
    if not (proved and weights_follow_share(question)):
        return
    most_rows = min(int(_HOPED_GAIN * proved) + 1, question.most_safe_rows)
    shares, pieces = _divided(question, most_rows, budget.pick(1, 4, 8)), []
    # The outermost pieces prove least, and the others need prove no more than they do.
    for one in sorted(shares, key=lambda one: one[0] > 0 and one[1] < 1):
        weights = Allowance.of(question, most_rows).within(one).weights
        typical = question.problem.with_shares(np.mean(weights, axis=0)[question.problem.labels])
        own = Roots(question, solve(typical, roots.minus, *question.edge), one)
        better = [*Descent(own, proved, budget, most_rows).improvements()]
        if not better:
            return
        pieces.append(better[-1])
        most_rows = better[-1].rows
    if pieces:
        yield replace(pieces[-1], others=tuple(pieces[:-1]))


def _divided(question: BinaryQuestion, rows: int, most: int) -> list[Shares]:
    """Evenly over the shares that so many rows can reach. There are none if one would do."""
    low, high = Allowance.of(question, rows).weights
    ends = logit(np.clip(clean_share(question) / np.array([high[1], low[1]]), 1e-9, 1 - 1e-9))
    count = min(math.ceil((ends[1] - ends[0]) / _WIDTH), most)
    cuts = expit(np.linspace(ends[0], ends[1], count + 1)[1:-1]).tolist()
    return [*pairwise([0.0, *cuts, 1.0])] if cuts else []
