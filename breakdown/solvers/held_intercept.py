"""An intercept that is not free is the coefficient of a constant feature, with b held at 0."""

from dataclasses import replace

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.problem import Solution, TrainingProblem

_CLEAR = 1e-8


def lifted_start(problem: TrainingProblem, start: Solution | None) -> Solution | None:
    return start and replace(start, theta=problem.lift(start.theta))


def lifted_half_space(
    problem: TrainingProblem, against: Floats | None, level: float
) -> tuple[Floats | None, float]:
    """None if no permitted model moves across it."""
    if against is None or not (lifted := problem.lift_probe(against)).any():
        return None, 0.0
    return lifted, level * float(np.linalg.norm(against) / np.linalg.norm(lifted))


def lowered(problem: TrainingProblem, solution: Solution, regularization: float) -> Solution:
    theta, scaling = solution.theta[: problem.dimension + 1].copy(), problem.intercept_scaling
    theta[0] = scaling * solution.theta[-1] if scaling else 0.0
    # The constant feature's coefficient must not pass for a direction.
    penalty = regularization * (1 - problem.l1_ratio) * float(theta[1:] @ theta[1:])
    faint = solution.faint and penalty > _CLEAR * problem.stake * solution.objective
    return replace(solution, theta=theta, faint=faint)
