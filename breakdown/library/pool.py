"""Processes that share out the refits of one call, and end with it.

They are started afresh, since OpenMP hangs after a fork. This module imports little, so that each
is quick to take its copy of the rows and the next can start.
"""

import pickle
import signal
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import islice
from typing import Any

from joblib import wrap_non_picklable_objects
from joblib.externals.loky import ProcessPoolExecutor

_LIBRARIES = ("OMP", "OPENBLAS", "MKL", "BLIS")
_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in _LIBRARIES} | {"VECLIB_MAXIMUM_THREADS": "1"}
_IDLE_SECONDS = 300
"""A process whose caller was killed ends after this."""

_received = b""


class Pool:
    def __init__(self, executor: ProcessPoolExecutor, trainers: Sequence[Any], size: int) -> None:
        self._executor, self._trainers, self._size = executor, trainers, size

    def each(self, trainer: Any, tasks: Sequence[tuple[Any, ...]]) -> Iterator[Any]:
        """What the trainer's `attempt_elsewhere` gives for each task, in order."""
        place = self._trainers.index(trainer)
        # Few are sent ahead, since the caller may stop asking. None is cancelled: loky fails to
        # kill its processes if one has been.
        futures = (self._executor.submit(_attempt, place, task) for task in tasks)
        waiting = deque(islice(futures, 2 * self._size))
        while waiting:
            outcome = waiting.popleft().result()
            waiting.extend(islice(futures, 1))
            yield outcome


def packed(trainers: Sequence[Any]) -> bytes:
    """With scikit-learn's settings. A class of `__main__` or of a notebook goes by value."""
    from sklearn import get_config

    return pickle.dumps(wrap_non_picklable_objects((get_config(), trainers), keep_wrapper=False))


@contextmanager
def pool_of(trainers: Sequence[Any], content: bytes, size: int) -> Iterator[Pool]:
    """`content` has them `packed`. However the block ends, no process is left."""
    executor = ProcessPoolExecutor(
        size, timeout=_IDLE_SECONDS, initializer=_receive, initargs=(content,), env=_ONE_THREAD
    )
    try:
        yield Pool(executor, trainers, size)
    finally:
        executor.shutdown(kill_workers=True)


def _receive(content: bytes) -> None:
    global _received
    _received = content
    # A terminal sends Ctrl-C to every process, and it is the caller's to act on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@cache
def _trainers() -> Any:
    from sklearn import set_config

    settings, trainers = pickle.loads(_received)
    set_config(**settings)
    return trainers


def _attempt(place: int, task: tuple[Any, ...]) -> Any:
    return _trainers()[place].attempt_elsewhere(*task)
