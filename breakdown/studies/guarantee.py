"""What a fixed number of bad rows can do: proved limits, and the worst that witnesses did."""

import math
from functools import partial

import numpy as np

from breakdown.arrays import Bools
from breakdown.budget import Budget
from breakdown.findings.guarantee import (
    Watched,
    coefficient_probes,
)
from breakdown.findings.refits import Refit
from breakdown.proof.criteria.angle import Angle
from breakdown.proof.grounds import Grounds
from breakdown.proof.limits import Limits
from breakdown.proof.question import Question
from breakdown.prover.drivers import find_grounds
from breakdown.studies.harm import Barrage


def find_witnesses(
    question: Question, watched: Watched, rows: int, part: tuple[int, int], budget: Budget
) -> list[Refit]:
    """`part` is (i, k): every k-th test row, coefficient and metric, from the i-th on."""
    share, barrage = slice(part[0], None, part[1]), Barrage(question, rows, budget)
    turning = [Angle()] if question.reference.any() else []
    criteria = [*watched.metrics.values(), *turning][share]
    coefficients = coefficient_probes(barrage.question)
    # The largest first, as the refits may not last for all.
    order = np.argsort(-np.abs(coefficients.vectors @ barrage.question.fit.theta), kind="stable")
    vectors = coefficients[order[share][: barrage.most_stretched]].dense()
    vectors = np.stack([vectors, -vectors], axis=1).reshape(-1, vectors.shape[1])
    probes = watched.predictions.probes(barrage.question)[share]
    signs = watched.predictions.signs[share]

    budget.progress(0.0, "attacking the metrics")
    if criteria:
        barrage.attack(criteria)
    budget.progress(0.3, "attacking each coefficient and prediction")
    barrage.stretch(vectors)
    barrage.overturn(probes, signs, part[1])
    if criteria:
        barrage.polish(criteria)
    budget.progress(0.8, "refitting the witnesses")
    places, counts = np.unique(barrage.overturned_by(probes, signs), return_counts=True)
    overturning = [barrage.positions[at] for at in places[np.argsort(-counts)] if at >= 0]
    thetas = np.array([position.best.theta for position in barrage.positions])
    stretching = [barrage.positions[at] for at in np.argmin(thetas @ vectors.T, axis=0)]
    return barrage.settled([*map(barrage.worst_for, criteria), *overturning, *stretching])


def grounds_for(
    question: Question,
    watched: Watched,
    rows: int,
    changed: Bools | None,
    budget: Budget,
    part: tuple[int, int] = (0, 1),
) -> list[Grounds]:
    """No work is spent on predictions that a witness has `changed`, or on other parts'.

    With None for `changed`, it is spent on the metrics alone.
    """
    probes = len(watched.predictions.signs) if changed is not None else question.problem.n_rows
    tighten = partial(_ask_everything, question, watched, changed)
    return find_grounds(question, rows, budget, probes, tighten, part)


def _ask_everything(
    question: Question,
    watched: Watched,
    changed: Bools | None,
    limits: Limits,
    part: tuple[int, int],
) -> None:
    """The most useful first, since a search's work may run out."""
    share = slice(part[0], None, part[1])
    for metric in [*watched.metrics.values()][share]:
        limits.most_lost(metric.probes(question), metric.stakes)
    if changed is None:
        return
    if part[0] == part[1] - 1:
        limits.widest_turn()
    coefficients = coefficient_probes(question)[share]
    values = coefficients.vectors @ question.fit.theta
    toward_zero = coefficients.signed(np.where(values < 0, -1.0, 1.0))
    predictions = watched.predictions.probes(question)[share]
    limits.least(predictions, np.where(changed[share], -math.inf, 0))
    limits.least(toward_zero, np.zeros(len(values)))
    for side in (toward_zero, -toward_zero):
        limits.least(side, np.full(len(values), math.inf))
