"""The minimum of the multinomial objective: by Newton's method, or under ℓ1 by L-BFGS-B."""

import time
from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_factor
from scipy.linalg.lapack import dpotrs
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
_NEGLIGIBLE = 0.05
"""A row with less than this share of the usual curvature is left out of a class's block."""
_LOST_IN_ROUNDING = 1e-13
_STALE = 0.05
"""How far any score may move before the Hessian is found again."""

Inverse = Callable[[Floats], Floats]


def inverse_hessian(problem: ClassProblem, chances: Floats, accuracy: float = 1e-2) -> Inverse:
    """By factoring it if that is cheap, and else by conjugate gradients."""
    (count, width), design = problem.shape, problem.design
    if (problem.n_distinct + count * width) * (count * width) ** 2 <= _DIRECT_WORK:
        whole = _factored(hessian(problem, chances))
        return lambda target: centred(whole(target.ravel()).reshape(count, width))

    # Classes run down and rows across, so that a sum over the classes is one of long vectors.
    chances = np.ascontiguousarray(chances.T)
    weighted = chances * problem.row_weights
    roughly_undone = _preconditioner(problem, weighted * (1 - chances))

    def times(flat: Floats) -> Floats:
        step = flat.reshape(count, width)
        moves = step @ design.T
        moves -= np.einsum("ki,ki->i", chances, moves)
        moves *= weighted
        return (moves @ design + problem.stiffness * step).ravel()

    matrix, guess = (
        LinearOperator((count * width,) * 2, each, dtype=float) for each in (times, roughly_undone)
    )

    def solved(target: Floats) -> Floats:
        flat = cg(matrix, centred(target).ravel(), rtol=accuracy, maxiter=500, M=guess)[0]
        return flat.reshape(count, width)

    return solved


def _preconditioner(problem: ClassProblem, curvatures: Floats) -> Inverse:
    """Each class's own block of the Hessian or, if those cost too much, their mean."""
    (count, width), design = problem.shape, problem.design
    bending = curvatures > _NEGLIGIBLE * curvatures.mean(axis=1, keepdims=True)
    if (bending.sum() + count * width) * width**2 <= _PRECONDITIONER_WORK / count:
        shares = [
            (np.flatnonzero(rows), own) for rows, own in zip(bending, curvatures, strict=True)
        ]
    else:
        stride = int(len(design) * width**2 / _PRECONDITIONER_WORK) + 1
        shares = [(np.arange(0, len(design), stride), stride * curvatures.mean(axis=0))]
    samples = (design[rows] * np.sqrt(own[rows, None]) for rows, own in shares)
    blocks = [_factored(each.T @ each + np.diag(problem.stiffness)) for each in samples]

    def undone(flat: Floats) -> Floats:
        targets = flat.reshape(len(blocks), -1, width)
        solved = [block(target.T).T for block, target in zip(blocks, targets, strict=True)]
        return centred(np.vstack(solved)).ravel()

    return undone


def _factored(matrix: Floats) -> Inverse:
    np.fill_diagonal(matrix, matrix.diagonal() * (1 + 1e-11) + 1e-100)
    factor = cho_factor(matrix, check_finite=False)[0]
    # `cho_solve` would spend longer on its checks than on a small block.
    return lambda target: dpotrs(factor, target)[0]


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
    value, before, drift = problem.objective(theta), np.inf, np.inf
    for _ in range(_MOST_STEPS):
        check_clock(theta)
        chances = probabilities(problem, theta)
        slope = gradient(problem, theta, chances)
        if drift > _STALE:
            inverse, drift = inverse_hessian(problem, chances), 0.0
        step = inverse(slope)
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
        drift += share * float(np.abs(problem.scores(step)).max())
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
