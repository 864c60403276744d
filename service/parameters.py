"""What several routes take: their common parameters, and a JSON body of capped size and depth."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

import numpy as np
from fastapi import Header, Query, Request, Response
from fastapi.routing import APIRoute

from breakdown.api_schemas.problems import ServiceError, parse_json

Wait = Annotated[
    float,
    Query(ge=0, le=60, description="Seconds to hold the answer back until the work is done."),
]
Limit = Annotated[int, Query(ge=1, le=1000, description="The most items on one page.")]
Cursor = Annotated[str | None, Query(description="The `next_cursor` of the page before.")]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="Sending the same key and body again answers with the first submission.",
    ),
]


_FEW_CONTAINERS = 100_000
_LEAST_BYTES_PER_CONTAINER = 10
"""Added points are the densest that a request gets, at 13."""


class _ParsedRequest(Request):
    def __init__(self, request: Request, content: bytes) -> None:
        super().__init__(request.scope, request.receive)
        self._content = content
        _refuse_crowded(content)
        self._parsed = parse_json(content, allow_inf_nan=False) if content else None

    async def body(self) -> bytes:
        return self._content

    async def json(self) -> Any:
        return self._parsed


class BoundedJsonRoute(APIRoute):
    """Checks the size and the depth of a JSON body before anything else looks at it."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def bounded(request: Request) -> Response:
            return await handle(_ParsedRequest(request, await _read(request)))

        return handle if self.body_field is None else bounded


def _refuse_crowded(content: bytes) -> None:
    """Before parsing, which makes some 70 bytes of each `[]`."""
    most = max(_FEW_CONTAINERS, len(content) // _LEAST_BYTES_PER_CONTAINER)
    if content.count(b"[") + content.count(b"{") <= most:
        return
    codes = np.frombuffer(content.replace(b"\\\\", b"").replace(b'\\"', b""), np.uint8)
    in_text = np.logical_xor.accumulate(codes == ord('"'))
    count = sum(np.count_nonzero((codes == opening) & ~in_text) for opening in b"[{")
    if count > most:
        detail = (
            f"The body has {count:,} lists and objects, and no request of its size has so many. "
            "Check it against /docs. Tables go to POST /v1/datasets."
        )
        raise ServiceError(422, "invalid_request", detail)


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
