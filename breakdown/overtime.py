"""Ends a descent that outlasts the time limit.

A search asks its `Budget` between descents, but one descent can take minutes. It is ended by an
exception, so that no proof or witness can rest on an unfinished one.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event

from breakdown.arrays import Floats

ALLOWANCE_SECONDS = 3.0
"""Past the deadline, for what an answer cannot do without."""

_LIMIT = ContextVar("limit", default=(math.inf, 0.0))
_STOP = ContextVar[Event | None]("stop", default=None)


class OutOfTime(Exception):
    """Not a `MethodError`, which searches take to mean that a model has no answer."""

    def __init__(self, theta: Floats) -> None:
        super().__init__("The time limit ended a fit.")
        self.theta = theta
        """Where the descent was. It need not be near a minimum."""


@contextmanager
def descents_until(deadline: float, allowance: float) -> Iterator[None]:
    """Within it, a descent ends at the `time.monotonic()` given, once it has had its allowance."""
    token = _LIMIT.set((deadline, allowance))
    try:
        yield
    finally:
        _LIMIT.reset(token)


@contextmanager
def abandoned_by(stop: Event) -> Iterator[None]:
    """For a thread, which Ctrl-C does not reach. Once `stop` is set, its work is interrupted."""
    token = _STOP.set(stop)
    try:
        yield
    finally:
        _STOP.reset(token)


def end_if_abandoned() -> None:
    if (stop := _STOP.get()) and stop.is_set():
        raise KeyboardInterrupt


def descent_limit() -> tuple[float, float]:
    """The deadline as a `time.time()`, and the allowance."""
    end_if_abandoned()
    deadline, allowance = _LIMIT.get()
    return time.time() + (deadline - time.monotonic()), float(allowance)
