"""The default store: a folder, which several machines may share."""

import fcntl
import logging
import mmap
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from workers.store.base import (
    MAPPED_FROM_BYTES,
    StoreUnavailable,
    checked_key,
    full_disk_reported,
    in_use,
)

logger = logging.getLogger(__name__)

_ABSENT = (FileNotFoundError, NotADirectoryError, IsADirectoryError)


@contextmanager
def _reported(action: str) -> Iterator[None]:
    try:
        with full_disk_reported():
            yield
    except OSError as error:
        detail = (
            f"The data folder cannot be {action} ({error.strerror}). Check its mount and owner."
        )
        raise StoreUnavailable(detail) from error


class FolderStore:
    """A hard link publishes each object whole."""

    remote = False

    def __init__(self, root: Path | str) -> None:
        self.root = Path(root).absolute()
        self._drafts = self.root / "scratch"

    def create(self, key: str, *chunks: bytes | memoryview) -> bool:
        path = self._path(key)
        with _reported("written"), self._draft() as draft:
            with draft.open("xb") as file:
                file.writelines(chunks)
                file.flush()
                os.fsync(file.fileno())
            return _publish(draft, path)

    def read(self, key: str) -> memoryview | None:
        with _reported("read"), suppress(*_ABSENT), open(self._path(key), "rb", 0) as file:
            if os.fstat(file.fileno()).st_size < MAPPED_FROM_BYTES:
                return memoryview(file.read())
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        return None

    def read_start(self, key: str, size: int) -> bytes | None:
        with _reported("read"), suppress(*_ABSENT), open(self._path(key), "rb") as file:
            return file.read(size)
        return None

    def exists(self, key: str) -> bool:
        # Opened, since NFS answers `stat` from its cache.
        return self.read_start(key, 0) is not None

    def list(self, prefix: str) -> list[str]:
        with _reported("read"), suppress(*_ABSENT):
            return sorted(os.listdir(self._path(prefix)))
        return []

    def delete(self, key: str) -> None:
        with _reported("written"):
            _remove(self._path(key))

    def probe(self) -> None:
        key = f"scratch/probe-{uuid.uuid4().hex}"
        self.create(key, bytes(4096))
        self.delete(key)

    def tidy(self, older_than_seconds: float) -> None:
        for name in self.list("scratch"):
            with suppress(FileNotFoundError):
                if (self._drafts / name).stat().st_mtime < time.time() - older_than_seconds:
                    self.delete(f"scratch/{name}")

    @contextmanager
    def sole_use(self, lease_seconds: float) -> Iterator[None]:
        """The kernel drops the lock with its process, so no lease is needed."""
        with ExitStack() as stack:
            try:
                lock = stack.enter_context(open(self.root / "lock", "ab"))
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise in_use(str(self.root)) from None
            except OSError as error:  # A folder that is read-only can still be served.
                logger.warning("The data folder cannot be locked (%s)", error.strerror)
            yield

    @contextmanager
    def _draft(self) -> Iterator[Path]:
        self._drafts.mkdir(parents=True, exist_ok=True)
        draft = self._drafts / uuid.uuid4().hex
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)

    def _path(self, key: str) -> str:
        return f"{self.root}/{checked_key(key)}"


def _publish(draft: Path, path: str) -> bool:
    folder = os.path.dirname(path)
    if not os.path.isdir(folder):
        _make_folder(folder)
    try:
        os.link(draft, path)
    except FileNotFoundError:
        if not draft.exists():
            raise
        return _publish(draft, path)  # A deletion took the folder meanwhile.
    except FileExistsError:
        # NFS repeats a call whose answer was lost, and the repeat then meets our own link.
        if not _is_same_file(draft, path):
            return False
    _sync_folder(folder)
    return True


def _is_same_file(draft: Path, path: str) -> bool:
    with suppress(FileNotFoundError):
        return draft.samefile(path)
    return False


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
        shutil.rmtree(path, ignore_errors=True)  # A late write may refill it; a sweep follows.
    else:
        with suppress(FileNotFoundError):
            os.unlink(path)
