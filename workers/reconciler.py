"""The only place that retries: it compares the store with the queue, and requeues what was lost."""

import logging
from contextlib import suppress

from api_schemas.problems import ServiceError
from workers.dispatch.advance import advance
from workers.dispatch.base import Dispatcher
from workers.ids import Unit
from workers.ledger import Ledger
from workers.store import Store
from workers.submissions import Entry, Submission, Submissions

logger = logging.getLogger(__name__)


class Reconciler:
    def __init__(self, store: Store, dispatcher: Dispatcher) -> None:
        self._submissions, self._ledger = Submissions(store), Ledger(store)
        self._dispatcher = dispatcher
        self._suspects: set[Unit] = set()

    def run_once(self) -> None:
        """Requeue the units that were neither queued nor leased on this pass and the last.

        One pass is not enough: a unit on its way from the queue to a worker is in neither place.
        """
        suspects, self._suspects = self._suspects, set()
        queued = self._dispatcher.queued()
        unqueued: dict[Unit, Entry] = {}
        for submission_id in self._submissions.unfinished_ids():
            try:
                if submission := self._submissions.find(submission_id):
                    unqueued.update(self._unqueued(submission, queued))
            except (ServiceError, ValueError):  # One unreadable object must not stop the rest.
                logger.exception("Could not read a submission", extra={"id": submission_id})
        missing = unqueued.keys() - self._dispatcher.leases(list(unqueued)).keys()
        lost = missing & suspects
        entries = {entry.id: entry for unit, entry in unqueued.items() if unit in lost}
        requeued = advance(entries.values(), self._ledger, self._dispatcher, only=lost)
        for job_id in dict.fromkeys(unit.job_id for unit in requeued):
            logger.info("Job requeued", extra={"job_id": job_id})
        self._suspects = missing - set(requeued)

    def _unqueued(self, submission: Submission, queued: set[Unit]) -> dict[Unit, Entry]:
        unqueued, finished = {}, True
        for entry in submission.entries():
            if Unit(entry.id) in queued:  # Spares a long queue's jobs a look at the disk.
                finished = False
            elif not self._ledger.is_over(entry.id):
                finished = False
                due = self._ledger.history(entry.id).due(entry.shard_count)
                unqueued.update({unit: entry for unit in due if unit not in queued})
        if finished:
            with suppress(ServiceError):  # On a full disk, a later pass does it.
                self._submissions.mark_finished(submission.head.id)
        return unqueued
