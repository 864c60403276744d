"""Local minimisation of a `TrainingProblem`: global when its loss is convex."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from breakdown.arrays import Bools, Floats, compiled_form
from breakdown.model.losses import HINGE, Loss
from breakdown.model.problem import BinaryProblem, Solution
from breakdown.model.sparse import SparseProblem
from breakdown.overtime import OutOfTime, descent_limit
from breakdown.solvers.newton import WARM_WIDTH, solve_path
from breakdown.solvers.smoothed import Objective, State
from breakdown.solvers.sparse import solve_sparse

TOLERANCE = 1e-9
"""Relative to the part of the objective that β can take off."""

_LARGE_INTERCEPT = 50.0
_COLD_WIDTH, _FINAL_WIDTH = 0.5, 0.01
_ROWS_WORTH_SHRINKING, _ROUGH, _BAND = 1500, 0.01, 0.08
_ROWS_WORTH_A_PILOT, _PILOT = 20_000, 0.03
_CLEAR = 1e-8


def solve(
    problem: BinaryProblem,
    start: Solution | None = None,
    against: Floats | None = None,
    level: float = 0.0,
) -> Solution:
    """Descends from `start`, within θ·against ≤ level·‖against‖ if a direction is given."""
    if isinstance(problem, SparseProblem):
        return solve_sparse(problem, start, against, level)
    if start is None and problem.n_distinct > _ROWS_WORTH_A_PILOT and problem.loss.convex:
        sample = problem.thinned(_ROWS_WORTH_A_PILOT // 4, np.random.default_rng(0))
        pilot = solve_along(sample, [problem.regularization], None, against, level, None, _PILOT)
        start = Solution(pilot[0].theta, np.nan)
    strength, width = [problem.regularization], None
    if problem.loss.shape == HINGE and problem.n_distinct > _ROWS_WORTH_SHRINKING:
        start, width = _settled_near_kinks(problem, start, against, level), _FINAL_WIDTH
    solution = solve_along(problem, strength, start, against, level, width)[0]
    if start is not None and problem.loss.convex and not solution.converged:
        return solve_along(problem, strength, None, against, level)[0]
    return solution


def _settled_near_kinks(
    problem: BinaryProblem, start: Solution | None, against: Floats | None, level: float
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
    problem: BinaryProblem,
    regularizations: Sequence[float],
    start: Solution | None = None,
    against: Floats | None = None,
    level: float = 0.0,
    width: float | None = None,
    tolerance: float = TOLERANCE,
) -> list[Solution]:
    """One solution for each λ, in the order given; only the last carries its slopes."""
    if isinstance(problem, SparseProblem):
        path = [start]
        for strength in regularizations:
            each = replace(problem, regularization=strength)
            path.append(solve_sparse(each, path[-1], against, level))
        return [*filter(None, path[1:])]
    if problem.intercept_scaling == math.inf:
        return _solve_along(problem, regularizations, start, against, level, width, tolerance)
    start, half_space = lifted_start(problem, start), lifted_half_space(problem, against, level)
    lifted = problem.lifted()
    try:
        found = _solve_along(lifted, regularizations, start, *half_space, width, tolerance)
    except OutOfTime as stop:
        raise OutOfTime(lowered(problem, Solution(stop.theta, np.nan), 0.0).theta) from None
    return [lowered(problem, *pair) for pair in zip(found, regularizations, strict=True)]


def _solve_along(
    problem: BinaryProblem,
    regularizations: Sequence[float],
    start: Solution | None,
    against: Floats | None,
    level: float,
    width: float | None,
    tolerance: float,
) -> list[Solution]:
    loss = problem.loss
    objective = Objective(
        compiled_form(problem.features),
        problem.signs,
        problem.weights,
        loss.shape.code,
        loss.shape.convex,
        loss.steady_curvature,
        loss.scale,
        loss.floor,
        1.0 - problem.l1_ratio,
        float(problem.l1_ratio),
        problem.has_intercept,
    )
    normal = np.empty(0) if against is None else against / np.linalg.norm(against)
    state = _state(problem, start)
    if against is not None:
        state.theta[:] -= max(0.0, float(normal @ state.theta) - level) * normal
    width = width or (WARM_WIDTH if state.row_multipliers.any() else _COLD_WIDTH)
    strengths = np.array(regularizations, float)
    thetas, values, converged, faint, stopped = solve_path(
        objective, state, normal, level, strengths, width, tolerance, *descent_limit()
    )
    if stopped:
        raise OutOfTime(state.theta)
    if against is not None:
        thetas = np.array([_inside(theta, normal, level) for theta in thetas])
    slopes = [None] * (len(thetas) - 1) + [state.slopes]
    return list(map(Solution, thetas, values.tolist(), converged.tolist(), slopes, faint.tolist()))


def _state(problem: BinaryProblem, start: Solution | None) -> State:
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
        lasso_widths *= problem.reducible
    return State(
        theta=theta,
        margins=np.empty(n),
        values=np.empty(n),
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
    if normal @ theta <= level:
        return theta
    free = normal * (theta != 0)
    return theta - (normal @ theta - level) / (free @ free) * free if free.any() else theta


def best_constant(problem: BinaryProblem) -> Solution:
    """The best model with β = 0. Where the infimum is a limit, a large intercept stands for it."""
    positive = problem.signs > 0
    totals = float(problem.weights @ positive), float(problem.weights @ ~positive)
    if problem.free_intercept:
        best = _best_intercept(problem.loss, *totals)
    else:
        best = _best_held_intercept(problem, np.array(totals))
    theta = np.zeros(problem.dimension + 1)
    theta[0] = best.theta[0]
    return Solution(theta, best.objective)


def _best_held_intercept(problem: BinaryProblem, totals: Floats) -> Solution:
    signs = np.array([1.0, -1.0])
    penalty = problem.regularization, problem.l1_ratio, problem.intercept_scaling
    classes = BinaryProblem(np.zeros((2, 1)), signs, totals, problem.loss, *penalty)
    found = [classes.at(np.zeros(2))]
    if problem.has_intercept:
        starts = (0.0,) if problem.loss.convex else (0.0, 1.0, -1.0)
        found += [solve(classes, classes.at(np.array([b, 0.0]))) for b in starts]
    return min(found, key=lambda one: one.objective)


@lru_cache(maxsize=256)
def _best_intercept(loss: Loss, positive: float, negative: float) -> Solution:
    totals = np.array([positive, negative])
    classes = BinaryProblem(np.zeros((2, 1)), np.array([1.0, -1.0]), totals, loss, 1.0)
    # The limits come first, so that they win a tie with the kinks.
    intercepts = (_LARGE_INTERCEPT, -_LARGE_INTERCEPT, 1.0, -1.0)
    best = min((classes.at(np.array([b, 0.0])) for b in intercepts), key=lambda one: one.objective)
    finite = solve(classes)
    return finite if finite.objective < best.objective - 1e-15 * totals.sum() else best


def near_kinks(
    problem: BinaryProblem, theta: Floats, band: float
) -> tuple[BinaryProblem, Bools, Floats]:
    """Shrinks a hinge problem, near a solution, to the rows that are close to a kink.

    Returns the smaller problem, which rows come first in it, and the slopes of those left out.
    Flat rows drop out. Sloping ones add a linear term, as one mean row for each class does.
    """
    loss, margins = problem.loss, problem.margins(theta)
    near = (np.abs(margins - 1) < band) | (np.abs(margins - loss.floor) < band)
    sloping = ~near & (loss.floor < margins) & (margins < 1)
    classes = np.array([sloping & (problem.signs == sign) for sign in (1, -1)]) * problem.weights
    totals = classes.sum(axis=1)
    means = classes @ problem.features / np.maximum(totals, 1e-300)[:, None]
    smaller = replace(
        problem,
        features=np.vstack([problem.features[near], means]),
        signs=np.append(problem.signs[near], [1.0, -1.0]),
        weights=np.append(problem.weights[near], totals),
    )
    return smaller, near, np.where(sloping, -loss.scale, 0.0)


def lifted_start(problem: BinaryProblem, start: Solution | None) -> Solution | None:
    """An intercept that is not free is the coefficient of a constant feature, with b held at 0."""
    return start and replace(start, theta=problem.lift(start.theta))


def lifted_half_space(
    problem: BinaryProblem, against: Floats | None, level: float
) -> tuple[Floats | None, float]:
    """None if no permitted model moves across it."""
    if against is None or not (lifted := problem.lift_probe(against)).any():
        return None, 0.0
    return lifted, level * float(np.linalg.norm(against) / np.linalg.norm(lifted))


def lowered(problem: BinaryProblem, solution: Solution, regularization: float) -> Solution:
    theta, scaling = solution.theta[: problem.dimension + 1].copy(), problem.intercept_scaling
    theta[0] = scaling * solution.theta[-1] if scaling else 0.0
    # The constant feature's coefficient must not pass for a direction.
    penalty = regularization * (1 - problem.l1_ratio) * float(theta[1:] @ theta[1:])
    faint = solution.faint and penalty > _CLEAR * problem.reducible * solution.objective
    return replace(solution, theta=theta, faint=faint)
