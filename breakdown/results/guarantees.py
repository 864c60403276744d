"""A guarantee's result and scores, from what was shown and what was proved."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from breakdown.api_schemas.criteria import watched_class
from breakdown.api_schemas.kinds.guarantee import (
    AngleLimits,
    CoefficientLimits,
    CurvePoint,
    GuaranteedMetrics,
    GuaranteeRequest,
    GuaranteeResult,
    PredictionCounts,
    Scores,
)
from breakdown.api_schemas.metrics import MetricLimits
from breakdown.api_schemas.models import Fit
from breakdown.arrays import Floats, Ints
from breakdown.data.suspects import suspect_counts
from breakdown.data.table import Table
from breakdown.findings.coefficients import Coefficient
from breakdown.findings.guarantee import Proved, Shown, Watched, turn_of, worst_of
from breakdown.findings.refits import Refit
from breakdown.proof.classes.question import Leads
from breakdown.proof.criteria.angle import Angle
from breakdown.proof.criteria.metrics import NoWorseThan
from breakdown.proof.question import Question
from breakdown.proof.regression.question import RegressionQuestion
from breakdown.results.brackets import share_warnings
from breakdown.results.caveats import (
    assumptions_of,
    fit_warnings,
    majority_warnings,
    no_proof_reason,
    rare_class_warnings,
    suspect_assumptions,
)
from breakdown.results.coefficients import (
    RangesAlong,
    leading_coefficients,
    leads_with_coefficients,
    listed_coefficients,
    with_coefficients,
)
from breakdown.results.curves import (
    Floors,
    brief,
    curve_of,
    guessing,
    is_refuted,
)
from breakdown.results.guarantee_sentences import promise
from breakdown.results.models import as_proved, described
from breakdown.results.posing import Posed, metrics_of, weakest_pair
from breakdown.results.regressions import (
    as_answered,
    level_warnings,
    perfect_level_warnings,
    regression_assumptions,
    scarce_column_warnings,
    why_unproved,
)
from breakdown.results.steps import names_steps
from breakdown.results.witnesses import clean_fit, corruption_of, witness_of, witness_warnings

_FIT_ERROR = 1e-7
"""Of the clean fit, which has no doubt of its own, beside the largest coefficient."""


def watched_by(request: GuaranteeRequest, question: Question, table: Table, test: Table) -> Watched:
    whose = watched_class(request.class_value, table.dataset, "class_value")
    metrics = metrics_of(request.metric_names(), question, test, whose, request.by)
    return Watched(metrics, test.copy_counts())


def _statuses(question: Question, watched: Watched, shown: Shown, proved: Proved) -> list[Any]:
    low, high = (end - question.cut for end in proved.scores)
    # Of two classes, a negative prediction is one whose score is below the cut.
    certain = np.where(question.several_classes | (watched.predictions.classes > 0), low, -high) > 0
    if (certain & shown.changed).any():
        raise AssertionError("A witness changes a prediction that is proved.")
    return np.array(["changed", "unknown", "proved"])[1 + certain - shown.changed].tolist()


def scores_of(
    question: Question, watched: Watched, test: Table, shown: Shown, proved: Proved
) -> Scores:
    rows, places = watched.predictions.rows, test.first_copies()
    probes = question.scores_at(rows.inputs)
    scores = Scores(
        row_indices=test.indices_of(places),
        row_ids=test.ids_of(places),
        id_column=test.dataset.id_column,
        positive=((rows.labels > 0) & (test.n_classes == 2)).tolist(),
        scores=probes.at(question.fit.theta).tolist(),
        proved_low=finite(proved.scores[0]),
        proved_high=finite(proved.scores[1]),
        status=_statuses(question, watched, shown, proved),
    )
    if isinstance(probes, Leads):
        names = np.array(test.dataset.class_values)
        scores.predicted, scores.runner_up = (
            names[probes.plus].tolist(),
            names[probes.minus].tolist(),
        )
        return scores
    return with_threshold(scores, question.cut, watched.predictions.classes, test)


def with_threshold(scores: Scores, cut: float, predicted: Ints, test: Table) -> Scores:
    """Of two classes. It names the predictions wherever a score's sign does not tell them."""
    by_sign = not cut and np.array_equal(np.array(scores.scores) > 0, predicted > 0)
    names = None if by_sign else np.array([*map(test.class_name, (0, 1))])[predicted].tolist()
    return scores.model_copy(update={"score_threshold": cut, "predicted": names})


def finite(values: Floats) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in values.tolist()]


def result_of(
    request: GuaranteeRequest,
    table: Table,
    posed: Posed,
    watched: Watched,
    shown: Shown,
    proved: Proved,
    refits: Sequence[Refit],
    fewer: Floors,
    ranges: RangesAlong,
    truncated: bool,
) -> GuaranteeResult:
    """It searches for nothing: verification calls it again, on what the evidence holds.

    `fewer` has what is proved at each count of the curve but the last.
    """
    question, fitted, n = posed.question, posed.fitted, posed.question.problem.n_rows
    rows, guesses = request.bad_rows(table.dataset), guessing(watched.metrics)
    floors = {**fewer, rows: proved.metrics}
    figures = [*figures_of(question, watched, refits, [*fewer]), (rows, values_in(shown))]
    if is_refuted(curve := curve_of(floors, figures, guesses)):
        raise AssertionError("A witness does worse than the proved limit.")
    limits = {
        name: MetricLimits(
            clean=metric.clean,
            shown=shown.metrics[name][0],
            proved=proved.metrics[name],
        )
        for name, metric in watched.metrics.items()
    }
    metrics = GuaranteedMetrics.model_validate(limits)
    statuses, witness = _statuses(question, watched, shown, proved), shown.metrics["accuracy"][1]
    fit = described(fitted, table.dataset)
    copies = np.broadcast_to(watched.copies, len(statuses)).tolist()
    # A count alone may be no better than guessing, and then the user still needs the cure.
    is_useful = "proved" in statuses or any(m.beats_guessing for m in curve[-1].metrics.values())
    is_asked = request.prove and rows == request.provable_rows(table.dataset)
    result = GuaranteeResult(
        summary="",
        method="proof" if request.prove else "refits",
        warnings=fit_warnings(fitted)
        + rare_class_warnings(table.dataset)
        + majority_warnings(question)
        + share_warnings(request.fraction or 0, request.contamination, table.dataset)
        + witness_warnings(witness, table),
        truncated=truncated,
        n_rows=n,
        **suspect_counts(request.contamination, table),
        rows=rows,
        fit=fit,
        model=as_proved(request.model, request.contamination, table),
        angle_degrees=AngleLimits(
            shown=shown.angle_degrees,
            proved=proved.angle_degrees if proved.angle_degrees < 180 else None,
        ),
        coefficients=_coefficients(question, table, fit, shown, proved, refits),
        metrics=metrics,
        predictions=PredictionCounts.of(statuses, copies),
        witness=witness_of(witness, table),
        witnesses={
            name: brief(witness_of(refit, table), table)
            for name, (_, refit) in shown.metrics.items()
        },
        curve=curve,
        guessing=guesses,
        weakest_pair=_weakest_pair(watched, witness, refits, table),
        radius=question.asked_radius if question.asked_radius < math.inf else None,
        no_proof_reason=None
        if is_useful
        else no_proof_reason(question, rows, is_asked, of_guarantee=True),
        assumptions=assumptions_of(
            request.model,
            question,
            table.dataset,
            on_test_rows=True,
            names_steps=names_steps(request, table),
        )
        + suspect_assumptions(request.contamination),
    )
    return _concluded(request, result, table, question, refits, ranges)


def regression_result(
    request: GuaranteeRequest,
    table: Table,
    posed: Posed,
    refits: Sequence[Refit],
    ranges: RangesAlong,
    truncated: bool,
) -> GuaranteeResult:
    """As `result_of`, for a model that has no metrics, predictions or angle."""
    question, threat = posed.question, request.contamination
    assert isinstance(question, RegressionQuestion)
    rows, clean = request.bad_rows(table.dataset), witness_of(Refit.clean(question), table)
    has_proof = not rows or any(each.is_bounded for each in ranges[rows].values())
    result = GuaranteeResult(
        summary="",
        method="proof" if request.prove else "refits",
        warnings=perfect_level_warnings(question.problem)
        + share_warnings(request.fraction or 0, threat, table.dataset),
        truncated=truncated,
        n_rows=table.dataset.n_rows,
        **suspect_counts(threat, table),
        rows=rows,
        fit=clean.fit,
        model=as_answered(request, table),
        angle_degrees=AngleLimits(shown=None, proved=None),
        coefficients=[],
        metrics=None,
        predictions=None,
        witness=clean,
        curve=[CurvePoint(rows=count, metrics={}) for count in sorted(ranges)],
        radius=None,
        no_proof_reason=None if has_proof else why_unproved(request, table, rows),
        assumptions=assumptions_of(request.model, question, table.dataset)
        + regression_assumptions(request, question, table)
        + suspect_assumptions(threat),
    )
    result = _concluded(request, result, table, question, refits, ranges)
    dropped = corruption_of(result.witness, table, question).dropped
    result.warnings += level_warnings(request.model, table, dropped)
    leading = result.curve[-1].coefficients if result.curve else {}
    result.warnings += scarce_column_warnings(request, table, leading, rows)
    return result


def _concluded(
    request: GuaranteeRequest,
    result: GuaranteeResult,
    table: Table,
    question: Question,
    refits: Sequence[Refit],
    ranges: RangesAlong,
) -> GuaranteeResult:
    if leads_with_coefficients(request, table.dataset):
        witnesses = [witness_of(each, table) for each in (Refit.clean(question), *refits)]
        result = with_coefficients(request, result, table.dataset, witnesses, ranges)
    result.summary = promise(request, result, table.dataset)
    return result


def coefficients_asked(
    request: GuaranteeRequest, posed: Posed, table: Table
) -> tuple[list[Coefficient], list[Coefficient]]:
    """Those that the result leads with, and all that it lists. Most classifiers have neither."""
    if not leads_with_coefficients(request, table.dataset):
        return [], []
    listed = listed_coefficients(
        request, table.dataset, clean_fit(posed.fitted, posed.question, table)
    )
    return leading_coefficients(request, table.dataset, listed), listed


def values_in(shown: Shown) -> dict[str, float]:
    return {name: value for name, (value, _) in shown.metrics.items()}


def figures_of(
    question: Question, watched: Watched, refits: Sequence[Refit], counts: Sequence[int]
) -> list[tuple[int, dict[str, float]]]:
    """For each count, the worst of the refits that have no more rows."""

    def worst(rows: int) -> dict[str, float]:
        own = [refit for refit in refits if len(refit.corruption) <= rows]
        return {name: worst_of(one, question, own)[0] for name, one in watched.metrics.items()}

    return [(rows, worst(rows)) for rows in counts]


def _weakest_pair(
    watched: Watched, witness: Refit, refits: Sequence[Refit], table: Table
) -> list[str] | None:
    """Where accuracy does not fall, it is the pair that turns most."""
    if table.n_classes == 2:
        return None
    by_accuracy = weakest_pair(NoWorseThan(watched.metrics["accuracy"]), witness, table)
    return by_accuracy or weakest_pair(Angle(), max(refits, key=turn_of, default=None), table)


def _coefficients(
    question: Question,
    table: Table,
    fit: Fit,
    shown: Shown,
    proved: Proved,
    refits: Sequence[Refit],
) -> list[CoefficientLimits]:
    if not (values := fit.class_coefficients or [*filter(None, [fit.coefficients])]):
        return []
    (low, high), (floor, ceiling) = shown.coefficients, proved.coefficients
    # A refit is only within its doubt of the minimiser, and an exact limit can be nearer than that.
    # Past the doubt the proof is false. Within it the limit gives way, which keeps it true.
    doubt = max([_FIT_ERROR * np.abs([low, high]).max(), *(refit.doubt.beta for refit in refits)])
    if np.any(low + doubt < floor) or np.any(high - doubt > ceiling):
        raise AssertionError("A witness takes a coefficient past its proved limit.")
    scale = np.tile(question.space.scaling.scale, len(values))
    ends = (low, high, np.minimum(floor, low), np.maximum(ceiling, high))
    features = table.dataset.feature_names
    classes: Sequence[str | None] = fit.classes or (None,)
    columns: dict[str, list[Any]] = {
        "feature": features * len(values),
        "class_value": [whose for whose in classes for _ in features],
        "value": [value for of_class in values for value in of_class],
    }
    names = ("shown_low", "shown_high", "proved_low", "proved_high")
    columns |= {name: finite(end / scale) for name, end in zip(names, ends, strict=True)}
    lines = zip(*columns.values(), strict=True)
    return [
        CoefficientLimits.model_validate(dict(zip(columns, line, strict=True))) for line in lines
    ]
