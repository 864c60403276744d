"""Rechecks a `loss_design` result, by scanning again."""

from collections.abc import Iterator
from dataclasses import replace

from breakdown.answers.kinds.loss_design import base_fit, fixed_model, result_of
from breakdown.answers.verification.bounds import check_bound
from breakdown.answers.verification.cap_proofs import check_cap_proofs
from breakdown.answers.verification.evidence import Evidence, require
from breakdown.answers.verification.figures import check_figures
from breakdown.answers.verification.fits import as_tuned, check_fit
from breakdown.attack.gap import find_gap
from breakdown.studies.loss_design import best, gap_at, refined, score


def check_loss_design(evidence: Evidence) -> Iterator[str]:
    request, result, file = evidence.request, evidence.result, evidence.certificate
    metric, budget = request.angle_metric, evidence.budget()
    asked = (file.contamination.type, file.reference_direction, file.angle_metric)
    require(asked == ("arbitrary", None, metric), "The certificate answers another question.")

    base, rhos = base_fit(as_tuned(evidence), evidence.table, budget), request.scanned()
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
    model = fixed_model(request, evidence.table).model_copy(update={"rho": rho})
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
    yield from check_figures(evidence, expected, fitted)
