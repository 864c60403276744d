"""What every task needs from its request."""

from breakdown.answers.context import Context
from breakdown.api_schemas.kinds.base import JobRequestBase
from breakdown.budget import Budget


def budget_for(request: JobRequestBase, context: Context) -> Budget:
    return Budget(request.effort, request.seed, context.deadline, context.progress)


def shards_of(request: JobRequestBase, context: Context) -> int:
    """The stored count. A context written for the first release has none."""
    return getattr(context, "shard_count", 0) or request.shard_count()
