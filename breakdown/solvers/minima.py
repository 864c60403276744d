"""Minimises any problem: of two classes, multinomial, or each class against the rest."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from breakdown.budget import Budget
from breakdown.model.classes import ClassProblem
from breakdown.model.losses import HINGE
from breakdown.model.problem import BinaryProblem, Solution, TrainingProblem
from breakdown.model.regression import RegressionProblem
from breakdown.proof.question import Question
from breakdown.proof.refits import Refitter
from breakdown.solvers import best_constant, solve
from breakdown.solvers.multistart import challenged, descend, minima_along, minimum, or_constant
from breakdown.solvers.regression import solve_regression
from breakdown.solvers.softmax import CLOSE, ROUGH, solve_softmax


def best_fit(problem: TrainingProblem, budget: Budget, starts: Sequence[Solution] = ()) -> Solution:
    """The least objective found. A convex loss takes only the first start, and finds the least."""
    if isinstance(problem, BinaryProblem):
        return minimum(problem, budget, starts=starts)
    if isinstance(problem, RegressionProblem):
        return solve_regression(problem, starts[0] if starts else None)
    assert isinstance(problem, ClassProblem)
    if problem.multinomial:
        return solve_softmax(problem, starts[0].theta if starts else None)
    sides = []
    for place, side in enumerate(problem.sides()):
        found = minimum(side, budget, starts=[side.at(start.theta[place]) for start in starts])
        sides.append(_with_slopes(side, found))
    return Solution.of_sides(sides)


def careful_fit(problem: TrainingProblem, budget: Budget, starts: Sequence[Solution]) -> Solution:
    """For a witness: a constant is challenged, and a convex fit has the slopes that enclose it."""
    found = best_fit(problem, budget, starts)
    if not isinstance(problem, BinaryProblem):
        return found
    return _with_slopes(problem, challenged(problem, found, budget))


def _with_slopes(problem: BinaryProblem, found: Solution) -> Solution:
    if problem.loss.convex and found.slopes is None:
        return replace(found, slopes=solve(problem, found).slopes)
    return found


def fits_along(problem: TrainingProblem, grid: Sequence[float]) -> list[Solution]:
    """A quick search at each λ, largest first."""
    if isinstance(problem, BinaryProblem):
        return minima_along(problem, grid)
    assert isinstance(problem, ClassProblem)
    if not problem.multinomial:
        paths = [minima_along(side, grid) for side in problem.sides()]
        return [Solution.of_sides(sides) for sides in zip(*paths, strict=True)]
    fits: list[Solution] = []
    for strength in grid:
        start = fits[-1].theta if fits else None
        fits.append(solve_softmax(replace(problem, regularization=strength), start, CLOSE))
    return fits


def descent(problem: TrainingProblem, start: Solution) -> Solution:
    """To the minimum that is nearest the start, with no search for a better one."""
    if isinstance(problem, BinaryProblem):
        return descend(problem, start)
    assert isinstance(problem, ClassProblem)
    if problem.multinomial:
        return solve_softmax(problem, start.theta)
    return Solution.of_sides([*map(descend, problem.sides(), start.sides)])


def class_descent(
    problem: ClassProblem, before: ClassProblem, start: Solution, tolerance: float = ROUGH
) -> Solution:
    """One descent from the fit of the problem `before`. A class whose rows stay keeps its fit."""
    if problem.multinomial:
        return solve_softmax(problem, start.theta, tolerance)
    touched = np.arange(problem.n_classes)
    same_penalty = (problem.ridge, problem.lasso) == (before.ridge, before.lasso)
    if problem.features is before.features and same_penalty:
        changed = problem.labels != before.labels
        touched = np.union1d(problem.labels[changed], before.labels[changed])
    sides = [*start.sides]
    for place in touched.tolist():
        side = problem.side(place)
        found = descend(side, sides[place])
        sides[place] = found if side.loss.convex else or_constant(found, best_constant(side))
    return Solution.of_sides(sides)


def refit_seconds(problem: TrainingProblem) -> float:
    """About, from a near start."""
    if isinstance(problem, RegressionProblem):
        levels = sum(int(codes.max()) + 1 for codes in problem.factors[1:])
        width = problem.dimension * (1 + problem.dimension / 100) + 4 + levels / 4
        each = (
            1.5e-3 * (1 + 2 * bool(levels)) + 4e-8 * problem.n_distinct * width + 3e-11 * levels**3
        )
        return each * (1 if problem.loss.quadratic else 5)
    slowness = 1 if problem.loss.convex and problem.loss.shape != HINGE else 3
    if not isinstance(problem, ClassProblem):
        each = 4e-4 + 1.5e-8 * problem.features.size
        return slowness * each * (1 + problem.dimension / 100)
    cells = problem.n_distinct * problem.shape[1]
    if problem.multinomial:
        return 2e-3 + 6e-8 * cells * problem.n_classes
    return problem.n_classes * slowness * (4e-4 + 1.5e-8 * cells) * (1 + problem.shape[1] / 100)


def refitter(question: Question) -> Refitter:
    """Solves a contaminated problem, starting from the clean fit."""
    clean = question.problem
    if isinstance(clean, RegressionProblem):
        return partial(solve_regression, start=question.fit)
    if isinstance(clean, ClassProblem):
        return partial(class_descent, before=clean, start=question.fit, tolerance=CLOSE)
    assert isinstance(clean, BinaryProblem)
    if not clean.loss.convex:
        return partial(descend, start=question.fit)
    return partial(solve, start=solve(clean, question.fit))
