"""Every set of up to m flipped or dropped rows, or of groups, as arrays."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import comb

from breakdown.arrays import Ints
from breakdown.proof.changes import Edit
from breakdown.proof.corruption import Corruption
from breakdown.proof.question import Question
from breakdown.proof.worst_rows import Suspects


class Changes(NamedTuple):
    """Each is sets × changes. A change of no copies only fills its place."""

    rows: Ints
    counts: Ints
    steps: Ints
    """How many classes on a flip moves them."""


def _ways(question: Question) -> int:
    """In which one row can go bad. A regression's outcome has one way to flip."""
    flips = question.contamination.edit is Edit.FLIP
    return question.problem.n_classes - 1 if flips and question.several_classes else 1


def counts_by_size(question: Question, most: int) -> Iterator[float]:
    """Of the sets of no units, of one, and so on."""
    suspects, ways = question.suspects, _ways(question)
    if suspects.groups is None:
        rows = int(np.count_nonzero(suspects.counts))
        for size in range(most + 1):
            # A row with copies may be chosen again.
            again = math.comb(max(rows * ways + size - 1, 0), size)
            yield again if suspects.folded else math.comb(rows, size) * ways**size
        return
    logs = np.log(comb(suspects.counts + ways - 1, ways - 1)) / suspects.row_copies
    of_groups = np.exp(np.minimum(suspects.by_group(logs)[suspects.sizes > 0], 30)).round()
    # For each group, the sets of this size that end with it.
    ending = of_groups
    yield 1
    for _ in range(most):
        yield float(ending.sum())
        ending = of_groups * (np.cumsum(ending) - ending)


@dataclass(frozen=True)
class Sets:
    """A *choice* is one way for one unit to go bad. The smaller sets come first."""

    question: Question
    choices: Changes
    """What each choice changes. The last changes nothing."""
    members: Ints
    """sets × units: each set's choices in rising order, and then −1s."""
    parents: Ints
    """The place of each set without its last choice."""
    ends: list[int]
    """How many sets have no units, at most one, and so on."""

    @classmethod
    def up_to(cls, question: Question, m: int) -> Self:
        suspects, ways = question.suspects, _ways(question)
        most = min(suspects.units_within(m), suspects.n_units)
        if suspects.groups is None or not most:
            units = np.flatnonzero(suspects.counts).repeat(ways)
            steps = np.arange(len(units)) % ways + 1
            listed = np.array([units, np.ones_like(units), steps])[:, :, None]
            room = suspects.counts[units]
        else:
            units, listed = _choices_of_groups(suspects, ways)
            room = np.ones_like(units)
        members, parents = [np.full((1, max(most, 1)), -1)], [np.zeros(1, np.int64)]
        ends, first = [1], np.zeros(1, np.int64)
        for size in range(most):
            sizes = len(units) - first
            origins = np.arange(len(first)).repeat(sizes)
            grown = members[-1][origins]
            grown[:, size] = last = np.arange(len(origins)) + len(units) - sizes.cumsum()[origins]
            # A unit is chosen at most as often as it has copies. Its choices are neighbours.
            taken = (units[grown[:, : size + 1]] == units[last, None]).sum(axis=1)
            first = np.where(taken < room[last], last, np.searchsorted(units, units[last], "right"))
            parents.append(origins + ends[-1] - len(members[-1]))
            members.append(grown)
            ends.append(ends[-1] + len(grown))
        choices = Changes(*np.pad(listed, ((0, 0), (0, 1), (0, 0))))
        return cls(question, choices, np.vstack(members), np.concatenate(parents), ends)

    @classmethod
    def of(cls, question: Question, corruptions: Sequence[Corruption]) -> Self:
        """Only these, each as one choice."""
        count = len(corruptions)
        listed = np.zeros((3, count + 1, max(len(one.rows) for one in corruptions)), np.int64)
        for place, one in enumerate(corruptions):
            listed[:, place, : len(one.rows)] = one.rows, one.row_counts, -one.choices * one.flipped
        members, parents = np.arange(count)[:, None], np.zeros(count, np.int64)
        return cls(question, Changes(*listed), members, parents, [0, count])

    def __len__(self) -> int:
        return len(self.members)

    def changes(self, places: Ints) -> Changes:
        members = self.members[places]
        return Changes(*(each[members].reshape(len(members), -1) for each in self.choices))

    def last_alone(self, places: Ints) -> Ints:
        """The place of the set that is only each one's last choice."""
        return self.members[places].max(axis=1) + 1

    def corruption(self, place: int) -> Corruption:
        edit, changes = self.question.contamination.edit, self.changes(np.array([place]))
        assert edit is not None
        rows, counts, steps = (each[changes.counts > 0] for each in changes)
        return Corruption.on(self.question).adding(rows, edit, counts, steps)


def _choices_of_groups(suspects: Suspects, ways: int) -> tuple[Ints, Ints]:
    """Each one's group, and its changes. With several classes each copy takes its own new label."""
    groups, changes = list[int](), list[Ints]()
    for group in np.flatnonzero(suspects.sizes).tolist():
        rows = suspects.rows_of(np.array([group]))
        counts = suspects.counts[rows]
        if ways == 1:
            changes.append(np.array([rows, counts, np.ones_like(rows)]))
        else:
            copies, labels = rows.repeat(counts), range(1, ways + 1)
            each = (itertools.combinations_with_replacement(labels, count) for count in counts)
            for steps in itertools.product(*each):
                changes.append(np.array([copies, np.ones_like(copies), [*itertools.chain(*steps)]]))
        groups += [group] * (len(changes) - len(groups))
    listed = np.zeros((3, len(changes), max(each.shape[1] for each in changes)), np.int64)
    for place, one in enumerate(changes):
        listed[:, place, : one.shape[1]] = one
    return np.array(groups), listed
