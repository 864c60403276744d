"""The default dispatcher: a queue in memory, and one supervising thread for each worker."""

import logging
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from breakdown.api_schemas.jobs import Progress
from breakdown.api_schemas.problems import ServiceError
from breakdown.workers.execution.processes import warm_forkserver
from breakdown.workers.execution.supervisor import Supervisor
from breakdown.workers.ids import Unit
from breakdown.workers.scheduling import STOPPED, Lane, Listener
from breakdown.workers.settings import WorkerSettings
from breakdown.workers.store import open_store

logger = logging.getLogger(__name__)


class EmbeddedDispatcher:
    name: Literal["embedded"] = "embedded"

    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings
        self._changed = threading.Condition()
        self._lanes: list[deque[Unit]] = [deque() for _ in Lane]
        # A lease needs no expiry here: it lives and dies with the supervisor that holds it.
        self._leases: dict[Unit, Progress] = {}
        self._stopped: set[Unit] = set()
        self._trouble: ServiceError | None = None
        self._ready: dict[Supervisor, threading.Thread] = {}
        self._listeners: list[Listener] = []
        self._stopping = False

    def start(self, listener: Listener) -> None:
        self._listeners.append(listener)
        context = warm_forkserver(self._settings)
        for _ in range(self._settings.workers):
            supervisor = Supervisor(self._settings, self, context)
            threading.Thread(target=self._work, args=(supervisor,), daemon=True).start()

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
            ready = dict(self._ready)
        for supervisor in ready:
            supervisor.request_stop()
        for thread in ready.values():
            thread.join()

    def ready_workers(self) -> int:
        return len(self._ready)

    def check(self) -> None:
        if self._trouble:
            raise self._trouble.with_traceback(None)

    def enqueue(self, units: Sequence[Unit], lane: Lane) -> None:
        with self._changed:
            self._lanes[lane].extend(units)
            self._changed.notify(len(units))

    def queued(self) -> set[Unit]:
        with self._changed:
            return {unit for lane in self._lanes for unit in lane}

    def acquire(self, unit: Unit, progress: Progress) -> bool:
        with self._changed:
            if unit in self._leases:
                return False
            self._leases[unit] = progress
            return True

    def renew(self, unit: Unit, progress: Progress) -> bool:
        self._leases[unit] = progress
        return unit not in self._stopped

    def release(self, unit: Unit) -> None:
        with self._changed:
            del self._leases[unit]
            self._stopped.discard(unit)

    def leases(self, units: Sequence[Unit]) -> dict[Unit, Progress]:
        return {unit: progress for unit in units if (progress := self._leases.get(unit))}

    def announce(self, job_id: str, status: str) -> None:
        if status in STOPPED:
            with self._changed:
                self._stopped.update(unit for unit in self._leases if unit.job_id == job_id)
        for listener in self._listeners:
            listener(job_id, status)

    def _work(self, supervisor: Supervisor) -> None:
        while not self._stopping:
            try:
                self._trouble = supervisor.trouble()
                while (unit := self._take(supervisor)) and supervisor.run(unit):
                    pass
            except Exception:
                logger.exception("A worker failed and starts again")
            finally:
                supervisor.close()
                self._ready.pop(supervisor, None)
            self._await_store()

    def _await_store(self) -> None:
        """As on rq, a worker takes no unit while it could not store the result."""
        store = open_store(self._settings)
        while not self._stopping:
            time.sleep(1)
            with suppress(ServiceError):
                return store.probe()

    def _take(self, supervisor: Supervisor) -> Unit | None:
        with self._changed:
            self._ready[supervisor] = threading.current_thread()
            self._changed.wait_for(lambda: any(self._lanes) or self._stopping)
            return None if self._stopping else next(filter(None, self._lanes)).popleft()
