"""Contexts that show a recipe its tables in the form that `results.table_forms` chooses."""

import json
from functools import cached_property

import numpy as np

from breakdown.api_schemas.kinds import JobRequest
from breakdown.data.table import Table
from breakdown.jobs.context import Context
from breakdown.model.predictor import Predictor
from breakdown.results.admission import SPARSE_KINDS
from breakdown.results.table_forms import Columns, as_needed, in_use

_HARMLESS_EMPTY_COLUMNS = 1000


class Unfolding:
    """A `Context` whose table is `as_needed`. Test rows never go bad, so they stay folded."""

    def __init__(self, context: Context, request: JobRequest) -> None:
        self._context, self._request = context, request
        self.deadline, self.shard_count = context.deadline, context.shard_count
        self.progress, self.attach = context.progress, context.attach

    @cached_property
    def table(self) -> Table:
        return as_needed(self._context.table, self._request)

    @property
    def test_table(self) -> Table:
        return self._context.test_table


def columns_worth_keeping(request: JobRequest, context: Context) -> Columns | None:
    """None unless most columns are empty, so that any other table's results list them all."""
    if request.kind not in SPARSE_KINDS or context.table.dataset.stored_entries is None:
        return None
    if getattr(request, "refitted", None):
        # A forest draws its columns from all of them, empty or not.
        return None
    used = in_use(request, context.table, context.test_table)
    count = int(used.sum())
    if len(used) - count <= max(count, _HARMLESS_EMPTY_COLUMNS):
        return None
    used[used.argmin()] = True
    return Columns(np.flatnonzero(used), len(used))


class NarrowContext:
    """A job's `Context`, whose tables have only these columns."""

    def __init__(self, whole: Context, columns: Columns) -> None:
        self._whole, self._columns = whole, columns
        self.table = self.test_table = columns.of_table(whole.table)
        if whole.test_table is not whole.table:
            self.test_table = columns.of_table(whole.test_table)
        self.deadline, self.shard_count = whole.deadline, whole.shard_count

    def progress(self, fraction: float, stage: str) -> None:
        self._whole.progress(fraction, stage)

    def attach(self, name: str, content: bytes) -> None:
        if name == "predictor":
            content = self._columns.widened_predictor(Predictor.from_bytes(content)).to_bytes()
        elif name == "certificate":
            # Not as a `CertificateFile`, whose module would bring numba into the API's process.
            file = json.loads(content) | {"columns": self._columns.places.tolist()}
            content = json.dumps(file, separators=(",", ":")).encode()
        self._whole.attach(name, content)
