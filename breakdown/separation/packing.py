"""A lower bound from many infeasible subsets: the dual of the hitting-set program.

Give each subset a share, so that the shares of the subsets containing a row add up to no more
than the row's count. A solution hits every subset, so it removes at least the sum of the shares.
Disjoint subsets are the case of whole shares. Subsets and shares are both checked in integers.
"""

import math
from fractions import Fraction

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import csc_array

from breakdown.arrays import Bools, Floats
from breakdown.budget import Budget
from breakdown.separation.design import Design
from breakdown.separation.directions import Removal
from breakdown.separation.exact import approximate
from breakdown.separation.subsets import Subset, SubsetFinder

_SHARE_UNITS = 2**24


def packing_bound(design: Design, best: Removal, upper: int, strict: bool, budget: Budget) -> int:
    """Guided by a good hyperplane: an ideal subset holds one wrong row and some safe ones."""
    lengths = np.linalg.norm(design.frame.rows, axis=1)
    margins = design.rows @ approximate(best.direction[:, None])[:, 0] / lengths
    removed = best.removed
    rng = np.random.default_rng([budget.seed, strict])
    # Where the work cannot cover every row, short programs yield more subsets.
    block_size = max(1000, 80 * design.rank) if len(removed) <= 10_000 else 30 * design.rank
    # Equal features stay together, since with both labels they are the smallest subsets.
    order = np.argsort(np.sin(design.rows @ rng.normal(size=design.rank) * design.signs))
    blocks = np.array_split(order, math.ceil(len(order) / block_size))
    work, total = budget.pick(4e8, 2e9, 3e10), 0
    for index, block in enumerate(blocks):
        if total >= upper or work <= 0 or budget.expired():
            break
        budget.progress(0.6 + 0.15 * (strict + index / len(blocks)), "proving a lower bound")
        if not removed[block].any():
            continue
        packing = _Packing(SubsetFinder(design, block, strict), removed[block], margins[block])
        # Every block gets one pass before any gets a second.
        packing.add_disjoint(work, rng, budget)
        fair_share = work / (len(blocks) - index)
        for _ in range(budget.pick(2, 8, 60)):
            if (
                packing.finder.work >= fair_share
                or packing.reaches(upper - total)
                or budget.expired()
            ):
                break
            packing.add_disjoint(fair_share, rng, budget)
        work -= packing.finder.work
        total += math.ceil(packing.proved())
    return total


class _Packing:
    def __init__(self, finder: SubsetFinder, removed: Bools, margins: Floats) -> None:
        self.finder = finder
        self._counts = finder.design.weights[finder.block]
        self._upper = self._counts[removed].sum()
        self._subsets: list[Subset] = []
        self._shares: Floats = np.zeros(0)
        self._scarcity = removed.astype(np.float64)
        self._risk = 1 - np.argsort(np.argsort(margins)) / len(margins)

    def reaches(self, count: int) -> bool:
        return bool(self._shares.sum() > min(count, self._upper) - 0.99)

    def add_disjoint(self, most_work: float, rng: np.random.Generator, budget: Budget) -> None:
        """Take subsets until the rows run out, sparing the scarce rows, then share out again."""
        left = self._counts.copy()
        costs = (0.001 + self._risk**4 + 3 * self._scarcity) * rng.uniform(0.7, 1.3, len(left))
        urgency = self._risk + rng.uniform(0, 0.1, len(left)) * bool(self._subsets)
        while self.finder.work < most_work and not budget.expired():
            favoured = costs.copy()
            favoured[np.argmax(urgency * (left > 0))] = -3
            if (subset := self.finder.find(favoured, left > 0)) is None:
                break
            self._subsets.append(subset)
            left[subset.members] -= left[subset.members].min()
        if self._subsets:
            objective = -np.ones(len(self._subsets))
            solution = linprog(objective, self._incidence(), self._counts, method="highs-ipm")
            if solution.x is not None:
                self._shares = solution.x
                self._scarcity = (self._scarcity + np.abs(solution.ineqlin.marginals)) / 2

    def proved(self) -> Fraction:
        units = np.zeros(len(self._subsets), dtype=np.int64)
        for index, share in enumerate(self._shares):
            if share * _SHARE_UNITS >= 1 and self.finder.proves(self._subsets[index]):
                units[index] = share * _SHARE_UNITS
        if not units.any():
            return Fraction(0)
        loads = (self._incidence() @ units).tolist()
        return int(units.sum()) / max(map(Fraction, loads, self._counts.tolist()))

    def _incidence(self) -> csc_array:
        members = np.concatenate([subset.members for subset in self._subsets])
        starts = np.cumsum([0, *(len(subset.members) for subset in self._subsets)])
        shape = (len(self._counts), len(self._subsets))
        return csc_array((np.ones(len(members), dtype=np.int64), members, starts), shape)
