"""What has happened to each job. The first outcome written wins.

jobs/<id>/attempt.<stamp>.<part>       written before computing
jobs/<id>/interrupted.<stamp>.<part>   a shutdown or the store ended that attempt, not a crash
jobs/<id>/shard.<part>
jobs/<id>/time_up.<stamp>              since then, no further shard is started
jobs/<id>/attachment.<stamp>.<name>
jobs/<id>/canceled.<stamp>             on a full disk; the outcome is then empty
jobs/<id>/outcome
jobs/<id>/stripped                     its dataset was deleted, and with it the files that held rows
deleted/<id>                           hides the job, and whatever is written to it late
"""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from breakdown.api_schemas.problems import Problem, ServiceError
from breakdown.workers import ids, records
from breakdown.workers.ids import MAIN, Unit
from breakdown.workers.records import Outcome, Output
from breakdown.workers.store import Store, delete_under, each, is_full, own_names

_HOLD_NO_TABLE = (".certificate",)

SHARDS_AT_ONCE = 128
"""A shard is due once the one so many places before it is stored. So a long job never floods the
queue, and takes turns with those behind it."""


@dataclass(frozen=True)
class History:
    """Everything that the names in a job's folder tell."""

    job_id: str
    names: list[str]

    @property
    def decided(self) -> bool:
        return "outcome" in self.names

    @property
    def started_at(self) -> datetime | None:
        attempts = self._of("attempt")
        return ids.time_of(attempts[0][0]) if attempts else None

    @property
    def time_up_at(self) -> datetime | None:
        return min((ids.time_of(stamp) for (stamp,) in self._of("time_up")), default=None)

    @property
    def canceled_at(self) -> datetime | None:
        return min((ids.time_of(stamp) for (stamp,) in self._of("canceled")), default=None)

    @cached_property
    def stored_shards(self) -> set[int]:
        return {int(part) for (part,) in self._of("shard")}

    @cached_property
    def tries(self) -> Counter[str]:
        """The attempts at each part that has had any."""
        return self._count("attempt")

    @property
    def attempts(self) -> int:
        return max(self.tries.values(), default=0)

    def crashes(self, part: str) -> int:
        """Asked while no attempt at the part is running or has stored its output."""
        return self.tries[part] - self._count("interrupted")[part]

    def due(self, shard_count: int) -> list[Unit]:
        """The shards to run next or, once there are none, the main part."""
        if self.decided:
            return []
        stored = self.stored_shards
        if self.time_up_at:
            wanted = {0, *(int(part) for part in self.tries if part != MAIN)}
        else:
            wanted = {*range(SHARDS_AT_ONCE), *(index + SHARDS_AT_ONCE for index in stored)}
        missing = [str(index) for index in sorted(wanted - stored) if index < shard_count]
        return [Unit(self.job_id, part) for part in missing or [MAIN]]

    def _of(self, sort: str) -> list[list[str]]:
        return [name.split(".")[1:] for name in self.names if name.startswith(f"{sort}.")]

    def _count(self, sort: str) -> Counter[str]:
        return Counter(part for _, part in self._of(sort))


class Ledger:
    def __init__(self, store: Store) -> None:
        self._store = store

    def history(self, job_id: str) -> History:
        return History(job_id, own_names(self._store, f"jobs/{job_id}"))

    def is_over(self, job_id: str) -> bool:
        # In this order: a deletion writes its tombstone before it removes the outcome.
        return self._store.exists(f"jobs/{job_id}/outcome") or self.is_deleted(job_id)

    def open(self, job_ids: Iterable[str]) -> None:
        """Set aside the room in which these jobs can be canceled or deleted on a full disk."""
        self._store.reserve(["deleted", *(f"jobs/{job_id}" for job_id in job_ids)])

    def begin(self, unit: Unit) -> str:
        """Record an attempt, and return its stamp."""
        stamp = ids.new_stamp()
        self._store.create(f"jobs/{unit.job_id}/attempt.{stamp}.{unit.part}")
        return stamp

    def interrupt(self, unit: Unit, stamp: str) -> None:
        self._store.create(f"jobs/{unit.job_id}/interrupted.{stamp}.{unit.part}")

    def mark_time_up(self, job_id: str, seconds_ago: float) -> None:
        self._store.create(f"jobs/{job_id}/time_up.{ids.new_stamp(seconds_ago)}")

    def save_shard(self, unit: Unit, output: Output, value: bytes) -> None:
        records.write(self._store, f"jobs/{unit.job_id}/shard.{unit.part}", output, value)

    def shards(self, job_id: str, indices: Iterable[int]) -> list[tuple[Output, memoryview] | None]:
        keys = [f"jobs/{job_id}/shard.{index}" for index in indices]
        return each(self._store, lambda key: records.read(self._store, key, Output), keys)

    def attach(self, job_id: str, stamp: str, name: str, content: bytes) -> None:
        self._store.create(f"jobs/{job_id}/attachment.{stamp}.{name}", content)

    def attachment(self, job_id: str, name: str) -> memoryview | None:
        found = self.outcome(job_id)
        stamp = found[0].attachments.get(name) if found else None
        if stamp is None:
            return None
        with records.undamaged(key := f"jobs/{job_id}/attachment.{stamp}.{name}"):
            content = self._store.read(key)
            if not content and not self._store.exists(f"jobs/{job_id}/stripped"):
                raise ValueError("it is empty or missing")
        return content

    def strip(self, job_id: str) -> None:
        """Remove a finished job's partial results, and the attachments that can hold rows."""
        keys = [
            f"jobs/{job_id}/{name}"
            for name in self.history(job_id).names
            if name.startswith(("shard.", "attachment.")) and not name.endswith(_HOLD_NO_TABLE)
        ]
        if keys:
            with suppress(ServiceError):  # If the disk takes not even this, deleting makes room.
                self._store.create(f"jobs/{job_id}/stripped")
            each(self._store, self._store.delete, keys)
            self._store.create(f"jobs/{job_id}/stripped")

    def revise(self, job_id: str, change: Callable[[bytes], bytes]) -> None:
        """Change the job's result, if it has a readable one."""
        with suppress(ValueError):
            records.rewrite(self._store, f"jobs/{job_id}/outcome", change)

    def decide(self, job_id: str, outcome: Outcome, result: bytes = b"") -> bool:
        return records.write(self._store, f"jobs/{job_id}/outcome", outcome, result)

    def cancel(self, job_id: str) -> bool:
        try:
            return self.decide(job_id, Outcome(status="canceled"))
        except ServiceError as error:
            if not is_full(error):
                raise
        # Empty objects need no block of the disk, and the first outcome still wins.
        self._store.create(f"jobs/{job_id}/canceled.{ids.new_stamp()}")
        return self._store.create(f"jobs/{job_id}/outcome")

    def fail(self, job_id: str, problem: Problem) -> bool:
        return self.decide(job_id, Outcome(status="failed", error=problem))

    def outcome(self, job_id: str) -> tuple[Outcome, memoryview] | None:
        """A damaged one reads as a failure, so that the job can still be listed and deleted."""
        try:
            return records.read(self._store, f"jobs/{job_id}/outcome", Outcome)
        except records.Damaged as error:
            if canceled_at := self.history(job_id).canceled_at:
                return Outcome(status="canceled", written_at=canceled_at), memoryview(b"")
            began = ids.time_of(job_id.removeprefix("job_"))
            return Outcome(status="failed", error=error.problem, written_at=began), memoryview(b"")

    def delete(self, job_id: str) -> None:
        # The tombstone is empty, so a disk that has no block left still takes it.
        self._store.create(f"deleted/{job_id}")
        self.sweep(job_id)

    def is_deleted(self, job_id: str) -> bool:
        return self._store.exists(f"deleted/{job_id}")

    def deleted_ids(self) -> list[str]:
        return list(filter(ids.parse_job_id, self._store.list("deleted")))

    def sweep(self, job_id: str) -> None:
        delete_under(self._store, f"jobs/{job_id}")

    def forget(self, job_id: str) -> None:
        self._store.delete(f"deleted/{job_id}")
