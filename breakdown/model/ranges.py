"""The box between each column's least and greatest value."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from breakdown.arrays import Bools, Floats


class Ranges(NamedTuple):
    low: Floats
    high: Floats

    @classmethod
    def of(cls, rows: Any) -> "Ranges":
        """Of dense rows or sparse ones, whose absent entries count as 0."""
        ends = rows.min(axis=0), rows.max(axis=0)
        return cls(*(end.toarray() if issparse(end) else end for end in ends))

    @property
    def middle(self) -> Floats:
        return (self.low + self.high) / 2

    @property
    def half_widths(self) -> Floats:
        """With room for the rounding of the `middle`."""
        return (self.high - self.low) / 2 + 1e-15 * np.maximum(-self.low, self.high)

    def nearest(self, points: Floats) -> Floats:
        return np.clip(points, self.low, self.high)

    def farthest_from(self, point: Floats) -> float:
        """The distance to the farthest corner."""
        return float(np.linalg.norm(np.maximum(self.high - point, point - self.low)))

    def holds(self, points: Any) -> Bools:
        """For each of some dense or sparse points."""
        if not issparse(points):
            return ((self.low <= points) & (points <= self.high)).all(axis=-1)
        (rows, columns), values = (entries := points.tocoo()).coords, entries.data
        strays = (values < self.low[columns]) | (values > self.high[columns])
        never_zero = (self.low > 0) | (self.high < 0)
        filled = np.bincount(rows, never_zero[columns], points.shape[0]) == never_zero.sum()
        return filled & (np.bincount(rows, strays, points.shape[0]) == 0)
