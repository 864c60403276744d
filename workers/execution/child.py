"""A child process that does one piece of work at a time, within limits on memory and time.

Jobs and uploads are both run this way. A kill needs no help from the work, so it also ends compiled
code. A child is kept for the next piece, since starting one costs more than a small piece does.
"""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import psutil

from breakdown.workers.execution import processes


class ChildDied(Exception):
    pass


class OverMemory(Exception):
    pass


class OverTime(Exception):
    pass


class Child:
    def __init__(self, forker: processes.Forker, work: Callable[..., None], *args: object) -> None:
        """The child calls `work(connection, *args)` again and again; each call awaits a piece."""
        self.connection, theirs = forker.Pipe()
        with theirs:
            self._process = processes.start(forker, _live, theirs, work, *args)
        self.pid = self._process.pid or 0
        self.memory_at_birth = self.memory()

    def memory(self) -> int:
        try:
            return psutil.Process(self.pid).memory_info().rss
        except psutil.NoSuchProcess:
            return 0

    def is_alive(self) -> bool:
        return processes.is_alive(self._process)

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
        code = processes.end(self._process)
        self.connection.close()
        return code


def _live(connection: Connection, work: Callable[..., None], *args: object) -> None:
    # Signals to the process group are for the command. Only the parent may end this process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    processes.exit_with_parent()
    with suppress(EOFError, ConnectionError):
        while True:
            work(connection, *args)
