"""Clearing out: what expired or was abandoned, what deleted jobs left, and half-made objects."""

import logging
from contextlib import suppress
from itertools import groupby

from breakdown.api_schemas.problems import ServiceError
from breakdown.workers import ids
from breakdown.workers.callers import dataset_id_of, workspace_of
from breakdown.workers.datasets import Copies
from breakdown.workers.jobs import Jobs
from breakdown.workers.ledger import Ledger
from breakdown.workers.records import unless_unreadable
from breakdown.workers.removal import Removal
from breakdown.workers.store import Store
from breakdown.workers.submissions import Submission, Submissions

logger = logging.getLogger(__name__)

_DAY_SECONDS = 24 * 3600


class Sweeper:
    def __init__(self, store: Store, jobs: Jobs, retention_days: float | None) -> None:
        self._store, self._retention_days = store, retention_days
        self._submissions, self._ledger = Submissions(store), Ledger(store)
        self._copies, self._removal = Copies(store), Removal(store, jobs)
        self._spent_tombstones: set[str] = set()

    def run_once(self) -> None:
        self._store.tidy(_DAY_SECONDS)
        self._drop_uncommitted()
        self._sweep_deleted()
        self._removal.delete_idle_workspaces(_DAY_SECONDS)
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
        for name, of_one in groupby(self._ledger.deleted_ids(), ids.submission_of):
            job_ids = set(of_one)
            submission = unless_unreadable(self._submissions.find, name)
            for job_id in job_ids:
                self._ledger.sweep(job_id)
                if job_id in self._spent_tombstones:
                    self._ledger.forget(job_id)
                elif submission is None:
                    spent.add(job_id)
            if submission:
                self._erase(submission, job_ids)
        self._spent_tombstones = spent

    def _erase(self, submission: Submission, deleted: set[str]) -> None:
        """Requests that a full disk, a crash or an earlier release left behind."""
        entries = submission.entries()
        if all(entry.id in deleted for entry in entries):
            self._submissions.remove(submission.head.id)
        elif places := {e.place for e in entries if e.id in deleted and not e.erased}:
            with suppress(ServiceError):  # On a full disk, a later pass does it.
                self._submissions.erase(submission.head.id, places)

    def _expire_jobs(self, seconds: float) -> None:
        for name in self._submissions.finished_before(seconds):
            submission = unless_unreadable(self._submissions.find, name)
            for entry in submission.entries() if submission else ():
                self._ledger.delete(entry.id)
                logger.info("Job expired", extra={"job_id": entry.id})
            self._submissions.remove(name)

    def _expire_datasets(self, seconds: float) -> None:
        lasting = [copy for copy in self._copies.all() if not workspace_of(copy)]
        old = {copy for copy in lasting if self._copies.is_older(copy, seconds)}
        for submission in self._submissions.newest_first(None) if old else ():
            for entry in submission.entries():
                for used in entry.dataset_ids:
                    old.difference_update(entry.caller.copies_of(used))
            if not old:
                return
        for copy in old:
            if self._copies.is_older(copy, seconds):  # The search above may take long.
                self._copies.delete(copy)
                logger.info("Dataset expired", extra={"dataset_id": dataset_id_of(copy)})
