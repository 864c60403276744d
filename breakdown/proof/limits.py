"""What a proof knows about every minimiser after m bad rows, in the terms that criteria ask."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Probes:
    """Linear functions a·θ of the model, such as coefficients and scores."""

    vectors: Floats
    """One a in each row, the intercept's entry first."""
    outside: Floats
    """The length of each one's part that the space does not hold."""

    def __len__(self) -> int:
        return len(self.vectors)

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


class Limits:
    """This class knows nothing; each kind of proof overrides what it can bound.

    `wanted` is the bound that would satisfy the caller. A search stops improving one there, and a
    checker ignores it.
    """

    @property
    def improves(self) -> bool:
        """Whether it is a search with work left, so that asking can tighten it."""
        return False

    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        """A lower bound on each probe."""
        return np.full(len(probes), -math.inf)

    def most_lost(self, probes: Probes, stakes: Floats, wanted: float = 0.0) -> float:
        """An upper bound on the total stake of the probes that are at most 0 at one model."""
        return float(stakes[~(self.least(probes, np.zeros(len(probes))) > 0)].sum())

    def widest_turn(self, wanted: float = 0.0) -> float:
        """An upper bound on the angle to the reference, in degrees."""
        return 180.0

    def standard_errors(self, probe: Floats) -> tuple[float, float]:
        """The least and the most that a·θ's Wald standard error can be."""
        return 0.0, math.inf

    def parts(self) -> Iterator["Limits"]:
        """Limits that together hold every minimiser, for a criterion that relates two bounds."""
        yield self


@dataclass(frozen=True)
class Doubt:
    """How far a computed refit may lie from a true minimiser."""

    intercept: float = 0.0
    beta: float = 0.0

    def of(self, probes: Probes) -> Floats:
        if not (self.intercept or self.beta):
            return np.zeros(len(probes))
        intercepts, lengths = probes.sizes
        return self.intercept * intercepts + self.beta * lengths
