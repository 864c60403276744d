"""Which rows can go bad, and the most that m of them gain by it.

A value is that of one copy of its row. `copies` says how many of each row there are, and None is
one of each.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from breakdown.arrays import Bools, Floats, Ints

_CANCELLATION = 1e-11
"""Of each term of a group's sum, which may be far smaller than its terms."""


@dataclass(frozen=True)
class Suspects:
    """The rows that a contamination can change. Every checker sums its worst rows through this.

    A *unit* is what goes bad on its own: a copy of a row, or else a group. Users count units, and
    checkers count rows: m rows stand for any `units_within(m)` units, which hold no more than m.
    A checker that allows for more rows than those is still sound, and only looser.
    """

    row_copies: Ints
    folded: bool
    """Whether a row may have several copies."""
    trusted: Bools | None = None
    """Rows of which no copy can go bad."""
    groups: Ints | None = None
    """Of each row, if a group's suspect rows go bad together."""
    whole_groups: bool = True
    """Otherwise a bad group may leave any of its rows as they are."""

    @cached_property
    def counts(self) -> Ints:
        """How many copies of each row can go bad."""
        return self.row_copies if self.trusted is None else self.row_copies * ~self.trusted

    @cached_property
    def exposed(self) -> Bools:
        """The rows that can go bad."""
        return self.counts > 0

    @cached_property
    def _members(self) -> sparse.csr_array:
        """groups × rows: the suspect copies."""
        assert self.groups is not None
        rows = np.flatnonzero(self.counts)
        shape = int(self.groups.max()) + 1, len(self.groups)
        return sparse.csr_array((self.counts[rows], (self.groups[rows], rows)), shape)

    @cached_property
    def sizes(self) -> Ints:
        """How many copies each group has that can go bad. It may have none."""
        return self._members.sum(axis=1)

    def rows_of(self, groups: Ints) -> Ints:
        """Their suspect rows. All the `counts` of those go bad."""
        return np.sort(self._members[groups].indices).astype(np.int64)

    def by_group(self, values: Floats) -> Floats:
        """Each group's sum over its suspect copies, along the last axis."""
        sums = self._members @ values.reshape(-1, values.shape[-1]).T
        return sums.T.reshape(*values.shape[:-1], len(sums))

    @cached_property
    def _held(self) -> Ints:
        """By the largest group, the two largest, and so on, after a 0."""
        return np.append(0, np.cumsum(np.sort(self.sizes[self.sizes > 0])[::-1]))

    @property
    def n_units(self) -> int:
        """That can go bad."""
        return int(self.counts.sum()) if self.groups is None else len(self._held) - 1

    def most_rows(self, units: int) -> int:
        """That so many units hold, copies included."""
        if self.groups is not None:
            return int(self._held[min(units, self.n_units)])
        return units if self.trusted is None else min(units, self.n_units)

    def units_within(self, rows: int) -> int:
        """The most that never hold more than so many rows."""
        if self.groups is None:
            return rows
        return int(np.searchsorted(self._held, rows, "right")) - 1

    def rows_past(self, rows: int) -> int:
        """The fewest that stand for one unit more than these, if there is one."""
        return self.most_rows(self.units_within(rows) + 1)

    def units_holding(self, among: Bools) -> float:
        """How many must go bad to take all of these rows. Infinite if one of them is trusted."""
        if (self.counts < self.row_copies)[among].any():
            return math.inf
        if self.groups is None:
            return int(self.row_copies[among].sum())
        return len(np.unique(self.groups[among & self.exposed]))

    def worst_sum(self, gains: Floats, m: int) -> Floats:
        """The most that up to m bad copies gain together. The rows run along the last axis.

        One row's loss offsets another's gain in a whole group, so a gain must bound what its row
        does, and not only what it may do.
        """
        if self.groups is not None:
            least = (1 - _CANCELLATION) * gains if self.whole_groups else 0.0
            totals = self.by_group(np.maximum((1 + _CANCELLATION) * gains, least))
            return largest_sum(totals, self.units_within(m))
        if self.trusted is not None:
            gains = np.where(self.trusted, 0.0, gains)
        return largest_sum(gains, m, self.row_copies if self.folded else None)

    def least_left(self, values: Floats, m: int, among: Bools | bool = True) -> float:
        """The least that the copies of some rows add up to once m have gone. None is negative."""
        counts = self.counts * among
        safe = self.row_copies * among - counts
        of_safe = float(values[safe > 0] @ safe[safe > 0])
        if self.groups is not None:
            totals = np.sort(self.by_group(np.where(among, values, 0.0)))
            return of_safe + float(totals[: len(totals) - self.units_within(m)].sum())
        places, taken = largest(-values, max(int(counts.sum()) - m, 0), counts)
        return of_safe + float(values[places] @ taken)


def largest_sum(values: Floats, count: int, copies: Ints | None = None) -> Floats:
    """The most that up to `count` copies add up to, along the last axis."""
    if copies is None:
        if (first := values.shape[-1] - count) > 0:
            values = np.partition(values, first - 1)[..., first:]
        return np.maximum(values, 0).sum(axis=-1)
    gains = np.maximum(values, 0)
    order = np.argsort(-gains, axis=-1)
    taken = _first(np.take_along_axis(np.broadcast_to(copies, gains.shape), order, -1), count)
    return (np.where(taken > 0, np.take_along_axis(gains, order, -1), 0) * taken).sum(axis=-1)


def largest(values: Floats, count: int, copies: Ints) -> tuple[Ints, Ints]:
    """The places of the `count` best copies, the best first, and how many each place gives."""
    places = np.flatnonzero(copies)
    if 0 < count < len(places):
        places = places[np.argpartition(-values[places], count - 1)[:count]]
    places = places[np.argsort(-values[places], kind="stable")]
    taken = _first(copies[places], count)
    return places[taken > 0], taken[taken > 0]


def _first(copies: Ints, count: int) -> Ints:
    """How many of each are among the first `count`, along the last axis."""
    return np.minimum(np.maximum(count - (np.cumsum(copies, axis=-1) - copies), 0), copies)


def in_whole_rows(lost: float, weights: Floats) -> float:
    """A bound on the total of some of these weights, rounded down if they count rows."""
    weights = weights[weights > 0]
    if not (len(weights) and lost < math.inf):
        return lost
    units = weights / np.rint(weights / weights.min())
    if np.ptp(units) > 1e-12 * weights.min():
        return lost
    return float(units.max()) * math.floor(lost / units.min() + 1e-6)


def most_below(values: Floats, copies: Ints, total: float) -> int:
    """How many copies, taken in this order, add up to less than `total`. No value is negative."""
    sums = np.cumsum(values * copies)
    whole = int(np.searchsorted(sums, total))
    count = int(copies[:whole].sum())
    if whole == len(sums) or not (rest := total - (sums[whole - 1] if whole else 0)) > 0:
        return count
    return count + int(np.clip(math.ceil(rest / values[whole]) - 1, 0, copies[whole] - 1))
