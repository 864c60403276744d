"""Clearing out: expired jobs and datasets, late writes to deleted jobs, and half-made objects."""

import logging
from contextlib import suppress

from api_schemas.problems import ServiceError
from workers import ids
from workers.datasets import Datasets
from workers.ledger import Ledger
from workers.store import FolderStore
from workers.submissions import Submissions

logger = logging.getLogger(__name__)

_DAY_SECONDS = 24 * 3600


class Sweeper:
    def __init__(self, store: FolderStore, retention_days: float | None) -> None:
        self._store, self._retention_days = store, retention_days
        self._submissions, self._ledger = Submissions(store), Ledger(store)
        self._datasets = Datasets(store)
        self._spent_tombstones: set[str] = set()

    def run_once(self) -> None:
        self._store.sweep_scratch(_DAY_SECONDS)
        self._drop_uncommitted()
        self._sweep_deleted()
        if self._retention_days is not None:
            self._expire_jobs(self._retention_days * _DAY_SECONDS)
            self._expire_datasets(self._retention_days * _DAY_SECONDS)

    def _drop_uncommitted(self) -> None:
        for name in self._submissions.unfinished_ids():
            old = ids.seconds_since(ids.time_of(name)) > _DAY_SECONDS
            if old and not self._submissions.find(name):
                self._submissions.remove(name)

    def _sweep_deleted(self) -> None:
        """A tombstone outlasts its submission by one pass, and so any worker still on the job."""
        spent = set()
        for job_id in self._ledger.deleted_ids():
            self._ledger.sweep(job_id)
            if job_id in self._spent_tombstones:
                self._ledger.forget(job_id)
            elif self._submissions.entry(job_id) is None:
                spent.add(job_id)
        self._spent_tombstones = spent

    def _expire_jobs(self, seconds: float) -> None:
        for name in self._submissions.finished_before(seconds):
            submission = self._submissions.find(name)
            for entry in submission.entries() if submission else ():
                self._ledger.delete(entry.id)
                logger.info("Job expired", extra={"job_id": entry.id})
            self._submissions.remove(name)

    def _expire_datasets(self, seconds: float) -> None:
        datasets, _ = self._datasets.page(limit=2**62)
        old = {d.id for d in datasets if d.created_at and ids.seconds_since(d.created_at) > seconds}
        for submission in self._submissions.newest_first(None):
            if not old:
                return
            old -= {entry.order.dataset_id for entry in submission.entries()}
        for dataset_id in old:
            with suppress(ServiceError):  # Someone else deleted it first.
                self._datasets.delete(dataset_id)
                logger.info("Dataset expired", extra={"dataset_id": dataset_id})
