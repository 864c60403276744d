"""Lower bounds from infeasible subsets: small sets of rows of which any solution must remove one.

For n_complete, a set counts if a positive combination of its rows vanishes. For n_overlap it must
also have the design's full rank, or a hyperplane could hold all of it.

`packing_bound` solves the dual of the hitting-set program. It gives each subset a share, so that
the shares of the subsets containing a row add up to no more than the row's count. A solution hits
every subset, so it removes at least the sum of the shares. Subsets and shares are both checked in
integers. `branch` settles small counts in any dimension, by trying each way to hit the subsets.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import highspy
import numpy as np
from scipy.linalg import null_space, qr
from scipy.optimize import linprog
from scipy.sparse import csc_array

from breakdown.arrays import Bools, Floats, Ints
from breakdown.budget import Budget
from breakdown.separation.cone import Obstruction, alternative, cone_of, obstruction_rank
from breakdown.separation.design import Design
from breakdown.separation.exact import approximate
from breakdown.separation.upper_bounds import Removal

_NEGLIGIBLE = 1e-9
_SHARE_UNITS = 2**24
_DEEPEST = 16
_MOST_CELLS = 500_000
_WORK_PER_LOOK = 100
_EXACT_CHECK = 500


@dataclass(frozen=True)
class Subset:
    members: Ints
    """Positions in the block."""
    combination: Floats


class SubsetFinder:
    """Proposes cheap subsets of one block of rows, by a linear program that is kept warm."""

    def __init__(self, design: Design, block: Ints, strict: bool) -> None:
        self.design, self.block, self.strict = design, block, strict
        self._rows = design.frame.unit_rows[block]
        n, d = self._rows.shape
        self.work = 0
        """Matrix entries visited so far, about."""
        self._every = np.arange(n, dtype=np.int32)
        self._highs = highspy.Highs()
        self._highs.setOptionValue("output_flag", False)
        self._highs.setOptionValue("presolve", "off")
        self._highs.setOptionValue("simplex_iteration_limit", 1000 + 50 * d)
        self._highs.addVars(n, np.zeros(n), np.full(n, np.inf))
        for coefficients in [*self._rows.T, np.ones(n)]:
            self._highs.addRow(0, 0, n, self._every, np.ascontiguousarray(coefficients))

    def find(self, costs: Floats, allowed: Bools) -> Subset | None:
        """A negative cost asks for that row to carry much of the combination."""
        n, d = self._rows.shape
        self._highs.changeColsBounds(n, self._every, np.zeros(n), np.where(allowed, np.inf, 0))
        combination = self._combine(costs, np.zeros(d), 1, 1)
        if combination is not None and not self.strict:
            combination = self._to_full_rank(combination, np.abs(costs), allowed)
        if combination is None:
            return None
        members = np.flatnonzero(combination)
        return Subset(members, combination[members])

    def proves(self, subset: Subset) -> bool:
        rank = obstruction_rank(self.design.frame, self.block[subset.members], subset.combination)
        return rank is not None and (self.strict or rank == self.design.rank)

    def _to_full_rank(self, combination: Floats, costs: Floats, allowed: Bools) -> Floats | None:
        """Add cheap rows for the missing dimensions, and then rows that cancel them."""
        missing = null_space(self._rows[combination > 0], _NEGLIGIBLE)
        if not missing.shape[1]:
            return combination
        reach = self._rows @ missing * (allowed / costs)[:, None]
        added = qr(reach.T, mode="r", pivoting=True)[1][: missing.shape[1]]
        if not allowed[added].all():
            return None
        combination[added] += 1
        free = np.where(combination > 0, 0.0, costs)
        cancelling = self._combine(free, -self._rows[added].sum(axis=0), 0, np.inf)
        return None if cancelling is None else combination + cancelling

    def _combine(self, costs: Floats, target: Floats, least: float, most: float) -> Floats | None:
        """The cheapest weights, with a sum in [least, most], that combine the rows to `target`."""
        self._highs.changeColsCost(len(costs), self._every, costs)
        for row, value in enumerate(target):
            self._highs.changeRowBounds(row, value, value)
        self._highs.changeRowBounds(len(target), least, most)
        self._highs.run()
        iterations = max(self._highs.getInfo().simplex_iteration_count, 0)
        self.work += (iterations + 10) * self._rows.size + 200_000
        if self._highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return None
        weights = np.array(self._highs.getSolution().col_value)
        return np.where(weights > _NEGLIGIBLE, weights, 0.0)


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


class _OutOfWork(Exception):
    pass


def branch(
    design: Design, lower: int, upper: int, strict: bool, budget: Budget
) -> tuple[int, Bools | None]:
    """Refute `lower`, `lower` + 1, … until work runs out or the rows returned meet one."""
    if lower > _DEEPEST or design.rows.size > _MOST_CELLS:
        return lower, None
    tree = _Tree(design, strict, budget)
    try:
        while lower < min(upper, _DEEPEST + 1):
            if found := tree.solution(0, 0, lower):
                return lower, found.removed
            lower += 1
    except _OutOfWork:
        pass
    return lower, None


class _Tree:
    """Sets of rows are the bits of integers."""

    def __init__(self, design: Design, strict: bool, budget: Budget) -> None:
        self._design, self._strict, self._budget = design, strict, budget
        self._finder = SubsetFinder(design, np.arange(len(design.rows)), strict)
        self._work = budget.pick(1e8, 6e8, 2e10)
        self._rng = np.random.default_rng(budget.seed)
        self._known: list[int] = []

    def solution(self, removed: int, spared: int, allowance: int) -> Removal | None:
        """One that also removes at most `allowance` rows, none of them among the `spared`."""
        self._spend(_WORK_PER_LOOK * (len(self._known) + 20))
        unhit = sorted((s & ~spared for s in self._known if not s & removed), key=int.bit_count)
        taken, disjoint = removed, 0
        for subset in unhit:
            if not subset & taken:
                taken, disjoint = taken | subset, disjoint + 1
        if disjoint > allowance or (unhit and not unhit[0]):
            return None
        if not unhit:
            found = self._subset_or_solution(~self._mask(removed), self._mask(spared))
            if isinstance(found, Removal):
                return found
            self._known.append(sum(1 << row for row in set(found.tolist())))
            return self.solution(removed, spared, allowance)
        for row in _members(unhit[0]):
            left = allowance - int(self._design.weights[row])
            if left >= 0 and (removal := self.solution(removed | 1 << row, spared, left)):
                return removal
            spared |= 1 << row
        return None

    def _subset_or_solution(self, kept: Bools, spared: Bools) -> Ints | Removal:
        costs = np.where(spared, 0.01, self._rng.uniform(0.5, 1.5, len(kept)))
        subset = self._finder.find(costs, kept)
        self._spend(_EXACT_CHECK * self._design.rank**2)
        if subset is not None and self._finder.proves(subset):
            return subset.members
        self._spend(_EXACT_CHECK * 10 * self._design.rank**2)
        if self._strict:
            found = alternative(self._design.frame, np.flatnonzero(kept))
        else:
            cone = cone_of(self._design, kept)
            found = Obstruction(cone.tied) if cone.direction is None else cone.direction
        if isinstance(found, Obstruction):
            return found.rows
        return Removal.along(self._design, found, self._strict)

    def _mask(self, rows: int) -> Bools:
        mask = np.zeros(len(self._design.rows), dtype=bool)
        mask[list(_members(rows))] = True
        return mask

    def _spend(self, work: float) -> None:
        self._work -= work
        if self._work < self._finder.work or self._budget.expired():
            raise _OutOfWork


def _members(rows: int) -> Iterator[int]:
    while rows:
        row = rows.bit_length() - 1
        yield row
        rows ^= 1 << row
