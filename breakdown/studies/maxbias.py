"""The largest turn found with each number of contaminated rows, up to a breakdown."""

import itertools
from dataclasses import dataclass

import numpy as np

from breakdown.attack.gap import Gap
from breakdown.attack.plans import advance, openings
from breakdown.attack.witness import witnesses
from breakdown.budget import Budget
from breakdown.model.problem import Solution, degrees_of
from breakdown.proof.question import Question


@dataclass(frozen=True)
class Bias:
    rows: int
    angle_degrees: float
    clean_error: float


def maxbias_curve(gap: Gap, budget: Budget) -> list[Bias]:
    """A lower bound on the true curve, since an attack may miss the worst rows."""
    witness = next(witnesses(gap.question, gap, budget.part(0.0, 0.3)))
    if witness is None:
        return [_bias(gap.question, 0, gap.fit)]
    last = len(witness.corruption)
    levels = sorted({1, *np.linspace(0, last, budget.pick(7, 11, 21)).round().astype(int).tolist()})
    found = [_bias(gap.question, 0, gap.fit), _bias(witness.question, last, witness.solution)]
    count = budget.pick(3, 4, 6)
    for index, (campaign, position) in enumerate(itertools.islice(openings(gap, budget), count)):
        budget.progress(0.3 + 0.7 * index / count, "tracing the maxbias curve")
        for level in levels[1:-1]:
            if budget.expired():
                break
            position = advance(campaign, position, level, budget.pick(2, 5, 10))
            found.append(_bias(campaign.question, level, position.best))

    curve = []
    for level in levels:
        worst = max((b for b in found if b.rows <= level), key=lambda bias: bias.angle_degrees)
        curve.append(Bias(level, worst.angle_degrees, worst.clean_error))
    return curve


def _bias(question: Question, rows: int, refit: Solution) -> Bias:
    angle = degrees_of(question.cosine(refit.beta)) if rows else 0.0
    return Bias(rows, angle, question.error(refit.theta))
