"""What the routes share, and the background work that runs beside them."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import Depends, Request

from api_schemas.problems import ServiceError
from service.metrics import Metrics
from service.settings import Settings
from service.waiting import Waiters
from workers.datasets import Datasets
from workers.dispatch.base import Dispatcher
from workers.dispatch.embedded import EmbeddedDispatcher
from workers.intake import Intake
from workers.jobs import Jobs
from workers.reconciler import Reconciler
from workers.records import folder_id
from workers.store import FolderStore
from workers.sweeper import Sweeper

logger = logging.getLogger(__name__)

_RECONCILES_PER_SWEEP = 30


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = FolderStore(settings.data_dir)
        folder_id(self.store)  # Refuses a folder in a later format before anything is written.
        self.dispatcher = _dispatcher(settings)
        self.datasets = Datasets(self.store)
        self.jobs = Jobs(self.store, self.dispatcher)
        self.intake = Intake(self.store, self.dispatcher, settings.max_queued_jobs)
        self.waiters = Waiters(self.jobs.is_over)
        self.metrics = Metrics(self.jobs, self.dispatcher)

    @contextmanager
    def running(self) -> Iterator[None]:
        stopping, pause = threading.Event(), self.settings.reconcile_seconds
        reconciler = Reconciler(self.store, self.dispatcher)
        sweeper = Sweeper(self.store, self.settings.retention_days)
        chores = {reconciler.run_once: pause, sweeper.run_once: pause * _RECONCILES_PER_SWEEP}
        self.dispatcher.start(self._job_finished)
        for chore, seconds in chores.items():
            threading.Thread(target=_repeat, args=(chore, seconds, stopping), daemon=True).start()
        try:
            yield
        finally:
            stopping.set()
            self.dispatcher.stop()

    def _job_finished(self, job_id: str, status: str) -> None:
        self.metrics.finished_jobs.labels(status).inc()
        self.waiters.wake(job_id)


def _dispatcher(settings: Settings) -> Dispatcher:
    if settings.redis_url is None:
        return EmbeddedDispatcher(settings.for_workers())
    from workers.dispatch.redis_queue import RqDispatcher  # Spares the default a slow import.

    return RqDispatcher(settings.for_workers())


def _repeat(chore: Callable[[], None], seconds: float, stopping: threading.Event) -> None:
    while not stopping.is_set():
        try:
            chore()
        except ServiceError as error:
            logger.warning("%s", error)
        except Exception:
            logger.exception("Background work failed and will be tried again")
        stopping.wait(seconds)


async def _services(request: Request) -> Services:
    return request.app.state.services


ServicesDep = Annotated[Services, Depends(_services)]
