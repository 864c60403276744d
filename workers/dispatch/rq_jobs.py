"""Units as rq's jobs, with one queue for each lane.

rq can lose a job if a worker dies just as it takes from several queues. The reconciler restores it.
"""

import secrets
from collections.abc import Callable, Sequence
from typing import Any

import redis
import rq
from rq.job import Job
from rq.serializers import JSONSerializer

from breakdown.workers.dispatch.base import Lane
from breakdown.workers.ids import Unit

_SHOWN_FUNCTION = "breakdown.workers.execution.supervisor.Supervisor.run"
_NO_TIME_LIMIT = -1
_FAILED_SECONDS = 3600


class UnitJob(Job):
    """Its id is all that is read: no function or address that is named in Redis is called."""

    work: Callable[[], None]

    def perform(self) -> None:
        self.work()

    def _ignore(self, *args: Any, **options: Any) -> None:
        return None

    execute_success_callback = execute_failure_callback = send_webhooks = _ignore


def lanes(name: str, connection: redis.Redis) -> list[rq.Queue]:
    options: dict[str, Any] = {"job_class": UnitJob, "serializer": JSONSerializer}
    return [rq.Queue(f"{name}-{lane.name.lower()}", connection, **options) for lane in Lane]


def enqueue(queue: rq.Queue, units: Sequence[Unit]) -> None:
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
