"""Around every request: its id, its line in the log, its metrics, and a problem if it blows up."""

import asyncio
import logging
import re
import time
import uuid
from http import HTTPMethod

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from breakdown.api_schemas.problems import ServiceError
from breakdown.service.errors import problem_response
from breakdown.service.metrics import Metrics
from breakdown.workers import logs

logger = logging.getLogger(__name__)

_REQUEST_ID = re.compile(r"[A-Za-z0-9._-]{1,100}")
_PROBES = ("/healthz", "/readyz", "/metrics")
_CLIENT_LEFT = 499


class Observe:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        given = Headers(scope=scope).get("x-request-id", "")
        request_id = given if _REQUEST_ID.fullmatch(given) else uuid.uuid4().hex
        began, status = time.perf_counter(), _CLIENT_LEFT

        async def send_tagged(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                headers = MutableHeaders(scope=message)
                headers["X-Request-Id"] = request_id
                headers["X-Content-Type-Options"] = "nosniff"
            await send(message)

        with logs.bound(request_id=request_id):
            try:
                await self._app(scope, receive, send_tagged)
            except ClientDisconnect:
                logger.info("The client left before its body had arrived")
            except asyncio.CancelledError:  # uvicorn's way to end what outlasts a shutdown's grace.
                if status != _CLIENT_LEFT:
                    raise
                await problem_response(_stopping())(scope, receive, send_tagged)
            except Exception:
                logger.exception("A request raised an exception")
                if status == _CLIENT_LEFT:
                    await problem_response(_bug(request_id))(scope, receive, send_tagged)
            self._record(scope, status, time.perf_counter() - began)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # Only known methods and route templates are labels, so callers cannot add series.
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
        route = getattr(scope.get("route"), "path", "other")
        self._metrics.requests.labels(method, route, status).inc()
        self._metrics.request_seconds.labels(method, route).observe(seconds)
        fields = {name: v for name, v in scope.get("path_params", {}).items() if "_id" in name}
        fields.update(method=method, path=scope["path"], status=status, seconds=round(seconds, 4))
        logger.log(logging.DEBUG if route in _PROBES else logging.INFO, "Request", extra=fields)


def _stopping() -> ServiceError:
    detail = "The service was stopped before it could answer. Send the request again."
    return ServiceError(503, "shutting_down", detail)


def _bug(request_id: str) -> ServiceError:
    detail = (
        "The service stopped on an unexpected error, which is a bug. Its log has the traceback "
        f"under the request id {request_id}."
    )
    return ServiceError(500, "internal_error", detail)
