"""A `breakdown` result, restated for the procedure."""

from collections.abc import Callable, Sequence

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.kinds.breakdown import (
    BreakdownRequest,
    BreakdownResult,
    CriterionValues,
    MetricHarm,
)
from breakdown.api_schemas.witnesses import BadRows, Witness
from breakdown.budget import Budget
from breakdown.data.bad_tables import NO_BAD_ROWS, bad_rows_in
from breakdown.results.gate import concluded
from breakdown.results.harm import harm_is_asked, harmed_metrics
from breakdown.results.retraining.notes import assumptions_for, contradicted, warnings_for
from breakdown.results.retraining.procedure import Obstacle, reasons
from breakdown.results.retraining.readings import Readings, Replay

Grow = Callable[[Replay, Readings, float | None, int, Budget], Replay | None]
"""Adds rows, within a radius and a number of trainings, until the procedure's model is broken."""


def restated(
    request: BreakdownRequest,
    result: BreakdownResult,
    attacks: Sequence[BadRows],
    readings: Readings,
    budget: Budget,
    grow: Grow | None,
) -> BreakdownResult:
    """`result` is the stand-in's, and `attacks` are the bad rows behind its `harm`."""
    procedure, tolerated = readings.procedure, result.rows_tolerated
    replays = [Replay(NO_BAD_ROWS, readings.clean)]
    for bad_rows in attacks:
        with budget.dispensable():
            replays += filter(None, [readings.replayed(bad_rows, result.radius)])
    witness, replay = _witness(result, replays, readings, budget, grow)
    upper = None if witness is None else witness.size
    lower, obstacles = _proved_rows(result, upper, readings)
    shown = None if replay is None else readings.reading(replay.model)
    if witness is not None and replay is None and result.criterion_values:
        shown = result.criterion_values.shown
    no_proof = reasons(obstacles) or result.no_proof_reason
    changes: dict[str, object] = {
        "rows_lower": lower,
        "rows_upper": upper,
        "fit": readings.clean.described(),
        "witness": witness,
        "relaxed_witness": _relaxed(result, upper, lower, readings, budget),
        "criterion_values": CriterionValues(
            clean=readings.clean_reading, limit=readings.limit, shown=shown
        ),
        "weakest_pair": readings.weakest_pair(
            replay.model if replay else readings.clean, readings.criterion.type == "metric"
        ),
        "no_proof_reason": no_proof if (lower == 1 or obstacles) and lower != upper else None,
        "warnings": warnings_for(_warnings(result, witness), readings, replay),
        "assumptions": assumptions_for(result.assumptions, procedure, lower > 1),
        "harm": [],
        "truncated": result.truncated or budget.truncated,
    }
    if tolerated is not None and harm_is_asked(request, upper, tolerated):
        within = [each for each in (*replays, replay) if each and each.size <= tolerated]
        changes["harm"] = _harm(request, within, readings)
    if obstacles:
        changes["model"] = request.model
    return concluded(request, result.model_copy(update=changes), readings.table, procedure.caveat)


def _witness(
    result: BreakdownResult,
    others: Sequence[Replay],
    readings: Readings,
    budget: Budget,
    grow: Grow | None,
) -> tuple[Witness | None, Replay | None]:
    """The smallest that breaks the procedure. One that leaves no fit has no replay."""
    own, procedure = result.witness or result.relaxed_witness, readings.procedure
    found = [each for each in others if readings.broken(each.model)]
    if own is not None and own.size and not any(each.size == 0 for each in found):
        with budget.dispensable():
            first = readings.replayed(own, result.radius)
            no_fit = own.separated or (first is None and not own.fit.norm)
            if no_fit and procedure.counts_no_fit_as_broken and not found:
                return own, None
            if first is not None and not readings.broken(first.model):
                most = budget.pick(10, 30, 120) / procedure.seconds
                trainings = int(min(max(most, 6), 24))
                first = grow(first, readings, result.radius, trainings, budget) if grow else None
            found = [*filter(None, [first]), *found]
    if not found:
        return None, None
    best = min(found, key=lambda each: each.size)
    witness = readings.witness(best)
    if own is not None and best.bad_rows == bad_rows_in(own) and not procedure.obstacles:
        # What is proved of the exact minimum on these rows still holds.
        witness.proved, witness.separated = own.proved, own.separated
    return witness, best


def _proved_rows(
    result: BreakdownResult, upper: int | None, readings: Readings
) -> tuple[int, list[Obstacle]]:
    """`rows_lower`, and the obstacles that hold it there."""
    if upper == 0:
        return 0, []
    lower, obstacles = max(result.rows_lower, 1), [*readings.procedure.obstacles]
    if upper is not None and upper < lower:
        obstacles.append(contradicted())
    lower = min([lower, *(each.harmless_rows + 1 for each in obstacles)])
    return lower, [each for each in obstacles if each.harmless_rows + 1 == lower]


def _relaxed(
    result: BreakdownResult, upper: int | None, lower: int, readings: Readings, budget: Budget
) -> Witness | None:
    """Its points could not be rows, so it stays only if training takes them as they are."""
    relaxed = result.relaxed_witness
    if relaxed is None or not lower <= relaxed.size < (upper or relaxed.size + 1):
        return None
    with budget.dispensable():
        replay = readings.replayed(relaxed, result.radius)
        if replay and replay.bad_rows == bad_rows_in(relaxed) and readings.broken(replay.model):
            return readings.witness(replay)
    return None


def _warnings(result: BreakdownResult, witness: Witness | None) -> list[Notice]:
    """Those about the stand-in's witness stay as far as they are true of this one."""
    kept = {
        "constant_witness": witness is not None and not witness.fit.norm,
        "separating_witness": witness is not None and witness.separated,
        "witness_not_categorical": witness is not None
        and result.witness is not None
        and _points(witness) == _points(result.witness),
    }
    return [each for each in result.warnings if kept.get(each.code, True)]


def _points(bad_rows: BadRows) -> list[list[float] | None]:
    return [one.features for one in bad_rows.replacements] + [
        one.features for one in bad_rows.inserted
    ]


def _harm(
    request: BreakdownRequest, replays: Sequence[Replay], readings: Readings
) -> list[MetricHarm]:
    predictions, harm = [each.model.predicted("test") for each in replays], []
    for name, recalled in harmed_metrics(request, readings.table.dataset, readings.test.dataset):
        values = [readings.metric(name, predicted, recalled) for predicted in predictions]
        worst = replays[values.index(min(values))]
        harm.append(
            MetricHarm(
                metric=name,
                class_value=recalled,
                clean=values[0],
                shown=min(values),
                bad_rows=worst.bad_rows,
                converged=worst.model.converged,
            )
        )
    return harm
