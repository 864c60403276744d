"""What every attempt at a proof on the plane starts from: its ellipsoids, and its groups."""

from bisect import bisect_left
from functools import cached_property

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.problem import Solution
from breakdown.proof.cells.cell import Cell
from breakdown.proof.cells.overlap import Group, groups_needed, take_group
from breakdown.proof.cells.plane import PlaneCertificate, may_separate, plane_of, root_of
from breakdown.proof.cells.setting import Target
from breakdown.proof.cells.walk import Move
from breakdown.proof.question import Question
from breakdown.prover.cells.groups import disjoint_groups

_TYPICAL_CURVATURE = 0.15


class Roots:
    """A root's `size` is how far the scores move to its wall, relative to the centre's."""

    def __init__(self, question: Question, minus: Solution) -> None:
        self.question, self._span = question, plane_of(question.normal)
        self._centre = np.nan_to_num(minus.theta, posinf=0, neginf=0) @ self._span
        self._groups: list[Group] = []
        self._more_groups = disjoint_groups(question)
        self._free, self._counts = question.problem.row_copies.copy(), [0]
        """For each number of the groups, how many they count as."""

    @cached_property
    def _shape(self) -> Floats:
        problem, span = self.question.problem, self._span
        rows = span[0] + problem.features @ span[1:]
        metric = (rows.T * problem.weights) @ rows / problem.weights.sum()
        metric += 2 * problem.ridge / _TYPICAL_CURVATURE * span[1:].T @ span[1:]
        unit = 1 + float(np.sqrt(np.mean((rows @ self._centre) ** 2)))
        return unit * np.triu(np.linalg.inv(np.linalg.cholesky(metric)).T)

    def cell(self, rows: int, target: Target, size: float) -> Cell:
        return root_of(self.question, rows, target, self._centre, size * self._shape)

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
        return PlaneCertificate(rows, self._centre, size * self._shape, wall, inside, groups)

    def _needed(self, rows: int) -> int:
        return groups_needed(self.question, rows) if may_separate(self.question) else 0
