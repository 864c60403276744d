"""From a table of several classes to a fitted model, with one λ for all of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.budget import Budget
from breakdown.errors import MethodError
from breakdown.model.classes import ClassFit, ClassProblem
from breakdown.model.losses import HINGE, LOSSES
from breakdown.model.problem import Solution
from breakdown.model.space import Space, build_space
from breakdown.model.spec import ModelSpec
from breakdown.overtime import descents_until
from breakdown.proof.classes.enclosure import class_doubt
from breakdown.solvers import best_constant, solve
from breakdown.solvers.fitting import held_out_rows, require_minimiser
from breakdown.solvers.multistart import descend, minima_along, minimum, or_constant
from breakdown.solvers.softmax import CLOSE, ROUGH, solve_softmax


@dataclass(frozen=True)
class ClassSpec:
    shared: ModelSpec
    """Its `class_weight` counts only if it is "balanced"."""
    own_weights: tuple[float, ...]
    """One for each class."""

    def class_weights(self, labels: Ints) -> Floats:
        """Against the rest, the rest weighs 1, as in liblinear, unless the two are balanced."""
        counts = np.bincount(labels, self.shared.weights, len(self.own_weights))
        n, unit = counts.sum(), self.shared.heaviest
        if self.shared.class_weight != "balanced":
            return unit * np.column_stack([np.ones(len(counts)), self.own_weights])
        multinomial = self.shared.loss == LOSSES["logistic"]
        rests = (1 - np.eye(len(counts))) @ counts
        return unit * n / (len(counts) if multinomial else 2) / np.column_stack([rests, counts])

    def space(self, rows: Floats, narrowed: bool = True) -> Space:
        """A `narrowed` one may leave out what the rows do not span."""
        spec = self.shared
        scaling = spec.scaling(rows)
        return build_space(
            spec.within_reach(rows, scaling),
            scaling,
            spec.kernel,
            narrowed and spec.l1_ratio == 0,
            collinearity=spec.collinearity(rows),
            free_intercept=spec.free_intercept,
        )

    def problem(self, space: Space, labels: Ints) -> ClassProblem:
        """At the largest λ of the grid."""
        spec = self.shared
        each = (
            None
            if spec.weights is None
            else spec.weights / (1 if spec.copies is None else spec.copies)
        )
        return ClassProblem(
            space.features,
            labels,
            self.class_weights(labels),
            spec.loss,
            spec.grid(len(labels))[0],
            spec.l1_ratio,
            spec.intercept_scaling,
            None if each is None else each / each.max(),
            spec.copies,
        )


@dataclass(frozen=True)
class ClassFitted:
    space: Space
    problem: ClassProblem
    """At the chosen λ."""
    fit: ClassFit
    tuning: dict[float, float] | None = None
    """The five-fold error of each λ."""
    hurried: bool = False
    """The time limit left `tuning` with fewer folds, or none."""


def fit_classes(
    rows: Floats, labels: Ints, spec: ClassSpec, budget: Budget, narrowed: bool = True
) -> ClassFitted:
    space, grid = spec.space(rows, narrowed), spec.shared.grid(len(rows))
    problem, tuning, hurried = spec.problem(space, labels), None, False
    if len(grid) > 1:
        budget.progress(0.0, "tuning λ")
        tuning, hurried = _tuning(problem, grid, budget)
        # The grid descends, so the first of the best is the largest λ.
        chosen = min(tuning, key=lambda one: round(tuning[one], 12), default=grid[len(grid) // 2])
        spec = replace(spec, shared=replace(spec.shared, regularizations=(chosen,)))
        space = space if chosen else spec.space(rows, narrowed)
        problem = spec.problem(space, labels)
    fit = class_minimum(problem, budget.with_allowance())
    require_class_minimiser(space, problem, fit)
    if problem.multinomial and problem.l1_ratio and spec.shared.free_intercept:
        # Only the intercepts' differences count, and scikit-learn's sum to 0 at the table's origin.
        fit.theta[:, 0] -= np.mean([space.predictor(theta).intercept for theta in fit.theta])
    return ClassFitted(space, problem, fit, tuning, hurried)


def _tuning(
    problem: ClassProblem, grid: Sequence[float], budget: Budget
) -> tuple[dict[float, float], bool]:
    folds, shares, hurried = [], [], True
    with budget.dispensable(), descents_until(budget.deadline, 0):
        for held, mistakes in _folds(problem, grid, budget.seed):
            folds.append(mistakes)
            shares.append(problem.row_shares[held])
        hurried = False
    errors = np.average(np.hstack(folds), 1, np.hstack(shares)).tolist() if folds else []
    return dict(zip(grid, errors, strict=False)), hurried


def require_class_minimiser(space: Space, problem: ClassProblem, fit: ClassFit) -> None:
    if problem.regularization or class_doubt(problem, fit) is not None:
        return
    if problem.multinomial:
        raise MethodError(
            "separated_data",
            "With `regularization` 0 no fit was found to exist: a hyperplane separates some of the "
            "classes, or nearly so, and the coefficients grow without end. Set it above 0.",
        )
    for place in range(problem.n_classes):
        require_minimiser(space, problem.side(place))


def class_minimum(problem: ClassProblem, budget: Budget, *starts: Floats) -> ClassFit:
    """The least objective found. A convex loss takes only the first start, and finds the least."""
    if problem.multinomial:
        return ClassFit(*solve_softmax(problem, starts[0] if starts else None))
    sides = []
    for place in range(problem.n_classes):
        side = problem.side(place)
        found = minimum(side, budget, starts=[side.at(start[place]) for start in starts])
        if side.loss.convex and found.slopes is None:
            found = replace(found, slopes=solve(side, found).slopes)
        sides.append(found)
    return ClassFit.of(sides)


def class_descent(
    problem: ClassProblem, before: ClassProblem, start: ClassFit, tolerance: float = ROUGH
) -> ClassFit:
    """One descent from the fit of the problem `before`. A class whose rows stay keeps its fit."""
    if problem.multinomial:
        return ClassFit(*solve_softmax(problem, start.theta, tolerance))
    touched = np.arange(problem.n_classes)
    if problem.features is before.features:
        changed = problem.labels != before.labels
        touched = np.union1d(problem.labels[changed], before.labels[changed])
    sides: list[Solution] = [*start.sides]
    for place in touched.tolist():
        side = problem.side(place)
        found = descend(side, sides[place])
        sides[place] = found if side.loss.convex else or_constant(found, best_constant(side))
    return ClassFit.of(sides)


def refit_seconds(problem: ClassProblem) -> float:
    """About, from a near start."""
    cells = problem.n_distinct * problem.shape[1]
    if problem.multinomial:
        return 2e-3 + 6e-8 * cells * problem.n_classes
    each = (4e-4 + 1.5e-8 * cells) * (1 + problem.shape[1] / 100)
    return (
        problem.n_classes * each * (1 if problem.loss.convex and problem.loss.shape != HINGE else 3)
    )


def class_path(problem: ClassProblem, grid: Sequence[float]) -> list[ClassFit]:
    """A quick search at each λ, largest first."""
    if not problem.multinomial:
        paths = [minima_along(problem.side(place), grid) for place in range(problem.n_classes)]
        return [ClassFit.of(sides) for sides in zip(*paths, strict=True)]
    fits: list[ClassFit] = []
    for strength in grid:
        start = fits[-1].theta if fits else None
        fits.append(
            ClassFit(*solve_softmax(replace(problem, regularization=strength), start, CLOSE))
        )
    return fits


def held_out_mistakes(problem: ClassProblem, grid: Sequence[float], seed: int) -> Bools:
    """For each λ and row, over five stratified folds."""
    mistakes = np.zeros((len(grid), problem.n_rows), bool)
    for held, wrong in _folds(problem, grid, seed):
        mistakes[:, held] = wrong
    return mistakes


def _folds(problem: ClassProblem, grid: Sequence[float], seed: int) -> Iterator[tuple[Ints, Bools]]:
    for held in held_out_rows(problem.labels, seed):
        features, labels = np.delete(problem.features, held, 0), np.delete(problem.labels, held)
        shares = None if problem.shares is None else np.delete(problem.shares, held)
        fits = class_path(replace(problem, features=features, labels=labels, shares=shares), grid)
        predicted = [(problem.design[held] @ fit.theta.T).argmax(axis=1) for fit in fits]
        yield held, np.array(predicted) != problem.labels[held]
