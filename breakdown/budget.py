"""How much a search may do, and whom it tells."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, TypeVar

Effort = Literal["quick", "standard", "thorough"]
T = TypeVar("T")


def _tell_nobody(fraction: float, stage: str) -> None:
    return None


@dataclass
class Budget:
    """Searches stop on counts of work picked by `effort`; the deadline is only a backstop."""

    effort: Effort = "standard"
    seed: int = 0
    deadline: float = math.inf
    progress: Callable[[float, str], None] = _tell_nobody
    truncated: bool = field(default=False, init=False)
    _whole: "Budget | None" = field(default=None, init=False, repr=False)

    def pick(self, quick: T, standard: T, thorough: T) -> T:
        return {"quick": quick, "standard": standard, "thorough": thorough}[self.effort]

    def expired(self) -> bool:
        """Ask only where a true answer cuts work short: it marks the result as truncated."""
        self.truncated = self.truncated or time.monotonic() >= self.deadline
        if self.truncated and self._whole is not None:
            self._whole.expired()
        return self.truncated

    def part(self, start: float, end: float) -> "Budget":
        """For a stage that takes this stretch of the progress bar."""

        def progress(fraction: float, stage: str) -> None:
            self.progress(start + fraction * (end - start), stage)

        part = Budget(self.effort, self.seed, self.deadline, progress)
        part._whole = self
        return part
