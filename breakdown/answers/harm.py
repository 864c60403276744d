"""What a gate at 90° lets through: the metrics, attacked with the rows that it tolerates."""

from collections.abc import Sequence

import numpy as np

from api_schemas.base import Notice
from api_schemas.datasets import Dataset
from api_schemas.kinds.breakdown import MetricHarm
from breakdown.answers.criteria import clean_value, metric_of
from breakdown.answers.table import Table
from breakdown.answers.witnesses import bad_rows_of, in_own_columns
from breakdown.attack.confirm import Refit
from breakdown.proof.corruption import Corruption
from breakdown.proof.criteria.predictions import Metric
from breakdown.proof.question import Question
from breakdown.studies.harm import worst_of
from breakdown.wording import joined, quoted

_NOTICEABLE = 0.05 - 1e-9
_MOST_CLASSES = 4


def recalled_classes(dataset: Dataset) -> list[str]:
    """All; of many, the largest."""
    ranked = sorted(dataset.classes, key=lambda c: (c.value != dataset.positive, -c.count))
    return [entry.value for entry in ranked[:_MOST_CLASSES]]


def gate_metrics(question: Question, table: Table, test: Table) -> dict[str | None, Metric]:
    """Accuracy, under the key None, and the recall of each class."""
    metrics: dict[str | None, Metric | None] = {None: metric_of("accuracy", question, test)}
    for value in recalled_classes(table.dataset):
        metrics[value] = metric_of("recall", question, test, value)
    return {name: metric for name, metric in metrics.items() if metric is not None}


def harm_of(
    question: Question, table: Table, test: Table, refits: Sequence[Refit]
) -> list[MetricHarm]:
    clean, harm = Refit(question, Corruption(), question.fit, False), []
    for recalled, metric in gate_metrics(question, table, test).items():
        shown, refit = worst_of(metric, clean, refits)
        harm.append(
            MetricHarm(
                metric="accuracy" if recalled is None else "recall",
                class_value=recalled,
                clean=clean_value(metric, question),
                shown=round(shown, 11),
                bad_rows=in_own_columns(bad_rows_of(refit, table), table),
            )
        )
    return harm


def harm_warnings(harm: Sequence[MetricHarm], bad_rows: str) -> list[Notice]:
    """For a gate that passed."""
    falls = [
        f"{one.metric if one.class_value is None else f'the recall of {quoted(one.class_value)}'} "
        f"from {one.clean:.1%} to {one.shown:.1%}"
        for one in harm
        if one.clean - one.shown >= _NOTICEABLE
    ]
    if not falls:
        return []
    message = (
        f"The gate only rules out a turn by 90°, and {bad_rows} can still take {joined(falls)}. "
        "Gate on a `metric` criterion, or submit a `guarantee` job."
    )
    return [Notice(code="pass_allows_harm", message=message)]


def majority_warnings(question: Question) -> list[Notice]:
    """By the model's own class weights, so that a balanced model is judged as one."""
    problem = question.problem
    positive, predicted = problem.signs > 0, problem.scores(question.fit.theta) > 0
    constant_error = min(problem.weights @ positive, problem.weights @ ~positive)
    if (
        np.ptp(predicted.astype(int))
        and problem.weights @ (predicted != positive) < constant_error - 1e-12
    ):
        return []
    how = (
        "is no more accurate on its training rows than always giving one class"
        if predicted.any() and not predicted.all()
        else "gives every training row the same class"
    )
    message = (
        f"The model {how}, so its robustness is worth little. Lower `regularization`, or set "
        '`class_weight` to "balanced".'
    )
    return [Notice(code="no_better_than_majority", message=message)]
