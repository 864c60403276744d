"""The process that computes: it runs units one after another, and stores what they give."""

import importlib
import json
import logging
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from api_schemas.kinds.base import JobResultBase
from api_schemas.problems import Problem, ServiceError
from breakdown.errors import MethodError
from workers import logs
from workers.datasets import Datasets
from workers.execution.processes import exit_with_parent
from workers.ids import MAIN, Unit
from workers.ledger import Ledger
from workers.records import Outcome, Output
from workers.store import FolderStore, Store
from workers.submissions import Entry, Submissions
from workers.table import Table

logger = logging.getLogger(__name__)

_PROGRESS_SECONDS = 0.1


class Assignment(NamedTuple):
    unit: Unit
    stamp: str
    seconds_left: float


class Step(NamedTuple):
    fraction: float
    stage: str


class Ending(NamedTuple):
    """A unit's last message. The supervisor stores a failure; the runner stored anything else."""

    decided: bool = False
    failure: Problem | None = None


def serve(connection: Connection, data_dir: Path) -> None:
    # An rq worker's handlers come along with the fork. Only the supervisor may end this process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    exit_with_parent()
    store = FolderStore(data_dir)
    with suppress(EOFError, ConnectionError):
        while True:
            assignment = connection.recv()
            with logs.bound(job_id=assignment.unit.job_id, part=assignment.unit.part):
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
        self.deadline = time.monotonic() + assignment.seconds_left
        self._datasets, self._ledger = Datasets(store), Ledger(store)
        self._entry, self._assignment, self._send = entry, assignment, send
        self._attachments: dict[str, str] = {}
        self._last_stage, self._quiet_until = "", 0.0

    @cached_property
    def table(self) -> Table:
        return self._datasets.load(self._entry.order.dataset_id or "")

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
        task = importlib.import_module(f"workers.tasks.{request.kind}")
        if unit.part != MAIN:
            value = json.dumps(task.run_shard(request, int(unit.part), self)).encode()
            self._ledger.save_shard(unit, Output(attachments=self._attachments), value)
            return False
        if self._entry.shard_count:
            result = task.merge(request, self._shards(), self)
        else:
            result = task.run(request, self)
        outcome = Outcome(status="succeeded", attachments=self._attachments)
        return self._ledger.decide(unit.job_id, outcome, self._with_warnings(result))

    def _shards(self) -> list[Any]:
        values = []
        for index in range(self._entry.shard_count):
            found = self._ledger.shard(self._entry.id, index)
            if found is None:
                raise ServiceError(404, "job_not_found", "The job was deleted while it ran.")
            self._attachments.update(found[0].attachments)
            values.append(json.loads(bytes(found[1])))
        return values

    def _with_warnings(self, result: JobResultBase) -> bytes:
        order = self._entry.order
        of_dataset = self._datasets.get(order.dataset_id).warnings if order.dataset_id else []
        notices = [*result.warnings, *order.warnings, *of_dataset]
        result.warnings = list({(n.code, n.message): n for n in notices}.values())
        content = result.model_dump_json().encode()
        type(result).model_validate_json(content)  # Never store what could not be served.
        return content
