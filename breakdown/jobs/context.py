"""What a running task may ask of the worker."""

from typing import Protocol

from breakdown.api_schemas.kinds.base import JobRequestBase
from breakdown.budget import Budget
from breakdown.data.table import Table


class Context(Protocol):
    @property
    def table(self) -> Table:
        """The request's dataset, loaded on first use."""

    @property
    def test_table(self) -> Table:
        """That of `test_dataset_id`, or else `table`."""

    @property
    def deadline(self) -> float:
        """The `time.monotonic()` at which `time_limit_s` runs out; infinite without one."""

    @property
    def shard_count(self) -> int:
        """As when the job was accepted, perhaps by a release that would split it otherwise."""

    def progress(self, fraction: float, stage: str) -> None:
        """Report how far this unit has come. Cheap enough to call often."""

    def attach(self, name: str, content: bytes) -> None:
        """Store a file beside the result, such as the certificate."""


def budget_for(request: JobRequestBase, context: Context) -> Budget:
    return Budget(request.effort, request.seed, context.deadline, context.progress)


def shards_of(request: JobRequestBase, context: Context) -> int:
    """The stored count. A context written for the first release has none."""
    return getattr(context, "shard_count", 0) or request.shard_count()
