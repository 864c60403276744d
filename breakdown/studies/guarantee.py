"""What a fixed number of bad rows can do: proved limits, and the worst that witnesses did."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import product
from operator import methodcaller

import numpy as np

from breakdown.arrays import Bools
from breakdown.attack.harm import attacks_on
from breakdown.budget import Budget
from breakdown.findings.coefficients import Coefficient
from breakdown.findings.guarantee import (
    Watched,
    changed_by,
    coefficient_probes,
    shown_by,
    worst_of,
)
from breakdown.findings.refits import Refit, referee, settle
from breakdown.proof.criteria.angle import Angle
from breakdown.proof.criteria.metrics import Metric, NoWorseThan
from breakdown.proof.limits import Limits
from breakdown.proof.question import Criterion, Question
from breakdown.proof.refits import Refits
from breakdown.prover.drivers import Proposed, find_grounds

_NEAR_ENOUGH, _MOST_MISSED = 1e-3, 30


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


def exhaustive_witnesses(
    question: Question, watched: Watched, proposed: Proposed, known: Sequence[Refit], budget: Budget
) -> list[Refit]:
    """Where every set was refitted: the worst ones, if the attacks missed them."""
    found = list[Refit]()
    if not isinstance(limits := proposed.exhausted.get(0), Refits) or budget.expired():
        return found
    for units, metric in product(range(1, limits.most_units + 1), watched.metrics.values()):
        smaller = [each for each in (*known, *found) if len(each.corruption) <= units]
        shown = worst_of(metric, question, smaller)[0]
        # Any bound satisfies this, so that the metric asks for no more than its own figure.
        ask = partial(metric.bound, question, metric.probes(question), wanted=metric.worst_possible)
        for corruption, is_retrained in limits.worst_sets(ask, units):
            refit = settle(question, corruption, [question.fit], referee(budget))
            # What the retrained steps make of a set shows only when it is replayed.
            if refit and (
                is_retrained
                or worst_of(metric, question, [refit])[0] * metric.sign < shown * metric.sign
            ):
                found.append(refit)
    leads, coefficients = watched.predictions.probes(question), coefficient_probes(question)
    low, high = shown_by(question, watched, [*known, *found]).coefficients
    kept = np.where(changed_by(question, watched, [*known, *found]), -math.inf, 0.0)
    for probes, reached in ((leads, kept), (coefficients, low), (-coefficients, -high)):
        missed = np.flatnonzero(limits.least(probes) < reached - _NEAR_ENOUGH * np.abs(reached))
        floors = methodcaller("least", probes[missed[:_MOST_MISSED]])
        sets = (each for each, _ in limits.worst_sets(floors, limits.most_units))
        found += filter(
            None, (settle(question, each, [question.fit], referee(budget)) for each in sets)
        )
    return found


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
