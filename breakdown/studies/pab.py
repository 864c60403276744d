"""One replication of a PAB study: each model, refitted from scratch at each level."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.stats import binomtest

from breakdown.arrays import Bools, Floats, Ints
from breakdown.attack.campaign import advance, openings
from breakdown.attack.harm import attacks_on
from breakdown.budget import Budget
from breakdown.errors import MethodError
from breakdown.findings.gap import find_gap, question_of
from breakdown.model.classes import pair_angles, pair_at
from breakdown.model.columns import Collinearity, Scaling
from breakdown.model.predictor import ClassPredictor, Predictor, cosine_on
from breakdown.model.problem import classes_of, degrees_of
from breakdown.model.space import build_space
from breakdown.model.spec import ClassWeights, ModelSpec
from breakdown.proof.changes import Edit, Point
from breakdown.proof.contamination import Contamination, LabelFlip
from breakdown.proof.corruption import Corruption
from breakdown.proof.criteria.angle import Angle
from breakdown.proof.criteria.linear import Prediction, Sign
from breakdown.proof.criteria.metrics import NoWorseThan, falls_short
from breakdown.proof.criteria.outputs import output_of
from breakdown.proof.question import Criterion, Pair, Question
from breakdown.solvers.fitting import Fitted
from breakdown.solvers.minima import fits_along
from breakdown.studies.scenarios import Rows, Split

_MOST_REFITS_AT_A_LEVEL = 24
_Z_95 = 1.959963984540054

CriterionFor = Callable[[Question], Criterion]
"""What broken means, given one model's clean fit."""


@dataclass(frozen=True)
class Perturbation:
    type: Literal["label_flip", "outlier", "adversarial"]
    levels: Sequence[float]
    """Rows or groups, or an outlier's severity."""
    count: int = 1
    contamination: Contamination = field(default_factory=LabelFlip)


class Replicate(NamedTuple):
    broken: bool
    test_error: float
    norm: float
    angle_degrees: float
    regularization: float
    converged: bool
    weakest_pair: int = -1
    """Of several classes, j·classes + k; −1 if there is none."""
    failed: bool = False
    """Whether an estimator's training gave no model."""


class Flips(NamedTuple):
    """The rows in the order in which they are flipped, and by how many classes each moves on."""

    rows: Ints
    steps: Ints
    turns: Ints
    """How many rows, or groups, go before each."""

    @classmethod
    def drawn(
        cls, split: Split, n_classes: int, suspects: Contamination, rng: np.random.Generator
    ) -> "Flips":
        rows = rng.permutation(len(split.train.targets))
        steps = rng.integers(1, n_classes, len(rows)) if n_classes > 2 else np.ones_like(rows)
        if suspects.trusted is not None:
            rows, steps = (each[~suspects.trusted[rows]] for each in (rows, steps))
        if suspects.groups is None:
            return cls(rows, steps, np.arange(len(rows)))
        known, groups = np.unique(suspects.groups[rows], return_inverse=True)
        return cls(rows, steps, rng.permutation(len(known))[groups])

    def first(self, count: float) -> tuple[Ints, Ints]:
        """Those rows, and their steps."""
        return self.rows[self.turns < count], self.steps[self.turns < count]


def replicate(
    split: Split,
    specs: Sequence[ModelSpec],
    perturbation: Perturbation,
    rng: np.random.Generator,
    criterion_for: CriterionFor | None = None,
) -> list[list[Replicate]]:
    """For each model, for each level. All share the split and the rows that are flipped."""
    flips = Flips.drawn(split, specs[0].n_classes, perturbation.contamination, rng)
    trials = [_Trial(split, spec, perturbation, criterion_for) for spec in specs]
    return [[trial.outcome(rows) for rows in trial.contaminated(flips)] for trial in trials]


def corruptions(
    split: Split,
    spec: ModelSpec,
    perturbation: Perturbation,
    rng: np.random.Generator,
    criterion_for: CriterionFor | None,
) -> tuple[Question, list[Corruption]]:
    """The bad rows that `replicate` would use at each level, for another model to be trained on."""
    flips = Flips.drawn(split, spec.n_classes, perturbation.contamination, rng)
    trial = _Trial(split, spec, perturbation, criterion_for)
    attacked, found = trial.attacked(), []
    for level in perturbation.levels:
        corruption = attacked.get(level, Corruption())
        if level and perturbation.type == "label_flip":
            rows, steps = flips.first(level)
            corruption = corruption.adding(rows, Edit.FLIP, steps=steps)
        if level and perturbation.type == "outlier":
            moved = trial.scaling.apply(split.with_outliers(level, perturbation.count))
            for row in np.flatnonzero((moved != trial.train.features).any(axis=1)):
                point = Point(moved[row], np.empty(0), int(trial.clean.problem.labels[row]))
                corruption = corruption.adding(np.array([row]), point)
        found.append(corruption)
    return trial.question(), found


class _Trial:
    """It holds its rows in the clean training rows' scaling, in which angles are taken."""

    def __init__(
        self,
        split: Split,
        spec: ModelSpec,
        perturbation: Perturbation,
        criterion_for: CriterionFor | None,
    ) -> None:
        self.perturbation, self.several = perturbation, spec.n_classes > 2
        self.spec = replace(spec, weights=split.train.weights)
        self.unweighted = replace(spec, weights=None)
        self.grid = self.spec.grid(len(split.train.targets))
        # With a transform, a trial only finds an attack, and a procedure is trained on its rows.
        self.transform = transform = self.spec.transform_of(split.train.features)
        if transform is not None:
            parts = {name: getattr(split, name) for name in ("train", "tune", "test")}
            each = {n: replace(r, features=transform.apply(r.features)) for n, r in parts.items()}
            split = replace(split, **each)
        self.split = split
        self.scaling = self.spec.scaling(split.train.features)
        self.unit = Scaling.of(split.train.features, False)
        self.collinearity = self._collinearity()
        self.train, self.tune = (
            replace(rows, features=self.scaling.apply(rows.features))
            for rows in (split.train, split.tune)
        )
        # By columns, the many test rows are scaled and scored several times faster.
        self.test_inputs = self.scaling.apply(np.asfortranarray(split.test.features))
        self.test_labels, self.tune_labels = map(self._labels, (split.test, split.tune))
        self.class_weights = self.spec.class_weights(self.train.targets)
        self.clean = self._fit(self.train)
        self.reference = None if self.several else self._reference()
        self.criterion = Angle() if criterion_for is None else criterion_for(self.question())

    def _labels(self, rows: Rows) -> Ints | Bools:
        return rows.targets.astype(np.int64) if self.several else rows.targets > 0

    def _predicted(self, scores: Floats) -> Ints | Bools:
        """As `_labels`. With several classes, those are the scores' second axis."""
        return scores.argmax(axis=1) if self.several else scores > self.spec.cut

    def question(self) -> Question:
        # The trial's spaces take standardised rows, and a criterion is stated in the table's units.
        space = replace(self.clean.space, rows=self.split.train.features, scaling=self.scaling)
        space = replace(space, transform=self.transform)
        return self._question_of(replace(self.clean, space=space))

    def _question_of(self, fitted: Fitted) -> Question:
        weights = self.train.weights
        return question_of(fitted).with_mean_weight(1.0 if weights is None else weights.mean())

    def _collinearity(self) -> Collinearity | None:
        """Of the standardised rows. A ridge's fits lie in their span too, so a grid shares it."""
        spec, rows = self.spec, self.split.train.features
        if spec.l1_ratio == 0 and 0 in spec.regularizations:
            spec = replace(spec, regularizations=(0.0,))
        found = spec.collinearity(rows)
        return found and replace(found, units=found.units / self.scaling.scale)

    def _fit(self, rows: Rows) -> Fitted:
        spec, whole = self.spec, self.several and self.perturbation.contamination.places
        rotatable = spec.l1_ratio == 0 and not whole
        class_weights = self._class_weights(rows)
        space = build_space(
            rows.features,
            self._scaling(rows),
            spec.kernel,
            rotatable,
            collinearity=self.collinearity,
            free_intercept=spec.free_intercept,
        )
        problem = self.unweighted.problem(space, rows.targets, class_weights)
        if rows.weights is not None and spec.weights is not None:
            problem = problem.with_shares(rows.weights / spec.weights.max())
        # C stays as it was when rows are dropped or inserted.
        growth = len(self.train.targets) / len(rows.targets)
        grid = [growth * strength for strength in self.grid]
        path, chosen = fits_along(problem, grid), 0
        if len(grid) > 1:
            tune = space.embed(space.scaling.apply(self.tune.features))
            thetas = np.array([fit.theta for fit in path])
            # λ × classes × rows, with no axis of classes if there are two.
            scores = thetas[..., :1] + thetas[..., 1:] @ tune.T
            wrong, weights = self._predicted(scores) != self.tune_labels, self.tune.weights
            errors = wrong.sum(axis=1) if weights is None else np.average(wrong, 1, weights)
            chosen = int(errors.argmin())
        tuned = problem.changed(regularization=grid[chosen])
        return Fitted(space, tuned, class_weights, path[chosen])

    def _scaling(self, rows: Rows) -> Scaling:
        """What standardising these rows again adds to the clean scaling."""
        if self.spec.standardize is not True or rows.features is self.train.features:
            return self.unit
        clean = self.scaling
        own = replace(self.spec, weights=rows.weights).scaling(clean.undo(rows.features))
        return Scaling(clean.apply(own.center), own.scale / clean.scale)

    def _class_weights(self, rows: Rows) -> ClassWeights:
        spec = self.spec
        if spec.class_weight != "balanced" or len(np.unique(rows.targets)) < spec.n_classes:
            return self.class_weights
        again = replace(spec, weights=rows.weights)
        # A row's share is still of the heaviest clean row.
        weights = np.multiply(again.class_weights(rows.targets), spec.heaviest / again.heaviest)
        return weights if self.several else tuple(weights.tolist())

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

    def contaminated(self, flips: Flips) -> Iterator[Rows]:
        perturbation, attacked = self.perturbation, self.attacked()
        for level in perturbation.levels:
            if level == 0 or perturbation.type == "adversarial":
                yield self._corrupted(attacked[level]) if level in attacked else self.train
            elif perturbation.type == "outlier":
                features = self.split.with_outliers(level, perturbation.count)
                yield Rows(self.scaling.apply(features), self.train.targets, self.train.weights)
            else:
                labels, (rows, steps) = self.clean.problem.labels.copy(), flips.first(level)
                labels[rows] = (labels[rows] + steps) % self.spec.n_classes
                yield Rows(self.train.features, self._targets(labels), self.train.weights)

    def _targets(self, labels: Ints) -> Floats:
        return (labels if self.several else 2 * labels - 1).astype(float)

    def attacked(self) -> dict[float, Corruption]:
        if self.perturbation.type != "adversarial":
            return {}
        counts = sorted({int(level) for level in self.perturbation.levels} - {0})
        try:
            return dict(zip(counts, self._attacks(counts), strict=True))
        except MethodError:
            # A constant fit has no direction to attack, and counts as broken as it is.
            return {}

    def _attacks(self, counts: Sequence[int]) -> Iterator[Corruption]:
        """For each of the rising counts, at most so many rows, aimed at the criterion."""
        budget, contamination = Budget("quick"), self.perturbation.contamination
        if self.criterion.is_right_angle and not self.several:
            gap = find_gap(self.clean, "euclidean", budget).under(contamination)
            campaign, position = next(openings(gap, budget))
            for count in counts:
                position = advance(campaign, position, count, rounds=4)
                yield position.corruption
            return
        question = replace(self.question(), contamination=contamination)
        for count in counts:
            attacks = attacks_on(
                question.watching(self.criterion), count, budget, _MOST_REFITS_AT_A_LEVEL
            )
            attacks.attack([self.criterion])
            yield attacks.strongest().corruption

    def _corrupted(self, corruption: Corruption) -> Rows:
        train = self.train
        weights = None if train.weights is None else corruption.weights(train.weights)
        whole = Rows(
            corruption.inputs(train.features),
            self._targets(corruption.labels(self.clean.problem)),
            weights,
        )
        return whole.at(np.delete(np.arange(len(whole.targets)), corruption.dropped))

    def _turn(self, fitted: Fitted, predictor: Predictor | ClassPredictor) -> tuple[float, Pair]:
        """In degrees, and the pair of classes that has turned most."""
        space, fit = fitted.space, fitted.solution
        if self.reference is not None and isinstance(predictor, Predictor):
            return degrees_of(cosine_on(self.train.features, self.reference, predictor)), (0, 1)
        clean = self.clean.space.coefficients(self.clean.solution.beta)
        angles = pair_angles(clean, space.coefficients(fit.beta) / space.scaling.scale)
        return float(angles.max()), pair_at(int(angles.argmax()), len(clean))

    def _judged(
        self, fitted: Fitted, score: Callable[[Floats], Floats], turn: tuple[float, Pair]
    ) -> tuple[bool, Pair | None]:
        """Whether the model is broken, and where. It need not share the clean fit's space."""
        criterion, cut = self.criterion, self.spec.cut
        if isinstance(criterion, Angle):
            return turn[0] >= criterion.degrees, turn[1]
        if isinstance(criterion, NoWorseThan):
            metric, share = criterion.metric, criterion.metric.share_right
            scores = score(metric.rows.inputs[metric.counted])
            value = metric.of(output_of(metric.reads, scores, cut))
            pair = share.weakest_pair(classes_of(scores)) if self.several else None
            return falls_short(value, criterion.limit, metric.sign), pair
        if isinstance(criterion, Prediction):
            winner = int(classes_of(score(criterion.inputs[None]), cut)[0])
            return winner != criterion.label, (criterion.label, winner)
        if isinstance(criterion, Sign):
            # It is stated in the table's units, and the trial's spaces take standardised rows.
            own = fitted.space.scaling
            scaling = Scaling(self.scaling.undo(own.center), own.scale * self.scaling.scale)
            fitted = replace(fitted, space=replace(fitted.space, scaling=scaling))
        return self._question_of(fitted).watching(criterion).already_broken, None

    def outcome(self, rows: Rows) -> Replicate:
        asked = self.perturbation.contamination
        if (asked.trusted is not None or asked.groups is not None) and not np.ptp(rows.targets):
            # The suspects may be a whole class, and no model comes of the one that is left.
            clean = self.outcome(self.train)
            return Replicate(True, 1.0, clean.norm, 90.0, clean.regularization, True, failed=True)
        fitted = self.clean if rows is self.train else self._fit(rows)
        space, theta = fitted.space, fitted.solution.theta
        predictor = fitted.predictor() if self.several else space.predictor(theta)
        rescaled, weights = space.scaling is not self.unit, self.split.test.weights
        scores = predictor.scores if rescaled else predictor.scores_of_standardized
        turn = self._turn(fitted, predictor)
        wrong = self._predicted(scores(self.test_inputs)) != self.test_labels
        broken, pair = self._judged(fitted, scores, turn)
        return Replicate(
            broken=broken,
            test_error=_share(wrong, weights),
            norm=float(np.linalg.norm(fitted.solution.beta)),
            angle_degrees=turn[0],
            regularization=fitted.problem.regularization,
            converged=fitted.solution.converged,
            weakest_pair=pair[0] * self.spec.n_classes + pair[1] if pair and self.several else -1,
        )


def _share(rows: Bools, weights: Floats | None) -> float:
    """Counting is much faster than a mean."""
    if weights is None:
        return int(np.count_nonzero(rows)) / len(rows)
    return float(np.average(rows, weights=weights))


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """At 95%."""
    low, high = binomtest(successes, trials).proportion_ci(method="wilson")
    return float(low), float(high)


def mean_interval(values: Floats) -> tuple[float, float]:
    """At 95%, within 0 and 1."""
    half = _Z_95 * values.std(ddof=1) / math.sqrt(len(values)) if len(values) > 1 else 0.0
    return max(0.0, float(values.mean() - half)), min(1.0, float(values.mean() + half))
