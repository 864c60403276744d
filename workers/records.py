"""The stored form of submissions, attempts and outcomes: a line of JSON, then an optional body."""

import json
import re
import uuid
from datetime import UTC, datetime
from importlib import metadata
from typing import Literal, TypeVar

from pydantic import BaseModel, Field

from api_schemas.problems import Problem, ServiceError
from workers.store import Store

FORMAT_VERSION = 1
RELEASE = metadata.version("angular-breakdown")

FinalStatus = Literal["succeeded", "failed", "canceled"]
_FIRST_LINE = re.compile(rb"[^\n]*\n")


class Record(BaseModel):
    version: int = FORMAT_VERSION
    written_at: datetime = Field(default_factory=lambda: datetime.now(UTC))


class Folder(Record):
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)


class SubmissionHead(Record):
    """Its body has one line per job."""

    id: str
    release: str = RELEASE
    body_hash: str
    batch: bool
    shard_counts: list[int]


class Output(Record):
    """Its body is a shard's value or a job's result."""

    attachments: dict[str, str] = Field(default_factory=dict)
    """The attempt that wrote each one, so that a rerun never mixes its files with another's."""


class Outcome(Output):
    status: FinalStatus
    error: Problem | None = None
    release: str = RELEASE


R = TypeVar("R", bound=Record)


def write(store: Store, key: str, record: Record, body: bytes = b"") -> bool:
    return store.create(key, record.model_dump_json().encode() + b"\n", body)


def read(store: Store, key: str, shape: type[R]) -> tuple[R, memoryview] | None:
    content = store.read(key)
    if content is None:
        return None
    line = _FIRST_LINE.match(content)
    if line is None:
        detail = f"The stored object {key!r} is damaged. Restore it from a backup, or remove it."
        raise ServiceError(500, "damaged_object", detail)
    fields = json.loads(line[0])
    if fields["version"] != FORMAT_VERSION:
        detail = (
            f"{key!r} is stored in format {fields['version']}, and this version reads format "
            f"{FORMAT_VERSION}. Upgrade the service."
        )
        raise ServiceError(409, "unsupported_format", detail)
    return shape.model_validate(fields), content[line.end() :]


def folder_id(store: Store) -> str:
    """Names the store, and marks a new one with the format's version."""
    while not (found := read(store, "folder", Folder)):
        write(store, "folder", Folder())
    return found[0].id
