"""The processes that read tables, so that no upload can slow the API or take its memory.

A reader is kept for the next upload unless it has grown. They are plain subprocesses: polars
does not survive a fork, and the standard library's one fork server belongs to the dispatcher.
"""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from typing import IO

import psutil

from api_schemas.problems import ServiceError
from service.tables.limits import MIB, TableLimits, too_large
from workers.store import full_disk_reported

Work = Callable[[IO[bytes]], bytes]
"""From a request's body to the answer's. It must be picklable."""

_WATCH_SECONDS = 0.02
_KEPT_BELOW_BYTES = 400 * MIB
_idle: list["_Reader"] = []


class _Reader:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            program = f"import {__name__} as readers; readers.serve({theirs.fileno()})"
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", program],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env={"OPENBLAS_NUM_THREADS": "1", **os.environ},
            )
        self._connection = Connection(ours.detach())
        self._usage = psutil.Process(self.process.pid)

    def run(self, work: Work, file: IO[bytes], limits: TableLimits) -> Exception | None:
        """What the work raised, if anything. If this method raises, the reader is spent."""
        deadline = time.monotonic() + limits.max_parse_seconds
        try:
            send_handle(self._connection, file.fileno(), self.process.pid)
            self._connection.send(work)
            while not self._connection.poll(_WATCH_SECONDS):
                if self.memory() > limits.max_parse_memory_bytes:
                    cause, limit = "The table needs more memory", limits.max_parse_memory_bytes
                    raise too_large("parse_memory_exceeded", cause, "max_parse_memory_bytes", limit)
                if time.monotonic() > deadline:
                    cause, seconds = "The table takes longer to read", limits.max_parse_seconds
                    raise too_large("parse_time_exceeded", cause, "max_parse_seconds", seconds)
            return self._connection.recv()
        except (EOFError, ConnectionError):
            raise _out_of_memory() from None

    def memory(self) -> int:
        try:
            return self._usage.memory_info().rss
        except psutil.Error:
            return 0

    def stop(self) -> None:
        with self.process, self._connection:
            self.process.kill()


def run_in_reader(work: Work, file: IO[bytes], limits: TableLimits) -> None:
    """Replace the body in `file` by the answer to it. Blocks until that is done."""
    reader = _live_reader()
    try:
        error = reader.run(work, file, limits)
    except BaseException:
        reader.stop()
        raise
    if reader.memory() < min(_KEPT_BELOW_BYTES, limits.max_parse_memory_bytes / 2):
        _idle.append(reader)
    else:
        reader.stop()
    if error is not None:
        raise error


def _live_reader() -> _Reader:
    with suppress(IndexError):
        while (reader := _idle.pop()).process.poll() is not None:
            reader.stop()
        return reader
    return _Reader()


def _out_of_memory() -> ServiceError:
    return ServiceError(
        413,
        "parse_memory_exceeded",
        "The process reading the table ended early, as it does when the machine's memory runs "
        "out. Send fewer rows or columns, or give the service more memory. If the file is small, "
        "it is damaged or has a stray cell far from the table: save the table alone again.",
    )


def serve(descriptor: int) -> None:
    """A reader's life."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.disable()  # The parsers log what they also raise.
    threading.Thread(target=_exit_with_the_api, daemon=True).start()
    connection = Connection(descriptor)
    with suppress(EOFError, ConnectionError):
        while True:
            with open(recv_handle(connection), "r+b") as file:
                error = _attempt(connection.recv(), file)
            connection.send(error)


def _attempt(work: Work, file: IO[bytes]) -> Exception | None:
    try:
        with full_disk_reported():
            file.seek(0)
            answer = work(file)
            file.seek(0)
            file.truncate()
            file.write(answer)
            file.flush()
    except ServiceError as error:
        return error.with_traceback(None)
    except MemoryError:
        return _out_of_memory()
    except BaseException:  # A panic in polars is no Exception.
        return RuntimeError(f"A table reader failed:\n{traceback.format_exc()}")
    return None


def _exit_with_the_api() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)
