"""One worker: it runs units in a child process, under a lease, and kills the child when it must.

The child is kept from one unit to the next, since a fork and its page faults cost more than a
small job does. It is replaced after a kill, a failure or a unit that left it much larger.
"""

import logging
import math
import time
from contextlib import suppress

import psutil

from api_schemas.jobs import Progress
from api_schemas.problems import Problem, ServiceError
from workers import ids, logs
from workers.dispatch.advance import advance
from workers.dispatch.base import Dispatcher, QueueUnavailable
from workers.execution import processes, runner
from workers.execution.runner import Assignment, Ending, Step
from workers.ids import MAIN, Unit
from workers.ledger import History, Ledger
from workers.settings import WorkerSettings
from workers.store import FolderStore
from workers.submissions import Entry, Submissions

logger = logging.getLogger(__name__)

MOST_CRASHES = 3
_CHECK_SECONDS = 0.1
_KEPT_GROWTH_BYTES = 256 * 2**20
_STARTING = Progress(fraction=0, stage="starting")


class _Child:
    def __init__(self, forker: processes.Forker, settings: WorkerSettings) -> None:
        self.connection, theirs = forker.Pipe()
        with theirs:
            self.process = processes.start(forker, runner.serve, theirs, settings.data_dir)
        self.memory_at_birth = self.memory()

    def memory(self) -> int:
        try:
            return psutil.Process(self.process.pid).memory_info().rss
        except psutil.NoSuchProcess:
            return 0


class Supervisor:
    def __init__(
        self, settings: WorkerSettings, dispatcher: Dispatcher, forker: processes.Forker
    ) -> None:
        store = FolderStore(settings.data_dir)
        self._submissions, self._ledger = Submissions(store), Ledger(store)
        self._settings, self._dispatcher, self._forker = settings, dispatcher, forker
        self._child: _Child | None = None
        self._stop_at = math.inf

    def prepare(self) -> _Child:
        if self._child and not processes.is_alive(self._child.process):
            self.close()
        self._child = self._child or _Child(self._forker, self._settings)
        return self._child

    def close(self) -> int | None:
        """End the child, and return its exit code."""
        child, self._child = self._child, None
        if child is None:
            return None
        code = processes.end(child.process)
        child.connection.close()
        return code

    def request_stop(self) -> None:
        self._stop_at = min(self._stop_at, time.monotonic() + self._settings.shutdown_grace_seconds)

    def run(self, unit: Unit) -> None:
        """Whatever is left undone here, the reconciler finds in the store."""
        with logs.bound(job_id=unit.job_id, part=unit.part), suppress(QueueUnavailable):
            if not self._dispatcher.acquire(unit, _STARTING):
                return
            try:
                self._run_leased(unit)
            except ServiceError as error:
                logger.warning("The unit has to wait: %s", error)
            finally:
                self._dispatcher.release(unit)

    def _run_leased(self, unit: Unit) -> None:
        entry, history = self._submissions.entry(unit.job_id), self._ledger.history(unit.job_id)
        if not entry or unit not in history.due(entry.shard_count):
            return
        if self._ledger.is_deleted(unit.job_id):
            return
        began = time.monotonic()
        if history.crashes(unit.part) >= MOST_CRASHES:
            ending = Ending(failure=_crashed())
        else:
            ending = self._attempt(unit, _seconds_left(entry, history))
        if ending.failure and self._ledger.fail(unit.job_id, ending.failure):
            logger.info("Job failed", extra={"code": ending.failure.code})
            self._dispatcher.announce(unit.job_id, "failed")
        elif ending.decided:
            self._dispatcher.announce(unit.job_id, "succeeded")
            logger.info("Job succeeded", extra={"seconds": round(time.monotonic() - began, 3)})
        elif unit.part != MAIN:
            advance([entry], self._ledger, self._dispatcher, only=[Unit(unit.job_id)])
        child = self._child
        if child and (
            ending.failure or child.memory() > child.memory_at_birth + _KEPT_GROWTH_BYTES
        ):
            self.close()

    def _attempt(self, unit: Unit, seconds_left: float) -> Ending:
        child = self.prepare()
        assignment = Assignment(unit, self._ledger.begin(unit), seconds_left)
        try:
            child.connection.send(assignment)
            logger.info("Unit started", extra={"runner_pid": child.process.pid})
            return self._watch(child, assignment)
        except (EOFError, ConnectionError):
            logger.warning("The job's process died", extra={"exit_code": self.close()})
            return Ending()
        except BaseException:
            self.close()
            raise

    def _watch(self, child: _Child, assignment: Assignment) -> Ending:
        now = time.monotonic()
        kill_at = now + max(assignment.seconds_left, 0) + self._settings.time_limit_grace_seconds
        progress, check_at = _STARTING, now + _CHECK_SECONDS
        while True:
            if child.connection.poll(max(0, check_at - time.monotonic())):
                message: Step | Ending = child.connection.recv()
                if isinstance(message, Ending):
                    return message
                progress = Progress(fraction=message.fraction, stage=message.stage)
            if time.monotonic() >= check_at:
                if ending := self._reason_to_kill(child, assignment, kill_at):
                    self.close()
                    return ending
                with suppress(QueueUnavailable):  # The result goes to the store in any case.
                    self._dispatcher.renew(assignment.unit, progress)
                check_at = time.monotonic() + _CHECK_SECONDS

    def _reason_to_kill(
        self, child: _Child, assignment: Assignment, kill_at: float
    ) -> Ending | None:
        unit, cap = assignment.unit, self._settings.max_job_memory_bytes
        if self._ledger.is_over(unit.job_id):
            outcome = self._ledger.outcome(unit.job_id)
            # Our own child stores its outcome a moment before it tells us.
            if not (outcome and outcome[0].status == "succeeded" and child.connection.poll(0.5)):
                return Ending()
        if child.memory() > cap:
            needed = f"more than the {cap / 2**20:,.0f} MiB of memory that one job may use"
            return Ending(failure=runner.out_of_memory(needed).problem)
        if time.monotonic() >= kill_at:
            return Ending(failure=_overran(self._settings.time_limit_grace_seconds))
        if time.monotonic() >= self._stop_at:
            self._ledger.interrupt(unit, assignment.stamp)
            logger.info("Unit interrupted by a shutdown; it will run again")
            return Ending()
        return None


def _seconds_left(entry: Entry, history: History) -> float:
    """Shards share one clock, from the start of the first. Other jobs get theirs afresh."""
    limit = entry.order.request.time_limit_s or math.inf
    if entry.shard_count and history.started_at:
        return limit - ids.seconds_since(history.started_at)
    return limit


def _crashed() -> Problem:
    detail = (
        f"The job's worker died {MOST_CRASHES} times while running it. The usual cause is a "
        "machine that ran out of memory: see the workers' logs, then submit the job again."
    )
    return ServiceError(500, "worker_crashed", detail).problem


def _overran(grace: float) -> Problem:
    detail = (
        f"The job had no answer {grace:g} s after its `time_limit_s` ran out. Raise "
        "`time_limit_s`, or use fewer rows or a lower `effort`."
    )
    return ServiceError(422, "time_limit_exceeded", detail).problem
