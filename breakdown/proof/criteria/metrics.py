"""What a metric of the test rows is, the shares that are right, and the criterion on any metric.

A metric is one class, here or in `proof/metrics/`, and one entry in `api_schemas/metrics.py`.
The same class measures our own fits and the user's estimator, and gives proofs their bound and
attacks their gradient. Every figure is in the metric's own units.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.proof.criteria.outputs import Graded, Output
from breakdown.proof.limits import Doubt, Limits, Probes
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
    named_as: int | None = None
    """The model's number for the named class, which the others of "the rest" share."""
    groups: Ints | None = None
    """Those that the request compares, numbered from 0 with no gaps."""
    clean_output: Callable[[Graded], Any] | None = None


@dataclass(frozen=True, eq=False)
class Metric(ABC):
    name: ClassVar[str]
    sign: ClassVar[int] = 1
    """Times this, a higher figure is a better one."""
    rows: ScoredRows

    def __init_subclass__(cls) -> None:
        if "of" in vars(cls) and "bound" not in vars(cls):
            # An inherited bound would be that of another formula.
            cls.bound = Metric.bound  # type: ignore[method-assign]

    @property
    def reads(self) -> Output:
        return "classes"

    @abstractmethod
    def of(self, output: Any) -> float:
        """From what a model gives the `counted` rows."""

    @abstractmethod
    def probes(self, question: Question) -> Probes:
        """One for each counted row."""

    @abstractmethod
    def value(self, question: Question, probes: Probes, model: Trained) -> float:
        """The best that it can be within the model's doubt, so that no witness is overstated."""

    def bound(
        self, question: Question, probes: Probes, limits: Limits, wanted: float | None = None
    ) -> float:
        """No model within the limits is worse. By default, nothing is proved.

        `wanted` is a figure that would satisfy the caller.
        """
        return self.worst_possible

    @abstractmethod
    def smoothed(self, probes: Probes, theta: Floats, softness: float) -> tuple[float, Floats]:
        """For attacks: a smooth figure that falls as the metric worsens, and its slope in each row.

        A row has one slope, in its probe, or one in each class's score.
        """

    def other_slopes(self, probes: Probes, theta: Floats, softness: float) -> Iterator[Floats]:
        """For attacks: ways to worsen it that its own slopes would never start on."""
        return iter(())

    @property
    def stakes(self) -> tuple[Ints, Floats]:
        """For a search by refits: a class for each counted row, and the harm of its losing that."""
        return self.rows.labels, self.weights

    @property
    def worst_possible(self) -> float:
        return 0.0

    @property
    def states_a_bound(self) -> bool:
        return type(self).bound is not Metric.bound

    @property
    def is_defined(self) -> bool:
        """False if the rows lack a class or a second group that it needs."""
        return True

    @cached_property
    def counted(self) -> Ints | slice:
        return slice(None)

    @cached_property
    def weights(self) -> Floats:
        """Of the counted rows. They add up to 1."""
        weights = self.rows.weights[self.counted]
        return weights / weights.sum()

    @cached_property
    def clean(self) -> float:
        rows, reads = self.rows, self.reads
        if reads == "classes":
            return round(self.of(rows.clean_predictions[self.counted]), 11)
        assert rows.clean_output is not None
        return round(self.of(rows.clean_output(reads)[self.counted]), 11)

    @property
    def share_right(self) -> "ShareRight":
        """The metric whose lost rows say which classes give way."""
        return Accuracy(self.rows)

    def reaches(self, value: float, wanted: float | None) -> bool:
        return wanted is not None and self.sign * (value - wanted) >= SUMMED / 10


def ramps(values: Floats, softness: float) -> tuple[Floats, Floats]:
    """Each step at 0 as a ramp from −1 to 1, with tails that reach far rows, and its slope."""
    steps = values / softness
    return steps / np.hypot(1, steps), (1 + steps**2) ** -1.5


def gradient_of(slopes: Floats, probes: Probes, theta: Floats) -> Floats:
    """In θ, from the slopes of `Metric.smoothed`."""
    return probes.gradient(slopes, theta) if slopes.ndim == 1 else slopes.T @ probes.vectors


class ShareRight(Metric):
    """The total weight of the counted rows that get their right class."""

    @cached_property
    def classes(self) -> Ints:
        """The right class of each counted row."""
        return self.rows.labels[self.counted]

    def of(self, output: Ints) -> float:
        return float(self.weights @ (output == self.classes))

    def probes(self, question: Question) -> Probes:
        """Each counted row keeps its right class while its lead is positive."""
        whole, inputs = isinstance(self.counted, slice), self.rows.inputs
        return question.leads_at(inputs if whole else inputs[self.counted], self.classes)

    def predicted(self, question: Question, leads: Probes, model: Trained) -> Ints:
        """A row counts as wrong only if it is so throughout the model's doubt."""
        if model.doubt == Doubt():
            return question.predicted(leads, self.classes, model)
        near, predicted = np.flatnonzero(leads.at(model.theta) <= 0), self.classes.copy()
        predicted[near] = question.predicted(leads[near], predicted[near], model)
        return predicted

    def value(self, question: Question, probes: Probes, model: Trained) -> float:
        return self.of(self.predicted(question, probes, model))

    def bound(
        self, question: Question, probes: Probes, limits: Limits, wanted: float | None = None
    ) -> float:
        return 1 - limits.most_lost(probes, self.weights, 0.0 if wanted is None else 1 - wanted)

    def smoothed(self, probes: Probes, theta: Floats, softness: float) -> tuple[float, Floats]:
        heights, slopes = ramps(probes.at(theta), softness)
        return float(self.weights @ heights) / 2, self.weights * slopes

    @property
    def stakes(self) -> tuple[Ints, Floats]:
        return self.classes, self.weights

    @property
    def share_right(self) -> "ShareRight":
        return self

    def weakest_pair(self, predicted: Ints) -> Pair | None:
        """The class that loses the most weight to one other, and that other."""
        count, before = self.rows.n_classes, self.rows.clean_predictions[self.counted]
        lost, flows = (before == self.classes) & (predicted != before), np.zeros((count, count))
        np.add.at(flows, (before[lost], predicted[lost]), self.weights[lost])
        return divmod(int(flows.round(11).argmax()), count) if lost.any() else None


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


def falls_short(value: float, limit: float, sign: int = 1) -> bool:
    return sign * (value - limit) + SUMMED <= 0


@dataclass(frozen=True, eq=False)
class NoWorseThan(Criterion):
    """Broken once the metric is worse than the limit."""

    metric: Metric
    given: float | None = None
    """Without one it is never broken, and only gives attacks their aim."""

    @property
    def limit(self) -> float:
        return self.metric.worst_possible if self.given is None else self.given

    def probes(self, question: Question) -> Probes:
        return self.metric.probes(question)

    def slack(self, question: Question, model: Trained) -> float:
        value = self.metric.value(question, question.probes, model)
        return self.metric.sign * (value - self.limit) + SUMMED

    def reading(self, question: Question, model: Trained) -> tuple[float, float]:
        return round(self.metric.value(question, question.probes, model), 11), round(self.limit, 11)

    def holds_within(self, question: Question, limits: Limits) -> bool:
        metric, sign = self.metric, self.metric.sign
        if not falls_short(metric.worst_possible, self.limit, sign):
            # Any model will do, but there must be one.
            return bool(limits.least(question.probes[:1])[0] > -np.inf)
        wanted = self.limit - sign * SUMMED
        # The bound and a refit's value are summed in different orders, which `reaches` allows for.
        return metric.reaches(metric.bound(question, question.probes, limits, wanted), wanted)

    def weakest_pair(self, question: Question, theta: Floats) -> Pair | None:
        share, model = self.metric.share_right, Trained(question.problem, theta)
        return share.weakest_pair(question.predicted(share.probes(question), share.classes, model))

    def gradient(self, question: Question, model: Trained, softness: float) -> Floats:
        slopes = self.metric.smoothed(question.probes, model.theta, softness)[1]
        return gradient_of(slopes, question.probes, model.theta)

    def other_gradients(self, question: Question, softness: float) -> list[Floats]:
        """At the clean fit."""
        probes, theta = question.probes, question.fit.theta
        others = self.metric.other_slopes(probes, theta, softness)
        return [gradient_of(slopes, probes, theta) for slopes in others]

    def soft_slack(self, question: Question, model: Trained, softness: float) -> float:
        smooth = self.metric.smoothed(question.probes, model.theta, softness)[0]
        return self.slack(question, model) + smooth
