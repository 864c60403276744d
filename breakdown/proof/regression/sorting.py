"""Exact limits on a saturated least-squares fit after dropped rows, by sorting.

The fit gives each *cell* of like rows its mean, so a probe is a fixed sum of those means. A mean
falls most when its cell's largest outcomes go, and that leaves only the counts to share out.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.model.projection import Projection
from breakdown.proof.changes import Edit
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.regression.enclosure import regression_doubt
from breakdown.proof.regression.question import RegressionQuestion
from breakdown.proof.rigour import InvalidProof


def _cells_of(question: RegressionQuestion) -> Ints | None:
    """Each row's. None if there are more cells than the fit has free parameters."""
    problem = question.problem
    cells = np.zeros(problem.n_distinct, np.int64)
    for column in (*problem.factors, *problem.features.T):
        codes = np.unique(column, return_inverse=True)[1]
        cells = np.unique(cells * (codes.max() + 1) + codes, return_inverse=True)[1]
        if cells.max() >= question.fit.projection.rank:
            return None
    return cells


def sorting_obstacle(question: RegressionQuestion) -> str | None:
    problem = question.problem
    if not (problem.loss.quadratic and question.contamination.edit is Edit.DROP):
        return "Sorting is for least squares under drops."
    if problem.regularization:
        return "Under a ridge the fit does not give each cell its mean, as sorting needs."
    if question.suspects.groups is not None:
        return "Groups that go bad whole cannot be sorted by one outcome."
    if (cells := _cells_of(question)) is None:
        return "Sorting needs a saturated design, with a parameter for each distinct row."
    some = np.zeros(cells.max() + 1)
    some[cells] = problem.weights
    if (some[cells] != problem.weights).any():
        return "Sorting needs the rows of each cell to weigh the same."
    return None


@dataclass(frozen=True, eq=False)
class Cells:
    """What does not depend on the number of bad rows. The question has no `sorting_obstacle`."""

    question: RegressionQuestion
    codes: Ints

    @classmethod
    def of(cls, question: RegressionQuestion) -> "Cells":
        cells = _cells_of(question)
        assert cells is not None
        return cls(question, cells)

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.codes)

    @cached_property
    def deviations(self) -> Floats:
        """Of each outcome, from its cell's mean."""
        outcomes = self.question.problem.outcomes - self.question.problem.offsets
        # The second pass takes out the rounding of the first.
        for _ in range(2):
            outcomes = outcomes - (np.bincount(self.codes, outcomes) / self.sizes)[self.codes]
        return outcomes

    @cached_property
    def suspects(self) -> list[Ints]:
        """Each cell's rows that can go bad, from the least outcome up."""
        rows = np.flatnonzero(self.question.suspects.exposed)
        rows = rows[np.lexsort((self.deviations[rows], self.codes[rows]))]
        return np.split(rows, np.searchsorted(self.codes[rows], np.arange(1, len(self.sizes))))

    @cached_property
    def spread(self) -> float:
        """The most that all the means can move together."""
        farthest = np.zeros(len(self.sizes))
        np.maximum.at(farthest, self.codes, np.abs(self.deviations))
        return float(farthest.sum())

    def emptiable(self, m: int) -> Bools:
        return (self.sizes <= m) & (self.sizes == [*map(len, self.suspects)])

    def weights(self, vector: Floats) -> Floats:
        """Of each cell's mean in the probe. Those that rounding cannot tell from 0 are left out."""
        projection = self.question.fit.projection
        weights = np.bincount(self.codes, projection.influences(vector[None])[0] * projection.roots)
        return weights * (np.abs(weights) > projection.rounding * np.abs(weights).max())

    def fall(self, vector: Floats, m: int) -> tuple[float, Ints]:
        """The most that the probe falls while each cell keeps a row, and rows that do it."""
        weights, stages = self.weights(vector), []
        # For each count, the most that so many rows of the cells so far can do.
        best, places = np.zeros(m + 1), np.flatnonzero(weights)
        for cell in places:
            rows = self.suspects[cell][:: -1 if weights[cell] > 0 else 1]
            rows = rows[: min(m, self.sizes[cell] - 1)]
            kept = self.sizes[cell] - 1 - np.arange(len(rows))
            falls = np.append(0, weights[cell] * np.cumsum(self.deviations[rows]) / kept)
            stages.append((best, rows, falls))
            if cell != places[-1]:
                best = _shared_out(best, falls)
        chosen, totals = [np.empty(0, np.int64)], []
        for before, rows, falls in reversed(stages):
            options = falls[: m + 1] + before[m::-1][: len(falls)]
            count = int(options.argmax())
            chosen.append(rows[:count])
            totals.append(float(options[count]))
            m -= count
        return max(totals, default=0.0), np.concatenate(chosen)

    def doubt(self, probes: Probes) -> Floats:
        """Of the clean fit, and of the weights. Infinite for a probe that is not identified."""
        question = self.question
        if (doubt := regression_doubt(question.problem, question.fit)) is None:
            raise InvalidProof("The fit may be far from the minimiser.")
        heaviest = np.array([np.abs(self.weights(each)).max() for each in probes.linear.vectors])
        return doubt.of(probes) + 3 * doubt.projection.rounding * heaviest * self.spread


def _shared_out(best: Floats, falls: Floats) -> Floats:
    """For each count, the best sum of the two. `best` never falls as its count rises."""
    if not best[-1]:
        return np.maximum.accumulate(np.pad(falls, (0, len(best) - len(falls))))
    shared = best.copy()
    for count in np.flatnonzero(np.diff(np.maximum.accumulate(falls))) + 1:
        np.maximum(shared[count:], best[:-count] + falls[count], out=shared[count:])
    return shared


@dataclass(frozen=True)
class SortedLimits(Limits):
    cells: Cells
    m: int

    @cached_property
    def _left(self) -> Projection:
        """Without any cell that can be emptied. A probe that needs one is not identified by it."""
        cells, problem = self.cells, self.cells.question.problem
        gone = np.flatnonzero(cells.emptiable(self.m)[cells.codes])
        fit = cells.question.fit
        return problem.dropping(gone).projection(fit.scores) if len(gone) else fit.projection

    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        cells, vectors = self.cells, probes.linear.vectors
        bounds = probes.linear.at(cells.question.fit.theta) + probes.sure_offsets
        bounds = np.where(self._left.identifies(vectors), bounds - cells.doubt(probes), -math.inf)
        for at in np.flatnonzero(np.isfinite(bounds)):
            bounds[at] -= cells.fall(vectors[at], self.m)[0]
        return bounds
