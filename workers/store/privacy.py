"""Files and folders that only their owner can read, whatever the umask."""

import os
import stat
from contextlib import suppress
from pathlib import Path

FOLDER_MODE = 0o700
_OTHERS = stat.S_IRWXG | stat.S_IRWXO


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
