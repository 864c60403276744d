"""Datasets in the store.

Each is one object, so it appears and disappears whole: a line of JSON that gives the format's
version and the place of each section, then the sections. Arrays are raw and little-endian.
"""

import hashlib
import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from api_schemas.datasets import ClassCount, Dataset
from api_schemas.problems import ServiceError, refusal
from workers.encoding import Encoding, NumericColumn
from workers.store import Store
from workers.table import Table

FORMAT_VERSION = 1
_HEADER_BYTES = 1024
_ALIGNMENT = 64
_ID = re.compile(r"ds_[0-9a-f]{32}")
_CURSOR = re.compile(rf"[0-9]{{20}}\.{_ID.pattern}")


class _Stored:
    def __init__(self, content: memoryview) -> None:
        self._content = content
        self.header = json.loads(bytes(content[:_HEADER_BYTES]))
        if self.header["version"] != FORMAT_VERSION:
            raise ServiceError(
                409,
                "unsupported_format",
                f"This dataset is stored in format {self.header['version']}, and this version "
                f"reads format {FORMAT_VERSION}. Upgrade the service.",
            )

    def section(self, name: str) -> memoryview:
        start, size = self.header["sections"][name]
        return self._content[start : start + size]

    def dataset(self) -> Dataset:
        return Dataset.model_validate_json(bytes(self.section("dataset")))


class Datasets:
    def __init__(self, store: Store) -> None:
        self._store = store

    def save(self, table: Table, encoding: Encoding | None = None) -> Dataset:
        """Store a table under the hash of its content, which replaces `table.dataset.id`."""
        if encoding is None:
            names = table.dataset.feature_names
            encoding = Encoding(columns=[NumericColumn(name=name) for name in names])
        sections: dict[str, bytes | memoryview] = {
            "encoding": encoding.model_dump_json().encode(),
            "features": _raw(table.features, "<f8"),
            "class_index": _raw(table.class_index, "<i4"),
            "row_indices": _raw(table.row_indices, "<i8"),
            "row_ids": json.dumps(None if table.row_ids is None else [*table.row_ids]).encode(),
        }
        digest = hashlib.sha256(
            table.dataset.model_dump_json(exclude={"id", "created_at"}).encode()
        )
        for content in sections.values():
            digest.update(content)
        now = datetime.now(UTC)
        dataset_id = f"ds_{digest.hexdigest()[:32]}"
        dataset = table.dataset.model_copy(update={"id": dataset_id, "created_at": now})
        chunks = _laid_out({"dataset": dataset.model_dump_json().encode(), **sections}, now)
        while not (stored := self._find(dataset_id)):
            self._store.create(f"datasets/{dataset_id}", *chunks)
        return stored.dataset()

    def get(self, dataset_id: str) -> Dataset:
        return self._open(dataset_id).dataset()

    def encoding(self, dataset_id: str) -> Encoding:
        return Encoding.model_validate_json(bytes(self._open(dataset_id).section("encoding")))

    def load(self, dataset_id: str, *, with_ids: bool = True) -> Table:
        """The table, with its arrays mapped read-only from the store. Only ids take memory."""
        stored = self._open(dataset_id)
        dataset = stored.dataset()
        return Table(
            dataset=dataset,
            features=np.frombuffer(stored.section("features"), "<f8").reshape(dataset.n_rows, -1),
            class_index=np.frombuffer(stored.section("class_index"), "<i4"),
            row_indices=np.frombuffer(stored.section("row_indices"), "<i8"),
            row_ids=json.loads(bytes(stored.section("row_ids"))) if with_ids else None,
        )

    def delete(self, dataset_id: str) -> None:
        self._open(dataset_id)
        self._store.delete(f"datasets/{dataset_id}")

    def page(self, limit: int, cursor: str | None = None) -> tuple[list[Dataset], str | None]:
        """The newest datasets after `cursor`, and the cursor of the next page."""
        if cursor is not None and not _CURSOR.fullmatch(cursor):
            raise refusal("invalid_cursor", "cursor", "Pass the `next_cursor` of an earlier page.")
        places = [
            f"{stored.header['created']}.{dataset_id}"
            for dataset_id in self._store.list("datasets")
            if (stored := self._find(dataset_id))
        ]
        places = sorted((p for p in places if cursor is None or p < cursor), reverse=True)
        found = (self._find(place.partition(".")[2]) for place in places[:limit])
        items = [stored.dataset() for stored in found if stored]
        return items, places[limit - 1] if len(places) > limit else None

    def _find(self, dataset_id: str) -> _Stored | None:
        content = self._store.read(f"datasets/{dataset_id}") if _ID.fullmatch(dataset_id) else None
        return None if content is None else _Stored(content)

    def _open(self, dataset_id: str) -> _Stored:
        if stored := self._find(dataset_id):
            return stored
        raise ServiceError(
            404,
            "dataset_not_found",
            f"No dataset has the id {dataset_id[:100]!r}. Upload the table with "
            "POST /v1/datasets, or find its id with GET /v1/datasets.",
        )


def _raw(array: NDArray[Any], dtype: str) -> memoryview:
    return np.ascontiguousarray(array, dtype).data.cast("B")


def _laid_out(sections: dict[str, bytes | memoryview], now: datetime) -> list[bytes | memoryview]:
    chunks: list[bytes | memoryview] = []
    places, start = {}, _HEADER_BYTES
    for name, content in sections.items():
        padding = bytes(-len(content) % _ALIGNMENT)
        chunks += [content, padding]
        places[name] = (start, len(content))
        start += len(content) + len(padding)
    header = {"version": FORMAT_VERSION, "created": f"{now:%Y%m%d%H%M%S%f}", "sections": places}
    return [json.dumps(header).encode().ljust(_HEADER_BYTES - 1) + b"\n", *chunks]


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
