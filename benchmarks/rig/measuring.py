"""Times work, and prints the results as Markdown tables."""

import argparse
import multiprocessing
import resource
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

from threadpoolctl import threadpool_limits

T = TypeVar("T")


class Comparison(NamedTuple):
    work: str
    peer: str
    measured: str
    """The ratio and the figures behind it, such as `41× (0.52 s against 21.3 s)`."""


def timed(work: Callable[[], T], repeats: int = 1) -> tuple[float, T]:
    """The least wall time over the repeats, and the last answer."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        answer = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), answer


def alone(function: Callable[..., T], *arguments: Any) -> T:
    """Calls it in a fresh process, whose peak of memory is then the function's own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_on_one_thread, function, *arguments).result()


def _on_one_thread(function: Callable[..., T], *arguments: Any) -> T:
    with threadpool_limits(1):
        return function(*arguments)


def peak_bytes() -> int:
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def speedup(ours: float, theirs: float) -> str:
    return f"{theirs / ours:,.1f}× ({ours:.3g} s against {theirs:.3g} s)"


def growth(seconds: Sequence[float]) -> str:
    steps = " and ".join(f"{later / earlier:.1f}×" for earlier, later in pairwise(seconds))
    return f"{steps} ({', '.join(f'{one:.3g}' for one in seconds)} s)"


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints each row as it comes. A float gets three decimals."""
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def parser_of(name: str, parts: Sequence[Callable[..., Any]]) -> argparse.ArgumentParser:
    """Its `parts` are those of these functions that the command line names, or else all."""
    by_name = {part.__name__: part for part in parts}

    def part(word: str) -> Callable[..., Any]:
        if word not in by_name:
            raise argparse.ArgumentTypeError(f"choose from {', '.join(by_name)}")
        return by_name[word]

    parser = argparse.ArgumentParser(prog=f"python -m benchmarks {name}")
    parser.add_argument(
        "parts", nargs="*", type=part, default=parts, help=f"default: {' '.join(by_name)}"
    )
    return parser


def add_effort(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--effort", default="standard", choices=["quick", "standard", "thorough"])


def print_comparisons(
    name: str, parts: Sequence[Callable[[], Iterable[Comparison]]], arguments: list[str]
) -> int:
    chosen = parser_of(name, parts).parse_args(arguments).parts
    print_table(Comparison._fields, (row for part in chosen for row in part()))
    return 0
