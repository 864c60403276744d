"""A guarantee's result and scores, from what was shown and what was proved."""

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
from breakdown.arrays import Floats
from breakdown.data.table import Table
from breakdown.findings.guarantee import Proved, Shown, Watched
from breakdown.findings.refits import Refit
from breakdown.proof.criteria.predictions import Metric
from breakdown.proof.limits import Doubt
from breakdown.proof.question import Question
from breakdown.results.assumptions import assumptions_of, no_proof_reason
from breakdown.results.criteria import clean_value, metric_of
from breakdown.results.freezing import as_proved
from breakdown.results.gate import share_warnings
from breakdown.results.harm import majority_warnings
from breakdown.results.models import describe_fit, fit_warnings
from breakdown.results.posing import Posed
from breakdown.results.promises import promise
from breakdown.results.witnesses import witness_of, witness_warnings

_FIT_ERROR = 1e-7
"""Of the clean fit, which has no doubt of its own, beside the largest coefficient."""


def watched_by(request: GuaranteeRequest, question: Question, table: Table, test: Table) -> Watched:
    recalled = recalled_class(request.class_value, table.dataset, "class_value")
    metrics = {name: metric_of(name, question, test, recalled) for name in request.metric_names()}
    defined: dict[str, Metric] = {
        name: metric for name, metric in metrics.items() if metric is not None
    }
    return Watched(defined, test.copy_counts())


def _statuses(watched: Watched, shown: Shown, proved: Proved) -> Floats:
    """1 if proved, −1 if changed, else 0."""
    low, high = proved.scores
    certain = np.where(watched.predictions.signs > 0, low > 0, high < 0)
    if (certain & shown.changed).any():
        raise AssertionError("A witness changes a prediction that is proved.")
    return 1.0 * certain - shown.changed


def scores_of(
    question: Question, watched: Watched, test: Table, shown: Shown, proved: Proved
) -> Scores:
    names, places = np.array(["changed", "unknown", "proved"]), test.first_copies()
    return Scores(
        row_indices=test.indices_of(places),
        row_ids=test.ids_of(places),
        id_column=test.dataset.id_column,
        positive=(test.signs()[places] > 0).tolist(),
        scores=(
            question.scores_at(watched.predictions.inputs).vectors @ question.fit.theta
        ).tolist(),
        proved_low=finite(proved.scores[0]),
        proved_high=finite(proved.scores[1]),
        status=names[_statuses(watched, shown, proved).astype(int) + 1].tolist(),
    )


def finite(values: Floats) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in values.tolist()]


def result_of(
    request: GuaranteeRequest,
    table: Table,
    posed: Posed,
    watched: Watched,
    shown: Shown,
    proved: Proved,
    shots: Sequence[Refit],
    truncated: bool,
) -> GuaranteeResult:
    """It searches for nothing: verification calls it again, on what the evidence holds."""
    question, fitted, n = posed.question, posed.fitted, posed.question.problem.n_rows
    if any(proved.metrics[name] > value + 1e-9 for name, (value, _) in shown.metrics.items()):
        raise AssertionError("A witness does worse than the proved limit.")
    limits = {
        name: MetricLimits(
            clean=clean_value(metric, question),
            shown=round(shown.metrics[name][0], 11),
            proved=proved.metrics[name] or None,
        )
        for name, metric in watched.metrics.items()
    }
    metrics = GuaranteedMetrics.model_validate(dict.fromkeys(get_args(MetricName)) | limits)
    statuses, witness = _statuses(watched, shown, proved), shown.metrics["accuracy"][1]
    fit = describe_fit(fitted.space, fitted.problem, fitted.solution, weights=table.weights)
    rows = request.bad_rows(n)
    copies = np.broadcast_to(watched.copies, statuses.shape)
    has_proof = bool(metrics.accuracy.proved) or bool((statuses > 0).any())
    ends = np.array([shown.coefficients, proved.coefficients])
    result = GuaranteeResult(
        summary="",
        warnings=fit_warnings(fitted)
        + majority_warnings(question)
        + share_warnings(request.fraction or 0, n)
        + witness_warnings(witness, table),
        truncated=truncated,
        n_rows=n,
        rows=rows,
        fit=fit,
        model=as_proved(request.model, request.contamination, table),
        angle_degrees=AngleLimits(
            shown=shown.angle_degrees,
            proved=proved.angle_degrees if proved.angle_degrees < 180 else None,
        ),
        coefficients=coefficient_limits(
            table,
            question.space.scaling.scale,
            fit.coefficients,
            ends[0],
            ends[1],
            [shot.doubt for shot in shots],
        ),
        metrics=metrics,
        predictions=PredictionCounts(
            n=int(copies.sum()),
            proved=int(copies @ (statuses > 0)),
            changed=int(copies @ (statuses < 0)),
            unknown=int(copies @ (statuses == 0)),
        ),
        witness=witness_of(witness, table),
        radius=question.radius if question.radius < math.inf else None,
        no_proof_reason=None if has_proof else no_proof_reason(question, request.prove),
        assumptions=assumptions_of(request.model, question, table.dataset, on_test_rows=True),
    )
    result.summary = promise(request, result)
    return result


def coefficient_limits(
    table: Table,
    scale: Floats,
    values: list[float] | None,
    shown: Floats,
    proved: Floats,
    doubts: Sequence[Doubt],
) -> list[CoefficientLimits]:
    """`shown` and `proved` have the low ends and then the high, for the standardised columns."""
    if values is None:
        return []
    # A refit is only within its doubt of the minimiser, and an exact limit can be nearer than that.
    # Past the doubt the proof is false. Within it the limit gives way, which keeps it true.
    doubt = max([_FIT_ERROR * np.abs(shown).max(initial=0), *(each.beta for each in doubts)])
    if np.any(shown[0] + doubt < proved[0]) or np.any(shown[1] - doubt > proved[1]):
        raise AssertionError("A witness takes a coefficient past its proved limit.")
    proved = np.array([np.minimum(proved[0], shown[0]), np.maximum(proved[1], shown[1])])
    ends = [finite(end / scale) for end in (*shown, *proved)]
    names = ("feature", "value", "shown_low", "shown_high", "proved_low", "proved_high")
    return [
        CoefficientLimits.model_validate(dict(zip(names, line, strict=True)))
        for line in zip(table.dataset.feature_names, values, *ends, strict=True)
    ]
