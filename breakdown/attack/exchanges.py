"""A campaign's last stage where rows are trusted or grouped: exchanges that refits judge.

A gain is exact only to first order, which says little of a large group or of the last few suspect
rows. So here gains only order the sets that are tried, and the search always goes on from the best
refit that has an untried neighbour. With few groups it tries every set.
"""

import heapq
import itertools
from collections.abc import Callable, Iterator
from typing import Generic, Protocol, TypeVar

import numpy as np

from breakdown.arrays import Bools, Floats
from breakdown.attack.choices import Choices
from breakdown.budget import Budget
from breakdown.model.problem import Solution
from breakdown.proof.corruption import Corruption
from breakdown.proof.question import Question

_MOST_GIVEN_UP = 12
_FAILED_SEARCH = 10
"""About how many refits a solver spends on rows that have no fit."""


class Attempt(Protocol):
    """Some bad rows, and the best refit on them that a campaign knows."""

    @property
    def corruption(self) -> Corruption: ...

    @property
    def best(self) -> Solution: ...


AttemptT = TypeVar("AttemptT", bound=Attempt)


class Course(Protocol[AttemptT]):
    """What exchanges need of a campaign."""

    @property
    def question(self) -> Question: ...

    def value(self, position: AttemptT) -> float:
        """What it tries to lower."""

    def row_gains(self, position: AttemptT) -> Floats:
        """Of one copy of each clean row: what it gains, or would if it went bad."""

    def holding(self, position: AttemptT, rows: Bools) -> AttemptT | None:
        """The refit with just these rows bad. None if they leave nothing to train on."""


class Exchanges(Generic[AttemptT]):
    """It tries no set twice, and its refits are shared among all that it is asked."""

    def __init__(
        self, course: Course[AttemptT], affordable: float, budget: Budget, of_rows: bool = False
    ) -> None:
        """With `of_rows`, it searches as hard among any rows as among groups."""
        self.course, self.budget, self.suspects = course, budget, course.question.suspects
        suspects, refits = self.suspects, 0
        if suspects.groups is not None or of_rows:
            refits = budget.pick(30, 100, 400)
        elif suspects.trusted is not None and not suspects.folded:
            refits = budget.pick(6, 20, 80)
        self.refits_left = int(min(refits, affordable))
        self._tried = {frozenset[int]()}
        self._units = (
            np.arange(len(suspects.counts)) if suspects.groups is None else suspects.groups
        )

    def around(self, start: AttemptT, most: int) -> Iterator[AttemptT]:
        """Each new refit, with up to `most` rows or groups."""
        order = itertools.count()
        queue = [(self.course.value(start), next(order), start, self._neighbours(start, most))]
        while queue and self.refits_left > 0 and not self.budget.expired():
            _, _, position, neighbours = queue[0]
            chosen = next((each for each in neighbours if each not in self._tried), None)
            if chosen is None:
                heapq.heappop(queue)
                continue
            self._tried.add(chosen)
            self.refits_left -= 1
            rows = np.isin(self._units, [*chosen]) & (self.suspects.counts > 0)
            if (found := self.course.holding(position, rows)) is not None:
                value = self.course.value(found)
                self.refits_left -= _FAILED_SEARCH * (value == np.inf and not found.best.converged)
                heapq.heappush(queue, (value, next(order), found, self._neighbours(found, most)))
                yield found

    def first(
        self, start: AttemptT, most: int, broken: Callable[[AttemptT], bool]
    ) -> AttemptT | None:
        return next(filter(broken, self.around(start, most)), None)

    def fewest(self, start: AttemptT, broken: Callable[[AttemptT], bool]) -> AttemptT:
        """From a position that is broken."""
        while (found := self.first(start, len(start.corruption) - 1, broken)) is not None:
            start = found
        return start

    def _neighbours(self, position: AttemptT, most: int) -> Iterator[frozenset[int]]:
        """The sets that the gains rank best, then each that adds one, gives one up, or both."""
        held = frozenset(self._units[position.corruption.rows].tolist())
        gains = self.course.row_gains(position)
        every = Choices.of(gains, self.suspects.counts, self.suspects.groups)
        every = every.where(np.isfinite(every.gains))
        for best in (every.helpful.best(most), every.best(most)):
            yield frozenset(best.places.tolist())
        is_held = np.isin(every.places, [*held])
        added = _with_none(every.where(~is_held).best(self.refits_left))
        given_up = _with_none(every.where(is_held).worst(_MOST_GIVEN_UP))
        pairs = sorted(itertools.product(added, given_up), key=lambda two: two[1][0] - two[0][0])
        for (_, new), (_, old) in pairs:
            if (new or old) and len(held) + len(new) - len(old) <= most:
                yield (held - old) | new


def _with_none(choices: Choices) -> list[tuple[float, set[int]]]:
    each = zip(choices.gains.tolist(), choices.places.tolist(), strict=True)
    return [(0.0, set()), *((gain, {place}) for gain, place in each)]
