"""Local minimisation of a `Problem`: global when its loss is convex."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from breakdown.arrays import Floats
from breakdown.losses import HINGE, Loss
from breakdown.problem import Problem, Solution
from breakdown.solvers.multipliers import solve_path
from breakdown.solvers.smoothed import Objective, State
from breakdown.solvers.working_set import near_kinks

TOLERANCE = 1e-9
"""On the objective, relative."""

_LARGE_INTERCEPT = 50.0
_COLD_WIDTH, _WARM_WIDTH, _FINAL_WIDTH = 0.5, 0.05, 0.01
_ROWS_WORTH_SHRINKING, _ROUGH, _BAND = 1500, 0.01, 0.08
_ROWS_WORTH_A_PILOT = 20_000


def solve(
    problem: Problem,
    start: Solution | None = None,
    against: Floats | None = None,
    level: float = 0.0,
) -> Solution:
    """Descends from `start`, within β·against ≤ level·‖against‖ if a direction is given."""
    if start is None and problem.n_rows > _ROWS_WORTH_A_PILOT and problem.loss.convex:
        sample = problem.thinned(_ROWS_WORTH_A_PILOT // 4, np.random.default_rng(0))
        start = Solution(solve(sample, None, against, level).theta, np.nan)
    strength, width = [problem.regularization], None
    if problem.loss.shape == HINGE and problem.n_rows > _ROWS_WORTH_SHRINKING:
        start, width = _settled_near_kinks(problem, start, against, level), _FINAL_WIDTH
    solution = solve_along(problem, strength, start, against, level, width)[0]
    if start is not None and problem.loss.convex and not solution.converged:
        return solve_along(problem, strength, None, against, level)[0]
    return solution


def _settled_near_kinks(
    problem: Problem, start: Solution | None, against: Floats | None, level: float
) -> Solution:
    """A start that is usually the answer: the many small steps at the end need few rows."""
    strength = [problem.regularization]
    rough = solve_along(problem, strength, start, against, level, None, _ROUGH)[0]
    assert rough.slopes is not None
    smaller, near, slopes = near_kinks(problem, rough.theta, _BAND)
    guess = replace(rough, slopes=np.append(rough.slopes[near], [-problem.loss.scale] * 2))
    settled = solve_along(smaller, strength, guess, against, level)[0]
    assert settled.slopes is not None
    slopes[near] = settled.slopes[:-2]
    return replace(settled, slopes=slopes)


def solve_along(
    problem: Problem,
    regularizations: Sequence[float],
    start: Solution | None = None,
    against: Floats | None = None,
    level: float = 0.0,
    width: float | None = None,
    tolerance: float = TOLERANCE,
) -> list[Solution]:
    """One solution for each λ, in the order given; only the last carries its slopes."""
    loss = problem.loss
    objective = Objective(
        np.require(problem.features, float, ["C", "W"]),
        problem.signs,
        problem.weights,
        loss.shape,
        loss.scale,
        loss.floor,
        1.0 - problem.l1_ratio,
        float(problem.l1_ratio),
    )
    normal = np.empty(0) if against is None else np.append(0.0, against / np.linalg.norm(against))
    state = _state(problem, start)
    if against is not None:
        state.theta[:] -= max(0.0, normal @ state.theta - level) * normal
    width = width or (_WARM_WIDTH if state.row_multipliers.any() else _COLD_WIDTH)
    strengths = np.array(regularizations, float)
    thetas, values, converged = solve_path(
        objective, state, normal, level, strengths, width, tolerance
    )
    solutions = [
        Solution(_inside(theta, normal, level), value, done)
        for theta, value, done in zip(thetas, values.tolist(), converged.tolist(), strict=True)
    ]
    return [*solutions[:-1], replace(solutions[-1], slopes=state.slopes)]


def _state(problem: Problem, start: Solution | None) -> State:
    n, dimension = problem.features.shape
    theta = np.zeros(dimension + 1) if start is None else start.theta.copy()
    row_multipliers, lasso_widths = np.zeros(n), np.ones(dimension)
    slopes = None if start is None else start.slopes
    if problem.loss.shape == HINGE and slopes is not None and len(slopes) == n:
        row_multipliers = np.clip(-slopes / problem.loss.scale, 0, 1)
    if problem.lasso > 0:
        # Makes each rounded kink about as stiff as its column's part of the loss.
        typical = np.abs(problem.features[:: n // 1000 + 1]).mean(axis=0)
        lasso_widths = problem.lasso / np.where(typical > 0, typical, 1.0) ** 2 * 10
    return State(
        theta=theta,
        margins=np.empty(n),
        slopes=np.empty(n),
        curvatures=np.empty(n),
        penalty_slopes=np.empty(dimension),
        penalty_curvatures=np.empty(dimension),
        row_multipliers=row_multipliers,
        lasso_multipliers=np.sign(theta[1:]),
        lasso_widths=lasso_widths,
    )


def _inside(theta: Floats, normal: Floats, level: float) -> Floats:
    """Undoes rounding: the nearest point of the half-space that has the same zeros."""
    if not len(normal) or normal @ theta <= level:
        return theta
    free = normal * (theta != 0)
    return theta - (normal @ theta - level) / (free @ free) * free if free.any() else theta


def best_constant(problem: Problem) -> Solution:
    """The best model with β = 0. Where the infimum is a limit, a large intercept stands for it."""
    positive = problem.signs > 0
    totals = float(problem.weights @ positive), float(problem.weights @ ~positive)
    best = _best_intercept(problem.loss, *totals)
    return Solution(np.append(best.theta[0], np.zeros(problem.dimension)), best.objective)


@lru_cache(maxsize=256)
def _best_intercept(loss: Loss, positive: float, negative: float) -> Solution:
    totals = np.array([positive, negative])
    classes = Problem(np.zeros((2, 1)), np.array([1.0, -1.0]), totals, loss, 1.0)
    # The limits come first, so that they win a tie with the kinks.
    intercepts = (_LARGE_INTERCEPT, -_LARGE_INTERCEPT, 1.0, -1.0)
    best = min((classes.at(np.array([b, 0.0])) for b in intercepts), key=lambda one: one.objective)
    finite = solve(classes)
    return finite if finite.objective < best.objective - 1e-15 else best
