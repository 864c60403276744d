"""A dataset as the tasks see it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from breakdown.api_schemas.datasets import Cell, Dataset
from breakdown.arrays import Floats, Ints
from breakdown.data.encoding import Encoding
from breakdown.data.one_row import encode_row
from breakdown.model.levels import Levels


class NamedRows(NamedTuple):
    """In the order of the upload."""

    indices: list[int]
    ids: list[str] | None
    counts: list[int] | None
    """Of each row's copies; None if the table has neither weights nor counts."""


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

    @property
    def encoding(self) -> Encoding:
        return self.given_encoding or Encoding.of_numbers(self.dataset.feature_names)

    @cached_property
    def levels(self) -> Levels | None:
        if not isinstance(self.features, np.ndarray):
            return None
        categories, end = [], 0
        for column in self.encoding.columns:
            features = range(end, end := end + len(column.feature_names()))
            categories += [features] * (column.type == "category")
        return Levels.of(self.features, categories)

    def encode_row(self, row: Mapping[str, Cell]) -> Floats:
        """The features of a row given as uploaded, in the table's units. Raises a 422."""
        return encode_row(self.encoding, row)

    def with_entries_counted(self) -> "Table":
        """Once its rows are final."""
        count = None if isinstance(self.features, np.ndarray) else int(self.features.nnz)
        return replace(self, dataset=self.dataset.model_copy(update={"stored_entries": count}))

    def signs(self) -> NDArray[np.float64]:
        """+1 for the positive class and −1 for the rest."""
        values = [entry.value for entry in self.dataset.classes]
        return np.where(self.class_index == values.index(self.dataset.positive or ""), 1.0, -1.0)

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
