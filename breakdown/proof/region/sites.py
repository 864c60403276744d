"""What retrained steps add to the gradient, as far as that does not depend on a box.

They add a sum of δₛ·(baseₛ + rateₛ·τₛ)·Aₛ over a few *sites*, with τₛ = Aₛ·d. A site is a
coordinate, whose δ is the change in its ridge, or a class's total gradient, whose δ is the change
in its weight. Most of a δ is a sum over the bad rows, and is charged to the rows that cause it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from breakdown.arrays import Floats, Ints
from breakdown.model.steps import Part
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.rigour import ROUNDING, InvalidProof, effect_of
from breakdown.proof.steps.drift import (
    balanced_masses,
    changed_parts,
    drift_of,
)
from breakdown.proof.steps.fills import SINGLE_PRECISION, missing_among
from breakdown.proof.steps.statistics import Range

_MOST_BY_ROWS = 0.7
"""Rows that can take more than this share of a variance or a class are not charged one by one."""


def has_opposite_weights(question: BinaryQuestion) -> bool:
    """Whether one class's weight falls whenever the other's rises, as balanced ones do."""
    steps = question.steps
    if steps is None or steps.penalty_per_row or steps.against_the_rest:
        return False
    return steps.balanced is not None


class Sites:
    """After up to m bad rows."""

    def __init__(
        self, question: BinaryQuestion, m: int, sigma: Floats, penalty: Floats, rising: int | None
    ) -> None:
        """Given a `rising` class, it covers only bad rows that raise that one's weight."""
        self.question, self.m, self.penalty = question, m, penalty
        self.parts, self.drift = changed_parts(question), drift_of(question, m)
        problem, drift = question.problem, self.drift
        self.weights = Range(*np.array(drift.weights))
        if rising is not None:
            self.weights.low[rising], self.weights.high[1 - rising] = 1 - ROUNDING, 1 + ROUNDING
        self.coordinates = len(penalty) * bool(self.parts - {Part.WEIGHTS, Part.LEVELS})
        """So many sites come first: the intercept and each coefficient, or none."""
        signed = sigma * problem.signs * np.equal.outer([0, 1], problem.labels)
        gradients = np.column_stack([signed.sum(axis=1), signed @ problem.features])
        self.vectors = np.vstack([np.eye(len(penalty))[: self.coordinates], gradients])
        self.base, self.rate = np.ones(len(self.vectors)), np.zeros(len(self.vectors))
        self.whole = whole = Range(*np.zeros((2, len(self.vectors))))
        """The range of each δ."""
        whole.low[-2:], whole.high[-2:] = self.weights.low - 1, self.weights.high - 1
        if Part.SCALES in self.parts:
            self.rate[1:-2], self.base[1:-2] = penalty[1:], penalty[1:] * question.fit.beta
            whole.low[1:-2], whole.high[1:-2] = np.square(drift.scales) - 1
        if not np.isfinite(self.whole).all():
            raise InvalidProof("So many bad rows leave a scale unbounded.")
        self.rest = Range(*np.array(self.whole))
        """The part of each δ that no row is charged for."""
        self.variances = _Variances.of(self) if Part.SCALES in self.parts else None
        self.extremes = _extremes(self) if Part.SCALES in self.parts else None
        self.class_totals = self._class_totals()

    @cached_property
    def shifts(self) -> Floats:
        """How far each input of every row may move: with no intercept, nothing absorbs a centre."""
        moved = Part.CENTRES in self.parts and not self.question.problem.has_intercept
        return self.drift.centres.farthest * moved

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
                rows = np.flatnonzero(missing_among(question, one, _inputs(question, one.column)))
                surely = question.problem.row_copies[rows].sum() == one.missing
                found += [(one.column, rows, bool(surely))] * (one.missing != 0)
        return found

    def _class_totals(self) -> Floats | None:
        """If balanced weights are charged by row. It narrows their `rest` to what that leaves."""
        if not has_opposite_weights(question := self.question):
            return None
        masses, problem = balanced_masses(question), question.problem
        totals = np.bincount(problem.labels, masses * problem.row_copies, 2).astype(float)
        # No copy weighs more than 1, so this bounds the relative change in a class's total.
        moved = self.m / totals
        if moved.max() > _MOST_BY_ROWS / 2:
            return None
        self.rest.high[-2:] = moved**2 / (1 - moved) + ROUNDING
        self.rest.low[-2:] = -self.rest.high[-2:]
        return totals

    def by_rows(self, rows: slice) -> Iterator[tuple[Ints, Floats]]:
        """Some sites, and what each copy adds to their δs when it goes bad, or a share of that."""
        effect, labels = effect_of(self.question), self.question.problem.labels[rows]
        if self.variances is not None and not effect.keeps:
            yield self.variances.columns + 1, self.variances.of_rows(rows)
        if self.class_totals is not None and not effect.keeps:
            joined = self.by_new_labels[1 - labels] * (effect.flips or effect.adds_point)
            masses = balanced_masses(self.question)[rows, None]
            yield np.array([-2, -1]), masses * (joined - self.by_new_labels[labels])

    @cached_property
    def by_new_labels(self) -> Floats:
        """labels × classes: what one more row adds to each class's δ."""
        assert self.class_totals is not None
        return 1 / self.class_totals.sum() - np.diag(1 / self.class_totals)


def _inputs(question: BinaryQuestion, columns: Ints | int, rows: slice = slice(None)) -> Floats:
    return question.problem.features[rows, columns] + question.space.origin[columns]


@dataclass(frozen=True)
class _Variances:
    """Of the standard-scaled columns. A row takes its share of each one with it."""

    question: BinaryQuestion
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
    def of(cls, sites: Sites) -> "_Variances | None":
        """It narrows the columns' `rest` to what the moves of their means and fills leave."""
        question, m, effect = sites.question, sites.m, effect_of(sites.question)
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
            reach = question.radius + off + sites.point_growth
        shifted, first, second = (shifted + m * reach) / least, *np.zeros((2, len(columns)))
        for column, rows, _ in sites.missing:
            at, move = columns == column, sites.drift.fills.farthest[column]
            share = min(float(masses[rows] @ copies[rows]) / least, 1.0)
            off_mean = np.abs(_inputs(question, column)[rows, None] - means[at]).max(0, initial=0)
            shifted[at] += share * move
            first[at], second[at] = 2 * share * move * off_mean, share * move**2
        sites.rest.low[columns + 1] = -(shifted**2 + first) / clean - ROUNDING
        sites.rest.high[columns + 1] = (first + second) / clean + ROUNDING
        return cls(question, columns, masses, means, clean, least, reach)


def _extremes(sites: Sites) -> Any:
    """rows × sites, sparse: the most that a copy takes from the squared range of a min-max scaler.

    A range shrinks to the next value only once every row beyond that has gone. It raises the
    columns' `rest` to what that leaves.
    """
    question, m, entries = sites.question, sites.m, []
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
        if sum(gone) + 1 >= len(values) or sites.drift.fills.farthest[column]:
            continue
        for end, count in zip((slice(None), slice(None, None, -1)), gone, strict=True):
            left = 1 - np.abs(values[end][: count + 1] - values[end][0]) / np.ptp(values)
            taken[end][:count] = -np.diff(left**2) / counts[end][:count]
        rows = np.flatnonzero(taken[places])
        entries.append((taken[places[rows]], rows, np.full(len(rows), column + 1)))
        sites.rest.low[column + 1] = -SINGLE_PRECISION
    if not entries:
        return None
    shares, *at = map(np.concatenate, zip(*entries, strict=True))
    return sparse.csr_array((shares, at), (question.problem.n_distinct, len(sites.vectors)))
