"""What every store offers, how it fails, and the keys that the service writes.

A data folder or a bucket's prefix may hold a user's own files too, even in `jobs/` or `datasets/`.
Whatever lists keys in order to delete, copy or protect them takes only those that `is_ours`.
"""

import errno
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol, TypeVar

from breakdown.api_schemas.problems import ServiceError

MAPPED_FROM_BYTES = 2**18
REQUESTS_AT_ONCE = 16
DRAFT_PREFIX = "breakdown-draft-"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

T = TypeVar("T")
R = TypeVar("R")


class Store(Protocol):
    """It can be pickled, and used on any thread and after a fork."""

    remote: bool
    """Each call is a request to a server: ask seldom, and ask many things side by side."""

    def create(self, key: str, *chunks: bytes | memoryview) -> bool:
        """Write the chunks as one object, durably. False, and no change, if the key exists."""

    def replace(self, key: str, old: bytes, new: bytes) -> bool:
        """To erase part of an object. False, and no change, unless it holds `old`."""

    def reserve(self, prefixes: Sequence[str]) -> None:
        """See to it that empty objects can be created under these even on a full disk."""

    def read(self, key: str) -> memoryview | None:
        """The object's bytes, or None. Large objects are mapped, not copied."""

    def read_start(self, key: str, size: int) -> bytes | None:
        """The object's first `size` bytes, or all of a shorter one."""

    def exists(self, key: str) -> bool: ...

    def list(self, prefix: str) -> list[str]:
        """The sorted names directly under a prefix."""

    def delete(self, key: str) -> None:
        """Remove one object, or a folder that holds nothing. Repeatable."""

    def probe(self) -> None:
        """Raise the error that a write would meet now."""

    def tidy(self, older_than_seconds: float) -> None:
        """Remove what killed writers left behind, and this machine's copies of deleted objects."""

    def make_private(self) -> None:
        """Close to this machine's other users what an earlier release or a copy left open."""

    def place(self) -> str:
        """The same for all who use this store, however they reach it, and another for a copy."""

    def sole_use(self, lease_seconds: float) -> AbstractContextManager[None]:
        """Raises `store_in_use` while another process is inside this block."""


class StoreUnavailable(ServiceError):
    """Any method of a store may raise it. The same call may work later."""

    def __init__(self, detail: str) -> None:
        super().__init__(503, "storage_unavailable", detail)
        self.args = (detail,)  # What unpickling passes to this constructor.


def in_use(where: str) -> ServiceError:
    detail = (
        f"Another `breakdown serve` runs its own workers on {where}, and each job would run twice. "
        "Stop it, or give both the same --redis-url."
    )
    return ServiceError(409, "store_in_use", detail)


def each(store: Store, ask: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """The answers, in order. `ask` uses the store."""
    if not store.remote or len(items) < 2:
        return [ask(item) for item in items]
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
        return list(threads.map(ask, items))


def checked_key(key: str) -> str:
    if {"", ".", ".."} & set(key.split("/")):
        raise ValueError(f"{key!r} is not a store key")
    return key


def is_full(error: BaseException) -> bool:
    if isinstance(error, ServiceError):
        return error.problem.code == "storage_full"
    return isinstance(error, OSError) and error.errno in _NO_ROOM


@contextmanager
def full_disk_reported() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if not is_full(error):
            raise
        detail = (
            f"The data folder has no room ({error.strerror}). Free some space, for example by "
            "deleting old jobs and datasets, and try again. What was stored before is intact."
        )
        raise ServiceError(507, "storage_full", detail) from error


_STAMP = "[0-9a-f]{14}"
_SUBMISSION = "[0-9a-f]{38}"
_JOB = f"job_{_SUBMISSION}[0-9]{{3}}"
_DATASET = r"ds_[0-9a-f]{32}(\.(owner|workspace)-[0-9a-f]{32})?"
_OF_A_JOB = (
    rf"outcome|stripped|shard\.[0-9]+|(time_up|canceled)\.{_STAMP}"
    rf"|(attempt|interrupted)\.{_STAMP}\.(main|[0-9]+)|attachment\.{_STAMP}\.[^/]+"
)
_UNDER = {
    "datasets": _DATASET,
    "renewed": rf"{_DATASET}(/{_STAMP}(\.upload|\.unnamed)?)?",
    "jobs": f"{_JOB}(/({_OF_A_JOB}))?",
    "deleted": _JOB,
    "submissions": "[0-9a-f]{24}",
    "finished": _SUBMISSION,
    "unfinished": _SUBMISSION,
}
_OURS = re.compile("|".join(f"{prefix}/{names}" for prefix, names in _UNDER.items()))

PREFIXES = tuple(_UNDER)
"""A job becomes visible with its submission, so what it refers to comes first."""


def is_ours(key: str) -> bool:
    """True also of the prefix of one job or dataset."""
    return _OURS.fullmatch(key) is not None


def own_names(store: Store, prefix: str) -> list[str]:
    return [name for name in store.list(prefix) if is_ours(f"{prefix}/{name}")]


def delete_under(store: Store, prefix: str) -> None:
    """Remove the objects of one job or dataset. Repeatable."""
    each(store, store.delete, [f"{prefix}/{name}" for name in own_names(store, prefix)])
    if not store.remote:
        store.delete(prefix)
