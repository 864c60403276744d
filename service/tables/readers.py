"""The processes that read tables, so that no upload can slow the API or take its memory.

They start as fresh interpreters: polars does not survive a fork.
"""

import atexit
import logging
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from typing import IO, NamedTuple

from api_schemas.problems import ServiceError
from service.tables.limits import MIB, TableLimits, too_large
from workers.execution.child import Child, ChildDied, OverMemory, OverTime
from workers.execution.processes import fresh_interpreters
from workers.execution.warm import use_one_thread
from workers.store import full_disk_reported

Work = Callable[[IO[bytes]], bytes]
"""From a request's body to the answer's. It must be picklable."""

_WATCH_SECONDS = 0.02
_KEPT_BELOW_BYTES = 400 * MIB
_idle: list[Child] = []
_started: set[Child] = set()


class _Done(NamedTuple):
    error: Exception | None = None


def run_in_reader(work: Work, file: IO[bytes], limits: TableLimits) -> None:
    """Replace the body in `file` by the answer to it. Blocks until that is done."""
    reader = _live_reader()
    try:
        done = _run(reader, work, file, limits)
    except BaseException:
        _end(reader)
        raise
    if reader.memory() < min(_KEPT_BELOW_BYTES, limits.max_parse_memory_bytes / 2):
        _idle.append(reader)
    else:
        _end(reader)
    if done.error is not None:
        raise done.error


def _run(reader: Child, work: Work, file: IO[bytes], limits: TableLimits) -> _Done:
    most_bytes, seconds = limits.max_parse_memory_bytes, limits.max_parse_seconds
    try:
        send_handle(reader.connection, file.fileno(), reader.pid)
        return next(filter(None, reader.watch(work, most_bytes, seconds, _WATCH_SECONDS)))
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
    with open(recv_handle(connection), "r+b") as file:
        done = _attempt(connection.recv(), file)
    connection.send(done)


def _attempt(work: Work, file: IO[bytes]) -> _Done:
    try:
        with full_disk_reported():
            file.seek(0)
            answer = work(file)
            file.seek(0)
            file.truncate()
            file.write(answer)
            file.flush()
    except ServiceError as error:
        return _Done(error.with_traceback(None))
    except MemoryError:
        return _Done(_out_of_memory())
    except BaseException:  # A panic in polars is no Exception.
        return _Done(RuntimeError(f"A table reader failed:\n{traceback.format_exc()}"))
    return _Done()
