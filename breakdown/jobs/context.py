"""What a running recipe may ask of the worker, and what its shards must agree on."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeVar

from breakdown.api_schemas.kinds.base import JobRequestBase
from breakdown.api_schemas.kinds.guarantee import GuaranteeRequest
from breakdown.api_schemas.kinds.loss_design import LossDesignRequest
from breakdown.api_schemas.models import pinned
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
    """The count that was stored with the job, if there is one."""
    return context.shard_count or request.shard_count()


Request = TypeVar("Request", GuaranteeRequest, LossDesignRequest)


def as_first_tuned(request: Request, shards: Sequence[Any]) -> tuple[Request, list[Any]]:
    """The request at the first shard's λ, and the shards that chose the same.

    Each shard tunes for itself, and a time limit can make them differ.
    """
    # The first release's shards do not say, and always tuned in full.
    strength = shards[0].get("regularization")
    if strength is None or request.model is None or not request.model.regularization_grid:
        return request, [*shards]
    same = [shard for shard in shards if shard.get("regularization", strength) == strength]
    return request.model_copy(update={"model": pinned(request.model, strength)}), same
