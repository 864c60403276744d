"""Which rows can go bad, and the most that m of them gain by it.

A value is that of one copy of its row. `copies` says how many of each row there are, and None is
one of each.
"""

import math
from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Suspects:
    """The rows that a contamination can change. Every checker sums its worst rows through this.

    A checker that allows for more rows than these is still sound, and only looser.
    """

    row_copies: Ints
    folded: bool
    """Whether a row may have several copies."""
    trusted: Bools | None = None
    """Rows of which no copy can go bad."""
    groups: Ints | None = None
    """Of each row, if a group's suspect rows go bad together."""

    @property
    def counts(self) -> Ints:
        """How many copies of each row can go bad."""
        return self.row_copies if self.trusted is None else self.row_copies * ~self.trusted

    def worst_sum(self, gains: Floats, m: int) -> Floats:
        """The most that up to m bad copies gain together. The rows run along the last axis."""
        if self.trusted is not None:
            gains = np.where(self.trusted, 0.0, gains)
        return largest_sum(gains, m, self.row_copies if self.folded else None)

    def least_left(self, values: Floats, m: int, among: Bools | bool = True) -> float:
        """The least that the copies of some rows add up to once m have gone. None is negative."""
        exposed = self.counts * among
        places, taken = largest(-values, max(int(exposed.sum()) - m, 0), exposed)
        safe = self.row_copies * among - exposed
        return float(values[places] @ taken + values[safe > 0] @ safe[safe > 0])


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
    return np.clip(count - (np.cumsum(copies, axis=-1) - copies), 0, copies)


def most_below(values: Floats, copies: Ints, total: float) -> int:
    """How many copies, taken in this order, add up to less than `total`. No value is negative."""
    sums = np.cumsum(values * copies)
    whole = int(np.searchsorted(sums, total))
    count = int(copies[:whole].sum())
    if whole == len(sums) or not (rest := total - (sums[whole - 1] if whole else 0)) > 0:
        return count
    return count + int(np.clip(math.ceil(rest / values[whole]) - 1, 0, copies[whole] - 1))
