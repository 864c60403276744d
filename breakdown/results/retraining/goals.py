"""What a search by refits tries to bring down, and how far it must fall to be more than noise."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from breakdown.api_schemas import criteria
from breakdown.api_schemas.problems import refusal
from breakdown.arrays import Floats, Ints
from breakdown.results.brackets import NOTICEABLE_FALL, Harmed, harmed_metrics
from breakdown.results.retraining.procedure import Retrained, Rows
from breakdown.results.retraining.readings import Readings, leads


@dataclass(frozen=True, eq=False)
class Goal:
    slack: Callable[[Retrained], float]
    """Lower is worse for the model."""
    rows: Rows
    classes: Ints
    """The class that each of the `rows` is to lose."""
    weights: Floats
    """Negative where a row is to gain that class instead."""
    is_of_rows: bool = True
    """False if the slack counts no predictions, so that the rows are only a guide."""
    breaks: Callable[[Retrained], bool] = lambda _: False
    noise: float = math.inf
    """The least slack that any seed gives with no bad rows, if training draws at random."""
    is_broken_by_chance: bool = False
    """Whether one of those seeds `breaks` the model."""
    harmed: Harmed | None = None
    """The metric, if the goal is one of a default gate's."""

    def is_reached(self, model: Retrained) -> bool:
        return self.breaks(model) and (
            not self.is_broken_by_chance or self.slack(model) < self.noise
        )

    def beyond(self, model: Retrained) -> "Goal":
        """With that model of the clean rows counted as noise."""
        noise, broken = min(self.noise, self.slack(model)), self.is_broken_by_chance
        return replace(self, noise=noise, is_broken_by_chance=broken or self.breaks(model))


def metric_goal(readings: Readings, name: str, whose: str | None) -> Goal:
    metric = readings.defined_metric(name, whose)
    assert metric is not None
    classes, weights = readings.test.row_labels(), np.zeros(len(readings.clean_predictions))
    classes[metric.counted], weights[metric.counted] = metric.stakes

    def slack(model: Retrained) -> float:
        return metric.sign * readings.metric(name, model, whose)

    return Goal(slack, "test", classes, weights, is_of_rows=metric.reads == "classes")


def _harm_goal(readings: Readings, harmed: Harmed) -> Goal:
    goal = metric_goal(readings, *harmed)
    limit = goal.slack(readings.clean) - NOTICEABLE_FALL + 1e-9
    return replace(goal, breaks=lambda model: goal.slack(model) <= limit, harmed=harmed)


def criterion_goals(readings: Readings) -> Sequence[Goal]:
    """The model is broken once any is reached. With no criterion, they are a gate's `harm`."""
    request, dataset, clean = readings.request, readings.table.dataset, readings.clean
    match criterion := request.criterion:
        case None if getattr(request, "reference_direction", None) is None:
            harmed = harmed_metrics(request, dataset, readings.test.dataset)
            return [_harm_goal(readings, each) for each in harmed]
        case criteria.MetricCriterion():
            goal = metric_goal(readings, criterion.metric, criterion.watched_class(dataset))
        case criteria.PredictionCriterion():
            own = clean.predicted("criterion")
            goal = Goal(partial(_lead, own), "criterion", own, np.ones(1))
        case _:
            _require_coefficients(readings)
            goal = metric_goal(readings, "agreement", None)
            goal = replace(goal, slack=partial(_distance, readings), is_of_rows=False)
    return [replace(goal, breaks=readings.broken)]


def _lead(own: Ints, model: Retrained) -> float:
    return float(leads(model.margins("criterion"), own)[0])


def _distance(readings: Readings, model: Retrained) -> float:
    """From the criterion's limit, on the clean model's side of it."""
    side = (
        -1
        if readings.criterion.type == "angle"
        else np.sign(readings.clean_reading - readings.limit)
    )
    return float(np.nan_to_num(side * (readings.reading(model) - readings.limit), nan=math.inf))


def _require_coefficients(readings: Readings) -> None:
    kind, name = readings.criterion.type, readings.procedure.name
    cure = "Use a `metric` or `prediction` criterion, or none, to ask about a fall of five points."
    if readings.clean.coefficients is None:
        detail = f"The `{kind}` criterion needs coefficients, and {name} has none. {cure}"
        raise refusal("criterion_needs_coefficients", "criterion", detail)
    if kind == "significance" and readings.clean.described().p_values is None:
        detail = f"The `significance` criterion needs a Wald test, and {name} has none. {cure}"
        raise refusal("significance_needs_unpenalised_logistic", "criterion", detail)
