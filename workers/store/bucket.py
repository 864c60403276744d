"""A store in an S3 bucket, for machines that share no disk."""

import base64
import builtins
import hashlib
import io
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from botocore.exceptions import ClientError

from breakdown.workers.store import s3
from breakdown.workers.store.base import MAPPED_FROM_BYTES, StoreUnavailable, checked_key
from breakdown.workers.store.cache import DiskCache
from breakdown.workers.store.presence import sole_presence

_ABSENT = ("NoSuchKey", "404")
_TAKEN = "PreconditionFailed"
_CONTENDED = "ConditionalRequestConflict"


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
        with s3.reported(self._url):
            if answer["ContentLength"] < MAPPED_FROM_BYTES:
                return memoryview(answer["Body"].read())
            return self._cache.keep(key, answer["ETag"], answer["ContentLength"], answer["Body"])

    def read_start(self, key: str, size: int) -> bytes | None:
        answer = self._ask("get", key, "InvalidRange", *_ABSENT, Range=f"bytes=0-{size - 1}")
        if isinstance(answer, str):
            return None if answer in _ABSENT else b""  # An empty object has no range.
        with s3.reported(self._url):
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
        return sole_presence(self, self._url, lease_seconds)

    def _ask(self, verb: str, key: str, *expected: str, **options: Any) -> dict[str, Any] | str:
        """The answer, or the code of an expected error."""
        place = {"Bucket": self._bucket, "Key": self._prefix + checked_key(key)}
        with s3.reported(self._url):
            try:
                return getattr(s3.client(), f"{verb}_object")(**place, **options)
            except ClientError as error:
                if s3.code_of(error) not in expected:
                    raise
                return s3.code_of(error)

    def _under(self, prefix: str) -> Iterator[str]:
        start = f"{self._prefix}{checked_key(prefix)}/"
        with s3.reported(self._url):
            pages = s3.client().get_paginator("list_objects_v2")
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
