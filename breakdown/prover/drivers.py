"""The registry of searches, and the two things that are asked of them.

`lower_bound` gives the most rows that can be proved safe, and `find_grounds` the evidence for
limits at a given number of rows. Neither knows any argument by name. Where whole groups go bad,
they count groups, and hand the searches the most rows that so many hold.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from breakdown.budget import Budget
from breakdown.findings.bracket import LowerBound
from breakdown.findings.gap import Gap, gap_of
from breakdown.proof.as_trained import as_trained, needs_allowances
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.criteria.metrics import Metric, NoWorseThan
from breakdown.proof.grounds import ARGUMENTS, Grounds, candidates, checked_limits
from breakdown.proof.limits import Limits
from breakdown.proof.question import Question
from breakdown.proof.rigour import InvalidProof
from breakdown.prover.classes import Gaps, Sides, SoftmaxRegions
from breakdown.prover.mixes import Mixing
from breakdown.prover.regression import Hats, Sorting
from breakdown.prover.regret import Regret
from breakdown.prover.searches import (
    Attempt,
    Balls,
    Boxes,
    Climb,
    Cover,
    Found,
    Plane,
    Refits,
    Region,
    Search,
    Task,
)
from breakdown.solvers.minima import refitter

SEARCHES: dict[str, Search] = {
    search.name: search
    for search in (
        Balls(),
        Region(),
        Cover(),
        Boxes(),
        Plane(),
        Gaps(),
        SoftmaxRegions(),
        Sides(),
        Sorting(),
        Hats(),
        Regret(),
        Mixing(),
        Refits(),
    )
}
"""The quickest first."""

_WORK_AT_EACH_COUNT, _WORK_AT_ONE_COUNT = 1.0, 7.0
_OUT_OF_SIGHT, _FEW_ROWS = 1.7, 10
"""A climb that does not lead gains less than this factor, and these rows, from one more effort."""

_allowed: ContextVar[Sequence[str]] = ContextVar("allowed", default=tuple(SEARCHES))


@contextmanager
def searching_only(*names: str) -> Iterator[None]:
    """Within it, no other argument is searched for, to measure or test these alone."""
    token = _allowed.set([SEARCHES[name].name for name in names])
    try:
        yield
    finally:
        _allowed.reset(token)


def searches_for(task: Task) -> list[Search]:
    """Those whose argument has no obstacle, less any that another of them makes needless."""
    possible = [
        name
        for name in SEARCHES
        if name in _allowed.get() and ARGUMENTS[name].obstacle(task.question) is None
    ]
    return [SEARCHES[name] for name in possible if SEARCHES[name].needed(task, possible)]


def _by_exhaustion(searches: Sequence[Search], exhaustive: bool) -> list[Search]:
    return [search for search in searches if ARGUMENTS[search.name].exhaustive == exhaustive]


@dataclass(frozen=True)
class Proposed:
    """Grounds that the checker has yet to see."""

    grounds: list[Grounds] = field(default_factory=list)
    exhausted: dict[int, Limits] = field(default_factory=dict)
    """By candidate. Exhaustion's search is the checker itself, which need not run twice."""

    def checked(self, question: Question, rows: int) -> Limits:
        return checked_limits(question, rows, self.grounds, refitter(question), self.exhausted)


def find_grounds(
    question: Question,
    rows: int,
    budget: Budget,
    probes: int,
    tighten: Callable[[Limits, tuple[int, int]], None],
    part: tuple[int, int] = (0, 1),
    exhaustive: bool = True,
    metrics: Sequence[Metric] = (),
) -> Proposed:
    """For limits after up to `rows` bad rows, which will be asked about so many probes.

    `part` is (i, k) in the i-th of k shards. `tighten` asks some limits about every k-th quantity
    that matters, from the i-th on. Unless `exhaustive`, no search refits every set of bad rows.
    """
    if question.suspects.most_rows(rows) > question.most_safe_rows:
        # The objective may still have a minimiser, but training refuses a table that lacks a class.
        return Proposed()
    proposed, count = Proposed(), sum(1 for _ in candidates(question))
    refit, work = refitter(question) if count > 1 else None, _WORK_AT_ONE_COUNT / math.sqrt(count)
    for place, candidate in enumerate(candidates(question, refit)):
        task = Task(candidate, work, probes, first=part[0] == 0, refit=refit, metrics=metrics)
        stage = budget.part(place / count, (place + 1) / count)
        grounds, exact = _grounds_of(
            task, question.suspects.most_rows(rows), stage, tighten, part, exhaustive
        )
        if not grounds and task.first:
            return Proposed()
        proposed.grounds.extend(replace(each, candidate=place) for each in grounds)
        proposed.exhausted.update({} if exact is None else {place: exact})
    return proposed


def _grounds_of(
    task: Task,
    rows: int,
    budget: Budget,
    tighten: Callable[[Limits, tuple[int, int]], None],
    part: tuple[int, int],
    exhaustive: bool,
) -> tuple[list[Grounds], Limits | None]:
    """With the limits themselves, if they are by exhaustion."""
    searches = [search for search in searches_for(task) if task.first or search.divisible]
    for search in _by_exhaustion(searches, True) if exhaustive else ():
        for attempt in search.attempts(task, budget):
            # A solver's tolerance may void these limits, and leave those of a later search.
            if (exact := attempt(rows)) and _survives(task.question, rows, exact.limits):
                return [Grounds(search.name, exact.hints())], exact.limits
    grounds: list[Grounds] = []
    for search in _by_exhaustion(searches, False):
        for attempt in search.attempts(task, budget):
            budget.progress(len(grounds) / 3, "proving")
            if found := attempt(rows):
                if found.limits.improves:
                    tighten(found.limits, part if search.divisible else (0, 1))
                grounds.append(Grounds(search.name, found.hints()))
                if not (found.limits.improves or search.slow_to_check):
                    task = replace(task, found=[*task.found, found.limits])
    return grounds, None


def _survives(question: Question, rows: int, limits: Limits) -> bool:
    return not question.tolerance or type(as_trained(question, rows, limits)) is not Limits


def lower_bound(question: Question, gap: Gap | None, goal: int, budget: Budget) -> LowerBound:
    """`gap` is for the criterion's half-space, if it is one.

    The goal only stops the search: what is tried, and in which order, does not depend on it.
    """
    if question.steps is None or not question.steps.penalties:
        return _lower_bound_of(question, gap, goal, budget)
    count = sum(1 for _ in candidates(question))
    refit, grounds, culprit = refitter(question), [], None
    for place, candidate in enumerate(candidates(question, refit)):
        if candidate.already_broken or budget.expired():
            return LowerBound(culprit=culprit)
        stage, own = budget.part(place / count, (place + 1) / count), None
        if gap is not None:
            own = gap_of(cast(BinaryQuestion, candidate), stage)
        found = _lower_bound_of(candidate, own, goal, stage)
        culprit = culprit if place else found.culprit
        if (goal := min(goal, found.rows_lower)) == 1:
            return LowerBound(culprit=culprit)
        proved = found.rows_lower - 1
        grounds += [replace(each, candidate=place, rows=proved) for each in found.grounds]
    bound = LowerBound(goal, grounds, culprit=culprit)
    return bound if _confirmed(question, bound) else LowerBound(culprit=culprit)


def _lower_bound_of(question: Question, gap: Gap | None, goal: int, budget: Budget) -> LowerBound:
    task = Task(question, _WORK_AT_EACH_COUNT, len(question.probes), repeated=True, gap=gap)
    if isinstance(question.criterion, NoWorseThan):
        task = replace(task, metrics=[question.criterion.metric])
    bound, searches = LowerBound(), searches_for(task)
    # Climbs are the stronger at 90°, where very many rows are bad, and they bound the gap too.
    if gap is not None and question.right_angle:
        bound = _climbed(task, searches, goal, budget.part(0, 0.7))
    for search in _by_exhaustion(searches, False):
        for attempt in search.attempts(replace(task, known=bound.rows_lower), budget):
            bound = _bisected(bound, question, search.name, attempt, goal, budget)
    if not question.right_angle and bound.rows_lower < goal:
        # A half-space's climbs also bound its gap, so they begin afresh.
        known = replace(task, known=1 if gap else bound.rows_lower)
        bound = max(bound, _climbed(known, searches, goal, budget.part(0.3, 0.9)), key=_strength)
    for search in _by_exhaustion(searches, True):
        for attempt in search.attempts(task, budget):
            bound = _counted_up(bound, question, search.name, attempt, goal, budget)
    return bound


def _strength(bound: LowerBound) -> tuple[int, float]:
    return bound.rows_lower, -np.inf if bound.floor is None else bound.floor


def _holds(question: Question, rows: int, found: Found) -> bool:
    limits = as_trained(question, rows, found.limits)
    return question.criterion.holds_within(question, limits)


def _bisected(
    bound: LowerBound, question: Question, name: str, attempt: Attempt, goal: int, budget: Budget
) -> LowerBound:
    """Gallops up from the count that is safe, then bisects to within a few in a hundred.

    An exact argument is bisected to the last row, and the rows that stop it are kept.
    """
    safe, best, exact, stopped = bound.rows_lower - 1, None, ARGUMENTS[name].exact, None
    unsafe, step = question.most_provable, max(1, safe // 10)
    growth = 3 if question.several_classes else 4 if safe == 0 else 2
    # Where every suspect may go bad at once, that count is worth a try of its own.
    whole = not question.contamination.inserts and unsafe > question.suspects.n_units
    while safe + 1 < goal and not budget.expired():
        to_the_end = whole and unsafe == question.most_provable
        if unsafe - safe <= (1 if to_the_end or exact else max(1, safe // 40)):
            break
        m = min(safe + step, unsafe - 1 if to_the_end else (safe + unsafe) // 2)
        budget.progress(0.0, "proving")
        rows = question.suspects.most_rows(m)
        if (found := attempt(rows)) and _holds(question, rows, found):
            safe, best, step = m, found, step * growth
        else:
            unsafe, step, stopped = m, m, found
    if exact and stopped and unsafe == safe + 1:
        bound = replace(bound, culprit=stopped.culprit())
    if best is None:
        return bound
    # The number in a result is the checker's, from the hints as they are stored.
    grounds = [Grounds(name, best.hints())]
    limits = checked_limits(question, safe, grounds, refitter(question))
    better = LowerBound(safe + 1, grounds, culprit=bound.culprit, limits=limits)
    return better if question.criterion.holds_within(question, limits) else bound


def _confirmed(question: Question, bound: LowerBound) -> bool:
    limits = checked_limits(question, bound.rows_lower - 1, bound.grounds, refitter(question))
    return question.criterion.holds_within(question, limits)


def _counted_up(
    bound: LowerBound, question: Question, name: str, attempt: Attempt, goal: int, budget: Budget
) -> LowerBound:
    """One row at a time, since each multiplies the work of an exhaustive search."""
    while bound.rows_lower < min(goal, question.most_provable):
        budget.progress(0.9, "refitting every set of bad rows")
        rows = question.suspects.most_rows(bound.rows_lower)
        if (found := attempt(rows)) is None:
            break
        if not _holds(question, rows, found):
            return replace(bound, culprit=found.culprit())
        limits = as_trained(question, rows, found.limits)
        bound = LowerBound(bound.rows_lower + 1, [Grounds(name, found.hints())], limits=limits)
    return bound


def _climbed(task: Task, searches: Sequence[Search], goal: int, budget: Budget) -> LowerBound:
    """A climb rules out broken minimisers, and retrained steps may ask for more."""
    question = task.question
    # One row is safe without proof, but a floor is still wanted for the certified gap.
    suspects, wanted = question.suspects, max(2, min(goal, question.most_provable))
    bound = _best_climb(task, searches, suspects.most_rows(wanted - 1) + 1, budget)
    bound = replace(bound, rows_lower=suspects.units_within(bound.rows_lower - 1) + 1)
    needs_more = bound.rows_lower > 1 and needs_allowances(question)
    return LowerBound() if needs_more and not _confirmed(question, bound) else bound


def _best_climb(task: Task, searches: Sequence[Search], goal: int, budget: Budget) -> LowerBound:
    """Each effort begins with the climbs of the lower ones, so a higher one never proves less."""
    best, known = LowerBound(), task.question.suspects.most_rows(task.known - 1) + 1
    climbs = [climb for search in searches for climb in search.climbs(task, budget)]
    leaders = [climb for climb in climbs if climb.leads]
    others = [climb for climb in climbs if not climb.leads]
    reached: dict[Climb, int] = {}
    for stage in budget.up_to_effort():
        leading, before = [] if stage.effort == "quick" else leaders, best.rows_lower
        marks = np.linspace(0, 1, len(leading) + len(others) + 1)
        for at, climb in enumerate([*leading, *others]):
            # On extreme scales the checker may refuse even honest hints. Then nothing is proved.
            found = LowerBound()
            with suppress(InvalidProof):
                found = climb.run(
                    max(best.rows_lower, known), goal, stage.part(marks[at], marks[at + 1])
                )
            best, reached[climb] = max(best, found, key=_strength), found.rows_lower
            if best.rows_lower >= goal or budget.expired():
                return best
            if climb.leads and best.rows_lower > _OUT_OF_SIGHT * before + _FEW_ROWS:
                break
        # The winner goes first at the next effort, since it may well reach the goal.
        others.sort(key=reached.__getitem__, reverse=True)
    return best
