"""The searches behind the arguments about several classes."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import combinations

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import minimize

from breakdown.arrays import Floats
from breakdown.budget import Budget
from breakdown.model.classes import pairs_of, probabilities, score_slopes
from breakdown.proof.classes import region
from breakdown.proof.classes.drift import ClassDrift
from breakdown.proof.classes.gap import PairGaps
from breakdown.proof.classes.question import ClassQuestion, SideLimits
from breakdown.proof.classes.region import SoftmaxRegion
from breakdown.proof.grounds import ARGUMENTS
from breakdown.proof.hints import as_stored, packed
from breakdown.proof.rigour import InvalidProof
from breakdown.prover.searches import Attempt, Cover, Found, Region, Search, Task

_WIDENING, _HOPELESS = 1.04, 100.0
_STEPS_TO_CLOSE = 14
_ROWS_OF_ALL_SIDES = 8000
"""Past it, the standard search takes many times longer than the quick one, for little more."""


class Sides(Search[ClassQuestion]):
    name = "sides"

    def attempts(self, task: Task[ClassQuestion], budget: Budget) -> Iterator[Attempt]:
        question, count = task.question, task.question.problem.n_classes
        if question.problem.n_distinct * count > _ROWS_OF_ALL_SIDES:
            budget = budget.aside(budget.pick("quick", "quick", "thorough"))
        sides = [*map(question.side, range(count))]
        search = Cover() if ARGUMENTS["region"].obstacle(sides[0]) else Region()
        stages = [search.attempts(Task(side, 1 / count), budget) for side in sides]
        for stage in zip(*stages, strict=True):
            yield partial(self._each_side, question, search.name, stage)

    @staticmethod
    def _each_side(
        question: ClassQuestion, method: str, stage: Sequence[Attempt], m: int
    ) -> Found | None:
        found = []
        for attempt in stage:
            if m > question.most_safe_rows or (side := attempt(m)) is None:
                return None
            found.append(side)
        limits = SideLimits(question, [side.limits for side in found])
        return Found(
            limits, lambda: {"sides": [{"method": method, "hints": side.hints()} for side in found]}
        )


class SoftmaxRegions(Search[ClassQuestion]):
    name = "softmax_region"

    def attempts(self, task: Task[ClassQuestion], budget: Budget) -> Iterator[Attempt]:
        yield partial(_closed_region, task.question, budget)


def _closed_region(question: ClassQuestion, budget: Budget, m: int) -> Found | None:
    """Widens the box from nothing to a little more than what it implies."""
    problem = question.problem
    box = np.zeros((problem.n_distinct, problem.n_classes, problem.n_classes))
    pairs = pairs_of(problem.n_classes)
    try:
        drift = ClassDrift(question, m)
    except InvalidProof:
        return None
    for step in range(_STEPS_TO_CLOSE):
        if budget.expired() or np.median(box) > _HOPELESS:
            return None
        try:
            tried = SoftmaxRegion(drift, box)
        except InvalidProof:
            return None
        if tried.closes:
            return Found(tried, {"box": packed(box[:, *pairs]), "counts_jointly": True}.copy)
        radius = tried.radius if step else float(tried.leverages.max())
        for _ in range(6):
            radius = tried.radius_within(radius * tried.leverages)
            radius = min(radius, 2 * tried.radius) if step else radius
        wider = radius * _WIDENING ** (1 + step / 2) * tried.leverages + 1e-9
        box = region.unfolded(as_stored(np.minimum(wider[:, *pairs], 1e30)), problem.n_classes)
    return None


class Gaps(Search[ClassQuestion]):
    name = "pair_gaps"

    def needed(self, task: Task[ClassQuestion], others: Collection[str]) -> bool:
        """A guarantee asks for more than whether a pair keeps its direction."""
        return task.repeated

    def attempts(self, task: Task[ClassQuestion], budget: Budget) -> Iterator[Attempt]:
        question, splits = task.question, []
        (count, width), n = question.problem.shape, question.problem.n_distinct
        work = count**3 * n * (width + 50) / 2 + width**2 * (n + width + 20 * count**2) / 10
        if work > budget.pick(6e9, 3e10, 3e11):
            return
        for split in _splits_of(question):
            if budget.expired():
                return
            splits.append(as_stored(split))
        hints = {"splits": packed(np.array(splits))}

        def attempt(m: int) -> Found | None:
            try:
                return Found(PairGaps(question, m, np.array(splits)), hints.copy)
            except InvalidProof:
                return None

        yield attempt


def _splits_of(question: ClassQuestion) -> Iterator[Floats]:
    """The dual values behind each pair's gap: the best θⱼ − θₖ at 90°, with the rest held."""
    problem, theta = question.problem, question.fit.theta
    design, labels, weights = problem.design, problem.labels, problem.row_weights
    chances = probabilities(problem, theta)
    slopes, stiffness = score_slopes(problem, chances), problem.stiffness / 2
    # In coordinates in which a usual pair's Hessian is about the identity.
    usual = (design.T * weights) @ design / (2 * problem.n_classes) + np.diag(stiffness)
    factor = np.linalg.cholesky(usual + 1e-10 * np.diag(usual.diagonal()))
    axes = solve_triangular(factor, np.eye(len(factor)), lower=True).T
    rows, bowl = design @ axes, (axes.T * stiffness) @ axes
    for j, k in combinations(range(problem.n_classes), 2):
        of_pair = (labels == j) | (labels == k)
        sides = weights * (1.0 * (labels == k) - (labels == j))
        tilt = np.where(of_pair, sides, slopes[:, j] - slopes[:, k]) @ rows / 2
        shared = (weights * (chances[:, j] + chances[:, k]))[of_pair]
        wall = np.append(0, question.reference[j] - question.reference[k]) @ axes
        wall /= np.linalg.norm(wall) + 1e-300
        yield axes @ _least_on(wall, rows[of_pair], shared, tilt, bowl)


def _least_on(wall: Floats, rows: Floats, shared: Floats, tilt: Floats, bowl: Floats) -> Floats:
    def value_and_slope(point: Floats) -> tuple[float, Floats]:
        point = point - (point @ wall) * wall
        halves, bent = rows @ point / 2, bowl @ point
        slope = (shared * np.tanh(halves)) @ rows / 2 + tilt + bent
        value = shared @ np.logaddexp(halves, -halves) + (tilt + bent / 2) @ point
        return float(value), slope - (slope @ wall) * wall

    options = {"ftol": 1e-12, "gtol": 1e-6, "maxiter": 200}
    point = minimize(value_and_slope, 0 * wall, jac=True, method="L-BFGS-B", options=options).x
    return point - (point @ wall) * wall
