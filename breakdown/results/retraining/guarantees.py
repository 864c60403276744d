"""A `guarantee` result and its scores, restated for the procedure."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from breakdown.api_schemas.criteria import MetricName, recalled_class
from breakdown.api_schemas.kinds.guarantee import (
    AngleLimits,
    CoefficientLimits,
    GuaranteedMetrics,
    GuaranteeRequest,
    GuaranteeResult,
    MetricLimits,
    PredictionCounts,
    Scores,
)
from breakdown.api_schemas.witnesses import BadRows
from breakdown.arrays import Bools, Floats, Ints
from breakdown.budget import Budget
from breakdown.data.bad_tables import NO_BAD_ROWS, bad_rows_in
from breakdown.model.classes import runners_up
from breakdown.results.promises import promise
from breakdown.results.retraining.notes import assumptions_for, contradicted, warnings_for
from breakdown.results.retraining.procedure import reasons
from breakdown.results.retraining.readings import Readings, Replay, leads

_FEWEST_REPLAYS = 6
_OF_THE_WITNESS = ("constant_witness", "separating_witness", "witness_not_categorical")


@dataclass
class _Worst:
    """The worst of the replays so far. It keeps few of them, since each holds a model."""

    readings: Readings
    names: list[MetricName]
    recalled: str | None
    metrics: dict[str, float] = field(default_factory=dict)
    angle: float = 0.0

    def __post_init__(self) -> None:
        clean = self.readings.clean
        self.witness = self.most_turned = Replay(NO_BAD_ROWS, clean)
        self.metrics = self._metrics(self.witness)
        self.changed: Bools = np.zeros(len(self.readings.clean_predictions), bool)
        self.coefficients = self.scores = np.empty(0)
        self._widen(self.witness)

    def _metrics(self, replay: Replay) -> dict[str, float]:
        predicted = replay.model.predicted("test")
        return {name: self.readings.metric(name, predicted, self.recalled) for name in self.names}

    def _widen(self, replay: Replay) -> None:
        scores, coefficients = replay.model.scores("test"), replay.model.coefficients
        scores = scores if scores.ndim == 1 else leads(scores, self.readings.clean_predictions)
        self.scores = _range(self.scores, scores)
        if coefficients is not None:
            self.coefficients = _range(self.coefficients, coefficients)

    def add(self, replay: Replay) -> None:
        metrics, angle = self._metrics(replay), self.readings.angle(replay.model)
        if metrics["accuracy"] < self.metrics["accuracy"]:
            self.witness = replay
        if angle > self.angle:
            self.angle, self.most_turned = angle, replay
        self.metrics = {name: min(value, metrics[name]) for name, value in self.metrics.items()}
        self.changed |= replay.model.predicted("test") != self.readings.clean_predictions
        self._widen(replay)


def _range(ends: Floats, values: Floats) -> Floats:
    low, high = ends if len(ends) else (values, values)
    return np.array([np.minimum(low, values), np.maximum(high, values)])


def restated(
    request: GuaranteeRequest,
    result: GuaranteeResult,
    scores: Scores,
    attacks: Sequence[BadRows],
    readings: Readings,
    budget: Budget,
) -> tuple[GuaranteeResult, Scores]:
    """`result` and `scores` are the stand-in's. `attacks` are its own, the most useful first."""
    procedure, dataset = readings.procedure, readings.table.dataset
    names = [name for name in request.metric_names() if getattr(result.metrics, name)]
    worst = _Worst(readings, names, recalled_class(request.class_value, dataset, "class_value"))
    clean, own = dict(worst.metrics), bad_rows_in(result.witness)
    most = max(_FEWEST_REPLAYS, int(budget.pick(3, 20, 120) / procedure.seconds))
    for done, bad_rows in enumerate(
        [own, *(each for each in attacks if _differ(each, own))][:most]
    ):
        if done and budget.overdue():
            break
        budget.progress(done / min(most, len(attacks) + 1), "retraining on each attack")
        with budget.dispensable():
            if replay := readings.replayed(bad_rows, result.radius):
                worst.add(replay)

    obstacles = [each for each in procedure.obstacles if each.harmless_rows < (result.rows or 1)]
    floors = _floors(result, scores, readings)
    if not obstacles and _refuted(floors, scores, worst):
        obstacles.append(contradicted())
    holds = not obstacles
    metrics = {
        name: MetricLimits(clean=clean[name], shown=shown, proved=floors[name] if holds else None)
        for name, shown in worst.metrics.items()
    }
    scores = _scores(scores, worst, holds)
    copies, turn = readings.test.copy_counts(), result.angle_degrees.proved
    same = worst.witness.bad_rows == own
    kept = [each for each in result.warnings if same or each.code not in _OF_THE_WITNESS]
    pair = readings.weakest_pair(worst.witness.model, True)
    has_proof = metrics["accuracy"].proved is not None or "proved" in scores.status
    changes = {
        "fit": readings.clean.described(),
        "angle_degrees": AngleLimits(
            shown=worst.angle, proved=turn if holds and worst.angle <= (turn or 0) else None
        ),
        "coefficients": _coefficients(result, worst, holds),
        "metrics": GuaranteedMetrics.model_validate(dict(result.metrics) | metrics),
        "predictions": PredictionCounts.of(scores.status, copies.tolist()),
        "witness": readings.witness(worst.witness, result.witness.proved and same and holds),
        "weakest_pair": pair or readings.weakest_pair(worst.most_turned.model, False),
        "no_proof_reason": reasons(obstacles) or result.no_proof_reason,
        "warnings": warnings_for(kept, readings, worst.witness),
        "assumptions": assumptions_for(result.assumptions, procedure, has_proof),
        "model": result.model if holds else request.model,
        "truncated": result.truncated or budget.truncated,
    }
    result = result.model_copy(update=changes)
    result.summary = promise(request, result, procedure.caveat)
    return result, scores


def _differ(first: BadRows, second: BadRows) -> bool:
    """A witness also gives its points in the user's columns, which an attack leaves out."""
    own_columns = {part: {"__all__": {"row"}} for part in ("replacements", "inserted")}
    return first.model_dump(exclude=own_columns) != second.model_dump(exclude=own_columns)


def _stand_in_predictions(scores: Scores, readings: Readings) -> Ints:
    classes = readings.table.dataset.class_values
    if scores.predicted is None:
        return (np.array(scores.scores) > 0).astype(int)
    return np.array([classes.index(value) for value in scores.predicted])


def _floors(result: GuaranteeResult, scores: Scores, readings: Readings) -> dict[str, float | None]:
    """Agreement was proved with the stand-in's predictions, and a few of yours may differ."""
    floors = {name: limits.proved for name, limits in result.metrics if limits is not None}
    differ = _stand_in_predictions(scores, readings) != readings.clean_predictions
    lost = float(np.average(differ, weights=readings.test.row_weights()))
    floors["agreement"] = round(max((floors["agreement"] or 0) - lost, 0), 11) or None
    return floors


def _refuted(floors: dict[str, float | None], scores: Scores, worst: _Worst) -> bool:
    if any(floor and floor > worst.metrics[name] + 1e-9 for name, floor in floors.items()):
        return True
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


def _scores(scores: Scores, worst: _Worst, holds: bool) -> Scores:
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


def _coefficients(result: GuaranteeResult, worst: _Worst, holds: bool) -> list[CoefficientLimits]:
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
