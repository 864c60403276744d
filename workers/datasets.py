"""Datasets in the store.

A dataset is one object, so it appears and disappears whole: a line of JSON that gives the format's
version and the place of each section, then the sections. Arrays are raw and little-endian.

Files that differ in their names or blank lines share a dataset. So each repeated upload leaves a
renewal with what is its own, and a job is answered from the last upload before it was submitted.
"""

import json
import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.problems import ServiceError, refusal
from breakdown.api_schemas.spelling import says_which_is_positive
from breakdown.arrays import Ints
from breakdown.data import identity
from breakdown.data.encoding import Encoding
from breakdown.data.table import Table
from breakdown.results.admission import Described
from breakdown.sparse_rows import from_stored
from breakdown.workers import ids, records
from breakdown.workers.ids import KEYLESS, Caller, dataset_id_of
from breakdown.workers.records import Damaged, check_format, undamaged, unless_unreadable
from breakdown.workers.store import Store, delete_under, each, own_names

logger = logging.getLogger(__name__)

_ID = re.compile(r"ds_[0-9a-f]{32}")
_RECORDED, _UNNAMED = ".upload", ".unnamed"
_CURSOR = re.compile(rf"[0-9]{{20}}\.{_ID.pattern}")
FORMAT_VERSION = 1
_HEADER_BYTES = 1024
_FIRST_READ_BYTES = 2**12
_DESCRIPTIONS = ("dataset", "encoding")
_ALIGNMENT = 64


class Renewal(records.Record):
    """Its body is `Table.lines`."""

    file_name: str | None
    positive_named: bool


class Upload(NamedTuple):
    """What two uploads with the same id can differ in."""

    file_name: str | None
    positive_named: bool
    lines: bytes | memoryview


class DatasetFile:
    """Only as much of a dataset is read as is asked for. Its descriptions come first."""

    def __init__(self, store: Store, key: str, start: bytes) -> None:
        self._store, self._key, self._content = store, key, memoryview(start)
        with undamaged(key):
            header = json.loads(start[:_HEADER_BYTES])
            check_format("This dataset", header["version"], FORMAT_VERSION)
            self.created, self._places = header["created"], header["sections"]

    def has(self, name: str) -> bool:
        return name in self._places

    def section(self, name: str) -> memoryview:
        start, size = self._places[name]
        if start + size > len(self._content):
            if name in _DESCRIPTIONS:
                content: bytes | memoryview | None = self._store.read_start(self._key, start + size)
            else:
                content = self._store.read(self._key)
            if content is None:
                raise not_found(self._key.removeprefix("datasets/"))
            self._content = memoryview(content)
        with undamaged(self._key):
            if start + size > len(self._content):
                raise ValueError("it is cut short")
        return self._content[start : start + size]

    def dataset(self) -> Dataset:
        with undamaged(self._key):
            return Dataset.model_validate_json(bytes(self.section("dataset")))

    def first_upload(self) -> Upload:
        dataset, lines = self.dataset(), self.section("lines") if self.has("lines") else b""
        return Upload(dataset.file_name, dataset.positive_named, lines)

    def holds(self, sections: Mapping[str, bytes | memoryview]) -> bool:
        return all(
            np.array_equal(np.frombuffer(self.section(name), "B"), np.frombuffer(content, "B"))
            for name, content in sections.items()
        )

    def encoding(self) -> Encoding:
        with undamaged(self._key):
            return Encoding.model_validate_json(bytes(self.section("encoding")))


def not_found(dataset_id: str) -> ServiceError:
    detail = (
        f"No dataset has the id {dataset_id[:100]!r}. Upload the table with POST /v1/datasets, or "
        "find its id with GET /v1/datasets."
    )
    return ServiceError(404, "dataset_not_found", detail)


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
        start = self._store.read_start(key, _FIRST_READ_BYTES)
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

    def save(self, table: Table) -> Dataset:
        """Store a table under the hash of its content, which replaces `table.dataset.id`."""
        encoding, rows = table.encoding, identity.row_sections(table)
        lines = b"" if table.lines is None else table.lines.astype("<i8").tobytes()
        sections = {"encoding": encoding.model_dump_json().encode(), **rows, "lines": lines}
        dataset_id, now = identity.dataset_id(table, encoding), datetime.now(UTC)
        dataset = table.dataset.model_copy(update={"id": dataset_id, "created_at": now})
        chunks = _laid_out({"dataset": dataset.model_dump_json().encode(), **sections}, now)
        copy = self._caller.copies_of(dataset_id)[0]
        if earlier := self._intact(copy, rows):
            dataset.file_name = dataset.file_name or self._as_uploaded(copy, earlier).file_name
            self._renew(copy, earlier, Upload(dataset.file_name, dataset.positive_named, lines))
            if self._copies.exists(copy):  # Unless it expired just before.
                # An earlier release stored it without the warnings added since.
                latest = ("warnings", "positive_named", "file_name")
                own = {name: getattr(dataset, name) for name in latest}
                return earlier.dataset().model_copy(update=own)
        while not (stored := self._copies.find(copy)):
            self._store.create(f"datasets/{copy}", *chunks)
        return stored.dataset()

    def get(self, dataset_id: str, at: datetime | None = None) -> Dataset:
        """As it was last uploaded, or last before `at`."""
        return self._as_uploaded(*self._first_copy(dataset_id, at), at)

    def encoding(self, dataset_id: str) -> Encoding:
        return self._open(dataset_id).encoding()

    def described(self, dataset_id: str) -> Described:
        copy, stored = self._first_copy(dataset_id)
        load = cache(partial(self.load, dataset_id, with_ids=False))
        return Described(self._as_uploaded(copy, stored), stored.encoding(), load)

    def _as_uploaded(self, copy: str, stored: DatasetFile, at: datetime | None = None) -> Dataset:
        dataset = stored.dataset()
        if upload := self._last_renewal(copy, dataset, at):
            dataset.file_name, dataset.positive_named = upload.file_name, upload.positive_named
        return dataset

    def load(self, dataset_id: str, *, with_ids: bool = True) -> Table:
        """The table, with its arrays mapped read-only from the store. Only ids take memory."""
        stored = self._open(dataset_id)
        dataset = stored.dataset()
        table = Table(
            dataset=dataset,
            features=from_stored(
                stored.section, len(dataset.feature_names), dataset.stored_entries
            ),
            class_index=np.frombuffer(stored.section("class_index"), "<i4"),
            row_indices=np.frombuffer(stored.section("row_indices"), "<i8"),
            row_ids=json.loads(bytes(stored.section("row_ids"))) if with_ids else None,
            given_encoding=stored.encoding(),
            weights=np.frombuffer(stored.section("weights"), "<f8")
            if dataset.has_row_weights
            else None,
            groups=identity.stored_groups(stored.section) if dataset.group_columns else (),
        )
        return table.with_quantities(
            {name: np.frombuffer(stored.section(name), "<f8") for name in dataset.quantity_columns}
        )

    def lines(self, dataset_id: str, at: datetime) -> Ints | None:
        """`Table.lines` of the last upload before `at`."""
        copy, stored = self._first_copy(dataset_id, at)
        content = (self._last_renewal(copy, stored.dataset(), at) or stored.first_upload()).lines
        return np.frombuffer(content, "<i8") if content else None

    def page(self, limit: int, cursor: str | None = None) -> tuple[list[Dataset], str | None]:
        """The newest datasets after `cursor`, and the cursor of the next page."""
        if cursor is not None and not _CURSOR.fullmatch(cursor):
            raise refusal("invalid_cursor", "cursor", "Pass the `next_cursor` of an earlier page.")
        seen = self._first_copies()
        found = each(self._store, partial(unless_unreadable, self._copies.find), [*seen.values()])
        by_place = {
            f"{stored.created}.{name}": partial(self._as_uploaded, copy, stored)
            for (name, copy), stored in zip(seen.items(), found, strict=True)
            if stored
        }
        places = sorted((p for p in by_place if cursor is None or p < cursor), reverse=True)
        listed = [by_place[place] for place in places[:limit]]
        items = filter(None, each(self._store, unless_unreadable, listed))
        return list(items), places[limit - 1] if len(places) > limit else None

    def _intact(self, copy: str, rows: Mapping[str, bytes | memoryview]) -> DatasetFile | None:
        """The stored dataset, if there is one. A damaged one is removed."""
        with suppress(Damaged):
            if not (stored := self._copies.find(copy)):
                return None
            if stored.holds(rows) and stored.encoding() and stored.first_upload():
                return stored
        logger.warning("A damaged dataset is replaced", extra={"dataset_id": dataset_id_of(copy)})
        self._store.delete(f"datasets/{copy}")
        return None

    def _renew(self, copy: str, stored: DatasetFile, upload: Upload) -> None:
        """The renewal before it goes if it only repeated its own predecessor."""
        names, dataset = self._copies.renewals(copy), stored.dataset()
        earlier = [stored.first_upload(), *(self._renewal(copy, n, dataset) for n in names[-2:])]
        renewal = Renewal(file_name=upload.file_name, positive_named=upload.positive_named)
        key = f"renewed/{copy}/{ids.new_stamp()}{_RECORDED}"
        records.write(self._store, key, renewal, bytes(upload.lines))
        if names and earlier[-1] == earlier[-2]:
            self._store.delete(f"renewed/{copy}/{names[-1]}")

    def _last_renewal(self, copy: str, dataset: Dataset, at: datetime | None) -> Upload | None:
        names = [n for n in self._copies.renewals(copy) if at is None or ids.time_of(n) <= at]
        return next(filter(None, (self._renewal(copy, n, dataset) for n in reversed(names))), None)

    def _renewal(self, copy: str, name: str, dataset: Dataset) -> Upload | None:
        key = f"renewed/{copy}/{name}"
        if name.endswith(_RECORDED):
            found = unless_unreadable(records.read, self._store, key, Renewal)
            return found and Upload(found[0].file_name, found[0].positive_named, found[1])
        # Earlier releases stored the bare lines.
        in_doubt = len(dataset.classes) == 2 and not says_which_is_positive(dataset.class_values)
        named = not name.endswith(_UNNAMED) if in_doubt else dataset.positive_named
        return Upload(None, named, self._store.read(key) or b"")

    def _open(self, dataset_id: str) -> DatasetFile:
        return self._first_copy(dataset_id)[1]

    def _first_copy(self, dataset_id: str, at: datetime | None = None) -> tuple[str, DatasetFile]:
        """A copy that is younger than `at` comes last."""
        copies = _places(self._caller, dataset_id)
        if at is not None and copies[1:]:
            copies.sort(key=lambda copy: (self._copies.created_at(copy) or at) > at)
        for copy in copies:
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
