"""Small groups of fixed effects, whose means shift far as their rows go, and which may be emptied.

Every array has an entry for each group and each count s of its dropped rows, from 1 to its size.
"""

import math

import numpy as np

from breakdown.arrays import Bools, Floats, Ints, row_blocks
from breakdown.proof.regression.hat import Hat

_SUMMING = 1e-14
_BISECTIONS = 40
_LARGEST_GRAM, _ENTRIES_AT_ONCE = 100, 1_000_000


def _longest_sums(vectors: Floats) -> Floats:
    """groups × s: how long the sum of s of a group's vectors can be, if they all sum to 0."""
    size, products = vectors.shape[1], vectors @ vectors.transpose(0, 2, 1)
    squares = products.diagonal(0, 1, 2).copy()
    products[:, np.arange(size), np.arange(size)] = -np.inf
    others = np.cumsum(-np.sort(-products, axis=2)[..., :-1], axis=2)
    # Each vector's product with the sum is at most that with itself and its s − 1 nearest.
    each = squares[..., None] + np.pad(others, ((0, 0), (0, 0), (1, 0)))
    most = np.cumsum(-np.sort(-each, axis=1), axis=1).diagonal(0, 1, 2)[:, :-1]
    return np.pad(np.sqrt(np.maximum(np.minimum(most, most[:, ::-1]), 0)), ((0, 0), (0, 1)))


def _of_groups(hat: Hat, rows: Ints) -> Floats:
    """The `_longest_sums` of root·basis. `rows` is groups × their size."""
    (count, size), width, parts = rows.shape, hat.projection.width, list[Floats]()
    for block in row_blocks(count, _ENTRIES_AT_ONCE // (size * (size + width)) + 1):
        some = rows[block]
        moments = hat.projection.roots[some.ravel(), None] * hat.basis(some.ravel())
        parts.append(_longest_sums(moments.reshape(*some.shape, width)))
    return np.concatenate(parts)


class Shifts:
    def __init__(self, hat: Hat, members: Bools) -> None:
        """`members` are the rows of those groups."""
        groups, roots = hat.projection.groups, hat.projection.roots
        self.members, self._roots = members, roots
        own = np.unique(groups[members], return_inverse=True)[1]
        self._rows, sizes = (
            np.flatnonzero(members)[np.argsort(own, kind="stable")],
            np.bincount(own),
        )
        self._starts = np.cumsum(sizes) - sizes
        self._firsts, self._sizes = np.repeat(self._starts, sizes), np.repeat(sizes, sizes)
        self.counts = np.arange(len(own)) - self._firsts + 1
        self._ordered = np.repeat(np.arange(len(sizes)), sizes)
        self._by_size = [self._starts[sizes == s, None] + np.arange(s) for s in np.unique(sizes)]
        self._least_kept = np.maximum(-self.most_kept(-(roots**2)), 0)
        moments = roots * np.sqrt(hat.projection.basis_leverages)
        self.basis_sums = np.minimum(self.most_dropped(moments), self.most_kept(moments))
        """At least ‖Σ root·basis‖ over the dropped rows. Over the whole group that sum is 0."""
        for places in self._by_size if hat.stored_basis is not None else ():
            if not 3 < (size := places.shape[1]) <= _LARGEST_GRAM:
                continue
            if size not in hat.longest_sums:
                hat.longest_sums[size] = _of_groups(hat, self._rows[places])
            plain = self.basis_sums[places]
            longest = hat.longest_sums[size] + math.sqrt(hat.projection.rounding) * plain
            self.basis_sums[places] = np.minimum(plain, longest)

    def falling(self, values: Floats) -> Floats:
        own = values[self._rows]
        for places in self._by_size:
            own[places] = np.sort(own[places])[:, ::-1]
        return own

    def _running(self, values: Floats) -> Floats:
        """The sums of the largest 0, 1, 2, … run on from each group to the next."""
        return np.append(0, np.cumsum(self.falling(values)))

    def _most(self, values: Floats, counts: Ints) -> Floats:
        sums = self._running(values)
        rounding = _SUMMING * self._sizes * np.abs(sums).max() * (counts > 0)
        return sums[self._firsts + counts] - sums[self._firsts] + rounding

    def most_dropped(self, values: Floats) -> Floats:
        return self._most(values, self.counts)

    def most_kept(self, values: Floats) -> Floats:
        return self._most(values, self._sizes - self.counts)

    def sums(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """The ends of Σ root·v over the dropped rows, where that sum over a whole group is 0."""
        low, high = self._roots * low, self._roots * high
        most = np.minimum(self.most_dropped(high), self.most_kept(-low))
        return -np.minimum(self.most_dropped(-low), self.most_kept(high)), most

    def shifts(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """The ends of the change in a group's effect: less the kept rows' mean of v / root."""
        least, most = self.sums(low, high)
        roots, left = np.where(self.members, self._roots, 1), self.counts < self._sizes

        def highest(total: Floats, each: Floats) -> Floats:
            by_sum = np.maximum(total, 0) / (self._least_kept + 1e-300 * (1 + np.abs(total)))
            return (
                np.minimum(by_sum, np.maximum(self.falling(each / roots)[self._firsts], 0)) * left
            )

        return -highest(-least, high), highest(most, -low)

    def worst(self, gains: Floats, extras: Floats, m: int) -> float:
        """The most that m rows gain together, each group adding its extra for its count.

        A price on each row parts the groups.
        """
        others = np.sort(gains[~self.members])[-m:]
        if not len(extras):
            return float(np.maximum(others, 0).sum())
        totals = np.where(self.counts <= m, self.most_dropped(gains) + extras, -np.inf)

        def at(price: float) -> tuple[float, int]:
            profits = totals - price * self.counts
            best = np.maximum(np.maximum.reduceat(profits, self._starts), 0)
            taken = self.counts[profits == best[self._ordered]].sum() + np.sum(others > price)
            return float(m * price + best.sum() + np.maximum(others - price, 0).sum()), int(taken)

        low = 0.0
        high = max((totals / self.counts).max(initial=0), others.max(initial=0))
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            low, high = (middle, high) if at(middle)[1] > m else (low, middle)
        return min(at(low)[0], at(high)[0])
