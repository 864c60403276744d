"""How often no accuracy at all is proved, on small random tables with one or two bad rows.

A table has 20 to 80 training rows. Its model is a spec at C = 1, with every other default.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

import breakdown
from benchmarks.rig.measuring import parser_of, print_table

KINDS = ["inserted or bounded rows", "three classes", "hinge or elastic net", "sparse"]
_THREATS = ["label_flip", "drop", "insert", "bounded"]
_TEST_ROWS = 30


def _clouds(rng: np.random.Generator, labels: np.ndarray) -> np.ndarray:
    """Their means are 1.5 to 4 standard deviations apart, in columns of different units."""
    width, turns = rng.integers(2, 7), 2 * np.pi * labels / (labels.max() + 1)
    rows = rng.normal(size=(len(labels), width))
    radius = rng.uniform(1.5, 4) / (2 * np.sin(np.pi / (labels.max() + 1)))
    rows[:, :2] += radius * np.column_stack([np.cos(turns), np.sin(turns)])
    mixing = np.eye(width) + 0.3 * rng.normal(size=(width, width))
    return rows @ mixing * rng.lognormal(size=width) + rng.normal(size=width)


def _words(rng: np.random.Generator, labels: np.ndarray) -> sparse.csr_array:
    """Counts of 10 to 40 words, of which each class has its own favourites."""
    rates = 0.15 * rng.lognormal(size=(2, rng.integers(10, 41)))
    return sparse.csr_array(rng.poisson(rates[labels]).astype(float))


def case(kind: str, seed: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments of a guarantee on the training rows, and those that add the test rows."""
    rng = np.random.default_rng([KINDS.index(kind), seed])
    n, count = int(rng.integers(20, 81)), 3 if kind == "three classes" else 2
    labels = np.arange(n + _TEST_ROWS) % count
    labels[4 * count :] = rng.choice(count, len(labels) - 4 * count, p=rng.dirichlet([10] * count))
    rows = _words(rng, labels) if kind == "sparse" else _clouds(rng, labels)
    model: dict[str, Any] = {"loss": "logistic", "C": 1}
    if kind == "hinge or elastic net":
        model |= {"loss": "hinge"} if rng.random() < 0.5 else {"l1_ratio": 0.5}
    threats = _THREATS[2:] if kind == "inserted or bounded rows" else _THREATS
    asked = {"contamination": str(rng.choice(threats)), "rows": int(rng.integers(1, 3))}
    training = {"model": model, "X": rows[:n], "y": labels[:n]}
    return training | asked, {"X_test": rows[n:], "y_test": labels[n:]}


def _lines(tables: int, on_test_rows: bool) -> Iterator[list[object]]:
    for kind in KINDS:
        figures = []
        for asked, test in (case(kind, seed) for seed in range(tables)):
            asked |= test if on_test_rows else {}
            result = breakdown.guarantee(
                asked.pop("model"),
                **asked,
                effort="quick",
                metrics=["accuracy"],
                curve=False,
                draws=0,
            )
            figures.append([result.metrics.accuracy.proved or 0.0, result.metrics.accuracy.shown])
        unproved = sum(not proved for proved, _ in figures)
        yield [kind, f"{unproved} of {tables}", *np.median(figures, axis=0)]


def training(tables: int) -> None:
    print_table(
        ["training rows", "nothing proved", "median proved", "median shown"], _lines(tables, False)
    )


def test(tables: int) -> None:
    print_table(
        ["test rows", "nothing proved", "median proved", "median shown"], _lines(tables, True)
    )


def main(arguments: list[str]) -> int:
    parser = parser_of("small", [training, test])
    parser.add_argument("--tables", type=int, default=30, help="of each kind")
    chosen = parser.parse_args(arguments)
    for part in chosen.parts:
        part(chosen.tables)
    return 0
