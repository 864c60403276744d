"""The process that computes: it runs units one after another, and stores what they give."""

import json
import logging
import math
import time
from collections.abc import Callable
from functools import cached_property, partial
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.kinds.base import JobResultBase
from breakdown.api_schemas.problems import Problem, ServiceError
from breakdown.data.table import Table
from breakdown.errors import MethodError
from breakdown.jobs.running import result_from, shard_value
from breakdown.results.admission import add_warnings
from breakdown.workers import ids, logs
from breakdown.workers.datasets import Datasets
from breakdown.workers.execution.warm import load_failure
from breakdown.workers.ids import MAIN, Unit
from breakdown.workers.ledger import History, Ledger
from breakdown.workers.records import Outcome, Output
from breakdown.workers.settings import WorkerSettings
from breakdown.workers.store import Store, patient
from breakdown.workers.submissions import Entry, Submissions

logger = logging.getLogger(__name__)

_PROGRESS_SECONDS = 0.1
_WAITING = "waiting for the store, which is full or away; the job goes on once that is mended"


class Clock(NamedTuple):
    """A job's time, as of one unit's start.

    Its shards share one clock, from the start of the first, and one grace. A job that runs as one
    unit gets both afresh at each attempt, since it starts from nothing.
    """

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


class Assignment(NamedTuple):
    unit: Unit
    stamp: str
    clock: Clock


class Step(NamedTuple):
    fraction: float | None
    """None leaves it as it was."""
    stage: str


class Ending(NamedTuple):
    """A unit's last message. The supervisor stores a failure; the runner stored anything else."""

    decided: bool = False
    failure: Problem | None = None


def run_next(connection: Connection, store: Store) -> None:
    if (assignment := connection.recv()) is None:  # Only asked whether it could.
        return connection.send(Ending(failure=error.problem if (error := load_failure()) else None))
    with logs.bound(job_id=assignment.unit.job_id, part=assignment.unit.part):
        store = patient(store, partial(connection.send, Step(None, _WAITING)))
        connection.send(_attempt(store, assignment, connection.send))


def _attempt(store: Store, assignment: Assignment, send: Callable[[Step], None]) -> Ending:
    try:
        entry = Submissions(store).entry(assignment.unit.job_id)
        return Ending(decided=entry is not None and _Run(store, entry, assignment, send).finish())
    except ServiceError as error:
        failure = error
    except MethodError as error:
        failure = ServiceError(422, error.code, error.detail)
    except MemoryError:
        failure = out_of_memory("more memory than the machine has")
    except Exception as error:
        logger.exception("A task raised an exception")
        detail = (
            f"The job stopped on an unexpected {type(error).__name__}, which is a bug. The "
            "worker's log has the traceback under this job's id."
        )
        failure = ServiceError(500, "internal_error", detail)
    return Ending(failure=failure.problem)


def out_of_memory(needed: str) -> ServiceError:
    detail = (
        f"The job needed {needed}. Use fewer rows or columns, a lower `effort`, or workers with "
        "more memory and a higher BREAKDOWN_MAX_JOB_MEMORY_BYTES."
    )
    return ServiceError(422, "memory_limit_exceeded", detail)


class _Run:
    """One attempt at a unit, and the `Context` of its task."""

    def __init__(
        self, store: Store, entry: Entry, assignment: Assignment, send: Callable[[Step], None]
    ) -> None:
        self.deadline = time.monotonic() + assignment.clock.seconds_left
        self.shard_count = entry.shard_count
        self._datasets, self._ledger = Datasets(store, entry.caller), Ledger(store)
        self._entry, self._assignment, self._send = entry, assignment, send
        self._attachments: dict[str, str] = {}
        self._last_stage, self._quiet_until = "", 0.0

    @cached_property
    def table(self) -> Table:
        return self._datasets.load(self._entry.order.dataset_id or "")

    @cached_property
    def test_table(self) -> Table:
        dataset_id = getattr(self._entry.order.request, "test_dataset_id", None)
        return self.table if dataset_id is None else self._datasets.load(dataset_id)

    def progress(self, fraction: float, stage: str) -> None:
        now = time.monotonic()
        if stage != self._last_stage or now >= self._quiet_until:
            self._last_stage, self._quiet_until = stage, now + _PROGRESS_SECONDS
            self._send(Step(min(1.0, max(0.0, float(fraction))), stage))

    def attach(self, name: str, content: bytes) -> None:
        self._ledger.attach(self._entry.id, self._assignment.stamp, name, content)
        self._attachments[name] = self._assignment.stamp

    def finish(self) -> bool:
        """Compute and store. True if this decided the job."""
        unit, request = self._assignment.unit, self._entry.order.request
        if failure := load_failure(request.kind):
            raise failure
        if (clock := self._assignment.clock).imposed:
            request = request.model_copy(update={"time_limit_s": clock.limit})
        if unit.part != MAIN:
            value = json.dumps(shard_value(request, int(unit.part), self)).encode()
            self._ledger.save_shard(unit, Output(attachments=self._attachments), value)
            return False
        result = result_from(request, self._shards() if self.shard_count else [], self)
        if clock.imposed and result.truncated:
            result.warnings.append(clock.notice())
        outcome = Outcome(status="succeeded", attachments=self._attachments)
        return self._ledger.decide(unit.job_id, outcome, self._with_warnings(result))

    def _shards(self) -> list[Any]:
        history, values = self._ledger.history(self._entry.id), []
        indices = sorted(history.stored_shards) if history.time_up_at else range(self.shard_count)
        for found in self._ledger.shards(self._entry.id, indices):
            if found is None:
                raise ServiceError(404, "job_not_found", "The job was deleted while it ran.")
            self._attachments.update(found[0].attachments)
            values.append(json.loads(bytes(found[1])))
        return values

    def _with_warnings(self, result: JobResultBase) -> bytes:
        order = self._entry.order
        add_warnings(
            order.request, result, order.warnings, self.table if order.dataset_id else None
        )
        content = result.model_dump_json().encode()
        type(result).model_validate_json(content)  # Never store what could not be served.
        return content
