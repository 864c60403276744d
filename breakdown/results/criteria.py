"""From the API's criterion to that of the mathematics, and the figures that it watches."""

from dataclasses import replace

import numpy as np

from breakdown.api_schemas import criteria as asked
from breakdown.api_schemas.kinds.breakdown import CriterionValues
from breakdown.data.table import Table
from breakdown.errors import MethodError
from breakdown.findings.refits import Refit
from breakdown.proof.criteria.angle import Angle
from breakdown.proof.criteria.base import Criterion, Trained
from breakdown.proof.criteria.coefficients import Sign, Significance
from breakdown.proof.criteria.predictions import Metric, Prediction
from breakdown.proof.question import Question
from breakdown.wording import quoted


def criterion_of(
    criterion: asked.Criterion | None, question: Question, table: Table, test_table: Table
) -> Criterion:
    """Signs, predictions and drops are taken from the question's clean fit."""
    if criterion is None or isinstance(criterion, asked.AngleCriterion):
        return Angle() if criterion is None else Angle(criterion.degrees)
    theta = question.fit.theta
    if isinstance(criterion, asked.PredictionCriterion):
        inputs = question.space.scaling.apply(table.encode_row(criterion.row))
        score = float(question.scores_at(inputs[None]).vectors[0] @ theta)
        return Prediction(inputs, 1.0 if score > 0 else -1.0)
    if isinstance(criterion, asked.MetricCriterion):
        recalled = criterion.recalled_class(table.dataset)
        metric = metric_of(criterion.metric, question, test_table, recalled)
        assert metric is not None, "A test table that lacks the class is refused on admission."
        if criterion.max_drop is None:
            return replace(metric, at_least=criterion.at_least or 0.0)
        return replace(metric, at_least=clean_value(metric, question) - criterion.max_drop)
    column = table.dataset.feature_names.index(criterion.feature)
    _require_determined(question, column, criterion.feature)
    if isinstance(criterion, asked.SignCriterion):
        value = float(question.coefficients_at([column]).vectors[0] @ theta)
        return Sign(column, -1.0 if value < 0 else 1.0)
    test = Significance(column, criterion.level, True, table.total_weight / table.dataset.n_rows)
    insignificant = question.watching(test).already_broken
    return replace(test, significant=not insignificant)


def _require_determined(question: Question, column: int, feature: str) -> None:
    if question.space.collinearity is None:
        return
    if np.linalg.norm(question.coefficients_at([column]).vectors) < 1 - 1e-9:
        raise MethodError(
            "undetermined_coefficient",
            f"{quoted(feature)} is constant or collinear with other features, so without a penalty "
            "its coefficient can be anything. Exclude the redundant columns, or set "
            "`regularization` above 0.",
        )


def metric_of(
    name: asked.MetricName, question: Question, rows: Table, recalled: str | None = None
) -> Metric | None:
    """With no threshold. None if the rows lack a class that it needs."""
    places, weights = rows.first_copies(), rows.row_weights()
    if name == "recall":
        code = [entry.value for entry in rows.dataset.classes].index(recalled or "")
        of_class = rows.class_index[places] == code
        places, weights = places[of_class], weights[of_class]
    signs = rows.signs()[places]
    counts = np.bincount(signs > 0, weights, minlength=2)
    if not len(signs) or (name == "balanced_accuracy" and not counts.all()):
        return None
    inputs, stakes = question.space.scaling.apply(rows.features[places]), weights / weights.sum()
    if name == "balanced_accuracy":
        stakes = 0.5 * weights / counts[(signs > 0).astype(int)]
    if name == "agreement":
        signs = np.where(question.scores_at(inputs).vectors @ question.fit.theta > 0, 1.0, -1.0)
    return Metric(inputs, signs, stakes, 0.0)


def clean_value(metric: Metric, question: Question) -> float:
    watched = question.watching(metric)
    return round(metric.value(watched, Trained(question.problem, question.fit.theta)), 11)


def values_of(question: Question, witness: Refit | None) -> CriterionValues:
    criterion = question.criterion
    clean, limit = criterion.reading(question, Trained(question.problem, question.fit.theta))
    if witness is None or witness.separated:
        return CriterionValues(clean=clean, limit=limit, shown=None)
    exact = Trained(witness.model.problem, witness.solution.theta)
    return CriterionValues(
        clean=clean, limit=limit, shown=criterion.reading(witness.question, exact)[0]
    )
