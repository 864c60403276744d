"""The warnings and assumptions of a restated result."""

from collections.abc import Sequence

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.witnesses import Assumption
from breakdown.results.harm import NO_BETTER_THAN_MAJORITY
from breakdown.results.retraining.procedure import Obstacle, Procedure
from breakdown.results.retraining.readings import Readings, Replay
from breakdown.wording import counted

_OF_THE_STAND_IN = ("not_converged", "no_better_than_majority", "no_certificate")
_OF_A_PROOF = ("exact_training", "solver_tolerance", "constant_c")


def contradicted() -> Obstacle:
    return Obstacle(
        "A refit by your own solver does worse than the exact minimum can, so a proof about that "
        "minimum would not hold for it. Lower its `tol`."
    )


def warnings_for(
    warnings: Sequence[Notice], readings: Readings, witness: Replay | None
) -> list[Notice]:
    found = [each for each in warnings if each.code not in _OF_THE_STAND_IN]
    if not readings.procedure.obstacles:
        found += [each for each in warnings if each.code == "no_certificate"]
    if not readings.beats_majority():
        found.append(NO_BETTER_THAN_MAJORITY)
    stalled = ["the clean rows"] * (not readings.clean.converged)
    stalled += ["the witness's rows"] * bool(
        witness and witness.size and not witness.model.converged
    )
    if stalled:
        message = (
            f"Training stopped short of its tolerance on {' and on '.join(stalled)}. The figures "
            "are of where it stopped. Scale the columns, or allow the solver more steps."
        )
        found.append(Notice(code="not_converged", message=message))
    return found + failure_warnings(readings.procedure, "No figure comes from such a set.")


def failure_warnings(procedure: Procedure, consequence: str) -> list[Notice]:
    if not procedure.failures:
        return []
    message = (
        f"Your model could not be trained, or could not predict, with "
        f"{counted(len(procedure.failures), 'set')} of bad rows. {consequence} The first cause: "
        f"{procedure.failures[0]}"
    )
    return [Notice(code="training_failed", message=message)]


def assumptions_for(
    assumptions: Sequence[Assumption], procedure: Procedure, has_proof: bool
) -> list[Assumption]:
    withheld = bool(procedure.obstacles) and not has_proof
    kept = [each for each in assumptions if not (withheld and each.code in _OF_A_PROOF)]
    return [*kept, *procedure.assumptions]
