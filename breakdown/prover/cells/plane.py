"""Searches for the most rows that a proof on the plane can show to be safe."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from breakdown.budget import Budget
from breakdown.proof.cells.plane import PlaneCertificate
from breakdown.proof.rigour import InvalidProof
from breakdown.prover.cells.growth import Node
from breakdown.prover.cells.roots import Roots

_SIZES = (1.0, 2.5, 7.0, 20.0)
_FEWEST_STEPS = 8


class PlaneSearch:
    def __init__(self, roots: Roots) -> None:
        self.question, self._roots = roots.question, roots
        self._size, self._steps = _SIZES[0], 0

    def improvements(self, proved: int, steps: int, budget: Budget) -> Iterator[PlaneCertificate]:
        """Bisects on the number of rows above `proved`, in so many steps."""
        last, failed = self._steps + steps, self.question.most_provable
        rows = int(1.15 * proved) + 1 if proved else self.question.minority // 12 + 1
        while (
            proved < (rows := min(rows, failed - 1)) and self._steps < last and not budget.expired()
        ):
            budget.progress(1 - (last - self._steps) / steps, "proving")
            allowed = min(last, self._steps + max(steps // 3, _FEWEST_STEPS))
            if rows == proved + 1:
                # No easier count is left to keep steps for.
                allowed = last
            found, start = None, self._steps
            with suppress(InvalidProof, np.linalg.LinAlgError):
                found = self._attempt(rows, allowed, budget)
            if found is None:
                failed, rows = rows, (proved + rows) // 2 if proved else rows // 3
            else:
                yield found
                # The more steps that took, the nearer the limit is.
                stride = 1 + min(1.0, 3 / (self._steps - start))
                proved, rows = rows, min(int(stride * rows), (rows + failed) // 2)
            rows = max(rows, proved + 1)

    def _attempt(self, rows: int, last: int, budget: Budget) -> PlaneCertificate:
        if self._roots.with_groups(rows) < rows:
            raise InvalidProof("The groups ran out.")
        size, wall = self._wall(rows, last, budget)
        inside = Node(self._roots.cell(rows, "plane", size))
        self._rule_out(inside, last, budget)
        self._size = size
        return self._roots.certificate(rows, size, wall.moves(), inside.moves())

    def _wall(self, rows: int, last: int, budget: Budget) -> tuple[float, Node]:
        """The smallest that one step rules out, or else the one that it shrinks most."""
        walls = {}
        for size in _SIZES[_SIZES.index(self._size) :]:
            walls[size] = wall = Node(self._roots.cell(rows, "wall", size))
            wall.grow()
            self._steps += 1
            if not wall.leaves():
                break
        size = min(walls, key=lambda size: _largest(walls[size]))
        self._rule_out(walls[size], last, budget)
        return size, walls[size]

    def _rule_out(self, root: Node, last: int, budget: Budget) -> None:
        while leaves := root.leaves():
            if self._steps + 3 * len(leaves) > last + 2 or budget.expired():
                raise InvalidProof("The steps ran out.")
            self._steps += 1
            max(leaves, key=lambda leaf: leaf.size).grow()


def _largest(root: Node) -> float:
    return max((leaf.size for leaf in root.leaves()), default=-np.inf)
