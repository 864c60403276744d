"""The `breakdown` job."""

import math
from collections.abc import Sequence

from api_schemas.criteria import MetricCriterion, is_right_angle
from api_schemas.kinds.breakdown import (
    BreakdownRequest,
    BreakdownResult,
    CriterionValues,
    MetricHarm,
)
from breakdown.answers.assumptions import assumptions_of
from breakdown.answers.classes.fits import (
    class_fit_warnings,
    describe_fit,
    giving_way,
    majority_warnings,
    pair_names,
)
from breakdown.answers.classes.posing import (
    criterion_of,
    fit_asked,
    metric_of,
    on_levels,
    pose,
    require_directions,
)
from breakdown.answers.classes.proofs import certificate_bytes, no_proof_reason
from breakdown.answers.classes.witnesses import bad_rows_of, witness_of, witness_warnings
from breakdown.answers.common import budget_for
from breakdown.answers.context import Context
from breakdown.answers.gate import (
    judge,
    rows_tolerated,
    share_warnings,
    verdict_of,
)
from breakdown.answers.harm import harm_warnings, recalled_classes
from breakdown.answers.recommendations import harden_request, ideas
from breakdown.answers.sentences import (
    STOPPED_EARLY,
    bad_rows,
    if_relaxed,
    stopped_early,
    summarise,
)
from breakdown.answers.table import Table
from breakdown.answers.witnesses import in_own_columns
from breakdown.attack.classes.confirm import ClassRefit
from breakdown.proof.classes.criteria import ClassCriterion, Kept, OneKept, Turn
from breakdown.proof.classes.question import ClassQuestion
from breakdown.solvers.classes import ClassFitted
from breakdown.studies.classes.bracket import ClassBracket, find_bracket, with_possible_rows
from breakdown.studies.classes.guarantee import harm_to, worst_of


def run(request: BreakdownRequest, context: Context) -> BreakdownResult:
    table, test, budget = context.table, context.test_table, budget_for(request, context)
    budget.progress(0.0, "fitting")
    question = pose(request, fitted := fit_asked(request, table, budget))
    criterion = criterion_of(request.criterion, question, table, test)
    require_directions(criterion, table)
    tolerated = rows_tolerated(request.tolerate_fraction, question.problem.n_rows)
    bracket, shots = find_bracket(question, criterion, budget.part(0.1, 0.8), tolerated), []
    question = on_levels(question, table)
    bracket = with_possible_rows(bracket, question, criterion, budget.part(0.8, 0.9), tolerated)
    if tolerated and (metrics := _gate_metrics(request, question, table, test, bracket)):
        budget.progress(0.9, "attacking the metrics")
        shots = harm_to(question, [*metrics.values()], tolerated, budget.part(0.9, 1.0))
    context.attach("certificate", certificate_bytes(request, question, table, bracket, shots))
    return result_of(request, table, test, fitted, bracket, shots, budget.truncated)


def _gate_metrics(
    request: BreakdownRequest,
    question: ClassQuestion,
    table: Table,
    test: Table,
    bracket: ClassBracket,
) -> dict[str | None, Kept]:
    """Accuracy, under the key None, and recalls; of a gate at 90° that has not failed."""
    tolerated = rows_tolerated(request.tolerate_fraction, question.problem.n_rows)
    if not (tolerated and is_right_angle(request.criterion)):
        return {}
    if verdict_of(bracket.rows_lower, bracket.rows_upper, tolerated) == "fail":
        return {}
    metrics = {
        recalled: metric_of("accuracy" if recalled is None else "recall", question, test, recalled)
        for recalled in (None, *recalled_classes(table.dataset))
    }
    return {name: metric for name, metric in metrics.items() if metric is not None}


def _harm(
    metrics: dict[str | None, Kept],
    question: ClassQuestion,
    table: Table,
    shots: Sequence[ClassRefit],
) -> list[MetricHarm]:
    harm = []
    for recalled, metric in metrics.items():
        shown, refit = worst_of(metric, [ClassRefit.unchanged(question), *shots])
        harm.append(
            MetricHarm(
                metric="accuracy" if recalled is None else "recall",
                class_value=recalled,
                clean=metric.value(question.fit.theta),
                shown=shown,
                bad_rows=in_own_columns(bad_rows_of(refit.corruption, question, table), table),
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
    """It searches for nothing: verification calls it again, on what the evidence holds."""
    question, problem, n = pose(request, fitted), fitted.problem, fitted.problem.n_rows
    criterion, witness = criterion_of(request.criterion, question, table, test), bracket.witness
    lower, upper = bracket.rows_lower, bracket.rows_upper
    values, pair = (
        _values(criterion, question, witness),
        weakest_pair(criterion, question, witness, table),
    )
    tolerated, verdict, reason = rows_tolerated(request.tolerate_fraction, n), None, None
    warnings = class_fit_warnings(fitted, table.dataset) + majority_warnings(fitted)
    warnings += [] if witness is None else witness_warnings(witness, question, table)
    harm = _harm(_gate_metrics(request, question, table, test, bracket), question, table, shots)
    relaxed = len(bracket.relaxed.corruption) if bracket.relaxed else None
    if tolerated is not None:
        verdict, reason = judge(
            request,
            question.geometry,
            values,
            lower,
            relaxed if relaxed and relaxed > tolerated else upper,
            tolerated,
        )
        warnings += share_warnings(request.tolerate_fraction or 0, n)
        if verdict == "pass":
            warnings += harm_warnings(harm, bad_rows(tolerated, request.contamination))
    unproved = lower == 1 and upper != 1 and verdict != "fail" and tolerated != 0
    summary = summarise(request, values, lower, upper, n, False) + giving_way(pair)
    radius, on_test_rows = question.geometry.radius, isinstance(request.criterion, MetricCriterion)
    return BreakdownResult(
        summary=summary
        + if_relaxed(relaxed)
        + f" {STOPPED_EARLY}" * stopped_early(verdict, lower, upper),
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
        minus_fit=None,
        witness=None if witness is None else witness_of(witness, question, table),
        relaxed_witness=witness_of(bracket.relaxed, question, table) if bracket.relaxed else None,
        weakest_pair=pair,
        radius=radius if radius < math.inf else None,
        rows_tolerated=tolerated,
        verdict=verdict,
        verdict_reason=reason,
        # After a gate, only advice that has been run is given: that is what `harden` does.
        recommendations=[] if verdict else ideas(request, problem.regularization, upper, None),
        harden_request=harden_request(request, verdict),
        criterion_values=values,
        harm=harm,
        no_proof_reason=no_proof_reason(question, 1) if unproved else None,
        assumptions=assumptions_of(request.model, question.geometry, table.dataset, on_test_rows),
    )
