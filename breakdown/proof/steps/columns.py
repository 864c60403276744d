"""Some inputs' sorted values, and what bad rows can do to their means and order statistics.

Every array has a row for each input. One number for each input is an array of width 1.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.proof.worst_rows import largest_sum

Bounds = tuple[Floats, Floats]


def total(values: Any) -> Any:
    return values.sum(axis=1, keepdims=True)


def highest(values: Floats, among: Bools | bool = True) -> Floats:
    return values.max(axis=1, keepdims=True, where=among, initial=-np.inf)


def lowest(values: Floats, among: Bools | bool = True) -> Floats:
    return values.min(axis=1, keepdims=True, where=among, initial=np.inf)


def taken(values: Any, places: Ints) -> Any:
    """A place past either end is that end."""
    return np.take_along_axis(values, np.clip(places, 0, values.shape[1] - 1), axis=1)


def places_in(rising: Any, wanted: Any, side: Literal["left", "right"] = "left") -> Ints:
    """`np.searchsorted` in each row, since complex numbers sort by their real parts first."""
    rows = np.arange(len(rising))[:, None]

    def keyed(values: Any) -> Any:
        keys = np.empty((len(rising), values.shape[-1]), complex)
        keys.real, keys.imag = rows, values
        return keys

    return np.searchsorted(keyed(rising).ravel(), keyed(wanted), side) - rows * rising.shape[1]


class Threat(NamedTuple):
    """If rows are both removed and added, each new one takes an old one's place and its share."""

    removed: int
    added: int
    removed_mass: float
    """The most that the removed rows' shares add up to."""
    bottom: Any = np.inf
    top: Any = -np.inf
    """New values lie between these. With no new rows, the interval is empty."""

    @property
    def swing(self) -> float:
        """The most by which one group of rows can gain on another, in mass."""
        return self.removed_mass * (2 if self.added else 1) if self.removed else self.added

    def mirrored(self) -> "Threat":
        return self._replace(bottom=-self.top, top=-self.bottom)


@dataclass(frozen=True)
class Columns:
    values: Floats
    """In rising order. An input with fewer than the others repeats its last, with a count of 0."""
    counts: Ints
    """Of each value's rows, copies included."""
    masses: Floats
    """What those rows' shares add up to."""
    heaviest: Floats
    """At least the largest of those shares that can go bad."""

    @classmethod
    def of(cls, values: Floats, counts: Ints, masses: Floats, heaviest: Floats) -> "Columns":
        """From entries in any order. Equal ones are merged, and those with no rows left out."""
        there = np.broadcast_to(counts > 0, values.shape)
        last = highest(values, there)
        order = np.argsort(values := np.where(there, values, last), axis=1)
        values = taken(values, order)
        is_first = np.pad(values[:, 1:] != values[:, :-1], ((0, 0), (1, 0)), constant_values=1)
        starts, sizes = np.flatnonzero(is_first), total(is_first)
        used = np.arange(sizes.max()) < sizes

        def merged(each: Any, merge: Any = np.add) -> Any:
            found = np.zeros(used.shape, each.dtype)
            found[used] = merge.reduceat(taken(each * there, order).ravel(), starts)
            return found

        distinct = np.repeat(last, used.shape[1], axis=1)
        distinct[used] = values[is_first]
        return cls(distinct, merged(counts), merged(masses), merged(heaviest, np.maximum))

    def with_values(self, values: Floats) -> "Columns":
        return Columns.of(values, self.counts, self.masses, self.heaviest)

    def unweighted(self) -> "Columns":
        return replace(self, masses=self.counts.astype(float), heaviest=np.sign(self.heaviest))

    def mirrored(self) -> "Columns":
        each: tuple[Any, ...] = -self.values, self.counts, self.masses, self.heaviest
        return Columns(*(one[:, ::-1] for one in each))

    @cached_property
    def ranks(self) -> Ints:
        """How many rows have each value or a lower one."""
        return np.cumsum(self.counts, axis=1)

    @cached_property
    def edges(self) -> Floats:
        """The mass below each value, and then all of it."""
        return np.pad(np.cumsum(self.masses, axis=1), ((0, 0), (1, 0)))

    @cached_property
    def gaps(self) -> Floats:
        """Below each value, and then above the last. They are infinite where there is no other."""
        inner = np.where(self.counts[:, 1:] > 0, np.diff(self.values), np.inf)
        return np.pad(inner, ((0, 0), (1, 1)), constant_values=np.inf)

    @property
    def size(self) -> Ints:
        return self.ranks[:, -1:]

    @property
    def mass(self) -> Floats:
        return self.edges[:, -1:]

    def span(self, threat: Threat) -> Bounds:
        """Of every row, clean or new."""
        first, last = self.values[:, :1], self.values[:, -1:]
        return np.minimum(first, threat.bottom), np.maximum(last, threat.top)

    def mean_of(self, values: Floats) -> Floats:
        return total(self.masses * values) / self.mass

    def most_removed(self, gains: Floats, threat: Threat) -> Floats:
        """The most that the removed rows' shares times their gains add up to."""
        counts = self.counts * (self.heaviest > 0)
        gains = np.where(counts > 0, self.heaviest * gains, 0)
        if threat.removed < gains.shape[1]:
            best = np.argpartition(-gains, threat.removed, axis=1)[:, : threat.removed]
            gains, counts = taken(gains, best), taken(counts, best)
        return largest_sum(gains, threat.removed, counts)[:, None]

    def highest_mean(self, values: Floats, new: Any, threat: Threat) -> Floats:
        """Of a function that takes these values, and is at most `new` on a new row."""
        mean = self.mean_of(values)
        if threat.removed and threat.added:
            rise = self.most_removed(new - values, threat) / self.mass
        elif threat.added:
            rise = np.maximum(new - mean, 0) * threat.added / (self.mass + threat.added)
        else:
            left = self.mass - threat.removed_mass
            rise = np.where(left > 0, self.most_removed(mean - values, threat) / left, np.inf)
        return np.minimum(mean + rise, np.maximum(highest(values), new))

    def mean_range(self, threat: Threat) -> Bounds:
        low = -self.highest_mean(-self.values, -threat.bottom, threat)
        return low, self.highest_mean(self.values, threat.top, threat)

    def at_ranks(self, ranks: Any, threat: Threat) -> Floats:
        """Counted from 0. Past either end is the farthest that any row can be."""
        bottom, top = self.span(threat)
        found = taken(self.values, places_in(self.ranks, ranks, "right"))
        return np.where(ranks < 0, bottom, np.where(ranks < self.size, found, top))

    def highest_quantile(self, level: float, threat: Threat) -> Floats:
        """As numpy interpolates it. At worst the lowest rows go, and the new ones are on top."""
        place = level * (self.size - threat.removed + threat.added - 1) + threat.removed
        ranks = np.hstack([np.floor(place), np.ceil(place)])
        below, above = np.hsplit(self.at_ranks(ranks, threat), 2)
        return np.where(below == above, below, below + (above - below) * (place % 1))

    def quantile_range(self, level: float, threat: Threat) -> Bounds:
        low = -self.mirrored().highest_quantile(1 - level, threat.mirrored())
        return low, self.highest_quantile(level, threat)

    def lowest_median(self, threat: Threat, slack: Floats) -> Floats:
        """Of the weighted lower median. Rounding may miscount `slack` of the mass."""
        half = (self.mass - threat.swing) / 2 - slack
        found = taken(self.values, places_in(self.edges, half) - 1)
        return np.where(half > 0, found, self.span(threat)[0])
