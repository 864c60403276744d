"""Routes whose JSON body is capped in size and depth before anything else looks at it."""

from collections.abc import Callable, Coroutine
from typing import Any

import pydantic_core
from fastapi import Request, Response
from fastapi.routing import APIRoute

from api_schemas.problems import ServiceError


class _ParsedRequest(Request):
    def __init__(self, request: Request, content: bytes) -> None:
        super().__init__(request.scope, request.receive)
        self._content = content
        self._parsed = _parse(content) if content else None

    async def body(self) -> bytes:
        return self._content

    async def json(self) -> Any:
        return self._parsed


class BoundedJsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def bounded(request: Request) -> Response:
            return await handle(_ParsedRequest(request, await _read(request)))

        return handle if self.body_field is None else bounded


async def _read(request: Request) -> bytes:
    limit = request.app.state.services.settings.max_json_bytes
    detail = (
        f"The body is larger than {limit:,} bytes (BREAKDOWN_MAX_JSON_BYTES). Split the batch. "
        "Tables go to POST /v1/datasets."
    )
    if int(request.headers.get("content-length", 0)) > limit:
        raise ServiceError(413, "body_too_large", detail)
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > limit:
            raise ServiceError(413, "body_too_large", detail)
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if content and media_type != "application/json":
        detail = "The body must be JSON. Send it with the header `Content-Type: application/json`."
        raise ServiceError(415, "unsupported_media_type", detail)
    return bytes(content)


def _parse(content: bytes) -> Any:
    try:
        # Unlike `json`, this refuses NaN, half a surrogate pair and nesting past 200 levels.
        return pydantic_core.from_json(content.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    except ValueError as error:
        detail = f"The body is not usable JSON: {error}. Correct it there, and send it as UTF-8."
        raise ServiceError(422, "invalid_json", detail) from error
