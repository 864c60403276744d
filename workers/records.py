"""The stored form of submissions, attempts and outcomes: a line of JSON, then an optional body."""

import json
import logging
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import lru_cache
from importlib import metadata
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field

from breakdown.api_schemas.problems import Problem, ServiceError
from breakdown.workers.store import Store

logger = logging.getLogger(__name__)

FORMAT_VERSION = 3
"""Of the records that hold requests or results. Any other has not changed since format 1."""
RELEASE = metadata.version("angular-breakdown")

FinalStatus = Literal["succeeded", "failed", "canceled"]
_FIRST_LINE = re.compile(rb"[^\n]*\n")
_HAS_A_MODEL = re.compile(b'"standardize"')
_USERS_OWN_KEYS = ("row", "class_weight")
_CURES = {
    "datasets": "upload the table again",
    "jobs": "delete the job",
    "submissions": "delete its jobs",
}


class Unreadable(ServiceError):
    """A stored object that this release cannot use."""


class Damaged(Unreadable):
    pass


class Record(BaseModel):
    version: int = 1
    written_at: datetime = Field(default_factory=lambda: datetime.now(UTC))


class Folder(Record):
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)


class SubmissionHead(Record):
    """Its body has one line per job."""

    version: int = FORMAT_VERSION
    id: str
    release: str = RELEASE
    body_hash: str
    batch: bool
    shard_counts: list[int]
    owner: str | None = None
    workspace: str | None = None


class Output(Record):
    """Its body is a shard's value or a job's result."""

    version: int = FORMAT_VERSION
    attachments: dict[str, str] = Field(default_factory=dict)
    """The attempt that wrote each one, so that a rerun never mixes its files with another's."""


class Outcome(Output):
    status: FinalStatus
    error: Problem | None = None
    release: str = RELEASE


T = TypeVar("T")
R = TypeVar("R", bound=Record)


def write(store: Store, key: str, record: Record, body: bytes = b"") -> bool:
    return store.create(key, record.model_dump_json().encode() + b"\n", body)


def read(store: Store, key: str, shape: type[R]) -> tuple[R, memoryview] | None:
    content = store.read(key)
    if content is None:
        return None
    with undamaged(key):
        line = _FIRST_LINE.match(content)
        fields = json.loads(line[0] if line else b"")
        known, body = shape.model_fields["version"].default, content[line.end() if line else 0 :]
        check_format(repr(key), fields["version"], known)
        if fields["version"] < known:
            body = _from_format(fields["version"], body)
        return shape.model_validate(fields), body


def rewrite(store: Store, key: str, change: Callable[[bytes], bytes]) -> None:
    """Change the body of a record, if there is one. Only erasing does that."""
    while (content := store.read(key)) is not None:
        old = bytes(content)
        line, _, body = old.partition(b"\n")
        if (changed := change(body)) == body or store.replace(key, old, line + b"\n" + changed):
            return


def check_format(what: str, found: int, known: int) -> None:
    if not 1 <= found <= known:
        detail = (
            f"{what} is stored in format {found}, and this version reads format {known}. Upgrade "
            "the service."
        )
        raise Unreadable(409, "unsupported_format", detail)


@contextmanager
def undamaged(key: str) -> Iterator[None]:
    """Around the parsing of a stored object."""
    try:
        yield
    except (ValueError, LookupError, TypeError) as error:
        cure = _CURES.get(key.partition("/")[0], "remove it")
        detail = f"The stored object {key!r} is damaged. Restore it from a backup, or {cure}."
        raise Damaged(500, "damaged_object", detail) from error


def unless_unreadable(read: Callable[..., T], *args: object) -> T | None:
    """For lists and chores, which one bad object must not stop."""
    try:
        return read(*args)
    except Unreadable as error:
        _warn_once(error.problem.detail)
        return None


@lru_cache(maxsize=1000)
def _warn_once(detail: str) -> None:
    logger.warning("Left out: %s", detail)


def folder_id(store: Store) -> str:
    """Names the store, and marks a new one with the format's version."""
    while not (found := read(store, "folder", Folder)):
        write(store, "folder", Folder())
    return found[0].id


def _from_format(version: int, body: memoryview) -> memoryview:
    """Gives the requests, models and results of an earlier format the meaning that they had."""
    if not _HAS_A_MODEL.search(body):
        return body
    lines = bytes(body).split(b"\n")
    return memoryview(b"\n".join(_migrated_line(line, version) for line in lines))


def _migrated_line(line: bytes, version: int) -> bytes:
    if not _HAS_A_MODEL.search(line):
        return line
    return json.dumps(_migrated(json.loads(line), version), separators=(",", ":")).encode()


def _migrated(value: Any, version: int) -> Any:
    if isinstance(value, list) and value and isinstance(value[0], dict | list):
        return [_migrated(each, version) for each in value]
    if not isinstance(value, dict):
        return value
    fields = {
        name: each if name in _USERS_OWN_KEYS else _migrated(each, version)
        for name, each in value.items()
    }
    # Until format 3, nothing limited a suggested model's cost, and none was ranked or a vote.
    if fields.get("kind") in ("breakdown", "harden") and "dataset_id" in fields:
        fields["max_cost"] = None
        fields |= {"transforms": [], "vote_parts": []} if fields["kind"] == "harden" else {}
    if version > 1:
        return fields
    # In format 1, standardising was done once, and a gate asked only about its angle.
    if fields.get("standardize") is True:
        fields["standardize"] = "fixed"
    is_gate = fields.get("kind") == "breakdown" and fields.get("tolerate_fraction") is not None
    if is_gate and fields.get("criterion") is None:
        fields["criterion"] = {"type": "angle", "degrees": 90.0}
    return fields
