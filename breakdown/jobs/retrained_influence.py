"""An `influence` result, restated for the procedure. First-order rates stay the stand-in's."""

from copy import copy
from typing import NamedTuple

import numpy as np

from breakdown.api_schemas.kinds.influence import (
    MOST_RATES,
    Change,
    InfluenceRequest,
    InfluenceResult,
    InfluentialGroup,
    InfluentialRow,
    MaxbiasPoint,
    PointInfluence,
)
from breakdown.api_schemas.witnesses import BadRows, Insertion
from breakdown.arrays import Floats
from breakdown.budget import Budget
from breakdown.data.bad_tables import NO_BAD_ROWS
from breakdown.data.table import Table
from breakdown.model.transforms import transformed
from breakdown.results.retraining.procedure import Retrained
from breakdown.results.retraining.readings import Readings, Replay
from breakdown.results.retraining.restating import warnings_for
from breakdown.results.study_sentences import influence_summary
from breakdown.studies.influence import across


class Rates(NamedTuple):
    """How fast a point changes a model. Each has a row for each class, or one for two."""

    intercepts: Floats
    coefficients: Floats | None
    """In the table's units, as are the intercepts."""
    scores: Floats
    """At the point."""
    beta: Floats
    """Where the model is fitted."""

    def described(self, fit_beta: Floats, label: int, table: Table) -> Change:
        own = label if table.n_classes > 2 else 0
        change = Change(
            intercept=self.intercepts[own],
            coefficients=None,
            score=self.scores[own],
            norm=float(np.linalg.norm(self.beta)),
            angular=float(across(self.beta, fit_beta)),
        )
        if self.coefficients is None:
            return change
        listed = self.coefficients[own]
        if table.dataset.stored_entries is not None:
            places = np.sort(np.argsort(-np.abs(listed), kind="stable")[:MOST_RATES])
            listed, change.feature_indices = listed[places], places.tolist()
        change.coefficients = listed.tolist()
        if table.n_classes > 2:
            change.intercepts = self.intercepts.tolist()
            change.class_coefficients = self.coefficients.tolist()
        return change


def restated(
    request: InfluenceRequest, result: InfluenceResult, readings: Readings, budget: Budget
) -> InfluenceResult:
    """What cannot be retrained, or not in time, is left out."""

    # The threat does not limit the points that the caller adds.
    anywhere = copy(readings)
    anywhere.in_range = False

    def replayed(
        bad_rows: BadRows, radius: float | None = None, by: Readings = readings
    ) -> Replay | None:
        with budget.dispensable():
            return None if budget.overdue() else by.replayed(bad_rows, radius)
        return None

    def without(indices: list[int], counts: list[int] | None = None) -> Replay | None:
        return replayed(
            BadRows(replacements=[], dropped_row_indices=indices, dropped_counts=counts)
        )

    rows: list[InfluentialRow] = []
    for row in result.rows:
        if replay := without([row.row_index]):
            pair = readings.weakest_pair(replay.model, by_predictions=False)
            turn = {"angle_degrees": readings.angle(replay.model), "turned_pair": pair}
            rows.append(row.model_copy(update=turn))
    rows = sorted(rows, key=lambda row: -row.angle_degrees) or result.rows[:1]
    groups: list[InfluentialGroup] = []
    for group in result.groups:
        together, alone = without(group.row_indices, group.counts), without(group.row_indices[:1])
        if together and alone:
            turns = {
                "angle_degrees": readings.angle(together.model),
                "alone_degrees": readings.angle(alone.model),
            }
            groups.append(group.model_copy(update=turns))
    points, weight = [], readings.table.heaviest_copy
    for point in result.points:
        added = Insertion(
            features=point.features,
            feature_indices=point.feature_indices,
            label=point.label,
            count=1,
            weight=weight,
        )
        if replay := replayed(BadRows(replacements=[], inserted=[added]), by=anywhere):
            points.append(_with_point(point, replay, readings))
    radius, worst, maxbias = getattr(request.contamination, "radius", None), 0.0, []
    best = Replay(NO_BAD_ROWS, readings.clean)
    for level in result.maxbias:
        replay = replayed(level.bad_rows or NO_BAD_ROWS, radius)
        if replay and (angle := readings.angle(replay.model)) > worst:
            best, worst = replay, angle
        figures = {"angle_degrees": worst, "clean_error": readings.clean_error(best.model)}
        maxbias.append(MaxbiasPoint(**dict(level) | figures | {"bad_rows": best.bad_rows}))
    warnings = warnings_for(result.warnings, readings, None)
    changes = {
        "fit": readings.clean.described(),
        "rows": rows,
        "row_indices": [row.row_index for row in rows],
        "row_ids": [row.row_id for row in rows] if result.row_ids else None,
        "groups": sorted(groups, key=lambda group: -group.angle_degrees),
        "points": points,
        "maxbias": maxbias,
        "warnings": [each for each in warnings if each.code != "no_better_than_majority"],
        "truncated": result.truncated or budget.truncated,
    }
    result = result.model_copy(update=changes)
    result.summary = influence_summary(request, result, readings.table.dataset)
    return result


def _with_point(point: PointInfluence, replay: Replay, readings: Readings) -> PointInfluence:
    clean, model, table = readings.clean, replay.model, readings.table
    added = replay.bad_rows.inserted[0]
    features, places = added.features, added.feature_indices
    point = point.model_copy(update={"features": features, "feature_indices": places})
    point.angle_degrees = readings.angle(model)
    if clean.coefficients is not None and model.coefficients is not None:
        n = table.total_weight / table.heaviest_copy
        coefficients = n * (model.coefficients - clean.coefficients)
        intercepts = n * (_intercepts(model) - _intercepts(clean))
        scores = n * (_scores_at(added, model) - _scores_at(added, clean))
        rates = Rates(intercepts, coefficients, scores, coefficients * clean.scale)
        reference, label = clean.coefficients * clean.scale, table.label_named(point.label)
        point.sensitivity_curve = rates.described(reference, label, table)
    return point


def _scores_at(point: Insertion, model: Retrained) -> Floats:
    assert model.coefficients is not None
    places = slice(None) if point.feature_indices is None else point.feature_indices
    values = transformed(np.array(point.features), model.transform)
    return _intercepts(model) + model.coefficients[:, places] @ values


def _intercepts(model: Retrained) -> Floats:
    fit = model.described()
    return np.array(fit.intercepts or [fit.intercept or 0.0])
