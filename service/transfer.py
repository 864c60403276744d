"""Passing a request's body to a reader, and its answer back, by way of a file with no name.

On a full disk they pass through memory, so that reports and predictions still work.
"""

import asyncio
import errno
import io
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO

import anyio.to_thread
from fastapi import Request
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect

from breakdown.api_schemas.problems import ServiceError
from breakdown.service.state import Services
from breakdown.service.tables.bodies import FORM, JSON
from breakdown.service.tables.limits import MIB, too_large
from breakdown.service.tables.readers import Work, run_in_reader
from breakdown.workers.store import full_disk_reported, is_full

_MOST_BYTES_IN_MEMORY = 64 * MIB
_HOW_TO_SEND = {
    JSON: f"JSON, with the header `Content-Type: {JSON}`",
    FORM: f"a form ({FORM}) with the table as `file`, as in `curl -F file=@table.csv`",
}


def require_body(request: Request, media_type: str, alternative: str) -> None:
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != media_type:
        detail = f"Send the body as {_HOW_TO_SEND[media_type]}. {alternative}"
        raise ServiceError(415, "unsupported_media_type", detail)


async def answer_in_reader(
    request: Request, services: Services, work: Work, status: int, body: str | None = None
) -> StreamingResponse:
    """`body` is the media type of the request's body, if the work needs one."""
    settings, abandoned = services.settings, threading.Event()
    spool, watch = _Spool(settings.data_dir), None
    try:
        if body is not None:
            setting = "max_inline_bytes" if body == JSON else "max_upload_bytes"
            with full_disk_reported():
                await _spool(request, spool, setting, getattr(settings, setting))
        watch = asyncio.create_task(_set_on_disconnect(request, abandoned))
        turns = _turns(settings.max_parallel_parses)
        answer = await anyio.to_thread.run_sync(
            run_in_reader, work, spool.file, settings, abandoned, limiter=turns
        )
    except BaseException:
        spool.file.close()
        raise
    finally:
        if watch:
            watch.cancel()
    if answer is not spool.file:
        spool.file.close()
    headers = {"Content-Length": str(answer.seek(0, os.SEEK_END))}
    return StreamingResponse(_content(answer), status, headers, JSON)


async def _set_on_disconnect(request: Request, abandoned: threading.Event) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    abandoned.set()


class _Spool:
    """On the data folder's disk, which is sized for tables. Reading works without it too."""

    def __init__(self, data_dir: Path) -> None:
        self.file: IO[bytes] = io.BytesIO()
        for folder in (data_dir, None):
            with suppress(OSError):
                self.file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
                break

    def append(self, pending: bytearray) -> None:
        fits_in_memory = self.file.tell() + len(pending) <= _MOST_BYTES_IN_MEMORY
        if isinstance(self.file, io.BytesIO) and not fits_in_memory:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        while pending:
            try:
                del pending[: self.file.write(pending)]
            except OSError as error:
                if not is_full(error) or not fits_in_memory:
                    raise
                self._move_to_memory()

    def _move_to_memory(self) -> None:
        with self.file as on_disk:
            on_disk.seek(0)
            self.file = io.BytesIO()
            self.file.write(on_disk.read())


@cache
def _turns(count: int) -> anyio.CapacityLimiter:
    """Uploads wait here, and not in the pool of threads that other routes need."""
    return anyio.CapacityLimiter(count)


async def _spool(request: Request, spool: _Spool, setting: str, limit: int) -> None:
    def check(size: int) -> None:
        if size > limit:
            cause = f"The body has at least {size:,} bytes"
            raise too_large("body_too_large", cause, setting, limit)

    check(int(request.headers.get("content-length", 0)))
    size, pending = 0, bytearray()
    try:
        async for chunk in request.stream():
            size += len(chunk)
            check(size)
            pending += chunk
            if len(pending) >= MIB or not chunk:
                await anyio.to_thread.run_sync(spool.append, pending)
    except ClientDisconnect:
        raise ServiceError(400, "upload_interrupted", "The upload broke off.") from None


def _content(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(MIB):
            yield chunk
