"""What both dispatchers offer. All of their state is disposable; the store is the truth."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Literal, Protocol

from breakdown.api_schemas.jobs import Progress
from breakdown.api_schemas.problems import ServiceError
from breakdown.workers.ids import Unit

Listener = Callable[[str, str], None]
"""Called, on any thread, with a job's id and its final status, or else `CHANGED`."""

CHANGED = "changed"
"""One of the job's units started or ended, or the finished job was deleted."""
STOPPED = ("canceled", "failed")
"""The statuses after which a job's other units are of no use."""


class Lane(IntEnum):
    """A worker takes from the first lane that has a unit."""

    RESUMED = 0
    """Merges and interrupted units, which have waited their turn once."""
    LONE = 1
    FEW_SHARDS = 2
    BULK = 3


class QueueUnavailable(ServiceError):
    """Any method of a dispatcher may raise it."""

    def __init__(self, detail: str) -> None:
        super().__init__(503, "queue_unavailable", detail)


class Dispatcher(Protocol):
    @property
    def name(self) -> Literal["embedded", "rq"]: ...

    def start(self, listener: Listener) -> None:
        """Start this machine's workers."""

    def stop(self) -> None:
        """Let running units use their grace, then end the workers."""

    def ready_workers(self) -> int:
        """The workers, idle or busy, that have loaded their kernels."""

    def check(self) -> None:
        """Raise whatever is known to keep a job from running now."""

    def enqueue(self, units: Sequence[Unit], lane: Lane) -> None: ...

    def queued(self) -> set[Unit]: ...

    def acquire(self, unit: Unit, progress: Progress) -> bool:
        """Take the unit's lease; False if another worker holds it."""

    def renew(self, unit: Unit, progress: Progress) -> bool:
        """False once the unit's job has been announced as stopped."""

    def release(self, unit: Unit) -> None: ...

    def leases(self, units: Sequence[Unit]) -> dict[Unit, Progress]:
        """The progress of those among the units that are running."""

    def announce(self, job_id: str, status: str) -> None:
        """Tell the listeners of a change that is already stored."""
