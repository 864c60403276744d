"""What bad rows can do to a vote of copies, each trained on its own part of the rows.

A part is *spoiled* if it loses or gains a row, or one of its labels changes. Its copy may then vote
in any way on every row, or not at all. Any other copy votes as before. The proof only counts.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from breakdown.arrays import Bools, Floats, Ints
from breakdown.proof.rigour import ROUNDING, InvalidProof
from breakdown.proof.worst_rows import Suspects, largest_sum

Ballots = NDArray[np.int16]
"""Copies × rows: a class's number, or a negative one for no vote."""


def tally(ballots: Ballots, n_classes: int) -> Ints:
    """Rows × classes."""
    return np.column_stack([(ballots == each).sum(axis=0) for each in range(n_classes)])


@dataclass(frozen=True)
class Reach:
    """The sets of parts that some bad rows can spoil."""

    exposed: Bools
    """The parts that hold a suspect row."""
    among_exposed: int
    """The most of those in which a row is dropped, replaced or relabelled."""
    anywhere: int
    """The most parts that get a new row."""
    groups: Any = None
    """Sparse, groups × parts: 1 where the group has a suspect row."""
    n_groups: int = 0
    """That go bad."""

    @classmethod
    def of(
        cls, parts: Ints, n_parts: int, suspects: Suspects, units: int, *, takes: bool, adds: bool
    ) -> "Reach":
        """A bad row `takes` the place of a clean one, or `adds` new features, or both."""
        rows = np.flatnonzero(suspects.exposed)
        exposed = np.bincount(parts[rows], minlength=n_parts) > 0
        if not takes:
            return cls(exposed, 0, min(units, n_parts))
        anywhere = adds * min(suspects.most_rows(units), n_parts)
        if suspects.groups is None:
            return cls(exposed, min(units, n_parts), anywhere)
        pairs = np.unique([suspects.groups[rows], parts[rows]], axis=1)
        shape = int(suspects.groups.max()) + 1, n_parts
        groups = sparse.csr_array((np.ones(pairs.shape[1]), tuple(pairs)), shape)
        return cls(exposed, int(largest_sum(groups.sum(axis=1), units)), anywhere, groups, units)

    def most_of(self, inside: Any, outside: Any) -> Any:
        """How many of some parts can be spoiled, if so many of them are exposed and are not."""
        reachable = inside + np.minimum(outside, self.anywhere)
        return np.minimum(reachable, self.among_exposed + self.anywhere)

    @property
    def most_parts(self) -> int:
        return int(self.most_of(self.exposed.sum(), (~self.exposed).sum()))

    def worst_parts(self, values: Floats) -> Ints:
        """Those with the greatest sum, if each of a group's parts could be chosen freely."""
        order = np.argsort(-values, kind="stable")
        outside = ~self.exposed[order]
        return order[~outside | (np.cumsum(outside) <= self.anywhere)][: self.most_parts]

    def worst_sum(self, values: Floats) -> float:
        """No set of spoiled parts has more. No value is negative."""
        most = float(values[self.worst_parts(values)].sum())
        if self.groups is None:
            return most
        of_groups = largest_sum(self.groups @ values, self.n_groups)
        return min(most, float(of_groups + largest_sum(values, self.anywhere)))


@dataclass(frozen=True, eq=False)
class VoteLimits:
    """What holds of the vote on some rows, whichever parts within the reach are spoiled."""

    ballots: Ballots
    precedence: Ints
    reach: Reach

    @cached_property
    def _tallies(self) -> tuple[Ints, Ints]:
        """Of the exposed parts, and of the others."""
        exposed, n_classes = self.reach.exposed, len(self.precedence)
        return tally(self.ballots[exposed], n_classes), tally(self.ballots[~exposed], n_classes)

    def leads(self, first: Any, second: Any) -> tuple[Ints, Ints]:
        """The first class's votes less the second's in each row: now, and the least after.

        A spoiled part takes one off unless it voted for the second, and another if for the first.
        """
        reach, rows = self.reach, np.arange(self.ballots.shape[1])
        ours, theirs = ([each[rows, at] for each in self._tallies] for at in (first, second))
        not_theirs = reach.exposed.sum() - theirs[0], (~reach.exposed).sum() - theirs[1]
        now = ours[0] + ours[1] - theirs[0] - theirs[1]
        return now, now - reach.most_of(*ours) - reach.most_of(*not_theirs)

    def margins(self, first: Any, second: Any) -> tuple[Ints, Ints]:
        """Likewise, but positive exactly where the first wins, by more votes or by the tie."""
        wins_ties = self.precedence[first] < self.precedence[second]
        now, least = self.leads(first, second)
        return now + wins_ties, least + wins_ties

    def contest(self, classes: Ints) -> "Contest":
        """For each row's keeping that class."""
        rivals = np.arange(len(self.precedence))
        now, least = np.transpose([self.margins(classes, rival) for rival in rivals], (1, 2, 0))
        others = rivals != classes[:, None]
        return Contest(self, classes, others & (least <= 0), now)

    def possibly(self, classes: Ints) -> Bools:
        """False where some other class surely beats that one."""
        rivals = range(len(self.precedence))
        beaten = [(self.margins(rival, classes)[1] > 0) & (rival != classes) for rival in rivals]
        return ~np.any(beaten, axis=0)


@dataclass(frozen=True, eq=False)
class Contest:
    limits: VoteLimits
    classes: Ints
    threats: Bools
    """Rows × classes: those that can overtake the row's class."""
    margins: Ints
    """Rows × classes: over each of them, with no bad rows."""

    @cached_property
    def safe(self) -> Bools:
        return np.asarray(~self.threats.any(axis=1))

    @cached_property
    def _least_margins(self) -> Floats:
        return np.asarray(np.where(self.threats, self.margins, np.inf).min(axis=1))

    @cached_property
    def at_risk(self) -> Ints:
        """The rows that have their class, and can lose it."""
        return np.flatnonzero(~self.safe & (self._least_margins > 0))

    @cached_property
    def pushes(self) -> Floats:
        """Parts × rows at risk. A row is lost only if those of the spoiled parts add up to 1."""
        rows = self.at_risk
        ballots, threats = self.limits.ballots[:, rows], self.threats[rows]
        for_the_only_rival = (threats.sum(axis=1) == 1) & (ballots == threats.argmax(axis=1))
        falls, needed = (
            1 + (ballots == self.classes[rows]) - for_the_only_rival,
            self._least_margins,
        )
        # Where every fall is even, so is their sum.
        is_even = ~(falls == 1).any(axis=0)
        return np.asarray(falls / (needed[rows] + is_even * (needed[rows] % 2)))

    def most_lost(self, weights: Floats, multipliers: Floats | None = None) -> float:
        """The most weight that lacks its class at once. One set of parts cannot turn every row.

        The `multipliers`, one for each row at risk, are the dual of the linear program over which
        parts are spoiled. Any within [0, 1] give a bound.
        """
        lost, stakes = float(weights[~self.safe].sum()), weights[self.at_risk]
        if multipliers is None:
            return lost
        if multipliers.shape != stakes.shape or not np.all((multipliers >= 0) & (multipliers <= 1)):
            raise InvalidProof("A joint count needs a multiplier in [0, 1] for each row at risk.")
        priced, whole = multipliers * stakes, float(stakes.sum())
        joint = whole - priced.sum() + self.limits.reach.worst_sum(self.pushes @ priced)
        joint += ROUNDING * whole
        if len(units := np.unique(stakes[stakes > 0])) == 1:
            joint = units[0] * math.floor(joint / units[0])
        return lost - max(whole - float(joint), 0.0)
