"""The production dispatcher: rq's queues, with leases and announcements in the same Redis."""

import hashlib
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar

import redis
from rq import worker_registration
from rq.suspension import is_suspended

from breakdown.api_schemas.jobs import Progress
from breakdown.api_schemas.problems import Problem, ServiceError
from breakdown.workers.dispatch import rq_jobs
from breakdown.workers.dispatch.base import STOPPED, Lane, Listener, QueueUnavailable
from breakdown.workers.dispatch.redis_server import TIMEOUT_SECONDS, connect, rehearse, unavailable
from breakdown.workers.ids import Unit
from breakdown.workers.records import folder_id
from breakdown.workers.settings import WorkerSettings
from breakdown.workers.store import Store, open_store

_STOPPED_SECONDS = 60

P = ParamSpec("P")
T = TypeVar("T")


def _reachable(
    method: Callable[Concatenate["RqDispatcher", P], T],
) -> Callable[Concatenate["RqDispatcher", P], T]:
    """After a timeout, calls fail at once for a while, or a list would wait once for each job."""

    @wraps(method)
    def guarded(self: "RqDispatcher", /, *args: P.args, **kwargs: P.kwargs) -> T:
        if time.monotonic() < self.silent_until:
            raise unavailable(redis.TimeoutError("it timed out"))
        try:
            return method(self, *args, **kwargs)
        except redis.RedisError as error:
            if isinstance(error, redis.TimeoutError):
                self.silent_until = time.monotonic() + TIMEOUT_SECONDS
            raise unavailable(error) from error

    return guarded


def _name_of(store: Store) -> str:
    """So that a worker is never handed a job of another store, nor of a copy of its own."""
    return hashlib.sha256(f"{folder_id(store)} {store.place()}".encode()).hexdigest()[:32]


class RqDispatcher:
    """It starts no workers; `PooledDispatcher` does."""

    name: Literal["rq"] = "rq"

    def __init__(self, settings: WorkerSettings) -> None:
        self.queue_name = f"breakdown-{settings.queue_name or _name_of(open_store(settings))}"
        self._redis: Any = connect(settings)
        self._lanes = rq_jobs.lanes(self.queue_name, self._redis)
        self._lease_ms = int(settings.lease_seconds * 1000)
        self.silent_until = 0.0
        self._stopping = threading.Event()

    def start(self, listener: Listener) -> None:
        threading.Thread(target=self._listen, args=(listener,), daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    @_reachable
    def ready_workers(self) -> int:
        if is_suspended(self._redis):
            raise QueueUnavailable(
                "`rq suspend` has stopped every rq worker on this Redis. Accepted jobs are stored, "
                "and run after `rq resume`."
            )
        keys = worker_registration.get_keys(self._lanes[0])
        return self._redis.exists(*keys) if keys else 0

    @_reachable
    def rehearse(self) -> None:
        rehearse(self._redis, self.queue_name)

    @_reachable
    def check(self) -> None:
        self.rehearse()
        if not self.ready_workers() and (told := self._redis.get(f"{self.queue_name}:trouble")):
            problem = Problem.model_validate_json(told)
            raise ServiceError(503, problem.code, f"A worker reports: {problem.detail}")

    @_reachable
    def report(self, trouble: Problem, seconds: int) -> None:
        """Why a worker takes no jobs."""
        self._redis.set(f"{self.queue_name}:trouble", trouble.model_dump_json(), ex=seconds)

    @_reachable
    def ready_here(self) -> bool:
        keys, here = worker_registration.get_keys(self._lanes[0]), socket.gethostname().encode()
        return any(self._redis.hget(key, "hostname") == here for key in keys)

    @_reachable
    def enqueue(self, units: Sequence[Unit], lane: Lane) -> None:
        rq_jobs.enqueue(self._lanes[lane], units)

    @_reachable
    def queued(self) -> set[Unit]:
        return {rq_jobs.unit_of(name) for lane in self._lanes for name in lane.get_job_ids()}

    @_reachable
    def acquire(self, unit: Unit, progress: Progress) -> bool:
        value = progress.model_dump_json()
        return bool(self._redis.set(self._lease(unit), value, px=self._lease_ms, nx=True))

    @_reachable
    def renew(self, unit: Unit, progress: Progress) -> bool:
        # Not an expiry alone: this also puts the lease back into a Redis that restarted empty.
        self._redis.set(self._lease(unit), progress.model_dump_json(), px=self._lease_ms)
        return not self._redis.exists(f"{self.queue_name}:stopped:{unit.job_id}")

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
        if status in STOPPED:
            self._redis.set(f"{self.queue_name}:stopped:{job_id}", status, ex=_STOPPED_SECONDS)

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
