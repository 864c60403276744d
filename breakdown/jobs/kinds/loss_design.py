"""The `loss_design` job: a shard scores and quickly proves each ρ; the best get the full effort."""

from dataclasses import asdict, replace
from typing import Any

from breakdown.api_schemas.kinds.loss_design import LossDesignRequest, LossDesignResult
from breakdown.api_schemas.models import pinned
from breakdown.budget import Budget
from breakdown.data.table import Table
from breakdown.findings.gap import Gap
from breakdown.findings.loss_design import RhoScore, best, gap_at, refined, score, scored_gap
from breakdown.jobs.context import Context, as_first_tuned, budget_for
from breakdown.prover.drivers import lower_bound
from breakdown.results.certificates import CapProof, certificate_of
from breakdown.results.loss_design import (
    ARBITRARY,
    fixed_model,
    result_of,
)
from breakdown.results.models import spec_on
from breakdown.solvers.fitting import Fitted, fit_model


def base_fit(request: LossDesignRequest, table: Table, budget: Budget) -> Fitted:
    """A grid is tuned on the uncapped loss, so that every ρ has the same λ."""
    model = fixed_model(request, table).capped(None)
    spec = spec_on(model, table)
    return fit_model(table.features, table.signs(), spec, budget)


def suits_threads(request: LossDesignRequest) -> bool:
    return True


def run_shard(request: LossDesignRequest, index: int, context: Context) -> dict[str, Any]:
    budget, rho = budget_for(request, context), request.scanned()[index]
    budget.progress(0.0, "scanning ρ")
    base = base_fit(request, context.table, budget)
    scoring = budget.with_allowance()
    found, gap = scored_gap(base, rho, request.angle_metric, scoring)
    budget.progress(0.5, "proving")
    proof = None if gap is None else _cap_proof(rho, gap, budget.aside("quick")).model_dump()
    return {
        "regularization": base.problem.regularization,
        "score": asdict(found),
        "rough": scoring.truncated,
        "proof": proof,
        "truncated": budget.truncated,
    }


def _cap_proof(rho: float, gap: Gap, budget: Budget) -> CapProof:
    proof = lower_bound(gap.question, gap, gap.question.problem.n_rows, budget)
    fit = gap.fit.theta.tolist()
    return CapProof(rho=rho, rows_lower=proof.rows_lower, fit=fit, grounds=proof.grounds)


def merge(request: LossDesignRequest, shards: list[Any], context: Context) -> LossDesignResult:
    budget, metric = budget_for(request, context), request.angle_metric
    truncated = any(shard["truncated"] for shard in shards)
    tuned, shards = as_first_tuned(request, shards)
    # A search that was cut short can overstate the gap, and so win.
    shards = [shard for shard in shards if not shard.get("rough")] or shards[:1]
    base = base_fit(tuned, context.table, budget)
    scores = [RhoScore(**shard["score"]) for shard in shards]
    loosest = request.scanned()[-1]
    if not any(each.gap or each.rho == loosest for each in scores):
        # Time ran out among caps so low that their fits are constant.
        scores.append(score(base, loosest, metric, budget.with_allowance()))
    if request.refine:
        scores = refined(
            scores,
            lambda rho: score(base, rho, metric, budget.with_allowance()),
            budget.part(0, 0.4),
        )
    winner, n = best(scores), base.problem.n_rows

    gap = gap_at(base, winner.rho, metric, budget.with_allowance())
    proof = lower_bound(gap.question, gap, n, budget.part(0.4, 0.7))
    # A job that the first release began has shards without proofs.
    others = [CapProof(**shard["proof"]) for shard in shards if shard.get("proof")]
    quick_at_winner = max((cap.rows_lower for cap in others if cap.rho == winner.rho), default=1)
    others = sorted((c for c in others if c.rho != winner.rho), key=lambda c: -c.rows_lower)
    promising = others and others[0].rows_lower > quick_at_winner and request.effort != "quick"
    if promising and not budget.expired():
        rho = others[0].rho
        harder = _cap_proof(
            rho, gap_at(base, rho, metric, budget.with_allowance()), budget.part(0.7, 1.0)
        )
        others[0] = max(others[0], harder, key=lambda cap: cap.rows_lower)
    model = fixed_model(request, context.table).capped(winner.rho)
    model = pinned(model, base.problem.regularization)
    certificate = certificate_of(
        base.space,
        gap.fit,
        dataset_id=request.dataset_id,
        model=model,
        contamination=ARBITRARY,
        angle_metric=metric,
        rows_lower=proof.rows_lower,
        grounds=proof.grounds,
        cap_proofs=others,
    )
    context.attach("certificate", certificate.model_dump_json().encode())
    truncated = truncated or budget.truncated
    fitted = replace(base, problem=gap.question.problem, solution=gap.fit)
    elsewhere = {cap.rho: cap.rows_lower for cap in others}
    return result_of(request, context.table, fitted, scores, proof.rows_lower, elsewhere, truncated)
