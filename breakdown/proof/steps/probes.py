"""How far retrained steps can move a probe from a·θ.

A probe with an entry for the intercept is a multiple of some row's score, and its other entries
give that row's inputs. Any other probe is a sum of coefficients.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.model.steps import Part
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.question import Question
from breakdown.proof.steps.drift import (
    baseline_shifts,
    changed_parts,
    drift_of,
    level_jumps,
    row_shifts,
)
from breakdown.proof.steps.fills import missing_among
from breakdown.sparse_rows import as_array

MOVE_PROBES = frozenset({Part.FILLS, Part.LEVELS, Part.CENTRES})


class ProbeMoves:
    def __init__(
        self, question: Question, rows: int, limits: Limits, slack: Floats | float = 0.0
    ) -> None:
        """The trained model's coefficients are within `slack` of a minimiser's."""
        self.question, self.limits, self.slack = question, limits, slack
        self.parts, self.drift = changed_parts(question), drift_of(question, rows)
        self._shifts = row_shifts(question, self.drift)
        assert question.steps is not None
        self.steps = question.steps
        open_ = self.steps.categories if Part.LEVELS in self.parts else ()
        self._open = [_level_test(question, one.columns) for one in open_ if not one.drops_one]
        sizes = self._sizes if Part.BASELINES in self.parts else np.empty(0)
        self._baselines = [
            (columns, 1 / level_jumps(question, columns), shift)
            for columns, shift in baseline_shifts(question, self.drift, rows, sizes)
        ]

    @cached_property
    def _sizes(self) -> Floats:
        """The most that each coefficient is in size, of those that a move is multiplied by.

        With several classes, it also bounds the difference of any two of a column's.
        """
        needed = self.drift.fills.farthest + self._shifts > 0
        for one in self.steps.categories if Part.BASELINES in self.parts else ():
            needed[one.columns] |= one.drops_one
        sizes = np.zeros(len(needed))
        if needed.any():
            own = self.question.coefficients_at(np.flatnonzero(needed).tolist())
            falls = [-self.limits.least(each).reshape(-1, needed.sum()) for each in (own, -own)]
            combined = np.add if self.question.several_classes else np.maximum
            sizes[needed] = combined(*np.max(falls, axis=1, initial=0))
        return sizes + self.slack * needed

    def of(self, probes: Probes) -> Floats:
        """Infinite where nothing is known."""
        multiples = as_array(probes.vectors[:, [0]])[:, 0]
        scores, moves = np.flatnonzero(multiples), np.zeros(len(probes))
        moves[scores] = self._of_scores(probes.vectors[scores], multiples[scores])
        moves[scores] *= np.abs(multiples[scores])
        for columns, units, shift in self._baselines:
            parts = probes.vectors[:, columns + 1] @ units
            moved = (parts != 0) & (multiples == 0)
            moves[moved] += np.abs(parts[moved]) * shift
        return moves

    def _of_scores(self, vectors: Any, multiples: Floats) -> Floats:
        question, origin = self.question, self.question.space.origin
        moves = np.full(len(multiples), _total(self._shifts, self._sizes))
        for one in self.steps.imputers:
            if fill := self.drift.fills.farthest[one.column]:
                cells = (
                    as_array(vectors[:, [one.column + 1]])[:, 0] / multiples + origin[one.column]
                )
                moves[missing_among(question, one, cells)] += fill * self._sizes[one.column]
        for has_level in self._open:
            # A new row may share the level of a row that has none of the clean ones.
            moves[~has_level(vectors, multiples)] = math.inf
        return moves


def _level_test(question: Question, columns: Ints) -> Callable[[Any, Floats], Bools]:
    """Which of some scores, with their multiples, are of rows at one of a category's levels."""
    lowest = np.ravel(as_array(question.problem.features[:, columns].min(axis=0)))
    if len(columns) == 1:
        return lambda vectors, by: np.isclose(as_array(vectors[:, columns + 1])[:, 0] / by, lowest)
    units = 1 / level_jumps(question, columns)
    return lambda vectors, by: vectors[:, columns + 1] @ units / by > lowest @ units + 0.5


def _total(moves: Floats, sizes: Floats) -> float:
    return float(moves[moves > 0] @ sizes[moves > 0])
