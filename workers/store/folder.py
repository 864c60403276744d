"""The default store: a folder, which machines may share, and its copying to another store."""

import errno
import fcntl
import logging
import mmap
import os
import re
import stat
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from breakdown.api_schemas.problems import ServiceError
from breakdown.workers.store.base import (
    DRAFT_PREFIX,
    MAPPED_FROM_BYTES,
    PREFIXES,
    Store,
    StoreUnavailable,
    checked_key,
    each,
    full_disk_reported,
    in_use,
    is_ours,
    own_names,
)

logger = logging.getLogger(__name__)

# Only their owner can read our files and folders, whatever the umask.
FOLDER_MODE = 0o700
_OTHERS = stat.S_IRWXG | stat.S_IRWXO
_ABSENT = (FileNotFoundError, NotADirectoryError, IsADirectoryError)
_DRAFT = re.compile(f"{DRAFT_PREFIX}[0-9a-f]{{32}}")
# Earlier releases named a draft by a bare UUID, as a user may name a file, so its content decides.
_EARLIER_DRAFT = re.compile("[0-9a-f]{32}")
_EARLIER_STARTS = (b'{"version":1,"written_at":', b'{"version": 1, "created":')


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
        with _reported("written"), self._draft(*chunks) as draft:
            return _publish(draft, path)

    def replace(self, key: str, old: bytes, new: bytes) -> bool:
        path = self._path(key)
        with _reported("written"), self._draft(new) as draft:
            if self.read(key) != old:
                return False
            draft.replace(path)
            _sync_folder(os.path.dirname(path))
            return True

    def reserve(self, prefixes: Sequence[str]) -> None:
        """An empty file takes no block of the disk, but its folder does."""
        missing = [path for path in map(self._path, prefixes) if not os.path.isdir(path)]
        with _reported("written"):
            _make_folders(missing)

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
        key = f"scratch/{DRAFT_PREFIX}{uuid.uuid4().hex}"
        self.create(key, bytes(4096))
        self.delete(key)

    def tidy(self, older_than_seconds: float) -> None:
        for name in filter(self._is_draft, self.list("scratch")):
            with suppress(FileNotFoundError):
                if (self._drafts / name).stat().st_mtime < time.time() - older_than_seconds:
                    self.delete(f"scratch/{name}")

    def make_private(self) -> None:
        """`folder` is closed off last, so its mode tells that the rest is done."""
        if not is_open(self.root / "folder"):
            return
        for prefix in (*PREFIXES, "scratch"):
            with suppress(StoreUnavailable):  # It may be another user's.
                self._close_off_under(prefix)
        with suppress(StoreUnavailable):
            if self.read_start("lock", 1) == b"":
                close_off(self.root / "lock")
        close_off(self.root / "folder")

    def place(self) -> str:
        """Mounts show the same inodes under any path. A copy has others."""
        with _reported("read"):
            return f"{self.root.stat().st_ino} {(self.root / 'folder').stat().st_ino}"

    @contextmanager
    def sole_use(self, lease_seconds: float) -> Iterator[None]:
        """The kernel drops the lock with its process, so no lease is needed."""
        with ExitStack() as stack:
            try:
                lock = stack.enter_context(open(self.root / "lock", "ab", opener=private_file))
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise in_use(str(self.root)) from None
            except OSError as error:  # A folder that is read-only can still be served.
                logger.warning("The data folder cannot be locked (%s)", error.strerror)
            yield

    @contextmanager
    def _draft(self, *chunks: bytes | memoryview) -> Iterator[Path]:
        self.reserve(["scratch"])
        draft = self._drafts / f"{DRAFT_PREFIX}{uuid.uuid4().hex}"
        try:
            with open(draft, "xb", opener=private_file) as file:
                file.writelines(chunks)
                file.flush()
                os.fsync(file.fileno())
            yield draft
        finally:
            draft.unlink(missing_ok=True)

    def _is_draft(self, name: str) -> bool:
        if _EARLIER_DRAFT.fullmatch(name):
            with suppress(StoreUnavailable):
                return (self.read_start(f"scratch/{name}", 64) or b"").startswith(_EARLIER_STARTS)
        return _DRAFT.fullmatch(name) is not None

    def _close_off_under(self, prefix: str) -> bool:
        """True if all that it holds is ours. Only then is the folder itself closed off."""
        wholly_ours = True
        for name in self.list(prefix):
            path = self.root / (key := f"{prefix}/{name}")
            if not (self._is_draft(name) if prefix == "scratch" else is_ours(key)):
                wholly_ours = False
            elif path.is_dir():
                wholly_ours &= self._close_off_under(key)
            else:
                close_off(path)
        if wholly_ours and (self.root / prefix).is_dir():
            close_off(self.root / prefix)
        return wholly_ours

    def _path(self, key: str) -> str:
        return f"{self.root}/{checked_key(key)}"


def _publish(draft: Path, path: str) -> bool:
    folder = os.path.dirname(path)
    if not os.path.isdir(folder):
        _make_folders([folder])
    try:
        os.link(draft, path)
    except FileNotFoundError:
        if not draft.exists():
            raise
        return _publish(draft, path)  # A deletion took the folder meanwhile.
    except FileExistsError:
        if os.path.lexists(path) and not os.path.isfile(path):
            raise OSError(errno.EEXIST, f"{os.path.basename(path)!r} is not a file") from None
        # NFS repeats a call whose answer was lost, and the repeat then meets our own link.
        if not _is_same_file(draft, path):
            return False
    _sync_folder(folder)
    return True


def _is_same_file(draft: Path, path: str) -> bool:
    with suppress(FileNotFoundError):
        return draft.samefile(path)
    return False


def _make_folders(folders: Sequence[str]) -> None:
    parents = {os.path.dirname(folder) for folder in folders}
    if missing := [parent for parent in parents if not os.path.isdir(parent)]:
        _make_folders(missing)
    for folder in folders:
        try:
            os.mkdir(folder, FOLDER_MODE)
        except FileExistsError:
            if os.path.lexists(folder) and not os.path.isdir(folder):
                name = os.path.basename(folder)
                raise OSError(errno.ENOTDIR, f"{name!r} is not a folder") from None
    for parent in parents:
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
        with suppress(OSError):  # It holds a user's file, or a late write that a sweep will take.
            os.rmdir(path)
    else:
        with suppress(FileNotFoundError):
            os.unlink(path)


def private_file(path: str, flags: int) -> int:
    """An `opener` for `open`."""
    return os.open(path, flags, 0o600)


def is_open(path: Path) -> bool:
    with suppress(OSError):
        return bool(path.stat().st_mode & _OTHERS)
    return False


def close_off(path: Path) -> None:
    """A link's target is left alone, as is what is read-only or another user's."""
    with suppress(OSError):
        if is_open(path) and not path.is_symlink():
            path.chmod(stat.S_IMODE(path.stat().st_mode) & ~_OTHERS)


def copy_folder(folder: Path, target: Store) -> tuple[int, int]:
    """How many objects were copied, and how many the target had. It can be repeated.

    The target keeps its own id, so workers that still serve the folder get none of its jobs.
    """
    source = FolderStore(folder)

    def copy(key: str) -> bool:
        content = None if target.exists(key) else source.read(key)
        return content is not None and target.create(key, content)

    with source.sole_use(0):
        _refuse_clashes(source, target)
        copied: list[bool] = []
        for prefix in PREFIXES:
            copied += each(target, copy, [*_own_keys(source, prefix)])
    return sum(copied), len(copied) - sum(copied)


def _own_keys(source: FolderStore, prefix: str) -> Iterator[str]:
    for name in own_names(source, prefix):
        key = f"{prefix}/{name}"
        yield from _own_keys(source, key) if (source.root / key).is_dir() else [key]


def _refuse_clashes(source: Store, target: Store) -> None:
    for token in sorted({*own_names(source, "submissions")} & {*target.list("submissions")}):
        key = f"submissions/{token}"
        if source.read_start(key, 1024) != target.read_start(key, 1024):
            detail = (
                f"Nothing was copied: the folder and the bucket each have another job at {key!r}, "
                "from the same Idempotency-Key. Copy to an empty prefix."
            )
            raise ServiceError(409, "idempotency_key_reused", detail)
