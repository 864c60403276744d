"""A dataset as jobs see it, and tables of some of its rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from breakdown.api_schemas.datasets import QUANTITIES, Cell, ClassCount, Dataset
from breakdown.api_schemas.witnesses import BadRows
from breakdown.arrays import Floats, Ints
from breakdown.data.encoding import Encoding, encode_row
from breakdown.model.columns import Levels
from breakdown.model.ranges import Ranges
from breakdown.sparse_rows import entry_count


class NamedRows(NamedTuple):
    """In the order of the upload."""

    indices: list[int]
    ids: list[str] | None
    counts: list[int] | None
    """Of each row's copies; None if the table has neither weights nor counts."""


class Groups(NamedTuple):
    """One of a table's `group_columns`."""

    column: str
    names: Sequence[str]
    codes: NDArray[np.int32]
    """Each kept row's place in `names`. A part of a table keeps the names of the whole."""

    def at(self, positions: Ints) -> "Groups":
        return self._replace(codes=self.codes[positions])


@dataclass(frozen=True)
class Table:
    dataset: Dataset
    features: Any
    """Kept rows by encoded features, C-ordered, in the table's units. May be read-only.

    With `dataset.stored_entries`, a `sparse_rows.canonical` matrix."""
    class_index: NDArray[np.int32]
    """Each kept row's position in `dataset.classes`."""
    row_indices: NDArray[np.int64]
    """Each kept row's position among the uploaded data rows, dropped ones included.

    The copies of a counted row follow one another and share it, unless `dataset.folded`."""
    row_ids: Sequence[str] | None
    given_encoding: Encoding | None = None
    """None if every feature is a column of numbers."""
    weights: Floats | None = None
    """Of each row or copy; of a folded row, its count. None unless `dataset.has_row_weights`."""
    lines: Ints | None = None
    """Of each uploaded data row, dropped or not, if known. No part of the dataset's id."""
    groups: tuple[Groups, ...] = ()
    outcomes: Floats | None = None
    """Of a label that is a number. `class_index` is then all 0."""
    offsets: Floats | None = None
    exposures: Floats | None = None
    trials: Floats | None = None

    def quantities(self, positions: Ints | slice = slice(None)) -> dict[str, Floats]:
        """Those of the last four fields that it has."""
        fields = {name: getattr(self, name) for name in QUANTITIES}
        return {name: values[positions] for name, values in fields.items() if values is not None}

    def with_quantities(self, values: Mapping[str, Any]) -> "Table":
        return replace(self, **values)

    def groups_of(self, column: str) -> Groups:
        return next(each for each in self.groups if each.column == column)

    @property
    def encoding(self) -> Encoding:
        return self.given_encoding or Encoding.of_numbers(self.dataset.feature_names)

    @cached_property
    def levels(self) -> Levels | None:
        if entry_count(self.features) is not None:
            return None
        spans = self.encoding.spans()
        categories = [range(at.start, at.stop) for column, at in spans if column.type == "category"]
        return Levels.of(self.features, categories)

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges.of(self.features)

    def encode_row(self, row: Mapping[str, Cell]) -> Floats:
        """The features of a row given as uploaded, in the table's units. Raises a 422."""
        return encode_row(self.encoding, row)

    def with_entries_counted(self) -> "Table":
        """Once its rows are final."""
        count = entry_count(self.features)
        return replace(self, dataset=self.dataset.model_copy(update={"stored_entries": count}))

    def with_groups(self, uploaded: Iterable[Groups]) -> "Table":
        """From those of every uploaded row, once the table's rows are final."""
        groups = []
        for each in uploaded:
            codes = each.codes[self.row_indices]
            used = np.bincount(codes) > 0
            places = np.cumsum(used, dtype=np.int32) - 1
            groups.append(Groups(each.column, [*compress(each.names, used)], places[codes]))
        return _grouped(self, groups)

    def signs(self) -> NDArray[np.float64]:
        """+1 for the positive class and −1 for the rest."""
        values = [entry.value for entry in self.dataset.classes]
        return np.where(self.class_index == values.index(self.dataset.positive or ""), 1.0, -1.0)

    @property
    def n_classes(self) -> int:
        """As a model sees them: one against the rest is two."""
        return len(self.dataset.classes) if self.dataset.has_several_classes else 2

    def labels(self) -> Ints:
        """Each row's class as a model sees it, from 0. Of two, the positive class is 1."""
        return (self.class_index if self.n_classes > 2 else self.signs() > 0).astype(np.int64)

    def row_labels(self) -> Ints:
        """Likewise, one for each of `first_copies`."""
        return self.labels()[self.first_copies()]

    def targets(self) -> Floats:
        """What a `ModelSpec` is fitted to."""
        return self.class_index.astype(float) if self.n_classes > 2 else self.signs()

    def class_name(self, label: int) -> str:
        return self.dataset.class_values[label] if self.n_classes > 2 else self.label_of(label)

    def label_named(self, name: str) -> int:
        """The inverse of `class_name`."""
        if self.n_classes > 2:
            return self.dataset.class_values.index(name)
        return int(name == self.dataset.positive)

    def label_of(self, sign: float) -> str:
        """The class to write for a sign; "the rest" is spelled as its largest class."""
        if sign > 0:
            return self.dataset.positive or ""
        rest = [entry for entry in self.dataset.classes if entry.value != self.dataset.positive]
        return max(rest, key=lambda entry: entry.count).value

    @cached_property
    def copies(self) -> Ints | None:
        """How many rows each position stands for. None is 1, as in any table that is not folded."""
        if self.weights is None or not self.dataset.folded:
            return None
        return np.ceil(self.weights).astype(np.int64)

    def first_copies(self) -> Ints:
        """One position for each uploaded row that is kept."""
        return np.flatnonzero(np.diff(self.row_indices, prepend=-1))

    def copy_counts(self) -> Ints:
        """For each of `first_copies`, as is `row_weights`."""
        if self.copies is not None:
            return self.copies
        return np.diff(self.first_copies(), append=len(self.row_indices))

    def row_weights(self) -> Floats:
        if self.dataset.folded and self.weights is not None:
            return self.weights
        each = 1.0 if self.weights is None else self.weights[self.first_copies()]
        return self.copy_counts().astype(float) * each

    @property
    def total_weight(self) -> float:
        return len(self.class_index) if self.weights is None else float(self.weights.sum())

    @property
    def heaviest_copy(self) -> float:
        if self.weights is None:
            return 1.0
        return float((self.weights if self.copies is None else self.weights / self.copies).max())

    def named(self, positions: Ints, counts: Ints | None = None) -> NamedRows:
        """`counts` are of the copies that are meant at each position; by default one."""
        indices, firsts, places = np.unique(
            self.row_indices[positions], return_index=True, return_inverse=True
        )
        totals = np.bincount(places, counts, len(indices)).astype(np.int64).tolist()
        has_weights = self.dataset.weighted_by is not None
        return NamedRows(
            indices.tolist(), self.ids_of(positions[firsts]), totals if has_weights else None
        )

    def indices_of(self, positions: Iterable[int]) -> list[int]:
        return [int(self.row_indices[position]) for position in positions]

    def ids_of(self, positions: Iterable[int]) -> list[str] | None:
        if self.row_ids is None:
            return None
        return [self.row_ids[int(position)] for position in positions]


def _grouped(table: Table, groups: list[Groups]) -> Table:
    counts = {each.column: int(np.count_nonzero(np.bincount(each.codes))) for each in groups}
    dataset = table.dataset.model_copy(update={"group_columns": [*counts], "group_counts": counts})
    return replace(table, dataset=dataset, groups=tuple(groups))


class Draw(NamedTuple):
    """One replication's rows."""

    train: Ints
    """Positions in the table, as are those that are `held` out."""
    held: Ints
    bad_rows: list[BadRows]
    """For each level."""


def class_counts(
    dataset: Dataset, class_index: NDArray[np.int32], copies: Ints | None = None
) -> list[ClassCount]:
    """None for a label that is a number."""
    counts = np.bincount(class_index, copies, len(dataset.classes)).astype(np.int64).tolist()
    return [
        ClassCount(value=value, count=counts[at]) for at, value in enumerate(dataset.class_values)
    ]


def held_out(dataset: Dataset, features: Floats, class_index: NDArray[np.int32]) -> Table:
    classes = class_counts(dataset, class_index)
    dataset = dataset.model_copy(update={"n_rows": len(class_index), "classes": classes})
    return Table(dataset, features, class_index, np.arange(len(class_index)), None)


def part_of(table: Table, positions: Ints) -> Table:
    part = held_out(table.dataset, table.features[positions], table.class_index[positions])
    weights = None if table.weights is None else table.weights[positions]
    part = replace(part, given_encoding=table.given_encoding, weights=weights)
    part = part.with_quantities(table.quantities(positions))
    return _grouped(part, [each.at(positions) for each in table.groups])


def under_own_indices(table: Table, positions: Ints) -> Table:
    """A part whose rows keep the indices that they have in the whole."""
    return replace(part_of(table, positions), row_indices=table.row_indices[positions])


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
