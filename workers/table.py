"""A dataset as the tasks see it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from api_schemas.datasets import Dataset


@dataclass(frozen=True)
class Table:
    dataset: Dataset
    features: NDArray[np.float64]
    """Kept rows by encoded features, C-ordered, in the table's units. May be read-only."""
    class_index: NDArray[np.int32]
    """Each kept row's position in `dataset.classes`."""
    row_indices: NDArray[np.int64]
    """Each kept row's position among the uploaded data rows, dropped ones included."""
    row_ids: Sequence[str] | None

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

    def indices_of(self, positions: Iterable[int]) -> list[int]:
        return [int(self.row_indices[position]) for position in positions]

    def ids_of(self, positions: Iterable[int]) -> list[str] | None:
        if self.row_ids is None:
            return None
        return [self.row_ids[int(position)] for position in positions]
