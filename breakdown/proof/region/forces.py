"""The most that retrained steps take from a box's inequality, by the sites at which they act."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.model.steps import Part
from breakdown.proof.geometry import parabola_peaks
from breakdown.proof.region.sites import Sites
from breakdown.proof.rigour import ROUNDING, InvalidProof, effect_of
from breakdown.proof.steps.drift import (
    baseline_shifts,
    level_jumps,
)


class Forces:
    """Where each τₛ lies in its interval: upper bounds on −(v + μd)·force, for each v and μ."""

    def __init__(self, sites: Sites, low: Floats, high: Floats) -> None:
        if not (low.shape == high.shape == sites.base.shape and low.max() < 0 < high.min()):
            raise InvalidProof("A site's interval does not hold the clean fit.")
        self.sites, self.low, self.high = sites, low, high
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

        def total_slope(rows: Ints | slice, all_of_them: bool) -> float:
            least, most = by_score[:, rows]
            if all_of_them:
                return max(-least.sum(), most.sum(), 0) + gone
            return max(np.maximum(-least, 0).sum(), np.maximum(most, 0).sum())

        for column, rows, surely in sites.missing:
            bounded[column + 1] += drift.fills.farthest[column] * total_slope(rows, surely)
        bounded[1:-2] += sites.shifts * total_slope(slice(None), True)
        if Part.CENTRES in sites.parts and problem.has_intercept:
            centres = drift.centres.farthest
            moved = float(centres @ self.sizes[1:])
            bounded[:-2] += sites.penalty[0] * np.append(moved, (self.sizes[0] + moved) * centres)
        for columns, shift in baseline_shifts(question, drift, sites.m, self.sizes[1:]):
            ridges = sites.penalty[columns + 1] * drift.scales.high[columns] ** 2
            bounded[columns + 1] += ridges * shift / level_jumps(question, columns)

    @property
    def largest(self) -> Floats:
        """The most that each site's force is in size, as a multiple of Aₛ."""
        sites = self.sites
        levers = np.abs(sites.base + sites.rate * np.array([self.low, self.high])).max(axis=0)
        return np.abs(sites.whole).max(axis=0) * levers + self._bounded

    @cached_property
    def set_aside(self) -> Floats:
        """Of P's diagonal: what an ellipsoid keeps out of its matrix, to pay for lower scales."""
        falls, count = -self.sites.whole.low, self.sites.coordinates
        aside = np.zeros(len(self.sites.penalty))
        aside[:count] = (self.sites.rate * np.minimum(1.5 * falls, (1 + falls) / 2))[:count]
        return aside

    def costs(self, v: Floats, mu: Floats, lent: Floats) -> "Costs":
        """Less μdᵀ·`lent`·d, for a diagonal that the inequality's left side can spare."""
        sites, along, mu = self.sites, v @ self.sites.vectors.T, np.asarray(mu)[..., None]
        credit, linear = np.append(lent[: sites.coordinates], [0.0, 0.0]), sites.base * along
        # What is left beside the linear part is convex in δ and 0 at 0, so chords bound it.
        falling, rising = (
            parabola_peaks(
                -change * (sites.rate * along + mu * sites.base),
                mu * (change * sites.rate + credit),
                self.low,
                self.high,
            )
            / np.where(change, np.abs(change), 1)
            for change in sites.whole
        )
        rising, falling = rising - linear, falling + linear
        shared = np.maximum(sites.rest.high * rising, -sites.rest.low * falling)
        shared += self._bounded * (np.abs(along) + mu * np.maximum(-self.low, self.high))
        return Costs(sites, rising, falling, shared.sum(axis=-1) * (1 + ROUNDING))


@dataclass(frozen=True)
class Costs:
    """For some v and μ."""

    sites: Sites
    rising: Floats
    falling: Floats
    """What each unit by which a site's δ rises or falls can cost."""
    shared: Floats
    """What no row is charged for."""

    def __getitem__(self, places: slice) -> "Costs":
        return Costs(self.sites, self.rising[places], self.falling[places], self.shared[places])

    def of_copies(self, rows: slice) -> Floats:
        """Each kind of site takes its own share of a row, so none offsets another."""
        count = len(self.sites.question.problem.labels[rows])
        each = (self._charged(changes, at) for at, changes in self.sites.by_rows(rows))
        costs = sum(each, np.zeros((*self.shared.shape, count)))
        if self.sites.extremes is not None:
            falling = np.maximum(self.falling, 0).reshape(-1, self.falling.shape[-1])
            costs += (falling @ self.sites.extremes[rows].T).reshape(costs.shape)
        return costs

    @property
    def of_point(self) -> Floats:
        sites, cost = self.sites, np.zeros(self.shared.shape)
        if (variances := sites.variances) is not None:
            rising, falling = (
                each[..., variances.columns + 1] for each in (self.rising, self.falling)
            )
            far = (rising / variances.clean).max(axis=-1, initial=0) * variances.reach**2
            cost += np.maximum(far + falling.sum(axis=-1), 0) / variances.least_mass
        if sites.class_totals is not None and effect_of(sites.question).keeps:
            cost += self._charged(sites.by_new_labels, np.array([-2, -1])).max(axis=-1)
        return cost

    def _charged(self, changes: Floats, at: Ints) -> Floats:
        """For each row of changes to these sites' δs, or for any share of it."""
        prices = np.concatenate([self.rising[..., at], self.falling[..., at]], axis=-1)
        amounts = np.maximum(np.hstack([changes, -changes]), 0)
        # With more than two axes, numpy would multiply once for each direction.
        costs = prices.reshape(self.shared.size, -1) @ amounts.T
        return np.maximum(costs, 0, out=costs).reshape(*self.shared.shape, len(changes))
