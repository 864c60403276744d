"""A store in an S3 bucket, for machines that share no disk."""

import base64
import builtins
import hashlib
import io
import mmap
import os
import re
import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote, unquote

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from breakdown.workers.store.base import (
    DRAFT_PREFIX,
    MAPPED_FROM_BYTES,
    REQUESTS_AT_ONCE,
    Store,
    StoreUnavailable,
    checked_key,
    full_disk_reported,
    in_use,
)
from breakdown.workers.store.folder import FOLDER_MODE, close_off

_ABSENT = ("NoSuchKey", "404")
_TAKEN = "PreconditionFailed"
_CONTENDED = "ConditionalRequestConflict"
_CONFIG = Config(
    connect_timeout=3,
    read_timeout=20,
    retries={"mode": "standard", "total_max_attempts": 3},
    max_pool_connections=4 * REQUESTS_AT_ONCE,
    request_checksum_calculation="when_required",  # Every write carries its MD5 already.
)
_making = threading.Lock()
_MARK = re.compile(r"[0-9a-f]{16}\.[0-9]+")
# The folder may hold a user's own files too.
_COPY = re.compile(r"breakdown-copy-[0-9a-f]{32}\.([0-9a-f]{2})+\.(?P<key>[\w%.-]+)")
_EARLIER_COPY = re.compile(r"[0-9a-f]{32}\.22([0-9a-f]{2})+22")
_OURS = re.compile(rf"{_COPY.pattern}|{_EARLIER_COPY.pattern}|{DRAFT_PREFIX}\w{{8}}")


class DiskCache:
    """This machine's copies of a bucket's large objects, which lets jobs map tables from a disk.

    Processes share it without locks: a copy appears whole, and a removed one stays mapped.
    """

    def __init__(self, folder: Path, most_bytes: int, url: str) -> None:
        self._folder, self._most_bytes, self._url = folder.absolute(), most_bytes, url

    def find(self, key: str) -> tuple[str, memoryview] | None:
        """The version of the object that is kept, and its bytes."""
        for path in self._copies(key):
            with suppress(OSError, ValueError), path.open("rb") as file:
                os.utime(path)
                return bytes.fromhex(path.name.split(".")[1]).decode(), _mapped(file)
        return None

    def keep(self, key: str, version: str, size: int, content: IO[bytes]) -> memoryview:
        self.drop(key)
        if size > self._most_bytes or not self._is_writable():
            with tempfile.TemporaryFile() as file:
                return _filled(file, content)
        self._shrink_to(self._most_bytes - size)
        with (
            suppress(FileNotFoundError),
            tempfile.NamedTemporaryFile(dir=self._folder, prefix=DRAFT_PREFIX) as draft,
        ):
            mapped = _filled(draft, content)
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                name = f"{self._stem(key)}.{version.encode().hex()}.{quote(key, safe='')}"
                os.link(draft.name, self._folder / name)
        self._shrink_to(self._most_bytes)  # Others may have added theirs meanwhile.
        return mapped

    def drop(self, key: str) -> None:
        for path in self._copies(key):
            with suppress(OSError):
                path.unlink()

    def drop_deleted(self, exists: Callable[[str], bool]) -> None:
        """An earlier release's copies go too, since they do not name their objects."""
        for path in self._own_files("*"):
            if (copy := _COPY.fullmatch(path.name)) and not exists(key := unquote(copy["key"])):
                self.drop(key)
            elif _EARLIER_COPY.fullmatch(path.name):
                with suppress(OSError):
                    path.unlink()

    def make_private(self) -> None:
        """Only the folder needs it: a copy is created private."""
        with suppress(OSError):
            if all(map(_OURS.fullmatch, os.listdir(self._folder))):
                close_off(self._folder)

    def _copies(self, key: str) -> list[Path]:
        return self._own_files(f"{self._stem(key)}.*")

    def _stem(self, key: str) -> str:
        return "breakdown-copy-" + hashlib.sha256(f"{self._url}/{key}".encode()).hexdigest()[:32]

    def _own_files(self, pattern: str) -> list[Path]:
        return [path for path in self._folder.glob(pattern) if _OURS.fullmatch(path.name)]

    def _is_writable(self) -> bool:
        with suppress(OSError):
            for folder in (self._folder.parent, self._folder):
                folder.mkdir(FOLDER_MODE, parents=True, exist_ok=True)
        return self._folder.is_dir() and os.access(self._folder, os.W_OK)

    def _shrink_to(self, most_bytes: int) -> None:
        """The least recently used go first, and in time so do the drafts of killed processes."""
        files = []
        for path in self._own_files("*"):
            with suppress(FileNotFoundError):
                files.append((path.stat(), path))
        for status, path in sorted(files, key=lambda file: -file[0].st_mtime_ns):
            most_bytes -= status.st_size
            if most_bytes < 0:
                path.unlink(missing_ok=True)


def _filled(file: IO[bytes], content: IO[bytes]) -> memoryview:
    shutil.copyfileobj(content, file, 2**20)
    file.flush()
    return _mapped(file)


def _mapped(file: IO[bytes]) -> memoryview:
    return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


class BucketStore:
    """A conditional write publishes each object once."""

    remote = True

    def __init__(self, url: str, cache: DiskCache) -> None:
        self._url, self._cache = url.rstrip("/"), cache
        self._bucket, _, self._prefix = f"{self._url}/".removeprefix("s3://").partition("/")

    def create(self, key: str, *chunks: bytes | memoryview) -> bool:
        # boto3 repeats a write whose answer was lost, and the repeat then meets our own object.
        writer, content = {"writer": secrets.token_hex(16)}, b"".join(chunks)
        while True:
            options = {**_write_once(content), "Metadata": writer}
            if not isinstance(answer := self._ask("put", key, _TAKEN, _CONTENDED, **options), str):
                return True
            if answer == _TAKEN:
                found = self._ask("head", key, *_ABSENT)
                metadata = {} if isinstance(found, str) else found["Metadata"]
                return writer["writer"] in metadata.values()
            time.sleep(0.05)

    def replace(self, key: str, old: bytes, new: bytes) -> bool:
        found = self._ask("head", key, *_ABSENT)
        if isinstance(found, str) or self.read(key) != old:
            return False
        options = {**_checked_body(new), "IfMatch": found["ETag"]}
        answer = self._ask("put", key, _TAKEN, _CONTENDED, *_ABSENT, **options)
        self._cache.drop(key)
        return not isinstance(answer, str)

    def reserve(self, prefixes: Sequence[str]) -> None:
        """A bucket has no folders to make."""

    def read(self, key: str) -> memoryview | None:
        kept = self._cache.find(key)
        unless = {"IfNoneMatch": kept[0]} if kept else {}
        answer = self._ask("get", key, "304", *_ABSENT, **unless)
        if isinstance(answer, str):
            if kept and answer == "304":
                return kept[1]
            self._cache.drop(key)
            return None
        with _reported(self._url):
            if answer["ContentLength"] < MAPPED_FROM_BYTES:
                return memoryview(answer["Body"].read())
            return self._cache.keep(key, answer["ETag"], answer["ContentLength"], answer["Body"])

    def read_start(self, key: str, size: int) -> bytes | None:
        answer = self._ask("get", key, "InvalidRange", *_ABSENT, Range=f"bytes=0-{size - 1}")
        if isinstance(answer, str):
            return None if answer in _ABSENT else b""  # An empty object has no range.
        with _reported(self._url):
            return answer["Body"].read()

    def exists(self, key: str) -> bool:
        return not isinstance(self._ask("head", key, *_ABSENT), str)

    def list(self, prefix: str) -> builtins.list[str]:
        return sorted({name.rstrip("/") for name in self._under(prefix)} - {""})

    def delete(self, key: str) -> None:
        self._ask("delete", key, *_ABSENT)
        self._cache.drop(key)

    def probe(self) -> None:
        key = f"scratch/probe-{secrets.token_hex(16)}"
        self.create(key)
        overwrote = not isinstance(self._ask("put", key, _TAKEN, **_write_once(b"")), str)
        self._ask("delete", key)
        if overwrote:
            raise StoreUnavailable(
                f"The server of {self._url} ignores conditional writes (If-None-Match), so a job "
                "could get two outcomes. Use a server that honours them."
            )

    def tidy(self, older_than_seconds: float) -> None:
        """A write is one request, so nothing is ever half written."""
        self._cache.drop_deleted(self.exists)

    def make_private(self) -> None:
        self._cache.make_private()

    def place(self) -> str:
        """Not the server's address, which machines may know by different names."""
        found = self._ask("head", "folder", *_ABSENT)
        return (
            f"{self._url} {found if isinstance(found, str) else found['LastModified'].timestamp()}"
        )

    def sole_use(self, lease_seconds: float) -> AbstractContextManager[None]:
        return _sole_presence(self, self._url, lease_seconds)

    def _ask(self, verb: str, key: str, *expected: str, **options: Any) -> dict[str, Any] | str:
        """The answer, or the code of an expected error."""
        place = {"Bucket": self._bucket, "Key": self._prefix + checked_key(key)}
        with _reported(self._url):
            try:
                return getattr(client(), f"{verb}_object")(**place, **options)
            except ClientError as error:
                if _code_of(error) not in expected:
                    raise
                return _code_of(error)

    def _under(self, prefix: str) -> Iterator[str]:
        start = f"{self._prefix}{checked_key(prefix)}/"
        with _reported(self._url):
            pages = client().get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self._bucket, Prefix=start, Delimiter="/"):
                names = [item["Key"] for item in page.get("Contents", ())]
                names += [item["Prefix"] for item in page.get("CommonPrefixes", ())]
                yield from (name.removeprefix(start) for name in names)


def _write_once(content: bytes) -> dict[str, Any]:
    return {**_checked_body(content), "IfNoneMatch": "*"}


def _checked_body(content: bytes) -> dict[str, Any]:
    # Without the MD5, SeaweedFS publishes an empty object if the writer dies after its headers.
    digest = base64.b64encode(hashlib.md5(content, usedforsecurity=False).digest()).decode()
    return {"Body": io.BytesIO(content), "ContentMD5": digest}


def client() -> Any:
    with _making:
        return _client_of(os.getpid(), os.environ.get("AWS_ENDPOINT_URL"))


@cache
def _client_of(pid: int, endpoint: str | None) -> Any:
    """One for each process: a fork must not share its parent's connections."""
    made = boto3.Session().client("s3", config=_CONFIG)
    made.meta.events.register_last("before-call.s3", _send_at_once)
    return made


def _send_at_once(params: dict[str, Any], **_: Any) -> None:
    """Without `Expect: 100-continue`: it costs a round trip, and after an empty object some
    versions of botocore misread the connection's next answer."""
    params["headers"].pop("Expect", None)


def _code_of(error: ClientError) -> str:
    """S3's name for the error or, for an answer with no body, its status."""
    return error.response.get("Error", {}).get("Code", "")


@contextmanager
def _reported(url: str) -> Iterator[None]:
    try:
        with full_disk_reported():
            yield
    except (BotoCoreError, ClientError) as error:
        raise StoreUnavailable(
            f"The bucket at {url} cannot be used ({str(error).rstrip('.')}). Check that it exists, "
            "and check AWS_ENDPOINT_URL and the AWS keys."
        ) from error


@contextmanager
def _sole_presence(store: Store, where: str, lease_seconds: float) -> Iterator[None]:
    """A bucket has no locks, so its user keeps writing marks, and a newcomer watches for them.

    After a user was killed, the next one waits out its lease.
    """
    user, leaving = secrets.token_hex(8), threading.Event()

    def others() -> set[str]:
        marks = filter(_MARK.fullmatch, store.list("servers"))
        return {mark for mark in marks if not mark.startswith(user)}

    def keep_marking() -> None:
        count = 0
        while not leaving.wait(0.7 * lease_seconds):
            with suppress(StoreUnavailable):
                store.create(f"servers/{user}.{count + 1}")
                count += 1
                store.delete(f"servers/{user}.{count - 1}")
        with suppress(StoreUnavailable):
            store.delete(f"servers/{user}.{count}")

    # Before looking, so that of two who start together at least one sees the other.
    store.create(f"servers/{user}.0")
    marker = threading.Thread(target=keep_marking, daemon=True)
    marker.start()
    try:
        if earlier := others():
            time.sleep(lease_seconds)
            if others() - earlier:
                raise in_use(where)
            for mark in earlier:
                store.delete(f"servers/{mark}")
        yield
    finally:
        leaving.set()
        marker.join()
