"""Sole use of a store that has no locks: the user keeps writing marks, and a newcomer watches."""

import re
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from breakdown.workers.store.base import Store, StoreUnavailable, in_use

_MARK = re.compile(r"[0-9a-f]{16}\.[0-9]+")


@contextmanager
def sole_presence(store: Store, where: str, lease_seconds: float) -> Iterator[None]:
    """After a user was killed, the next one waits out its lease."""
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
