"""How much a search may do, and whom it tells."""

import math
import time
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, TypeVar, get_args

from breakdown.overtime import ALLOWANCE_SECONDS, OutOfTime, end_if_abandoned

Effort = Literal["quick", "standard", "thorough"]
T = TypeVar("T")


def tell_nobody(fraction: float, stage: str) -> None:
    return None


@dataclass
class Clock:
    """Notes its answers, so that work which a time limit cut short can be repeated exactly."""

    changes: list[int] = field(default_factory=list)
    """The numbers of the questions whose answer was not that of the one before."""
    repeats: bool = False
    """Whether it gives those answers again, whatever the time."""
    _asked: int = 0

    def is_past(self, moment: float) -> bool:
        self._asked += 1
        if not self.repeats and (time.monotonic() >= moment) != len(self.changes) % 2:
            self.changes.append(self._asked)
        return bisect_right(self.changes, self._asked) % 2 == 1


@dataclass
class Budget:
    """Searches stop on counts of work picked by `effort`; the deadline is only a backstop."""

    effort: Effort = "standard"
    seed: int = 0
    deadline: float = math.inf
    progress: Callable[[float, str], None] = tell_nobody
    clock: Clock = field(default_factory=Clock, repr=False, compare=False)
    truncated: bool = field(default=False, init=False)
    _whole: "Budget | None" = field(default=None, init=False, repr=False)

    def pick(self, quick: T, standard: T, thorough: T) -> T:
        return {"quick": quick, "standard": standard, "thorough": thorough}[self.effort]

    def expired(self) -> bool:
        """Ask only where a true answer cuts work short: it marks the result as truncated."""
        end_if_abandoned()
        self.truncated = self.truncated or self.clock.is_past(self.deadline)
        if self.truncated and self._whole is not None:
            self._whole.expired()
        return self.truncated

    def cut_short(self) -> None:
        """Marks the result as truncated, where work is left out before the deadline comes."""
        self.truncated = True
        if self._whole is not None:
            self._whole.cut_short()

    def overdue(self) -> bool:
        """As `expired`, but a little later: for work whose loss changes what the answer is of."""
        return self.clock.is_past(self.deadline + ALLOWANCE_SECONDS) and self.expired()

    @contextmanager
    def dispensable(self) -> Iterator[None]:
        """Around work that the answer is valid without, should the time limit end a descent."""
        try:
            yield
        except OutOfTime:
            # The budget of a referee has no deadline, and so it never does without.
            if self.deadline == math.inf:
                raise
            self.cut_short()

    def part(self, start: float, end: float) -> "Budget":
        """For a stage that takes this stretch of the progress bar."""

        def progress(fraction: float, stage: str) -> None:
            self.progress(start + fraction * (end - start), stage)

        part = Budget(self.effort, self.seed, self.deadline, progress, self.clock)
        part._whole = self
        return part

    def aside(self, effort: Effort) -> "Budget":
        """For one of many small searches: the same deadline, and no stretch of the bar."""
        part = Budget(effort, self.seed, self.deadline, clock=self.clock)
        part._whole = self
        return part

    @contextmanager
    def in_half_the_time(self) -> Iterator["Budget"]:
        """For work that must leave some of the time limit to what matters more, and comes later."""
        part = self.part(0.0, 1.0)
        part.deadline = min(self.deadline, (time.monotonic() + self.deadline) / 2)
        yield part
        if part.truncated:
            self.cut_short()

    def with_allowance(self) -> "Budget":
        """For a search that the whole answer is about, such as that for the clean fit."""
        part = self.part(0.0, 1.0)
        part.deadline = max(self.deadline, time.monotonic()) + ALLOWANCE_SECONDS
        return part

    def up_to_effort(self) -> list["Budget"]:
        """A part for each effort from `quick` to this one."""
        ends = self.pick([0.0, 1.0], [0.0, 0.1, 1.0], [0.0, 0.02, 0.15, 1.0])
        parts = [self.part(*stretch) for stretch in pairwise(ends)]
        for part, effort in zip(parts, get_args(Effort), strict=False):
            part.effort = effort
        return parts
