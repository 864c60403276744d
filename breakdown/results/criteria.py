"""From the API's criterion to that of the mathematics, and the figures that it watches."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from breakdown.api_schemas import criteria as asked
from breakdown.api_schemas.kinds.breakdown import CriterionValues
from breakdown.arrays import Ints
from breakdown.data.table import Table
from breakdown.errors import MethodError
from breakdown.findings.refits import Refit
from breakdown.proof.criteria.angle import Angle
from breakdown.proof.criteria.linear import Prediction, Sign
from breakdown.proof.criteria.metrics import METRICS, AtLeast, Metric, ScoredRows
from breakdown.proof.criteria.significance import Significance
from breakdown.proof.question import AnyQuestion, Criterion, Trained
from breakdown.wording import quoted


def criterion_of(
    criterion: asked.Criterion | None, question: AnyQuestion, table: Table, test: Table
) -> Criterion:
    """Signs, predictions and drops are taken from the question's clean fit."""
    if criterion is None or isinstance(criterion, asked.AngleCriterion):
        return Angle() if criterion is None else Angle(criterion.degrees)
    if isinstance(criterion, asked.PredictionCriterion):
        inputs = question.space.scaling.apply(table.encode_row(criterion.row))
        return Prediction(inputs, int(question.clean_predictions(inputs[None])[0]))
    if isinstance(criterion, asked.MetricCriterion):
        rows, whose = rows_scored_by(question, test), criterion.recalled_class(table.dataset)
        metric = metric_on(criterion.metric, rows, test, whose)
        assert metric is not None, "A test table that lacks the class is refused on admission."
        return AtLeast(metric, criterion.limit(metric.clean))
    column = table.dataset.feature_names.index(criterion.feature)
    _require_determined(question, column, criterion.feature)
    if isinstance(criterion, asked.SignCriterion):
        of_class = criterion.place_of_class(table.dataset)
        value = question.coefficients_at([column]).at(question.fit.theta)[of_class]
        return Sign(column, -1.0 if value < 0 else 1.0, of_class)
    wald = Significance(column, criterion.level, True, table.total_weight / table.dataset.n_rows)
    return replace(wald, significant=not question.watching(wald).already_broken)


def _require_determined(question: AnyQuestion, column: int, feature: str) -> None:
    if question.space.collinearity is None:
        return
    if np.linalg.norm(question.coefficients_at([column]).vectors[0]) < 1 - 1e-9:
        raise MethodError(
            "undetermined_coefficient",
            f"{quoted(feature)} is constant or collinear with other features, so without a penalty "
            "its coefficient can be anything. Exclude the redundant columns, or set "
            "`regularization` above 0.",
        )


def scored_rows(test: Table, clean_predictions: Ints) -> ScoredRows:
    """One for each of the table's `first_copies`."""
    labels = test.labels()[test.first_copies()]
    return ScoredRows(labels, test.row_weights(), test.n_classes, clean_predictions)


def rows_scored_by(question: AnyQuestion, test: Table) -> ScoredRows:
    inputs = question.space.scaling.apply(test.features[test.first_copies()])
    return replace(scored_rows(test, question.clean_predictions(inputs)), inputs=inputs)


def metric_on(name: str, rows: ScoredRows, test: Table, whose: str | None = None) -> Metric | None:
    """None if the rows lack a class that it needs, or it is of one class and none is named."""
    if whose is not None:
        code = test.dataset.class_values.index(whose)
        rows = replace(rows, named=test.class_index[test.first_copies()] == code)
    metric = METRICS[name](rows)
    return metric if metric.is_defined else None


def metrics_of(
    names: Iterable[str], question: AnyQuestion, test: Table, whose: str | None = None
) -> dict[str, Metric]:
    """Those that are defined."""
    rows = rows_scored_by(question, test)
    return {name: one for name in names if (one := metric_on(name, rows, test, whose))}


def values_of(question: AnyQuestion, witness: Refit | None) -> CriterionValues:
    criterion = question.criterion
    clean, limit = criterion.reading(question, question.clean)
    if witness is None or witness.separated:
        return CriterionValues(clean=clean, limit=limit, shown=None)
    exact = Trained(witness.corruption.as_trained(witness.question), witness.solution.theta)
    shown = criterion.reading(witness.question, exact)[0]
    return CriterionValues(clean=clean, limit=limit, shown=shown)


def weakest_pair(criterion: Criterion, refit: Refit | None, table: Table) -> list[str] | None:
    if refit is None or not (refit.question.several_classes and len(refit.corruption)):
        return None
    pair = criterion.weakest_pair(refit.question.watching(criterion), refit.solution.theta)
    return None if pair is None else [*map(table.class_name, pair)]
