"""Rechecks a `loss_design` result, by scanning again."""

from collections.abc import Generator
from dataclasses import replace

from breakdown.findings.gap import find_gap
from breakdown.findings.loss_design import best, gap_at, refined, score
from breakdown.results.loss_design import fixed_model, result_of
from breakdown.results.models import spec_on
from breakdown.solvers.fitting import fit_model
from breakdown.verification.bounds import check_bound
from breakdown.verification.cap_proofs import check_cap_proofs
from breakdown.verification.evidence import Evidence, Rebuilt, require
from breakdown.verification.fits import as_tuned, check_fit


def check_loss_design(evidence: Evidence) -> Generator[str, None, Rebuilt]:
    request, result, file = evidence.request, evidence.result, evidence.certificate
    metric, budget = request.angle_metric, evidence.budget()
    asked = (file.contamination.type, file.reference_direction, file.angle_metric)
    require(asked == ("arbitrary", None, metric), "The certificate answers another question.")

    table, tuned, rhos = evidence.table, as_tuned(evidence), request.scanned()
    # Earlier editions froze balanced class weights as they were, and not to four digits.
    model = fixed_model(tuned, table) if evidence.is_current else tuned.base_model()
    spec = spec_on(model.model_copy(update={"rho": None}), table)
    base = fit_model(table.features, table.signs(), spec, budget)
    if result.truncated:
        reached = {point.rho for point in result.points if 0 <= point.rho <= 1}
        rhos = sorted(reached if request.refine else reached & {*rhos}) or rhos
    scores = [score(base, rho, metric, budget) for rho in rhos]
    if request.refine and not result.truncated:
        scores = refined(scores, lambda rho: score(base, rho, metric, budget), budget)
    rho = best(scores).rho
    require(rho == result.rho_star, f"A new scan gives ρ* = {rho:g}, not {result.rho_star:g}.")
    yield f"A new scan of {len(scores)} values gives the same ρ*."

    own = gap_at(base, rho, metric, budget)
    model = model.model_copy(update={"rho": rho})
    capped = replace(base, problem=own.question.problem, solution=own.fit)
    fitted = yield from check_fit(evidence, model, capped)
    gap = find_gap(fitted, metric, budget)
    require(gap.fit is fitted.solution, "The fit is not the minimiser: a broken model is better.")
    proof = yield from check_bound(evidence, gap.question)
    others = [each.rho for each in scores if each.rho != rho]
    # A kernel's proofs are in the space that the certificate names.
    stated = replace(fitted, problem=replace(fitted.problem, loss=base.problem.loss))
    elsewhere = yield from check_cap_proofs(
        evidence, base if fitted.space is base.space else stated, others
    )
    expected = result_of(
        request, evidence.table, fitted, scores, proof.rows_lower, elsewhere, result.truncated
    )
    if not evidence.is_current:
        expected.model = file.model
    return Rebuilt(expected, fitted)
