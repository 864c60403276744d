"""A point on the central path: the shared multipliers, each site's polynomial, and their duals."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np

from breakdown.arrays import Floats
from breakdown.proof.cells.cell import Step
from breakdown.prover.cells.passes import advance, eliminate, settle
from breakdown.prover.cells.program import Program
from breakdown.prover.cells.sites import Eliminated

_FIRST_GAP, _LAST_GAP = 10.0, 0.1
"""The barrier's cost, for each dimension."""
_CLOSING, _PATIENCE = 0.7, 0.2


class PathPoint:
    def __init__(self, program: Program) -> None:
        self.program, (sites, self.rank) = program, program.images.shape
        count, width = program.atoms.rates.shape
        self.y, self.unknowns = program.start(), np.zeros((sites, width))
        program.spread_out(self.y, self.unknowns)
        self._slacks, self._masses = np.empty(count), np.empty(count)
        self.gap = _FIRST_GAP * self.rank
        settle(program.atoms, self.unknowns, self._slacks, self._masses, self.gap / count)
        self._heights = float(self.unknowns[:, 0].sum())
        self._prices = self._edge / self.y[: program.signed]

    @property
    def _edge(self) -> float:
        """The barrier on each multiplier that has a sign."""
        return self.gap / 100

    @property
    def nearly_there(self) -> bool:
        return self.gap < 1.5 * _LAST_GAP * self.rank

    @property
    def constant(self) -> float:
        """The sites' heights, less the cost of new points."""
        lengths = (float(np.linalg.norm(norm @ self.y)) for norm in self.program.norms)
        return self._heights - sum(lengths)

    def eliminated(self, means: Floats, damping: Floats) -> Eliminated:
        """With the barriers on y, and the new points' costs."""
        program, y, signed, edge = self.program, self.y, self.program.signed, self._edge
        barrier = self.gap / len(self._slacks)
        systems = eliminate(program.atoms, self._slacks, self._masses, barrier, damping)
        sites = Eliminated(program, systems, means)
        sites.gradient[:signed] += edge / y[:signed]
        sites.hessian[:signed, :signed] += np.diag(self._prices / y[:signed])
        for norm in program.norms:
            gram = norm.T @ norm / math.hypot(float(np.linalg.norm(norm @ y)), 3 * edge)
            sites.gradient -= gram @ y
            sites.hessian += gram
        return sites

    def advance(self, move: Floats, moves: Floats, most: float) -> float:
        """Goes at most that share of the way, and returns the share."""
        y, signed, barrier = self.y, self.program.signed, self.gap / len(self._slacks)
        most = min(most, 1 / max(np.max(-move[:signed] / y[:signed]) / 0.9, 1.0))
        duals = self._slacks, self._masses, barrier
        length, self._heights, reached = advance(
            self.program.atoms, self.unknowns, moves, most, *duals, _PATIENCE
        )
        prices = self._prices
        wanted = (self._edge - prices * move[:signed]) / y[:signed]
        self._prices = np.maximum(prices + length * (wanted - prices), 0.1 * prices)
        self.y = y + length * move
        self.gap = max(reached * (1 - length * _CLOSING), _LAST_GAP * self.rank)
        return length


def size_left(floor: float, diagonal: Floats) -> float:
    """The log of the ellipsoid's mean axis. `diagonal` is that of M's Cholesky factor."""
    return -math.inf if floor >= 0 else float(np.log(np.sqrt(-floor) / diagonal).mean())


def smallest(iterates: Iterator[tuple[float, Step]], most: int) -> Step | None:
    best, least = None, math.inf
    with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
        for size, step in islice(iterates, most):
            if size <= least:
                best, least = step, size
    return best
