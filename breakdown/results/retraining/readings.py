"""The figures of a retrained model: its metrics, its turn, and what a criterion watches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from breakdown.api_schemas import criteria
from breakdown.api_schemas.metrics import METRICS, MetricName, metrics_asked, needing_probabilities
from breakdown.api_schemas.problems import refusal
from breakdown.api_schemas.routing import has_wald_test
from breakdown.api_schemas.witnesses import BadRows, Witness
from breakdown.arrays import Bools, Floats, Ints
from breakdown.data.bad_tables import NO_BAD_ROWS, bad_rows_in
from breakdown.data.table import Table
from breakdown.model.classes import pair_angles, pair_at, runners_up
from breakdown.model.predictor import correlation, cosine_between
from breakdown.model.problem import angle_degrees, degrees_of
from breakdown.model.transforms import transformed
from breakdown.proof.criteria.metrics import SUMMED, Metric, ScoredRows, falls_short
from breakdown.proof.criteria.outputs import Graded
from breakdown.results.posing import metric_on, scored_rows
from breakdown.results.retraining.procedure import Procedure, Retrained


@dataclass(frozen=True)
class Replay:
    """Some bad rows, and the model that the procedure makes of them."""

    bad_rows: BadRows
    model: Retrained

    @property
    def size(self) -> int:
        return self.bad_rows.n_units


def leads(scores: Floats, classes: Ints) -> Floats:
    """Each row's score for that class, less the best of the others."""
    if scores.ndim == 1:
        return np.where(classes > 0, scores, -scores)
    rows = np.arange(len(classes))
    return scores[rows, classes] - scores[rows, runners_up(scores, classes)]


def grades_read_by(request: object, table: Table) -> list[Graded]:
    """What its metrics need of a model besides the classes."""
    several, asked = table.dataset.has_several_classes, metrics_asked(request)
    needed: dict[Graded, bool] = {
        "ranking": not several and any(METRICS[name].ranks for name in asked),
        "probabilities": bool(needing_probabilities(request, several)),
    }
    return [kind for kind, is_needed in needed.items() if is_needed]


class Readings:
    """Everything is measured against the procedure's own model of the clean rows.

    The criteria of `proof.criteria` read a θ. A user's estimator has none, so here they read its
    scores, coefficients and tests instead. The metrics are the same classes in both.
    """

    def __init__(self, request: Any, table: Table, test: Table, procedure: Procedure) -> None:
        self.request, self.table, self.test, self.procedure = request, table, test, procedure
        given = getattr(request, "criterion", None)
        self.criterion: criteria.Criterion = given or criteria.AngleCriterion(type="angle")
        threat = getattr(request, "contamination", None) or getattr(request, "perturbation", None)
        self.in_range = bool(getattr(threat, "within", None))
        """Whether new rows keep to the observed range of each of the user's own columns."""

    @cached_property
    def clean(self) -> Retrained:
        return self.procedure.clean

    def replayed(self, bad_rows: BadRows, radius: float | None) -> Replay | None:
        if not bad_rows.size:
            return Replay(bad_rows_in(bad_rows), self.clean)
        possible = self.procedure.possible(bad_rows_in(bad_rows), radius, self.in_range)
        model = None if possible is None else self.procedure.train(possible)
        return None if possible is None or model is None else Replay(possible, model)

    def replayed_each(
        self, sets: Sequence[BadRows], radius: float | None
    ) -> Iterator[Replay | None]:
        """As `replayed`, in order. The procedure may train several at once."""
        possible = [self.procedure.possible(each, radius, self.in_range) for each in sets]
        models = self.procedure.train_each([each for each in possible if each is not None])
        for each in possible:
            model = None if each is None else next(models)
            yield None if each is None or model is None else Replay(each, model)

    @cached_property
    def has_direction(self) -> bool:
        """Whether an angle means anything, as it does not for a tree."""
        clean = self.clean
        return clean.coefficients is not None or clean.described().norm is not None

    @cached_property
    def clean_predictions(self) -> Ints:
        return self.clean.predicted("test")

    @cached_property
    def _scored(self) -> ScoredRows:
        by = getattr(self.request, "by", None) or getattr(self.criterion, "by", None)
        return scored_rows(self.test, self.clean_predictions, partial(self._graded, self.clean), by)

    def _graded(self, model: Retrained, kind: Graded) -> Floats:
        if (found := model.graded(kind, "test")) is None:
            methods = "`decision_function` or " * (kind == "ranking") + "`predict_proba`"
            detail = (
                f"A metric that you ask for needs {methods}, which {self.procedure.name} lacks. "
                "Use a metric of its predictions, or wrap it in CalibratedClassifierCV."
            )
            raise refusal("metric_needs_probabilities", "model", detail)
        return found

    @cached_property
    def _defined(self) -> dict[tuple[str, str | None], Metric | None]:
        return {}

    def defined_metric(self, name: str, whose: str | None) -> Metric | None:
        """None if the test rows lack a class that it needs."""
        if (name, whose) not in self._defined:
            self._defined[name, whose] = metric_on(name, self._scored, self.test, whose)
        return self._defined[name, whose]

    def _metric(self, name: str, whose: str | None) -> Metric:
        metric = self.defined_metric(name, whose)
        assert metric is not None, "A result has only the metrics that are defined."
        return metric

    def metric(self, name: str, model: Retrained, whose: str | None = None) -> float:
        return self.metrics(model, [name], whose)[name]

    def metrics(
        self, model: Retrained, names: Sequence[str], whose: str | None
    ) -> dict[str, float]:
        """On the test rows."""
        metrics = {name: self._metric(name, whose) for name in names}
        outputs = {
            kind: model.predicted("test") if kind == "classes" else self._graded(model, kind)
            for kind in {each.reads for each in metrics.values()}
        }
        return {
            name: round(each.of(outputs[each.reads][each.counted]), 11)
            for name, each in metrics.items()
        }

    def clean_error(self, model: Retrained) -> float:
        wrong = model.predicted("training") != self.table.row_labels()
        return float(np.average(wrong, weights=self.table.row_weights()))

    def beats_majority(self, given: str | dict[str, float] | None) -> bool:
        """By the model's own class weights, so that a balanced model is judged as one."""
        table = self.table
        sides, weights = table.row_labels(), table.row_weights()
        if given == "balanced":
            weights = weights / np.bincount(sides, weights)[sides]
        elif isinstance(given, dict):
            of_class = np.array([given.get(value, 1.0) for value in table.dataset.class_values])
            weights = weights * of_class[table.class_index[table.first_copies()]]
        right = weights @ (self.clean.predicted("training") == sides)
        return bool(right > np.bincount(sides, weights).max() * (1 + 1e-12))

    def angle(self, model: Retrained) -> float:
        given = getattr(self.request, "reference_direction", None)
        if model is self.clean and given is None:
            return 0.0
        if self.table.dataset.has_several_classes and model.coefficients is None:
            # A search has chosen another kind of classifier, so only the scores compare.
            scores = (each.scores("training") for each in (self.clean, model))
            before, after = (np.ravel(each - each.mean(axis=1, keepdims=True)) for each in scores)
            copies = np.repeat(self.table.copy_counts(), self.table.n_classes).astype(float)
            return degrees_of(correlation(before, after, copies))
        if self.table.dataset.has_several_classes:
            return float(pair_angles(*self._directions(model)).max())
        if getattr(self.request, "angle_metric", "euclidean") == "euclidean":
            if model.coefficients is not None and self.clean.coefficients is not None:
                return angle_degrees(*(each[0] for each in self._directions(model)))
            first, second = self.clean.predictor, model.predictor
            if first and second and (cosine := cosine_between(first, second)) is not None:
                return degrees_of(cosine)
        reference = self.clean.scores("training")
        if given is not None:
            rows = self.table.features[self.table.first_copies()]
            reference = transformed(rows, self.clean.transform) @ np.array(given)
        copies = self.table.copy_counts().astype(float)
        return degrees_of(correlation(reference, model.scores("training"), copies))

    def _directions(self, model: Retrained) -> tuple[Floats, Floats]:
        """The reference's coefficients and the model's, in the clean scaling."""
        given = getattr(self.request, "reference_direction", None)
        reference = self.clean.coefficients if given is None else np.array([given])
        assert reference is not None and model.coefficients is not None
        reference, turned = reference * self.clean.scale, model.coefficients * self.clean.scale
        if (others := model.other_coefficients) is None:
            return reference, turned
        return np.hstack([reference, np.zeros_like(others)]), np.hstack([turned, others])

    def reading(self, model: Retrained) -> float:
        """What the criterion watches."""
        dataset = self.table.dataset
        match criterion := self.criterion:
            case criteria.AngleCriterion():
                return self.angle(model)
            case criteria.MetricCriterion():
                whose = criterion.watched_class(dataset)
                return self.metric(criterion.metric, model, whose)
            case criteria.PredictionCriterion():
                scores = model.scores("criterion")
                if scores.ndim > 1:
                    scores = leads(scores, self.clean.predicted("criterion"))
                # The limit is the clean model's cut, so a cut that has moved counts in the score.
                return float(scores[0] - (model.cut - self.clean.cut))
            case criteria.SignificanceCriterion():
                return model.p_value(dataset.feature_names.index(criterion.feature))
            case criteria.SignCriterion():
                place = criterion.place_of_class(dataset)
                columns = [*map(dataset.feature_names.index, criterion.features)]
                # A search may have chosen a kernel this time, which has no coefficients.
                found = model.coefficients
                return np.nan if found is None else float(np.subtract.reduce(found[place, columns]))

    @cached_property
    def clean_reading(self) -> float:
        return self.reading(self.clean)

    @cached_property
    def limit(self) -> float:
        criterion = self.criterion
        if isinstance(criterion, criteria.AngleCriterion):
            return criterion.degrees
        if isinstance(criterion, criteria.SignificanceCriterion):
            return criterion.level
        if isinstance(criterion, criteria.SignCriterion):
            return criterion.value
        if isinstance(criterion, criteria.PredictionCriterion):
            return self.clean.cut
        return round(criterion.limit(self.clean_reading), 11)

    def broken(self, model: Retrained) -> bool:
        match self.criterion:
            case criteria.AngleCriterion():
                return self.reading(model) >= self.limit
            case criteria.MetricCriterion(traits=traits):
                # Both figures are rounded, which may part equal ones by as much again.
                return falls_short(
                    self.reading(model), self.limit - traits.sign * SUMMED, traits.sign
                )
            case criteria.PredictionCriterion():
                return bool(model.predicted("criterion")[0] != self.clean.predicted("criterion")[0])
            case criteria.SignificanceCriterion():
                p_value, level = self.reading(model), self.limit
                return p_value >= level if self.clean_reading < level else p_value < level
            case criteria.SignCriterion():
                sides = np.sign(np.array([self.reading(model), self.clean_reading]) - self.limit)
                return bool(sides.prod() <= 0)

    def weakest_pair(self, model: Retrained, by_predictions: bool) -> list[str] | None:
        """With several classes: the class that loses most to one other, or else the widest turn."""
        classes = self.table.dataset.class_values
        if self.table.n_classes == 2 or model is self.clean or self.criterion.type == "sign":
            return None
        pair = None
        if self.has_direction and model.coefficients is not None:
            pair = pair_at(int(pair_angles(*self._directions(model)).argmax()), len(classes))
        if self.criterion.type == "prediction":
            pair = self.clean.predicted("criterion")[0], model.predicted("criterion")[0]
        elif by_predictions:
            name = (
                "agreement" if getattr(self.criterion, "metric", "") == "agreement" else "accuracy"
            )
            pair = (
                self._metric(name, None).share_right.weakest_pair(model.predicted("test")) or pair
            )
        return None if pair is None else [classes[place] for place in pair]

    def witness(self, replay: Replay, proved: bool = False) -> Witness:
        return Witness(
            **dict(replay.bad_rows),
            fit=replay.model.described(),
            angle_degrees=self.angle(replay.model) if self.has_direction else None,
            clean_error=self.clean_error(replay.model),
            proved=proved,
        )


@dataclass
class Worst:
    """The worst of the replays so far. It keeps few of them, since each holds a model."""

    readings: Readings
    names: list[MetricName]
    whose: str | None
    metrics: dict[str, float] = field(default_factory=dict)
    angle: float = 0.0

    def __post_init__(self) -> None:
        clean = self.readings.clean
        self.most_turned = Replay(NO_BAD_ROWS, clean)
        self.metrics = self._metrics(self.most_turned)
        self.witnesses = dict.fromkeys(self.metrics, self.most_turned)
        self.figures = [(0, self.metrics)]
        """Each replay's count of bad rows, and its metrics."""
        self.changed: Bools = np.zeros(len(self.readings.clean_predictions), bool)
        self.coefficients = self.scores = np.empty(0)
        self.tested: list[Witness] = []
        """Every replay, the clean one first, if the model has Wald tests."""
        self._widen(self.witness)

    @property
    def witness(self) -> Replay:
        return self.witnesses["accuracy"]

    def _metrics(self, replay: Replay) -> dict[str, float]:
        return self.readings.metrics(replay.model, self.names, self.whose)

    def _widen(self, replay: Replay) -> None:
        scores, coefficients = replay.model.scores("test"), replay.model.coefficients
        scores = scores if scores.ndim == 1 else leads(scores, self.readings.clean_predictions)
        self.scores = _range(self.scores, scores)
        if coefficients is not None:
            self.coefficients = _range(self.coefficients, coefficients)
        if has_wald_test(self.readings.request.model, self.readings.table.dataset):
            self.tested.append(self.readings.witness(replay))

    def add(self, replay: Replay) -> None:
        metrics = self._metrics(replay)
        angle = self.readings.angle(replay.model) if self.readings.has_direction else 0.0
        self.figures.append((replay.size, metrics))
        worse = {n: v for n, v in metrics.items() if METRICS[n].is_worse(v, self.metrics[n])}
        self.metrics = self.metrics | worse
        self.witnesses |= dict.fromkeys(worse, replay)
        if angle > self.angle:
            self.angle, self.most_turned = angle, replay
        self.changed |= replay.model.predicted("test") != self.readings.clean_predictions
        self._widen(replay)


def _range(ends: Floats, values: Floats) -> Floats:
    low, high = ends if len(ends) else (values, values)
    return np.array([np.minimum(low, values), np.maximum(high, values)])
