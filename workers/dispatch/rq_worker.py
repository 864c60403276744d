"""An rq worker that hands each unit to a supervisor, in place of rq's own work horse.

That horse outlives a killed worker, and rq's retries and job states would compete with the
reconciler. So rq does the queueing alone, and no function named in Redis is ever called.
"""

import logging
import multiprocessing
import signal
import time
from contextlib import suppress
from types import FrameType
from typing import Any

import redis
import rq
from rq import worker_registration
from rq.exceptions import StopRequested
from rq.job import Job
from rq.serializers import JSONSerializer
from rq.worker import WorkerStatus

from api_schemas.jobs import Progress
from workers.dispatch.laned_queue import LANE_ENDS
from workers.dispatch.redis_queue import RqDispatcher, connect
from workers.execution.processes import exit_with_parent
from workers.execution.supervisor import Supervisor
from workers.ids import Unit
from workers.settings import WorkerSettings

logger = logging.getLogger(__name__)

_BEAT_SECONDS = 0.5


class _BeatingDispatcher(RqDispatcher):
    """While a unit runs, the worker's heartbeat goes out with the renewals of the lease."""

    worker: "_Worker"

    def renew(self, unit: Unit, progress: Progress) -> None:
        super().renew(unit, progress)
        with suppress(redis.RedisError):
            self.worker.heartbeat()


class _Worker(rq.SimpleWorker):
    max_connection_wait_time = 1.0

    def __init__(self, settings: WorkerSettings) -> None:
        dispatcher = _BeatingDispatcher(settings)
        dispatcher.worker = self
        self.supervisor = Supervisor(settings, dispatcher, multiprocessing.get_context("fork"))
        self._alive_ms, self._beat_at = int(settings.lease_seconds * 1000), 0.0
        self._busy = False
        super().__init__(
            dispatcher.queue_name, connection=connect(settings), serializer=JSONSerializer
        )

    @property
    def dequeue_timeout(self) -> int:
        return 1

    def execute_job(self, job: Job, queue: rq.Queue) -> None:
        self._busy = True
        with self.connection.pipeline() as pipeline:
            for taken in (job.id, *LANE_ENDS.values()):
                pipeline.lrem(queue.intermediate_queue_key, 0, taken)
            pipeline.delete(job.key)
            self.set_state(WorkerStatus.BUSY, pipeline=pipeline)
            pipeline.execute()
        self.supervisor.run(Unit.parse(job.id))
        self._busy = False

    def heartbeat(self, timeout: int | None = None, pipeline: Any = None) -> None:
        """Registers afresh, in case Redis restarted empty, and expires as soon as a lease does."""
        if time.monotonic() < self._beat_at:
            return
        self.last_heartbeat = rq.utils.now()
        with self.connection.pipeline() as beat:
            beat.hset(self.key, mapping=self.serialize())
            beat.pexpire(self.key, self._alive_ms)
            worker_registration.register(self, beat)
            beat.execute()
        self._beat_at = time.monotonic() + _BEAT_SECONDS

    def subscribe(self) -> None:
        """No thread for rq's commands: we fork, and stopping that thread can take a minute."""

    def request_stop(self, signum: int, frame: FrameType | None) -> None:
        repeated, self._stop_requested = self._stop_requested, True
        self.supervisor.request_stop()
        if not self._busy and not repeated:
            raise StopRequested


def work(settings: WorkerSettings) -> None:
    """Until a stop signal or trouble with Redis, after which the pool starts another worker."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    exit_with_parent()
    _await_redis(settings)
    with suppress(redis.RedisError, StopRequested):
        worker = _Worker(settings)
        try:
            worker.supervisor.prepare()
            worker.work(logging_level="CRITICAL" if settings.log_level != "debug" else "INFO")
        finally:
            worker.supervisor.close()


def _await_redis(settings: WorkerSettings) -> None:
    connection, told = connect(settings), False
    while True:
        try:
            connection.ping()
            return connection.close()
        except redis.RedisError as error:
            if not told:
                logger.warning("Waiting for Redis: %s", error)
            told = True
            time.sleep(0.5)
