"""The `loss_design` job: one shard for each ρ, then refinement and a proof at the best."""

from dataclasses import asdict, replace
from typing import Any

from api_schemas.base import Notice
from api_schemas.kinds.loss_design import LossDesignRequest, LossDesignResult, RhoPoint
from breakdown.budget import Budget
from breakdown.fitting import Fitted, fit_model
from breakdown.loss_design import RhoScore, best, gap_at, refined, score
from breakdown.prover.search import prove
from workers.tasks.certificates import certificate_bytes
from workers.tasks.common import budget_for
from workers.tasks.context import Context
from workers.tasks.models import fit_warnings, model_name, pinned, spec_of

_NOTICEABLE_ERROR = 0.02


def _base_fit(request: LossDesignRequest, context: Context, budget: Budget) -> Fitted:
    """A grid is tuned on the uncapped loss, so that every ρ has the same λ."""
    table, model = context.table, request.base_model().model_copy(update={"rho": None})
    spec = spec_of(model, table.features.shape[1], table.dataset.positive)
    return fit_model(table.features, table.signs(), spec, budget)


def run_shard(request: LossDesignRequest, index: int, context: Context) -> dict[str, Any]:
    budget, rho = budget_for(request, context), request.scanned()[index]
    budget.progress(0.0, "scanning ρ")
    found = score(_base_fit(request, context, budget), rho, request.angle_metric, budget)
    return {"score": asdict(found), "truncated": budget.truncated}


def merge(request: LossDesignRequest, shards: list[Any], context: Context) -> LossDesignResult:
    budget, metric = budget_for(request, context), request.angle_metric
    base = _base_fit(request, context, budget)
    scores = [RhoScore(**shard["score"]) for shard in shards]
    if request.refine:
        scores = refined(scores, lambda rho: score(base, rho, metric, budget), budget.part(0, 0.4))
    winner, n = best(scores), base.problem.n_rows

    gap = gap_at(base, winner.rho, metric, budget)
    proof = prove(gap.question, gap.fit, gap.minus, n, budget.part(0.4, 1.0))
    model = pinned(request.base_model(), base.problem.regularization, rho=winner.rho)
    question = {"dataset_id": request.dataset_id, "contamination": {"type": "arbitrary"}}
    context.attach("certificate", certificate_bytes(gap, proof, model=model, **question))
    return LossDesignResult(
        summary=_summary(request, winner, proof.rows_lower),
        warnings=fit_warnings(replace(base, solution=gap.fit)) + _warnings(winner, scores),
        truncated=budget.truncated or any(shard["truncated"] for shard in shards),
        n_rows=n,
        rho_star=winner.rho,
        model=model,
        rows_lower=proof.rows_lower,
        points=[RhoPoint(**asdict(point)) for point in scores],
    )


def _summary(request: LossDesignRequest, winner: RhoScore, rows_lower: int) -> str:
    name = model_name(request.base_model().model_copy(update={"rho": None}))
    cap = "uncapped" if winner.cap is None else f"capped at {winner.cap:.3g}"
    text = (
        f"The {name} loss is hardest to break at ρ* = {winner.rho:g} ({cap}), where its held-out "
        f"error is {winner.cv_error:.1%}."
    )
    if winner.rows_estimate is not None:
        text += f" An estimated {winner.rows_estimate:,} arbitrary rows break it."
    return text + (
        f" It is proved that fewer than {rows_lower:,} cannot." if rows_lower > 1 else ""
    )


def _warnings(winner: RhoScore, scores: list[RhoScore]) -> list[Notice]:
    accurate = min(scores, key=lambda score: score.cv_error)
    if winner.cv_error <= accurate.cv_error + _NOTICEABLE_ERROR:
        return []
    message = (
        f"Robustness costs accuracy here: the held-out error is {winner.cv_error:.1%} at ρ*, and "
        f"{accurate.cv_error:.1%} at ρ = {accurate.rho:g}."
    )
    return [Notice(code="robust_but_less_accurate", message=message)]
