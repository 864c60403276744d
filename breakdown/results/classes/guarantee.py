"""The `guarantee` job. A row's score is the lead of its predicted class over the best other."""

import math
from collections.abc import Sequence
from typing import get_args

import numpy as np

from breakdown.api_schemas.criteria import MetricName, recalled_class
from breakdown.api_schemas.kinds.guarantee import (
    AngleLimits,
    CoefficientLimits,
    GuaranteedMetrics,
    GuaranteeRequest,
    GuaranteeResult,
    MetricLimits,
    PredictionCounts,
    Scores,
)
from breakdown.data.table import Table
from breakdown.findings.classes import (
    ClassRefit,
    Ranges,
    proved_by,
    shown_by,
    worst_of,
)
from breakdown.model.classes import runners_up
from breakdown.proof.classes.criteria import Kept, Turn
from breakdown.proof.classes.limits import ClassLimits
from breakdown.proof.classes.question import ClassQuestion
from breakdown.results.assumptions import assumptions_of
from breakdown.results.classes.breakdown import weakest_pair
from breakdown.results.classes.fits import class_fit_warnings, describe_fit, majority_warnings
from breakdown.results.classes.posing import metric_of
from breakdown.results.classes.proofs import no_proof_reason
from breakdown.results.classes.witnesses import witness_of, witness_warnings
from breakdown.results.freezing import as_proved
from breakdown.results.gate import share_warnings
from breakdown.results.guarantee_results import coefficient_limits, finite
from breakdown.results.promises import promise
from breakdown.solvers.classes import ClassFitted


def metrics_of(
    request: GuaranteeRequest, question: ClassQuestion, table: Table, test: Table
) -> dict[str, Kept]:
    recalled = recalled_class(request.class_value, table.dataset, "class_value")
    metrics = {name: metric_of(name, question, test, recalled) for name in request.metric_names()}
    return {name: metric for name, metric in metrics.items() if metric is not None}


def result_of(
    request: GuaranteeRequest,
    table: Table,
    test: Table,
    fitted: ClassFitted,
    limits: ClassLimits,
    shots: Sequence[ClassRefit],
    truncated: bool,
) -> tuple[GuaranteeResult, Scores]:
    """It searches for nothing: verification calls it again, on what the evidence holds."""
    question, theta, n = limits.question, fitted.fit.theta, fitted.problem.n_rows
    metrics, refits = (
        metrics_of(request, question, table, test),
        [ClassRefit.unchanged(question), *shots],
    )
    shown, (proved, leads) = (
        shown_by(question, metrics, refits),
        proved_by(question, metrics, limits),
    )
    _require_within(shown, proved)
    figures = {
        name: MetricLimits(
            clean=metric.value(theta),
            shown=shown.metrics[name],
            proved=proved.metrics[name] or None,
        )
        for name, metric in metrics.items()
    }
    statuses = np.array(["changed", "unknown", "proved"])[
        1 + proved.predictions - shown.predictions
    ]
    witness, rows = worst_of(metrics["accuracy"], refits)[1], request.bad_rows(n)
    # Where accuracy does not fall, the pair is the one that turns most.
    turn = Turn(theta)
    pair = weakest_pair(metrics["accuracy"], question, witness, table) or weakest_pair(
        turn, question, max(shots, key=lambda one: turn.reading(one.fit.theta), default=None), table
    )
    fit, radius = (
        describe_fit(fitted.space, fitted.problem, fitted.fit, table.dataset),
        question.geometry.radius,
    )
    has_proof = proved.metrics["accuracy"] > 0 or proved.predictions.any()
    result = GuaranteeResult(
        summary="",
        warnings=class_fit_warnings(fitted, table.dataset)
        + majority_warnings(fitted)
        + share_warnings(request.fraction or 0, n)
        + witness_warnings(witness, question, table),
        truncated=truncated,
        n_rows=n,
        rows=rows,
        fit=fit,
        model=as_proved(request.model, request.contamination, table),
        angle_degrees=AngleLimits(
            shown=shown.angle_degrees,
            proved=proved.angle_degrees if proved.angle_degrees < 180 else None,
        ),
        coefficients=_coefficients(
            question, table, fit.class_coefficients or [], shown, proved, shots
        ),
        metrics=GuaranteedMetrics.model_validate(dict.fromkeys(get_args(MetricName)) | figures),
        predictions=PredictionCounts.of(statuses.tolist(), test.copy_counts().tolist()),
        witness=witness_of(witness, question, table),
        weakest_pair=pair,
        radius=radius if radius < math.inf else None,
        no_proof_reason=None if has_proof else no_proof_reason(question, rows, request.prove),
        assumptions=assumptions_of(
            request.model, question.geometry, table.dataset, on_test_rows=True
        ),
    )
    result.summary = promise(request, result)
    predictions, places = metrics["agreement"], test.first_copies()
    names = np.array(table.dataset.class_values)
    scores = Scores(
        row_indices=test.indices_of(places),
        row_ids=test.ids_of(places),
        id_column=test.dataset.id_column,
        positive=[False] * len(places),
        scores=predictions.leads(theta).tolist(),
        proved_low=finite(leads[0]),
        proved_high=finite(leads[1]),
        status=statuses.tolist(),
        predicted=names[predictions.classes].tolist(),
        runner_up=names[runners_up(predictions.vectors @ theta.T, predictions.classes)].tolist(),
    )
    return result, scores


def _require_within(shown: Ranges, proved: Ranges) -> None:
    worse = any(proved.metrics[name] > value + 1e-9 for name, value in shown.metrics.items())
    if worse or (proved.predictions & shown.predictions).any():
        raise AssertionError("A witness does worse than the proved limit.")


def _coefficients(
    question: ClassQuestion,
    table: Table,
    values: list[list[float]],
    shown: Ranges,
    proved: Ranges,
    shots: Sequence[ClassRefit],
) -> list[CoefficientLimits]:
    scale = question.space.scaling.scale
    ends = np.array([shown.coefficients, proved.coefficients])
    return [
        limits.model_copy(update={"class_value": value})
        for place, value in enumerate(table.dataset.class_values)
        for limits in coefficient_limits(
            table,
            scale,
            values[place],
            ends[0, :, place],
            ends[1, :, place],
            [shot.doubt for shot in shots],
        )
    ]
