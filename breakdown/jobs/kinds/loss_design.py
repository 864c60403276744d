"""The `loss_design` job: a shard scores and quickly proves each ρ; the best get the full effort."""

from dataclasses import asdict, replace
from typing import Any

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.contamination import ArbitraryContamination
from breakdown.api_schemas.kinds.loss_design import LossDesignRequest, LossDesignResult, RhoPoint
from breakdown.api_schemas.models import Model
from breakdown.budget import Budget
from breakdown.data.table import Table
from breakdown.findings.gap import Gap, question_of
from breakdown.jobs.context import Context, budget_for
from breakdown.jobs.shard_tuning import as_first_tuned
from breakdown.prover.tree.search import prove
from breakdown.results.assumptions import assumptions_of
from breakdown.results.certificates import CapProof, certificate_of, tree_json
from breakdown.results.freezing import with_constants, with_fixed_steps
from breakdown.results.model_names import model_name
from breakdown.results.models import fit_warnings, pinned, spec_on
from breakdown.solvers.fitting import Fitted, fit_model
from breakdown.studies.loss_design import RhoScore, best, gap_at, refined, score, scored_gap
from breakdown.wording import counted

_NOTICEABLE_ERROR = 0.02
_ARBITRARY = ArbitraryContamination(type="arbitrary")


def fixed_model(request: LossDesignRequest, table: Table) -> Model:
    """Its choice must come with a proof, so what arbitrary rows would change is fixed."""
    return with_fixed_steps(request.base_model(), _ARBITRARY, table)


def base_fit(request: LossDesignRequest, table: Table, budget: Budget) -> Fitted:
    """A grid is tuned on the uncapped loss, so that every ρ has the same λ."""
    model = fixed_model(request, table).model_copy(update={"rho": None})
    spec = spec_on(model, table)
    return fit_model(table.features, table.signs(), spec, budget)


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
    proof = prove(gap.question, gap.fit, gap.minus, gap.question.problem.n_rows, budget)
    fit = gap.fit.theta.tolist()
    return CapProof(rho=rho, rows_lower=proof.rows_lower, fit=fit, proof=tree_json(proof))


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
    proof = prove(gap.question, gap.fit, gap.minus, n, budget.part(0.4, 0.7))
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
    model = pinned(fixed_model(request, context.table), base.problem.regularization, rho=winner.rho)
    certificate = certificate_of(
        base.space,
        gap.fit,
        dataset_id=request.dataset_id,
        model=model,
        contamination=_ARBITRARY,
        angle_metric=metric,
        rows_lower=proof.rows_lower,
        proof=tree_json(proof),
        cap_proofs=others,
    )
    context.attach("certificate", certificate.model_dump_json().encode())
    truncated = truncated or budget.truncated
    fitted = replace(base, problem=gap.question.problem, solution=gap.fit)
    elsewhere = {cap.rho: cap.rows_lower for cap in others}
    return result_of(request, context.table, fitted, scores, proof.rows_lower, elsewhere, truncated)


def result_of(
    request: LossDesignRequest,
    table: Table,
    fitted: Fitted,
    scores: list[RhoScore],
    rows_lower: int,
    elsewhere: dict[float, int] | None,
    truncated: bool,
) -> LossDesignResult:
    """It searches for nothing: verification calls it again, on what the evidence holds."""
    winner, model = best(scores), with_constants(fixed_model(request, table), table)
    proved = {} if elsewhere is None else {winner.rho: rows_lower} | elsewhere
    leader = max(proved, key=lambda rho: (proved[rho], rho == winner.rho, rho), default=None)
    return LossDesignResult(
        summary=_summary(model, winner, rows_lower) + _by_proof(proved, leader, winner.rho),
        warnings=fit_warnings(fitted) + _warnings(winner, scores),
        truncated=truncated,
        n_rows=fitted.problem.n_rows,
        rho_star=winner.rho,
        model=pinned(model, fitted.problem.regularization, rho=winner.rho),
        rows_lower=rows_lower,
        assumptions=assumptions_of(model, question_of(fitted, request.angle_metric), table.dataset),
        points=[RhoPoint(**asdict(each), rows_lower=proved.get(each.rho)) for each in scores],
        rho_best_proved=leader,
    )


def _summary(model: Model, winner: RhoScore, rows_lower: int) -> str:
    name = model_name(model.model_copy(update={"rho": None}))
    cap = "uncapped" if winner.cap is None else f"capped at {winner.cap:.3g}"
    text = (
        f"The {name} loss is hardest to break at ρ* = {winner.rho:g} ({cap}), where its held-out "
        f"error is {winner.cv_error:.1%}{', with the scaling fixed' * model.has_frozen_scaling()}."
    )
    if winner.rows_estimate is not None:
        rows = counted(winner.rows_estimate, "arbitrary row")
        text += f" An estimated {rows} {'breaks' if winner.rows_estimate == 1 else 'break'} it."
    return text + (
        f" It is proved that fewer than {rows_lower:,} cannot." if rows_lower > 1 else ""
    )


def _by_proof(proved: dict[float, int], leader: float | None, rho_star: float) -> str:
    if leader is None or len(proved) == 1 or proved[leader] == 1:
        return ""
    if leader == rho_star:
        return " No other ρ has a better proved bound."
    return f" By the proved bound, ρ = {leader:g} is best: fewer than {proved[leader]:,} cannot."


def _warnings(winner: RhoScore, scores: list[RhoScore]) -> list[Notice]:
    accurate = min(scores, key=lambda score: score.cv_error)
    if winner.cv_error <= accurate.cv_error + _NOTICEABLE_ERROR:
        return []
    message = (
        f"Robustness costs accuracy here: the held-out error is {winner.cv_error:.1%} at ρ*, and "
        f"{accurate.cv_error:.1%} at ρ = {accurate.rho:g}."
    )
    return [Notice(code="robust_but_less_accurate", message=message)]
