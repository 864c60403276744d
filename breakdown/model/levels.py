"""The columns in which a real row has one of only two values: categories' indicators, and 0/1."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from breakdown.arrays import Bools, Floats, Ints

_FIRST_LOOK = 50
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Levels:
    """At most one column of a group is `high`. A column that stands alone is a group of one."""

    columns: Ints
    low: Floats
    high: Floats
    starts: Ints
    """Each group's first place in `columns`."""
    complete: Bools
    """For each group, whether one of its columns must be high."""

    @classmethod
    def of(cls, rows: Floats, categories: Sequence[range] = ()) -> "Levels | None":
        """`categories` are the columns of each that is known. Others show in the rows."""
        known = {column for category in categories for column in category}
        columns = np.union1d(_two_valued(rows), [*known]).astype(int)
        if not len(columns):
            return None
        values, given = rows[:, columns], np.isin(columns, [*known])
        low, high = np.where(given, 0, values.min(axis=0)), np.where(given, 1, values.max(axis=0))
        is_high, sizes = values == high, {category.start: len(category) for category in categories}
        starts, complete, place = [], [], 0
        while place < len(columns):
            spanned = 0 if given[place] else _one_hot_run(is_high, given, place)
            starts.append(place)
            complete.append(spanned > 0)
            place += spanned or sizes.get(columns[place], 1)
        return cls(columns, low, high, np.array(starts), np.array(complete))

    def scaled(self, center: Floats, scale: Floats) -> "Levels":
        center, scale = center[self.columns], scale[self.columns]
        return replace(self, low=(self.low - center) / scale, high=(self.high - center) / scale)

    @property
    def _groups(self) -> Ints:
        return np.repeat(np.arange(len(self.starts)), np.diff([*self.starts, len(self.columns)]))

    def nearest(self, points: Floats) -> Floats:
        """The nearest that could be rows."""
        gains = (self.high - self.low) * (2 * points[:, self.columns] - self.low - self.high)
        best, places = np.maximum.reduceat(gains, self.starts, axis=1), np.arange(len(self.columns))
        winners = np.where(gains == best[:, self._groups], places, -1)
        chosen = np.maximum.reduceat(winners, self.starts, axis=1)
        chosen[(best <= 0) & ~self.complete] = -1
        points = points.copy()
        points[:, self.columns] = np.where(chosen[:, self._groups] == places, self.high, self.low)
        return points

    def strays(self, points: Floats) -> Ints:
        """The columns in which some point could not be a row."""
        apart = np.abs(points - self.nearest(points))[:, self.columns]
        return self.columns[(apart > _ROUNDING * (self.high - self.low)).any(axis=0)]

    def exact(self, point: Floats) -> Floats:
        """Without the rounding that scaling leaves, if the point could be a row."""
        return point if len(self.strays(point[None])) else self.nearest(point[None])[0]


def _two_valued(rows: Floats) -> Ints:
    columns = np.arange(rows.shape[1])
    for part in (rows[:_FIRST_LOOK], rows):
        values = part[:, columns]
        low, high = values.min(axis=0), values.max(axis=0)
        few = ((values == low) | (values == high)).all(axis=0)
        columns, varies = columns[few], (low < high)[few]
    return columns[varies]


def _one_hot_run(is_high: Bools, given: Bools, first: int) -> int:
    """How many columns from `first` on have exactly one high in every row; else 0."""
    seen = is_high[:, first]
    for place in range(first + 1, len(given)):
        if given[place] or (seen & is_high[:, place]).any():
            break
        if (seen := seen | is_high[:, place]).all():
            return place + 1 - first
    return 0
