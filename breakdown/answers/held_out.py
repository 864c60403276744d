"""A table of one replication's test rows."""

import numpy as np
from numpy.typing import NDArray

from api_schemas.datasets import ClassCount, Dataset
from breakdown.answers.table import Table
from breakdown.arrays import Floats


def held_out(dataset: Dataset, features: Floats, class_index: NDArray[np.int32]) -> Table:
    counts = np.bincount(class_index, minlength=len(dataset.classes)).tolist()
    classes = [
        ClassCount(value=entry.value, count=count)
        for entry, count in zip(dataset.classes, counts, strict=True)
    ]
    dataset = dataset.model_copy(update={"n_rows": len(class_index), "classes": classes})
    return Table(dataset, features, class_index, np.arange(len(class_index)), None)
