"""The bracket of a stand-in with several classes."""

import math
from collections.abc import Sequence

from breakdown.api_schemas.criteria import MetricCriterion
from breakdown.api_schemas.kinds.breakdown import (
    BreakdownRequest,
    BreakdownResult,
    CriterionValues,
    MetricHarm,
)
from breakdown.data.table import Table
from breakdown.findings.classes import ClassBracket, ClassRefit, worst_of
from breakdown.proof.classes.criteria import ClassCriterion, Kept, OneKept, Turn
from breakdown.proof.classes.question import ClassQuestion
from breakdown.results.assumptions import assumptions_of
from breakdown.results.classes.fits import (
    class_fit_warnings,
    describe_fit,
    majority_warnings,
    pair_names,
)
from breakdown.results.classes.posing import (
    criterion_of,
    metric_of,
    pose,
)
from breakdown.results.classes.proofs import no_proof_reason
from breakdown.results.classes.witnesses import bad_rows_of, witness_of, witness_warnings
from breakdown.results.freezing import as_proved
from breakdown.results.gate import could_exist, lacks_proof, rows_tolerated
from breakdown.results.harm import Harmed, harm_is_asked, harmed_metrics
from breakdown.results.witnesses import in_own_columns
from breakdown.solvers.classes import ClassFitted


def gate_metrics(
    request: BreakdownRequest,
    question: ClassQuestion,
    table: Table,
    test: Table,
    bracket: ClassBracket,
) -> dict[Harmed, Kept]:
    tolerated, witness = (
        rows_tolerated(request.tolerate_fraction, table.dataset.n_rows),
        bracket.witness,
    )
    real = witness is not None and could_exist(
        bad_rows_of(witness.corruption, question, table), table
    )
    if not harm_is_asked(request, bracket.rows_upper if real else None, tolerated):
        return {}
    harmed = harmed_metrics(request, table.dataset, test.dataset)
    metrics = {(name, whose): metric_of(name, question, test, whose) for name, whose in harmed}
    return {name: metric for name, metric in metrics.items() if metric is not None}


def _harm(
    metrics: dict[Harmed, Kept],
    question: ClassQuestion,
    table: Table,
    shots: Sequence[ClassRefit],
) -> list[MetricHarm]:
    harm = []
    for (name, recalled), metric in metrics.items():
        shown, refit = worst_of(metric, [ClassRefit.unchanged(question), *shots])
        harm.append(
            MetricHarm(
                metric=name,
                class_value=recalled,
                clean=metric.value(question.fit.theta),
                shown=shown,
                bad_rows=in_own_columns(bad_rows_of(refit.corruption, question, table), table),
                converged=refit.fit.converged,
            )
        )
    return harm


def _values(
    criterion: ClassCriterion, question: ClassQuestion, witness: ClassRefit | None
) -> CriterionValues:
    return CriterionValues(
        clean=0.0 if isinstance(criterion, Turn) else criterion.reading(question.fit.theta),
        limit=0.0 if isinstance(criterion, OneKept) else criterion.limit,
        shown=None if witness is None else criterion.reading(witness.fit.theta),
    )


def weakest_pair(
    criterion: ClassCriterion, question: ClassQuestion, witness: ClassRefit | None, table: Table
) -> list[str] | None:
    if witness is None or not len(witness.corruption):
        return None
    return pair_names(criterion.weakest_pair(question.fit.theta, witness.fit.theta), table.dataset)


def result_of(
    request: BreakdownRequest,
    table: Table,
    test: Table,
    fitted: ClassFitted,
    bracket: ClassBracket,
    shots: Sequence[ClassRefit],
    truncated: bool,
) -> BreakdownResult:
    """Its figures, to be `concluded`. It searches for nothing, since verification calls it too."""
    question, problem, n = pose(request, fitted), fitted.problem, fitted.problem.n_rows
    criterion, witness = criterion_of(request.criterion, question, table, test), bracket.witness
    lower, upper = bracket.rows_lower, bracket.rows_upper
    values, pair = (
        _values(criterion, question, witness),
        weakest_pair(criterion, question, witness, table),
    )
    tolerated = rows_tolerated(request.tolerate_fraction, n)
    warnings = class_fit_warnings(fitted, table.dataset) + majority_warnings(fitted)
    warnings += [] if witness is None else witness_warnings(witness, question, table)
    harm = _harm(gate_metrics(request, question, table, test, bracket), question, table, shots)
    unproved = lacks_proof(lower, upper, tolerated)
    radius, on_test_rows = question.geometry.radius, isinstance(request.criterion, MetricCriterion)
    return BreakdownResult(
        summary="",
        warnings=warnings,
        truncated=truncated,
        n_rows=n,
        rows_lower=lower,
        rows_estimate=None,
        rows_upper=upper,
        fraction_lower=lower / n,
        fraction_upper=None if upper is None else upper / n,
        paper_lower_bound=None,
        paper_upper_bound=None,
        gap=None,
        fit=describe_fit(fitted.space, problem, fitted.fit, table.dataset),
        model=as_proved(request.model, request.contamination, table),
        minus_fit=None,
        witness=None if witness is None else witness_of(witness, question, table),
        relaxed_witness=witness_of(bracket.relaxed, question, table) if bracket.relaxed else None,
        weakest_pair=pair,
        radius=radius if radius < math.inf else None,
        rows_tolerated=tolerated,
        criterion_values=values,
        harm=harm,
        no_proof_reason=no_proof_reason(question, 1, request.prove) if unproved else None,
        assumptions=assumptions_of(request.model, question.geometry, table.dataset, on_test_rows),
    )
