"""Rechecks a result that was restated for our own `fit`, once its stand-in's result holds."""

import math
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from breakdown.api_schemas.witnesses import BadRows
from breakdown.budget import Budget
from breakdown.overtime import OutOfTime
from breakdown.results.retraining import brackets, guarantees
from breakdown.results.retraining.bad_tables import bad_rows_in
from breakdown.results.retraining.procedure import reasons
from breakdown.results.retraining.readings import Readings, Replay
from breakdown.results.retraining.specs import readings_for
from breakdown.verification.evidence import Evidence, Rebuilt, Rejected, require


def require_no_obstacle(evidence: Evidence) -> None:
    """Of evidence without a `stand_in`, whose result claims to be the procedure's as it is."""
    if readings := _readings(evidence, evidence.result):
        cause = reasons(readings.procedure.obstacles)
        raise Rejected(
            f"The result is about frozen steps that the request does not freeze. {cause}"
        )


def restatements(evidence: Evidence, stand_in: Rebuilt) -> Iterator[Rebuilt]:
    """What the job's replays give. A time limit may have ended them after any one."""
    readings = _readings(evidence, stand_in.result)
    require(readings, "The certificate has a `stand_in`, and retraining changes no step.")
    assert readings is not None
    limited = _LimitedReadings(readings, remembers=evidence.result.truncated)
    yield _restated(evidence, stand_in, limited)
    for most in range(limited.done) if evidence.result.truncated else ():
        limited.done, limited.most = 0, most
        yield _restated(evidence, stand_in, limited)


def _readings(evidence: Evidence, result: Any) -> Readings | None:
    if result.kind == "guarantee":
        rows = result.rows
    else:
        rows = max(result.rows_upper or result.rows_lower, result.rows_tolerated or 0)
    return readings_for(evidence.request, evidence.table, evidence.test_table, rows)


def _restated(evidence: Evidence, stand_in: Rebuilt, readings: Readings) -> Rebuilt:
    request, found, scores = evidence.request, stand_in.result, stand_in.scores
    attacks = [shot.bad_rows for shot in evidence.certificate.shots]
    if scores is not None:
        # Only a budget that has a deadline does without a replay.
        budget = Budget(request.effort, request.seed, deadline=sys.float_info.max)
        result: Any
        result, scores = guarantees.restated(request, found, scores, attacks, readings, budget)
    else:
        # No witness is grown here, so the stated one is replayed in its place.
        budget = Budget(request.effort, request.seed, deadline=-math.inf)
        attacks = [*_grown(evidence, stand_in, attacks), *attacks]
        result = brackets.restated(request, found, attacks, readings, budget, grow=None)
    result.truncated = evidence.result.truncated
    return replace(stand_in, result=result, scores=scores)


def _grown(evidence: Evidence, stand_in: Rebuilt, attacks: list[BadRows]) -> list[BadRows]:
    """The stated witness, if the certificate does not hold it."""
    own = filter(None, (stand_in.result.witness, stand_in.result.relaxed_witness))
    stated = evidence.result.witness or evidence.result.relaxed_witness
    if stated is None or bad_rows_in(stated) in [*map(bad_rows_in, own), *attacks]:
        return []
    assert stand_in.require_permitted is not None
    stand_in.require_permitted(stated)
    return [bad_rows_in(stated)]


class _LimitedReadings(Readings):
    """Its time runs out after the `most` replays."""

    def __init__(self, whole: Readings, remembers: bool) -> None:
        super().__init__(whole.request, whole.table, whole.test, whole.procedure)
        self.done, self.most = 0, math.inf
        self._remembers, self._known = remembers, dict[str, Replay | None]()

    def replayed(self, bad_rows: BadRows, radius: float | None) -> Replay | None:
        if bad_rows.size and self.done >= self.most:
            raise OutOfTime(np.empty(0))
        self.done += 1
        if not self._remembers:
            return super().replayed(bad_rows, radius)
        if (key := bad_rows.model_dump_json()) not in self._known:
            self._known[key] = super().replayed(bad_rows, radius)
        return self._known[key]
