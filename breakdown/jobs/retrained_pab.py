"""A `pab` study whose refits are a procedure's own. The stand-in only chooses the bad rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from breakdown.api_schemas.kinds.pab import PabRequest, PabResult
from breakdown.api_schemas.models import Model
from breakdown.data.table import sides_of
from breakdown.jobs.context import Context, budget_for
from breakdown.jobs.kinds.pab import bad_rows_drawn, merge, replication
from breakdown.results.retraining.notes import failure_warnings
from breakdown.results.retraining.procedure import Procedure, Retrained
from breakdown.results.retraining.readings import Readings
from breakdown.results.retraining.samples import OnSample
from breakdown.studies.pab import Replicate


def study(
    request: PabRequest,
    stand_ins: Sequence[Model],
    context: Context,
    procedures: Sequence[Procedure | None],
) -> PabResult:
    """Each of the request's models has a stand-in and a procedure, or None if it is a spec."""
    budget, outcomes = budget_for(request, context), list[Any]()
    alone = [request.model_copy(update={"models": [model]}) for model in stand_ins]
    for number in range(request.replications):
        if number and budget.expired():
            break
        budget.progress(number / request.replications, "replicating")
        outcomes.append(
            [
                replication(one, number, context)[0]
                if procedure is None
                else _replication(one, number, context, procedure)
                for one, procedure in zip(alone, procedures, strict=True)
            ]
        )
    result = merge(request, [outcomes], context)
    for procedure in filter(None, procedures):
        consequence = "Each counts as broken, with every test row wrong."
        result.warnings += failure_warnings(procedure, consequence)
    return result


def _replication(
    request: PabRequest, number: int, context: Context, whole: Procedure
) -> list[tuple[float, ...]]:
    assert request.models
    draw = bad_rows_drawn(request, number, context)
    sample = OnSample(
        whole, context.table, draw.train, None if request.test_dataset_id else draw.held
    )
    test = sample.tables.get("test", context.test_table)
    readings = Readings(request, sample.tables["training"], test, sample)
    replays = [readings.replayed(bad_rows, None) for bad_rows in draw.bad_rows]
    return [_outcome(replay.model if replay else None, readings) for replay in replays]


def _outcome(model: Retrained | None, readings: Readings) -> Replicate:
    classes, pair = readings.table.dataset.class_values, None
    if model is None:
        clean = readings.clean.described()
        found = Replicate(True, 1.0, clean.norm, 90.0, clean.regularization, True)
    else:
        fit, wrong = model.described(), model.predicted("test") != sides_of(readings.test)
        pair = readings.weakest_pair(model, readings.criterion.type == "metric")
        found = Replicate(
            broken=readings.broken(model),
            test_error=float(np.average(wrong, weights=readings.test.row_weights())),
            norm=fit.norm,
            angle_degrees=readings.angle(model),
            regularization=fit.regularization,
            converged=model.converged,
        )
    if pair is None:
        return found
    return found._replace(
        weakest_pair=classes.index(pair[0]) * len(classes) + classes.index(pair[1])
    )
