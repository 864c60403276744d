"""`harden`'s figures for a vote, or for a model of the user's that is only refitted."""

from breakdown.api_schemas.kinds.harden import (
    CandidateBracket,
    Floor,
    Floors,
    Judged,
)
from breakdown.budget import Effort
from breakdown.results.brackets import rows_tolerated, verdict_of
from breakdown.results.retraining.readings import Readings, Replay
from breakdown.results.retraining.vote_proofs import VoteProof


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
