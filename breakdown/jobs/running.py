"""Calls a recipe within the job's time limit: for the workers, or by `answer` in this process."""

import importlib
import json
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any

from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.problems import refusal
from breakdown.budget import tell_nobody
from breakdown.data.table import Table
from breakdown.errors import MethodError
from breakdown.jobs.context import Context
from breakdown.jobs.kinds import recipe_for
from breakdown.jobs.table_views import NarrowContext, Unfolding, columns_worth_keeping
from breakdown.jobs.threads import side_by_side
from breakdown.overtime import ALLOWANCE_SECONDS, OutOfTime, descents_until
from breakdown.results.admission import Described, add_warnings, admitted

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
            return _recipe(request).run_shard(request, index, context)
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
    recipe, values = _recipe(request), [value for value in shards if value is not None]
    context = Unfolding(context, request)
    with _in_time(request, context):
        if not context.shard_count:
            return recipe.run(request, context)
        result = recipe.merge(request, values, context)
    result.truncated = result.truncated or len(values) < context.shard_count
    return result


def _recipe(request: JobRequest) -> ModuleType:
    """A request that names an estimator is set aside here. Only `harden` takes one itself."""
    if getattr(request, "refitted", None) and request.kind != "harden":
        return importlib.import_module("breakdown.jobs.refitting.named")
    return recipe_for(request.kind)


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


@dataclass
class LocalContext:
    """A `Context` that keeps its attachments in memory."""

    given: Table | None = None
    """None for a scenario."""
    deadline: float = math.inf
    tell: Callable[[float, str], None] = tell_nobody
    attachments: dict[str, bytes] = field(default_factory=dict)
    given_test: Table | None = None
    shard_count: int = 0

    @property
    def table(self) -> Table:
        assert self.given is not None
        return self.given

    @property
    def test_table(self) -> Table:
        return self.given_test or self.table

    def progress(self, fraction: float, stage: str) -> None:
        self.tell(fraction, stage)

    def part(self, index: int, count: int) -> "LocalContext":
        """With its own stretch of the progress, and the same attachments."""
        return replace(self, tell=lambda done, stage: self.tell((index + done) / count, stage))

    def attach(self, name: str, content: bytes) -> None:
        self.attachments[name] = content


def answer(asked: JobRequest, context: LocalContext, cores: int = 1) -> Any:
    """The result of the request's kind, as the service would give it, on any number of cores."""
    training, test = (
        None if table is None else Described.of(table)
        for table in (context.given, context.given_test)
    )
    if test is None and getattr(asked, "test_dataset_id", None):
        detail = "`test_dataset_id` is set, and no test table was given. Give it, or leave it out."
        raise refusal("dataset_not_found", "test_dataset_id", detail)
    request, warnings = admitted(asked, training, test)
    if request.time_limit_s is not None:
        context.deadline = min(context.deadline, time.monotonic() + request.time_limit_s)
    count = context.shard_count = request.shard_count()
    # Through JSON, as between workers.
    shards = json.dumps(_shard_values(request, context, cores))
    result = result_from(request, json.loads(shards), context.part(count, count + 1))
    add_warnings(request, result, warnings, context.given)
    return result


def _shard_values(request: JobRequest, context: LocalContext, cores: int) -> list[Any]:
    """Side by side only if the recipe says that it `suits_threads`.

    scikit-learn's refits do not, since they change the warnings' filters, which all threads share.
    """
    count, suits = context.shard_count, getattr(_recipe(request), "suits_threads", None)
    if min(cores, count) < 2 or not (suits and suits(request)):
        return [shard_value(request, at, context.part(at, count + 1)) for at in range(count)]

    def shard(index: int, tell: Callable[[float, str], None]) -> Any:
        return shard_value(request, index, replace(context, tell=tell))

    def tell(share: float, stage: str) -> None:
        context.tell(share * count / (count + 1), stage)

    return side_by_side(shard, count, cores, tell)
