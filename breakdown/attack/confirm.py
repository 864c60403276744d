"""Decides whether a corruption breaks the model, by a refit that owes the attack only a start."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from breakdown.attack.corruption import Corruption
from breakdown.budget import Budget
from breakdown.duality import dual_floor
from breakdown.kernel_factor import KernelFactor
from breakdown.multistart import TIE, descend, minimum
from breakdown.problem import Problem, Solution
from breakdown.question import Question
from breakdown.separation import is_separated
from breakdown.solvers import best_constant, solve

_CLEAR_OF_ROUNDING = 1e-8


@dataclass(frozen=True)
class Refit:
    question: Question
    """In a space that holds the new points."""
    corruption: Corruption
    solution: Solution
    broken: bool
    proved: bool = False


def confirm(
    question: Question, corruption: Corruption, starts: Sequence[Solution], budget: Budget
) -> Refit:
    direction, residual = question.direction, _residual(question, corruption)
    with corruption.applied(question) as problem:
        if np.ptp(problem.signs) == 0:
            return Refit(question, corruption, best_constant(problem), True, True)
        found = minimum(problem, budget, starts=starts)
        if _lean(found, question) > -_CLEAR_OF_ROUNDING and not found.constant:
            return Refit(question, corruption, found, False)
        if not problem.loss.convex:
            plus = minimum(problem, budget, -direction, starts)
            if plus.objective < found.objective * (1 - TIE):
                return Refit(question, corruption, descend(problem, plus), False)
            lead = plus.objective - found.objective - _unseen_gain(problem, plus, residual)
            clear = lead > (-1e-7 if found.constant else _CLEAR_OF_ROUNDING) * found.objective
            return Refit(question, corruption, found, clear)
        if problem.regularization == 0:
            exists = not (problem.loss.never_zero and is_separated(problem.features, problem.signs))
            return Refit(question, corruption, found, exists and found.converged)
        slopes = solve(problem, found, -direction).slopes
        assert slopes is not None
        floor, objective = dual_floor(problem, slopes, -direction, residual), found.objective
        if found.constant:
            # β = 0 lies in both half-spaces, so duality can only show a tie.
            return Refit(question, corruption, found, objective - floor <= 1e-7 * objective)
        proved = problem.objective(found.theta) <= floor
        return Refit(question, corruption, found, proved, proved)


def _lean(solution: Solution, question: Question) -> float:
    return float(solution.beta @ question.direction / (np.linalg.norm(solution.beta) or 1.0))


def _residual(question: Question, corruption: Corruption) -> float:
    """The ε of the contaminated rows: flips may reweight the clean ones, and points are added."""
    lift, weights = question.space.lift, question.class_weights
    if not isinstance(lift, KernelFactor):
        return 0.0
    total = question.residual * max(weights) / min(weights)
    for rows, point in corruption.groups():
        if point is not None:
            weight = np.array([len(rows) * max(weights) / question.problem.n_rows])
            total += lift.residual(point.inputs[None], point.features[None], weight)
    return total


def _unseen_gain(problem: Problem, solution: Solution, residual: float) -> float:
    """To first order, the most that the true kernel could take off a low-rank fit's objective."""
    if residual == 0:
        return 0.0
    slopes = problem.loss.slope(problem.margins(solution.theta))
    return residual * float(problem.weights @ slopes**2) / (4 * problem.ridge)
