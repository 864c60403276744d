"""The processes that read tables, so that no upload can slow the API or take its memory.

They start as fresh interpreters: polars does not survive a fork.
"""

import atexit
import io
import logging
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from typing import IO, NamedTuple

from breakdown.api_schemas.problems import ServiceError
from breakdown.service.tables.limits import MIB, TableLimits, too_large
from breakdown.workers.execution.processes import (
    Child,
    ChildDied,
    OverMemory,
    OverTime,
    fresh_interpreters,
)
from breakdown.workers.execution.warm import use_one_thread
from breakdown.workers.store import full_disk_reported, is_full

Work = Callable[[IO[bytes]], bytes]
"""From a request's body to the answer's. It must be picklable."""

_WATCH_SECONDS = 0.02
_KEPT_BELOW_BYTES = 400 * MIB
_idle: list[Child] = []
_started: set[Child] = set()


class _Done(NamedTuple):
    error: Exception | None = None
    answer: bytes | None = None
    """Unless it is in the body's file."""


def run_in_reader(
    work: Work, file: IO[bytes], limits: TableLimits, abandoned: threading.Event
) -> IO[bytes]:
    """The answer to the body in `file`: in that same file, or in memory if it has no room.

    Blocks until that is done, or until `abandoned` is set, which ends the reader.
    """
    if abandoned.is_set():
        raise _client_left()
    reader = _live_reader()
    try:
        done = _run(reader, work, file, limits, abandoned)
    except BaseException:
        _end(reader)
        raise
    if reader.memory() < min(_KEPT_BELOW_BYTES, limits.max_parse_memory_bytes / 2):
        _idle.append(reader)
    else:
        _end(reader)
    if done.error is not None:
        raise done.error
    return file if done.answer is None else io.BytesIO(done.answer)


def _run(
    reader: Child, work: Work, file: IO[bytes], limits: TableLimits, abandoned: threading.Event
) -> _Done:
    most_bytes, seconds = limits.max_parse_memory_bytes, limits.max_parse_seconds
    try:
        if isinstance(file, io.BytesIO):
            reader.connection.send(file.getvalue())
        else:
            reader.connection.send(None)
            send_handle(reader.connection, file.fileno(), reader.pid)
        for done in reader.watch(work, most_bytes, seconds, _WATCH_SECONDS):
            if done is not None:
                return done
            if abandoned.is_set():
                break
        raise _client_left()
    except OverMemory:
        cause = "The table needs more memory"
        raise too_large(
            "parse_memory_exceeded", cause, "max_parse_memory_bytes", most_bytes
        ) from None
    except OverTime:
        cause = "The table takes longer to read"
        raise too_large("parse_time_exceeded", cause, "max_parse_seconds", seconds) from None
    except (ChildDied, ConnectionError):
        raise _out_of_memory() from None


def _live_reader() -> Child:
    with suppress(IndexError):
        while not (reader := _idle.pop()).is_alive():
            _end(reader)
        return reader
    _started.add(reader := Child(fresh_interpreters(), _read_next))
    return reader


def _end(reader: Child) -> None:
    with suppress(KeyError):
        _started.remove(reader)
        reader.end()


@atexit.register
def _end_all() -> None:
    """Or `multiprocessing` would wait for them."""
    for reader in list(_started):
        _end(reader)


def _client_left() -> ServiceError:
    return ServiceError(400, "upload_interrupted", "The client left before its answer was ready.")


def _out_of_memory() -> ServiceError:
    return ServiceError(
        413,
        "parse_memory_exceeded",
        "The process reading the table ended early, as it does when the machine's memory runs "
        "out. Send fewer rows or columns, or give the service more memory. If the file is small, "
        "it is damaged or has a stray cell far from the table: save the table alone again.",
    )


def _read_next(connection: Connection) -> None:
    use_one_thread()
    logging.disable()  # The parsers log what they also raise.
    content = connection.recv()
    with open(recv_handle(connection), "r+b") if content is None else io.BytesIO(content) as file:
        done = _attempt(connection.recv(), file)
    connection.send(done)


def _attempt(work: Work, file: IO[bytes]) -> _Done:
    try:
        with full_disk_reported():
            file.seek(0)
            answer = work(file)
        return _Done() if _replace(file, answer) else _Done(answer=answer)
    except ServiceError as error:
        return _Done(error.with_traceback(None))
    except MemoryError:
        return _Done(_out_of_memory())
    except BaseException:  # A panic in polars is no Exception.
        return _Done(RuntimeError(f"A table reader failed:\n{traceback.format_exc()}"))


def _replace(file: IO[bytes], answer: bytes) -> bool:
    """False if the file is in memory, or its disk is full."""
    if isinstance(file, io.BytesIO):
        return False
    try:
        # Unbuffered, or closing `file` would try the failed write again.
        with open(file.fileno(), "wb", 0, closefd=False) as raw:
            raw.seek(0)
            raw.truncate()
            rest = memoryview(answer)
            while rest:
                rest = rest[raw.write(rest) :]
    except OSError as error:
        if not is_full(error):
            raise
        return False
    return True
