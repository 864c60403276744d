"""Deleting datasets with the rows that jobs copied out of them, and sweeping up what is left."""

import json
import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from datetime import timedelta
from functools import cache
from itertools import groupby, takewhile

from breakdown.api_schemas.problems import ServiceError
from breakdown.wording import counted, listed
from breakdown.workers import ids
from breakdown.workers.datasets import Copies, not_found
from breakdown.workers.ids import Caller, dataset_id_of, workspace_of
from breakdown.workers.jobs import Jobs
from breakdown.workers.ledger import Ledger
from breakdown.workers.records import unless_unreadable
from breakdown.workers.store import Store
from breakdown.workers.submissions import Entry, Submission, Submissions

logger = logging.getLogger(__name__)

_DAY_SECONDS = 24 * 3600
_ROWS_IN_RESULTS = {"prediction_map": "sample"}
_CLOCK_SKEW = timedelta(minutes=5)


class Removal:
    """Jobs are stripped before their dataset goes, so a deletion that breaks off can be redone."""

    def __init__(self, store: Store, jobs: Jobs) -> None:
        self._store, self._jobs = store, jobs
        self._copies, self._submissions = Copies(store), Submissions(store)
        self._ledger = Ledger(store)

    def delete_dataset(self, caller: Caller, dataset_id: str, *, with_jobs: bool = False) -> None:
        if not (copies := self._copies.seen_by(caller, dataset_id)):
            raise not_found(dataset_id)
        users = [
            entry
            for submission in self._submissions.newest_first(None)
            for entry in submission.entries()
            if entry.uses(dataset_id) and not self._ledger.is_deleted(entry.id)
        ]
        doomed = {entry.id for entry in users if with_jobs and caller.sees(entry.caller.owner)}
        bereft = self._bereft([entry for entry in users if entry.id not in doomed], copies)
        if unfinished := [entry for entry in bereft if not self._ledger.is_over(entry.id)]:
            raise _in_use(caller, unfinished)
        for job_id in doomed:
            self._jobs.seen_by(caller).delete(job_id)
        self._remove(copies, bereft)

    def delete_workspace(self, workspace: str) -> None:
        """Cancel its unfinished jobs, and delete its uploads. Repeatable."""
        for entry in reversed([*self._jobs.unfinished()]):
            if entry.caller.workspace == workspace:
                self._jobs.stop(entry.id)
        if copies := [copy for copy in self._copies.all() if workspace_of(copy) == workspace]:
            self._remove(copies, self._bereft([*self._jobs_on(workspace, copies)], copies))

    def delete_idle_workspaces(self, seconds: float) -> None:
        """Those of callers that were killed: with no upload and no job for so long."""
        by_workspace: dict[str, list[str]] = {}
        for copy in self._copies.all():
            if workspace := workspace_of(copy):
                by_workspace.setdefault(workspace, []).append(copy)
        for workspace, copies in by_workspace.items():
            if all(self._copies.is_older(copy, seconds) for copy in copies) and all(
                self._ended_before(entry.id, seconds) for entry in self._jobs_on(workspace, copies)
            ):
                self.delete_workspace(workspace)

    def _ended_before(self, job_id: str, seconds: float) -> bool:
        found = unless_unreadable(self._ledger.outcome, job_id)
        return found is not None and ids.seconds_since(found[0].written_at) > seconds

    def _jobs_on(self, workspace: str, copies: list[str]) -> Iterator[Entry]:
        """Every remote call ends here, so no submission older than its uploads is read."""
        first = min(filter(None, map(self._copies.created_at, copies)), default=None)
        for submission in takewhile(
            lambda found: first is None or ids.time_of(found.head.id) >= first - _CLOCK_SKEW,
            self._submissions.newest_first(None),
        ):
            if submission.head.workspace == workspace:
                yield from (e for e in submission.entries() if not self._ledger.is_deleted(e.id))

    def _bereft(self, entries: list[Entry], going: Collection[str]) -> list[Entry]:
        """The jobs that will lack one of their tables once those copies are gone."""
        stays = cache(lambda copy: copy not in going and self._copies.exists(copy))
        return [entry for entry in entries if _lacks_a_table(entry, stays)]

    def _remove(self, copies: list[str], bereft: list[Entry]) -> None:
        for entry in bereft:
            _strip(self._ledger, entry)
            self._jobs.announce_change(entry.id)
        for copy in copies:
            self._copies.delete(copy)


def strip_if_bereft(store: Store, entry: Entry) -> None:
    """For a worker, whose job may have written after a deletion had looked at it."""
    ledger = Ledger(store)
    if _lacks_a_table(entry, Copies(store).exists) and ledger.is_over(entry.id):
        _strip(ledger, entry)


def _lacks_a_table(entry: Entry, exists: Callable[[str], bool]) -> bool:
    return any(not any(map(exists, entry.caller.copies_of(used))) for used in entry.dataset_ids)


def _strip(ledger: Ledger, entry: Entry) -> None:
    if field := _ROWS_IN_RESULTS.get(entry.order.request.kind):
        ledger.revise(entry.id, lambda old: json.dumps(json.loads(old) | {field: []}).encode())
    ledger.strip(entry.id)


def _in_use(caller: Caller, unfinished: list[Entry]) -> ServiceError:
    if own := [entry.id for entry in unfinished if caller.sees(entry.caller.owner)]:
        detail = (
            f"The dataset is used by {counted(len(own), 'unfinished job')}: {listed(own, 3)}. "
            "Wait for them, cancel them first, or delete them too with `with_jobs=true`."
        )
    else:
        detail = "The dataset has no owner, and another key's unfinished jobs use it. Try later."
    return ServiceError(409, "dataset_in_use", detail)


class Sweeper:
    """Clears out what expired or was abandoned, what deleted jobs left, and half-made objects."""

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
