"""Keeps a job's shards to one λ. Each tunes for itself, and a time limit can make them differ."""

from collections.abc import Sequence
from typing import Any, TypeVar

from breakdown.api_schemas.kinds.guarantee import GuaranteeRequest
from breakdown.api_schemas.kinds.loss_design import LossDesignRequest
from breakdown.results.models import pinned

Request = TypeVar("Request", GuaranteeRequest, LossDesignRequest)


def as_first_tuned(request: Request, shards: Sequence[Any]) -> tuple[Request, list[Any]]:
    """The request at the first shard's λ, and the shards that chose the same."""
    # The first release's shards do not say, and always tuned in full.
    strength = shards[0].get("regularization")
    if strength is None or request.model is None or not request.model.regularization_grid:
        return request, [*shards]
    same = [shard for shard in shards if shard.get("regularization", strength) == strength]
    return request.model_copy(update={"model": pinned(request.model, strength)}), same
