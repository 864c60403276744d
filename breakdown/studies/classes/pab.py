"""One replication of a PAB study: each model, refitted from scratch at each level."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.budget import Budget
from breakdown.model.classes import ClassFit, ClassProblem
from breakdown.model.scaling import Scaling
from breakdown.proof.classes.corruption import ClassCorruption
from breakdown.proof.classes.criteria import ClassCriterion, Turn
from breakdown.proof.classes.question import ClassQuestion
from breakdown.proof.contamination import LabelFlip
from breakdown.solvers.classes import ClassSpec, class_path
from breakdown.studies.classes.guarantee import Barrage
from breakdown.studies.pab import Perturbation, Replicate

_MOST_TEST_ROWS = 20_000


class ClassRows(NamedTuple):
    features: Floats
    labels: Ints
    weights: Floats | None = None


def split_rows(
    labels: Ints, sizes: tuple[int, int] | None, rng: np.random.Generator
) -> tuple[Ints, Ints, Ints]:
    """So many of each class to train and to tune on, and the rest to test on. Without `sizes`, all
    rows train and test. The training rows are in the order of their classes."""
    classes = [rng.permutation(np.flatnonzero(labels == each)) for each in np.unique(labels)]
    if sizes is None:
        return np.concatenate(classes), np.empty(0, int), np.arange(len(labels))
    pieces = [np.split(rows, np.cumsum(sizes)) for rows in classes]
    train, tune, test = (np.concatenate(each) for each in zip(*pieces, strict=True))
    return train, tune, rng.permutation(test)[:_MOST_TEST_ROWS]


def replicate(
    rows: Sequence[ClassRows],
    specs: Sequence[ClassSpec],
    perturbation: Perturbation,
    rng: np.random.Generator,
    criterion_for: Callable[[ClassQuestion], ClassCriterion],
) -> list[list[tuple[float, ...]]]:
    """For each model and level, a `Replicate` and then its weakest pair's code. `rows` are those to
    train, to tune and to test on. All models share the flips, each to any other class."""
    flips = _flips(rows[0].labels, len(specs[0].own_weights), rng)
    trials = [_Trial(rows, spec, perturbation, criterion_for) for spec in specs]
    return [
        [trial.outcome(trial.corruption(level, flips)) for level in perturbation.levels]
        for trial in trials
    ]


def corruptions(
    rows: Sequence[ClassRows],
    spec: ClassSpec,
    perturbation: Perturbation,
    rng: np.random.Generator,
    criterion_for: Callable[[ClassQuestion], ClassCriterion],
) -> tuple[ClassQuestion, list[ClassCorruption]]:
    """The bad rows that `replicate` would use at each level, for another model to be trained on."""
    flips = _flips(rows[0].labels, len(spec.own_weights), rng)
    trial = _Trial(rows, spec, perturbation, criterion_for)
    return trial.question, [trial.corruption(level, flips) for level in perturbation.levels]


def _flips(labels: Ints, n_classes: int, rng: np.random.Generator) -> ClassCorruption:
    order = rng.permutation(len(labels))
    steps = rng.integers(1, n_classes, len(order))
    return ClassCorruption.of(order, (labels[order] + steps) % n_classes)


class _Trial:
    """Every fit is given in the clean training rows' space, in which angles are taken."""

    def __init__(
        self,
        rows: Sequence[ClassRows],
        spec: ClassSpec,
        perturbation: Perturbation,
        criterion_for: Callable[[ClassQuestion], ClassCriterion],
    ) -> None:
        train, self.tune, self.test = rows
        self.perturbation, self.grid = perturbation, spec.shared.grid(len(train.labels))
        moves_rows = perturbation.type == "outlier" or perturbation.contamination != LabelFlip()
        self.spec, self.rescales = spec, moves_rows and spec.shared.standardize is True
        narrowed = not (perturbation.contamination.places or self.rescales)
        space = spec.space(train.features, narrowed)
        problem = spec.problem(space, train.labels)
        unfitted = ClassQuestion(space, problem, ClassFit(np.empty(0)), perturbation.contamination)
        self.tune_vectors, self.test_vectors = (
            unfitted.vectors_at(space.scaling.apply(each.features)) for each in rows[1:]
        )
        problem, fit = self._fit(problem, 1.0)
        self.question = replace(unfitted, problem=problem, fit=fit)
        self.criterion = criterion_for(self.question)

    def _fit(
        self, problem: ClassProblem, growth: float, again: Scaling | None = None
    ) -> tuple[ClassProblem, ClassFit]:
        """`again` is a further scaling of the problem's features, for this fit alone."""
        grid = [growth * strength for strength in self.grid]
        if again is None:
            path = class_path(problem, grid)
        else:
            scaled = class_path(replace(problem, features=again.apply(problem.features)), grid)
            path = [ClassFit(_unscaled(fit.theta, again), fit.converged) for fit in scaled]
        predicted = [(self.tune_vectors @ fit.theta.T).argmax(axis=1) for fit in path]
        weights = 1 if self.tune.weights is None else self.tune.weights
        chosen = int(np.argmin([np.sum((one != self.tune.labels) * weights) for one in predicted]))
        return replace(problem, regularization=grid[chosen]), path[chosen]

    def _balanced_again(self, problem: ClassProblem) -> ClassProblem:
        if self.spec.shared.class_weight != "balanced" or not problem.counts.all():
            return problem
        shared = replace(self.spec.shared, weights=problem.row_shares)
        weights = replace(self.spec, shared=shared).class_weights(problem.labels)
        return replace(problem, class_weights=weights * self.spec.shared.heaviest / shared.heaviest)

    def _scaling_again(self, problem: ClassProblem) -> Scaling | None:
        """Only collinear rows without a penalty are rotated, and no scaling changes their fit."""
        space = self.question.space
        if not self.rescales or space.rotation is not None:
            return None
        rows = space.scaling.undo(problem.features + space.origin)
        own = replace(self.spec.shared, weights=problem.row_shares).scaling(rows)
        return Scaling(
            space.scaling.apply(own.center) - space.origin, own.scale / space.scaling.scale
        )

    def corruption(self, level: float, flips: ClassCorruption) -> ClassCorruption:
        if level == 0 or self.perturbation.type == "label_flip":
            return flips[: int(level)]
        if self.perturbation.type == "adversarial":
            barrage = Barrage(self.question, int(level), Budget("quick"), most_refits=24)
            barrage.attack([self.criterion])
            return barrage.worst_for(self.criterion).corruption
        # Rows of the first class move so many class distances beyond the mean of the rest.
        inputs, first = self.question.space.inputs, self.question.problem.labels == 0
        shift = (1 + level) * (inputs[~first].mean(axis=0) - inputs[first].mean(axis=0))
        rows = np.arange(self.perturbation.count)
        return ClassCorruption(rows, 0 * rows, rows, tuple(inputs[rows] + shift))

    def outcome(self, corruption: ClassCorruption) -> tuple[float, ...]:
        question, clean = self.question, self.question.fit.theta
        problem, fit = question.problem, question.fit
        if len(corruption):
            # C stays as it was when rows are dropped or inserted.
            problem = self._balanced_again(corruption.applied(question))
            growth = question.problem.n_rows / problem.n_rows
            problem, fit = self._fit(problem, growth, self._scaling_again(problem))
        predicted = (self.test_vectors @ fit.theta.T).argmax(axis=1)
        found = Replicate(
            broken=self.criterion.broken(fit.theta),
            test_error=float(np.average(predicted != self.test.labels, weights=self.test.weights)),
            norm=float(np.linalg.norm(fit.theta[:, 1:])),
            angle_degrees=Turn(clean).reading(fit.theta),
            regularization=problem.regularization,
            converged=fit.converged,
        )
        pair = self.criterion.weakest_pair(clean, fit.theta)
        return *found, -1 if pair is None else pair[0] * len(clean) + pair[1]


def _unscaled(theta: Floats, scaling: Scaling) -> Floats:
    coefficients = theta[:, 1:] / scaling.scale
    return np.column_stack([theta[:, 0] - coefficients @ scaling.center, coefficients])
