"""Limits under wrong outcomes, and for losses whose curvature changes, from each row's move.

Whitened, a row's slope after a move of t is ρ + t + ε: its tangent and a remainder. Then
t = Σ G·v over the bad rows − Σ G·ε over the rows present. A bad row's force v is its tangent if it
is dropped, and the fall in its slope if its outcome is wrong.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from breakdown.arrays import Bools, Floats, quotients
from breakdown.model.outcomes import Bend
from breakdown.proof.changes import Edit
from breakdown.proof.regression.drops import Box, HatLimits, closed_box
from breakdown.proof.regression.hat import Couplings, Hat
from breakdown.proof.regression.penalty import PenaltyForce
from breakdown.proof.rigour import ROUNDING, InvalidProof
from breakdown.proof.worst_rows import largest_sum

_GROUPS_AS_COLUMNS, _WIDEST, _MOST_ENTRIES = 40, 300, 10_000_000
_LARGEST_BEND, _REFINEMENTS = 1e100, 4


@dataclass(frozen=True)
class _Image(Box):
    """Of whitened moves, for a row that is bad and for one that is not."""

    reach: float = 0.0
    """At least the length of the whitened change in θ and the fixed effects."""
    remainders: float = 0.0
    """At least that of ε."""


class MoveLimits(HatLimits):
    """For up to m bad units."""

    def __init__(self, hat: Hat, m: int) -> None:
        question, projection = hat.question, hat.projection
        self.hat, self.m, self.problem = hat, max(m, 1), question.problem
        self._drops = question.contamination.edit is Edit.DROP
        self._per_root = quotients(1, projection.roots)
        self._penalty = PenaltyForce.of(hat, self.m)
        if not self._drops:
            changes = np.any(np.array(question.outcome_ends) != self.problem.outcomes, axis=0)
            if (changes & (hat.units >= 0) & (self.problem.infinite_sides != 0)).any():
                raise InvalidProof("A wrong outcome can bring a fixed effect back from infinity.")
        # Least squares is linear in the outcomes, so its coefficients need no box.
        self._linear = self.problem.loss.quadratic and not self._drops
        still = np.zeros((2, len(hat.units)))
        moves = still if self._linear else (self.box.low[0], self.box.high[0])
        self.forces = self._forces_within(*moves)

    @cached_property
    def _couplings(self) -> Couplings:
        hat, projection = self.hat, self.hat.projection
        apart = hat.in_one_unit & (self._drops and not projection.has_intercept)
        return Couplings(hat, self.m, projection.group_parts * ~apart)

    @cached_property
    def box(self) -> _Image:
        still = np.zeros((2, len(self.hat.units)))
        heavy = self._couplings.heavy(np.abs(self._forces_within(*still)).max(axis=0))
        lengths = self._couplings.lengths
        return closed_box(lambda box: self._image(heavy, box), _Image(still, still), lengths)

    @property
    def score_moves(self) -> tuple[Floats, Floats]:
        """The ends of the change in each row's score, so long as the row is not dropped."""
        low, high = self._present(self.box)
        return low * self._per_root, high * self._per_root

    def _present(self, box: Box) -> tuple[Floats, Floats]:
        return (box.low[1], box.high[1]) if self._drops else box.either

    def _forces_within(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """The ends of each row's v, if it is bad and its move is between these."""
        hat, problem, suspect = self.hat, self.problem, self.hat.units >= 0
        if self._drops:
            return (hat.residuals + low) * suspect, (hat.residuals + high) * suspect
        least, most = hat.question.fit.scores + np.array([low, high]) * self._per_root
        falls = [
            problem.loss.slope(scores, problem.outcomes) - problem.loss.slope(scores, end)
            for scores in (least, most, np.clip(0, least, most))
            for end in hat.question.outcome_ends
        ]
        whitened = np.array(falls) * (problem.weights * self._per_root * suspect)
        return whitened.min(axis=0), whitened.max(axis=0)

    def _bend(self, box: Box) -> tuple[Bend, Floats]:
        """With the most that each row's t² can be."""
        low, high = self._present(box)
        moves = low * self._per_root, high * self._per_root
        bend = self.problem.loss.bend(self.hat.question.fit.scores, self.problem.outcomes, *moves)
        if not bend.most.max() < _LARGEST_BEND:
            raise InvalidProof("The intervals do not prove themselves.")
        return bend, np.maximum(low**2, high**2)

    def _image(self, heavy: Bools, box: Box) -> _Image:
        hat, projection, own = self.hat, self.hat.projection, self._couplings.leverages
        bend, squares = self._bend(box)
        low, high = self._forces_within(box.low[0], box.high[0])
        falls, rises = self._couplings.sums(heavy, low, high)
        # The squared length of the bad rows' force is the sum of each one's v times its G·v.
        terms = [
            v * (own * v + np.where(v > 0, rises.dropped, -falls.dropped)) for v in (low, high)
        ]
        force = math.sqrt(largest_sum(hat.by_unit(np.max(terms, axis=0)), self.m)) + hat.inexactness
        reach, remainders = self._reach(force, bend, squares)
        extra = self._penalty.at_the_fit + self._penalty.rate * reach
        lengths, parts = np.sqrt(projection.leverages), projection.group_parts
        in_group = np.bincount(projection.groups, parts * bend.most * np.sqrt(squares))
        by_parts = (
            np.sqrt(projection.basis_leverages) * remainders + parts * in_group[projection.groups]
        )
        beside = np.minimum(lengths * remainders, by_parts) + lengths * (extra + hat.inexactness)
        freedoms = 1 - self._drops * (own * (hat.units >= 0) + projection.rounding)
        if not freedoms.min() > 0:
            raise InvalidProof("One row alone settles some coefficient.")
        first, last = (hat.residuals * (hat.units >= 0),) * 2 if self._drops else (low, high)
        lows = np.array([(own * first - falls.dropped - beside) / freedoms, -falls.kept - beside])
        highs = np.array([(own * last + rises.dropped + beside) / freedoms, rises.kept + beside])
        lows, highs = np.maximum(lows, -lengths * reach), np.minimum(highs, lengths * reach)
        pad = projection.rounding * (np.abs(lows) + np.abs(highs))
        pad += ROUNDING * projection.roots + 1e-150
        return _Image(
            np.minimum(lows, 0) - pad, np.maximum(highs, 0) + pad, extra, reach, remainders
        )

    def _reach(self, force: float, bend: Bend, squares: Floats) -> tuple[float, float]:
        """How long the whole change is, R, and how long ε is.

        R² ≤ R·force − Σ ε·t, to which only the rows that lose curvature add.
        """
        force, left = force + self._penalty.at_the_fit, 1 - self._penalty.rate
        reach, within = math.inf, _knapsack(bend.softening, squares)
        if (stiffness := left - self._peak(bend.softening)) > 0:
            reach = force / stiffness
        for _ in range(_REFINEMENTS):
            reach = min(
                reach, (force + math.sqrt(force**2 + 4 * left * within(reach**2))) / 2 / left
            )
        weights = bend.most**2
        square = min(self._peak(weights) * reach**2, _knapsack(weights, squares)(reach**2))
        return reach, math.sqrt(square)

    @cached_property
    def _columns(self) -> tuple[Floats, Floats] | None:
        """Whitened rows whose products are the hat matrix, and the groups' parts left out."""
        projection, count = self.hat.projection, self.hat.projection.groups.max() + 1
        count *= count <= _GROUPS_AS_COLUMNS
        if projection.width + count > min(_WIDEST, _MOST_ENTRIES / len(projection.roots)):
            return None
        parts = projection.group_parts
        dummies = np.equal.outer(projection.groups, np.arange(count)) * parts[:, None]
        return np.hstack([self.hat.basis(slice(None)), dummies]), parts * (count == 0)

    def _peak(self, weights: Floats) -> float:
        """The most that Σ weight·t² over all rows can be, for a change of length 1."""
        highest = max(float(weights.max()), 0.0)
        if self._columns is None:
            return highest
        (columns, parts), projection = self._columns, self.hat.projection
        if parts.any():
            weights = np.maximum(weights, 0)
        peak = np.linalg.eigvalsh(columns.T @ (weights[:, None] * columns)).max(initial=0)
        peak += np.bincount(projection.groups, weights * parts**2).max()
        return min(highest, peak + projection.rounding * (np.abs(weights) @ projection.leverages))

    def _worst(self, gains: Floats) -> float:
        return float(largest_sum(self.hat.by_unit(gains), self.m))

    @cached_property
    def _slack(self) -> float:
        projection = self.hat.projection
        forces = np.sqrt(projection.leverages) * np.abs(self.forces).max(axis=0)
        moved = self._worst(forces) + (0 if self._linear else self.box.reach)
        return projection.rounding * moved + (0 if self._linear else self.box.extra)

    @cached_property
    def _last_bend(self) -> tuple[Bend, Floats]:
        return self._bend(self.box)

    def _most(self, k: Floats) -> float:
        """That Σ k·v over the bad rows, less Σ k·ε over the rows present, can be."""
        return self.with_remainders(k, np.maximum(k * self.forces[0], k * self.forces[1]))

    def with_remainders(self, k: Floats, gains: Floats) -> float:
        """The same, with these gains in place of each bad row's k·v."""
        if self._linear:
            return self._worst(gains)
        (bend, squares), square = self._last_bend, self.box.reach**2
        weights = np.maximum(-k * bend.low, -k * bend.high) * self._per_root
        rises = np.maximum(weights, 0)
        of_rises = min(_knapsack(rises, squares)(square), self._peak(rises) * square)
        # With signs the remainders cancel, but a dropped row no longer offsets the others.
        lost = (rises - weights) * np.maximum(self.box.low[0] ** 2, self.box.high[0] ** 2)
        with_signs = self._worst(gains + self._drops * lost) + self._peak(weights) * square
        return min(self._worst(gains) + of_rises, with_signs)


def _knapsack(weights: Floats, caps: Floats) -> Callable[[float], float]:
    """The most that Σ weight·x can be, with each x from 0 to its cap, as a function of Σ x."""
    order = np.argsort(-weights)
    weights, caps = np.append(weights[order], 0), caps[order]
    filled = np.cumsum(caps)

    def most(total: float) -> float:
        total = min(total, 2 * filled[-1])
        price = weights[last := np.searchsorted(filled, total)]
        return float(price * total + (weights[:last] - price) @ caps[:last]) * (1 + ROUNDING)

    return most
