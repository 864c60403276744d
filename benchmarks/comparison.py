"""One line of the benchmark table."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Comparison:
    work: str
    peer: str
    target: str
    measured: str
    """The ratio and the figures behind it, such as `41× (0.52 s against 21.3 s)`."""
    met: bool


def timed(work: Callable[[], T], repeats: int = 1) -> tuple[float, T]:
    """The least wall time over the repeats, and the last answer."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        answer = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), answer


def speedup(ours: float, theirs: float) -> str:
    return f"{theirs / ours:,.1f}× ({ours:.3g} s against {theirs:.3g} s)"
