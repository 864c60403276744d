"""A `loss_design` result, from the score of each ρ and what was proved there."""

from dataclasses import asdict

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.contamination import ArbitraryContamination
from breakdown.api_schemas.kinds.loss_design import LossDesignRequest, LossDesignResult, RhoPoint
from breakdown.api_schemas.models import Model, pinned
from breakdown.data.table import Table
from breakdown.findings.gap import question_of
from breakdown.findings.loss_design import RhoScore, best
from breakdown.results.caveats import assumptions_of, fit_warnings
from breakdown.results.models import with_constants, with_fixed_steps
from breakdown.results.sentences import model_name
from breakdown.solvers.fitting import Fitted
from breakdown.wording import counted

_NOTICEABLE_ERROR = 0.02


ARBITRARY = ArbitraryContamination(type="arbitrary")


def fixed_model(request: LossDesignRequest, table: Table) -> Model:
    """Its choice must come with a proof, so what arbitrary rows would change is fixed."""
    return with_fixed_steps(request.base_model(), ARBITRARY, table)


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
        model=pinned(model.capped(winner.rho), fitted.problem.regularization),
        rows_lower=rows_lower,
        assumptions=assumptions_of(model, question_of(fitted, request.angle_metric), table.dataset),
        points=[RhoPoint(**asdict(each), rows_lower=proved.get(each.rho)) for each in scores],
        rho_best_proved=leader,
    )


def _summary(model: Model, winner: RhoScore, rows_lower: int) -> str:
    name = model_name(model.capped(None))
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
