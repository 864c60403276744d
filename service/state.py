"""What the routes share, and the background work that runs beside them."""

import asyncio
import copy
import logging
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Annotated, Self

from fastapi import Depends, Request
from starlette.concurrency import run_in_threadpool

from breakdown.api_schemas.jobs import WORKSPACE_HEADER, WORKSPACE_NAME
from breakdown.api_schemas.problems import ServiceError, refusal
from breakdown.service.monitoring import Metrics, ReadinessCheck
from breakdown.service.settings import Settings
from breakdown.workers.datasets import Datasets
from breakdown.workers.dispatch.embedded import EmbeddedDispatcher
from breakdown.workers.ids import KEYLESS, Caller
from breakdown.workers.intake import Intake
from breakdown.workers.jobs import Jobs
from breakdown.workers.records import folder_id
from breakdown.workers.removal import Removal, Sweeper
from breakdown.workers.scheduling import CHANGED, Dispatcher, Reconciler
from breakdown.workers.store import Recent, open_store

logger = logging.getLogger(__name__)

_RECONCILES_PER_SWEEP = 30
_POLL_SECONDS = 2


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = open_store(settings)
        folder_id(self.store)  # Refuses a folder in a later format before anything is written.
        self.store.make_private()
        self.caller = KEYLESS
        self.dispatcher = _dispatcher(settings)
        self.datasets = Datasets(self.store)
        self._recent = Recent(self.store)
        self.jobs = Jobs(self._recent.store, self.dispatcher)
        self.removal = Removal(self.store, self.jobs)
        self.readiness = ReadinessCheck(self.store, self.dispatcher)
        self.intake = Intake(self.store, self.dispatcher, settings.max_queued_jobs)
        self.waiters = Waiters(self.jobs.is_over)
        self.metrics = Metrics(self.jobs, self.dispatcher)

    def seen_by(self, caller: Caller) -> Self:
        """Every route gets this view, so none can reach another owner's datasets or jobs."""
        view = copy.copy(self)
        view.caller, view.jobs = caller, self.jobs.seen_by(caller)
        view.datasets = Datasets(self.store, caller)
        return view

    @contextmanager
    def running(self) -> Iterator[None]:
        stopping, pause = threading.Event(), self.settings.reconcile_seconds
        reconciler = Reconciler(self._recent.store, self.dispatcher)
        sweeper = Sweeper(self.store, self.jobs, self.settings.retention_days)
        seldom = pause * _RECONCILES_PER_SWEEP
        chores = {reconciler.run_once: pause, sweeper.run_once: seldom, self._log_trouble: seldom}
        self.dispatcher.start(self._job_changed)
        for chore, seconds in chores.items():
            threading.Thread(target=_repeat, args=(chore, seconds, stopping), daemon=True).start()
        try:
            yield
        finally:
            stopping.set()
            self.dispatcher.stop()

    def claimed(self) -> AbstractContextManager[None]:
        """An embedded queue lives in one process, so a second one would run each job again."""
        if self.settings.redis_url is not None:
            return nullcontext()
        return self.store.sole_use(self.settings.lease_seconds)

    def _log_trouble(self) -> None:
        with suppress(ServiceError):
            self.readiness()

    def _job_changed(self, job_id: str, status: str) -> None:
        self._recent.forget(job_id)
        if status != CHANGED:
            self.metrics.finished_jobs.labels(status).inc()
            self.waiters.wake(job_id)


class Waiters:
    """Long polls, which hold no thread. An announcement wakes them, or else a slow poll."""

    def __init__(self, is_over: Callable[[str], bool]) -> None:
        self._is_over = is_over
        self._events: dict[str, set[asyncio.Event]] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closed = False

    async def until_over(self, job_ids: Sequence[str], seconds: float) -> None:
        self._loop = asyncio.get_running_loop()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for job_id in job_ids:
                    await self._until_over(job_id)

    def wake(self, job_id: str) -> None:
        """Safe to call from any thread."""
        if self._loop and job_id in self._events:
            self._loop.call_soon_threadsafe(self._wake, job_id)

    def close(self) -> None:
        """Answer every open poll now, so that none holds up a shutdown."""
        self._closed = True
        for job_id in self._events:
            self._wake(job_id)

    def _wake(self, job_id: str) -> None:
        for event in self._events.get(job_id, ()):
            event.set()

    async def _until_over(self, job_id: str) -> None:
        event = asyncio.Event()
        self._events.setdefault(job_id, set()).add(event)
        try:
            while not (
                self._closed or event.is_set() or await run_in_threadpool(self._is_over, job_id)
            ):
                with suppress(TimeoutError):
                    await asyncio.wait_for(event.wait(), _POLL_SECONDS)
        finally:
            self._events[job_id].discard(event)
            if not self._events[job_id]:
                del self._events[job_id]


def _dispatcher(settings: Settings) -> Dispatcher:
    if settings.redis_url is None:
        return EmbeddedDispatcher(settings.for_workers())
    from breakdown.workers.dispatch.rq_worker import PooledDispatcher

    return PooledDispatcher(settings.for_workers())


def _repeat(chore: Callable[[], None], seconds: float, stopping: threading.Event) -> None:
    logged = None
    while not stopping.is_set():
        try:
            chore()
            logged = None
        except ServiceError as error:
            if str(error) != logged:
                logger.warning("%s", logged := str(error))
        except Exception:
            logger.exception("Background work failed and will be tried again")
        stopping.wait(seconds)


async def _services(request: Request) -> Services:
    caller = Caller(request.scope.get("owner"))
    if (name := request.headers.get(WORKSPACE_HEADER)) is not None:
        if not re.fullmatch(WORKSPACE_NAME, name):
            detail = f"{WORKSPACE_HEADER} takes 1 to 100 letters, digits, hyphens or underscores."
            raise refusal("invalid_request", WORKSPACE_HEADER, detail)
        caller = caller.in_workspace(name)
    return request.app.state.services.seen_by(caller)


ServicesDep = Annotated[Services, Depends(_services)]
