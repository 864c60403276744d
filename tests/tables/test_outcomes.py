"""A label that is a number, and a regression's offsets, exposures and trials."""

import numpy as np

from breakdown.data.quantities import regression_table


def test_arrays_with_counts_are_repeated_however_many():
    counts = np.array([20_000.0, 0, 3])
    table = regression_table(
        [[1], [2], [4]], [5, np.nan, 7], offsets=[1, 2, 3], weights=counts, are_counts=True
    )
    assert not table.dataset.folded
    assert table.outcomes.tolist() == [5] * 20_000 + [7] * 3
    assert table.offsets.tolist() == [1] * 20_000 + [3] * 3
    assert table.dataset.quantity_columns == {"outcomes": "y", "offsets": "offset"}
