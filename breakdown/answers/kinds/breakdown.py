"""The `breakdown` job."""

import math
from collections.abc import Sequence

import numpy as np

from api_schemas.base import Notice
from api_schemas.criteria import MetricCriterion
from api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult, Gap, Recommendation
from breakdown.answers.assumptions import assumptions_of, no_proof_reason
from breakdown.answers.certificates import Shot, certificate_bytes, tree_json
from breakdown.answers.common import budget_for
from breakdown.answers.context import Context
from breakdown.answers.criteria import values_of
from breakdown.answers.gate import (
    judge,
    rows_tolerated,
    share_warnings,
    verdict_of,
)
from breakdown.answers.harm import gate_metrics, harm_of, harm_warnings, majority_warnings
from breakdown.answers.models import describe_fit, fit_warnings, not_converged, pinned
from breakdown.answers.plane import plane_of
from breakdown.answers.posing import fit_asked, on_levels, pose
from breakdown.answers.recommendations import harden_request, recommend
from breakdown.answers.sentences import (
    STOPPED_EARLY,
    bad_rows,
    if_relaxed,
    stopped_early,
    summarise,
)
from breakdown.answers.table import Table
from breakdown.answers.witnesses import witness_of, witness_warnings
from breakdown.attack.confirm import Refit
from breakdown.attack.gap import find_gap
from breakdown.budget import Budget
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.prover.tree.cover import find_cover
from breakdown.solvers.fitting import Fitted, fit_model
from breakdown.studies.bracket import Bracket, find_bracket, with_possible_rows
from breakdown.studies.harm import harm_to


def run(request: BreakdownRequest, context: Context) -> BreakdownResult:
    table, test, budget = context.table, context.test_table, budget_for(request, context)
    budget.progress(0.0, "fitting")
    fitted = fit_asked(request, table, budget)
    budget.progress(0.05, "searching the broken half-space")
    posed = pose(request, fitted, table, test, budget)
    fitted, question = posed.fitted, posed.question
    tolerated = rows_tolerated(request.tolerate_fraction, fitted.problem.n_rows)
    bracket = find_bracket(question, posed.turn, budget.part(0.1, 0.8), tolerated)
    question = on_levels(question, table)
    bracket = with_possible_rows(bracket, question, posed.turn, budget.part(0.8, 0.9), tolerated)
    shots: list[Refit] = []
    if tolerated and attacks_metrics(request, bracket):
        budget.progress(0.9, "attacking the metrics")
        metrics = [*gate_metrics(question, table, test).values()]
        shots = harm_to(question, metrics, tolerated, budget.part(0.9, 0.95))
    advice = recommend(request, table, test, bracket, budget.part(0.95, 1.0))

    bound, witness, gap = bracket.bound, bracket.witness, bracket.gap
    certificate = certificate_bytes(
        fitted.space,
        fitted.solution,
        dataset_id=request.dataset_id,
        model=pinned(request.model, fitted.problem.regularization),
        contamination=request.contamination,
        criterion=request.criterion,
        angle_metric=request.angle_metric,
        reference_direction=request.reference_direction,
        rows_lower=bound.rows_lower,
        proof=tree_json(bound.tree),
        grounds=[bound.grounds] if bound.grounds else [],
        witness_fit=witness and witness.solution.theta.tolist(),
        relaxed_fit=bracket.relaxed and bracket.relaxed.solution.theta.tolist(),
        minus_fit=gap and gap.minus.theta.tolist(),
        shots=[Shot.of(shot, table) for shot in shots],
        recommendations=advice,
    )
    context.attach("certificate", certificate)
    if witness is not None and not question.fit.constant:
        context.attach("plane", plane_of(question.fit, witness).model_dump_json().encode())
    return result_of(request, table, test, fitted, bracket, shots, advice, budget.truncated)


def attacks_metrics(request: BreakdownRequest, bracket: Bracket) -> bool:
    """A gate at 90° does, unless it has failed anyway."""
    tolerated = rows_tolerated(request.tolerate_fraction, bracket.question.problem.n_rows)
    if not (tolerated and bracket.question.right_angle):
        return False
    return verdict_of(bracket.rows_lower, bracket.rows_upper, tolerated) != "fail"


def result_of(
    request: BreakdownRequest,
    table: Table,
    test: Table,
    fitted: Fitted,
    bracket: Bracket,
    shots: Sequence[Refit],
    advice: list[Recommendation],
    truncated: bool,
) -> BreakdownResult:
    """It searches for nothing: verification calls it again, on what the evidence holds."""
    space, problem, n = fitted.space, fitted.problem, fitted.problem.n_rows
    question, gap, witness = bracket.question, bracket.gap, bracket.witness
    lower, upper, values = bracket.rows_lower, bracket.rows_upper, values_of(question, witness)
    tolerated, verdict, reason = rows_tolerated(request.tolerate_fraction, n), None, None
    warnings = fit_warnings(fitted) + _warnings(bracket, table) + majority_warnings(question)
    harm = harm_of(question, table, test, shots) if attacks_metrics(request, bracket) else []
    relaxed = len(bracket.relaxed.corruption) if bracket.relaxed else None
    if tolerated is not None:
        cited = relaxed if relaxed and relaxed > tolerated else upper
        verdict, reason = judge(request, question, values, lower, cited, tolerated)
        warnings += share_warnings(request.tolerate_fraction or 0, n)
        if verdict == "pass":
            warnings += harm_warnings(harm, bad_rows(tolerated, request.contamination))
    estimate = gap.rows_estimate() if gap else None
    # A gate that fails at once asks for no proof.
    unproved = lower == 1 and upper != 1 and verdict != "fail" and tolerated != 0
    no_proof = no_proof_reason(question) if unproved else None
    if no_proof and problem.regularization == 0:
        warnings.append(Notice(code="no_certificate", message=no_proof))
    on_test_rows = isinstance(request.criterion, MetricCriterion)
    summary = summarise(request, values, lower, upper, n, bool(witness and witness.separated))
    is_dense = table.dataset.stored_entries is None
    return BreakdownResult(
        summary=summary
        + if_relaxed(relaxed)
        + f" {STOPPED_EARLY}" * stopped_early(verdict, lower, upper),
        warnings=warnings,
        truncated=truncated,
        n_rows=n,
        rows_lower=lower,
        rows_estimate=None if estimate is None else min(max(estimate, lower), upper or estimate),
        rows_upper=upper,
        fraction_lower=lower / n,
        fraction_upper=None if upper is None else upper / n,
        paper_lower_bound=gap.paper_lower_bound() if gap else None,
        paper_upper_bound=gap.paper_upper_bound() if gap else None,
        gap=_gap(bracket),
        fit=describe_fit(space, problem, fitted.solution, weights=table.weights),
        minus_fit=describe_fit(space, problem, gap.minus, True, table.weights) if gap else None,
        witness=witness_of(witness, table) if witness else None,
        relaxed_witness=witness_of(bracket.relaxed, table) if bracket.relaxed else None,
        radius=question.radius if question.radius < math.inf else None,
        rows_tolerated=tolerated,
        verdict=verdict,
        verdict_reason=reason,
        recommendations=advice,
        harden_request=harden_request(request, verdict) if is_dense else None,
        criterion_values=values,
        harm=harm,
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
    stalled = witness is not None and not (witness.solution.converged or witness.separated)
    stalled = stalled or (gap is not None and not gap.minus.converged)
    warnings = [not_converged("a broken model")] if stalled else []
    return warnings + (witness_warnings(witness, table) if witness else [])


def warm() -> None:
    rows, signs = np.linspace(-1, 1, 24).reshape(12, 2) ** [1, 2], np.repeat([-1.0, 1.0], 6)
    budget = Budget("quick")
    fitted = fit_model(rows, signs, ModelSpec(LOSSES["sigmoid"], (0.05,)), budget)
    gap = find_gap(fitted, "euclidean", budget)
    find_bracket(gap.question, gap, budget)
    if cover := find_cover(gap.question, 0, budget, 0.1):
        cover.widest_turn()
