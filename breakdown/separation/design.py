"""A labelled table as distinct signed rows yᵢ(1, xᵢ), in the column space of its design."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.errors import MethodError
from breakdown.separation.exact import Integers, distinct_rows, exact_signs, independent_columns
from breakdown.separation.frame import Frame

_EXTREME = 1e120


@dataclass(frozen=True)
class Design:
    rows: Floats
    """Of full column rank. A direction classifies a row rightly if their product is positive."""
    weights: Ints
    """How often each row occurs."""
    places: Ints
    """Each table row's position in `rows`."""
    columns: Ints
    """The columns of (1, x) that were kept: the earliest that span the others."""

    @classmethod
    def of(cls, features: Floats, signs: Floats) -> "Design":
        signed = np.column_stack([signs, features * signs[:, None]])
        rows, places, weights = distinct_rows(signed)
        peaks = np.abs(rows).max(axis=0)
        if ((peaks > _EXTREME) | ((peaks > 0) & (peaks < 1 / _EXTREME))).any():
            raise MethodError(
                "extreme_values",
                "A feature's largest magnitude lies outside 1e-120 to 1e120, so its coefficient "
                "may not fit in a float. Change that column's units.",
            )
        columns = independent_columns(rows)
        if len(columns) < rows.shape[1]:
            rows = np.ascontiguousarray(rows[:, columns])
        return cls(rows, weights, places, columns)

    @property
    def rank(self) -> int:
        return len(self.columns)

    @property
    def signs(self) -> Floats:
        return self.rows[:, 0]

    @cached_property
    def frame(self) -> Frame:
        return Frame(self.rows)

    def removed_by(self, direction: Integers, strict: bool) -> Bools:
        """The rows on the wrong side, and if `strict` also those on the hyperplane."""
        return exact_signs(self.rows, direction) < int(strict)
