"""Reaching Redis, and saying why it is of no use."""

from typing import Any

import redis
from redis import exceptions
from redis.backoff import NoBackoff
from redis.retry import Retry

from breakdown.api_schemas.problems import ServiceError
from breakdown.workers.dispatch.base import QueueUnavailable
from breakdown.workers.settings import WorkerSettings

TIMEOUT_SECONDS = 2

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
            socket_connect_timeout=TIMEOUT_SECONDS,
            socket_timeout=TIMEOUT_SECONDS,
            # One retry replaces a connection that a restart of Redis has closed.
            retry=Retry(NoBackoff(), 1, supported_errors=(redis.ConnectionError,)),
        )
    except ValueError as error:
        detail = "--redis-url (BREAKDOWN_REDIS_URL) should look like redis://HOST:PORT/DATABASE."
        raise ServiceError(422, "invalid_setting", detail) from error


def rehearse(connection: Any, name: str) -> None:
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
