"""From a table and a specification to a fitted model, with λ tuned if there is a grid."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from breakdown.arrays import Floats
from breakdown.budget import Budget
from breakdown.errors import MethodError
from breakdown.multistart import minima_along, minimum
from breakdown.problem import Problem, Solution
from breakdown.separation import is_separated
from breakdown.space import Space, build_space
from breakdown.spec import ClassWeights, ModelSpec

_FOLDS = 5


@dataclass(frozen=True)
class Fitted:
    space: Space
    problem: Problem
    """At the chosen λ."""
    class_weights: ClassWeights
    solution: Solution
    tuning: dict[float, float] | None = None
    """The five-fold error of each λ."""

    def require_direction(self) -> None:
        if self.solution.constant:
            raise MethodError(
                "degenerate_fit",
                "The best fit is the constant classifier (all coefficients zero), which has no "
                "direction to turn from. Lower `regularization`, or set `class_weight` to "
                '"balanced".',
            )


def fit_model(
    rows: Floats, signs: Floats, spec: ModelSpec, budget: Budget, direction: Floats | None = None
) -> Fitted:
    """The space also spans `direction`, given as coefficients in the table's units."""
    space = spec.space(rows, direction)
    class_weights = spec.class_weights(signs)
    problem, tuning = tuned(spec.problem(space, signs, class_weights), spec, budget)
    require_minimiser(problem)
    return Fitted(space, problem, class_weights, minimum(problem, budget), tuning)


def refit_with(
    fitted: Fitted, spec: ModelSpec, rows: Floats, signs: Floats, budget: Budget
) -> Fitted:
    """The fit with more rows, under the same scaling and class weights, and the same λ or C."""
    rows, signs = np.vstack([fitted.space.rows, rows]), np.append(fitted.problem.signs, signs)
    space = build_space(rows, fitted.space.scaling, spec.kernel, spec.l1_ratio == 0)
    problem = spec.problem(space, signs, fitted.class_weights)
    if fitted.tuning:
        problem = replace(problem, regularization=fitted.problem.regularization)
    return Fitted(space, problem, fitted.class_weights, minimum(problem, budget))


def tuned(
    problem: Problem, spec: ModelSpec, budget: Budget
) -> tuple[Problem, dict[float, float] | None]:
    grid = spec.grid(problem.n_rows)
    if len(grid) == 1:
        return problem, None
    budget.progress(0.0, "tuning λ")
    errors = held_out_errors(problem, grid, budget.seed)
    # The grid descends, so the first of the best is the largest λ.
    chosen = grid[int(np.argmin(errors.round(12)))]
    return replace(problem, regularization=chosen), dict(zip(grid, errors.tolist(), strict=True))


def held_out_errors(problem: Problem, grid: Sequence[float], seed: int) -> Floats:
    """Stratified five-fold error for each λ."""
    shuffled = np.random.default_rng(seed).permutation(problem.n_rows)
    by_class = shuffled[np.argsort(problem.signs[shuffled], kind="stable")]
    mistakes = np.zeros(len(grid))
    for fold in range(min(_FOLDS, problem.n_rows)):
        held = by_class[fold::_FOLDS]
        weights = problem.weights * problem.n_rows / (problem.n_rows - len(held))
        weights[held] = 0
        test = problem.restricted(held)
        fits = minima_along(replace(problem, weights=weights), grid)
        mistakes += [test.mistakes(fit.theta).sum() for fit in fits]
    return mistakes / problem.n_rows


def require_minimiser(problem: Problem) -> None:
    unpenalised = problem.regularization == 0 and problem.loss.never_zero
    if unpenalised and is_separated(problem.features, problem.signs):
        raise MethodError(
            "separated_data",
            "A hyperplane separates the classes, so with `regularization` 0 the coefficients "
            "grow without end and no fit exists. Set `regularization` above 0, or submit an "
            "`overlap` job: it names the infinite coefficients and fits hidden logistic "
            "regression, which exists under separation.",
        )
