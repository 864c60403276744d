"""Names of submissions, jobs and units, and of the callers who own them.

A submission's id is a time stamp and a token; a job's id adds its place in the submission. So ids
sort by time, and each leads to its submission, which is stored under the token alone.
"""

import hashlib
import re
import secrets
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

_STAMP_DIGITS = 14
_TOKEN_DIGITS = 24
_SUBMISSION = f"[0-9a-f]{{{_STAMP_DIGITS + _TOKEN_DIGITS}}}"
_JOB_ID = re.compile(f"job_({_SUBMISSION})([0-9]{{3}})")
_BATCH_ID = re.compile(f"batch_({_SUBMISSION})")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

MAIN = "main"


class Unit(NamedTuple):
    """What one worker runs at a time: a shard, or a job's main part (its run or its merge)."""

    job_id: str
    part: str = MAIN

    def __str__(self) -> str:
        return f"{self.job_id}-{self.part}"

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(*text.split("-"))


def new_stamp(seconds_ago: float = 0) -> str:
    return f"{time.time_ns() // 1000 - int(seconds_ago * 1e6):0{_STAMP_DIGITS}x}"


def time_of(stamped: str) -> datetime:
    return _EPOCH + timedelta(microseconds=int(stamped[:_STAMP_DIGITS], 16))


def seconds_since(moment: datetime) -> float:
    return (datetime.now(UTC) - moment).total_seconds()


def new_submission_id(idempotency_key: str | None, owner: str | None = None) -> str:
    source = secrets.token_bytes() if idempotency_key is None else idempotency_key.encode()
    if owner:
        source += f"\n{owner}".encode()  # No header holds a line break.
    return new_stamp() + hashlib.sha256(source).hexdigest()[:_TOKEN_DIGITS]


def is_submission_id(name: str) -> bool:
    return re.fullmatch(_SUBMISSION, name) is not None


def token_of(submission_id: str) -> str:
    return submission_id[_STAMP_DIGITS:]


def job_id_of(submission_id: str, place: int) -> str:
    return f"job_{submission_id}{place:03d}"


def batch_id_of(submission_id: str) -> str:
    return f"batch_{submission_id}"


def parse_job_id(job_id: str) -> tuple[str, int] | None:
    match = _JOB_ID.fullmatch(job_id)
    return (match[1], int(match[2])) if match else None


def submission_of(job_id: str) -> str:
    return job_id.removeprefix("job_")[:-3]


def parse_batch_id(batch_id: str) -> str | None:
    match = _BATCH_ID.fullmatch(batch_id)
    return match[1] if match else None


@dataclass(frozen=True)
class Caller:
    """Who asks, which decides the datasets and jobs that exist for them.

    Both fields are 32 hexadecimal digits, so no stored name holds a key or a user's text.
    """

    owner: str | None = None
    """None on a service without keys. What has no owner is open to every caller."""
    workspace: str | None = None
    """It keeps the uploads of one call apart from the owner's others, until it is deleted."""

    def in_workspace(self, name: str) -> Self:
        """Two owners who choose the same name get different workspaces."""
        digest = hashlib.sha256(f"{self.owner}/{name}".encode()).hexdigest()
        return replace(self, workspace=digest[:32])

    def sees(self, owner: str | None) -> bool:
        return owner in (None, self.owner)

    def copies_of(self, dataset_id: str) -> list[str]:
        """The names under which it looks for a dataset, in order. It stores under the first.

        An id is a hash of the content. With a copy each, one caller's upload or deletion neither
        shows nor changes what another has.
        """
        places = {"workspace": self.workspace, "owner": self.owner}
        return [*(f"{dataset_id}.{kind}-{of}" for kind, of in places.items() if of), dataset_id]


def dataset_id_of(copy: str) -> str:
    return copy.partition(".")[0]


def workspace_of(copy: str) -> str | None:
    return copy.partition(".workspace-")[2] or None


KEYLESS = Caller()
