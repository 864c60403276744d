"""Answers a request in this process, with the code that the workers run."""

import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.problems import refusal
from breakdown.budget import tell_nobody
from breakdown.data.table import Table
from breakdown.jobs.running import result_from, shard_value
from breakdown.results.admission import Described, admitted
from breakdown.results.notices import add_warnings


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


def answer(asked: JobRequest, context: LocalContext) -> Any:
    """The result of the request's kind, as the service would give it."""
    training, test = (
        None if table is None else Described(table.dataset, table.encoding)
        for table in (context.given, context.given_test)
    )
    if test is None and getattr(asked, "test_dataset_id", None):
        detail = "`test_dataset_id` is set, and no test table was given. Give it, or leave it out."
        raise refusal("dataset_not_found", "test_dataset_id", detail)
    request, warnings = admitted(asked, training, test)
    if request.time_limit_s is not None:
        context.deadline = min(context.deadline, time.monotonic() + request.time_limit_s)
    count = context.shard_count = request.shard_count()
    parts = [context.part(index, count + 1) for index in range(count + 1)]
    # Through JSON, as between workers.
    shards = json.dumps([shard_value(request, at, parts[at]) for at in range(count)])
    result = result_from(request, json.loads(shards), parts[count])
    add_warnings(result, warnings, context.given)
    return result
