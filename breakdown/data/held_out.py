"""Tables of some of one replication's rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from breakdown.api_schemas.datasets import ClassCount, Dataset
from breakdown.api_schemas.witnesses import BadRows
from breakdown.arrays import Floats, Ints
from breakdown.data.table import Table


class Draw(NamedTuple):
    """One replication's rows."""

    train: Ints
    """Positions in the table, as are those that are `held` out."""
    held: Ints
    bad_rows: list[BadRows]
    """For each level."""


def held_out(dataset: Dataset, features: Floats, class_index: NDArray[np.int32]) -> Table:
    counts = np.bincount(class_index, minlength=len(dataset.classes)).tolist()
    classes = [
        ClassCount(value=entry.value, count=count)
        for entry, count in zip(dataset.classes, counts, strict=True)
    ]
    dataset = dataset.model_copy(update={"n_rows": len(class_index), "classes": classes})
    return Table(dataset, features, class_index, np.arange(len(class_index)), None)


def part_of(table: Table, positions: Ints) -> Table:
    part = held_out(table.dataset, table.features[positions], table.class_index[positions])
    weights = None if table.weights is None else table.weights[positions]
    return replace(part, given_encoding=table.given_encoding, weights=weights)


def under_own_indices(table: Table, positions: Ints) -> Table:
    """A part whose rows keep the indices that they have in the whole."""
    return replace(part_of(table, positions), row_indices=table.row_indices[positions])
