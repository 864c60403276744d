"""Each bad row's share of δ, the relative change in a coordinate's ridge or in a class's weight.

Most of a δ is a sum over the bad rows. Charging it to the rows that cause it is far tighter than
letting every δ reach the end of its range at once.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from breakdown.arrays import Floats, Ints
from breakdown.model.steps import Part
from breakdown.proof.question import Question
from breakdown.proof.rigour import ROUNDING, InvalidProof, effect_of
from breakdown.proof.steps.drift import (
    balanced_masses,
    changed_parts,
    drift_of,
    row_shifts,
)
from breakdown.proof.steps.fills import SINGLE_PRECISION, lacking_rows
from breakdown.proof.steps.statistics import Range

_MOST_BY_ROWS = 0.7
"""Rows that can take more than this share of a variance or a class are not charged one by one."""


def has_opposite_weights(question: Question) -> bool:
    """Whether one class's weight falls whenever the rest's rises, as balanced ones do."""
    steps = question.steps
    if steps is None or steps.penalty_per_row or steps.against_the_rest:
        return False
    return steps.balanced is not None


class Shares:
    """After up to m bad rows."""

    def __init__(self, question: Question, m: int, rising: int | None = None) -> None:
        """Given a `rising` class of two, it covers only bad rows that raise that one's weight."""
        self.question, self.m = question, m
        self.parts, self.drift = changed_parts(question), drift_of(question, m)
        problem, drift = question.problem, self.drift
        self.weights, self.shifts = Range(*np.array(drift.weights)), row_shifts(question, drift)
        if rising is not None:
            self.weights.low[rising], self.weights.high[1 - rising] = 1 - ROUNDING, 1 + ROUNDING
        first = (problem.dimension + 1) * bool(self.parts - {Part.WEIGHTS, Part.LEVELS})
        self.coordinates = first
        """So many δs come before the classes': the intercept's and each coefficient's, or none."""
        self.whole = whole = Range(*np.zeros((2, first + problem.n_classes)))
        """The range of each δ."""
        whole.low[first:], whole.high[first:] = self.weights.low - 1, self.weights.high - 1
        if Part.SCALES in self.parts:
            whole.low[1:first], whole.high[1:first] = np.square(drift.scales) - 1
        if not np.isfinite(self.whole).all():
            raise InvalidProof("So many bad rows leave a scale unbounded.")
        self.rest = Range(*np.array(self.whole))
        """The part of each δ that no row is charged for."""
        self.variances = _Variances.of(self) if Part.SCALES in self.parts else None
        self.extremes = _extremes(self) if Part.SCALES in self.parts else None
        self.class_totals = self._class_totals()

    @cached_property
    def point_growth(self) -> float:
        """How far outside the radius a new point may land."""
        return float(np.linalg.norm(self.drift.fills.farthest + self.shifts))

    @cached_property
    def missing(self) -> list[tuple[int, Ints, bool]]:
        """Each input whose fill can move, the rows that may lack it, and whether they all do."""
        question, found = self.question, []
        for one in question.steps.imputers if question.steps else ():
            if self.drift.fills.farthest[one.column]:
                rows = np.flatnonzero(lacking_rows(question, one))
                surely = question.problem.row_copies[rows].sum() == one.missing
                found += [(one.column, rows, bool(surely))] * (one.missing != 0)
        return found

    def _class_totals(self) -> Floats | None:
        """If balanced weights are charged by row. It narrows their `rest` to what that leaves."""
        if not has_opposite_weights(question := self.question):
            return None
        masses, problem = balanced_masses(question), question.problem
        totals = np.bincount(problem.labels, masses * problem.row_copies, problem.n_classes).astype(
            float
        )
        # No copy weighs more than 1, so this bounds the relative change in a class's total.
        moved = self.m / totals
        if moved.max() > _MOST_BY_ROWS / 2:
            return None
        rest = moved**2 / (1 - moved) + ROUNDING
        self.rest.low[self.coordinates :], self.rest.high[self.coordinates :] = -rest, rest
        return totals

    @cached_property
    def by_new_labels(self) -> Floats:
        """labels × classes: what one more row adds to each class's δ."""
        assert self.class_totals is not None
        return 1 / self.class_totals.sum() - np.diag(1 / self.class_totals)


def _inputs(question: Question, columns: Ints | int, rows: slice = slice(None)) -> Floats:
    return question.problem.features[rows, columns] + question.space.origin[columns]


@dataclass(frozen=True)
class _Variances:
    """Of the standard-scaled columns. A row takes its share of each one with it."""

    question: Question
    columns: Ints
    masses: Floats
    means: Floats
    clean: Floats
    least_mass: float
    reach: float
    """From the means to the farthest new point."""

    def of_rows(self, rows: slice) -> Floats:
        squares = (_inputs(self.question, self.columns, rows) - self.means) ** 2
        return self.masses[rows, None] * (1 - squares / self.clean) / self.least_mass

    @classmethod
    def of(cls, shares: Shares) -> "_Variances | None":
        """It narrows the columns' `rest` to what the moves of their means and fills leave."""
        question, m, effect = shares.question, shares.m, effect_of(shares.question)
        assert question.steps is not None
        suspects, copies = question.suspects, question.problem.row_copies
        scalers = [
            one
            for one in question.steps.scalers
            if one.by == "standard" and one.scales
            if one.centres or question.problem.free_intercept
        ]
        if not scalers:
            return None
        # Every column must have the same total mass, so that a row's share is the same in each.
        weighted = scalers[0].weighted
        masses = question.shares if weighted else np.ones(len(copies))
        columns = np.concatenate([one.columns for one in scalers if one.weighted == weighted])
        total, removed = float(masses @ copies), m * (not effect.keeps)
        least = total - float(suspects.worst_sum(masses, m * (not effect.adds_point)))
        if not least > 0:
            return None
        measured = []
        for column in columns:
            values = _inputs(question, column)
            values = values - (mean := float(masses * copies @ values) / total)
            sums = suspects.worst_sum(masses * np.array([values, -values, values**2]), removed)
            measured.append((mean, masses * copies @ values**2 / total, sums[:2].max(), sums[2]))
        means, clean, shifted, lost = np.array(measured).T
        kept = (lost < _MOST_BY_ROWS * total * clean) & (clean > 1e-6)
        columns, means, clean, shifted = columns[kept], means[kept], clean[kept], shifted[kept]
        reach = 0.0
        if effect.adds_point:
            off = float(np.linalg.norm(question.mean_input[columns] - means))
            reach = question.radius + off + shares.point_growth
        shifted, first, second = (shifted + m * reach) / least, *np.zeros((2, len(columns)))
        for column, rows, _ in shares.missing:
            at, move = columns == column, shares.drift.fills.farthest[column]
            share = min(float(masses[rows] @ copies[rows]) / least, 1.0)
            off_mean = np.abs(_inputs(question, column)[rows, None] - means[at]).max(0, initial=0)
            shifted[at] += share * move
            first[at], second[at] = 2 * share * move * off_mean, share * move**2
        shares.rest.low[columns + 1] = -(shifted**2 + first) / clean - ROUNDING
        shares.rest.high[columns + 1] = (first + second) / clean + ROUNDING
        return cls(question, columns, masses, means, clean, least, reach)


def _extremes(shares: Shares) -> Any:
    """rows × δs, sparse: the most that a copy takes from the squared range of a min-max scaler.

    A range shrinks to the next value only once every row beyond that has gone. It raises the
    columns' `rest` to what that leaves.
    """
    question, m, entries = shares.question, shares.m, []
    assert question.steps is not None
    scalers = [one for one in question.steps.scalers if one.by == "min_max" and one.scales]
    if not scalers or effect_of(question).keeps:
        return None
    for column in np.concatenate([one.columns for one in scalers]):
        values, places = np.unique(_inputs(question, column), return_inverse=True)
        counts, taken = np.bincount(places, question.problem.row_copies), np.zeros(len(values))
        gone = [
            int(np.searchsorted(np.cumsum(each), m, "right")) for each in (counts, counts[::-1])
        ]
        if sum(gone) + 1 >= len(values) or shares.drift.fills.farthest[column]:
            continue
        for end, count in zip((slice(None), slice(None, None, -1)), gone, strict=True):
            left = 1 - np.abs(values[end][: count + 1] - values[end][0]) / np.ptp(values)
            taken[end][:count] = -np.diff(left**2) / counts[end][:count]
        rows = np.flatnonzero(taken[places])
        entries.append((taken[places[rows]], rows, np.full(len(rows), column + 1)))
        shares.rest.low[column + 1] = -SINGLE_PRECISION
    if not entries:
        return None
    parts, *at = map(np.concatenate, zip(*entries, strict=True))
    return sparse.csr_array((parts, at), (question.problem.n_distinct, len(shares.rest.low)))
