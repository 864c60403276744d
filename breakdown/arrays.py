"""Array types and blocks of rows."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def row_blocks(n_rows: int, size: int = 20_000) -> list[slice]:
    """For work on a long table that must not copy all of it."""
    return [slice(first, first + size) for first in range(0, n_rows, size)]
