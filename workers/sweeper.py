"""Clearing out: expired jobs and datasets, late writes to deleted jobs, and half-made objects."""

import logging
from contextlib import suppress

from api_schemas.problems import ServiceError
from workers import ids
from workers.datasets import Datasets
from workers.ledger import Ledger
from workers.records import unless_unreadable
from workers.store import Store
from workers.submissions import Submissions

logger = logging.getLogger(__name__)

_DAY_SECONDS = 24 * 3600


class Sweeper:
    def __init__(self, store: Store, retention_days: float | None) -> None:
        self._store, self._retention_days = store, retention_days
        self._submissions, self._ledger = Submissions(store), Ledger(store)
        self._datasets = Datasets(store)
        self._spent_tombstones: set[str] = set()

    def run_once(self) -> None:
        self._store.tidy(_DAY_SECONDS)
        self._drop_uncommitted()
        self._sweep_deleted()
        if self._retention_days is not None:
            self._expire_jobs(self._retention_days * _DAY_SECONDS)
            self._expire_datasets(self._retention_days * _DAY_SECONDS)

    def _drop_uncommitted(self) -> None:
        for name in self._submissions.unfinished_ids():
            old = ids.seconds_since(ids.time_of(name)) > _DAY_SECONDS
            if old and unless_unreadable(lambda n: not self._submissions.find(n), name):
                self._submissions.remove(name)

    def _sweep_deleted(self) -> None:
        """A tombstone outlasts its submission by one pass, and so any worker still on the job."""
        spent = set()
        for job_id in self._ledger.deleted_ids():
            self._ledger.sweep(job_id)
            if job_id in self._spent_tombstones:
                self._ledger.forget(job_id)
            elif unless_unreadable(self._submissions.entry, job_id) is None:
                spent.add(job_id)
        self._spent_tombstones = spent

    def _expire_jobs(self, seconds: float) -> None:
        for name in self._submissions.finished_before(seconds):
            submission = unless_unreadable(self._submissions.find, name)
            for entry in submission.entries() if submission else ():
                self._ledger.delete(entry.id)
                logger.info("Job expired", extra={"job_id": entry.id})
            self._submissions.remove(name)

    def _expire_datasets(self, seconds: float) -> None:
        datasets, _ = self._datasets.page(limit=2**62)
        old = {
            dataset.id: dataset for dataset in datasets if self._datasets.is_older(dataset, seconds)
        }
        for submission in self._submissions.newest_first(None) if old else ():
            for entry in submission.entries():
                if order := unless_unreadable(lambda e: e.order, entry):
                    for used in order.dataset_ids:
                        old.pop(used, None)
            if not old:
                return
        for dataset in old.values():
            with suppress(ServiceError):  # Someone else deleted it first.
                if self._datasets.is_older(dataset, seconds):  # The search above may take long.
                    self._datasets.delete(dataset.id)
                    logger.info("Dataset expired", extra={"dataset_id": dataset.id})
