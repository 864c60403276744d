"""Keeps this machine's rq workers running."""

import logging
import threading
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from breakdown.workers.dispatch.base import Listener
from breakdown.workers.dispatch.redis_queue import RqDispatcher
from breakdown.workers.dispatch.rq_worker import work
from breakdown.workers.execution import processes
from breakdown.workers.settings import WorkerSettings

logger = logging.getLogger(__name__)

_EXIT_SECONDS = 3


class Pool:
    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings
        self._stopping = threading.Event()
        self._keepers: set[threading.Thread] = set()

    def start(self) -> None:
        for _ in range(self._settings.workers):
            forker = processes.warm_forkserver(self._settings)
            threading.Thread(target=self._keep, args=(forker,), daemon=True).start()

    def stop(self) -> None:
        """Does not wait for a first compilation, which ends by itself when this process does."""
        self._stopping.set()
        for keeper in list(self._keepers):
            keeper.join()

    def _keep(self, forker: processes.Forker) -> None:
        while not self._stopping.is_set():
            try:
                worker = processes.start(forker, work, self._settings)
            except (OSError, EOFError):
                logger.exception("Could not start a worker")
            else:
                self._keepers.add(threading.current_thread())
                self._see_out(worker)
            self._stopping.wait(0.5)

    def _see_out(self, worker: BaseProcess) -> None:
        while not self._stopping.is_set():
            if wait([worker.sentinel], 0.1):
                code = processes.end(worker)
                logger.warning("A worker exited and starts again", extra={"exit_code": code})
                return
        worker.terminate()
        wait([worker.sentinel], self._settings.shutdown_grace_seconds + _EXIT_SECONDS)
        processes.end(worker)


class PooledDispatcher(RqDispatcher):
    """For an API with rq workers of its own."""

    def __init__(self, settings: WorkerSettings) -> None:
        super().__init__(settings)
        self._pool = Pool(settings)

    def start(self, listener: Listener) -> None:
        super().start(listener)
        self._pool.start()

    def stop(self) -> None:
        super().stop()
        self._pool.stop()
