"""This machine's copies of a bucket's large objects, which lets jobs map tables from a disk."""

import hashlib
import mmap
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO
from urllib.parse import quote, unquote

from breakdown.workers.store.base import DRAFT_PREFIX
from breakdown.workers.store.privacy import FOLDER_MODE, close_off

# The folder may hold a user's own files too.
_COPY = re.compile(r"breakdown-copy-[0-9a-f]{32}\.([0-9a-f]{2})+\.(?P<key>[\w%.-]+)")
_EARLIER_COPY = re.compile(r"[0-9a-f]{32}\.22([0-9a-f]{2})+22")
_OURS = re.compile(rf"{_COPY.pattern}|{_EARLIER_COPY.pattern}|{DRAFT_PREFIX}\w{{8}}")


class DiskCache:
    """Processes share it without locks: a copy appears whole, and a removed one stays mapped."""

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
