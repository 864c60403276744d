"""The searches for limits on every minimiser of several classes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from breakdown.budget import Budget
from breakdown.findings.classes import obstacle, refitter
from breakdown.model.classes import ClassFit, ClassProblem
from breakdown.proof.classes import region
from breakdown.proof.classes.gap import PairGaps, has_gap
from breakdown.proof.classes.grounds import ClassGrounds
from breakdown.proof.classes.limits import ClassLimits
from breakdown.proof.classes.question import ClassQuestion
from breakdown.proof.classes.refits import EveryRefit, count_sets
from breakdown.proof.classes.region import SoftmaxRegion
from breakdown.proof.classes.sides import SideLimits
from breakdown.proof.grounds import Grounds
from breakdown.proof.hints import as_stored, packed
from breakdown.proof.rigour import InvalidProof
from breakdown.prover.class_gaps import splits_of
from breakdown.prover.drivers import searches_for
from breakdown.prover.searches import Attempt, Task
from breakdown.solvers.classes import refit_seconds

_WIDENING, _HOPELESS = 1.04, 100.0
_STEPS_TO_CLOSE = 14
_ROWS_OF_ALL_SIDES = 8000
"""Past it, the standard search takes many times longer than the quick one, for little more."""


@dataclass(frozen=True)
class Found:
    limits: ClassLimits
    grounds: Callable[[], ClassGrounds]


Search = Callable[[int], Found | None]
"""Takes the number of bad rows. It keeps no state, so its answer depends on nothing else."""


def searches(question: ClassQuestion, budget: Budget) -> Iterator[Search]:
    """The weakest first."""
    if obstacle(question):
        return
    problem = question.problem
    if problem.multinomial:
        yield partial(_closed_region, question, budget)
        return
    share, stages = 1 / problem.n_classes, []
    if problem.n_distinct * problem.n_classes > _ROWS_OF_ALL_SIDES:
        budget = budget.aside(budget.pick("quick", "quick", "thorough"))
    for side in map(question.side, range(problem.n_classes)):
        task = Task(side, share)
        chosen = [search for search in searches_for(task) if search.name in ("region", "cover")]
        stages.append([(one.name, each) for one in chosen for each in one.attempts(task, budget)])
    for stage in zip(*stages, strict=True):
        yield partial(_each_side, question, stage)


def gap_searches(question: ClassQuestion, budget: Budget) -> Iterator[Search]:
    """For 90° alone. One, if it is affordable."""
    problem, splits = question.problem, []
    (count, width), n = problem.shape, problem.n_distinct
    work = count**3 * n * (width + 50) / 2 + width**2 * (n + width + 20 * count**2) / 10
    if not has_gap(question) or work > budget.pick(6e9, 3e10, 3e11):
        return
    for split in splits_of(question):
        if budget.expired():
            return
        splits.append(as_stored(split))
    grounds = partial(ClassGrounds, "gap", packed(np.array(splits)))
    yield lambda m: Found(PairGaps(question, m, np.array(splits)), grounds)


def _each_side(
    question: ClassQuestion, stage: tuple[tuple[str, Attempt], ...], m: int
) -> Found | None:
    found = []
    for name, attempt in stage:
        if (side := attempt(m)) is None:
            return None
        found.append((name, side))

    def grounds() -> ClassGrounds:
        return ClassGrounds("sides", sides=[Grounds(name, side.hints()) for name, side in found])

    return Found(SideLimits(question, [side.limits for _, side in found]), grounds)


def _closed_region(question: ClassQuestion, budget: Budget, m: int) -> Found | None:
    """Widens the box from nothing to a little more than what it implies."""
    problem = question.problem
    box = np.zeros((problem.n_distinct, problem.n_classes, problem.n_classes))
    pairs = np.triu_indices(problem.n_classes, 1)
    for step in range(_STEPS_TO_CLOSE):
        if budget.expired() or np.median(box) > _HOPELESS:
            return None
        try:
            tried = SoftmaxRegion(question, m, box)
        except InvalidProof:
            return None
        if tried.closes:
            return Found(tried, partial(ClassGrounds, "region", packed(box[:, *pairs])))
        radius = tried.radius if step else float(tried.leverages.max())
        for _ in range(6):
            radius = tried.radius_within(radius * tried.leverages)
            radius = min(radius, 2 * tried.radius) if step else radius
        wider = radius * _WIDENING ** (1 + step / 2) * tried.leverages + 1e-9
        box = region.unfolded(as_stored(np.minimum(wider[:, *pairs], 1e30)), problem.n_classes)
    return None


def all_refits(question: ClassQuestion, m: int, budget: Budget) -> Found | None:
    """Exact, where it is affordable. Single rows get more time."""
    seconds = budget.pick(0.5, 6, 120) * (3 if m == 1 else 1)
    needed = count_sets(question, m) * refit_seconds(question.problem)
    if not question.problem.loss.convex or not needed <= seconds < math.inf:
        return None
    refit = refitter(question)

    def in_time(problem: ClassProblem) -> ClassFit:
        if budget.expired():
            raise InvalidProof("The time limit came first.")
        return refit(problem)

    try:
        return Found(EveryRefit(question, m, in_time), partial(ClassGrounds, "refits"))
    except InvalidProof:
        return None
