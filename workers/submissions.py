"""Accepted requests. One write commits a submission; a lone job is a submission of one.

submissions/<token>   the requests, of which those of deleted jobs are erased
unfinished/<id>       written before the commit, removed after the last outcome
finished/<id>         written before that removal, so one of the two always lists it
"""

import threading
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from pydantic import BaseModel

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.problems import refusal
from breakdown.workers import ids, records
from breakdown.workers.ids import KEYLESS, Caller
from breakdown.workers.records import Damaged, Record, SubmissionHead, Unreadable, unless_unreadable
from breakdown.workers.store import Store, each

_READ_AHEAD = 16
_ERASED = b"{}"
# Or an erasure could undo another, or bring back a submission that has just been removed.
_erasing = threading.Lock()


class Order(BaseModel):
    """A resolved request, and the warnings about what the caller left out of it."""

    request: JobRequest
    warnings: list[Notice]

    @property
    def dataset_id(self) -> str | None:
        return self.request.dataset_id

    @property
    def dataset_ids(self) -> set[str]:
        """With that of the test table."""
        return set(filter(None, [self.dataset_id, getattr(self.request, "test_dataset_id", None)]))


@dataclass
class Submission:
    head: SubmissionHead
    body: memoryview

    @cached_property
    def lines(self) -> list[bytes]:
        return bytes(self.body).split(b"\n")

    def entries(self) -> list["Entry"]:
        return [Entry(self, place) for place in range(len(self.head.shard_counts))]


@dataclass
class Entry:
    """One job of a submission. Its request is parsed only when asked for."""

    submission: Submission
    place: int

    @property
    def id(self) -> str:
        return ids.job_id_of(self.submission.head.id, self.place)

    @property
    def batch_id(self) -> str | None:
        head = self.submission.head
        return ids.batch_id_of(head.id) if head.batch else None

    @property
    def shard_count(self) -> int:
        return self.submission.head.shard_counts[self.place]

    @property
    def caller(self) -> Caller:
        return Caller(self.submission.head.owner, self.submission.head.workspace)

    @property
    def erased(self) -> bool:
        return self._line == _ERASED

    @cached_property
    def order(self) -> Order:
        if self.erased:
            raise Unreadable(404, "job_not_found", f"The job {self.id} has been deleted.")
        with records.undamaged(_key(self.submission.head.id)):
            return Order.model_validate_json(self._line)

    @property
    def dataset_ids(self) -> set[str]:
        """Empty if the request is erased or unreadable."""
        order = None if self.erased else unless_unreadable(lambda: self.order)
        return order.dataset_ids if order else set()

    def uses(self, dataset_id: str) -> bool:
        """The request is parsed only if its text has the id."""
        return dataset_id.encode() in self._line and dataset_id in self.dataset_ids

    @property
    def _line(self) -> bytes:
        lines = self.submission.lines
        return lines[self.place] if self.place < len(lines) else b""


class Submissions:
    def __init__(self, store: Store) -> None:
        self._store = store

    def replay(self, submission_id: str, body_hash: str) -> Submission | None:
        """The earlier submission with the same idempotency key, if there is one."""
        earlier = self._under_token(submission_id)
        if earlier and earlier.head.body_hash != body_hash:
            detail = (
                "This Idempotency-Key was first used with another body. Send that body again, or "
                "use a new key for a new request."
            )
            raise refusal("idempotency_key_reused", "Idempotency-Key", detail)
        return earlier

    def commit(
        self,
        submission_id: str,
        body_hash: str,
        orders: Sequence[Order],
        *,
        batch: bool,
        caller: Caller = KEYLESS,
    ) -> Submission:
        """The new submission, or the one that got there first with the same key."""
        counts = [order.request.shard_count() for order in orders]
        head = SubmissionHead(
            id=submission_id,
            body_hash=body_hash,
            batch=batch,
            shard_counts=counts,
            owner=caller.owner,
            workspace=caller.workspace,
        )
        body = "\n".join(order.model_dump_json() for order in orders).encode()
        self._store.create(f"unfinished/{submission_id}")
        while not records.write(self._store, _key(submission_id), head, body):
            if earlier := self.replay(submission_id, body_hash):
                self._store.delete(f"unfinished/{submission_id}")
                return earlier
        return Submission(head, memoryview(body))

    def find(self, submission_id: str) -> Submission | None:
        found = self._under_token(submission_id)
        return found if found and found.head.id == submission_id else None

    def entry(self, job_id: str) -> Entry | None:
        parsed = ids.parse_job_id(job_id)
        submission = self.find(parsed[0]) if parsed else None
        if parsed and submission and parsed[1] < len(submission.head.shard_counts):
            return Entry(submission, parsed[1])
        return None

    def unfinished_ids(self) -> list[str]:
        return self._marked("unfinished")

    def unfinished(self) -> Iterator[Submission]:
        return self._readable(self.unfinished_ids())

    def newest_first(self, from_id: str | None) -> Iterator[Submission]:
        names = sorted({*self.unfinished_ids(), *self._marked("finished")}, reverse=True)
        return self._readable([name for name in names if from_id is None or name <= from_id])

    def mark_finished(self, submission_id: str) -> None:
        records.write(self._store, f"finished/{submission_id}", Record())
        self._store.delete(f"unfinished/{submission_id}")

    def finished_before(self, seconds_ago: float) -> Iterator[str]:
        for name in self._marked("finished"):
            if ids.seconds_since(ids.time_of(name)) < seconds_ago:
                return
            mark = unless_unreadable(records.read, self._store, f"finished/{name}", Record)
            if not mark or ids.seconds_since(mark[0].written_at) >= seconds_ago:
                yield name

    def erase(self, submission_id: str, places: Collection[int]) -> None:
        """Take the requests of these deleted jobs out of their batch."""

        def without(body: bytes) -> bytes:
            if not self.find(submission_id):  # Its idempotency key may be another's by now.
                return body
            lines = enumerate(body.split(b"\n"))
            return b"\n".join(_ERASED if place in places else line for place, line in lines)

        with _erasing:
            records.rewrite(self._store, _key(submission_id), without)

    def remove(self, submission_id: str) -> None:
        with _erasing:
            try:
                stored = self.find(submission_id) is not None
            except Damaged:
                stored = True
            if stored:
                self._store.delete(_key(submission_id))
        self._store.delete(f"finished/{submission_id}")
        self._store.delete(f"unfinished/{submission_id}")

    def _marked(self, mark: str) -> list[str]:
        return list(filter(ids.is_submission_id, self._store.list(mark)))

    def _readable(self, names: list[str]) -> Iterator[Submission]:
        find = partial(unless_unreadable, self.find)
        for first in range(0, len(names), _READ_AHEAD):
            yield from filter(None, each(self._store, find, names[first : first + _READ_AHEAD]))

    def _under_token(self, submission_id: str) -> Submission | None:
        found = records.read(self._store, _key(submission_id), SubmissionHead)
        with records.undamaged(_key(submission_id)):
            if found and found[1][-1:] != b"}":
                raise ValueError("it is cut short")
        return Submission(*found) if found else None


def _key(submission_id: str) -> str:
    return f"submissions/{ids.token_of(submission_id)}"
