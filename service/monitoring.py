"""What an operator sees: Prometheus's metrics, each request's line in the log, and readiness."""

import asyncio
import logging
import re
import time
import uuid
from collections.abc import Iterator
from http import HTTPMethod

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from breakdown.api_schemas.jobs import Readiness
from breakdown.api_schemas.problems import ServiceError
from breakdown.service.errors import problem_response
from breakdown.workers import logs
from breakdown.workers.jobs import Jobs
from breakdown.workers.scheduling import Dispatcher, QueueUnavailable
from breakdown.workers.store import Store

logger = logging.getLogger(__name__)

_REQUEST_ID = re.compile(r"[A-Za-z0-9._-]{1,100}")
_PROBES = ("/healthz", "/readyz", "/metrics")
_CLIENT_LEFT = 499
_BUCKET_TRUSTED_SECONDS = 3
_NO_WORKERS = (
    "No worker is ready. The first start compiles kernels, which takes some minutes. "
    "`breakdown worker` needs the same Redis and the same data folder or bucket as the API."
)


class Metrics:
    def __init__(self, jobs: Jobs, dispatcher: Dispatcher) -> None:
        self._jobs, self._dispatcher = jobs, dispatcher
        self.registry = CollectorRegistry()
        self.requests = Counter(
            "breakdown_http_requests",
            "Requests answered.",
            ["method", "route", "status"],
            registry=self.registry,
        )
        self.request_seconds = Histogram(
            "breakdown_http_request_seconds",
            "The time to answer a request, long polls included.",
            ["method", "route"],
            registry=self.registry,
        )
        self.finished_jobs = Counter(
            "breakdown_jobs_finished",
            "Jobs that finished while this process ran.",
            ["status"],
            registry=self.registry,
        )
        for status in ("succeeded", "failed", "canceled"):
            self.finished_jobs.labels(status)
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        unfinished = sum(1 for _ in self._jobs.unfinished())
        yield GaugeMetricFamily("breakdown_jobs_unfinished", "Queued or running.", unfinished)
        try:
            queued, workers, up = (
                len(self._dispatcher.queued()),
                self._dispatcher.ready_workers(),
                1,
            )
        except QueueUnavailable:
            queued, workers, up = 0, 0, 0
        yield GaugeMetricFamily("breakdown_queue_up", "0 while Redis is away.", up)
        yield GaugeMetricFamily("breakdown_queue_units", "Jobs and shards in the queue.", queued)
        yield GaugeMetricFamily("breakdown_workers", "Workers that are idle or busy.", workers)


class Observe:
    """Gives every request an id, a line in the log, its metrics, and a problem if it raises."""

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


class ReadinessCheck:
    """Whether a job submitted now would run, and if not, why."""

    def __init__(self, store: Store, dispatcher: Dispatcher) -> None:
        self._store, self._dispatcher = store, dispatcher
        self._logged: str | None = None
        self._probe_at = 0.0

    def __call__(self) -> Readiness:
        """Raises a 503 with the cause, which is logged when it is new."""
        try:
            self._dispatcher.check()
            workers = self._dispatcher.ready_workers()
            self._probe()
        except ServiceError as error:
            if error.problem.detail != self._logged:
                logger.warning("Not ready: %s", error, extra={"code": error.problem.code})
            self._logged = error.problem.detail
            raise ServiceError(503, error.problem.code, error.problem.detail) from error
        self._logged = None
        if not workers:
            raise ServiceError(503, "no_workers", _NO_WORKERS)
        return Readiness(dispatcher=self._dispatcher.name, workers=workers)

    def _probe(self) -> None:
        if time.monotonic() >= self._probe_at:
            self._store.probe()
            self._probe_at = time.monotonic() + _BUCKET_TRUSTED_SECONDS * self._store.remote
