"""Exact small counts in any dimension: try each way to hit the infeasible subsets."""

from collections.abc import Iterator

import numpy as np

from breakdown.arrays import Bools, Ints
from breakdown.budget import Budget
from breakdown.separation.alternative import Obstruction, alternative
from breakdown.separation.cone import cone_of
from breakdown.separation.design import Design
from breakdown.separation.directions import Removal
from breakdown.separation.subsets import SubsetFinder

_DEEPEST = 16
_MOST_CELLS = 500_000
_WORK_PER_LOOK = 100
_EXACT_CHECK = 500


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
