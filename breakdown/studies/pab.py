"""One replication of a PAB study: each model, refitted from scratch at each level."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.stats import binomtest

from breakdown.arrays import Floats, Ints
from breakdown.errors import MethodError
from breakdown.findings.gap import question_of
from breakdown.model.collinearity import Collinearity
from breakdown.model.predictor import Predictor
from breakdown.model.problem import degrees_of
from breakdown.model.space import Scaling, build_space
from breakdown.model.spec import ClassWeights, ModelSpec
from breakdown.model.turning import cosine_on
from breakdown.proof.changes import Edit, Point
from breakdown.proof.contamination import Contamination, LabelFlip
from breakdown.proof.corruption import Corruption
from breakdown.proof.criteria.angle import Angle
from breakdown.proof.criteria.base import Criterion
from breakdown.proof.criteria.predictions import Metric, Prediction
from breakdown.proof.question import Question
from breakdown.solvers.fitting import Fitted
from breakdown.solvers.multistart import minima_along
from breakdown.studies.pab_attacks import attacks
from breakdown.studies.scenarios import Rows, Split

_Z_95 = 1.959963984540054

CriterionFor = Callable[[Question], Criterion]
"""What broken means, given one model's clean fit."""


@dataclass(frozen=True)
class Perturbation:
    type: Literal["label_flip", "outlier", "adversarial"]
    levels: Sequence[float]
    """Rows, or an outlier's severity."""
    count: int = 1
    contamination: Contamination = field(default_factory=LabelFlip)


class Replicate(NamedTuple):
    broken: bool
    test_error: float
    norm: float
    angle_degrees: float
    regularization: float
    converged: bool


def replicate(
    split: Split,
    specs: Sequence[ModelSpec],
    perturbation: Perturbation,
    rng: np.random.Generator,
    criterion_for: CriterionFor | None = None,
) -> list[list[Replicate]]:
    """For each model, for each level. All share the split and the rows that are flipped."""
    flip_order = rng.permutation(len(split.train.signs))
    trials = [_Trial(split, spec, criterion_for) for spec in specs]
    return [
        [trial.outcome(rows) for rows in trial.contaminated(perturbation, flip_order)]
        for trial in trials
    ]


def corruptions(
    split: Split,
    spec: ModelSpec,
    perturbation: Perturbation,
    rng: np.random.Generator,
    criterion_for: CriterionFor | None,
) -> tuple[Question, list[Corruption]]:
    """The bad rows that `replicate` would use at each level, for another model to be trained on."""
    flip_order, trial = rng.permutation(len(split.train.signs)), _Trial(split, spec, criterion_for)
    attacked, found = trial.attacked(perturbation), []
    for level in perturbation.levels:
        corruption = attacked.get(level, Corruption())
        if level and perturbation.type == "label_flip":
            corruption = corruption.adding(flip_order[: int(level)], Edit.FLIP)
        if level and perturbation.type == "outlier":
            moved = trial.scaling.apply(split.with_outliers(level, perturbation.count))
            for row in np.flatnonzero((moved != trial.train.features).any(axis=1)):
                point = Point(moved[row], np.empty(0), split.train.signs[row])
                corruption = corruption.adding(np.array([row]), point)
        found.append(corruption)
    return trial.question(), found


class _Trial:
    """It holds its rows in the clean training rows' scaling, in which angles are taken."""

    def __init__(self, split: Split, spec: ModelSpec, criterion_for: CriterionFor | None) -> None:
        self.split, self.spec = split, replace(spec, weights=split.train.weights)
        self.scaling = self.spec.scaling(split.train.features)
        self.unit = Scaling.of(split.train.features, False)
        self.collinearity = self._collinearity()
        self.train, self.tune = (
            replace(rows, features=self.scaling.apply(rows.features))
            for rows in (split.train, split.tune)
        )
        # By columns, the many test rows are scaled and scored several times faster.
        self.test_inputs = self.scaling.apply(np.asfortranarray(split.test.features))
        self.test_positive = split.test.signs > 0
        self.class_weights = self.spec.class_weights(self.train.signs)
        self.clean = self._fit(self.train)
        self.reference = self._reference()
        self.criterion = Angle() if criterion_for is None else criterion_for(self.question())

    def question(self) -> Question:
        # The trial's spaces take standardised rows, and a criterion is stated in the table's units.
        space = replace(self.clean.space, rows=self.split.train.features, scaling=self.scaling)
        return question_of(replace(self.clean, space=space), "euclidean")

    def _collinearity(self) -> Collinearity | None:
        """Of the standardised rows. A ridge's fits lie in their span too, so a grid shares it."""
        spec, rows = self.spec, self.split.train.features
        if spec.l1_ratio == 0 and 0 in spec.regularizations:
            spec = replace(spec, regularizations=(0.0,))
        found = spec.collinearity(rows)
        return found and replace(found, units=found.units / self.scaling.scale)

    def _fit(self, rows: Rows) -> Fitted:
        spec, rotatable = self.spec, self.spec.l1_ratio == 0
        class_weights = self._class_weights(rows)
        space = build_space(
            rows.features,
            self._scaling(rows),
            spec.kernel,
            rotatable,
            collinearity=self.collinearity,
            free_intercept=spec.free_intercept,
        )
        problem = replace(spec, weights=None).problem(space, rows.signs, class_weights)
        if rows.weights is not None and spec.weights is not None:
            problem = replace(problem, weights=problem.weights * rows.weights / spec.weights.max())
        # C stays as it was when rows are dropped or inserted.
        growth = len(self.train.signs) / len(rows.signs)
        grid = [growth * strength for strength in spec.grid(len(self.train.signs))]
        path, chosen = minima_along(problem, grid), 0
        if len(grid) > 1:
            tune = space.scaling.apply(self.tune.features)
            thetas = np.array([solution.theta for solution in path])
            scores = thetas[:, :1] + thetas[:, 1:] @ space.embed(tune).T
            wrong = (scores > 0) != (self.tune.signs > 0)
            chosen = int(np.average(wrong, 1, self.tune.weights).argmin())
        tuned = replace(problem, regularization=grid[chosen])
        return Fitted(space, tuned, class_weights, path[chosen])

    def _scaling(self, rows: Rows) -> Scaling:
        """What standardising these rows again adds to the clean scaling."""
        if self.spec.standardize is not True or rows.features is self.train.features:
            return self.unit
        clean = self.scaling
        own = replace(self.spec, weights=rows.weights).scaling(clean.undo(rows.features))
        return Scaling(clean.apply(own.center), own.scale / clean.scale)

    def _class_weights(self, rows: Rows) -> ClassWeights:
        if self.spec.class_weight != "balanced" or not np.ptp(rows.signs):
            return self.class_weights
        balanced = replace(self.spec, weights=rows.weights).balanced(rows.signs)
        return replace(self.spec, class_weight=balanced).class_weights(rows.signs)

    def _reference(self) -> Predictor:
        clean, kernel = self.clean.space.predictor(self.clean.solution.theta), self.spec.kernel
        # γ is the Gaussian kernel's alone.
        bayes = self.split.bayes.get(replace(kernel, gamma=1.0))
        if (
            bayes is None
            or len(clean.landmarks)
            or (kernel.type != "linear" and self.spec.standardize)
        ):
            return clean
        return replace(
            clean, coefficients=bayes * (self.scaling.scale if kernel.type == "linear" else 1)
        )

    def contaminated(self, perturbation: Perturbation, flip_order: Ints) -> Iterator[Rows]:
        attacked = self.attacked(perturbation)
        for level in perturbation.levels:
            if level == 0 or perturbation.type == "adversarial":
                yield self._corrupted(attacked[level]) if level in attacked else self.train
            elif perturbation.type == "outlier":
                features = self.split.with_outliers(level, perturbation.count)
                yield replace(self.train, features=self.scaling.apply(features))
            else:
                signs = self.train.signs.copy()
                signs[flip_order[: int(level)]] *= -1
                yield replace(self.train, signs=signs)

    def attacked(self, perturbation: Perturbation) -> dict[float, Corruption]:
        if perturbation.type != "adversarial":
            return {}
        counts = sorted({int(level) for level in perturbation.levels} - {0})
        found = attacks(self.clean, perturbation.contamination, self.criterion, counts)
        try:
            return dict(zip(counts, found, strict=True))
        except MethodError:
            # A constant fit has no direction to attack, and counts as broken as it is.
            return {}

    def _corrupted(self, corruption: Corruption) -> Rows:
        train = self.train
        weights = None if train.weights is None else corruption.weights(train.weights)
        whole = Rows(corruption.inputs(train.features), corruption.signs(train.signs), weights)
        return whole.at(np.delete(np.arange(len(whole.signs)), corruption.dropped))

    def _broken(self, fitted: Fitted, cosine: float) -> bool:
        if isinstance(self.criterion, Angle):
            return self.criterion.reached(cosine)
        criterion = self.criterion
        if isinstance(criterion, Metric | Prediction) and fitted.space.scaling is not self.unit:
            criterion = replace(criterion, inputs=fitted.space.scaling.apply(criterion.inputs))
        return question_of(fitted, "euclidean").watching(criterion).already_broken

    def outcome(self, rows: Rows) -> Replicate:
        fitted = self.clean if rows is self.train else self._fit(rows)
        solution = fitted.solution
        predictor = fitted.space.predictor(solution.theta)
        cosine = cosine_on(self.train.features, self.reference, predictor)
        rescaled = fitted.space.scaling is not self.unit
        scores = predictor.scores if rescaled else predictor.scores_of_standardized
        wrong = (scores(self.test_inputs) > 0) != self.test_positive
        return Replicate(
            broken=self._broken(fitted, cosine),
            test_error=float(np.average(wrong, weights=self.split.test.weights)),
            norm=math.sqrt(solution.beta @ solution.beta),
            angle_degrees=degrees_of(cosine),
            regularization=fitted.problem.regularization,
            converged=solution.converged,
        )


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """At 95%."""
    low, high = binomtest(successes, trials).proportion_ci(method="wilson")
    return float(low), float(high)


def mean_interval(values: Floats) -> tuple[float, float]:
    """At 95%, within 0 and 1."""
    half = _Z_95 * values.std(ddof=1) / math.sqrt(len(values)) if len(values) > 1 else 0.0
    return max(0.0, float(values.mean() - half)), min(1.0, float(values.mean() + half))
