"""A proof on the plane where steps are dear, so that it aims high and never cuts.

A cell that allows for many bad rows holds the target for fewer. So when it shrinks too slowly the
count is lowered, and each step proves at once the count for which it would rule its cell out.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from breakdown.budget import Budget
from breakdown.proof.cells.cell import Cell, Step
from breakdown.proof.cells.plane import PlaneCertificate
from breakdown.proof.cells.walk import Move
from breakdown.proof.rigour import InvalidProof
from breakdown.prover.cells.growth import affordable_steps
from breakdown.prover.cells.interior import best_step
from breakdown.prover.cells.quartic import affordable_quartic_steps, best_quartic_step
from breakdown.prover.cells.roots import Roots

_SIZES = (1.0, 2.5, 5.0, 10.0, 20.0)
_FEWEST_STEPS = 6
_ROWS_FOR_RATE = 1.4
"""About how much the log of the count must fall for each step to shrink the log of a cell by 1."""


class Descent:
    """Its steps are quartic if enough of those are affordable."""

    def __init__(self, roots: Roots, proved: int, budget: Budget) -> None:
        self._roots, self._proved, self._budget = roots, proved, budget
        work, most = budget.pick(0, 30, 200), budget.pick(0, 50, 200)
        self._best_step, steps = best_quartic_step, affordable_quartic_steps(roots.question, work)
        if steps < _FEWEST_STEPS:
            self._best_step, steps = best_step, affordable_steps(roots.question, work / 2)
        self._steps = self._left = min(steps, most)
        self._smallest = 1 if self._best_step is best_quartic_step else 0
        self._slowest = math.inf
        """The least that a step of the last attempt shrank its cell, in logs."""

    def improvements(self) -> Iterator[PlaneCertificate]:
        while self._left >= _FEWEST_STEPS:
            before = self._proved
            stride = math.exp(min(0.7, _ROWS_FOR_RATE * (self._slowest - self._wanted)))
            rows = min(int(stride * (before + 1)), self._roots.question.most_provable - 1)
            with suppress(InvalidProof, np.linalg.LinAlgError):
                yield from self._attempt(self._roots.with_groups(rows))
            if self._proved == before:
                return

    @property
    def _wanted(self) -> float:
        """How much each step must shrink a cell, for it to be gone with the steps that are left."""
        return min(0.5, max(0.05, 1.3 / (self._left + 1)))

    def _attempt(self, rows: int) -> Iterator[PlaneCertificate]:
        rows, size, wall = self._wall(rows)
        cell, self._slowest = self._roots.cell(rows, "plane", size), math.inf
        moves: list[Move] = []
        while self._left and rows > self._proved:
            cell = replace(cell, setting=replace(cell.setting, rows=rows))
            step, safe = self._step(cell)
            if safe > self._proved:
                self._proved = safe
                yield self._roots.certificate(safe, size, [wall, None], [*moves, step, None])
            if (after := cell.after(step)) is None:
                return
            moves.append(replace(step, rows=rows))
            rate = float(np.log(np.abs(cell.frame.diagonal() / after.frame.diagonal())).mean())
            cell, self._slowest = after, min(self._slowest, rate)
            if rate < self._wanted:
                # A stalled step does not tell how far off the count is.
                share = math.exp(_ROWS_FOR_RATE * (rate - self._wanted)) - 0.08 * (rate < 0.02)
                rows = int(rows * share)

    def _wall(self, rows: int) -> tuple[int, float, Step]:
        """Nearly these rows, or the most for which one step rules out a wall; and those two."""
        best, at, last = None, self._smallest, len(_SIZES) - 1
        while self._left > 2 and rows > self._proved:
            step, safe = self._step(self._roots.cell(rows, "wall", _SIZES[at]))
            if safe > (self._proved if best is None else 1.1 * best[0]):
                best, self._smallest = (safe, _SIZES[at], step), at
            if best and (safe >= 0.9 * rows or at == last):
                break
            if at == last:
                rows = (rows + 2 * self._proved + 1) // 3 if rows > self._proved + 1 else 0
            at = min(last, at + 1 + (safe == 0))
        if best is None:
            raise InvalidProof("No wall holds.")
        return best

    def _step(self, cell: Cell) -> tuple[Step, int]:
        """With the most bad rows, up to the cell's, for which it rules the cell out."""
        self._budget.progress(1 - self._left / self._steps, "proving")
        self._left -= 1
        if self._budget.expired() or (step := self._best_step(cell)) is None:
            raise InvalidProof("No step was found.")
        rows = cell.setting.rows
        return step, math.floor(np.clip(rows - cell.excess(step) - 1e-6, 0, rows))
