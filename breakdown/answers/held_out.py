"""A table of some of one replication's rows."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from api_schemas.datasets import ClassCount, Dataset
from breakdown.answers.table import Table
from breakdown.arrays import Floats, Ints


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
