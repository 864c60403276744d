"""A whole bracket with its verdict: what a job, a recommendation and `harden` each ask for."""

from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult, Plane
from breakdown.attack.harm import harm_to
from breakdown.budget import Budget
from breakdown.data.table import Table
from breakdown.findings.refits import Refit
from breakdown.jobs.plane import plane_of_refit, redrawn
from breakdown.jobs.retraining import retrained_bracket
from breakdown.results.brackets import attacks_metrics, result_of
from breakdown.results.certificates import CertificateFile, Shot, certificate_of
from breakdown.results.gate import concluded, rows_tolerated
from breakdown.results.harm import gate_metrics
from breakdown.results.models import pinned
from breakdown.results.posing import fit_asked, on_levels, pose
from breakdown.results.retraining.specs import may_prove
from breakdown.studies.bracket import find_bracket, with_possible_rows


def bracketed(
    request: BreakdownRequest, table: Table, test: Table, budget: Budget
) -> tuple[BreakdownResult, CertificateFile, Plane | None]:
    proving = may_prove(request, table, 1)
    result, certificate, plane = find(request, table, test, proving, budget.part(0.0, 0.9))
    result = concluded(request, result, table)
    attacks = [shot.bad_rows for shot in certificate.shots]
    if real := retrained_bracket(request, table, test, result, attacks, budget.part(0.9, 1.0)):
        certificate.stand_in, result, plane = result, real, redrawn(real, table)
    result.truncated = result.truncated or budget.truncated
    return result, certificate, plane if result.witness else None


def find(
    request: BreakdownRequest, table: Table, test: Table, proving: bool, budget: Budget
) -> tuple[BreakdownResult, CertificateFile, Plane | None]:
    budget.progress(0.0, "fitting")
    fitted = fit_asked(request, table, budget)
    budget.progress(0.05, "searching the broken half-space")
    posed = pose(request, fitted, table, test, budget)
    fitted, question, turn = posed.fitted, posed.question, posed.turn
    tolerated = rows_tolerated(request.tolerate_fraction, table.dataset.n_rows)
    bracket = find_bracket(question, turn, budget.part(0.1, 0.85), tolerated, proving)
    question = on_levels(question, table, is_gate=tolerated is not None)
    turn = turn and turn.under(question.contamination)
    bracket = with_possible_rows(bracket, question, turn, budget.part(0.85, 0.95))
    shots: list[Refit] = []
    if tolerated and attacks_metrics(request, bracket, table):
        budget.progress(0.95, "attacking the metrics")
        metrics = [*gate_metrics(request, question, table, test).values()]
        shots = harm_to(question, metrics, tolerated, budget.part(0.95, 1.0))

    bound, witness, gap = bracket.bound, bracket.witness, bracket.gap
    certificate = certificate_of(
        fitted.space,
        fitted.solution,
        dataset_id=request.dataset_id,
        model=pinned(request.model, fitted.problem.regularization),
        contamination=request.contamination,
        criterion=request.criterion,
        angle_metric=request.angle_metric,
        reference_direction=request.reference_direction,
        rows_lower=bound.rows_lower,
        grounds=bound.grounds,
        witness_fit=witness and witness.solution.theta.ravel().tolist(),
        relaxed_fit=bracket.relaxed and bracket.relaxed.solution.theta.ravel().tolist(),
        minus_fit=gap and gap.minus.theta.tolist(),
        shots=[Shot.of(shot, table) for shot in shots],
    )
    drawn = witness is not None and not (question.several_classes or question.fit.constant)
    plane = plane_of_refit(question.fit, witness) if witness and drawn else None
    result = result_of(request, table, test, fitted, bracket, shots, budget.truncated)
    return result, certificate, plane
