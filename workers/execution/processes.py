"""Child processes: starting and ending them so that none outlives its parent, and limiting them."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from multiprocessing.context import ForkContext, ForkServerContext, SpawnContext
from multiprocessing.process import BaseProcess
from typing import Any

import psutil

from breakdown.workers.settings import WorkerSettings

Forker = ForkContext | ForkServerContext | SpawnContext

# Or a module in the current directory would shadow one that we import.
_SAFE_PATH = {"PYTHONSAFEPATH": "1"}

# Starting a process polls all the others, which is not safe while a thread reaps one of them.
_bookkeeping = threading.Lock()


def warm_forkserver(settings: WorkerSettings) -> ForkServerContext:
    """Forks from a process that has loaded the tasks. The first fork waits for that."""
    on_demand = settings.compile_on_demand and settings.max_job_seconds is None
    os.environ.update(
        _SAFE_PATH,
        BREAKDOWN_LOG_LEVEL=settings.log_level,
        BREAKDOWN_LOG_FORMAT=settings.log_format,
        BREAKDOWN_FORK_SERVER_PARENT=str(os.getpid()),
        BREAKDOWN_FORK_SERVER_WARMS="" if on_demand else "all",
    )
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["breakdown.workers.execution.preload"])
    forkserver.ensure_running()
    return context


def fresh_interpreters() -> SpawnContext:
    """For work that needs no kernels, and must not wait for their compilation."""
    os.environ.update(_SAFE_PATH)
    return multiprocessing.get_context("spawn")


def start(forker: Forker, target: Callable[..., None], *args: object) -> BaseProcess:
    process = forker.Process(target=target, args=args)
    with _bookkeeping:
        process.start()
    return process


def is_alive(process: BaseProcess) -> bool:
    with _bookkeeping:
        return process.is_alive()


def end(process: BaseProcess) -> int | None:
    """Kill the process if it still runs, and return its exit code."""
    process.kill()
    with _bookkeeping:
        process.join()
        code = process.exitcode
        process.close()
    return code


def exit_with_parent() -> None:
    """Call in a child of `multiprocessing`, whose pipe to the parent closes when that dies."""
    parent = multiprocessing.parent_process()
    if parent is None:
        raise RuntimeError("This process was not started by multiprocessing")
    if sys.platform == "linux":
        import fcntl

        # The kernel sends the signal, so this works inside compiled code that holds the GIL.
        fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(parent.sentinel, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, os.O_ASYNC)
        if not parent.is_alive():
            os._exit(1)
    else:

        def follow() -> None:
            parent.join()
            os._exit(1)

        threading.Thread(target=follow, daemon=True).start()


class ChildDied(Exception):
    pass


class OverMemory(Exception):
    pass


class OverTime(Exception):
    pass


class Child:
    """A process that does one piece of work at a time, within limits on memory and time.

    Jobs and uploads are both run this way. A kill needs no help from the work, so it also ends
    compiled code. A child is kept for the next piece, since starting one costs more than a small
    piece does.
    """

    def __init__(self, forker: Forker, work: Callable[..., None], *args: object) -> None:
        """The child calls `work(connection, *args)` again and again; each call awaits a piece."""
        self.connection, theirs = forker.Pipe()
        with theirs:
            self._process = start(forker, _live, theirs, work, *args)
        self.pid = self._process.pid or 0
        self.memory_at_birth = self.memory()

    def memory(self) -> int:
        try:
            return psutil.Process(self.pid).memory_info().rss
        except psutil.NoSuchProcess:
            return 0

    def is_alive(self) -> bool:
        return is_alive(self._process)

    def watch(self, piece: object, most_bytes: int, seconds: float, every: float) -> Iterator[Any]:
        """Send the piece, then yield the child's messages, and None after each look at the limits.

        Once this has raised, the child is of no more use: `end` it.
        """
        kill_at, look_at = time.monotonic() + seconds, time.monotonic() + every
        try:
            self.connection.send(piece)
            while True:
                if self.connection.poll(max(0, look_at - time.monotonic())):
                    yield self.connection.recv()
                if time.monotonic() >= look_at:
                    if self.memory() > most_bytes:
                        raise OverMemory
                    if time.monotonic() >= kill_at:
                        raise OverTime
                    yield None
                    look_at = time.monotonic() + every
        except (EOFError, ConnectionError) as error:
            raise ChildDied from error

    def end(self) -> int | None:
        """Kill the child if it still runs, and return its exit code."""
        code = end(self._process)
        self.connection.close()
        return code


def _live(connection: Connection, work: Callable[..., None], *args: object) -> None:
    # Signals to the process group are for the command. Only the parent may end this process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    exit_with_parent()
    with suppress(EOFError, ConnectionError):
        while True:
            work(connection, *args)
