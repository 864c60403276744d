"""Deleting datasets, together with the rows that jobs have copied out of them."""

import json
from collections.abc import Callable, Collection, Iterator
from datetime import timedelta
from functools import cache
from itertools import takewhile

from breakdown.api_schemas.problems import ServiceError
from breakdown.wording import counted, listed
from breakdown.workers import ids
from breakdown.workers.callers import Caller, workspace_of
from breakdown.workers.dataset_file import not_found
from breakdown.workers.datasets import Copies
from breakdown.workers.jobs import Jobs
from breakdown.workers.ledger import Ledger
from breakdown.workers.records import unless_unreadable
from breakdown.workers.store import Store
from breakdown.workers.submissions import Entry, Submissions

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
