"""What retrained steps add to the gradient, and the most that it takes from a box's inequality.

They add a sum of δₛ·(baseₛ + rateₛ·τₛ)·Aₛ over a few *sites*, with τₛ = Aₛ·d. A site is a
coordinate, whose δ is the change in its ridge, or a class's total gradient, whose δ is the change
in its weight. Most of a δ is a sum over the bad rows, and is charged to the rows that cause it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from breakdown.arrays import Floats, Ints, row_blocks
from breakdown.model.steps import Part
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.rigour import ROUNDING, InvalidProof, effect_of
from breakdown.proof.steps.drift import (
    balanced_masses,
    baseline_shifts,
    changed_parts,
    drift_of,
    level_jumps,
)
from breakdown.proof.steps.fills import missing_among
from breakdown.proof.steps.statistics import Range

_MOST_BY_ROWS = 0.7
"""Rows that can take more than this share of a variance or a class are not charged one by one."""


class Sites:
    """The steps' effect after m bad rows, as far as it does not depend on the box."""

    def __init__(self, question: BinaryQuestion, m: int, sigma: Floats, penalty: Floats) -> None:
        self.question, self.m, self.penalty = question, m, penalty
        self.parts, self.drift = changed_parts(question), drift_of(question, m)
        problem, drift = question.problem, self.drift
        self.coordinates = len(penalty) * bool(self.parts - {Part.WEIGHTS, Part.LEVELS})
        """So many sites come first: the intercept and each coefficient, or none."""
        signed = sigma * problem.signs * np.equal.outer([0, 1], problem.labels)
        gradients = np.column_stack([signed.sum(axis=1), signed @ problem.features])
        self.vectors = np.vstack([np.eye(len(penalty))[: self.coordinates], gradients])
        self.base, self.rate = np.ones(len(self.vectors)), np.zeros(len(self.vectors))
        self.rest = Range(*np.zeros((2, len(self.vectors))))
        """The part of each δ that no row is charged for."""
        self.rest.low[-2:], self.rest.high[-2:] = drift.weights.low - 1, drift.weights.high - 1
        self._variances = None
        if Part.SCALES in self.parts:
            self.rate[1:-2], self.base[1:-2] = penalty[1:], penalty[1:] * question.fit.beta
            self.rest.low[1:-2], self.rest.high[1:-2] = np.square(drift.scales) - 1
            self._variances = _Variances.of(self)
        self._classes = self._class_totals()
        if not np.isfinite(self.rest).all():
            raise InvalidProof("So many bad rows leave a scale unbounded.")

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
        question, steps = self.question, self.question.steps
        if not (steps and steps.balanced) or steps.penalty_per_row or steps.against_the_rest:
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
        if self._variances is not None and not effect.keeps:
            yield self._variances.columns + 1, self._variances.of_rows(rows)
        if self._classes is not None and not effect.keeps:
            joined = self.by_new_labels[1 - labels] * (effect.flips or effect.adds_point)
            masses = balanced_masses(self.question)[rows, None]
            yield np.array([-2, -1]), masses * (joined - self.by_new_labels[labels])

    @cached_property
    def by_new_labels(self) -> Floats:
        """labels × classes: what one more row adds to each class's δ."""
        assert self._classes is not None
        return 1 / self._classes.sum() - np.diag(1 / self._classes)

    def of_point(self, middle: Floats, spread: Floats) -> Floats:
        """The most that a new point's part of the δs costs, at so much for a unit of each."""
        cost = np.zeros(middle.shape[:-1])
        if (variances := self._variances) is not None:
            middles, spreads = (each[..., variances.columns + 1] for each in (middle, spread))
            far = ((middles + spreads) / variances.clean).max(axis=-1, initial=0)
            near = (spreads - middles).sum(axis=-1)
            cost += np.maximum(far * variances.reach**2 + near, 0) / variances.least_mass
        if self._classes is not None and effect_of(self.question).keeps:
            each = middle[..., -2:] @ self.by_new_labels.T
            cost += (each + spread[..., -2:] @ np.abs(self.by_new_labels).T).max(-1, initial=0)
        return cost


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


class Forces:
    """Where each τₛ lies in its interval: upper bounds on −(v + μd)·force, for each v and μ."""

    def __init__(self, sites: Sites, low: Floats, high: Floats) -> None:
        if not (low.shape == high.shape == sites.base.shape and low.max() < 0 < high.min()):
            raise InvalidProof("A site's interval does not hold the clean fit.")
        self.sites, self.low, self.high = sites, low, high
        ends = sites.base + sites.rate * np.array([low, high])
        self._middle, self._half = ends.mean(axis=0), (ends[1] - ends[0]) / 2
        self._rises = (ends * [low, high]).max(axis=0)
        """The most that (base + rate·τ)·τ is, and `_falls` the most that its negative is."""
        self._falls = _highest(-sites.base, sites.rate, low, high)
        theta, count = sites.question.fit.theta, sites.coordinates
        self.sizes = np.zeros(len(theta))
        """The most that each entry of θ is in size, if those are sites."""
        self.sizes[:count] = np.maximum(-theta[:count] - low[:count], theta[:count] + high[:count])
        self._bounded = np.zeros(len(low))

    @cached_property
    def margin_errors(self) -> Floats:
        """How far each row's moved cells take its margin."""
        sites, errors = self.sites, np.zeros(self.sites.question.problem.n_distinct)
        for column, rows, _ in sites.missing:
            errors[rows] += sites.drift.fills.farthest[column] * self.sizes[column + 1]
        return errors + (sites.shifts @ self.sizes[1:] if sites.shifts.any() else 0.0)

    def bound_coordinates(self, slopes: Floats) -> None:
        """Adds the forces that are known only in size. `slopes` are the ends of each row's cℓ′."""
        sites, question = self.sites, self.sites.question
        if not sites.coordinates:
            return
        problem, drift, bounded = question.problem, sites.drift, self._bounded
        by_score = np.sort(slopes * problem.signs, axis=0)
        steepest = problem.per_copy(np.abs(slopes).max(axis=0))
        gone = float(question.suspects.worst_sum(steepest, sites.m))

        def pull(rows: Ints | slice, all_of_them: bool) -> float:
            least, most = by_score[:, rows]
            if all_of_them:
                return max(-least.sum(), most.sum(), 0) + gone
            return max(np.maximum(-least, 0).sum(), np.maximum(most, 0).sum())

        for column, rows, surely in sites.missing:
            bounded[column + 1] += drift.fills.farthest[column] * pull(rows, surely)
        bounded[1:-2] += sites.shifts * pull(slice(None), True)
        if Part.CENTRES in sites.parts and problem.has_intercept:
            centres = drift.centres.farthest
            moved = float(centres @ self.sizes[1:])
            bounded[:-2] += sites.penalty[0] * np.append(moved, (self.sizes[0] + moved) * centres)
        for columns, shift in baseline_shifts(question, drift, sites.m, self.sizes[1:]):
            ridges = sites.penalty[columns + 1] * drift.scales.high[columns] ** 2
            bounded[columns + 1] += ridges * shift / level_jumps(question, columns)

    @cached_property
    def lowered_penalty(self) -> Floats:
        """P's diagonal, with the least of each `rest`."""
        penalty, count = self.sites.penalty.copy(), self.sites.coordinates
        penalty[:count] += self.sites.rate[:count] * np.maximum(self.sites.rest.low[:count], -1)
        return penalty

    def shared(self, v: Floats, mu: Floats, lent: Floats) -> Floats:
        """What no row is charged for, less μdᵀ·`lent`·d. That diagonal is a part of P."""
        sites, along, mu = self.sites, v @ self.sites.vectors.T, np.asarray(mu)[..., None]
        credit = np.append(lent[: sites.coordinates], [0.0, 0.0])
        terms = [
            _highest(
                -change * (sites.rate * along + mu * sites.base),
                mu * (change * sites.rate + credit),
                self.low,
                self.high,
            )
            - change * sites.base * along
            for change in sites.rest
        ]
        reach = np.abs(along) + mu * np.maximum(-self.low, self.high)
        return (np.maximum(*terms) + self._bounded * reach).sum(axis=-1) * (1 + ROUNDING)

    def of_rows(self, v: Floats, rows: slice) -> tuple[Floats, Floats]:
        """A bad copy costs the first (vectors × rows) plus μ times the other, or else 0."""
        along, firsts = v @ self.sites.vectors.T, []
        second = np.zeros(len(self.sites.question.problem.labels[rows]))
        for at, parts in self.sites.by_rows(rows):
            firsts.append((np.abs(along[..., at]) * self._half[at]) @ np.abs(parts).T)
            firsts[-1] -= (along[..., at] * self._middle[at]) @ parts.T
            second += (
                np.maximum(parts, 0) @ self._falls[at] - np.minimum(parts, 0) @ self._rises[at]
            )
        if len(firsts) == 1:
            return firsts[0], second
        # The two kinds of site take different shares, so neither may offset the other.
        none = np.zeros((*v.shape[:-1], len(second)))
        return sum((np.maximum(first, 0) for first in firsts), none), second

    def of_each_copy(self, v: Floats, mu: float) -> Floats:
        blocks = row_blocks(self.sites.question.problem.n_distinct)
        costs = (self.of_rows(v, block) for block in blocks)
        return np.concatenate([np.maximum(first + mu * second, 0) for first, second in costs])

    def of_point(self, v: Floats, mu: Floats) -> Floats:
        along, mu = v @ self.sites.vectors.T, np.asarray(mu)[..., None]
        middle = mu * (self._falls - self._rises) / 2 - along * self._middle
        spread = mu * (self._falls + self._rises) / 2 + np.abs(along) * self._half
        return self.sites.of_point(middle, spread)


def _highest(linear: Floats, square: Floats, low: Floats, high: Floats) -> Floats:
    """The maximum of linear·τ − square·τ² on each interval."""
    vertex = np.clip(linear / (2 * np.where(square > 0, square, math.inf)), low, high)
    return np.max([(linear - square * at) * at for at in (low, vertex, high)], axis=0)
