"""The recipe of a `breakdown` or `guarantee` job whose request names an estimator."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from threadpoolctl import threadpool_limits

from breakdown.jobs import refitting
from breakdown.jobs.context import Context
from breakdown.results.retraining.named import named_procedure
from breakdown.results.retraining.procedure import Procedure


def run(request: Any, context: Context) -> Any:
    with _procedure(request, context) as procedure:
        return refitting.run(request, context, procedure)


def run_shard(request: Any, index: int, context: Context) -> Any:
    with _procedure(request, context) as procedure:
        return refitting.run_shard(request, index, context, procedure)


def merge(request: Any, shards: Sequence[Any], context: Context) -> Any:
    with _procedure(request, context) as procedure:
        return refitting.merge(request, shards, context, procedure)


@contextmanager
def _procedure(request: Any, context: Context) -> Iterator[Procedure]:
    procedure = named_procedure(request.model, request, context.table, context.test_table)
    # In the library, scikit-learn's OpenMP may have been loaded after the job's own limit was set.
    with threadpool_limits(1):
        yield procedure
