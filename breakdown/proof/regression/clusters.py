"""Bounds on the clusters' sums of some figure of each row, as bad units take rows from them.

Without clusters each row is its own. A *cell* is the part of a cluster that lies in one unit.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from breakdown.arrays import Bools, Floats, Ints
from breakdown.proof.regression.hat import Hat
from breakdown.proof.worst_rows import largest_sum


@dataclass(frozen=True, eq=False)
class Clusters:
    hat: Hat
    m: int
    codes: Ints

    @cached_property
    def apart(self) -> "Clusters":
        """With each row on its own."""
        return Clusters(self.hat, self.m, np.arange(len(self.codes)))

    def worst(self, gains: Floats) -> float:
        return float(largest_sum(self.hat.by_unit(gains), self.m))

    def sums(self, values: Floats) -> Floats:
        return np.bincount(self.codes, values).astype(float)

    def lengths(self, values: Floats) -> Floats:
        """For each row, that of its cluster's values."""
        return np.sqrt(self.sums(values**2))[self.codes]

    @cached_property
    def _cells(self) -> tuple[Ints, Ints]:
        """Each cell's first row, and each row's cell."""
        keys = self.codes * (len(self.codes) + 1) + self.hat.units + 1
        _, firsts, cells = np.unique(keys, return_index=True, return_inverse=True)
        return firsts, cells

    @cached_property
    def whole(self) -> Bools:
        """The rows whose cluster is one cell."""
        return np.bincount(self.codes[self._cells[0]])[self.codes] == 1

    @cached_property
    def alone(self) -> Bools:
        """The rows that are a cluster by themselves."""
        return np.bincount(self.codes)[self.codes] == 1

    def squares(self, low: Floats, high: Floats) -> Floats:
        """Gains that add up, over any bad units, to at least the squares of their clusters' sums.

        The product of two cells is charged to the smaller, as if the larger had gone bad too.
        """
        (firsts, cells), gains = self._cells, np.zeros((2, len(low)))
        clusters = self.codes[firsts]
        for side, values in enumerate((-low, high)):
            sizes = np.maximum(np.bincount(cells, values * (self.hat.units >= 0)), 0)
            order = np.lexsort((-sizes, clusters))
            running, starts = np.append(0, np.cumsum(sizes[order])), clusters[order]
            starts = np.searchsorted(starts, starts)
            ends = np.minimum(np.arange(len(order)), starts + self.m - 1)
            larger = running[ends] - running[starts]
            gains[side, firsts[order]] = sizes[order] * (sizes[order] + 2 * larger)
        return gains.max(axis=0)

    def by_group(self, values: Floats) -> sparse.csr_array:
        """The first factor's groups × clusters: the sums."""
        return sparse.csr_array((values, (self.hat.projection.groups, self.codes)))

    def most_emptied(self, codes: Ints) -> int:
        """Of these levels. Each unit is credited with its share of every level that it is in."""
        base = len(codes) + 1
        levels, units = np.divmod(np.unique(codes * base + self.hat.units + 1), base)
        sizes = np.bincount(levels)
        can_go = (sizes <= self.m) & (np.bincount(levels, units == 0) == 0)
        credits = np.bincount(units, can_go[levels] / sizes[levels]).astype(float)
        return math.floor(largest_sum(credits, self.m) + 1e-6)
