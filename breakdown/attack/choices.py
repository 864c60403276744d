"""What an attack chooses among, ranked by gain: single copies of rows, or else whole groups."""

from dataclasses import dataclass, replace

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.proof.changes import Change, Edit
from breakdown.proof.corruption import Corruption
from breakdown.proof.question import Question
from breakdown.proof.worst_rows import largest, most_below


@dataclass(frozen=True)
class Choices:
    """Each entry is a row with its copies, or a group. A gain of −∞ rules its entry out."""

    places: Ints
    """Of each entry's row, or its group's number."""
    gains: Floats
    """Of one copy, or of the whole group."""
    sizes: Ints
    """How often each entry counts. A group counts once."""
    copies: Ints
    """Of each row, as are the `groups`."""
    groups: Ints | None

    @classmethod
    def of(cls, gains: Floats, copies: Ints, groups: Ints | None) -> "Choices":
        """`gains` are for one copy of each row, and so many `copies` of it may be chosen."""
        if groups is None:
            return cls(np.arange(len(gains)), gains, copies, copies, None)
        there = copies > 0
        places = np.flatnonzero(np.bincount(groups[there]))
        totals = np.bincount(groups[there], gains[there] * copies[there])[places].astype(float)
        return cls(places, totals, np.ones(len(places), np.int64), copies, groups)

    @classmethod
    def free(cls, question: Question, taken: Corruption, gains: Floats) -> "Choices":
        """Of the clean rows that can still go bad."""
        every = cls.of(gains, taken.free(question), question.suspects.groups)
        return every.where(np.isfinite(every.gains))

    @classmethod
    def held(cls, taken: Corruption, gains: Floats) -> "Choices":
        """Of its own `rows`, among which the places then are."""
        groups = None if taken.groups is None else taken.groups[taken.rows]
        return cls.of(gains, taken.row_counts, groups)

    def where(self, allowed: Bools) -> "Choices":
        return replace(self, sizes=self.sizes * allowed)

    def best(self, count: int) -> "Choices":
        """Up to so many, the best first."""
        at, sizes = largest(self.gains, count, self.sizes)
        return replace(self, places=self.places[at], gains=self.gains[at], sizes=sizes)

    def worst(self, count: int) -> "Choices":
        """Up to so many, the worst first."""
        found = replace(self, gains=-self.gains).best(count)
        return replace(found, gains=-found.gains)

    @property
    def helpful(self) -> "Choices":
        return self.where(self.gains > 0).best(self.count)

    @property
    def count(self) -> int:
        return int(self.sizes.sum())

    @property
    def total(self) -> float:
        return float(self.gains @ self.sizes)

    def most_below(self, total: float) -> int:
        """How many of them, in this order, gain less than `total`."""
        return most_below(np.maximum(self.gains, 0), self.sizes, total)

    @property
    def rows(self) -> tuple[Ints, Ints]:
        """Of the entries that `best` has left, and how many copies of each."""
        if self.groups is None:
            return self.places, self.sizes
        rows = np.flatnonzero(np.isin(self.groups, self.places) & (self.copies > 0))
        return rows, self.copies[rows]


def is_narrowed(question: Question) -> bool:
    """Whether rows are trusted or grouped. An attack may then run out of choices that help it."""
    return question.suspects.trusted is not None or question.suspects.groups is not None


def within_reach(question: Question, count: int) -> int:
    """That count, unless fewer can go bad and leave some row to train on."""
    if not is_narrowed(question):
        return count
    suspects = question.suspects
    empties = question.contamination.edit is Edit.DROP and suspects.counts.all()
    return min(count, suspects.n_units - int(empties))


def with_their_groups(
    question: Question, rows: Ints, change: Change, counts: Ints | None = None
) -> Corruption:
    """These suspect rows get the change, and so does the rest of a group that goes bad whole."""
    suspects = question.suspects
    if suspects.groups is not None:
        rows = suspects.rows_of(np.unique(suspects.groups[rows]))
        counts = suspects.counts[rows]
    return Corruption.on(question).adding(rows, change, counts)
