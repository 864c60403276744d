"""One worker: it runs units in a child process, under a lease, and kills the child when it must.

The child is replaced after a kill, a failure or a unit that left it much larger.
"""

import logging
import math
import time
from contextlib import suppress

from breakdown.api_schemas.jobs import Progress
from breakdown.api_schemas.problems import Problem, ServiceError
from breakdown.workers import logs
from breakdown.workers.execution import processes, runner
from breakdown.workers.execution.processes import Child, ChildDied, OverMemory, OverTime
from breakdown.workers.execution.runner import Assignment, Clock, Ending, Step, clock_of
from breakdown.workers.ids import MAIN, Unit
from breakdown.workers.ledger import SHARDS_AT_ONCE, Ledger
from breakdown.workers.removal import strip_if_bereft
from breakdown.workers.scheduling import CHANGED, Dispatcher, QueueUnavailable, advance
from breakdown.workers.settings import WorkerSettings
from breakdown.workers.store import REMOTE_POLL_SECONDS, StoreUnavailable, open_store
from breakdown.workers.submissions import Entry, Submissions

logger = logging.getLogger(__name__)

MOST_CRASHES = 3
_CHECK_SECONDS = 0.1
_KEPT_GROWTH_BYTES = 256 * 2**20
_STORE_FAULTS = ("storage_unavailable", "storage_full")
_STARTING = Progress(fraction=0, stage="starting")


class Supervisor:
    def __init__(
        self, settings: WorkerSettings, dispatcher: Dispatcher, forker: processes.Forker
    ) -> None:
        self._store = open_store(settings)
        self._submissions, self._ledger = Submissions(self._store), Ledger(self._store)
        self._settings, self._dispatcher, self._forker = settings, dispatcher, forker
        self._child: Child | None = None
        self._stop_at = math.inf

    def prepare(self) -> Child:
        if self._child and not self._child.is_alive():
            self.close()
        self._child = self._child or Child(self._forker, runner.run_next, self._store)
        return self._child

    def trouble(self) -> ServiceError | None:
        """What the child could not load. The first call waits for the kernels."""
        connection = self.prepare().connection
        connection.send(None)
        failure = connection.recv().failure
        return failure and ServiceError(failure.status, failure.code, failure.detail)

    def close(self) -> int | None:
        """End the child, and return its exit code."""
        child, self._child = self._child, None
        return child.end() if child else None

    def request_stop(self) -> None:
        self._stop_at = min(self._stop_at, time.monotonic() + self._settings.shutdown_grace_seconds)

    def run(self, unit: Unit) -> bool:
        """False if the store failed. Whatever is left undone here, the reconciler finds there."""
        store_works = True
        with logs.bound(job_id=unit.job_id, part=unit.part), suppress(QueueUnavailable):
            if not self._dispatcher.acquire(unit, _STARTING):
                return True
            try:
                self._run_leased(unit)
            except ServiceError as error:
                logger.warning("The unit has to wait: %s", error)
                store_works = error.problem.code not in _STORE_FAULTS
            finally:
                self._dispatcher.release(unit)
        return store_works

    def _run_leased(self, unit: Unit) -> None:
        entry, history = self._submissions.entry(unit.job_id), self._ledger.history(unit.job_id)
        if not entry or unit not in history.due(entry.shard_count):
            return
        if self._ledger.is_deleted(unit.job_id):
            return
        began, clock = time.monotonic(), clock_of(entry, history, self._settings)
        counting = entry.shard_count and not history.time_up_at
        if counting and clock.seconds_left <= 0:
            # Time ran out while the job waited, which is not to use up its grace.
            self._ledger.mark_time_up(unit.job_id, 0)
            counting = False
        if history.crashes(unit.part) >= MOST_CRASHES:
            ending = Ending(decided=self._ledger.fail(unit.job_id, _crashed()), failure=_crashed())
        else:
            ending = self._attempt(entry, unit, clock)
        if ending.failure and ending.decided:
            logger.info("Job failed", extra={"code": ending.failure.code})
            self._dispatcher.announce(unit.job_id, "failed")
        elif ending.decided:
            self._dispatcher.announce(unit.job_id, "succeeded")
            logger.info("Job succeeded", extra={"seconds": round(time.monotonic() - began, 3)})
        elif unit.part != MAIN:
            if counting and (late := time.monotonic() - began - clock.seconds_left) >= 0:
                self._ledger.mark_time_up(unit.job_id, late)
            after = [Unit(unit.job_id, str(int(unit.part) + SHARDS_AT_ONCE)), Unit(unit.job_id)]
            advance([entry], self._ledger, self._dispatcher, only=after)
            self._announce_change(unit)
        child = self._child
        if child and (
            ending.failure or child.memory() > child.memory_at_birth + _KEPT_GROWTH_BYTES
        ):
            self.close()

    def _attempt(self, entry: Entry, unit: Unit, clock: Clock) -> Ending:
        """Run the unit, and store its failure if it has one."""
        child = self.prepare()
        assignment = Assignment(unit, self._ledger.begin(unit), clock)
        logger.info("Unit started", extra={"runner_pid": child.pid})
        self._announce_change(unit)
        ending = self._within_limits(child, assignment)
        if ending.failure:
            ending = ending._replace(decided=self._fail(assignment, ending.failure))
        if unit.part == MAIN or not self._child:
            with suppress(ServiceError):  # The outcome is stored, and must be announced.
                strip_if_bereft(self._store, entry)
        return ending

    def _fail(self, assignment: Assignment, failure: Problem) -> bool:
        """While the store takes no writes, the job waits, and its attempt counts as no crash."""
        try:
            if failure.code in _STORE_FAULTS:
                self._store.probe()
            return self._ledger.fail(assignment.unit.job_id, failure)
        except ServiceError:
            self.close()
            self._ledger.interrupt(assignment.unit, assignment.stamp)
            raise

    def _within_limits(self, child: Child, assignment: Assignment) -> Ending:
        try:
            return self._watch(child, assignment)
        except ChildDied:
            logger.warning("The job's process died", extra={"exit_code": self.close()})
            return Ending()
        except OverMemory:
            self.close()
            cap = self._settings.max_job_memory_bytes
            needed = f"more than the {cap / 2**20:,.0f} MiB of memory that one job may use"
            return Ending(failure=runner.out_of_memory(needed).problem)
        except OverTime:
            self.close()
            return Ending(failure=assignment.clock.overran(self._settings.time_limit_grace_seconds))
        except BaseException:
            self.close()
            raise

    def _watch(self, child: Child, assignment: Assignment) -> Ending:
        seconds = assignment.clock.seconds_until_kill
        most_bytes, progress = self._settings.max_job_memory_bytes, _STARTING
        # A stop is announced, so a bucket is asked only in case the announcement was lost.
        pause = REMOTE_POLL_SECONDS if self._store.remote else 0
        unit, ask_at = assignment.unit, time.monotonic() + pause
        for message in child.watch(assignment, most_bytes, seconds, _CHECK_SECONDS):
            if isinstance(message, Ending):
                return message
            if isinstance(message, Step):
                fraction = progress.fraction if message.fraction is None else message.fraction
                progress = Progress(fraction=fraction, stage=message.stage)
                continue
            if time.monotonic() >= ask_at:
                if self._is_over_without(child, unit):
                    break
                ask_at = time.monotonic() + pause
            if time.monotonic() >= self._stop_at:
                self._ledger.interrupt(unit, assignment.stamp)
                logger.info("Unit interrupted by a shutdown; it will run again")
                break
            with suppress(QueueUnavailable):  # The result goes to the store in any case.
                if not self._dispatcher.renew(unit, progress):
                    break
        self.close()
        return Ending()

    def _is_over_without(self, child: Child, unit: Unit) -> bool:
        with suppress(StoreUnavailable):  # The work goes on through an outage.
            if self._ledger.is_over(unit.job_id):
                outcome = self._ledger.outcome(unit.job_id)
                # Our own child stores its outcome a moment before it tells us.
                succeeded = outcome and outcome[0].status == "succeeded"
                return not (succeeded and child.connection.poll(0.5))
        return False

    def _announce_change(self, unit: Unit) -> None:
        if self._store.remote:  # Nobody remembers what a folder said.
            with suppress(QueueUnavailable):
                self._dispatcher.announce(unit.job_id, CHANGED)


def _crashed() -> Problem:
    detail = (
        f"The job's worker died {MOST_CRASHES} times while running it. The usual cause is a "
        "machine that ran out of memory: see the workers' logs, then submit the job again."
    )
    return ServiceError(500, "worker_crashed", detail).problem
