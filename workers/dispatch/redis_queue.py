"""The production dispatcher: one rq queue, with leases and announcements in the same Redis."""

import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry
from rq import worker_registration
from rq.serializers import JSONSerializer

from api_schemas.jobs import Progress
from api_schemas.problems import ServiceError
from workers.dispatch.base import Lane, Listener, QueueUnavailable
from workers.dispatch.laned_queue import LanedQueue
from workers.dispatch.pool import Pool
from workers.ids import Unit
from workers.records import folder_id
from workers.settings import WorkerSettings
from workers.store import FolderStore

_TIMEOUT_SECONDS = 2

P = ParamSpec("P")
T = TypeVar("T")


def connect(settings: WorkerSettings) -> redis.Redis:
    try:
        return redis.Redis.from_url(
            settings.redis_url or "",
            socket_connect_timeout=_TIMEOUT_SECONDS,
            socket_timeout=_TIMEOUT_SECONDS,
            # One retry replaces a connection that a restart of Redis has closed.
            retry=Retry(NoBackoff(), 1, supported_errors=(redis.ConnectionError,)),
        )
    except ValueError as error:
        detail = "--redis-url (BREAKDOWN_REDIS_URL) should look like redis://HOST:PORT/DATABASE."
        raise ServiceError(422, "invalid_setting", detail) from error


def _reachable(
    method: Callable[Concatenate["RqDispatcher", P], T],
) -> Callable[Concatenate["RqDispatcher", P], T]:
    """After a timeout, calls fail at once for a while, or a list would wait once for each job."""

    @wraps(method)
    def guarded(self: "RqDispatcher", /, *args: P.args, **kwargs: P.kwargs) -> T:
        if time.monotonic() < self.silent_until:
            raise _away("it timed out")
        try:
            return method(self, *args, **kwargs)
        except redis.RedisError as error:
            if isinstance(error, redis.TimeoutError):
                self.silent_until = time.monotonic() + _TIMEOUT_SECONDS
            raise _away(str(error).rstrip(".")) from error

    return guarded


def _away(cause: str) -> QueueUnavailable:
    return QueueUnavailable(
        f"Redis does not answer ({cause}). Accepted jobs are stored, and run once it is back. "
        "Check that it runs at BREAKDOWN_REDIS_URL."
    )


class RqDispatcher:
    name: Literal["rq"] = "rq"

    def __init__(self, settings: WorkerSettings) -> None:
        # Named after the data folder, so a worker is never handed a job that it cannot read.
        self.queue_name = f"breakdown-{folder_id(FolderStore(settings.data_dir))}"
        self._redis: Any = connect(settings)
        self._queue = LanedQueue(self.queue_name, self._redis, serializer=JSONSerializer)
        self._lease_ms = int(settings.lease_seconds * 1000)
        self.silent_until = 0.0
        self._pool = Pool(settings)
        self._stopping = threading.Event()

    def start(self, listener: Listener) -> None:
        threading.Thread(target=self._listen, args=(listener,), daemon=True).start()
        self._pool.start()

    def stop(self) -> None:
        self._stopping.set()
        self._pool.stop()

    @_reachable
    def ready_workers(self) -> int:
        keys = worker_registration.get_keys(self._queue)
        return self._redis.exists(*keys) if keys else 0

    @_reachable
    def ready_here(self) -> bool:
        keys, here = worker_registration.get_keys(self._queue), socket.gethostname().encode()
        return any(self._redis.hget(key, "hostname") == here for key in keys)

    @_reachable
    def enqueue(self, units: Sequence[Unit], lane: Lane) -> None:
        self._queue.enqueue_units(units, lane)

    @_reachable
    def queued(self) -> set[Unit]:
        return self._queue.units()

    @_reachable
    def acquire(self, unit: Unit, progress: Progress) -> bool:
        value = progress.model_dump_json()
        return bool(self._redis.set(self._lease(unit), value, px=self._lease_ms, nx=True))

    @_reachable
    def renew(self, unit: Unit, progress: Progress) -> None:
        # Not an expiry alone: this also puts the lease back into a Redis that restarted empty.
        self._redis.set(self._lease(unit), progress.model_dump_json(), px=self._lease_ms)

    @_reachable
    def release(self, unit: Unit) -> None:
        self._redis.delete(self._lease(unit))

    @_reachable
    def leases(self, units: Sequence[Unit]) -> dict[Unit, Progress]:
        values = self._redis.mget([self._lease(unit) for unit in units]) if units else []
        held = zip(units, values, strict=True)
        return {unit: Progress.model_validate_json(value) for unit, value in held if value}

    @_reachable
    def announce(self, job_id: str, status: str) -> None:
        self._redis.publish(self.queue_name, f"{job_id} {status}")

    def _lease(self, unit: Unit) -> str:
        return f"{self.queue_name}:lease:{unit}"

    def _listen(self, listener: Listener) -> None:
        while not self._stopping.is_set():
            with suppress(redis.RedisError), self._redis.pubsub() as channel:
                channel.subscribe(self.queue_name)
                while not self._stopping.is_set():
                    if message := channel.get_message(ignore_subscribe_messages=True, timeout=1):
                        listener(*message["data"].decode().split())
            self._stopping.wait(0.5)
