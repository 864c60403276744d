"""Witnesses from refitting every set of a few flipped or dropped rows.

Attacks choose rows by first-order gains, which say little on a short table. A proof by exhaustion
has the worst sets already. Without one, the sets are those of the likeliest rows that work allows.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from operator import methodcaller

import numpy as np

from breakdown.arrays import Ints
from breakdown.budget import Budget
from breakdown.findings.bracket import Bracket
from breakdown.findings.guarantee import Watched, coefficient_probes, turn_of, worst_of
from breakdown.findings.refits import Refit, confirm, referee, settle
from breakdown.proof.corruption import Corruption
from breakdown.proof.criteria.metrics import Metric
from breakdown.proof.grounds import ARGUMENTS
from breakdown.proof.limits import Limits
from breakdown.proof.question import Question
from breakdown.proof.refits import Refits, count_sets
from breakdown.proof.regression.question import RegressionQuestion
from breakdown.proof.steps.drift import changed_parts
from breakdown.prover.searches import exhausted, exhaustion_seconds
from breakdown.solvers.minima import refit_seconds

_MOST_UNITS, _LISTED_FOR_EACH, _MOST_LISTED = 5, 3, 200
"""A shortlist is for so few bad rows, and is worth trying only with so many more to choose from."""
_SHORT = 100
"""On a table of so few rows, even a large witness may be far from the smallest."""
_FARTHER, _TIED, _FEWEST_MISSED = 1e-5, 1e-3, 30


def _seconds(budget: Budget) -> float:
    return budget.pick(0.3, 2, 20)


def likeliest_sets(
    question: Question, units: int, known: Sequence[Refit] | None, probes: int, budget: Budget
) -> Refits | None:
    """Every set of up to so many rows or groups, if work allows.

    Or else, if some witnesses are `known`, those of a shortlist that starts with their rows.
    """
    units, argument = min(units, question.most_provable - 1), ARGUMENTS["refits"]
    if units < 1 or isinstance(question, RegressionQuestion) or budget.expired():
        return None
    if argument.obstacle(question) or count_sets(question, 1) == math.inf:
        question = replace(question, steps=None)
    if argument.obstacle(question):
        return None
    rows = question.suspects.most_rows(units)
    seconds = partial(exhaustion_seconds, m=rows, probes=probes)
    if seconds(question) > _seconds(budget):
        if known is None or units > _MOST_UNITS or question.suspects.groups is not None:
            return None
        among = partial(_among, question, _ranked(question, known))
        sizes = range(_LISTED_FOR_EACH * units, _MOST_LISTED)
        count = bisect_right(sizes, _seconds(budget), key=lambda size: seconds(among(size)))
        if not count:
            return None
        question = among(sizes[count - 1])
    limits = exhausted(question, rows, _seconds(budget), budget)
    return limits if isinstance(limits, Refits) else None


def _ranked(question: Question, known: Sequence[Refit]) -> Ints:
    """The suspect rows that witnesses use most, and then those that the model is least sure of."""
    problem, uses = question.problem, np.zeros(question.problem.n_distinct)
    for refit in known:
        uses[refit.corruption.rows] += 1
    scores, labels = problem.scores(question.fit.theta), problem.labels
    if question.several_classes:
        leads = scores[np.arange(len(labels)), labels] - scores.mean(axis=1)
    else:
        leads = scores * (2 * labels - 1)
    order = np.lexsort([leads, -uses])
    return order[question.suspects.counts[order] > 0]


def _among(question: Question, ranked: Ints, count: int) -> Question:
    trusted = np.ones(question.problem.n_distinct, bool)
    trusted[ranked[:count]] = False
    return replace(question, contamination=replace(question.contamination, trusted=trusted))


def _worst_sets(
    limits: Refits, ask: Callable[[Limits], object], units: int
) -> list[tuple[Corruption, bool]]:
    """A hinge's intercept can lie anywhere in an interval. A bound takes the worst of it and a
    witness the best, so the worst of the other sets are wanted too."""
    found, fits = limits.worst_sets(ask, units), limits.fits
    if fits.problems.question.problem.loss.has_corner and (tied := fits.doubts[:, 0] > _TIED).any():
        found += Refits(fits[~tied]).worst_sets(ask, units)
    return found


def metric_witnesses(
    question: Question,
    metrics: Sequence[Metric],
    limits: Limits | None,
    known: Sequence[Refit],
    budget: Budget,
) -> list[Refit]:
    """If the limits are by exhaustion: each metric's worst at each count, if it is not `known`."""
    found = list[Refit]()
    if not isinstance(limits, Refits):
        return found
    for units, metric in product(range(1, limits.most_units + 1), metrics):
        smaller = [each for each in (*known, *found) if len(each.corruption) <= units]
        shown = worst_of(metric, question, smaller)[0]
        # Any bound satisfies this, so that the metric asks for no more than its own figure.
        ask = partial(metric.bound, question, metric.probes(question), wanted=metric.worst_possible)
        for corruption, is_retrained in _worst_sets(limits, ask, units):
            refit = settle(question, corruption, [question.fit], referee(budget))
            # What the retrained steps make of a set shows only when it is replayed.
            if refit and (
                is_retrained
                or worst_of(metric, question, [refit])[0] * metric.sign < shown * metric.sign
            ):
                found.append(refit)
    return found


def exhaustive_witnesses(
    question: Question,
    watched: Watched,
    limits: Limits | None,
    known: Sequence[Refit],
    budget: Budget,
) -> list[Refit]:
    """Likewise, and then for the turn, each end of each coefficient, and each prediction."""
    found = metric_witnesses(question, [*watched.metrics.values()], limits, known, budget)
    if not isinstance(limits, Refits):
        return found
    known = [*known, *found]
    seen = {_entries(each.corruption) for each in known}
    most = max(_FEWEST_MISSED, int(_seconds(budget) / refit_seconds(question.problem) / 3))
    for ask in _unreached(question, watched, limits, known, most):
        if budget.expired():
            break
        for corruption, _ in _worst_sets(limits, ask, limits.most_units):
            if _entries(corruption) not in seen:
                seen.add(_entries(corruption))
                refit = settle(question, corruption, [question.fit], referee(budget))
                found += filter(None, [refit])
    return found


def _entries(corruption: Corruption) -> frozenset[tuple[int, ...]]:
    columns = corruption.rows, corruption.choices, corruption.row_counts
    return frozenset(map(tuple, np.transpose(columns).tolist()))


def _unreached(
    question: Question, watched: Watched, limits: Refits, known: Sequence[Refit], most: int
) -> Iterator[Callable[[Limits], object]]:
    """What asks for figures that some set takes farther than the `known`: the `most` of a kind."""
    # Those leave the steps frozen, so they do not tell what their replays will reach.
    is_replayed = changed_parts(limits.fits.problems.question)
    known = [Refit.clean(question), *(() if is_replayed else known)]
    if question.fit.beta.any() and limits.widest_turn() > max(map(turn_of, known)) + 1e-3:
        yield methodcaller("widest_turn")
    coefficients, leads = coefficient_probes(question), watched.predictions.probes(question)
    for probes in (coefficients, -coefficients, leads):
        lows = limits.least(probes)
        shown = np.min([probes.at(each.solution.theta) for each in known], axis=0)
        farther = (
            (lows <= 0) & (shown > 0) if probes is leads else lows < shown - _FARTHER * abs(shown)
        )
        if farther.any():
            yield methodcaller("least", probes[np.flatnonzero(farther)[:most]])


def smaller_witness(
    question: Question, witness: Refit | None, counts: range, budget: Budget
) -> Refit | None:
    """The first that breaks the criterion with one of these counts of rows, or else `witness`."""
    if counts.stop > _MOST_UNITS + 1 and question.problem.n_distinct > _SHORT:
        return witness
    known, last = [*filter(None, [witness])], min(counts.stop - 1, _MOST_UNITS)
    for units in range(counts.start, min(last + 1, question.most_provable)):
        # The attack has come closest to the last count, so only that gets a shortlist.
        listed = known if units == counts.stop - 1 else None
        limits = likeliest_sets(question, units, listed, len(question.probes), budget)
        if limits and (culprit := limits.culprit()):
            found = confirm(question, culprit, [question.fit], referee(budget))
            if found.broken:
                return found
    return witness


def retrained_witnesses(bracket: Bracket, tolerated: int | None, budget: Budget) -> list[Refit]:
    """On a short table, the fewest rows that break the model once its steps are retrained.

    Their refit leaves the steps frozen and may be intact, so only a replay makes them a witness.
    """
    question, most = bracket.question, _MOST_UNITS if tolerated is None else tolerated
    if not (changed_parts(question) and bracket.rows_lower) or question.problem.n_distinct > _SHORT:
        return []
    for units in range(bracket.rows_lower, min(most, _MOST_UNITS, question.most_provable - 1) + 1):
        if (limits := likeliest_sets(question, units, None, len(question.probes), budget)) is None:
            break
        if culprit := limits.retrained_culprit():
            return [*filter(None, [settle(question, culprit, [question.fit], referee(budget))])]
    return []
