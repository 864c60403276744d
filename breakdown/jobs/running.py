"""Calls a recipe within the job's time limit, for the workers and for `local.answer` alike."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from breakdown.api_schemas.kinds import JobRequest
from breakdown.errors import MethodError
from breakdown.jobs.context import Context
from breakdown.jobs.kinds import recipe_for
from breakdown.jobs.table_views import NarrowContext, Unfolding, columns_worth_keeping
from breakdown.overtime import ALLOWANCE_SECONDS, OutOfTime, descents_until

_SHARE_OF_LIMIT = 0.25
"""So that a long job is not lost for want of one slow fit at its end."""


def shard_value(request: JobRequest, index: int, context: Context) -> Any:
    """None for one that time left nothing of. An answer needs the first shard, and no other."""
    if index and time.monotonic() >= context.deadline:
        return None
    if columns := columns_worth_keeping(request, context):
        request, context = columns.narrowed(request), NarrowContext(context, columns)
    context = Unfolding(context, request)
    with _in_time(request, context):
        try:
            return recipe_for(request.kind).run_shard(request, index, context)
        except OutOfTime:
            if index:
                return None
            raise


def result_from(request: JobRequest, shards: Sequence[Any], context: Context) -> Any:
    """`shards` has the values that there are, in order."""
    if columns := columns_worth_keeping(request, context):
        request, context = columns.narrowed(request), NarrowContext(context, columns)
        # A shard that an earlier release stored is over every column, so it is run again.
        shards = [
            shard_value(request, at, context) if each and len(each["fit"]) > columns.width else each
            for at, each in enumerate(shards)
        ]
        return columns.widened(result_from(request, shards, context))
    recipe, values = recipe_for(request.kind), [value for value in shards if value is not None]
    context = Unfolding(context, request)
    with _in_time(request, context):
        if not context.shard_count:
            return recipe.run(request, context)
        result = recipe.merge(request, values, context)
    result.truncated = result.truncated or len(values) < context.shard_count
    return result


@contextmanager
def _in_time(request: JobRequest, context: Context) -> Iterator[None]:
    allowance = max(ALLOWANCE_SECONDS, _SHARE_OF_LIMIT * (request.time_limit_s or 0))
    try:
        with descents_until(context.deadline, allowance):
            yield
    except OutOfTime:
        raise MethodError(
            "time_limit_exceeded",
            "The time limit ended a fit that the answer cannot do without. Raise `time_limit_s` or "
            "`regularization`, or use fewer rows or a simpler kernel.",
        ) from None
