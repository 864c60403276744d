"""The metrics of the test rows' predictions, and the criterion that one stays above a limit.

A metric is one class here, and one entry in `api_schemas/metrics.py`. The same class measures our
own fits and the user's estimator, and gives proofs their floor and attacks their gradient.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.question import Criterion, Pair, Question, Trained

SUMMED = 1e-11
"""Four rows of weight 0.2 must count as 0.8."""


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """The rows on which metrics are taken. Their classes are numbered as the model sees them."""

    labels: Ints
    weights: Floats
    n_classes: int
    clean_predictions: Ints
    named: Bools | None = None
    """The rows of the class that the request names, if it names one."""
    inputs: Any = None
    """Standardised. None if the model is the user's own, which predicts for itself."""


@dataclass(frozen=True, eq=False)
class Metric(ABC):
    """From 0 to 1, and never lower because one more row gets its right class.

    A row that may be right within a refit's doubt counts as right, so a shown figure errs upwards.
    """

    name: ClassVar[str]
    rows: ScoredRows

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            METRICS[cls.name] = cls
        if "of" in vars(cls) and "floor" not in vars(cls):
            # An inherited floor would be that of another formula.
            cls.floor = Metric.floor  # type: ignore[method-assign]

    @abstractmethod
    def of(self, predicted: Ints) -> float:
        """From the classes that a model gives the `counted` rows."""

    def floor(self, leads: Probes, limits: Limits, wanted: float = 1.0) -> float:
        """Of every model within the limits. By default, nothing is proved."""
        return -math.inf

    @property
    def states_a_floor(self) -> bool:
        return type(self).floor is not Metric.floor

    @property
    def is_defined(self) -> bool:
        """False if the rows lack a class that it needs."""
        return True

    @cached_property
    def counted(self) -> Ints | slice:
        return slice(None)

    @cached_property
    def classes(self) -> Ints:
        """The right class of each counted row."""
        return self.rows.labels[self.counted]

    @cached_property
    def weights(self) -> Floats:
        """Of the counted rows. They add up to 1."""
        weights = self.rows.weights[self.counted]
        return weights / weights.sum()

    def leads(self, question: Question) -> Probes:
        """Each counted row keeps its right class while its lead is positive."""
        whole, inputs = isinstance(self.counted, slice), self.rows.inputs
        return question.leads_at(inputs if whole else inputs[self.counted], self.classes)

    def value(self, question: Question, leads: Probes, model: Trained) -> float:
        """The most that it can be within the model's doubt."""
        return self.of(question.predicted(leads, self.classes, model))

    @property
    def clean(self) -> float:
        return round(self.of(self.rows.clean_predictions[self.counted]), 11)

    def weakest_pair(self, predicted: Ints) -> Pair | None:
        """The class that loses the most weight to one other, and that other."""
        count, before = self.rows.n_classes, self.rows.clean_predictions[self.counted]
        lost, flows = (before == self.classes) & (predicted != before), np.zeros((count, count))
        np.add.at(flows, (before[lost], predicted[lost]), self.weights[lost])
        return divmod(int(flows.round(11).argmax()), count) if lost.any() else None


METRICS: dict[str, type[Metric]] = {}


class ShareRight(Metric):
    """The total weight of the counted rows that get their right class."""

    def of(self, predicted: Ints) -> float:
        return float(self.weights @ (predicted == self.classes))

    def floor(self, leads: Probes, limits: Limits, wanted: float = 1.0) -> float:
        return 1 - limits.most_lost(leads, self.weights, 1 - wanted)


class Accuracy(ShareRight):
    name = "accuracy"


class BalancedAccuracy(ShareRight):
    name = "balanced_accuracy"

    @cached_property
    def _totals(self) -> Floats:
        return np.bincount(self.rows.labels, self.rows.weights, self.rows.n_classes).astype(float)

    @property
    def is_defined(self) -> bool:
        return bool(self._totals.all())

    @cached_property
    def weights(self) -> Floats:
        return self.rows.weights / self._totals[self.rows.labels] / self.rows.n_classes


class Recall(ShareRight):
    name = "recall"

    @property
    def is_defined(self) -> bool:
        return self.rows.named is not None and bool(self.rows.named.any())

    @cached_property
    def counted(self) -> Ints | slice:
        assert self.rows.named is not None
        return np.flatnonzero(self.rows.named)


class Agreement(ShareRight):
    name = "agreement"

    @cached_property
    def classes(self) -> Ints:
        return self.rows.clean_predictions


def falls_short(value: float, limit: float) -> bool:
    return value - limit + SUMMED <= 0


@dataclass(frozen=True, eq=False)
class AtLeast(Criterion):
    """Broken once the metric is below the limit."""

    metric: Metric
    limit: float = 0.0

    def probes(self, question: Question) -> Probes:
        return self.metric.leads(question)

    def slack(self, question: Question, model: Trained) -> float:
        return self.metric.value(question, question.probes, model) - self.limit + SUMMED

    def reading(self, question: Question, model: Trained) -> tuple[float, float]:
        return round(self.metric.value(question, question.probes, model), 11), round(self.limit, 11)

    def holds_within(self, question: Question, limits: Limits) -> bool:
        if not falls_short(0.0, self.limit):
            # Any model will do, but there must be one.
            return bool(limits.least(question.probes[:1])[0] > -np.inf)
        floor = self.metric.floor(question.probes, limits, self.limit - SUMMED)
        # The floor and a refit's value are summed in different orders.
        return not falls_short(floor - SUMMED / 10, self.limit)

    def weakest_pair(self, question: Question, theta: Floats) -> Pair | None:
        model = Trained(question.problem, theta)
        predicted = question.predicted(question.probes, self.metric.classes, model)
        return self.metric.weakest_pair(predicted)

    def gradient(self, question: Question, model: Trained, softness: float) -> Floats:
        """Each row's step becomes a ramp, with tails long enough to reach far rows."""
        steps = question.probes.at(model.theta) / softness
        return question.probes.gradient(self.metric.weights / (1 + steps**2) ** 1.5, model.theta)

    def soft_slack(self, question: Question, model: Trained, softness: float) -> float:
        steps = question.probes.at(model.theta) / softness
        ramps = float(self.metric.weights @ (steps / np.hypot(1, steps)))
        return self.slack(question, model) + ramps / 2
