"""An `influence` result, restated for the procedure. First-order rates stay the stand-in's."""

import numpy as np

from breakdown.api_schemas.kinds.influence import (
    Change,
    InfluenceRequest,
    InfluenceResult,
    InfluentialGroup,
    InfluentialRow,
    MaxbiasPoint,
    PointInfluence,
)
from breakdown.api_schemas.witnesses import BadRows, Insertion
from breakdown.budget import Budget
from breakdown.data.bad_tables import NO_BAD_ROWS
from breakdown.results.retraining.readings import Readings, Replay
from breakdown.results.retraining.restating import warnings_for
from breakdown.results.study_sentences import influence_summary
from breakdown.studies.influence import across


def restated(
    request: InfluenceRequest, result: InfluenceResult, readings: Readings, budget: Budget
) -> InfluenceResult:
    """What cannot be retrained, or not in time, is left out."""

    def replayed(bad_rows: BadRows, radius: float | None = None) -> Replay | None:
        with budget.dispensable():
            return None if budget.overdue() else readings.replayed(bad_rows, radius)
        return None

    def turn_without(indices: list[int], counts: list[int] | None = None) -> float | None:
        replay = replayed(
            BadRows(replacements=[], dropped_row_indices=indices, dropped_counts=counts)
        )
        return None if replay is None else readings.angle(replay.model)

    rows: list[InfluentialRow] = []
    for row in result.rows:
        if (angle := turn_without([row.row_index])) is not None:
            rows.append(row.model_copy(update={"angle_degrees": angle}))
    rows = sorted(rows, key=lambda row: -row.angle_degrees) or result.rows[:1]
    groups: list[InfluentialGroup] = []
    for group in result.groups:
        together = turn_without(group.row_indices, group.counts)
        alone = turn_without(group.row_indices[:1])
        if together is not None and alone is not None:
            groups.append(
                group.model_copy(update={"angle_degrees": together, "alone_degrees": alone})
            )
    points, weight = [], readings.table.heaviest_copy
    for point in result.points:
        added = Insertion(features=point.features, label=point.label, count=1, weight=weight)
        if replay := replayed(BadRows(replacements=[], inserted=[added])):
            points.append(_with_point(point, replay, readings))
    radius, worst, maxbias = getattr(request.contamination, "radius", None), 0.0, []
    best = Replay(NO_BAD_ROWS, readings.clean)
    for level in result.maxbias:
        replay = replayed(level.bad_rows or NO_BAD_ROWS, radius)
        if replay and (turn := readings.angle(replay.model)) > worst:
            best, worst = replay, turn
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
    clean, model, features = readings.clean, replay.model, replay.bad_rows.inserted[0].features
    changes = {"features": features, "angle_degrees": readings.angle(model)}
    if clean.coefficients is not None and model.coefficients is not None:
        n = readings.table.total_weight / readings.table.heaviest_copy
        rates = n * (model.coefficients - clean.coefficients)[0]
        intercept = n * ((model.described().intercept or 0) - (clean.described().intercept or 0))
        scaled, reference = np.append(0, rates * clean.scale), clean.coefficients[0] * clean.scale
        changes["sensitivity_curve"] = Change(
            intercept=intercept,
            coefficients=rates.tolist(),
            score=intercept + float(rates @ features),
            norm=float(np.linalg.norm(scaled)),
            angular=float(across(scaled, reference)),
        )
    return point.model_copy(update=changes)
