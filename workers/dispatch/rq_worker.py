"""This machine's rq workers, and the pool that keeps them running.

A worker hands each unit to a supervisor, in place of rq's own work horse, which would outlive a
killed worker. rq keeps its usual records, so that its tools tell the truth, but only the
reconciler retries.
"""

import logging
import multiprocessing
import signal
import threading
import time
from contextlib import suppress
from functools import partial
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from types import FrameType
from typing import Any

import redis
import rq
from rq import worker_registration
from rq.exceptions import StopRequested
from rq.job import Job
from rq.serializers import JSONSerializer

from breakdown.api_schemas.jobs import Progress
from breakdown.api_schemas.problems import ServiceError
from breakdown.workers.dispatch.redis_queue import (
    RqDispatcher,
    UnitJob,
    connect,
    queues_of,
    unavailable,
    unit_of,
)
from breakdown.workers.execution import processes
from breakdown.workers.execution.supervisor import Supervisor
from breakdown.workers.execution.warm import load_failure
from breakdown.workers.ids import Unit
from breakdown.workers.scheduling import Listener, QueueUnavailable
from breakdown.workers.settings import WorkerSettings
from breakdown.workers.store import open_store

logger = logging.getLogger(__name__)

_BEAT_SECONDS = 0.5
_TROUBLE_SECONDS = 5
_EXIT_SECONDS = 3


class _BeatingDispatcher(RqDispatcher):
    """While a unit runs, the worker's heartbeat goes out with the renewals of the lease."""

    worker: "_Worker"
    _beat_at = 0.0

    def renew(self, unit: Unit, progress: Progress) -> bool:
        wanted = super().renew(unit, progress)
        if time.monotonic() >= self._beat_at:
            self._beat_at = time.monotonic() + _BEAT_SECONDS
            with suppress(redis.RedisError):
                self.worker.keep_running()
        return wanted


class _Worker(rq.SimpleWorker):
    max_connection_wait_time = 1.0
    running: Job | None = None

    def __init__(self, settings: WorkerSettings) -> None:
        dispatcher, connection = _BeatingDispatcher(settings), connect(settings)
        dispatcher.worker = self
        self.supervisor = Supervisor(settings, dispatcher, multiprocessing.get_context("fork"))
        self.alive_seconds, self.leaving = round(settings.lease_seconds), False
        lanes = queues_of(dispatcher.queue_name, connection)
        super().__init__(lanes, connection=connection, job_class=UnitJob, serializer=JSONSerializer)

    @property
    def dequeue_timeout(self) -> int:
        return 1

    def get_heartbeat_ttl(self, job: Job) -> int:
        return self.alive_seconds

    def heartbeat(self, timeout: int | None = None, pipeline: Any = None) -> None:
        """Expires as soon as a lease does, and registers again in a Redis that restarted empty."""
        beat = self.connection.pipeline() if pipeline is None else pipeline
        super().heartbeat(self.alive_seconds, beat)
        beat.hset(self.key, mapping={**self.serialize(), "state": self.get_state()})
        worker_registration.register(self, beat)
        if pipeline is None:
            beat.execute()

    def execute_job(self, job: Job, queue: rq.Queue) -> None:
        assert isinstance(job, UnitJob)
        job.work, self.running = partial(self._run, unit_of(job.id)), job
        super().execute_job(job, queue)
        self.running = None
        if self.leaving:
            raise StopRequested

    def keep_running(self) -> None:
        assert self.running
        self._restore_records()
        self.maintain_heartbeats(self.running)

    def subscribe(self) -> None:
        """No thread for rq's commands: we fork, and stopping that thread can take a minute."""

    def request_stop(self, signum: int, frame: FrameType | None) -> None:
        """Unlike rq's, it needs no Redis, and a second signal does not cut the grace short."""
        repeated, self.leaving = self.leaving, True
        self.supervisor.request_stop()
        if not self.running and not repeated:
            raise StopRequested

    def _run(self, unit: Unit) -> None:
        if not self.supervisor.run(unit):
            self.leaving = True  # Its successor takes no unit until the store works again.
        self._restore_records()

    def _restore_records(self) -> None:
        """Of the running job, in a Redis that restarted empty."""
        job, execution = self.running, self.execution
        assert job and execution
        if not Job.exists(job.id, self.connection):
            with self.connection.pipeline() as again:
                job.save(again)
                execution.save(self.alive_seconds, again)
                job.started_job_registry.add_execution(execution, again, self.alive_seconds)
                again.execute()


def work(settings: WorkerSettings) -> None:
    """Until a stop signal or trouble with Redis, after which the pool starts another worker."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    processes.exit_with_parent()
    _await_readiness(settings)
    try:
        worker = _Worker(settings)
        try:
            worker.supervisor.prepare()
            worker.work(logging_level="INFO" if settings.log_level == "debug" else "WARNING")
        finally:
            worker.supervisor.close()
    except StopRequested:
        return
    except redis.RedisError as error:
        logger.warning("%s", unavailable(error))


def _await_readiness(settings: WorkerSettings) -> None:
    """A worker that could only spoil jobs leaves them to the others, and says why."""
    dispatcher, told = None, None
    while True:
        try:
            dispatcher = dispatcher or RqDispatcher(settings)
            dispatcher.rehearse()
            if failure := load_failure():
                raise failure
            return open_store(settings).probe()
        except ServiceError as error:
            if error.problem.code != told:
                logger.warning("This worker takes no jobs: %s", error)
            told = error.problem.code
            if isinstance(error, QueueUnavailable):
                time.sleep(_BEAT_SECONDS)
                continue
            if dispatcher:
                with suppress(QueueUnavailable):
                    dispatcher.report(error.problem, 3 * _TROUBLE_SECONDS)
            time.sleep(_TROUBLE_SECONDS)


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
