"""From a request to the fit, the question that it poses, and its criterion."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from breakdown.api_schemas import criteria as asked
from breakdown.api_schemas.models import Model
from breakdown.budget import Budget
from breakdown.data.table import Table
from breakdown.errors import MethodError
from breakdown.model.classes import pair_at, pair_normals
from breakdown.proof.classes.criteria import ClassCriterion, Kept, OneKept, Turn
from breakdown.proof.classes.question import ClassQuestion
from breakdown.results import posing
from breakdown.results.contaminations import contamination_of
from breakdown.results.models import spec_of
from breakdown.results.posing import Request
from breakdown.solvers.classes import ClassFitted, ClassSpec, fit_classes
from breakdown.wording import quoted


def class_spec(model: Model, n_features: int, classes: Sequence[str]) -> ClassSpec:
    weights = model.class_weight if isinstance(model.class_weight, dict) else {}
    own = tuple(weights.get(value, 1.0) for value in classes)
    return ClassSpec(spec_of(model, n_features, None), own)


def class_spec_on(model: Model, table: Table) -> ClassSpec:
    spec = class_spec(model, table.features.shape[1], table.dataset.class_values)
    return replace(spec, shared=replace(spec.shared, weights=table.weights, copies=table.copies))


def fit_asked(request: Request, table: Table, budget: Budget) -> ClassFitted:
    assert request.contamination is not None
    spec, places = (
        class_spec_on(request.model, table),
        contamination_of(request.contamination).places,
    )
    return fit_classes(
        table.features, table.class_index.astype(int), spec, budget, narrowed=not places
    )


def pose(request: Request, fitted: ClassFitted) -> ClassQuestion:
    assert request.contamination is not None
    contamination = contamination_of(request.contamination)
    return ClassQuestion(fitted.space, fitted.problem, fitted.fit, contamination)


def on_levels(question: ClassQuestion, table: Table, is_gate: bool = False) -> ClassQuestion:
    kept = posing.on_levels(question.geometry, table, is_gate)
    return replace(question, levels=kept.levels, contamination=kept.contamination)


def criterion_of(
    criterion: asked.Criterion | None, question: ClassQuestion, table: Table, test: Table
) -> ClassCriterion:
    theta = question.fit.theta
    if isinstance(criterion, asked.PredictionCriterion):
        inputs = question.space.scaling.apply(table.encode_row(criterion.row))
        vectors = question.vectors_at(inputs[None])
        return OneKept(vectors, (vectors @ theta.T).argmax(axis=1), np.ones(1), 1.0)
    if isinstance(criterion, asked.MetricCriterion):
        recalled = criterion.recalled_class(table.dataset)
        metric = metric_of(criterion.metric, question, test, recalled)
        assert metric is not None, "A test table that lacks the class is refused on admission."
        if criterion.max_drop is None:
            return replace(metric, limit=criterion.at_least or 0.0)
        return replace(metric, limit=round(metric.value(theta) - criterion.max_drop, 11))
    return Turn(theta, getattr(criterion, "degrees", 90.0))


def require_directions(criterion: ClassCriterion, table: Table) -> None:
    if not isinstance(criterion, Turn):
        return
    theta, classes = criterion.reference, table.dataset.class_values
    for place in np.flatnonzero(~pair_normals(theta[:, 1:]).any(axis=1))[:1]:
        first, second = (quoted(classes[at]) for at in pair_at(place, len(theta)))
        raise MethodError(
            "degenerate_fit",
            f"The best fit gives {first} and {second} the same coefficients, so their boundary "
            "has no direction to turn from. Lower `regularization`, or set `class_weight` to "
            '"balanced".',
        )


def metric_of(
    name: asked.MetricName, question: ClassQuestion, rows: Table, recalled: str | None = None
) -> Kept | None:
    """With no limit. None if the rows lack a class that it needs, or no class is recalled."""
    places, weights, values = rows.first_copies(), rows.row_weights(), rows.dataset.class_values
    if name == "recall":
        of_class = np.array([value == recalled for value in values])[rows.class_index[places]]
        places, weights = places[of_class], weights[of_class]
    classes = rows.class_index[places].astype(np.int64)
    totals = np.bincount(classes, weights, len(values))
    if not len(places) or (name == "balanced_accuracy" and not totals.all()):
        return None
    vectors = question.vectors_at(question.space.scaling.apply(rows.features[places]))
    stakes = weights / totals[classes] if name == "balanced_accuracy" else weights
    if name == "agreement":
        classes = (vectors @ question.fit.theta.T).argmax(axis=1)
    return Kept(vectors, classes, stakes / stakes.sum())
