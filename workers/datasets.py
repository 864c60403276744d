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

from breakdown.api_schemas.datasets import ClassCount, Dataset
from breakdown.api_schemas.problems import refusal
from breakdown.api_schemas.spelling import says_which_is_positive
from breakdown.arrays import Ints
from breakdown.data import identity
from breakdown.data.encoding import Encoding
from breakdown.data.table import Table
from breakdown.results.admission import Described
from breakdown.sparse_rows import compressed
from breakdown.workers import ids
from breakdown.workers.callers import KEYLESS, Caller, dataset_id_of
from breakdown.workers.dataset_file import FIRST_READ_BYTES, DatasetFile, laid_out, not_found
from breakdown.workers.records import Damaged, unless_unreadable
from breakdown.workers.store import Store, delete_under, each, own_names

logger = logging.getLogger(__name__)

_ID = re.compile(r"ds_[0-9a-f]{32}")
_UNNAMED = ".unnamed"
_CURSOR = re.compile(rf"[0-9]{{20}}\.{_ID.pattern}")


class Copies:
    """The stored datasets of all callers, by the names that `Caller.copies_of` gives."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def all(self) -> list[str]:
        return own_names(self._store, "datasets")

    def seen_by(self, caller: Caller, dataset_id: str) -> list[str]:
        """Damaged ones too. One in a later format is refused."""
        copies = [*filter(self.exists, _places(caller, dataset_id))]
        for copy in copies:
            with suppress(Damaged):
                self.find(copy)
        return copies

    def exists(self, copy: str) -> bool:
        return self._store.exists(f"datasets/{copy}")

    def find(self, copy: str) -> DatasetFile | None:
        key = f"datasets/{copy}"
        start = self._store.read_start(key, FIRST_READ_BYTES)
        return None if start is None else DatasetFile(self._store, key, start)

    def created_at(self, copy: str) -> datetime | None:
        if not (stored := unless_unreadable(self.find, copy)):
            return None
        return datetime.strptime(stored.created, "%Y%m%d%H%M%S%f").replace(tzinfo=UTC)

    def renewals(self, copy: str) -> list[str]:
        return own_names(self._store, f"renewed/{copy}")

    def is_older(self, copy: str, seconds: float) -> bool:
        """Counted from its last upload."""
        created_at = self.created_at(copy)
        if created_at is None or ids.seconds_since(created_at) <= seconds:
            return False
        return all(ids.seconds_since(ids.time_of(stamp)) > seconds for stamp in self.renewals(copy))

    def delete(self, copy: str) -> None:
        self._store.delete(f"datasets/{copy}")
        delete_under(self._store, f"renewed/{copy}")


class Datasets:
    """As one caller sees them."""

    def __init__(self, store: Store, caller: Caller = KEYLESS) -> None:
        self._store, self._caller, self._copies = store, caller, Copies(store)

    def save(self, table: Table, encoding: Encoding | None = None) -> Dataset:
        """Store a table under the hash of its content, which replaces `table.dataset.id`."""
        encoding, rows = encoding or table.encoding, identity.row_sections(table)
        lines = b"" if table.lines is None else table.lines.astype("<i8").tobytes()
        sections = {"encoding": encoding.model_dump_json().encode(), **rows, "lines": lines}
        dataset_id, now = identity.dataset_id(table, encoding), datetime.now(UTC)
        dataset = table.dataset.model_copy(update={"id": dataset_id, "created_at": now})
        chunks = laid_out({"dataset": dataset.model_dump_json().encode(), **sections}, now)
        copy = self._caller.copies_of(dataset_id)[0]
        if earlier := self._intact(copy, rows):
            self._renew(copy, lines, dataset.positive_named)
            if self._copies.exists(copy):  # Unless it expired just before.
                # An earlier release stored it without the warnings added since.
                latest = {"warnings": dataset.warnings, "positive_named": dataset.positive_named}
                return earlier.model_copy(update=latest)
        while not (stored := self._copies.find(copy)):
            self._store.create(f"datasets/{copy}", *chunks)
        return stored.dataset()

    def get(self, dataset_id: str) -> Dataset:
        return self._as_last_uploaded(*self._first_copy(dataset_id))

    def encoding(self, dataset_id: str) -> Encoding:
        return self._open(dataset_id).encoding()

    def described(self, dataset_id: str) -> Described:
        copy, stored = self._first_copy(dataset_id)
        return Described(self._as_last_uploaded(copy, stored), stored.encoding())

    def _as_last_uploaded(self, copy: str, stored: DatasetFile) -> Dataset:
        """Naming the class that is positive anyway gives the same id, so the renewal says it."""
        dataset = stored.dataset()
        in_doubt = len(dataset.classes) == 2 and not says_which_is_positive(dataset.class_values)
        if in_doubt and (stamps := self._copies.renewals(copy)):
            dataset.positive_named = not max(stamps).endswith(_UNNAMED)
        return dataset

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
        copy, stored = self._first_copy(dataset_id)
        if stamps := self._copies.renewals(copy):
            content = self._store.read(f"renewed/{copy}/{max(stamps)}")
        else:
            content = stored.section("lines") if stored.has("lines") else None
        return np.frombuffer(content, "<i8") if content else None

    def page(self, limit: int, cursor: str | None = None) -> tuple[list[Dataset], str | None]:
        """The newest datasets after `cursor`, and the cursor of the next page."""
        if cursor is not None and not _CURSOR.fullmatch(cursor):
            raise refusal("invalid_cursor", "cursor", "Pass the `next_cursor` of an earlier page.")
        seen = self._first_copies()
        found = each(self._store, partial(unless_unreadable, self._copies.find), [*seen.values()])
        by_place = {f"{s.created}.{name}": s for name, s in zip(seen, found, strict=True) if s}
        places = sorted((p for p in by_place if cursor is None or p < cursor), reverse=True)
        items = filter(
            None, (unless_unreadable(by_place[place].dataset) for place in places[:limit])
        )
        return list(items), places[limit - 1] if len(places) > limit else None

    def _intact(self, copy: str, rows: Mapping[str, bytes | memoryview]) -> Dataset | None:
        """The stored dataset, if there is one. A damaged one is removed."""
        with suppress(Damaged):
            if not (stored := self._copies.find(copy)):
                return None
            if stored.holds(rows) and stored.encoding():
                return stored.dataset()
        logger.warning("A damaged dataset is replaced", extra={"dataset_id": dataset_id_of(copy)})
        self._store.delete(f"datasets/{copy}")
        return None

    def _renew(self, copy: str, lines: bytes, positive_named: bool) -> None:
        earlier = self._copies.renewals(copy)
        self._store.create(
            f"renewed/{copy}/{ids.new_stamp()}{_UNNAMED * (not positive_named)}", lines
        )
        for stamp in earlier:
            self._store.delete(f"renewed/{copy}/{stamp}")

    def _open(self, dataset_id: str) -> DatasetFile:
        return self._first_copy(dataset_id)[1]

    def _first_copy(self, dataset_id: str) -> tuple[str, DatasetFile]:
        for copy in _places(self._caller, dataset_id):
            if stored := self._copies.find(copy):
                return copy, stored
        raise not_found(dataset_id)

    def _first_copies(self) -> dict[str, str]:
        """By the dataset's id."""
        stored = set(self._copies.all())
        return {
            dataset_id: copy
            for dataset_id in set(map(dataset_id_of, stored))
            for copy in reversed(self._caller.copies_of(dataset_id))
            if copy in stored
        }


def _places(caller: Caller, dataset_id: str) -> list[str]:
    """No text but an id leads anywhere, so a caller cannot name another's copy."""
    return caller.copies_of(dataset_id) if _ID.fullmatch(dataset_id) else []


def _features(stored: DatasetFile, dataset: Dataset) -> Any:
    if dataset.stored_entries is None:
        return np.frombuffer(stored.section("features"), "<f8").reshape(dataset.n_stored_rows, -1)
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
