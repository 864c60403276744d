"""A job's time: its shards share one clock, from the start of the first, and one grace.

A job that runs as one unit gets both afresh at each attempt, since it starts from nothing.
"""

import math
from typing import NamedTuple

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.problems import Problem, ServiceError
from breakdown.workers import ids
from breakdown.workers.ledger import History
from breakdown.workers.settings import WorkerSettings
from breakdown.workers.submissions import Entry


class Clock(NamedTuple):
    """As of one unit's start."""

    limit: float
    seconds_left: float
    seconds_until_kill: float
    imposed: bool
    """The limit is `max_job_seconds`, and not the request's own."""

    def overran(self, grace: float) -> Problem:
        setting = "BREAKDOWN_MAX_JOB_SECONDS" if self.imposed else "`time_limit_s`"
        detail = (
            f"The job had no answer {grace:g} s after its time limit of {self.limit:g} s ran out. "
            f"Raise {setting}, or use fewer rows or a lower `effort`."
        )
        return ServiceError(422, "time_limit_exceeded", detail).problem

    def notice(self) -> Notice:
        message = (
            f"This service gives a job {self.limit:g} s (BREAKDOWN_MAX_JOB_SECONDS), whatever its "
            "`time_limit_s`, and that cut this one short."
        )
        return Notice(code="max_job_seconds", message=message)


def clock_of(entry: Entry, history: History, settings: WorkerSettings) -> Clock:
    asked = entry.order.request.time_limit_s or math.inf
    left = limit = min(asked, settings.max_job_seconds or math.inf)
    if entry.shard_count and history.started_at:
        left -= ids.seconds_since(history.started_at)
    until_grace = -ids.seconds_since(history.time_up_at) if history.time_up_at else max(left, 0)
    return Clock(limit, left, until_grace + settings.time_limit_grace_seconds, limit < asked)
