"""Jobs and batches as callers see them: read from the store, with progress from the dispatcher."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

from pydantic import TypeAdapter

from breakdown.api_schemas.jobs import Batch, Job, JobStatus, Progress, StatusCounts
from breakdown.api_schemas.kinds import JobResult
from breakdown.api_schemas.problems import ServiceError, refusal
from breakdown.workers import ids
from breakdown.workers.ids import KEYLESS, Caller
from breakdown.workers.ledger import History, Ledger
from breakdown.workers.records import Damaged, undamaged, unless_unreadable
from breakdown.workers.scheduling import CHANGED, Dispatcher, QueueUnavailable
from breakdown.workers.store import Store, each, is_full
from breakdown.workers.submissions import Entry, Submission, Submissions

_RESULT: TypeAdapter[JobResult] = TypeAdapter(JobResult)
_ALL_BUSY = Progress(fraction=0, stage="waiting for a free worker", waiting_for="free_worker")
_NONE_READY = Progress(
    fraction=0, stage="waiting for a worker to start", waiting_for="worker_start"
)
_REDIS_AWAY = Progress(
    fraction=0,
    stage="waiting for Redis, which is away or suspended; the job is stored and will run",
    waiting_for="queue",
)


class Jobs:
    """Another owner's job is answered as one that does not exist."""

    def __init__(self, store: Store, dispatcher: Dispatcher, caller: Caller = KEYLESS) -> None:
        self._submissions, self._ledger = Submissions(store), Ledger(store)
        self._store, self._dispatcher, self._caller = store, dispatcher, caller

    def seen_by(self, caller: Caller) -> "Jobs":
        return Jobs(self._store, self._dispatcher, caller)

    def get(self, job_id: str) -> Job:
        return self._view(self._entry(job_id), with_result=True)

    def succeeded(self, job_id: str) -> Job:
        """The job, or a 409 that says why it has no result."""
        job = self.get(job_id)
        if job.status == "succeeded":
            return job
        if not job.done:
            detail = f"The job is still {job.status}. Wait with GET /v1/jobs/{job.id}?wait=60."
            raise ServiceError(409, "job_not_finished", detail)
        reason = f"failed: {job.error.detail}" if job.error else "was canceled. Submit it again."
        raise ServiceError(409, "job_not_succeeded", f"The job has no result, since it {reason}")

    def attachment(self, job_id: str, name: str) -> bytes | None:
        content = self._ledger.attachment(self._entry(job_id).id, name)
        return None if content is None else bytes(content)

    def is_over(self, job_id: str) -> bool:
        return self._ledger.is_over(job_id)

    def unfinished(self) -> Iterator[Entry]:
        """Those of every owner."""
        for submission in self._submissions.unfinished():
            yield from (entry for entry in submission.entries() if not self.is_over(entry.id))

    def page(
        self,
        limit: int,
        cursor: str | None = None,
        *,
        status: JobStatus | None = None,
        kind: str | None = None,
        dataset_id: str | None = None,
        batch_id: str | None = None,
    ) -> tuple[list[Job], str | None]:
        """The newest matching jobs after `cursor`, without results, and the next cursor."""
        matching = (
            entry
            for entry in self._newest_first(cursor, batch_id)
            if _matches(entry, kind, dataset_id)
            and (status is None or unless_unreadable(self._status, entry.id) == status)
        )
        found = list(islice(matching, limit + 1))
        view = partial(unless_unreadable, partial(self._view, with_result=False))
        items = list(filter(None, each(self._store, view, found[:limit])))
        return items, found[limit - 1].id if len(found) > limit else None

    def cancel(self, job_id: str) -> Job:
        self.stop(self._entry(job_id).id)
        return self.get(job_id)

    def delete(self, job_id: str) -> None:
        try:
            entry = self._entry(job_id)
            submission_id, job_ids = (
                entry.submission.head.id,
                [e.id for e in entry.submission.entries()],
            )
        except Damaged:  # Its other jobs are lost too.
            submission_id, job_ids = ids.submission_of(job_id), []
        running = not self.is_over(job_id)
        self._ledger.delete(job_id)
        self._announce(job_id, "canceled" if running else CHANGED)
        if all(map(self._ledger.is_deleted, job_ids)):
            return self._submissions.remove(submission_id)
        try:
            self._submissions.erase(submission_id, [entry.place])
        except ServiceError as error:
            if not is_full(error):  # The sweeper erases it once there is room.
                raise

    def batch(self, batch_id: str) -> Batch:
        submission = self._batch(batch_id)
        job_ids = [entry.id for entry in self._kept(submission)]
        counts = StatusCounts.model_validate(Counter(each(self._store, self._status, job_ids)))
        return Batch(
            id=batch_id,
            job_ids=job_ids,
            counts=counts,
            done=counts.queued + counts.running == 0,
            created_at=ids.time_of(submission.head.id),
        )

    def batch_jobs(self, batch_id: str) -> Iterator[Job]:
        return (self._view(entry, with_result=True) for entry in self._kept(self._batch(batch_id)))

    def cancel_batch(self, batch_id: str) -> Batch:
        # Last first, so that the workers freed here do not start the jobs next in line.
        each(self._store, self.stop, [e.id for e in reversed(self._batch(batch_id).entries())])
        return self.batch(batch_id)

    def stop(self, job_id: str) -> None:
        """Cancel it, whoever owns it."""
        if not self.is_over(job_id) and self._ledger.cancel(job_id):
            self._announce(job_id, "canceled")

    def announce_change(self, job_id: str) -> None:
        self._announce(job_id, CHANGED)

    def _announce(self, job_id: str, status: str) -> None:
        with suppress(QueueUnavailable):
            self._dispatcher.announce(job_id, status)

    def _entry(self, job_id: str) -> Entry:
        entry = self._submissions.entry(job_id)
        if (
            not entry
            or not self._caller.sees(entry.caller.owner)
            or self._ledger.is_deleted(job_id)
        ):
            detail = f"No job has the id {job_id[:100]!r}. GET /v1/jobs lists those that are kept."
            raise ServiceError(404, "job_not_found", detail)
        return entry

    def _find_batch(self, batch_id: str) -> Submission | None:
        submission_id = ids.parse_batch_id(batch_id)
        submission = self._submissions.find(submission_id) if submission_id else None
        is_seen = submission and submission.head.batch and self._caller.sees(submission.head.owner)
        return submission if is_seen else None

    def _batch(self, batch_id: str) -> Submission:
        if submission := self._find_batch(batch_id):
            return submission
        detail = f"No batch has the id {batch_id[:100]!r}. Each job names its own as `batch_id`."
        raise ServiceError(404, "batch_not_found", detail)

    def _kept(self, submission: Submission) -> list[Entry]:
        entries = submission.entries()
        gone = each(self._store, self._ledger.is_deleted, [entry.id for entry in entries])
        return [entry for entry, is_gone in zip(entries, gone, strict=True) if not is_gone]

    def _newest_first(self, cursor: str | None, batch_id: str | None) -> Iterator[Entry]:
        start = None if cursor is None else ids.parse_job_id(cursor)
        if cursor is not None and start is None:
            raise refusal("invalid_cursor", "cursor", "Pass the `next_cursor` of an earlier page.")
        if batch_id is None:
            submissions = self._submissions.newest_first(start[0] if start else None)
        else:
            submissions = filter(None, [self._find_batch(batch_id)])
        for submission in submissions:
            if not self._caller.sees(submission.head.owner):
                continue
            for entry in reversed(submission.entries()):
                if (cursor is None or entry.id < cursor) and not self._ledger.is_deleted(entry.id):
                    yield entry

    def _status(self, job_id: str) -> JobStatus:
        history = self._ledger.history(job_id)
        if history.decided and (found := self._ledger.outcome(job_id)):
            return found[0].status
        return "running" if history.attempts else "queued"

    def _view(self, entry: Entry, *, with_result: bool) -> Job:
        history = self._ledger.history(entry.id)
        found = self._ledger.outcome(entry.id) if history.decided else None
        outcome, result = found or (None, None)
        head, request = entry.submission.head, entry.order.request
        if outcome:
            status: JobStatus = outcome.status
            progress = Progress(fraction=1, stage=status)
        else:
            status = "running" if history.attempts else "queued"
            progress = _progress_of(entry, history, self._dispatcher)
        return Job(
            id=entry.id,
            kind=request.kind,
            status=status,
            done=outcome is not None,
            progress=progress,
            request=request,
            result=_result(entry.id, result) if with_result and status == "succeeded" else None,
            error=outcome.error if outcome else None,
            batch_id=entry.batch_id,
            created_at=ids.time_of(head.id),
            started_at=history.started_at,
            finished_at=outcome.written_at if outcome else None,
            attempts=history.attempts,
            version=outcome.release if outcome else head.release,
        )


def _matches(entry: Entry, kind: str | None, dataset_id: str | None) -> bool:
    order = unless_unreadable(lambda: entry.order)
    return bool(
        order and kind in (None, order.request.kind) and dataset_id in (None, *order.dataset_ids)
    )


def _result(job_id: str, content: memoryview | None) -> JobResult:
    with undamaged(f"jobs/{job_id}/outcome"):
        return _RESULT.validate_json(bytes(content or b""))


def _progress_of(entry: Entry, history: History, dispatcher: Dispatcher) -> Progress:
    """Each shard counts as one part of the whole, and so does the main part."""
    due, parts = history.due(entry.shard_count), entry.shard_count + 1
    stored = len(history.stored_shards)
    started = [unit for unit in due if unit.part in history.tries]
    try:
        running = list(dispatcher.leases(started).values())
        waiting = _ALL_BUSY if running or dispatcher.ready_workers() else _NONE_READY
        now = running[0] if running else waiting
    except QueueUnavailable:
        running, now = [], _REDIS_AWAY
    fraction = (stored + sum(progress.fraction for progress in running)) / parts
    return now.model_copy(update={"fraction": fraction})
