"""A `breakdown` result, from the bracket of a stand-in."""

import math
from collections.abc import Sequence

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.criteria import MetricCriterion
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult, Gap
from breakdown.data.table import Table
from breakdown.findings.bracket import Bracket
from breakdown.findings.refits import Refit
from breakdown.results.assumptions import assumptions_of, no_proof_reason
from breakdown.results.criteria import values_of, weakest_pair
from breakdown.results.freezing import as_proved
from breakdown.results.gate import could_exist, lacks_proof, rows_tolerated
from breakdown.results.harm import harm_is_asked, harm_of, majority_warnings
from breakdown.results.models import (
    describe_fit,
    described,
    fit_warnings,
    not_converged,
    rare_class_warnings,
)
from breakdown.results.witnesses import bad_rows_of, witness_of, witness_warnings
from breakdown.solvers.fitting import Fitted


def attacks_metrics(request: BreakdownRequest, bracket: Bracket, table: Table) -> bool:
    tolerated = rows_tolerated(request.tolerate_fraction, table.dataset.n_rows)
    real = bracket.witness is not None and could_exist(bad_rows_of(bracket.witness, table), table)
    return harm_is_asked(request, bracket.rows_upper if real else None, tolerated)


def result_of(
    request: BreakdownRequest,
    table: Table,
    test: Table,
    fitted: Fitted,
    bracket: Bracket,
    shots: Sequence[Refit],
    truncated: bool,
) -> BreakdownResult:
    """Its figures, to be `concluded`. It searches for nothing, since verification calls it too."""
    space, problem, n = fitted.space, fitted.problem, table.dataset.n_rows
    question, gap, witness = bracket.question, bracket.gap, bracket.witness
    lower, upper, values = bracket.rows_lower, bracket.rows_upper, values_of(question, witness)
    tolerated = rows_tolerated(request.tolerate_fraction, n)
    warnings = fit_warnings(fitted) + rare_class_warnings(table.dataset)
    warnings += _warnings(bracket, table) + majority_warnings(question)
    attacked = attacks_metrics(request, bracket, table)
    unproved = lacks_proof(lower, upper, tolerated)
    no_proof = no_proof_reason(question, 1, request.prove) if unproved else None
    if no_proof and problem.regularization == 0 and request.prove:
        warnings.append(Notice(code="no_certificate", message=no_proof))
    on_test_rows = isinstance(request.criterion, MetricCriterion)
    return BreakdownResult(
        summary="",
        warnings=warnings,
        truncated=truncated,
        n_rows=n,
        rows_lower=lower,
        rows_estimate=gap.rows_estimate() if gap else None,
        rows_upper=upper,
        fraction_lower=lower / n,
        fraction_upper=None if upper is None else upper / n,
        paper_lower_bound=gap.paper_lower_bound() if gap else None,
        paper_upper_bound=gap.paper_upper_bound() if gap else None,
        gap=_gap(bracket),
        fit=described(fitted, table.dataset),
        model=as_proved(request.model, request.contamination, table),
        minus_fit=describe_fit(space, problem, gap.minus, True, table.weights) if gap else None,
        witness=witness_of(witness, table) if witness else None,
        relaxed_witness=witness_of(bracket.relaxed, table) if bracket.relaxed else None,
        weakest_pair=weakest_pair(question.criterion, witness, table),
        radius=question.radius if question.radius < math.inf else None,
        rows_tolerated=tolerated,
        criterion_values=values,
        harm=harm_of(request, question, table, test, shots) if attacked else [],
        no_proof_reason=no_proof,
        assumptions=assumptions_of(request.model, question, table.dataset, on_test_rows),
    )


def _gap(bracket: Bracket) -> Gap | None:
    if (gap := bracket.gap) is None:
        return None
    plus, minus = gap.plus.objective, gap.minus.objective
    return Gap(plus=plus, minus=minus, value=gap.value, certified=bracket.certified_gap)


def _warnings(bracket: Bracket, table: Table) -> list[Notice]:
    gap, witness = bracket.gap, bracket.witness
    stalled = gap is not None and not gap.minus.converged
    warnings = [not_converged("a broken model")] if stalled else []
    return warnings + (witness_warnings(witness, table) if witness else [])
