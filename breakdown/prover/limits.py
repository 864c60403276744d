"""The searches for limits on every minimiser, weakest first, and the work that each may do."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from breakdown.budget import Budget
from breakdown.model.losses import HINGE
from breakdown.model.problem import Solution, TrainingProblem
from breakdown.proof.arguments import MOST_DIMENSIONS, obstacle, tree_obstacle, wants_balls
from breakdown.proof.balls.inequality import Setting
from breakdown.proof.balls.limits import BallLimits
from breakdown.proof.grounds import Grounds
from breakdown.proof.limits import Limits
from breakdown.proof.question import Question
from breakdown.proof.refits import checked_refits, count_sets
from breakdown.proof.region import box as centre
from breakdown.proof.rigour import InvalidProof
from breakdown.prover.cells.cover import find_cover
from breakdown.prover.region.search import Plan, RegionSearch, centre_of, close
from breakdown.prover.sparse import products_for, rivals_for
from breakdown.solvers.fitting import refitter

_SINGLE_ROWS = 6000


@dataclass(frozen=True)
class Found:
    limits: Limits
    """Asking it may improve it."""
    grounds: Callable[[], Grounds]


Search = Callable[[int], Found | None]
"""Takes the number of bad rows. It keeps no state, so its answer depends on nothing else."""


def region_searches(
    question: Question, work: float, budget: Budget, plain: bool = True
) -> Iterator[Search]:
    """One for each effort up to the budget's. `work` is the multipliers' seconds at standard.

    Without `plain`, those that cannot afford any multipliers are left out.
    """
    if centre.obstacle(question) or question.problem.dimension > MOST_DIMENSIONS:
        return
    n, size = question.problem.n_distinct, question.problem.dimension + 1
    about, solve_cost = centre_of(question), 0.03 + n * (1e-4 + 1.3e-7 * size**2) + 2e-8 * size**3

    def search(products: float, share: float, m: int) -> Found | None:
        solves, products = int(share * work / solve_cost), products / (1 + size / 100)
        plan = Plan(products, False, 10, 0.985, 20) if share else Plan(products, False, 10, 0.95)
        closed = close(about, m, plan, budget)
        if closed is None and share and products < 2 * n * n <= 8 * products:
            closed = close(about, m, Plan(2 * n * n, False, 6, 0.9), budget)
        if closed is None and solve_cost < 0.8 * share:
            closed = close(about, m, Plan(products, True, 8, 0.93), budget)
        if closed is None:
            return None
        found = RegionSearch(closed, solves, budget)
        return Found(found, lambda: Grounds("region", found.certificate.to_json()))

    efforts = [(2.5e6, 0.0), (4e7, 1.0), (2e8, 6.0)]
    for products, share in efforts[: budget.pick(1, 2, 3)]:
        if plain or share * work >= solve_cost:
            yield partial(search, products, share)


def cover_searches(question: Question, share: float, budget: Budget) -> Iterator[Search]:
    """One for each effort up to the budget's, for a model that has no region."""

    def search(stage: Budget, m: int) -> Found | None:
        if (cover := find_cover(question, m, stage, share)) is None:
            return None
        return Found(cover, lambda: Grounds("cover", cover.certificate()))

    if centre.obstacle(question) and not tree_obstacle(question):
        yield from (partial(search, stage) for stage in budget.up_to_effort())


def ball_searches(
    question: Question, probes: int, budget: Budget, plain: bool = False
) -> Iterator[Search]:
    """`plain` adds a first one with no rival for each probe, which is far quicker for many."""
    if not wants_balls(question) or obstacle(question) or question.problem.copies is not None:
        return
    try:
        setting = Setting.of(question, products_for(budget))
    except InvalidProof:
        return

    def search(rivals: int, m: int) -> Found | None:
        if m >= question.most_provable or not (limits := BallLimits(setting, m, rivals)).bounded:
            return None
        return Found(
            limits, lambda: Grounds("balls", {"products": setting.products, "rivals": rivals})
        )

    if plain and probes > 1:
        yield partial(search, 0)
    usual, rivals = rivals_for(question, budget)
    yield partial(search, rivals)
    if rivals < min(usual, probes):
        budget.cut_short()


def all_refits(question: Question, m: int, budget: Budget) -> Found | None:
    """Exact, where it is affordable. Single rows are always tried on a table of modest length."""
    problem = question.problem
    each = (4e-4 + 1.5e-8 * problem.features.size) * (3 if problem.loss.shape == HINGE else 1)
    each *= 1 + problem.dimension / 100
    single = m == 1 and problem.n_distinct <= _SINGLE_ROWS
    seconds = budget.pick(6, 200, 720) if single else budget.pick(0.5, 6, 60)
    if not problem.loss.convex or not count_sets(question, m) * each <= seconds < math.inf:
        return None
    refit = refitter(question)

    def in_time(contaminated: TrainingProblem) -> Solution:
        if budget.expired():
            raise InvalidProof("The time limit came first.")
        return refit(contaminated)

    try:
        return Found(checked_refits(question, m, in_time), lambda: Grounds("refits"))
    except InvalidProof:
        return None
