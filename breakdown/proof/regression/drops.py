"""Limits on a least-squares fit after dropped rows, from intervals that prove themselves.

With whitened residuals ρ and hat matrix G, a refit's residuals obey vᵢ = ρᵢ + Σ Gᵢⱼvⱼ over the
dropped rows j, and a·θ moves by Σ kⱼvⱼ. Small groups of fixed effects are left out of G, and
`Shifts` bounds their part.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from breakdown.arrays import Bools, Floats
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.regression.hat import Couplings, Hat
from breakdown.proof.regression.penalty import PenaltyForce
from breakdown.proof.regression.shifts import Shifts
from breakdown.proof.rigour import InvalidProof
from breakdown.proof.worst_rows import largest_sum

_SMALL_GROUP = 4
"""A group is small if it has fewer rows than this many times the dropped ones."""
_MOST_PASSES = 40


@dataclass(frozen=True)
class Box:
    """Each row's refitted residual, before its group's shift: 2 × rows, if dropped and if kept."""

    low: Floats
    high: Floats
    extra: float = 0.0
    """At least the length of what shifts and the penalty add to the whitened change in θ."""

    @property
    def either(self) -> tuple[Floats, Floats]:
        return self.low.min(axis=0), self.high.max(axis=0)


BoxT = TypeVar("BoxT", bound=Box)


def closed_box(image_of: Callable[[Box], BoxT], box: Box, lengths: Floats) -> BoxT:
    """The image of a box that holds its own image strictly, and so holds the refit.

    The boxes grow by a geometric series, so each pass guesses its sum and tries that.
    """
    before, guessed = math.inf, False
    for _ in range(_MOST_PASSES):
        image = image_of(box)
        if np.all((box.low < image.low) & (image.high < box.high)):
            return image_of(image)
        falls, rises = np.maximum(box.low - image.low, 0), np.maximum(image.high - box.high, 0)
        growth = float(np.linalg.norm(lengths * (falls + rises)[0]))
        ratio = math.nan if guessed else growth / (before + 1e-300)
        if ratio >= 1 or not math.isfinite(growth):
            break
        guessed, before = ratio > 0 or not growth, growth
        ahead = 1.2 * ratio / (1 - ratio) if ratio > 0 else 0.0
        spare = 0.01 * guessed * (image.high - image.low)
        box = Box(image.low - ahead * falls - spare, image.high + ahead * rises + spare)
    raise InvalidProof("The intervals do not prove themselves.")


class Drops:
    """For up to m dropped units."""

    def __init__(self, hat: Hat, m: int) -> None:
        projection, question = hat.projection, hat.question
        self.hat, self.m = hat, max(m, 1)
        sizes = np.bincount(projection.groups, projection.roots > 0)[projection.groups]
        has_groups = bool(projection.group_parts.any()) and not projection.has_intercept
        small = (sizes < _SMALL_GROUP * m) & ~hat.in_one_unit & (projection.roots > 0)
        small &= has_groups and question.suspects.groups is None
        apart = (small | hat.in_one_unit) & has_groups
        self.couplings = Couplings(hat, self.m, projection.group_parts * ~apart)
        self.basis_lengths = np.sqrt(projection.basis_leverages)
        self.shifts, self.penalty = Shifts(hat, small), PenaltyForce.of(hat, self.m)
        self.freedoms = 1 - self.couplings.leverages * (hat.units >= 0) - projection.rounding
        if not self.freedoms.min() > 0:
            raise InvalidProof("One row alone settles some coefficient.")

    def _image(self, start: Floats, error: float, heavy: Bools, box: Box) -> Box:
        """It holds `start`, and every v that some dropped units make of one in the box."""
        shifts = self.shifts
        falls, rises = self.couplings.sums(heavy, box.low[0], box.high[0])
        farthest = np.abs(shifts.shifts(*box.either)).max(axis=0)
        extra = shifts.worst(0 * start, farthest * shifts.basis_sums, self.m)
        extra += self.penalty_force(box, extra + error)
        beside = self.basis_lengths * extra + error
        low = (start - falls.dropped - beside) / self.freedoms, start - falls.kept - beside
        high = (start + rises.dropped + beside) / self.freedoms, start + rises.kept + beside
        pad = error + self.hat.projection.rounding * np.abs([low, high]).max(axis=0)
        return Box(np.minimum(low, start) - pad, np.maximum(high, start) + pad, extra)

    def penalty_force(self, box: Box, beside: float) -> float:
        """Its length, where other forces of this length act beside the dropped rows."""
        if not self.penalty.rate:
            return 0.0
        forces = self.basis_lengths * np.maximum(box.high[0], -box.low[0])
        return self.penalty.beside(beside + float(largest_sum(self.hat.by_unit(forces), self.m)))

    def closed(self, start: Floats, error: float) -> Box:
        """For residuals that are within `error` of `start` on the clean rows.

        A penalty that follows the rows is allowed for only if they are the fit's own residuals.
        """
        heavy, error = self.couplings.heavy(np.abs(start)), error + 1e-150
        first, lengths = (
            Box(np.array([start, start]), np.array([start, start])),
            self.couplings.lengths,
        )
        return closed_box(lambda box: self._image(start, error, heavy, box), first, lengths)


class HatLimits(Limits, ABC):
    hat: Hat

    @abstractmethod
    def _most(self, k: Floats) -> float:
        """That a probe with these influences can rise, but for the `_slack`."""

    @property
    @abstractmethod
    def _slack(self) -> float:
        """At least the whitened length of the rounding and of the penalty's force."""

    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        projection, vectors = self.hat.projection, probes.linear.vectors
        lengths, bounds = projection.lengths(vectors), probes.linear.at(self.hat.question.fit.theta)
        bounds += probes.sure_offsets - projection.rounding * np.abs(bounds)
        bounds -= lengths * (self.hat.inexactness + self._slack)
        for at in np.flatnonzero(np.isfinite(bounds)):
            bounds[at] -= self._most(-projection.influences(vectors[[at]])[0])
        return bounds


class DropLimits(HatLimits):
    def __init__(self, hat: Hat, m: int) -> None:
        self.hat, self.drops = hat, Drops(hat, m)
        self.box = self.drops.closed(hat.residuals, hat.inexactness)

    @cached_property
    def _slack(self) -> float:
        hat, box = self.hat, self.box
        rounding = hat.projection.rounding * float(np.linalg.norm(np.abs(box.either).max(0)))
        return rounding + self.drops.penalty_force(box, box.extra + hat.inexactness)

    @cached_property
    def _shifts(self) -> tuple[Floats, Floats]:
        return self.drops.shifts.shifts(*self.box.either)

    def _most(self, k: Floats) -> float:
        """That Σ kⱼvⱼ can be over the dropped rows, their groups' shifts included."""
        extras = np.max([a * b for a in self.drops.shifts.sums(k, k) for b in self._shifts], axis=0)
        gains = np.maximum(k * self.box.low[0], k * self.box.high[0]) * (self.hat.units >= 0)
        if len(extras):
            return self.drops.shifts.worst(gains, extras, self.drops.m)
        return float(largest_sum(self.hat.by_unit(gains), self.drops.m))
