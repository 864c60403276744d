"""This machine's copies of a bucket's large objects, which lets jobs map tables from a disk."""

import hashlib
import mmap
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO


class DiskCache:
    """Processes share it without locks: a copy appears whole, and a removed one stays mapped."""

    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._folder, self._most_bytes = folder.absolute(), most_bytes

    def find(self, name: str) -> tuple[str, memoryview] | None:
        """The version of the object that is kept, and its bytes."""
        for path in self._copies(name):
            with suppress(OSError, ValueError), path.open("rb") as file:
                os.utime(path)
                return bytes.fromhex(path.suffix[1:]).decode(), _mapped(file)
        return None

    def keep(self, name: str, version: str, size: int, content: IO[bytes]) -> memoryview:
        self.drop(name)
        if size > self._most_bytes or not self._is_writable():
            with tempfile.TemporaryFile() as file:
                return _filled(file, content)
        self._shrink_to(self._most_bytes - size)
        with suppress(FileNotFoundError), tempfile.NamedTemporaryFile(dir=self._folder) as draft:
            mapped = _filled(draft, content)
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                os.link(draft.name, self._folder / f"{_stem(name)}.{version.encode().hex()}")
        self._shrink_to(self._most_bytes)  # Others may have added theirs meanwhile.
        return mapped

    def drop(self, name: str) -> None:
        for path in self._copies(name):
            with suppress(OSError):
                path.unlink()

    def _copies(self, name: str) -> list[Path]:
        return list(self._folder.glob(f"{_stem(name)}.*"))

    def _is_writable(self) -> bool:
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
        return os.access(self._folder, os.W_OK)

    def _shrink_to(self, most_bytes: int) -> None:
        """The least recently used go first, and in time so do the drafts of killed processes."""
        files = []
        for path in self._folder.iterdir():
            with suppress(FileNotFoundError):
                files.append((path.stat(), path))
        for status, path in sorted(files, key=lambda file: -file[0].st_mtime_ns):
            most_bytes -= status.st_size
            if most_bytes < 0:
                path.unlink(missing_ok=True)


def _stem(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:32]


def _filled(file: IO[bytes], content: IO[bytes]) -> memoryview:
    shutil.copyfileobj(content, file, 2**20)
    file.flush()
    return _mapped(file)


def _mapped(file: IO[bytes]) -> memoryview:
    return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
