"""Write-once objects under slash-separated keys."""

import errno
import mmap
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from api_schemas.problems import ServiceError

_MAPPED_FROM_BYTES = 2**18
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Store(Protocol):
    def create(self, key: str, *chunks: bytes | memoryview) -> bool:
        """Write the chunks as one object, durably. False, and no change, if the key exists."""

    def read(self, key: str) -> memoryview | None:
        """The object's bytes, or None. Large objects are mapped, not copied."""

    def list(self, prefix: str) -> list[str]:
        """The sorted names directly under a prefix."""

    def delete(self, key: str) -> None:
        """Remove an object, or all objects under a prefix. Repeatable."""


@contextmanager
def full_disk_reported() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        detail = (
            f"The data folder has no room ({error.strerror}). Free some space, for example by "
            "deleting old jobs and datasets, and try again. What was stored before is intact."
        )
        raise ServiceError(507, "storage_full", detail) from error


class FolderStore:
    """A folder, which several machines may share. A hard link publishes each object whole."""

    def __init__(self, root: Path | str) -> None:
        self.root = Path(root).absolute()
        self.scratch = self.root / "scratch"
        self.scratch.mkdir(parents=True, exist_ok=True)

    def create(self, key: str, *chunks: bytes | memoryview) -> bool:
        path, draft = self._path(key), self.scratch / uuid.uuid4().hex
        try:
            with full_disk_reported():
                with draft.open("xb") as file:
                    file.writelines(chunks)
                    file.flush()
                    os.fsync(file.fileno())
                _publish(draft, path)
        except FileExistsError:
            return False
        finally:
            draft.unlink(missing_ok=True)
        return True

    def read(self, key: str) -> memoryview | None:
        try:
            with open(self._path(key), "rb", buffering=0) as file:
                if os.fstat(file.fileno()).st_size < _MAPPED_FROM_BYTES:
                    return memoryview(file.read())
                return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        except FileNotFoundError:
            return None

    def list(self, prefix: str) -> list[str]:
        try:
            return sorted(os.listdir(self._path(prefix)))
        except FileNotFoundError:
            return []

    def delete(self, key: str) -> None:
        _remove(self._path(key))

    def sweep_scratch(self, older_than_seconds: float) -> None:
        """Remove what killed writers left half written."""
        for draft in self.scratch.iterdir():
            with suppress(FileNotFoundError):
                if draft.stat().st_mtime < time.time() - older_than_seconds:
                    _remove(str(draft))

    def _path(self, key: str) -> str:
        if {"", ".", ".."} & set(key.split("/")):
            raise ValueError(f"{key!r} is not a store key")
        return f"{self.root}/{key}"


def _publish(draft: Path, path: str) -> None:
    folder = os.path.dirname(path)
    try:
        os.link(draft, path)
    except FileNotFoundError:
        _make_folder(folder)
        os.link(draft, path)
    _sync_folder(folder)


def _make_folder(folder: str) -> None:
    parent = os.path.dirname(folder)
    if not os.path.isdir(parent):
        _make_folder(parent)
    with suppress(FileExistsError):
        os.mkdir(folder)
    _sync_folder(parent)


def _sync_folder(folder: str) -> None:
    with suppress(FileNotFoundError):  # Deleted meanwhile, so there is nothing to keep.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _remove(path: str) -> None:
    if os.path.isdir(path):
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(FileNotFoundError):
            os.unlink(path)
