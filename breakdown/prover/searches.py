"""What a search is, and the search behind each argument about two classes, with the work it may do.

Nothing here is trusted. `drivers.py` lists the searches and runs them.
"""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import ClassVar, Generic

from breakdown.budget import Budget
from breakdown.findings.bracket import LowerBound
from breakdown.findings.gap import Gap
from breakdown.model.sparse import SparseProblem
from breakdown.proof.arguments import Hints
from breakdown.proof.balls.inequality import Setting, applies_to
from breakdown.proof.balls.limits import BallLimits
from breakdown.proof.batches.refitting import batched_seconds, takes_batches
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.boxes.check import allows_own_rivals
from breakdown.proof.cells.plane import PlaneCertificate, check_plane
from breakdown.proof.cells.variance import WaldBoundary
from breakdown.proof.corruption import Corruption
from breakdown.proof.criteria.metrics import Metric
from breakdown.proof.grounds import Grounds
from breakdown.proof.limits import Limits, Loosest
from breakdown.proof.question import Question, QuestionT
from breakdown.proof.refits import Refits as EverySet
from breakdown.proof.refits import Refitter, checked_refits, count_sets, has_standard_errors
from breakdown.proof.region.box import Centre
from breakdown.proof.regression.downdates import Downdates
from breakdown.proof.regression.question import RegressionQuestion
from breakdown.proof.regression_refits import RegressionRefits, watched_by
from breakdown.proof.rigour import InvalidProof
from breakdown.proof.steps.shares import has_opposite_weights
from breakdown.prover.boxes.search import grow_boxes
from breakdown.prover.cells import pieces
from breakdown.prover.cells.cover import find_cover
from breakdown.prover.cells.plane import PlaneSearch, Roots
from breakdown.prover.region.search import Plan, RegionSearch, centre_of, close, with_frustum
from breakdown.solvers.minima import refit_seconds, refitter

_SINGLE_ROWS = 6000
_SECONDS_TO_ASK = 4e-8
"""For each refit and each probe, over all that a job asks of exhaustive limits."""
_FEWEST_COLUMNS, _LEAST_HESSIAN_WORK = 200, 5e8
_PASSES_OVER_THE_PROBES = 3
_SHARE_OF_A_REPEATED_COVER = 0.7


@dataclass(frozen=True)
class Task(Generic[QuestionT]):
    """What a driver wants of the searches."""

    question: QuestionT
    work: float
    """About the seconds, at standard effort, for tightening the limits at one number of rows."""
    probes: int = 1
    """How many the limits will be asked about."""
    repeated: bool = False
    """Many numbers of rows will be tried."""
    first: bool = True
    """False in a job's later shards, which leave to the first whatever cannot be divided."""
    gap: Gap | None = None
    """For the criterion's half-space, where ruling that out is all that is wanted."""
    known: int = 1
    """The `rows_lower` that other searches have proved."""
    refit: Refitter | None = None
    """The checker's, for a search's candidate. Another start would round its limits otherwise."""
    metrics: Sequence[Metric] = ()
    """Those that the limits will be asked to bound, the most wanted first."""
    found: Sequence[Limits] = ()
    """By earlier searches at the same number of rows, if they are quick to ask."""


@dataclass(frozen=True)
class Found:
    limits: Limits
    """If they `improve`, each question put to them tightens them and adds to the hints."""
    hints: Callable[[], Hints]
    culprit: Callable[[], Corruption | None] = lambda: None
    """Bad rows that break the model, if the search came across any."""


Attempt = Callable[[int], Found | None]
"""Takes the number of bad rows. It keeps no state, so its answer depends on nothing else."""


@dataclass(frozen=True)
class Climb:
    """A search that picks its own numbers of rows, and rules out the broken models for the most."""

    run: Callable[[int, int, Budget], LowerBound]
    """Takes the `rows_lower` that is known, and the goal. What it returns has been checked."""
    leads: bool = False
    """It runs only above `quick` effort, and then before the others."""


class Search(Generic[QuestionT]):
    """A subclass overrides `attempts` or `climbs`. It is asked only if there is no obstacle."""

    name: ClassVar[str]
    """Of its argument."""
    divisible: ClassVar[bool] = False
    """Each shard of a job can tighten its limits for its own share of the quantities."""
    slow_to_check: ClassVar[bool] = False
    """The checker does most of the work itself, for each probe that it is asked about."""

    def needed(self, task: Task[QuestionT], others: Collection[str]) -> bool:
        """False where one of the other searches that could run does better."""
        return True

    def attempts(self, task: Task[QuestionT], budget: Budget) -> Iterator[Attempt]:
        """The weakest first."""
        return iter(())

    def climbs(self, task: Task[QuestionT], budget: Budget) -> Iterator[Climb]:
        return iter(())


def exhaustion_seconds(question: Question, m: int, probes: int = 0) -> float:
    """About, to refit every set of up to m bad rows and to ask about so many probes."""
    each = refit_seconds(question.problem)
    if isinstance(question, RegressionQuestion) and (downdates := Downdates.of(question)):
        watched, tested = watched_by(question)
        each = downdates.seconds(question.suspects.units_within(m), len(watched), tested)
    elif takes_batches(question) and not has_standard_errors(question):
        asking = probes * _SECONDS_TO_ASK * (question.problem.n_classes - 1)
        each = min(each, batched_seconds(question) + asking)
    return count_sets(question, m) * each


def exhausted(
    question: Question, m: int, seconds: float, budget: Budget, refit: Refitter | None = None
) -> EverySet | RegressionRefits | None:
    """The refits of every set of up to m bad rows, unless some fail or outlast their allowance."""
    left = seconds / refit_seconds(question.problem) + 1

    def spend(refits: int) -> None:
        nonlocal left
        if budget.expired():
            raise InvalidProof("The time limit came first.")
        if (left := left - refits) < 0:
            raise InvalidProof("Too many sets need a refit of their own.")

    try:
        return checked_refits(question, m, refit or refitter(question), spend=spend)
    except InvalidProof:
        return None


class Refits(Search[Question]):
    name = "refits"

    def attempts(self, task: Task[Question], budget: Budget) -> Iterator[Attempt]:
        yield partial(self._every_set, task, budget)

    @staticmethod
    def _allowance(task: Task[Question], budget: Budget, m: int) -> float:
        """In seconds. A table of modest length always has each row or group tried."""
        question, units = task.question, task.question.suspects.units_within(m)
        if units == 1 and question.several_classes:
            return budget.pick(1.5, 18, 360)
        if units == 1 and question.problem.n_distinct <= _SINGLE_ROWS:
            return budget.pick(6, 200, 720)
        if isinstance(question, RegressionQuestion):
            return budget.pick(0.5, 6, 60)
        if units == 2 and not task.repeated:
            # Under a weak penalty no other argument says anything, even of so few rows.
            return budget.pick(3, 20, 120)
        return budget.pick(0.5, 6, 120 if question.several_classes else 60)

    def _every_set(self, task: Task[Question], budget: Budget, m: int) -> Found | None:
        """Where it is affordable."""
        question, seconds = task.question, self._allowance(task, budget, m)
        if exhaustion_seconds(question, m, task.probes) > seconds:
            return None
        if (refits := exhausted(question, m, seconds, budget, task.refit)) is None:
            return None
        return Found(
            refits, ({"in_batches": True} if takes_batches(question) else {}).copy, refits.culprit
        )


def _hessian_work(question: BinaryQuestion) -> float:
    return question.problem.n_distinct * question.problem.dimension**2


def _wide(question: BinaryQuestion) -> bool:
    """Whether balls are the only quick proof, as they are for embeddings."""
    columns, work = question.problem.dimension, _hessian_work(question)
    return columns > _FEWEST_COLUMNS and work > _LEAST_HESSIAN_WORK and applies_to(question)


def _affords_hessians(question: BinaryQuestion, budget: Budget) -> bool:
    """Each box or cell forms one several times."""
    return not _wide(question) or _hessian_work(question) <= budget.pick(0, 2e9, 2e10)


class Balls(Search[BinaryQuestion]):
    name, slow_to_check = "balls", True

    def needed(self, task: Task[BinaryQuestion], others: Collection[str]) -> bool:
        return "region" not in others or _wide(task.question)

    def attempts(self, task: Task[BinaryQuestion], budget: Budget) -> Iterator[Attempt]:
        question = task.question
        try:
            setting = Setting.of(question, budget.pick(1e8, 1e9, 4e9))
        except InvalidProof:
            return

        def attempt(rivals: int, m: int) -> Found | None:
            try:
                limits = BallLimits(setting, m, rivals)
            except InvalidProof:
                return None
            hints = {"products": setting.products, "rivals": rivals}
            return Found(limits, hints.copy) if limits.bounded else None

        if task.repeated and task.probes > 1:
            # With no rival for each probe, it is far quicker.
            yield partial(attempt, 0)
        usual, rivals = self._rivals(question, budget)
        yield partial(attempt, rivals)
        if rivals < min(usual, task.probes):
            budget.cut_short()

    @staticmethod
    def _rivals(question: BinaryQuestion, budget: Budget) -> tuple[int, int]:
        """As many as the effort buys, and as the time limit leaves: nothing can stop a checker."""
        problem = question.problem
        each = (1.5e-8 if isinstance(problem, SparseProblem) else 1e-9) * problem.features.size
        each += 2e-4 + 1.2e-7 * (problem.n_rows + problem.dimension)
        # The rest of a large table's job is slow in any case.
        seconds = budget.pick(3.0, 20.0, 200.0) * min(max(1, problem.features.size / 1e6), 5)
        left = min(seconds, (budget.deadline - time.monotonic()) / _PASSES_OVER_THE_PROBES)
        return max(1, int(seconds / each)), max(1, int(left / each))


def _of_regions(found: list[RegionSearch]) -> Found:
    if len(found) == 1:
        return Found(found[0], lambda: found[0].certificate.to_json())
    return Found(
        Loosest(found), lambda: {"by_rising_class": [each.certificate.to_json() for each in found]}
    )


class Region(Search[BinaryQuestion]):
    name, divisible = "region", True

    def attempts(self, task: Task[BinaryQuestion], budget: Budget) -> Iterator[Attempt]:
        """One for each effort up to the budget's."""
        question = task.question
        if task.known > 1 and question.right_angle and not _affords_hessians(question, budget):
            # At 90° on so wide a table, a region adds too little to what the balls proved.
            return
        n, size = question.problem.n_distinct, question.problem.dimension + 1
        # Taking each class's rise apart halves the range of every row's weight.
        cases = [centre_of(question, each) for each in (0, 1) if has_opposite_weights(question)]
        cases = cases or [centre_of(question)]
        solve_cost = 0.03 + n * (1e-4 + 1.3e-7 * size**2) + 2e-8 * size**3

        def searched(about: Centre, products: float, share: float, m: int) -> RegionSearch | None:
            solves, products = int(share * task.work / solve_cost), products / (1 + size / 100)
            plan = (
                Plan(products, False, 10, 0.985, 20) if share else Plan(products, False, 10, 0.95)
            )
            closed = close(about, m, plan, budget)
            if closed is None and share and products < 2 * n * n <= 8 * products:
                closed = close(about, m, Plan(2 * n * n, False, 6, 0.9), budget)
            if closed is None and solve_cost < 0.8 * share:
                closed = close(about, m, Plan(products, True, 8, 0.93), budget)
            closed = with_frustum(closed, about, m, plan, 6 if share else 3, budget)
            return None if closed is None else RegionSearch(closed, solves, budget)

        def attempt(products: float, share: float, m: int) -> Found | None:
            found = [*takewhile(bool, (searched(each, products, share, m) for each in cases))]
            return _of_regions([*filter(None, found)]) if len(found) == len(cases) else None

        efforts = [(2.5e6, 0.0), (4e7, 1.0), (2e8, 6.0)]
        for products, share in efforts[: budget.pick(1, 2, 3)]:
            # One that can afford no multipliers would be the same in every shard.
            if task.first or share * task.work >= solve_cost:
                yield partial(attempt, products, share)


class Cover(Search[BinaryQuestion]):
    name = "cover"

    def needed(self, task: Task[BinaryQuestion], others: Collection[str]) -> bool:
        return "region" not in others and not (task.gap and "boxes" in others)

    def attempts(self, task: Task[BinaryQuestion], budget: Budget) -> Iterator[Attempt]:
        """One for each effort up to the budget's."""
        share = min(task.work, 1.0) * (_SHARE_OF_A_REPEATED_COVER if task.repeated else 1)

        def attempt(stage: Budget, m: int) -> Found | None:
            cover = find_cover(task.question, m, stage, share)
            return None if cover is None else Found(cover, cover.certificate)

        return (partial(attempt, stage) for stage in budget.up_to_effort())


class Boxes(Search[BinaryQuestion]):
    name = "boxes"

    def needed(self, task: Task, others: Collection[str]) -> bool:
        return task.gap is not None

    def climbs(self, task: Task[BinaryQuestion], budget: Budget) -> Iterator[Climb]:
        if (gap := task.gap) and _affords_hessians(gap.question, budget):
            yield Climb(partial(grow_boxes, gap.question, gap.fit, gap.minus))


class Plane(Search[BinaryQuestion]):
    name = "plane"

    def needed(self, task: Task[BinaryQuestion], others: Collection[str]) -> bool:
        """Boxes bound new points better, wherever they can be used."""
        if task.gap is None:
            return task.repeated and WaldBoundary.of(task.question) is not None
        return "boxes" not in others or allows_own_rivals(task.question)

    def climbs(self, task: Task[BinaryQuestion], budget: Budget) -> Iterator[Climb]:
        gap = task.gap
        question, near = (gap.question, gap.minus) if gap else (task.question, task.question.fit)
        if not _affords_hessians(question, budget):
            return
        roots = Roots(question, near)
        search = PlaneSearch(roots)

        def descend(known: int, goal: int, stage: Budget) -> LowerBound:
            return self._last(question, pieces.improvements(roots, known - 1, stage), goal)

        def branch(known: int, goal: int, stage: Budget) -> LowerBound:
            steps = roots.branching(stage.pick(1, 12, 70))[1]
            steps = min(steps, stage.pick(16, 180, 1000))
            return self._last(question, search.improvements(known - 1, steps, stage), goal)

        yield Climb(descend, leads=True)
        yield Climb(branch)

    def _last(
        self, question: BinaryQuestion, better: Iterator[PlaneCertificate], goal: int
    ) -> LowerBound:
        found = None
        for found in better:
            if found.rows + 1 >= goal:
                break
        if found is None:
            return LowerBound()
        return LowerBound(check_plane(question, found), [Grounds(self.name, found.to_json())])
