"""The stand-in's `breakdown` or `guarantee` result, restated for the procedure."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.criteria import watched_class
from breakdown.api_schemas.kinds.breakdown import (
    BreakdownRequest,
    BreakdownResult,
    CriterionValues,
    MetricHarm,
)
from breakdown.api_schemas.kinds.guarantee import (
    AngleLimits,
    CoefficientLimits,
    GuaranteedMetrics,
    GuaranteeRequest,
    GuaranteeResult,
    PredictionCounts,
    Scores,
)
from breakdown.api_schemas.metrics import METRICS, MetricLimits
from breakdown.api_schemas.models import Model
from breakdown.api_schemas.witnesses import Assumption, BadRows, Witness
from breakdown.arrays import Ints
from breakdown.budget import Budget
from breakdown.data.bad_tables import NO_BAD_ROWS, bad_rows_in
from breakdown.findings.coefficients import Ranges
from breakdown.model.classes import runners_up
from breakdown.results.brackets import concluded, harm_is_asked, harmed_metrics, lacks_proof
from breakdown.results.caveats import NO_BETTER_THAN_MAJORITY, NOT_ASKED
from breakdown.results.coefficients import restated_coefficients, stated_ranges
from breakdown.results.curves import Figures, Floors, beats, brief, curve_of, guessing, is_refuted
from breakdown.results.guarantees import with_threshold
from breakdown.results.models import with_constants
from breakdown.results.obstacles import Obstacle, reasons
from breakdown.results.retraining.curve_draws import (
    DrawnAlong,
    concluded_guarantee,
    drawn_along,
    figures_along,
)
from breakdown.results.retraining.draws import Drawn, Draws, with_failures
from breakdown.results.retraining.procedure import Procedure
from breakdown.results.retraining.readings import Readings, Replay, Worst, leads
from breakdown.wording import joined

Grow = Callable[[Replay, Readings, float | None, int, Budget], Replay | None]
"""Adds rows, within a radius and a number of trainings, until the procedure's model is broken."""


def restated_bracket(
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
    upper = None if witness is None else witness.n_units
    lower, obstacles = _proved_rows(result, upper, readings)
    shown = None if replay is None else readings.reading(replay.model)
    if witness is not None and replay is None and result.criterion_values:
        shown = result.criterion_values.shown
    no_proof = reasons(obstacles) or _with_cures(result.no_proof_reason, readings)
    if procedure.covered and not no_proof and lacks_proof(lower, upper, tolerated):
        no_proof = _BROKEN_IF_FROZEN if request.prove else NOT_ASKED
    changes: dict[str, object] = {
        "method": "refits"
        if any(not each.harmless_rows for each in procedure.obstacles)
        else result.method,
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
        "model": _subject(result.model, obstacles, readings),
        "truncated": result.truncated or budget.truncated,
    }
    if tolerated is not None and harm_is_asked(request, upper, tolerated):
        within = [each for each in (*replays, replay) if each and each.size <= tolerated]
        changes["harm"] = _harm(request, within, readings)
    result = with_failures(result.model_copy(update=changes), procedure.failures)
    if result.coefficient is not None:
        witnesses = [readings.witness(each) for each in (*replays, replay) if each is not None]
        ranges = _harmless(result, [*procedure.obstacles, *obstacles], procedure)
        ranges |= {upper: {}} if ranges and upper and upper not in ranges else {}
        dataset = readings.table.dataset
        result = restated_coefficients(request, result, dataset, witnesses, ranges)
    return concluded(request, result, readings.table, procedure.caveat)


def _harmless(
    result: BreakdownResult | GuaranteeResult, obstacles: Sequence[Obstacle], procedure: Procedure
) -> dict[int, Ranges]:
    """Its ranges, but only at the counts that leave every obstacle as it is."""
    most = min((each.harmless_rows for each in obstacles), default=math.inf)
    untested = {} if procedure.has_plain_test else {"p_high": 1.0}
    return {
        rows: {name: replace(one, **untested) for name, one in each.items() if rows <= most}
        for rows, each in stated_ranges(result).items()
    }


_BROKEN_IF_FROZEN = (
    "A proof must also hold where every step comes out as it does on the clean rows, and there a "
    "witness breaks the model."
)


def _with_cures(reason: str | None, readings: Readings) -> str | None:
    """The stand-in's reason for having no proof, and the steps that made one harder to find."""
    procedure, request = readings.procedure, readings.request
    unbounded = request.contamination.reaches_anywhere and request.model.is_linear()
    hopeless = unbounded and not request.model.has_bounded_loss()
    if reason in (None, NOT_ASKED) or hopeless or not procedure.covered:
        return reason
    names = defaultdict(list)
    for each in dict.fromkeys(procedure.covered):
        names[each.cure].append(each.name)
    return reason + "".join(
        f" A proof must allow for working out {joined(steps)} again from the bad rows. {cure}"
        for cure, steps in names.items()
    )


def _subject(
    stand_in: Model | None, obstacles: Sequence[Obstacle], readings: Readings
) -> Model | None:
    """The spec that the restated figures are about."""
    trained: Model = readings.request.model
    if obstacles:
        return trained
    return with_constants(trained, readings.table) if readings.procedure.covered else stand_in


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
            # A scaling leaves separated classes as they are, and a transform need not.
            separated = own.separated and (first is None or readings.clean.transform is None)
            no_fit = separated or (first is None and not own.fit.norm)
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
    if own is not None and best.bad_rows == bad_rows_in(own) and procedure.trains_as_stand_in:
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
    if relaxed is None or not lower <= relaxed.n_units < (upper or relaxed.n_units + 1):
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
    harm = []
    for name, whose in harmed_metrics(request, readings.table.dataset, readings.test.dataset):
        values = [readings.metric(name, each.model, whose) for each in replays]
        worst = replays[values.index(min(values))]
        harm.append(
            MetricHarm(
                metric=name,
                class_value=whose,
                clean=values[0],
                shown=min(values),
                bad_rows=worst.bad_rows,
                converged=worst.model.converged,
            )
        )
    return harm


_FEWEST_REPLAYS = 6
_OF_THE_WITNESS = ("constant_witness", "separating_witness", "witness_not_categorical")


def restated_guarantee(
    request: GuaranteeRequest,
    result: GuaranteeResult,
    scores: Scores,
    attacks: Sequence[BadRows],
    readings: Readings,
    budget: Budget,
    drawn: Sequence[Drawn] | None = None,
    along: DrawnAlong | None = None,
) -> tuple[GuaranteeResult, Scores]:
    """`result` and `scores` are the stand-in's. `attacks` are its own, the most useful first.

    The random draws, `drawn` at the last count and `along` the curve, are made after the replays
    unless they are given.
    """
    procedure, dataset = readings.procedure, readings.table.dataset
    names = [name for name in request.metric_names() if getattr(result.metrics, name)]
    worst = Worst(readings, names, watched_class(request.class_value, dataset, "class_value"))
    clean, own = dict(worst.metrics), bad_rows_in(result.witness)
    most = max(_FEWEST_REPLAYS, int(budget.pick(3, 20, 120) / procedure.seconds))
    counts = [point.rows for point in result.curve]
    sets = _worth_replaying([own, *(each for each in attacks if _differ(each, own))], counts, most)
    draws, refits = Draws(readings), len(sets) + request.draws * (drawn is None)
    for done, bad_rows in enumerate(sets):
        if done and budget.overdue():
            break
        budget.progress(done / refits, "retraining on each attack")
        with budget.dispensable():
            if replay := readings.replayed(bad_rows, result.radius):
                worst.add(replay)
    rest = budget.part(len(sets) / refits, 1.0)
    drawn = draws.made(rest.part(0.0, 0.7)) if drawn is None else drawn
    with budget.dispensable():
        draws.add_worst(drawn, worst)
    along = drawn_along(draws, counts, rest.part(0.7, 1.0)) if along is None else along
    figures, guesses = figures_along(draws, along, worst, budget), own_guessing(worst)

    obstacles = [each for each in procedure.obstacles if each.harmless_rows < (result.rows or 1)]
    # A step that no proof covers may stay as it is under fewer rows than are asked about.
    harmless = min((each.harmless_rows for each in obstacles), default=math.inf)
    method = result.method if harmless else "refits"
    no_floors: dict[int, Mapping[str, float | None]] = {rows: {} for rows in counts}
    floors = {
        m: each for m, each in _floors(result, scores, readings, figures).items() if m <= harmless
    }
    curve = curve_of(no_floors | floors if harmless else no_floors, figures, guesses)
    if is_refuted(curve) or (not obstacles and _changes_a_proved(scores, worst)):
        obstacles.append(contradicted())
        curve = curve_of(no_floors, figures, guesses)
    holds = not obstacles
    metrics = {
        name: MetricLimits(clean=clean[name], shown=shown, proved=curve[-1].metrics[name].proved)
        for name, shown in worst.metrics.items()
    }
    scores = _scores(scores, worst, holds)
    copies, turn = readings.test.copy_counts(), result.angle_degrees.proved
    same = worst.witness.bad_rows == own
    kept = [each for each in result.warnings if same or each.code not in _OF_THE_WITNESS]
    pair = readings.weakest_pair(worst.witness.model, True)
    has_proof = "proved" in scores.status or any(
        each.proved is not None for each in curve[0].metrics.values()
    )
    witnesses = own_witnesses(worst)
    for name, witness in witnesses.items() if holds and not procedure.covered else ():
        # What is proved of the exact minimum on these rows still holds.
        theirs = result.witnesses[name]
        witness.proved = theirs.proved and bad_rows_in(theirs) == bad_rows_in(witness)
    changes = {
        "method": method,
        "fit": readings.clean.described(),
        "angle_degrees": AngleLimits(
            shown=worst.angle, proved=turn if holds and worst.angle <= (turn or 0) else None
        ),
        "coefficients": _coefficients(result, worst, holds),
        "metrics": GuaranteedMetrics.model_validate(dict(result.metrics or ()) | metrics),
        "predictions": PredictionCounts.of(scores.status, copies.tolist()),
        "witness": readings.witness(worst.witness, witnesses["accuracy"].proved),
        "witnesses": witnesses,
        "curve": curve,
        "guessing": guesses,
        "weakest_pair": pair or readings.weakest_pair(worst.most_turned.model, False),
        "no_proof_reason": reasons(obstacles) or _with_cures(result.no_proof_reason, readings),
        "warnings": warnings_for(kept, readings, worst.witness),
        "assumptions": assumptions_for(result.assumptions, procedure, has_proof),
        "model": _subject(result.model, obstacles, readings),
        "truncated": result.truncated or budget.truncated,
    }
    ranges, result = _harmless(result, obstacles, procedure), result.model_copy(update=changes)
    if worst.tested:
        result = restated_coefficients(request, result, dataset, worst.tested, ranges)
    return concluded_guarantee(result, draws, drawn, along), scores


def own_witnesses(worst: Worst) -> dict[str, Witness]:
    readings = worst.readings
    return {
        name: brief(readings.witness(replay), readings.table)
        for name, replay in worst.witnesses.items()
    }


def own_guessing(worst: Worst) -> dict[str, float]:
    metrics = {name: worst.readings.defined_metric(name, worst.whose) for name in worst.names}
    return guessing({name: metric for name, metric in metrics.items() if metric is not None})


def _worth_replaying(attacks: Sequence[BadRows], counts: Sequence[int], most: int) -> list[BadRows]:
    """The first `most`, and of the rest a few for each smaller count of the curve."""
    chosen, each = [*attacks[:most]], max(1, most // len(counts))
    for fewer, rows in pairwise([0, *counts[:-1]]):
        chosen += [one for one in attacks[most:] if fewer < one.n_units <= rows][:each]
    return chosen


def _differ(first: BadRows, second: BadRows) -> bool:
    """A witness also gives its points in the user's columns, which an attack leaves out."""
    own_columns = {part: {"__all__": {"row"}} for part in ("replacements", "inserted")}
    return first.model_dump(exclude=own_columns) != second.model_dump(exclude=own_columns)


def _stand_in_predictions(scores: Scores, readings: Readings) -> Ints:
    classes = readings.table.dataset.class_values
    if scores.predicted is None or scores.runner_up is None:
        return (np.array(scores.scores) > scores.score_threshold).astype(int)
    return np.array([classes.index(value) for value in scores.predicted])


def _floors(
    result: GuaranteeResult, scores: Scores, readings: Readings, figures: Figures
) -> Floors:
    """Agreement was proved with the stand-in's predictions, and a few of yours may differ."""
    differ = _stand_in_predictions(scores, readings) != readings.clean_predictions
    lost, floors = float(np.average(differ, weights=readings.test.row_weights())), {}
    for point in result.curve:
        floors[point.rows] = own = {name: each.proved for name, each in point.metrics.items()}
        own["agreement"] = round(max((own["agreement"] or 0) - lost, 0), 11) or None
        within = [each for rows, each in figures if rows <= point.rows]
        for name in (name for name in own if not METRICS[name].is_share):
            # A solver's own error moves these figures, as it does a score, and that voids no other.
            if any(beats(name, own[name], each[name]) for each in within):
                own[name] = None
    return floors


def _changes_a_proved(scores: Scores, worst: Worst) -> bool:
    same = _stand_in_predictions(scores, worst.readings) == worst.readings.clean_predictions
    return bool(((np.array(scores.status) == "proved") & (worst.changed | ~same)).any())


def _limits(
    low: float | None, high: float | None, shown: Sequence[float], holds: bool
) -> tuple[float | None, float | None]:
    """A limit that a solver's own error has passed is not one on what that solver gives."""
    return (
        low if holds and low is not None and low <= shown[0] else None,
        high if holds and high is not None and high >= shown[1] else None,
    )


def _scores(scores: Scores, worst: Worst, holds: bool) -> Scores:
    readings = worst.readings
    clean, predicted = readings.clean.scores("test"), readings.clean_predictions
    same = _stand_in_predictions(scores, readings) == predicted
    ends = zip(
        scores.proved_low,
        scores.proved_high,
        [*zip(*worst.scores.tolist(), strict=True)],
        same,
        strict=True,
    )
    limits = [_limits(low, high, shown, holds and alike) for low, high, shown, alike in ends]
    proved = (np.array(scores.status) == "proved") & holds
    changes = {
        "scores": (clean if clean.ndim == 1 else leads(clean, predicted)).tolist(),
        "proved_low": [low for low, _ in limits],
        "proved_high": [high for _, high in limits],
        "status": np.where(
            worst.changed, "changed", np.where(proved, "proved", "unknown")
        ).tolist(),
    }
    if clean.ndim > 1:
        classes = np.array(readings.table.dataset.class_values)
        changes["predicted"] = classes[predicted].tolist()
        changes["runner_up"] = classes[runners_up(clean, predicted)].tolist()
        return scores.model_copy(update=changes)
    cut = readings.clean.cut
    return with_threshold(scores.model_copy(update=changes), cut, predicted, readings.test)


def _coefficients(result: GuaranteeResult, worst: Worst, holds: bool) -> list[CoefficientLimits]:
    dataset, values = worst.readings.table.dataset, worst.readings.clean.coefficients
    columns, found = {name: at for at, name in enumerate(dataset.feature_names)}, []
    for one in result.coefficients if values is not None else ():
        row = 0 if one.class_value is None else dataset.class_values.index(one.class_value)
        shown = worst.coefficients[:, row, columns[one.feature]].tolist()
        low, high = _limits(one.proved_low, one.proved_high, shown, holds)
        assert values is not None
        changes = {"value": float(values[row, columns[one.feature]])}
        changes |= {"shown_low": shown[0], "shown_high": shown[1]}
        found.append(one.model_copy(update=changes | {"proved_low": low, "proved_high": high}))
    return found


_OF_THE_STAND_IN = ("not_converged", "no_better_than_majority", "no_certificate")
OF_A_PROOF = ("exact_training", "solver_tolerance", "constant_c", "retrained_steps")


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
    if not readings.beats_majority(readings.request.model.class_weight):
        found.append(NO_BETTER_THAN_MAJORITY)
    return found + stalled_warnings(readings, witness)


def stalled_warnings(readings: Readings, witness: Replay | None) -> list[Notice]:
    stalled = ["the clean rows"] * (not readings.clean.converged)
    stalled += ["the witness's rows"] * bool(
        witness and witness.size and not witness.model.converged
    )
    message = (
        f"Training stopped short of its tolerance on {' and on '.join(stalled)}. The figures "
        "are of where it stopped. Scale the columns, or allow the solver more steps."
    )
    return [Notice(code="not_converged", message=message)] * bool(stalled)


def assumptions_for(
    assumptions: Sequence[Assumption], procedure: Procedure, has_proof: bool
) -> list[Assumption]:
    withheld = bool(procedure.obstacles) and not has_proof
    kept = [each for each in assumptions if not (withheld and each.code in OF_A_PROOF)]
    return [*kept, *procedure.assumptions]
