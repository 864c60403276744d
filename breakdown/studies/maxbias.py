"""The largest turn found with each number of contaminated rows, up to a breakdown."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from breakdown.attack.plans import advance, openings
from breakdown.attack.witness import witnesses
from breakdown.budget import Budget
from breakdown.findings.gap import Gap
from breakdown.findings.refits import Refit
from breakdown.model.problem import Solution
from breakdown.proof.corruption import Corruption
from breakdown.proof.question import AnyQuestion


@dataclass(frozen=True)
class Bias:
    rows: int
    angle_degrees: float
    clean_error: float
    refit: Refit


def maxbias_curve(gap: Gap, budget: Budget) -> list[Bias]:
    """A lower bound on the true curve, since an attack may miss the worst rows."""
    clean = _bias(gap.question, 0, Corruption(), gap.fit)
    witness = next(witnesses(gap.question, gap, budget.part(0.0, 0.3)))
    if witness is None:
        return [clean]
    last = len(witness.corruption)
    levels = sorted({1, *np.linspace(0, last, budget.pick(7, 11, 21)).round().astype(int).tolist()})
    found = [clean, _bias(witness.question, last, witness.corruption, witness.solution)]
    count = budget.pick(3, 4, 6)
    for index, (campaign, position) in enumerate(itertools.islice(openings(gap, budget), count)):
        budget.progress(0.3 + 0.7 * index / count, "tracing the maxbias curve")
        for level in levels[1:-1]:
            if budget.expired():
                break
            position = advance(campaign, position, level, budget.pick(2, 5, 10))
            found.append(_bias(campaign.question, level, position.corruption, position.best))

    curve = []
    for level in levels:
        worst = max((b for b in found if b.rows <= level), key=lambda bias: bias.angle_degrees)
        curve.append(replace(worst, rows=level))
    return curve


def _bias(question: AnyQuestion, rows: int, corruption: Corruption, refit: Solution) -> Bias:
    angle = question.angle_to(refit.theta) if rows else 0.0
    return Bias(rows, angle, question.error(refit.theta), Refit(question, corruption, refit, False))
