"""What is proved of one model, by the calls that its own `breakdown` or `guarantee` job makes."""

from typing import get_args

from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult
from breakdown.api_schemas.kinds.guarantee import GuaranteeRequest
from breakdown.api_schemas.kinds.harden import (
    CandidateBracket,
    Floor,
    Floors,
    HardenRequest,
    Judged,
)
from breakdown.api_schemas.models import Model
from breakdown.attack.harm import harm_to
from breakdown.budget import Budget, Effort
from breakdown.data.table import Table
from breakdown.findings.guarantee import Watched, proved_floor, worst_of
from breakdown.jobs.bracketing import bracketed
from breakdown.proof.criteria.metrics import AtLeast
from breakdown.proof.grounds import checked_limits
from breakdown.proof.question import AnyQuestion
from breakdown.results.criteria import metrics_of, weakest_pair
from breakdown.results.gate import concluded
from breakdown.results.posing import fit_asked, pose
from breakdown.results.retraining.specs import may_prove
from breakdown.solvers.minima import refitter
from breakdown.studies.guarantee import grounds_for

_SHARED = {"dataset_id", "effort", "contamination", "angle_metric", "seed"}


def gate_request(request: HardenRequest, model: Model) -> BreakdownRequest:
    asked = _SHARED | {"criterion", "reference_direction", "tolerate_fraction"}
    return BreakdownRequest(kind="breakdown", model=model, **request.model_dump(include=asked))


def guarantee_request(request: HardenRequest, model: Model) -> GuaranteeRequest:
    fields = request.model_dump(include=_SHARED)
    return GuaranteeRequest(kind="guarantee", model=model, rows=0, **fields)


def tuned_strength(request: HardenRequest, table: Table, budget: Budget) -> float:
    """Of the user's own model."""
    return fit_asked(gate_request(request, request.model), table, budget).problem.regularization


def question_about(
    request: HardenRequest, model: Model, table: Table, budget: Budget
) -> AnyQuestion:
    asked = guarantee_request(request, model)
    return pose(asked, fit_asked(asked, table, budget), table, table, budget).question


def gated(
    request: HardenRequest,
    model: Model,
    tables: tuple[Table, Table],
    budget: Budget,
    whole: bool = False,
) -> Judged:
    """It stops at the verdict, unless the `whole` bracket is wanted."""
    asked = gate_request(request, model)
    open_ended = asked.model_copy(update={"tolerate_fraction": None})
    found = bracketed(open_ended if whole else asked, *tables, budget)[0]
    if whole:
        found.rows_tolerated = request.bad_rows(found.n_rows)
        found = concluded(asked, found, tables[0])
    return judged(found, budget.effort)


def judged(gate: BreakdownResult, effort: Effort) -> Judged:
    return Judged(
        effort=effort,
        bracket=CandidateBracket(rows_lower=gate.rows_lower, rows_upper=gate.rows_upper),
        verdict=gate.verdict,
        weakest_pair=gate.weakest_pair,
    )


def guaranteed(
    request: HardenRequest,
    model: Model,
    tables: tuple[Table, Table],
    budget: Budget,
    attacked: bool = False,
) -> Judged:
    rows = request.bad_rows(tables[0].dataset.n_rows)
    asked = guarantee_request(request, model)
    # The floors and the attacks are a stand-in's, so a model that differs from it gets neither.
    covered = may_prove(asked, tables[0], rows)
    attacked = attacked and covered
    question, pair = question_about(request, model, tables[0], budget), None
    metrics = metrics_of(Floors.model_fields, question, tables[1])
    grounds = grounds_for(question, Watched(metrics), rows, None, budget) if covered else []
    limits = checked_limits(question, rows, grounds, refitter(question))
    floors = {
        name: Floor(clean=metric.clean, proved=proved_floor(metric, question, limits) or None)
        for name, metric in metrics.items()
    }
    refits = harm_to(question, [*metrics.values()], rows, budget) if rows and attacked else []
    for name, floor in floors.items() if attacked else ():
        floor.shown, worst = worst_of(metrics[name], question, refits)
        if (floor.proved or 0) > floor.shown + 1e-9:
            raise AssertionError("A witness does worse than the proved limit.")
        pair = pair or weakest_pair(AtLeast(metrics[name]), worst, tables[0])
    return Judged(effort=budget.effort, guarantee=Floors.model_validate(floors), weakest_pair=pair)


def tighter(old: Judged, new: Judged) -> Judged:
    """Two searches of one question. A time limit can leave the later one the weaker."""
    effort = max(old.effort, new.effort, key=get_args(Effort).index)
    pair = new.weakest_pair or old.weakest_pair
    if old.bracket and new.bracket:
        uppers = [each.rows_upper for each in (old.bracket, new.bracket)]
        bracket = CandidateBracket(
            rows_lower=max(old.bracket.rows_lower, new.bracket.rows_lower),
            rows_upper=min((upper for upper in uppers if upper is not None), default=None),
        )
        verdict = old.verdict if new.verdict == "inconclusive" else new.verdict
        return Judged(effort=effort, bracket=bracket, verdict=verdict, weakest_pair=pair)
    assert old.guarantee and new.guarantee
    floors = {
        name: floor.model_copy(
            update={"proved": max(floor.proved or 0, before.proved or 0) or None}
        )
        for (name, floor), (_, before) in zip(new.guarantee, old.guarantee, strict=True)
    }
    return Judged(effort=effort, guarantee=Floors.model_validate(floors), weakest_pair=pair)
