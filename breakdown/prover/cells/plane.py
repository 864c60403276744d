"""Searches for the most rows that a proof on the plane shows to be safe.

`Roots` holds what every attempt starts from. `PlaneSearch` and `Descent` are the two searches.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.optimize import linprog

from breakdown.arrays import Floats, Ints
from breakdown.budget import Budget
from breakdown.model.problem import Solution
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.cells.cell import Cell, Step, Target
from breakdown.proof.cells.plane import (
    Group,
    PlaneCertificate,
    flat_of,
    groups_needed,
    inner_target,
    may_separate,
    overlaps,
    root_of,
    scaled_rows,
    spare_copies,
    take_group,
)
from breakdown.proof.cells.variance import WaldBoundary
from breakdown.proof.cells.walk import Move
from breakdown.proof.rigour import InvalidProof
from breakdown.proof.steps.allowance import EVERY_SHARE, Shares
from breakdown.prover.cells.cover import Node, StepSearch, affordable_steps
from breakdown.prover.cells.interior import best_step
from breakdown.prover.cells.kurtosis import (
    affordable_kurtosis_steps,
    best_kurtosis_step,
    kurtosis_pays,
)
from breakdown.prover.cells.quartic import affordable_quartic_steps, best_quartic_step

_CANDIDATES_PER_DIMENSION = 25
_COST_OF_A_TRUSTED_ROW = 1e-3
_TYPICAL_CURVATURE = 0.15
_PAST_THE_TEST, _MEAN_STRETCH = 1.3, 4
_SIZES = (1.0, 2.5, 7.0, 20.0)
_FEWEST_STEPS, _FEWEST_TEST_STEPS = 8, 4
_DESCENT_SIZES = (1.0, 2.5, 5.0, 10.0, 20.0)
_FEWEST_DESCENT_STEPS = 6
_ROWS_FOR_RATE = 1.4
"""About how much the log of the count must fall for each step to shrink the log of a cell by 1."""


def disjoint_groups(question: BinaryQuestion) -> Iterator[Group]:
    """Greedily, sparing the rows that the fit gets wrong and those of rare kinds."""
    rows, rng = scaled_rows(question), np.random.default_rng(0)
    white = np.linalg.svd(rows, full_matrices=False)[0] * np.sqrt(len(rows))
    margins = question.problem.margins(question.fit.theta)
    risks = 1 - np.argsort(np.argsort(margins)) / len(rows)
    costs = (0.02 + risks**4) * np.linalg.norm(white, axis=1) ** 2
    costs *= np.where(question.suspects.exposed, 1, _COST_OF_A_TRUSTED_ROW)
    left, free = np.argsort(margins), spare_copies(question)
    while len(left) > rows.shape[1]:
        some = rng.permutation(left)[: _CANDIDATES_PER_DIMENSION * rows.shape[1]]
        group = _group(rows, white, costs, np.union1d(some, left[:1]), left[0], rng)
        if group is None and len(some) < len(left):
            group = _group(rows, white, costs, left, left[0], rng)
        if group is None:
            return
        yield group
        take_group(free, group[0])
        left = left[free[left] > 0]


def _group(
    rows: Floats, white: Floats, costs: Floats, among: Ints, seed: int, rng: np.random.Generator
) -> Group | None:
    """Cancels the seed, and then rows from outside the group's span while there are any."""
    weights, costs = np.zeros(len(among)), costs[among] * rng.uniform(0.8, 1.2, len(among))
    for _ in range(rows.shape[1]):
        prices = np.where((weights > 0) | (among == seed), 1e-4 * costs, costs)
        found = linprog(prices, A_eq=white[among].T, b_eq=-white[seed], options={"presolve": False})
        if found.x is None:
            return None
        weights += np.where(found.x > 1e-9, found.x, 0) + (among == seed)
        members = among[weights > 0]
        _, sizes, axes = np.linalg.svd(white[members])
        missing = axes[np.count_nonzero(sizes > 1e-7 * sizes[0]) :]
        if not len(missing):
            return (
                (members, weights[weights > 0])
                if overlaps(rows[members], weights[weights > 0])
                else None
            )
        novelty = np.linalg.norm(white[among] @ missing.T, axis=1)
        seed = among[np.argmax((novelty > 1e-5) / costs)]
    return None


class Roots:
    """A root's `size` is how far the scores move to its wall, relative to the centre's.

    For a Wald test it is relative to about how far the estimate must move for the test to fail.
    """

    def __init__(
        self, question: BinaryQuestion, minus: Solution, shares: Shares = EVERY_SHARE
    ) -> None:
        self.question, self._shares, self.target = question, shares, inner_target(question)
        self.minus, (self._point, self._span) = minus, flat_of(question)
        self._centre = np.nan_to_num(minus.theta, posinf=0, neginf=0) @ self._span
        self._shape = cache(self._sized_shape)
        self._groups: list[Group] = []
        self._more_groups = disjoint_groups(question)
        self._free, self._counts = spare_copies(question), [0]
        """For each number of the groups, how many they count as."""

    def _sized_shape(self, size: float) -> Floats:
        problem, span = self.question.problem, self._span
        rows = span[0] + problem.features @ span[1:]
        if test := WaldBoundary.of(self.question):
            curvatures = problem.weights * problem.loss.curvature(rows @ self._centre)
            axes = np.triu(np.linalg.inv(np.linalg.cholesky((rows.T * curvatures) @ rows)).T)
            found = self.question.estimate(test.vector, self.question.clean)
            reach = found.value - (test.critical - 1) * found.error
            return size * axes * (_PAST_THE_TEST * reach / np.linalg.norm(test.vector @ axes))
        metric = (rows.T * problem.weights) @ rows / problem.weights.sum()
        if size >= _SIZES[-1] and kurtosis_pays(self.question):
            # No penalty holds the mean score, so a far wall stands longest in that direction.
            mean = problem.weights @ rows / problem.weights.sum()
            metric -= (1 - _MEAN_STRETCH**-2) * np.outer(mean, mean)
        metric += 2 * problem.ridge / _TYPICAL_CURVATURE * span[1:].T @ span[1:]
        scores = rows @ self._centre + problem.scores(self._point)
        unit = 1 + float(np.sqrt(np.mean(scores**2)))
        return size * unit * np.triu(np.linalg.inv(np.linalg.cholesky(metric)).T)

    def cell(self, rows: int, target: Target, size: float) -> Cell:
        return root_of(self.question, rows, target, self._centre, self._shape(size), self._shares)

    def branching(self, work: float) -> tuple[StepSearch, int]:
        """As `quicker_steps`. A Wald test takes quartic ones, since its cells must get small."""
        if self.target == "insignificant":
            steps = affordable_quartic_steps(self.question, work)
            return best_quartic_step, steps * (steps >= _FEWEST_TEST_STEPS)
        return quicker_steps(self.question, work)

    def with_groups(self, rows: int) -> int:
        """The most rows, up to these, that are shown to leave the classes overlapping."""
        needed = self._needed(rows)
        while self._counts[-1] < needed and (group := next(self._more_groups, None)):
            self._groups.append(group)
            self._counts.append(self._counts[-1] + take_group(self._free, group[0]))
        return rows if self._counts[-1] >= needed else self._counts[-1] - 1

    def certificate(
        self, rows: int, size: float, wall: list[Move], inside: list[Move]
    ) -> PlaneCertificate:
        groups = self._groups[: bisect_left(self._counts, self._needed(rows))]
        return PlaneCertificate(
            rows, self._centre, self._shape(size), wall, inside, groups, self._shares
        )

    def _needed(self, rows: int) -> int:
        return groups_needed(self.question, rows) if may_separate(self.question) else 0


def quicker_steps(question: BinaryQuestion, work: float) -> tuple[StepSearch, int]:
    """The search for a step with no sum of squares, and how many such steps the work buys."""
    if kurtosis_pays(question):
        return best_kurtosis_step, affordable_kurtosis_steps(question, work)
    return best_step, affordable_steps(question, work)


class PlaneSearch:
    """A search that tries one count of bad rows at a time, and cuts cells that shrink slowly."""

    def __init__(self, roots: Roots) -> None:
        self.question, self._roots, self._search = roots.question, roots, roots.branching(0)[0]
        self._size, self._steps = _SIZES[0], 0

    def improvements(self, proved: int, steps: int, budget: Budget) -> Iterator[PlaneCertificate]:
        """Bisects on the number of rows, or of groups, above `proved` rows, in so many steps."""
        suspects, last, failed = (
            self.question.suspects,
            self._steps + steps,
            self.question.most_provable,
        )
        proved, first = map(suspects.units_within, (proved, self.question.minority // 12))
        rows = (int(1.15 * proved) if proved else first) + 1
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
                found = self._attempt(suspects.most_rows(rows), allowed, budget)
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
        inside = Node(self._roots.cell(rows, self._roots.target, size))
        self._rule_out(inside, last, budget)
        self._size = size
        return self._roots.certificate(rows, size, wall.moves(), inside.moves())

    def _wall(self, rows: int, last: int, budget: Budget) -> tuple[float, Node]:
        """The smallest that one step rules out, or else the one that it shrinks most."""
        walls = {}
        for size in _SIZES[_SIZES.index(self._size) :]:
            walls[size] = wall = Node(self._roots.cell(rows, "wall", size))
            wall.grow(self._search)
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
            max(leaves, key=lambda leaf: leaf.size).grow(self._search)


def _largest(root: Node) -> float:
    return max((leaf.size for leaf in root.leaves()), default=-np.inf)


class Descent:
    """A search for where steps are dear, which aims high and never cuts.

    A cell that allows for many bad rows holds the target for fewer. So when it shrinks too slowly
    the count is lowered, and each step proves at once the count for which it would rule its cell
    out. The steps are quartic if enough of those are affordable.
    """

    def __init__(
        self, roots: Roots, proved: int, budget: Budget, most_rows: int | None = None
    ) -> None:
        self._roots, self._proved, self._budget = roots, proved, budget
        self._most_rows = roots.question.most_safe_rows if most_rows is None else most_rows
        work, most = budget.pick(0, 30, 200), budget.pick(0, 50, 200)
        self._best_step: StepSearch
        self._best_step, steps = best_quartic_step, affordable_quartic_steps(roots.question, work)
        if steps < _FEWEST_DESCENT_STEPS:
            self._best_step, steps = quicker_steps(roots.question, work / 2)
        self._steps = self._left = min(steps, most)
        self._smallest = 1 if self._best_step is best_quartic_step else 0
        self._slowest = math.inf
        """The least that a step of the last attempt shrank its cell, in logs."""

    def improvements(self) -> Iterator[PlaneCertificate]:
        while self._left >= _FEWEST_DESCENT_STEPS:
            before = self._proved
            stride = math.exp(min(0.7, _ROWS_FOR_RATE * (self._slowest - self._wanted)))
            rows = int(stride * (before + 1))
            if (suspects := self._roots.question.suspects).groups is not None:
                rows = suspects.rows_past(max(rows - 1, before))
            rows = min(rows, self._most_rows)
            with suppress(InvalidProof, np.linalg.LinAlgError):
                yield from self._attempt(self._roots.with_groups(rows))
            if self._proved in (before, self._most_rows):
                return

    @property
    def _wanted(self) -> float:
        """How much each step must shrink a cell, for it to be gone with the steps that are left."""
        return min(0.5, max(0.05, 1.3 / (self._left + 1)))

    def _attempt(self, rows: int) -> Iterator[PlaneCertificate]:
        rows, size, wall = self._wall(rows)
        cell, self._slowest = self._roots.cell(rows, self._roots.target, size), math.inf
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
        best, at, last = None, self._smallest, len(_DESCENT_SIZES) - 1
        while self._left > 2 and rows > self._proved:
            step, safe = self._step(self._roots.cell(rows, "wall", _DESCENT_SIZES[at]))
            if safe > (self._proved if best is None else 1.1 * best[0]):
                best, self._smallest = (safe, _DESCENT_SIZES[at], step), at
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
        rows, suspects = cell.setting.rows, self._roots.question.suspects
        if suspects.groups is None:
            return step, math.floor(np.clip(rows - cell.excess(step) - 1e-6, 0, rows))

        def stands(groups: int) -> bool:
            setting = replace(cell.setting, rows=suspects.most_rows(groups))
            return not replace(cell, setting=setting).excess(step) < -1e-6

        counts = range(1, suspects.units_within(rows) + 1)
        return step, suspects.most_rows(bisect_left(counts, True, key=stands))
