"""A guarantee's result and scores, from what was shown and what was proved."""

import math

import numpy as np

from api_schemas.criteria import MetricName, recalled_class
from api_schemas.kinds.guarantee import (
    AngleLimits,
    CoefficientLimits,
    GuaranteedMetrics,
    GuaranteeRequest,
    GuaranteeResult,
    MetricLimits,
    PredictionCounts,
    Scores,
)
from breakdown.answers.assumptions import assumptions_of, no_proof_reason
from breakdown.answers.criteria import clean_value, metric_of
from breakdown.answers.gate import share_warnings
from breakdown.answers.harm import majority_warnings
from breakdown.answers.models import describe_fit, fit_warnings
from breakdown.answers.posing import Posed
from breakdown.answers.promises import promise
from breakdown.answers.table import Table
from breakdown.answers.witnesses import witness_of, witness_warnings
from breakdown.arrays import Floats
from breakdown.proof.criteria.predictions import Metric
from breakdown.proof.question import Question
from breakdown.studies.guarantee import (
    Proved,
    Shown,
    Watched,
)

_METRICS: tuple[MetricName, ...] = ("accuracy", "balanced_accuracy", "recall", "agreement")


def watched_by(request: GuaranteeRequest, question: Question, table: Table, test: Table) -> Watched:
    recalled = recalled_class(request.class_value, table.dataset, "class_value")
    metrics = {name: metric_of(name, question, test, recalled) for name in _METRICS}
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
            proved=proved.metrics[name],
        )
        for name, metric in watched.metrics.items()
    }
    metrics = GuaranteedMetrics.model_validate(dict.fromkeys(_METRICS) | limits)
    statuses, witness = _statuses(watched, shown, proved), shown.metrics["accuracy"][1]
    fit = describe_fit(fitted.space, fitted.problem, fitted.solution, weights=table.weights)
    rows = request.bad_rows(n)
    statuses = np.repeat(statuses, watched.copies)
    has_proof = metrics.accuracy.proved > 0 or bool((statuses > 0).any())
    ends = np.array([shown.coefficients, proved.coefficients])
    return GuaranteeResult(
        summary=promise(request.contamination, rows, len(witness.corruption), metrics.accuracy),
        warnings=fit_warnings(fitted)
        + majority_warnings(question)
        + share_warnings(request.fraction or 0, n)
        + witness_warnings(witness, table),
        truncated=truncated,
        n_rows=n,
        rows=rows,
        fit=fit,
        angle_degrees=AngleLimits(
            shown=shown.angle_degrees,
            proved=proved.angle_degrees if proved.angle_degrees < 180 else None,
        ),
        coefficients=coefficient_limits(
            table, question.space.scaling.scale, fit.coefficients, *ends
        ),
        metrics=metrics,
        predictions=PredictionCounts(
            n=len(statuses),
            proved=int((statuses > 0).sum()),
            changed=int((statuses < 0).sum()),
            unknown=int((statuses == 0).sum()),
        ),
        witness=witness_of(witness, table),
        radius=question.radius if question.radius < math.inf else None,
        no_proof_reason=None if has_proof else no_proof_reason(question),
        assumptions=assumptions_of(request.model, question, table.dataset, on_test_rows=True),
    )


def coefficient_limits(
    table: Table, scale: Floats, values: list[float] | None, shown: Floats, proved: Floats
) -> list[CoefficientLimits]:
    """`shown` and `proved` have the low ends and then the high, for the standardised columns."""
    if values is None:
        return []
    # An exact limit can be nearer the minimiser than the solver came.
    reached = np.clip(shown, *proved)
    if np.abs(reached - shown).max() > 1e-3 * np.abs(reached).max() + 1e-9:
        raise AssertionError("A witness takes a coefficient past its proved limit.")
    ends = [finite(end / scale) for end in (*reached, *proved)]
    names = ("feature", "value", "shown_low", "shown_high", "proved_low", "proved_high")
    return [
        CoefficientLimits.model_validate(dict(zip(names, line, strict=True)))
        for line in zip(table.dataset.feature_names, values, *ends, strict=True)
    ]
