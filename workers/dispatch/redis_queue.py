"""The production dispatcher: rq's queues, with leases and announcements in the same Redis.

Each lane is a queue. rq can lose a job if a worker dies just as it takes from several queues, and
the reconciler restores it.
"""

import hashlib
import secrets
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar

import redis
import rq
from redis import exceptions
from redis.backoff import NoBackoff
from redis.retry import Retry
from rq import worker_registration
from rq.job import Job
from rq.serializers import JSONSerializer
from rq.suspension import is_suspended

from breakdown.api_schemas.jobs import Progress
from breakdown.api_schemas.problems import Problem, ServiceError
from breakdown.workers.ids import Unit
from breakdown.workers.records import folder_id
from breakdown.workers.scheduling import STOPPED, Lane, Listener, QueueUnavailable
from breakdown.workers.settings import WorkerSettings
from breakdown.workers.store import Store, open_store

_TIMEOUT_SECONDS = 2
_SHOWN_FUNCTION = "breakdown.workers.execution.supervisor.Supervisor.run"
_NO_TIME_LIMIT = -1
_FAILED_SECONDS = 3600
_STOPPED_SECONDS = 60

P = ParamSpec("P")
T = TypeVar("T")

_CURES: dict[Any, str] = {
    exceptions.AuthenticationError: "Check the user and password in BREAKDOWN_REDIS_URL.",
    (exceptions.ClusterError, exceptions.ClusterCrossSlotError, exceptions.AskError): (
        "It runs in cluster mode, which rq does not support. Use a single server."
    ),
    exceptions.OutOfMemoryError: "It is at its `maxmemory`. Raise that, or free some.",
    exceptions.ReadOnlyError: "It is a read-only replica. Use the primary.",
    exceptions.NoPermissionError: (
        "Its ACL must allow this on the keys and channels `rq:*` and `breakdown-*`."
    ),
}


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


def _rehearse(connection: Any, name: str) -> None:
    """Send each kind of command that a job needs, so that Redis refuses now what it would then."""
    ours, theirs = f"{name}:rehearsal", f"rq:{name}:rehearsal"
    with connection.pipeline() as steps:
        steps.set(ours, 0, ex=60).mget(ours).delete(ours, theirs)
        steps.hset(theirs, "a", 0).hgetall(theirs).expire(theirs, 60).delete(theirs)
        steps.sadd(theirs, 0).smembers(theirs).srem(theirs, 0)
        steps.zadd(theirs, {"a": 0}).zrem(theirs, "a")
        steps.rpush(theirs, 0).lrange(theirs, 0, -1).blpop([ours, theirs], 1)
        steps.publish(ours, "").execute()


def unavailable(error: redis.RedisError) -> QueueUnavailable:
    cause = str(error).rpartition("of pipeline caused error: ")[2].rstrip(".")
    cure = next((cure for kind, cure in _CURES.items() if isinstance(error, kind)), None)
    if cure or isinstance(error, redis.ResponseError):
        news = f"Redis refuses our commands ({cause}). {cure or 'See its own log.'}"
    else:
        news = f"Redis does not answer ({cause}). Check that it runs at BREAKDOWN_REDIS_URL."
    return QueueUnavailable(f"{news} Accepted jobs are stored, and run once that is mended.")


class UnitJob(Job):
    """Its id is all that is read: no function or address that is named in Redis is called."""

    work: Callable[[], None]

    def perform(self) -> None:
        self.work()

    def _ignore(self, *args: Any, **options: Any) -> None:
        return None

    execute_success_callback = execute_failure_callback = send_webhooks = _ignore


def queues_of(name: str, connection: redis.Redis) -> list[rq.Queue]:
    options: dict[str, Any] = {"job_class": UnitJob, "serializer": JSONSerializer}
    return [rq.Queue(f"{name}-{lane.name.lower()}", connection, **options) for lane in Lane]


def _enqueue(queue: rq.Queue, units: Sequence[Unit]) -> None:
    """Each gets a job of its own, so that rq's record of a dead attempt never touches the next."""
    queue.enqueue_many(
        [
            queue.prepare_data(
                _SHOWN_FUNCTION,
                job_id=f"{unit}-{secrets.token_hex(4)}",
                description=str(unit),
                timeout=_NO_TIME_LIMIT,
                result_ttl=0,
                failure_ttl=_FAILED_SECONDS,
            )
            for unit in units
        ]
    )


def unit_of(rq_id: str) -> Unit:
    return Unit.parse(rq_id.rpartition("-")[0])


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
                self.silent_until = time.monotonic() + _TIMEOUT_SECONDS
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
        self._lanes = queues_of(self.queue_name, self._redis)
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
        _rehearse(self._redis, self.queue_name)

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
        _enqueue(self._lanes[lane], units)

    @_reachable
    def queued(self) -> set[Unit]:
        return {unit_of(name) for lane in self._lanes for name in lane.get_job_ids()}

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
