"""`harden`'s figures for a vote, or for a model of the user's that is only refitted."""

from breakdown.api_schemas.criteria import MetricCriterion
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest
from breakdown.api_schemas.kinds.harden import (
    CandidateBracket,
    Floor,
    Floors,
    HardenRequest,
    Judged,
)
from breakdown.api_schemas.models import Model
from breakdown.budget import Effort
from breakdown.results.brackets import rows_tolerated, verdict_of
from breakdown.results.choices import gate_request
from breakdown.results.retraining.readings import Readings, Replay
from breakdown.results.retraining.vote_proofs import VoteProof

_ANY_FALL = MetricCriterion(type="metric", metric="accuracy", max_drop=0.0)


def refits_request(request: HardenRequest, model: Model, by_criterion: bool) -> BreakdownRequest:
    """For the floors, an attack is aimed at accuracy."""
    asked = request if by_criterion else request.model_copy(update={"criterion": _ANY_FALL})
    return gate_request(asked, model)


def judged_by_refits(
    readings: Readings,
    proof: VoteProof | None,
    attack: Replay | None,
    by_criterion: bool,
    effort: Effort,
) -> Judged:
    rows = rows_tolerated(readings.request, readings.table) or 0
    if not by_criterion:
        floors = {
            name: Floor(
                clean=(clean := readings.metric(name, readings.clean)),
                proved=proof and proof.floor(name, None, rows),
                shown=attack and min(readings.metric(name, attack.model), clean),
            )
            for name in Floors.model_fields
            if readings.defined_metric(name, None)
        }
        return Judged(effort=effort, guarantee=Floors.model_validate(floors))
    upper = attack.size if attack and readings.broken(attack.model) else None
    upper = 0 if readings.broken(readings.clean) else upper
    lower = 0 if upper == 0 else 1 + (proof.safe_rows if proof else 0)
    bracket = CandidateBracket(rows_lower=lower, rows_upper=upper)
    return Judged(effort=effort, bracket=bracket, verdict=verdict_of(lower, upper, rows))
