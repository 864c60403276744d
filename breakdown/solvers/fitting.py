"""From a table and a specification to a fitted model, with λ tuned if there is a grid."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from breakdown.arrays import Bools, Floats, Ints
from breakdown.budget import Budget
from breakdown.errors import MethodError
from breakdown.model.classes import ClassProblem
from breakdown.model.losses import LOSSES
from breakdown.model.predictor import ClassPredictor, Predictor
from breakdown.model.problem import BinaryProblem, Solution, TrainingProblem, classes_of, mirrored
from breakdown.model.space import Space
from breakdown.model.sparse import sparse_problem
from breakdown.model.spec import ClassWeights, ModelSpec
from breakdown.overtime import ALLOWANCE_SECONDS, OutOfTime, descents_until
from breakdown.proof.classes.enclosure import class_doubt
from breakdown.proof.enclosure import proved_doubt
from breakdown.separation import is_separated
from breakdown.solvers.minima import best_fit, fits_along
from breakdown.solvers.multistart import minimum

FOLDS = 5
_VALUES_IN_A_HURRY = 7
_EXTREME = 1e100


@dataclass(frozen=True)
class Fitted:
    space: Space
    problem: TrainingProblem
    """At the chosen λ."""
    class_weights: ClassWeights
    solution: Solution
    tuning: dict[float, float] | None = None
    """The five-fold error of each λ."""
    hurried: bool = False
    """The time limit left `tuning` with fewer folds, and perhaps fewer values."""
    weights: Floats | None = None
    """As in `ModelSpec`."""

    @property
    def binary(self) -> BinaryProblem:
        """For the jobs that take two classes only."""
        assert isinstance(self.problem, BinaryProblem)
        return self.problem

    def predictor(self) -> Predictor | ClassPredictor:
        theta, logistic = self.solution.theta, self.problem.loss == LOSSES["logistic"]
        each = tuple(self.space.predictor(row, logistic) for row in np.atleast_2d(theta))
        if theta.ndim > 1:
            return ClassPredictor(each)
        return replace(each[0], cut=self.problem.cut, probit=self.problem.loss == LOSSES["probit"])

    def require_direction(self) -> None:
        if self.solution.constant:
            raise MethodError(
                "degenerate_fit",
                "The best fit is the constant classifier (all coefficients zero), which has no "
                "direction to turn from. Lower `regularization`, or set `class_weight` to "
                '"balanced".',
            )


def fit_model(
    rows: Floats,
    targets: Floats,
    spec: ModelSpec,
    budget: Budget,
    direction: Floats | None = None,
    *,
    whole: bool = False,
    unfinished: bool = False,
) -> Fitted:
    """`direction` and `whole` are as in `ModelSpec.space`.

    `unfinished` accepts where the time limit stops the descent, which nothing may be proved of.
    """
    class_weights = spec.class_weights(targets)

    def posed(spec: ModelSpec) -> tuple[Space, TrainingProblem]:
        if issparse(rows):
            return sparse_problem(rows, targets, spec, class_weights)
        space = spec.space(rows, direction, whole=whole)
        return space, spec.problem(space, targets, class_weights)

    space, problem = posed(spec)
    problem, tuning, hurried = tuned(problem, spec, budget)
    if tuning is not None and problem.regularization == 0:
        space, problem = posed(replace(spec, regularizations=(0.0,)))
    try:
        fit = _existing_minimum(space, problem, budget.with_allowance())
    except OutOfTime as stop:
        # One class's descent against the rest leaves no model of the others.
        if not (unfinished and budget.expired() and stop.theta.shape == problem.shape):
            raise
        fit = replace(problem.at(stop.theta), converged=False)
    return Fitted(space, problem, class_weights, fit, tuning, hurried, spec.weights)


def _existing_minimum(space: Space, problem: TrainingProblem, budget: Budget) -> Solution:
    if isinstance(problem, ClassProblem):
        return _existing_class_minimum(space, problem, budget)
    assert isinstance(problem, BinaryProblem)
    # Enclosing the fit shows that it exists, far sooner than exact arithmetic does.
    fit = minimum(problem, budget) if problem.loss.convex else None
    if problem.regularization == 0 and (fit is None or proved_doubt(problem, fit) is None):
        require_minimiser(space, problem)
    return fit or minimum(problem, budget)


def _existing_class_minimum(space: Space, problem: ClassProblem, budget: Budget) -> Solution:
    fit = best_fit(problem, budget)
    if not problem.regularization and class_doubt(problem, fit) is None:
        if problem.multinomial:
            raise MethodError(
                "separated_data",
                "With `regularization` 0 no fit was found to exist: a hyperplane separates some of "
                "the classes, or nearly so, and the coefficients grow without end. Set it above 0.",
            )
        for side in problem.sides():
            require_minimiser(space, side)
    if problem.multinomial and problem.l1_ratio and problem.free_intercept:
        # Only the intercepts' differences count, and scikit-learn's sum to 0 at the table's origin.
        fit.theta[:, 0] -= np.mean([space.predictor(theta).intercept for theta in fit.theta])
    return fit


def tuned(
    problem: TrainingProblem, spec: ModelSpec, budget: Budget
) -> tuple[TrainingProblem, dict[float, float] | None, bool]:
    grid = spec.grid(problem.n_rows)
    if len(grid) == 1:
        return problem, None, False
    budget.progress(0.0, "tuning λ")
    folds, hurried = [], True
    with budget.dispensable(), descents_until(budget.deadline, 0):
        for fold in _mistakes(problem, grid, budget.seed):
            folds.append(fold)
        hurried = False
    if folds:
        errors = dict(zip(grid, _errors(folds, spec.weights).tolist(), strict=True))
    else:
        errors = _errors_in_a_hurry(problem, grid, spec.weights, budget)
    # The grid descends, so the first of the best is the largest λ.
    middle = grid[len(grid) // 2]
    chosen = min(errors, key=lambda strength: round(errors[strength], 12), default=middle)
    return problem.changed(regularization=chosen), errors, hurried


def _errors(folds: Sequence[tuple[Ints, Bools]], weights: Floats | None) -> Floats:
    held, mistakes = map(np.hstack, zip(*folds, strict=True))
    return np.average(mistakes, 1, None if weights is None else weights[held])


def _errors_in_a_hurry(
    problem: TrainingProblem, grid: Sequence[float], weights: Floats | None, budget: Budget
) -> dict[float, float]:
    """On one fold, for a few values, from the middle of the grid outwards."""
    errors, middle, step = {}, len(grid) // 2, len(grid) // _VALUES_IN_A_HURRY + 1
    places = sorted(range(middle % step, len(grid), step), key=lambda at: abs(at - middle))
    with budget.dispensable(), descents_until(time.monotonic() + ALLOWANCE_SECONDS / 2, 0):
        for strength in (grid[at] for at in places):
            fold = next(_mistakes(problem, [strength], budget.seed))
            errors[strength] = float(_errors([fold], weights)[0])
    return dict(sorted(errors.items(), reverse=True))


def held_out_errors(
    problem: TrainingProblem, grid: Sequence[float], seed: int, weights: Floats | None = None
) -> Floats:
    return _errors([*_mistakes(problem, grid, seed)], weights)


def held_out_scores(problem: TrainingProblem, grid: Sequence[float], seed: int) -> Floats:
    """For each λ and row, and for each of several classes, over five stratified folds."""
    held, scores = zip(*_folds(problem, grid, seed), strict=True)
    return np.concatenate(scores, axis=1)[:, np.argsort(np.concatenate(held))]


def held_out_rows(classes: NDArray[Any], seed: int) -> list[Ints]:
    """Of each of five folds, with the classes spread evenly over them."""
    shuffled = np.random.default_rng(seed).permutation(len(classes))
    by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
    return [by_class[fold::FOLDS] for fold in range(min(FOLDS, len(classes)))]


def _folds(
    problem: TrainingProblem, grid: Sequence[float], seed: int
) -> Iterator[tuple[Ints, Floats]]:
    for held in held_out_rows(problem.labels, seed):
        thetas, rows = (
            (fit.theta for fit in fits_along(problem.without(held), grid)),
            problem.features[held],
        )
        yield held, np.array([theta[..., 0] + rows @ theta[..., 1:].T for theta in thetas])


def _mistakes(
    problem: TrainingProblem, grid: Sequence[float], seed: int
) -> Iterator[tuple[Ints, Bools]]:
    for held, scores in _folds(problem, grid, seed):
        predicted = [classes_of(each, problem.cut) for each in scores]
        yield held, np.array(predicted) != problem.labels[held]


def separated_in(space: Space, rows: Floats, signs: Floats, has_intercept: bool = True) -> bool:
    """For rows in the table's units: scaling and rotating would round their ties away."""
    if not has_intercept:
        rows, signs = mirrored(rows - space.scaling.center), mirrored(signs)
    return is_separated(exact_columns(space, rows), signs)


def exact_columns(space: Space, rows: Floats) -> Floats:
    """The independent ones, as written unless they are too large or small for exact arithmetic."""
    columns = slice(None) if space.collinearity is None else space.collinearity.independent
    scale = space.scaling.scale[columns]
    extreme = (scale < 1 / _EXTREME) | (scale > _EXTREME)
    return rows[:, columns] / np.where(extreme, scale, 1.0)


def require_minimiser(space: Space, problem: BinaryProblem) -> None:
    unpenalised = problem.regularization == 0 and problem.loss.never_zero
    if unpenalised and separated_in(space, space.rows, problem.signs, problem.has_intercept):
        raise MethodError(
            "separated_data",
            "A hyperplane separates the classes, so with `regularization` 0 the coefficients "
            "grow without end and no fit exists. Set `regularization` above 0, or submit an "
            "`overlap` job: it names the infinite coefficients and fits hidden logistic "
            "regression, which exists under separation.",
        )
