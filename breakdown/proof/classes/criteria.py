"""What broken means with several classes."""

from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.model.classes import pair_angles, pair_at, pair_normals, runners_up
from breakdown.proof.classes.limits import ClassLimits
from breakdown.proof.limits import Doubt, Probes

_SUMMED = 1e-11
"""Four stakes of 0.2 must count as 0.8."""
EXACT = Doubt()

Pair = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Turn:
    """Some pair's βⱼ − βₖ has turned that far. If it is zero, that counts as 90°."""

    reference: Floats
    """The clean fit's θ."""
    limit: float = 90.0

    def turns(self, theta: Floats, doubt: Doubt = EXACT) -> tuple[Floats, Floats]:
        """The least and the most that each pair has turned, if each class is within the doubt."""
        lengths = np.linalg.norm(pair_normals(theta[:, 1:]), axis=1)
        blur = 2 * doubt.beta / (lengths + 1e-100)
        spread = np.where(blur < 1, np.degrees(np.arcsin(np.minimum(blur, 1))), 180)
        angles = pair_angles(self.reference[:, 1:], theta[:, 1:])
        return angles - spread * (lengths > 0), angles + spread

    def reading(self, theta: Floats) -> float:
        return float(self.turns(theta)[0].max())

    def broken(self, theta: Floats, doubt: Doubt = EXACT) -> bool:
        return bool(self.turns(theta, doubt)[0].max() >= self.limit)

    def weakest_pair(self, clean: Floats, theta: Floats) -> Pair:
        return pair_at(int(self.turns(theta)[0].argmax()), len(theta))

    def holds_within(self, limits: ClassLimits) -> bool:
        if self.limit == 90:
            return bool(np.all(limits.alongs() > 0))
        return bool(limits.turns().max() < self.limit)


@dataclass(frozen=True, eq=False)
class Kept:
    """A metric: the total stake of the rows that get their class is below the limit."""

    vectors: Floats
    classes: Ints
    stakes: Floats
    limit: float = 0.0

    def leads(self, theta: Floats) -> Floats:
        """Each row's score for its class, less the best of the others."""
        scores, rows = self.vectors @ theta.T, np.arange(len(self.classes))
        return scores[rows, self.classes] - scores[rows, runners_up(scores, self.classes)]

    def lost(self, theta: Floats, doubt: Doubt = EXACT) -> Bools:
        """Surely so. Without a doubt, a tie goes to the first class."""
        if doubt == EXACT:
            return (self.vectors @ theta.T).argmax(axis=1) != self.classes
        blur = doubt.of(Probes(self.vectors, np.zeros(len(self.vectors))))
        return self.leads(theta) + 2 * blur < 0

    def value(self, theta: Floats, doubt: Doubt = EXACT) -> float:
        return round(float(self.stakes @ ~self.lost(theta, doubt)), 11)

    def reading(self, theta: Floats) -> float:
        return self.value(theta)

    def broken(self, theta: Floats, doubt: Doubt = EXACT) -> bool:
        return self.value(theta, doubt) < self.limit - 2 * _SUMMED

    def weakest_pair(self, clean: Floats, theta: Floats) -> Pair | None:
        """The class that loses the most stake to one other, and that other."""
        lost, flows = self.lost(theta) & ~self.lost(clean), np.zeros((len(theta),) * 2)
        winners = (self.vectors[lost] @ theta.T).argmax(axis=1)
        np.add.at(flows, (self.classes[lost], winners), self.stakes[lost])
        return divmod(int(flows.round(11).argmax()), len(theta)) if lost.any() else None

    def floor(self, limits: ClassLimits) -> float:
        return round(max(0.0, 1 - limits.most_lost(self.vectors, self.classes, self.stakes)), 11)

    def holds_within(self, limits: ClassLimits) -> bool:
        # Even if nothing is asked, there must be a fit.
        exists = limits.leads(self.vectors[:1], self.classes[:1])[0] > -np.inf
        return bool(exists and self.floor(limits) >= self.limit - 2 * _SUMMED)


class OneKept(Kept):
    """One row's prediction, which is read as its class's lead."""

    def reading(self, theta: Floats) -> float:
        return float(self.leads(theta)[0])


ClassCriterion = Turn | Kept
