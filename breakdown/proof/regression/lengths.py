"""How long a change in the fit is, once it is weighted and summed within clusters.

The change is Σ vⱼ·Gⱼ over the bad rows, so its square is a sum over their pairs. That gives each
bad row a gain, so the rows that make it long must be the ones that move the coefficient.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from breakdown.arrays import Floats, Ints, row_blocks
from breakdown.model.kernels import squared_lengths
from breakdown.proof.regression.clusters import Clusters
from breakdown.proof.regression.hat import Couplings, Hat

_GROUPS_AS_COLUMNS, _MOST_PRODUCTS = 40, 1e10
_ENTRIES_AT_ONCE, _ENTRIES_KEPT = 1_000_000, 10_000_000


@dataclass(frozen=True)
class Length:
    """Its square is at most the constant and the bad rows' gains. It is never above `size`."""

    constant: float
    gains: Floats | float
    size: float
    extras: Floats | float = 0.0
    """Added for each small group and each count of its dropped rows, as in `Shifts`."""

    @classmethod
    def fixed(cls, size: float) -> "Length":
        return cls(size**2, 0.0, size)

    @classmethod
    def of(cls, gains: Floats, clusters: Clusters) -> "Length":
        return cls(0.0, gains, math.sqrt(clusters.worst(gains)))

    def _mixed(self, other: "Length", own: float, theirs: float, size: float) -> "Length":
        constant = own * self.constant + theirs * other.constant
        extras = own * self.extras + theirs * other.extras
        return Length(constant, own * self.gains + theirs * other.gains, size, extras)

    def __add__(self, other: "Length") -> "Length":
        if not (self.size and other.size):
            return self if self.size else other
        size = self.size + other.size
        return self._mixed(other, size / self.size, size / other.size, size)

    def mean_with(self, other: "Length") -> "Length":
        """The root of their product."""
        if not (self.size and other.size):
            return Length.fixed(0.0)
        ratio, size = other.size / self.size, math.sqrt(self.size * other.size)
        return self._mixed(other, ratio / 2, 0.5 / ratio, size)


def shortest(*lengths: Length) -> Length:
    return min(lengths, key=lambda length: length.size)


def pair_gains(couplings: Couplings, forces: Floats) -> Floats:
    """They add up to at least Σ vⱼvₗGⱼₗ over the pairs of bad rows. `forces` has the ends of v."""
    falls, rises = couplings.sums(couplings.heavy(np.abs(forces).max(axis=0)), *forces)
    others = np.where(forces > 0, rises.dropped, -falls.dropped)
    return np.max(forces * (couplings.leverages * forces + others), axis=0)


@dataclass(frozen=True, eq=False)
class Stretch:
    """From a whitened change in the fit to the clusters' sums of it, times some weights."""

    hat: Hat
    group_parts: Floats
    weights: Floats
    clusters: Clusters

    @cached_property
    def _groups(self) -> Ints:
        """Of the first factor, if they are few enough to have columns."""
        groups = np.unique(self.hat.projection.groups[self.group_parts > 0])
        return groups[: len(groups) * (len(groups) <= _GROUPS_AS_COLUMNS)]

    def columns(self, rows: Ints | slice) -> Floats:
        dummies = np.equal.outer(self.hat.projection.groups[rows], self._groups)
        return np.hstack([self.hat.basis(rows), dummies * self.group_parts[rows, None]])

    @property
    def width(self) -> int:
        return self.hat.projection.width + len(self._groups)

    @property
    def has_gram(self) -> bool:
        return len(self.weights) * self.width**2 <= _MOST_PRODUCTS

    @cached_property
    def gram(self) -> Floats:
        order = np.argsort(self.clusters.codes, kind="stable")
        starts = np.diff(self.clusters.codes[order], prepend=-1) != 0
        gram, unfinished = np.eye(self.width) * self.rounding, np.zeros(self.width)
        for block in row_blocks(len(order), _ENTRIES_AT_ONCE // (self.width + 1) + 1):
            terms = self.weights[order[block], None] * self.columns(order[block])
            firsts = np.flatnonzero(np.append(True, starts[block]))
            sums = np.add.reduceat(np.vstack([unfinished, terms]), firsts)
            gram, unfinished = gram + sums[:-1].T @ sums[:-1], sums[-1]
        return gram + np.outer(unfinished, unfinished)

    @cached_property
    def _plain(self) -> float:
        return float(self.clusters.lengths(self.weights).max())

    @property
    def rounding(self) -> float:
        return 10 * self.hat.projection.rounding * self._plain**2

    @cached_property
    def of_other_groups(self) -> float:
        """Like `most`, for the groups without columns."""
        if len(self._groups) or not self.group_parts.any():
            return 0.0
        sums = abs(self.clusters.by_group(self.weights * self.group_parts))
        return math.sqrt((sums @ sums.sum(axis=0)).max())

    @cached_property
    def most(self) -> float:
        """The longest that the sums can be, for a change of length 1."""
        if not self.has_gram:
            return self._plain
        peak = np.linalg.eigvalsh(self.gram).max(initial=0) + self.of_other_groups**2
        return min(self._plain, math.sqrt(peak))


@dataclass(frozen=True, eq=False)
class _Stretched(Couplings):
    """The products of the stretched columns of G. A dropped row leaves out its own entry."""

    stretch: Stretch
    left_out: Floats
    """Each row's squared weight, if it does."""

    def products_with(self, columns: Ints) -> Callable[[slice], Floats]:
        own, images, left_out = self._parts
        against, theirs = images[columns].T, own[columns].T
        return lambda rows: own[rows] @ against - left_out[rows, None] * (own[rows] @ theirs)

    @cached_property
    def _parts(self) -> tuple[Floats, Floats, Floats]:
        own = self.stretch.columns(slice(None))
        left_out = self.left_out * squared_lengths(own)
        return own, own @ self.stretch.gram - left_out[:, None] * own, left_out

    @cached_property
    def leverages(self) -> Floats:
        return np.maximum(np.einsum("ij,ij->i", *self._parts[:2]), 0)


@dataclass(frozen=True)
class Move:
    """A whitened change in the fit, at the rows that are present, before any group's shift."""

    clusters: Clusters
    group_parts: Floats
    forces: Floats
    """2 × rows: the ends of each bad row's v."""
    extra: float
    """At least the length of what other forces add."""
    reach: float
    """At least its length over all rows."""
    present: Floats
    dropped: Floats | None
    """At least its size at each row, and at each row that is dropped, if rows are."""

    def summed(self, weights: Floats, clusters: Clusters) -> Length:
        """Of the clusters' sums of it times these weights."""
        if not (self.reach and weights.any()):
            return Length.fixed(0.0)
        stretch = Stretch(clusters.hat, self.group_parts, weights, clusters)
        length = Length.fixed(self.reach * stretch.most)
        if stretch.has_gram and len(weights) * stretch.width <= _ENTRIES_KEPT:
            left_out = weights**2 * clusters.alone * (self.dropped is not None)
            couplings = _Stretched(clusters.hat, clusters.m, 0 * weights, stretch, left_out)
            others = stretch.most * self.extra + stretch.of_other_groups * self.reach
            by_pairs = Length.of(pair_gains(couplings, self.forces), clusters)
            length = shortest(by_pairs + Length.fixed(others), length)
        if self.dropped is not None:
            lost = np.abs(weights) * self.dropped * ~clusters.whole
            length += Length.of(clusters.squares(-lost, lost), clusters)
        by_rows = Length.fixed(float(np.linalg.norm(clusters.sums(np.abs(weights) * self.present))))
        return shortest(length, by_rows)

    def weighted(self, weights: Floats) -> Length:
        return self.summed(weights, self.clusters.apart)
