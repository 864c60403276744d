"""Passing a request's body to a reader, and its answer back, by way of a file with no name."""

import os
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import IO

import anyio.to_thread
from fastapi import Request
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect

from api_schemas.problems import ServiceError
from service.state import Services
from service.tables.bodies import FORM, JSON
from service.tables.limits import MIB, too_large
from service.tables.readers import Work, run_in_reader
from workers.store import full_disk_reported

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
    settings = services.settings
    with full_disk_reported():
        file = _nameless_file(settings.data_dir)
        try:
            if body is not None:
                setting = "max_inline_bytes" if body == JSON else "max_upload_bytes"
                await _spool(request, file, setting, getattr(settings, setting))
            turns = _turns(settings.max_parallel_parses)
            await anyio.to_thread.run_sync(run_in_reader, work, file, settings, limiter=turns)
        except BaseException:
            file.close()
            raise
    headers = {"Content-Length": str(os.fstat(file.fileno()).st_size)}
    return StreamingResponse(_content(file), status, headers, JSON)


def _nameless_file(data_dir: Path) -> IO[bytes]:
    """On the data folder's disk, which is sized for tables. Reading works without it too."""
    try:
        return tempfile.TemporaryFile(dir=data_dir, buffering=0)
    except OSError:
        return tempfile.TemporaryFile(buffering=0)


@cache
def _turns(count: int) -> anyio.CapacityLimiter:
    """Uploads wait here, and not in the pool of threads that other routes need."""
    return anyio.CapacityLimiter(count)


async def _spool(request: Request, file: IO[bytes], setting: str, limit: int) -> None:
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
                await anyio.to_thread.run_sync(_append, file, pending)
    except ClientDisconnect:
        raise ServiceError(400, "upload_interrupted", "The upload broke off.") from None


def _append(file: IO[bytes], pending: bytearray) -> None:
    while pending:
        del pending[: file.write(pending)]


def _content(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(MIB):
            yield chunk
