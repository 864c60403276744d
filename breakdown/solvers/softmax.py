"""The minimum of the multinomial objective: by Newton's method, or under ℓ1 by L-BFGS-B."""

import time
from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import Bounds, minimize
from scipy.sparse.linalg import LinearOperator, cg

from breakdown.arrays import Floats
from breakdown.model.classes import ClassProblem, centred, gradient, hessian, probabilities
from breakdown.model.problem import Solution
from breakdown.overtime import OutOfTime, descent_limit

EXACT, CLOSE, ROUGH = 1e-22, 1e-12, 1e-5
"""What the last Newton step takes off the objective, relatively, at most."""
_MOST_STEPS = 200
_DIRECT_WORK, _PRECONDITIONER_WORK = 2e8, 1e9
_LOST_IN_ROUNDING = 1e-13

Inverse = Callable[[Floats], Floats]


def inverse_hessian(problem: ClassProblem, chances: Floats, accuracy: float = 1e-2) -> Inverse:
    """By factoring it if that is cheap, and else by conjugate gradients."""
    (count, width), design = problem.shape, problem.design
    if (problem.n_distinct + count * width) * (count * width) ** 2 <= _DIRECT_WORK:
        whole = _factored(hessian(problem, chances))
        return lambda target: centred(whole(target.ravel()).reshape(count, width))

    weighted = chances * problem.row_weights[:, None]
    stride = int(problem.n_distinct * width**2 / _PRECONDITIONER_WORK) + 1
    curvatures = stride * (weighted * (1 - chances)).mean(axis=1)
    sample = design[::stride] * np.sqrt(curvatures[::stride, None])
    shared = _factored(sample.T @ sample + np.diag(problem.stiffness))

    def times(flat: Floats) -> Floats:
        step = flat.reshape(count, width)
        moves = design @ step.T
        moves -= np.einsum("ik,ik->i", chances, moves)[:, None]
        return ((weighted * moves).T @ design + problem.stiffness * step).ravel()

    def roughly_undone(flat: Floats) -> Floats:
        return centred(shared(flat.reshape(count, width).T).T).ravel()

    matrix, guess = (
        LinearOperator((count * width,) * 2, each, dtype=float) for each in (times, roughly_undone)
    )

    def solved(target: Floats) -> Floats:
        flat = cg(matrix, centred(target).ravel(), rtol=accuracy, maxiter=500, M=guess)[0]
        return flat.reshape(count, width)

    return solved


def _factored(matrix: Floats) -> Inverse:
    matrix[np.diag_indices_from(matrix)] *= 1 + 1e-11
    matrix[np.diag_indices_from(matrix)] += 1e-100
    factor = cho_factor(matrix, check_finite=False)
    return lambda target: cho_solve(factor, target, check_finite=False)


def solve_softmax(
    problem: ClassProblem, start: Floats | None = None, tolerance: float = EXACT
) -> Solution:
    theta = np.zeros(problem.shape)
    if start is not None and problem.objective(start) < problem.objective(theta):
        theta = start
    deadline, allowance = descent_limit()
    end = max(deadline, time.time() + allowance)

    def check_clock(reached: Floats) -> None:
        if time.time() > end:
            raise OutOfTime(reached)

    if problem.l1_ratio and problem.regularization:
        theta, converged = _with_lasso(problem, theta, check_clock)
    else:
        theta, converged = _newton(problem, centred(theta), tolerance, check_clock)
    return Solution(theta, problem.objective(theta), converged)


def _newton(
    problem: ClassProblem, theta: Floats, tolerance: float, check_clock: Callable[[Floats], None]
) -> tuple[Floats, bool]:
    value, before = problem.objective(theta), np.inf
    for _ in range(_MOST_STEPS):
        check_clock(theta)
        chances = probabilities(problem, theta)
        slope = gradient(problem, theta, chances)
        step = inverse_hessian(problem, chances)(slope)
        drop = float(np.vdot(step, slope)) / problem.n_rows
        if drop <= tolerance * value or before / 2 <= drop <= _LOST_IN_ROUNDING * value:
            return theta - step, True
        for share in 0.5 ** np.arange(60):
            reached = problem.objective(theta - share * step)
            if reached <= value * (1 + _LOST_IN_ROUNDING) - 1e-4 * share * drop:
                break
        else:
            break
        theta, value, before = theta - share * step, reached, drop
    return theta, False


def _with_lasso(
    problem: ClassProblem, start: Floats, check_clock: Callable[[Floats], None]
) -> tuple[Floats, bool]:
    """θ is the difference of two parts that are not negative, in units of each column's size."""
    n, lasso = problem.n_rows, np.full(problem.shape, problem.regularization * problem.l1_ratio)
    lasso[:, 0] /= problem.intercept_scaling or 1.0
    units = np.sqrt((problem.design**2).mean(axis=0) + problem.stiffness / n + 1e-100)

    def joined(parts: Floats) -> Floats:
        return np.subtract(*parts.reshape(2, *problem.shape)) / units

    def value_and_slope(parts: Floats) -> tuple[float, Floats]:
        check_clock(theta := joined(parts))
        slope = gradient(problem, theta, probabilities(problem, theta)) / n
        overlap = 2 * np.vdot(lasso / units, parts.reshape(2, *problem.shape).min(axis=0))
        slopes = np.array([lasso + slope, lasso - slope]) / units
        return problem.objective(theta) + float(overlap), slopes.ravel()

    found = minimize(
        value_and_slope,
        np.maximum([start * units, -start * units], 0).ravel(),
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(0, np.inf),
        options={"ftol": 1e-15, "gtol": 1e-9, "maxiter": 20_000, "maxfun": 40_000, "maxcor": 20},
    )
    return joined(found.x), bool(np.abs(np.minimum(found.x, found.jac)).max() < 1e-6)
