"""Datasets in the store."""

import json
import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from api_schemas.datasets import ClassCount, Dataset
from api_schemas.problems import refusal
from breakdown.answers import identity
from breakdown.answers.admission import Described
from breakdown.answers.encoding import Encoding
from breakdown.answers.table import Table
from breakdown.arrays import Ints
from breakdown.sparse_rows import compressed
from workers import ids
from workers.dataset_file import FIRST_READ_BYTES, DatasetFile, laid_out, not_found
from workers.records import Damaged, unless_unreadable
from workers.store import Store, each

logger = logging.getLogger(__name__)

_ID = re.compile(r"ds_[0-9a-f]{32}")
_STAMP = re.compile(r"[0-9a-f]{14}")
_CURSOR = re.compile(rf"[0-9]{{20}}\.{_ID.pattern}")


class Datasets:
    def __init__(self, store: Store) -> None:
        self._store = store

    def save(self, table: Table, encoding: Encoding | None = None) -> Dataset:
        """Store a table under the hash of its content, which replaces `table.dataset.id`."""
        encoding, rows = encoding or table.encoding, identity.row_sections(table)
        lines = b"" if table.lines is None else table.lines.astype("<i8").tobytes()
        sections = {"encoding": encoding.model_dump_json().encode(), **rows, "lines": lines}
        dataset_id, now = identity.dataset_id(table, encoding), datetime.now(UTC)
        dataset = table.dataset.model_copy(update={"id": dataset_id, "created_at": now})
        chunks = laid_out({"dataset": dataset.model_dump_json().encode(), **sections}, now)
        if earlier := self._intact(dataset_id, rows):
            self._renew(dataset_id, lines)
            if self._store.exists(f"datasets/{dataset_id}"):  # Unless it expired just before.
                # An earlier release stored it without the warnings added since.
                return earlier.model_copy(update={"warnings": dataset.warnings})
        while not (stored := self._find(dataset_id)):
            self._store.create(f"datasets/{dataset_id}", *chunks)
        return stored.dataset()

    def get(self, dataset_id: str) -> Dataset:
        return self._open(dataset_id).dataset()

    def encoding(self, dataset_id: str) -> Encoding:
        return self._open(dataset_id).encoding()

    def described(self, dataset_id: str) -> Described:
        stored = self._open(dataset_id)
        return Described(stored.dataset(), stored.encoding())

    def load(self, dataset_id: str, *, with_ids: bool = True) -> Table:
        """The table, with its arrays mapped read-only from the store. Only ids take memory."""
        stored = self._open(dataset_id)
        dataset = stored.dataset()
        return Table(
            dataset=dataset,
            features=_features(stored, dataset),
            class_index=np.frombuffer(stored.section("class_index"), "<i4"),
            row_indices=np.frombuffer(stored.section("row_indices"), "<i8"),
            row_ids=json.loads(bytes(stored.section("row_ids"))) if with_ids else None,
            given_encoding=stored.encoding(),
            weights=np.frombuffer(stored.section("weights"), "<f8")
            if dataset.has_row_weights
            else None,
        )

    def lines(self, dataset_id: str) -> Ints | None:
        """`Table.lines` of the latest upload: files that differ in them can share an id."""
        if stamps := [*filter(_STAMP.fullmatch, self._store.list(f"renewed/{dataset_id}"))]:
            content = self._store.read(f"renewed/{dataset_id}/{max(stamps)}")
        else:
            stored = self._open(dataset_id)
            content = stored.section("lines") if stored.has("lines") else None
        return np.frombuffer(content, "<i8") if content else None

    def delete(self, dataset_id: str) -> None:
        with suppress(Damaged):
            self._open(dataset_id)
        self._store.delete(f"datasets/{dataset_id}")
        self._store.delete(f"renewed/{dataset_id}")

    def is_older(self, dataset: Dataset, seconds: float) -> bool:
        """Counted from its last upload."""
        if dataset.created_at is None or ids.seconds_since(dataset.created_at) <= seconds:
            return False
        stamps = filter(_STAMP.fullmatch, self._store.list(f"renewed/{dataset.id}"))
        return all(ids.seconds_since(ids.time_of(stamp)) > seconds for stamp in stamps)

    def page(self, limit: int, cursor: str | None = None) -> tuple[list[Dataset], str | None]:
        """The newest datasets after `cursor`, and the cursor of the next page."""
        if cursor is not None and not _CURSOR.fullmatch(cursor):
            raise refusal("invalid_cursor", "cursor", "Pass the `next_cursor` of an earlier page.")
        names = self._store.list("datasets")
        found = each(self._store, partial(unless_unreadable, self._find), names)
        by_place = {f"{s.created}.{name}": s for name, s in zip(names, found, strict=True) if s}
        places = sorted((p for p in by_place if cursor is None or p < cursor), reverse=True)
        items = filter(
            None, (unless_unreadable(by_place[place].dataset) for place in places[:limit])
        )
        return list(items), places[limit - 1] if len(places) > limit else None

    def _intact(self, dataset_id: str, rows: Mapping[str, bytes | memoryview]) -> Dataset | None:
        """The stored dataset, if there is one. A damaged one is removed."""
        with suppress(Damaged):
            if not (stored := self._find(dataset_id)):
                return None
            if stored.holds(rows) and stored.encoding():
                return stored.dataset()
        logger.warning("A damaged dataset is replaced", extra={"dataset_id": dataset_id})
        self._store.delete(f"datasets/{dataset_id}")
        return None

    def _renew(self, dataset_id: str, lines: bytes) -> None:
        earlier = self._store.list(f"renewed/{dataset_id}")
        self._store.create(f"renewed/{dataset_id}/{ids.new_stamp()}", lines)
        for stamp in earlier:
            self._store.delete(f"renewed/{dataset_id}/{stamp}")

    def _find(self, dataset_id: str) -> DatasetFile | None:
        if not _ID.fullmatch(dataset_id):
            return None
        key = f"datasets/{dataset_id}"
        start = self._store.read_start(key, FIRST_READ_BYTES)
        return None if start is None else DatasetFile(self._store, key, start)

    def _open(self, dataset_id: str) -> DatasetFile:
        if stored := self._find(dataset_id):
            return stored
        raise not_found(dataset_id)


def _features(stored: DatasetFile, dataset: Dataset) -> Any:
    if dataset.stored_entries is None:
        return np.frombuffer(stored.section("features"), "<f8").reshape(dataset.n_rows, -1)
    kinds = {"entries": "<f8", "entry_columns": "<i4", "entry_starts": "<i8"}
    entries, columns, starts = (np.frombuffer(stored.section(n), kind) for n, kind in kinds.items())
    return compressed(entries, columns, starts, len(dataset.feature_names))


def table_from_arrays(
    features: ArrayLike,
    labels: ArrayLike,
    *,
    feature_names: Sequence[str] | None = None,
    label: str = "y",
    positive: str | None = None,
    row_ids: Sequence[str] | None = None,
) -> Table:
    """A table of clean numbers. Labels are text or numbers; ±1.0 become "-1" and "1"."""
    matrix = np.ascontiguousarray(features, dtype=np.float64)
    values, class_index, counts = np.unique(labels, return_inverse=True, return_counts=True)
    names = [f"{value:g}" if isinstance(value, float) else str(value) for value in values.tolist()]
    dataset = Dataset(
        id="unsaved",
        n_rows=len(matrix),
        n_dropped=0,
        feature_names=list(feature_names or (f"x{j + 1}" for j in range(matrix.shape[1]))),
        label=label,
        classes=[ClassCount(value=v, count=c) for v, c in zip(names, counts, strict=True)],
        positive=positive or (names[1] if len(names) == 2 else None),
        id_column=None if row_ids is None else "id",
    )
    return Table(dataset, matrix, class_index.astype(np.int32), np.arange(len(matrix)), row_ids)
