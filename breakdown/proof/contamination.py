"""What a bad row is. Each kind holds its part of every proof, and says what a witness may do."""

import math
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.proof.changes import Change, Edit, Point
from breakdown.proof.worst_rows import Suspects


@dataclass(frozen=True)
class Effect:
    """One bad row turns row i's term c·ℓ(u) into keeps·c·ℓ(u) + flips·c̄·ℓ(−u), and may add a point.

    The proofs know a contamination by this, its radius, its ranges and its suspects alone.
    """

    keeps: bool
    flips: bool
    adds_point: bool

    @property
    def changes_row_count(self) -> bool:
        return self.keeps + self.flips + self.adds_point != 1

    def covers(self, edit: Edit | None, places: bool, inserts: bool) -> bool:
        """Whether it allows for everything that such a witness can do."""
        replaces = self.adds_point and not self.keeps
        edits = {
            None: True,
            Edit.FLIP: replaces or (self.flips and not self.keeps),
            Edit.DROP: not (self.keeps or self.flips or self.adds_point),
        }
        # A point that is added beside a flipped row would not stand for a row that is replaced.
        points = not places or (self.adds_point and not self.flips)
        return edits[edit] and points and inserts == self.keeps


@dataclass(frozen=True)
class Contamination:
    name: ClassVar[str]
    effect: ClassVar[Effect | None] = None
    """None proves nothing."""
    edit: ClassVar[Edit | None] = None
    """What a witness may do to a clean row within the radius, without a new point."""
    places: ClassVar[bool] = False
    """A witness may bring new points within the radius."""
    inserts: ClassVar[bool] = False
    """Those points join the rows, rather than replace some."""

    trusted: Bools | None = field(default=None, kw_only=True, compare=False)
    """The clean rows that cannot go bad."""
    groups: Ints | None = field(default=None, kw_only=True, compare=False)
    """Of each clean row, if a group's suspect rows go bad together. Counts are then of groups."""
    group_column: str | None = field(default=None, kw_only=True)
    """The table's column that names those groups."""
    whole_groups: bool = field(default=True, kw_only=True)
    """False where a bad row may stay as it is, as one class's side sees a flip between others."""

    def __init_subclass__(cls) -> None:
        # A kind that resembles another must not get its proof by accident.
        cls.effect = vars(cls).get("effect")
        if cls.effect and not cls.effect.covers(cls.edit, cls.places, cls.inserts):
            raise TypeError(f"{cls.__name__} lets a witness do what its effect leaves out.")

    def suspects(self, every_row: Suspects) -> Suspects:
        """Which of the clean rows it can change."""
        return replace(
            every_row, trusted=self.trusted, groups=self.groups, whole_groups=self.whole_groups
        )

    def radius(self, distances: Floats) -> float:
        """How far from the mean row a bad row may lie, given how far the clean ones do."""
        return math.inf

    @property
    def keeps_ranges(self) -> bool:
        """Whether each column of a new point lies between its least and greatest clean value."""
        return False

    def permits(self, change: Change, distance: float, radius: float) -> bool:
        """`distance` is from the mean row to the farthest row that the change leaves."""
        if isinstance(change, Point):
            known = self.places and change.inserted == self.inserts
        else:
            known = change is self.edit
        return known and distance <= radius * (1 + 1e-9)


class LabelFlip(Contamination):
    name = "label_flip"
    effect = Effect(keeps=False, flips=True, adds_point=False)
    edit = Edit.FLIP


class Drop(Contamination):
    name = "drop"
    effect = Effect(keeps=False, flips=False, adds_point=False)
    edit = Edit.DROP


class Arbitrary(Contamination):
    name = "arbitrary"
    effect = Effect(keeps=False, flips=False, adds_point=True)
    edit, places = Edit.FLIP, True


@dataclass(frozen=True)
class _WithinRadius(Contamination):
    given_radius: float | None = None
    given_within: str | None = None

    def radius(self, distances: Floats) -> float:
        return self.given_radius or (math.inf if self.keeps_ranges else float(distances.max()))

    @property
    def keeps_ranges(self) -> bool:
        return self.given_within == "range"


class Bounded(_WithinRadius):
    name = "bounded"
    effect = Effect(keeps=False, flips=False, adds_point=True)
    edit, places = Edit.FLIP, True


class Insert(_WithinRadius):
    name = "insert"
    effect = Effect(keeps=True, flips=False, adds_point=True)
    places, inserts = True, True


@dataclass(frozen=True)
class WrongOutcome(Contamination):
    """For a regression. Its `Effect` is only that no row comes or goes."""

    name = "outcome"
    effect = Effect(keeps=False, flips=True, adds_point=False)

    given_low: float | None = None
    given_high: float | None = None

    def ends(self, outcomes: Floats) -> tuple[Floats, Floats]:
        """Of each row's outcome, if it goes bad."""
        low = outcomes.min() if self.given_low is None else self.given_low
        high = outcomes.max() if self.given_high is None else self.given_high
        return np.full(len(outcomes), low), np.full(len(outcomes), high)

    def permits(self, change: Change, distance: float, radius: float) -> bool:
        return change in (Edit.LOWER, Edit.RAISE)


CONTAMINATIONS: dict[str, type[Contamination]] = {
    kind.name: kind for kind in (LabelFlip, Drop, Bounded, Insert, Arbitrary, WrongOutcome)
}
