"""How many flipped or dropped rows surely leave a choice of the best columns as it is.

`f_classif` and `chi2` both rank the columns by B/T. B is the sum of squares between the classes,
and T is the whole sum of squares for the first and the column's sum for the second. docs/proofs.md
has the argument, under "A selection that cannot change".
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.sparse_rows import as_array

_CELLS_AT_ONCE = 2_000_000


def most_rows(holds: Callable[[int], bool], limit: int) -> int:
    """Up to the limit, by bisection. It is 0, or a number at which `holds` was seen to be true."""
    return bisect_left(range(1, limit + 1), True, key=lambda rows: not holds(rows))


@dataclass(frozen=True)
class Selection:
    rows: Any
    """Dense or by sparse columns, in the precision that the scores were computed in."""
    labels: Ints
    kept: Bools
    scores: Floats
    by_variance: bool
    """True of `f_classif`."""
    flips: bool
    """Else rows are dropped."""

    def harmless_rows(self) -> int:
        return most_rows(self._stays, int(np.bincount(self.labels).min()) - 1)

    def _stays(self, m: int) -> bool:
        # A column of zeros has no score, and comes last whatever the rows.
        others = ~self.kept & (np.ravel((self.rows != 0).sum(axis=0)) > 0)
        with np.errstate(all="ignore"):
            return all(
                kept.outranks(other)
                for kept in self._blocks(self.kept, self.scores, m)
                for other in self._blocks(others, -self.scores, m)
            )

    def _blocks(self, among: Bools, keys: Floats, m: int) -> Iterator["_Ratios"]:
        """Those nearest to the cut come first, since they are the likeliest to cross it."""
        order = np.argsort(keys)
        order = order[among[order]]
        size = max(_CELLS_AT_ONCE // (len(self.labels) * (self.labels.max() + 1)), 1)
        for start in range(0, len(order), size):
            columns = self.rows[:, order[start : start + size]]
            yield _Ratios(self, as_array(columns), m)


class _Ratios:
    """B and T of some columns, in units of the clean T.

    Each lies within constants of a sum over the bad rows, which `between` and `total` give by the
    row's fate, the row and the column.
    """

    def __init__(self, selection: Selection, columns: Floats, m: int) -> None:
        self.m, labels, n = m, selection.labels, len(columns)
        precision, columns = np.finfo(columns.dtype).eps, columns.astype(float)
        centred = columns - columns.mean(axis=0)
        parts = centred**2 if selection.by_variance else columns
        whole, sizes = parts.sum(axis=0), np.bincount(labels)
        noise = 2 * n * precision * (columns**2).sum(axis=0) / whole
        z, members = centred / np.sqrt(whole), np.equal.outer(np.arange(len(sizes)), labels)
        means = members @ z / sizes[:, None]
        explained = (2 * z - means[:, None]) * means[:, None]
        own, clean = explained[labels, np.arange(n)], sizes @ means**2
        # What a row that leaves or joins a class adds to its sum of residuals.
        joins = float(selection.flips)
        shifts = (z - means[:, None]) * np.where(members, -1, joins)[:, :, None]
        of_classes = sum(
            self._farthest(each) ** 2 / (size - m) for each, size in zip(shifts, sizes, strict=True)
        )
        if selection.flips:
            self.between, self.total, of_mean = explained - own, np.zeros_like(z), 0 * clean
        else:
            self.between, self.total = -own[None], -parts / whole
            of_mean = self._farthest(z) ** 2 / (n - m)
        self.least_between, self.most_between = clean - of_mean - noise, clean + of_classes + noise
        self.least_total, self.most_total = 1 - of_mean * selection.by_variance - noise, 1 + noise
        self.rise = self._most(self.between.max(axis=0))
        self.fall, self.loss = self._most(-self.between.min(axis=0)), self._most(-self.total)
        self.usable = self.least_between > self.fall
        if selection.by_variance:
            # With no spread within the classes, rounding decides the sign of the score.
            residuals = np.abs(z - means[labels])
            lost = self._most(residuals**2) + self._most(residuals) ** 2 / (sizes.min() - m)
            self.usable &= 1 - clean - lost > 2 * noise

    def _most(self, values: Floats) -> Floats:
        """For each column, the most that up to m rows add up to."""
        return np.maximum(np.partition(values, -self.m, axis=0)[-self.m :], 0).sum(axis=0)

    def _farthest(self, values: Floats) -> Floats:
        return np.maximum(self._most(values), self._most(-values))

    def outranks(self, others: "_Ratios") -> bool:
        """Whether each of these columns keeps a higher ratio than each of the others."""
        if not self.usable.all():
            return False
        lowest = (self.least_between - self.fall) / self.most_total
        apart = np.outer(others.least_total - others.loss, lowest)
        apart = apart > (others.most_between + others.rise)[:, None]
        return all(
            self._outranks_jointly(np.flatnonzero(~apart[at]), others, at)
            for at in np.flatnonzero(~apart.all(axis=1)).tolist()
        )

    def _outranks_jointly(self, mine: Ints, others: "_Ratios", at: int) -> bool:
        """The same rows must lower one ratio and raise the other: B·T′ − B′·T stays above 0."""
        own_between, own_total = self.least_between[mine], self.most_total[mine]
        between, total = others.most_between[at], others.least_total[at]
        changes = total * self.between[..., mine] + own_between * others.total[:, [at]]
        changes -= own_total * others.between[..., [at]] + between * self.total[:, mine]
        products = self.rise[mine] * others.loss[at] + others.fall[at] * self.loss[mine]
        clean = own_between * total - between * own_total
        return bool(np.all(clean > self._most(-changes.min(axis=0)) + products))
