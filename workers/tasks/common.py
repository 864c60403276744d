"""What every task needs from its request."""

from api_schemas.kinds.base import JobRequestBase
from breakdown.budget import Budget
from workers.tasks.context import Context


def budget_for(request: JobRequestBase, context: Context) -> Budget:
    return Budget(request.effort, request.seed, context.deadline, context.progress)
