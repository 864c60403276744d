"""What a fixed number of bad rows can do: proved limits, and the worst that witnesses did."""

import math
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from breakdown.arrays import Bools
from breakdown.attack.harm import attacks_on
from breakdown.budget import Budget
from breakdown.findings.coefficients import Coefficient
from breakdown.findings.guarantee import (
    Watched,
    coefficient_probes,
)
from breakdown.findings.refits import Refit
from breakdown.proof.criteria.angle import Angle
from breakdown.proof.criteria.metrics import Metric, NoWorseThan
from breakdown.proof.limits import Limits
from breakdown.proof.question import Criterion, Question
from breakdown.prover.drivers import Proposed, find_grounds
from breakdown.studies.exhaustion import likeliest_sets, metric_witnesses


def find_witnesses(
    question: Question, watched: Watched, rows: int, part: tuple[int, int], budget: Budget
) -> list[Refit]:
    """`part` is (i, k): every k-th test row, coefficient and metric, from the i-th on."""
    share, attacks = slice(part[0], None, part[1]), attacks_on(question, rows, budget)
    turning = [Angle()] if question.fit.beta.any() else []
    criteria = [*map(NoWorseThan, watched.metrics.values()), *turning][share]
    coefficients = coefficient_probes(attacks.question)
    # The largest first, as the refits may not last for all.
    order = np.argsort(-np.abs(coefficients.at(attacks.question.fit.theta)), kind="stable")
    coefficients = coefficients[order[share]]
    leads = watched.predictions.probes(attacks.question)[share]

    with budget.dispensable():
        budget.progress(0.0, "attacking the metrics")
        if criteria:
            attacks.attack(criteria)
        budget.progress(0.3, "attacking each coefficient and prediction")
        attacks.stretch(coefficients)
        attacks.overturn(leads, part[1])
        if criteria:
            attacks.polish(criteria)
    budget.progress(0.8, "refitting the witnesses")
    others = [*attacks.overturning(leads), *attacks.stretching(coefficients)]
    return attacks.settled([*map(attacks.worst_for, criteria)], others)


def harm_to(
    question: Question, metrics: Sequence[Metric], rows: int, budget: Budget
) -> list[Refit]:
    """Among them is the worst refit that is found for each metric."""
    attacks = attacks_on(question.watching(Angle()), rows, budget)
    criteria = [*map(NoWorseThan, metrics)]
    with budget.dispensable():
        attacks.attack(criteria)
        attacks.polish(criteria)
    refits = attacks.settled([*map(attacks.worst_for, criteria)])
    with budget.dispensable():
        probes = sum(len(metric.weights) for metric in metrics[:1])
        sets = likeliest_sets(attacks.asked, rows, refits, probes, budget)
        refits += metric_witnesses(attacks.asked, metrics, sets, refits, budget)
    return refits


def coefficient_witnesses(
    question: Question,
    aims: Sequence[Criterion],
    listed: Sequence[Coefficient],
    rows: int,
    budget: Budget,
) -> list[Refit]:
    """For the `aims`, and then for each end of the `listed` coefficients while the refits last."""
    attacks = attacks_on(question, rows, budget)
    probes = question.coefficients_at([question.column_of(each.column) for each in listed])
    with budget.dispensable():
        budget.progress(0.0, "attacking the coefficients")
        attacks.attack(aims)
        attacks.stretch(probes)
    budget.progress(0.8, "refitting the witnesses")
    return attacks.settled([*map(attacks.worst_for, aims)], attacks.stretching(probes))


def grounds_for(
    question: Question,
    watched: Watched,
    rows: int,
    changed: Bools | None,
    budget: Budget,
    part: tuple[int, int] = (0, 1),
    exhaustive: bool = True,
    counted: Iterable[Metric] = (),
) -> Proposed:
    """No work is spent on predictions that a witness has `changed`, or on other parts'.

    With None for `changed`, it is spent on the metrics alone. Metrics that are only `counted` get
    a joint count, and tighten no other limits.
    """
    probes = len(watched.predictions.classes) if changed is not None else question.problem.n_rows
    tighten = partial(_ask_everything, question, watched, changed)
    metrics = [*watched.metrics.values(), *counted]
    return find_grounds(question, rows, budget, probes, tighten, part, exhaustive, metrics)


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
        metric.bound(question, metric.probes(question), limits)
    if changed is None:
        return
    if part[0] == part[1] - 1:
        limits.widest_turn()
    coefficients = coefficient_probes(question)[share]
    values = coefficients.at(question.fit.theta)
    toward_zero = coefficients.signed(np.where(values < 0, -1.0, 1.0))
    predictions = watched.predictions.probes(question)[share]
    limits.least(predictions, np.where(changed[share], -math.inf, 0))
    limits.least(toward_zero, np.zeros(len(values)))
    for side in (toward_zero, -toward_zero):
        limits.least(side, np.full(len(values), math.inf))
