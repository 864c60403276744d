"""Infeasible subsets: small sets of rows of which any solution must remove at least one.

For n_complete, a set counts if a positive combination of its rows vanishes. For n_overlap it must
also have the design's full rank, or a hyperplane could hold all of it.
"""

from dataclasses import dataclass

import highspy
import numpy as np
from scipy.linalg import null_space, qr

from breakdown.arrays import Bools, Floats, Ints
from breakdown.separation.alternative import obstruction_rank
from breakdown.separation.design import Design

_NEGLIGIBLE = 1e-9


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
