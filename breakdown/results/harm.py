"""What a gate at 90° lets through: the metrics, attacked with the rows that it tolerates."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.criteria import is_right_angle
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, MetricHarm
from breakdown.data.table import Table
from breakdown.findings.guarantee import worst_of
from breakdown.findings.refits import Refit
from breakdown.model.problem import classes_of
from breakdown.proof.criteria.metrics import Metric
from breakdown.proof.question import AnyQuestion
from breakdown.results.criteria import metric_on, rows_scored_by
from breakdown.results.witnesses import bad_rows_of, in_own_columns
from breakdown.wording import joined, quoted

NOTICEABLE_FALL = 0.05
NO_BETTER_THAN_MAJORITY = Notice(
    code="no_better_than_majority",
    message="The model is no more accurate on its training rows than always giving one class, so "
    'its robustness is worth little. Lower `regularization`, or set `class_weight` to "balanced".',
)
_MOST_CLASSES = 4

Harmed = tuple[Literal["accuracy", "recall"], str | None]
"""A metric, and whose recall it is."""


def harm_is_asked(request: BreakdownRequest, upper: int | None, tolerated: int | None) -> bool:
    """It is of a gate at 90° that tolerates some rows, if no witness has failed it."""
    if not tolerated or not is_right_angle(request.criterion):
        return False
    return upper is None or upper > tolerated


def harmed_metrics(request: BreakdownRequest, dataset: Dataset, test: Dataset) -> list[Harmed]:
    """Accuracy and each class's recall. If they decide nothing, only the largest classes'."""
    ranked = sorted(dataset.classes, key=lambda c: (c.value != dataset.positive, -c.count))
    ranked = ranked if request.criterion is None else ranked[:_MOST_CLASSES]
    present = {entry.value for entry in test.classes if entry.count}
    recalls: list[Harmed] = [("recall", entry.value) for entry in ranked if entry.value in present]
    return [("accuracy", None), *recalls]


def gate_metrics(
    request: BreakdownRequest, question: AnyQuestion, table: Table, test: Table
) -> dict[Harmed, Metric]:
    harmed = harmed_metrics(request, table.dataset, test.dataset)
    rows = rows_scored_by(question, test)
    metrics = {(name, whose): metric_on(name, rows, test, whose) for name, whose in harmed}
    return {key: metric for key, metric in metrics.items() if metric is not None}


def harm_of(
    request: BreakdownRequest,
    question: AnyQuestion,
    table: Table,
    test: Table,
    refits: Sequence[Refit],
) -> list[MetricHarm]:
    harm = []
    for (name, recalled), metric in gate_metrics(request, question, table, test).items():
        shown, refit = worst_of(metric, question, refits)
        harm.append(
            MetricHarm(
                metric=name,
                class_value=recalled,
                clean=metric.clean,
                shown=shown,
                bad_rows=in_own_columns(bad_rows_of(refit, table), table),
                converged=refit.solution.converged,
            )
        )
    return harm


def noticeable(harm: Sequence[MetricHarm]) -> list[MetricHarm]:
    return [one for one in harm if one.clean - one.shown >= NOTICEABLE_FALL - 1e-9]


def falls(harm: Sequence[MetricHarm], on_rows: str) -> str:
    each = [
        f"{one.metric if one.class_value is None else f'the recall of {quoted(one.class_value)}'} "
        f"from {one.clean:.1%} to {one.shown:.1%}"
        for one in harm
    ]
    return f"{joined(each)} {on_rows}"


def majority_warnings(question: AnyQuestion) -> list[Notice]:
    """By the model's own class weights, so that a balanced model is judged as one."""
    problem, predicted = question.problem, classes_of(question.problem.scores(question.fit.theta))
    by_majority = np.bincount(problem.labels, problem.weights).max()
    right = problem.weights @ (predicted == problem.labels)
    return [] if np.ptp(predicted) and right > by_majority + 1e-12 else [NO_BETTER_THAN_MAJORITY]
