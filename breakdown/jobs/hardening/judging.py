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
from breakdown.budget import Budget, Effort
from breakdown.data.table import Table
from breakdown.findings.guarantee import Watched, proved_metrics, worst_of
from breakdown.findings.refits import Refit
from breakdown.jobs.bracketing import bracketed
from breakdown.jobs.classes import judging as of_classes
from breakdown.proof.corruption import Corruption
from breakdown.proof.grounds import checked_limits
from breakdown.proof.question import Question
from breakdown.results.classes import posing
from breakdown.results.criteria import clean_value, metric_of
from breakdown.results.gate import concluded
from breakdown.results.posing import fit_asked, pose
from breakdown.results.retraining.specs import may_prove
from breakdown.solvers.fitting import refitter
from breakdown.studies.guarantee import grounds_for
from breakdown.studies.harm import harm_to

_SHARED = {"dataset_id", "effort", "contamination", "angle_metric", "seed"}


def gate_request(request: HardenRequest, model: Model) -> BreakdownRequest:
    asked = _SHARED | {"criterion", "reference_direction", "tolerate_fraction"}
    return BreakdownRequest(kind="breakdown", model=model, **request.model_dump(include=asked))


def guarantee_request(request: HardenRequest, model: Model) -> GuaranteeRequest:
    fields = request.model_dump(include=_SHARED)
    return GuaranteeRequest(kind="guarantee", model=model, rows=0, **fields)


def tuned_strength(request: HardenRequest, table: Table, budget: Budget) -> float:
    """Of the user's own model."""
    asked = gate_request(request, request.model)
    if table.dataset.has_several_classes:
        return posing.fit_asked(asked, table, budget).problem.regularization
    return fit_asked(asked, table, budget).problem.regularization


def question_about(request: HardenRequest, model: Model, table: Table, budget: Budget) -> Question:
    """Of several classes, only what they share."""
    asked = guarantee_request(request, model)
    if table.dataset.has_several_classes:
        return posing.pose(asked, posing.fit_asked(asked, table, budget)).geometry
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
    if tables[0].dataset.has_several_classes:
        return of_classes.guaranteed(asked, rows, tables, budget, covered, attacked)
    question = question_about(request, model, tables[0], budget)
    metrics = {
        name: metric
        for name in ("accuracy", "balanced_accuracy")
        if (metric := metric_of(name, question, tables[1])) is not None
    }
    grounds = grounds_for(question, Watched(metrics), rows, None, budget) if covered else []
    limits = checked_limits(question, rows, grounds, refitter(question))
    floors = {
        name: Floor(clean=clean_value(metrics[name], question), proved=proved or None)
        for name, proved in proved_metrics(question, Watched(metrics), limits).items()
    }
    if attacked:
        clean = Refit(question, Corruption(), question.fit, False)
        shots = harm_to(question, [*metrics.values()], rows, budget) if rows else []
        for name, floor in floors.items():
            shown = worst_of(metrics[name], clean, shots)[0]
            if (floor.proved or 0) > shown + 1e-9:
                raise AssertionError("A witness does worse than the proved limit.")
            floor.shown = round(shown, 11)
    return Judged(effort=budget.effort, guarantee=Floors.model_validate(floors))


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
