"""What `harden` asks about each model, and the figures and the verdict that it reads from that."""

from collections.abc import Sequence
from typing import get_args

from breakdown.api_schemas.criteria import MetricCriterion
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult
from breakdown.api_schemas.kinds.guarantee import GuaranteeRequest
from breakdown.api_schemas.kinds.harden import (
    Candidate,
    CandidateBracket,
    Floor,
    Floors,
    HardenRequest,
    Judged,
)
from breakdown.api_schemas.models import Model, pinned
from breakdown.budget import Effort
from breakdown.data.table import Table
from breakdown.findings.guarantee import proved_limit, worst_of
from breakdown.findings.refits import Refit
from breakdown.proof.criteria.metrics import NoWorseThan
from breakdown.proof.limits import Limits
from breakdown.proof.question import Question
from breakdown.results.brackets import Verdict, concluded, rows_tolerated
from breakdown.results.models import as_proved, with_constants
from breakdown.results.posing import metrics_of, weakest_pair
from breakdown.results.retraining.specs import readings_for
from breakdown.results.witnesses import bad_rows_of

_SHARED = {"dataset_id", "effort", "contamination", "angle_metric", "seed"}
_ANY_FALL = MetricCriterion(type="metric", metric="accuracy", max_drop=0.0)


def gate_request(request: HardenRequest, model: Model, whole: bool = False) -> BreakdownRequest:
    """A gate stops at its verdict, so the `whole` bracket is asked for with no share."""
    asked = _SHARED | {"criterion", "reference_direction", *["tolerate_fraction"] * (not whole)}
    return BreakdownRequest(kind="breakdown", model=model, **request.model_dump(include=asked))


def refits_request(request: HardenRequest, model: Model, by_criterion: bool) -> BreakdownRequest:
    """About a model that is no spec. For its floors, an attack is aimed at accuracy."""
    asked = request if by_criterion else request.model_copy(update={"criterion": _ANY_FALL})
    return gate_request(asked, model)


def guarantee_request(request: HardenRequest, model: Model) -> GuaranteeRequest:
    fields = request.model_dump(include=_SHARED)
    share = request.tolerate_fraction
    return GuaranteeRequest(
        kind="guarantee", model=model, fraction=share, draws=0, curve=False, **fields
    )


def own_models(request: HardenRequest, strength: float, table: Table) -> tuple[Model, Model]:
    """The user's model as a candidate: if its steps are frozen already, and if they are not."""
    model = request.model
    single = pinned(model, strength) if model.regularization_grid else model
    return as_proved(single, request.contamination, table), with_constants(model, table)


def as_gate(
    request: HardenRequest, model: Model, bracket: BreakdownResult, table: Table
) -> BreakdownResult:
    """A whole bracket, with the verdict at the request's share."""
    bracket = bracket.model_copy(update={"rows_tolerated": rows_tolerated(request, table)})
    return concluded(gate_request(request, model), bracket, table)


def judged(gate: BreakdownResult, effort: Effort) -> Judged:
    return Judged(
        effort=effort,
        bracket=CandidateBracket(rows_lower=gate.rows_lower, rows_upper=gate.rows_upper),
        verdict=gate.verdict,
        weakest_pair=gate.weakest_pair,
    )


def judged_by_floors(
    asked: GuaranteeRequest,
    question: Question,
    tables: tuple[Table, Table],
    limits: Limits,
    refits: Sequence[Refit] | None,
    effort: Effort,
) -> Judged:
    """`refits` is None unless the model was attacked."""
    metrics, pair = metrics_of(Floors.model_fields, question, tables[1]), None
    readings = readings_for(asked, *tables, asked.bad_rows(tables[0].dataset))
    floors = {
        name: Floor(clean=metric.clean, proved=proved_limit(metric, question, limits))
        for name, metric in metrics.items()
    }
    for name, floor in floors.items() if refits is not None else ():
        floor.shown, worst = worst_of(metrics[name], question, refits or ())
        if readings is not None:
            # The attack leaves the steps frozen, so its rows are replayed.
            replay = readings.replayed(bad_rows_of(worst, tables[0]), None)
            retrained = readings.clean if replay is None else replay.model
            floor.shown = min(readings.metric(name, retrained), floor.clean)
        if (floor.proved or 0) > floor.shown + 1e-9:
            raise AssertionError("A witness does worse than the proved limit.")
        pair = pair or weakest_pair(NoWorseThan(metrics[name]), worst, tables[0])
    return Judged(effort=effort, guarantee=Floors.model_validate(floors), weakest_pair=pair)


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


def verdict_on(
    request: HardenRequest, choice: Candidate | None, test: Judged | None
) -> Verdict | None:
    if request.criterion is None:
        return None
    return "fail" if choice is None else (test and test.verdict) or choice.verdict
