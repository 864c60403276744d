"""What a dispatcher offers, and which units of a job join its queue next, or must join it again.

All of a dispatcher's state is disposable; the store is the truth.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from enum import IntEnum
from typing import Literal, Protocol

from breakdown.api_schemas.jobs import Progress
from breakdown.api_schemas.problems import ServiceError
from breakdown.workers.ids import MAIN, Unit
from breakdown.workers.ledger import History, Ledger
from breakdown.workers.records import unless_unreadable
from breakdown.workers.store import Store
from breakdown.workers.submissions import Entry, Submission, Submissions

Listener = Callable[[str, str], None]
"""Called, on any thread, with a job's id and its final status, or else `CHANGED`."""

CHANGED = "changed"
"""One of the job's units started or ended, or the finished job was deleted."""
STOPPED = ("canceled", "failed")
"""The statuses after which a job's other units are of no use."""


class Lane(IntEnum):
    """A worker takes from the first lane that has a unit."""

    RESUMED = 0
    """Merges and interrupted units, which have waited their turn once."""
    LONE = 1
    FEW_SHARDS = 2
    BULK = 3


class QueueUnavailable(ServiceError):
    """Any method of a dispatcher may raise it."""

    def __init__(self, detail: str) -> None:
        super().__init__(503, "queue_unavailable", detail)


class Dispatcher(Protocol):
    @property
    def name(self) -> Literal["embedded", "rq"]: ...

    def start(self, listener: Listener) -> None:
        """Start this machine's workers."""

    def stop(self) -> None:
        """Let running units use their grace, then end the workers."""

    def ready_workers(self) -> int:
        """The workers, idle or busy, that have loaded their kernels."""

    def check(self) -> None:
        """Raise whatever is known to keep a job from running now."""

    def enqueue(self, units: Sequence[Unit], lane: Lane) -> None: ...

    def queued(self) -> set[Unit]: ...

    def acquire(self, unit: Unit, progress: Progress) -> bool:
        """Take the unit's lease; False if another worker holds it."""

    def renew(self, unit: Unit, progress: Progress) -> bool:
        """False once the unit's job has been announced as stopped."""

    def release(self, unit: Unit) -> None: ...

    def leases(self, units: Sequence[Unit]) -> dict[Unit, Progress]:
        """The progress of those among the units that are running."""

    def announce(self, job_id: str, status: str) -> None:
        """Tell the listeners of a change that is already stored."""


logger = logging.getLogger(__name__)

_FEW_SHARDS = 16
# A large batch of sharded jobs would hold up Redis and its caller. The reconciler adds the rest.
_MOST_UNITS_AT_ONCE = 2000


def advance(
    entries: Iterable[Entry],
    ledger: Ledger,
    dispatcher: Dispatcher,
    only: Collection[Unit] | None = None,
    *,
    new: bool = False,
) -> list[Unit]:
    """Enqueue the jobs' due shards, or their main parts. Repeating it does no harm."""
    lanes: dict[Lane, list[Unit]] = defaultdict(list)
    for entry in entries:
        history = History(entry.id, []) if new else ledger.history(entry.id)
        for unit in history.due(entry.shard_count):
            if only is None or unit in only:
                lanes[_lane(entry, history, unit)].append(unit)
    enqueued = []
    for lane, units in sorted(lanes.items()):
        dispatcher.enqueue(units[:_MOST_UNITS_AT_ONCE], lane)
        enqueued += units[:_MOST_UNITS_AT_ONCE]
    return enqueued


def _lane(entry: Entry, history: History, unit: Unit) -> Lane:
    if unit.part in history.tries or (entry.shard_count and unit.part == MAIN):
        return Lane.RESUMED
    if entry.batch_id or entry.shard_count > _FEW_SHARDS:
        return Lane.BULK
    return Lane.FEW_SHARDS if entry.shard_count else Lane.LONE


class Reconciler:
    """The only place that retries: it compares store and queue, and requeues what was lost."""

    def __init__(self, store: Store, dispatcher: Dispatcher) -> None:
        self._submissions, self._ledger = Submissions(store), Ledger(store)
        self._dispatcher = dispatcher
        self._suspects: set[Unit] = set()
        # By submission, the units that were due when each unfinished job was last read. While all
        # are queued or leased, the job cannot be lost, and the store is left alone.
        self._due: dict[str, dict[str, list[Unit]]] = {}

    def run_once(self) -> None:
        """Requeue the units that were neither queued nor leased on this pass and the last.

        One pass is not enough: a unit on its way from the queue to a worker is in neither place.
        """
        suspects, self._suspects = self._suspects, set()
        queued = self._dispatcher.queued()
        remembered = [unit for jobs in self._due.values() for due in jobs.values() for unit in due]
        safe = queued | self._leased([unit for unit in remembered if unit not in queued])
        unqueued: dict[Unit, Entry] = {}
        listed = self._submissions.unfinished_ids()
        self._due = {name: self._due[name] for name in listed if name in self._due}
        for name in listed:
            jobs = self._due.get(name)
            if jobs and all(safe.issuperset(due) for due in jobs.values()):
                continue
            if submission := unless_unreadable(self._submissions.find, name):
                unqueued.update(self._unaccounted(submission, safe))
        missing = unqueued.keys() - self._leased(list(unqueued))
        lost = missing & suspects
        entries = {entry.id: entry for unit, entry in unqueued.items() if unit in lost}
        requeued = advance(entries.values(), self._ledger, self._dispatcher, only=lost)
        for job_id in dict.fromkeys(unit.job_id for unit in requeued):
            logger.info("Job requeued", extra={"job_id": job_id})
        self._suspects = missing - set(requeued)

    def _leased(self, units: list[Unit]) -> set[Unit]:
        return set(self._dispatcher.leases(units))

    def _unaccounted(self, submission: Submission, safe: set[Unit]) -> dict[Unit, Entry]:
        name, entries = submission.head.id, submission.entries()
        if name not in self._due:
            self._due[name] = {e.id: History(e.id, []).due(e.shard_count) for e in entries}
        jobs, unaccounted = self._due[name], {}
        for entry in entries:
            if safe.issuperset(jobs.get(entry.id, ())):
                continue
            due = self._ledger.history(entry.id).due(entry.shard_count)
            if not due or self._ledger.is_deleted(entry.id):
                del jobs[entry.id]
            else:
                jobs[entry.id] = due
                unaccounted.update({unit: entry for unit in due if unit not in safe})
        if not jobs:
            with suppress(ServiceError):  # On a full disk, a later pass does it.
                self._submissions.mark_finished(name)
        return unaccounted
