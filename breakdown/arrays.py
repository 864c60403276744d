"""Array types and blocks of rows."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def row_blocks(n_rows: int, size: int = 20_000) -> list[slice]:
    """For work on a long table that must not copy all of it."""
    return [slice(first, first + size) for first in range(0, n_rows, size)]


def quotients(values: Floats | float, divisors: Floats, least: float = 0.0) -> Floats:
    """0 wherever the divisor is not above `least`, as for a row that is out of a fit."""
    zeros = np.zeros(np.broadcast(values, divisors).shape)
    return np.divide(values, divisors, out=zeros, where=divisors > least)


def compiled_form(values: Floats) -> Floats:
    """Contiguous and writable, so that each kernel is compiled for one type only."""
    ready = values.flags.carray and values.dtype == np.float64
    return values if ready else np.array(values, float, order="C")
