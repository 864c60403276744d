"""A store as two of its users need it: one asks too often, and one must not give up."""

import errno
import time
from collections.abc import Callable
from functools import partial
from typing import Any, cast

from breakdown.api_schemas.problems import ServiceError
from breakdown.workers.store.base import MAPPED_FROM_BYTES, Store, StoreUnavailable, is_full

REMOTE_POLL_SECONDS = 10
_PATIENCE_SECONDS = 600


class Recent:
    """Answers repeated questions about a job from memory, so that polls do not reach a bucket.

    Whoever changes a job announces it, and `forget` is then called. An announcement can be lost,
    so everything is forgotten every few seconds too.
    """

    def __init__(self, store: Store) -> None:
        self._store, self._clear_at = store, 0.0
        self._answers: dict[str, dict[tuple[Any, ...], Any]] = {}
        self.store = cast(Store, self) if store.remote else store

    def forget(self, job_id: str) -> None:
        self._answers.pop(job_id, None)

    def __getattr__(self, method: str) -> Any:
        if method in ("read", "read_start", "exists", "list"):
            return partial(self._ask, method)
        if method in ("create", "replace", "delete"):
            return partial(self._change, method)
        return getattr(self._store, method)

    def _ask(self, method: str, key: str, *more: Any) -> Any:
        if time.monotonic() >= self._clear_at:
            self._answers, self._clear_at = {}, time.monotonic() + REMOTE_POLL_SECONDS
        # Taken first: if it is forgotten while the store answers, the answer is dropped with it.
        known, question = self._answers.setdefault(_subject(key), {}), (method, key, *more)
        if question in known:
            return known[question]
        answer = getattr(self._store, method)(key, *more)
        is_large = isinstance(answer, memoryview) and len(answer) >= 4 * MAPPED_FROM_BYTES
        if _subject(key) and answer is not None and not is_large:
            known[question] = answer
        return answer

    def _change(self, method: str, key: str, *more: Any) -> Any:
        try:
            return getattr(self._store, method)(key, *more)
        finally:
            self.forget(_subject(key))


def _subject(key: str) -> str:
    """The job or submission in a key such as `jobs/<id>/outcome`; "" for a list of them."""
    return key.partition("/")[2].partition("/")[0]


class _Patient:
    def __init__(self, store: Store, on_wait: Callable[[], None]) -> None:
        self._store, self._on_wait = store, on_wait

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._store, name)
        return partial(self._until_available, found) if callable(found) else found

    def _until_available(self, call: Callable[..., Any], *args: Any) -> Any:
        give_up_at = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                return call(*args)
            except ServiceError as error:
                if not isinstance(error, StoreUnavailable) and not is_full(error):
                    raise
                if time.monotonic() >= give_up_at:
                    raise
                if _is_past_a_size_limit(error) and self._takes_small_writes():
                    return call(*args)  # No wait would mend that, unless it has just been lifted.
            self._on_wait()
            time.sleep(2)

    def _takes_small_writes(self) -> bool:
        try:
            self._store.probe()
        except ServiceError:
            return False
        return True


def patient(store: Store, on_wait: Callable[[], None]) -> Store:
    """Waits out an outage or a full disk, so that neither fails a job or throws its result away."""
    return cast(Store, _Patient(store, on_wait))


def _is_past_a_size_limit(error: ServiceError) -> bool:
    return isinstance(error.__cause__, OSError) and error.__cause__.errno == errno.EFBIG
