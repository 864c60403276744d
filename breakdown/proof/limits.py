"""What a proof knows about every minimiser after m bad rows, in the terms that criteria ask."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.model.sparse import squared_lengths

_OFFSET_ROUNDING = 1e-9

Rising = Callable[[Floats], Floats]
"""From models × sets × probes to a figure for each model, which never falls as a probe rises."""


@dataclass(frozen=True)
class Probes:
    """Linear functions a·θ of the model, such as coefficients and scores."""

    vectors: Floats
    """One a in each row, the intercept's entry first."""
    outside: Floats
    """The length of each one's part that the space does not hold."""

    def __len__(self) -> int:
        return len(self.vectors)

    @property
    def offsets(self) -> Floats:
        """The constant that is added to each a·θ."""
        return np.zeros(len(self))

    @property
    def linear(self) -> "Probes":
        """Without the offsets."""
        return self

    @property
    def sure_offsets(self) -> Floats:
        """Less the rounding of the offsets, and of adding them to a bound."""
        return self.offsets - _OFFSET_ROUNDING * np.abs(self.offsets)

    def shifted(self, offsets: Floats | float) -> "Probes":
        """With these added to the offsets."""
        total = self.offsets + offsets
        return _Shifted(self.linear, total) if total.any() else self.linear

    def at(self, theta: Floats) -> Floats:
        return self.vectors @ theta

    def at_each(self, thetas: Floats) -> Floats:
        """models × probes"""
        return thetas @ self.vectors.T

    def gradient(self, weights: Floats, theta: Floats) -> Floats:
        """Of their weighted sum."""
        return weights @ self.vectors

    @property
    def terms(self) -> int:
        """How many classes' rows of θ enter each one, and so add to its doubt."""
        return 1

    def __getitem__(self, places: Ints | Bools | slice) -> "Probes":
        return Probes(self.vectors[places], self.outside[places])

    def __neg__(self) -> "Probes":
        return Probes(-self.vectors, self.outside)

    def signed(self, signs: Floats) -> "Probes":
        return Probes(self.vectors * signs[:, None], self.outside)

    @property
    def sizes(self) -> tuple[Floats, Floats]:
        """Of each one's entry for the intercept, and of all the rest."""
        lengths = np.hypot(np.linalg.norm(self.vectors[:, 1:], axis=1), self.outside)
        return np.abs(self.vectors[:, 0]), lengths

    def dense(self) -> Floats:
        return self.vectors


class _Shifted(Probes):
    """a·θ + c, such as a score less its threshold.

    It has no `vectors`, so code that would take it for a·θ fails instead of proving something
    false. Code that allows for the `offsets` reads `linear.vectors`.
    """

    __repr__ = object.__repr__

    def __init__(self, linear: Probes, offsets: Floats) -> None:
        vars(self).update(_linear=linear, _offsets=offsets, outside=linear.outside)

    def __len__(self) -> int:
        return len(self.linear)

    @property
    def offsets(self) -> Floats:
        return vars(self)["_offsets"]

    @property
    def linear(self) -> Probes:
        return vars(self)["_linear"]

    def at(self, theta: Floats) -> Floats:
        return self.linear.at(theta) + self.offsets

    def at_each(self, thetas: Floats) -> Floats:
        return self.linear.at_each(thetas) + self.offsets

    def gradient(self, weights: Floats, theta: Floats) -> Floats:
        return self.linear.gradient(weights, theta)

    def __getitem__(self, places: Ints | Bools | slice) -> Probes:
        return self.linear[places].shifted(self.offsets[places])

    def __neg__(self) -> Probes:
        return (-self.linear).shifted(-self.offsets)

    def signed(self, signs: Floats) -> Probes:
        return self.linear.signed(signs).shifted(self.offsets * signs)

    @property
    def sizes(self) -> tuple[Floats, Floats]:
        return self.linear.sizes


class Limits:
    """This class knows nothing; each kind of proof overrides what it can bound.

    `wanted` is the bound that would satisfy the caller. A search stops improving one there, and a
    checker ignores it.
    """

    counts_only = False
    """It bounds `most_lost` alone, and that for the trained model, so `as_trained` leaves it."""

    exhaustive = False
    """It knows each minimiser, so it answers any question exactly."""

    @property
    def improves(self) -> bool:
        """Whether it is a search with work left, so that asking can tighten it."""
        return False

    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        """A lower bound on each probe."""
        return np.full(len(probes), -math.inf)

    def stays_positive(self, probe: Probes) -> bool:
        """Whether each of these is above 0. Some proofs know that without any bound on it."""
        return bool(np.all(self.least(probe, np.zeros(len(probe))) > 0))

    @property
    def broken_floor(self) -> float | None:
        """A lower bound on the clean objective over the criterion's half-space, if one is known."""
        return None

    def most_lost(self, probes: Probes, weights: Floats, wanted: float = 0.0) -> float:
        """An upper bound on the total weight of the probes that are at most 0 at one model."""
        return float(weights[~(self.least(probes, np.zeros(len(probes))) > 0)].sum())

    def least_of(self, sets: Sequence[Probes], figure: Rising) -> float:
        """A lower bound on a figure of some sets of probes, all of one length, at one model."""
        return float(figure(np.array([[self.least(probes) for probes in sets]]))[0])

    def widest_turn(self, wanted: float = 0.0) -> float:
        """An upper bound on the angle to the reference, in degrees."""
        return 180.0

    def pair_turns(self, wanted: float = 0.0) -> Floats:
        """The same for each pair of classes, or one bound for them all."""
        return np.array([self.widest_turn(wanted)])

    def standard_errors(self, probe: Floats) -> tuple[float, float]:
        """The least and the most that a·θ's Wald standard error can be."""
        return 0.0, math.inf

    def degrees_of_freedom(self) -> tuple[float, float]:
        """The fewest and the most that a t-test can have."""
        return 0.0, math.inf

    def least_with_error(self, probe: Floats, times: float) -> float:
        """A lower bound on a·θ + times·error, from a proof that bounds the two together."""
        return -math.inf

    def parts(self) -> Iterator["Limits"]:
        """Limits that together hold every minimiser, for a criterion that relates two bounds."""
        yield self

    def unmoved(self, scores: Probes) -> tuple["Limits", Floats]:
        """Limits for sums and differences of these rows' scores, and how far steps move each score.

        A step's effect is read from a probe as if that were one row, so a mix of rows needs this.
        """
        return self, np.zeros(len(scores))


class Loosest(Limits):
    """The model is the minimiser of one of several problems, each with its own limits."""

    def __init__(self, cases: Sequence[Limits]) -> None:
        self._cases = cases

    @property
    def improves(self) -> bool:
        return any(case.improves for case in self._cases)

    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        return np.min([case.least(probes, wanted) for case in self._cases], axis=0)

    def stays_positive(self, probe: Probes) -> bool:
        return all(case.stays_positive(probe) for case in self._cases)

    def most_lost(self, probes: Probes, weights: Floats, wanted: float = 0.0) -> float:
        return max(case.most_lost(probes, weights, wanted) for case in self._cases)

    def least_of(self, sets: Sequence[Probes], figure: Rising) -> float:
        return min(case.least_of(sets, figure) for case in self._cases)

    def widest_turn(self, wanted: float = 0.0) -> float:
        return max(case.widest_turn(wanted) for case in self._cases)

    def parts(self) -> Iterator[Limits]:
        return (part for case in self._cases for part in case.parts())

    def unmoved(self, scores: Probes) -> tuple[Limits, Floats]:
        cases, moves = zip(*(case.unmoved(scores) for case in self._cases), strict=True)
        return Loosest(cases), np.max(moves, axis=0)


@dataclass(frozen=True)
class Doubt:
    """How far a computed refit may lie from a true minimiser."""

    intercept: float = 0.0
    beta: float = 0.0
    entries: tuple[float, ...] = ()
    """A bound on each coefficient too, if one is known. Unlike `beta` it keeps to the columns'
    units, so the coefficient of a column in dollars is not doubted as much as one in shares."""

    @classmethod
    def relative(cls, beta: Floats, sizes: Floats | None, share: float) -> "Doubt":
        """That share of β, or of each class's. `sizes` are as `Question.column_sizes`."""
        ball = share * float(np.linalg.norm(beta, axis=-1).max())
        if sizes is None:
            return cls(beta=ball)
        scores = share * float(np.linalg.norm(beta * sizes, axis=-1).max())
        return cls(0.0, ball, tuple(np.minimum(scores / (sizes + 1e-150), ball).tolist()))

    def each(self, dimension: int) -> Floats:
        """A bound on each coefficient."""
        return np.array(self.entries) if self.entries else np.full(dimension, self.beta)

    def of(self, probes: Probes) -> Floats:
        if not (self.intercept or self.beta):
            return np.zeros(len(probes))
        probes = probes.linear
        intercepts, lengths = probes.sizes
        moves = self.beta * lengths
        if self.entries:
            boxed = np.abs(probes.vectors[:, 1:]) @ self.entries + self.beta * probes.outside
            moves = np.minimum(moves, boxed)
        return probes.terms * (self.intercept * intercepts + moves)

    def of_rows(self, features: Floats) -> Floats:
        """How far the score of each row in the space may be off."""
        moves = self.beta * np.sqrt(squared_lengths(features))
        if self.entries:
            moves = np.minimum(moves, np.abs(features) @ self.entries)
        return self.intercept + moves

    def within(self, other: "Doubt | None") -> "Doubt":
        """The tighter of two that both hold, with the other's `entries`."""
        if other is None:
            return self
        return Doubt(
            min(self.intercept, other.intercept), min(self.beta, other.beta), other.entries
        )
