"""One input's sorted values, and what bad rows can do to its means and order statistics."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.proof.worst_rows import largest_sum

Bounds = tuple[float, float]


class Threat(NamedTuple):
    """If rows are both removed and added, each new one takes an old one's place and its share."""

    removed: int
    added: int
    removed_mass: float
    """The most that the removed rows' shares add up to."""
    bottom: float
    top: float
    """New values lie between these. With no new rows, the interval is empty."""

    @property
    def swing(self) -> float:
        """The most by which one group of rows can gain on another, in mass."""
        return self.removed_mass * (2 if self.added else 1) if self.removed else self.added

    def mirrored(self) -> "Threat":
        return self._replace(bottom=-self.top, top=-self.bottom)


@dataclass(frozen=True)
class Column:
    values: Floats
    """In rising order."""
    counts: Ints
    """Of each value's rows, copies included."""
    masses: Floats
    """What those rows' shares add up to."""
    heaviest: Floats
    """At least the largest of those shares."""

    @classmethod
    def of(cls, values: Floats, counts: Ints, masses: Floats, heaviest: Floats) -> "Column":
        """From entries in any order. Equal ones are merged."""
        order = np.flatnonzero(counts)
        order = order[np.argsort(values[order])]
        values = values[order]
        starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
        counts, masses = (np.add.reduceat(each[order], starts) for each in (counts, masses))
        return cls(values[starts], counts, masses, np.maximum.reduceat(heaviest[order], starts))

    def with_values(self, values: Floats) -> "Column":
        return Column.of(values, self.counts, self.masses, self.heaviest)

    def unweighted(self) -> "Column":
        return replace(self, masses=self.counts.astype(float), heaviest=np.ones(len(self.counts)))

    def mirrored(self) -> "Column":
        return Column(-self.values[::-1], self.counts[::-1], self.masses[::-1], self.heaviest[::-1])

    @cached_property
    def ranks(self) -> Ints:
        """How many rows have each value or a lower one."""
        return np.cumsum(self.counts)

    @cached_property
    def edges(self) -> Floats:
        """The mass below each value, and then all of it."""
        return np.append(0, np.cumsum(self.masses))

    @property
    def size(self) -> int:
        return int(self.ranks[-1])

    @property
    def mass(self) -> float:
        return float(self.edges[-1])

    def mean_of(self, values: Floats) -> float:
        return float(self.masses @ values) / self.mass

    def most_removed(self, gains: Floats, threat: Threat) -> float:
        """The most that the removed rows' shares times their gains add up to."""
        return float(largest_sum(self.heaviest * gains, threat.removed, self.counts))

    def highest_mean(self, values: Floats, new: float, threat: Threat) -> float:
        """Of a function that takes these values, and is at most `new` on a new row."""
        mean = self.mean_of(values)
        if threat.removed and threat.added:
            rise = self.most_removed(new - values, threat) / self.mass
        elif threat.added:
            rise = max(new - mean, 0) * threat.added / (self.mass + threat.added)
        else:
            left = self.mass - threat.removed_mass
            rise = self.most_removed(mean - values, threat) / left if left > 0 else math.inf
        return min(mean + rise, max(float(values.max()), new))

    def mean_range(self, threat: Threat) -> Bounds:
        low = -self.highest_mean(-self.values, -threat.bottom, threat)
        return low, self.highest_mean(self.values, threat.top, threat)

    def at_ranks(self, ranks: Ints, threat: Threat) -> Floats:
        """Counted from 0. Past either end is the farthest that any row can be."""
        ends = min(self.values[0], threat.bottom), max(self.values[-1], threat.top)
        found = self.values.take(np.searchsorted(self.ranks, ranks, "right"), mode="clip")
        return np.where(ranks < 0, ends[0], np.where(ranks < self.size, found, ends[1]))

    def highest_quantile(self, level: float, threat: Threat) -> float:
        """As numpy interpolates it. At worst the lowest rows go, and the new ones are on top."""
        place = level * (self.size - threat.removed + threat.added - 1) + threat.removed
        below, above = self.at_ranks(np.array([math.floor(place), math.ceil(place)]), threat)
        if below == above or math.isinf(below):
            return float(below)
        return float(below + (above - below) * (place % 1))

    def lowest_quantile(self, level: float, threat: Threat) -> float:
        return -self.mirrored().highest_quantile(1 - level, threat.mirrored())

    def lowest_median(self, threat: Threat, slack: float) -> float:
        """Of the weighted lower median. Rounding may miscount `slack` of the mass."""
        half = (self.mass - threat.swing) / 2 - slack
        if half <= 0:
            return min(float(self.values[0]), threat.bottom)
        return float(self.values[np.searchsorted(self.edges, half) - 1])
