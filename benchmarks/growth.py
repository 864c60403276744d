"""How a job's time and memory grow with the rows.

Each job runs in a fresh process. What this module imports counts toward its peak of memory.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.rig.in_process import context_of, run
from benchmarks.rig.measuring import Comparison, alone, growth, peak_bytes, print_comparisons, timed
from benchmarks.rig.tables import CLOUD_COLUMNS, CLOUD_MEANS, clouds
from breakdown.jobs.kinds.breakdown import warm as warm_brackets
from breakdown.jobs.kinds.guarantee import warm as warm_guarantees

ROWS, COLUMNS = (10_000, 100_000, 1_000_000), 50
FLIPS = {"type": "label_flip"}
JOBS = {
    "`fit`, logistic": ("fit", {"model": {"loss": "logistic"}}),
    "`quick` `breakdown`, sigmoid": (
        "breakdown",
        {"model": {"loss": "sigmoid", "standardize": "fixed"}},
    ),
    "`quick` `breakdown`, logistic, flips": (
        "breakdown",
        {"model": {"loss": "logistic"}, "contamination": FLIPS},
    ),
}
TEST_ROWS, SHARE = 1000, 0.005


def dense() -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{rows}.npy") for rows in ROWS]
        short = Path(folder, "short.npy")
        for path, rows in zip(paths, ROWS, strict=True):
            alone(_write_table, path, rows, COLUMNS)
        alone(_write_table, short, 200, 20_000)
        for name, job in JOBS.items():
            yield _growth(name, [alone(_job, path, *job) for path in paths])
        flips = JOBS["`quick` `breakdown`, logistic, flips"]
        yield _without_square("`quick` `breakdown`, 200 × 20,000", short, 20_000, *flips)
        gaussian = {"model": {"loss": "logistic", "kernel": {"type": "gaussian"}}}
        yield _without_square(
            "Gaussian-kernel `fit`, 100,000 rows", paths[1], ROWS[1], "fit", gaussian
        )


def _write_table(path: Path, rows: int, columns: int) -> None:
    """Five latent factors and noise, with the label in the last column."""
    rng = np.random.default_rng(0)
    loadings, factors = rng.normal(size=(5, columns)), rng.normal(size=(rows, 5))
    np.save(path, factors @ loadings + 2 * rng.normal(size=(rows, columns)))
    signs = np.where(4 * factors[:, 0] + rng.logistic(size=rows) > 0.5, 1.0, -1.0)
    np.save(path.with_suffix(".signs.npy"), signs)


def _job(path: Path, kind: str, fields: dict) -> tuple[float, int, str]:
    """Seconds, peak bytes and the bracket. The table is mapped, as a worker maps it."""
    warm_brackets()
    features, signs = np.load(path, mmap_mode="r"), np.load(path.with_suffix(".signs.npy"))
    context = context_of(np.empty((0, features.shape[1])), signs)
    context.given = replace(context.table, features=np.asarray(features))
    repeats = 3 if kind == "fit" else 1
    seconds, result = timed(lambda: run(kind, context, effort="quick", **fields), repeats)
    assert not result.truncated
    bracket = f", {result.rows_lower:,} to {result.rows_upper:,} rows" if kind != "fit" else ""
    return seconds, peak_bytes(), bracket


def _growth(name: str, runs: list[tuple[float, int, str]]) -> Comparison:
    seconds, peaks, brackets = zip(*runs, strict=True)
    tables = peaks[-1] / (ROWS[-1] * COLUMNS * 8)
    return Comparison(
        work=f"{name}, 10,000 to 1,000,000 × {COLUMNS}",
        peer="a tenth of the rows",
        measured=f"{growth(seconds)}{brackets[-1]}; memory {tables:.1f}× the table",
    )


def _without_square(work: str, path: Path, side: int, kind: str, fields: dict) -> Comparison:
    seconds, peak, bracket = alone(_job, path, kind, fields)
    square = 8 * side * side
    return Comparison(
        work=work,
        peer=f"a {side:,} × {side:,} matrix",
        measured=f"{peak / 1e9:.2f} GB against {square / 1e9:.3g} GB ({seconds:.3g} s{bracket})",
    )


def guarantees() -> Iterator[Comparison]:
    for name in CLOUD_MEANS:
        runs = [alone(_guarantee, name, rows) for rows in ROWS]
        seconds, tables, proved, accuracies = zip(*runs, strict=True)
        yield Comparison(
            work=f"`quick` `guarantee`, {name}, 10,000 to 1,000,000 × {CLOUD_COLUMNS}",
            peer="a tenth of the rows",
            measured=f"{growth(seconds)}; memory {tables[-1]:.1f}× the table; at least "
            f"{min(proved):.0%} of the unchanged predictions proved, and accuracy "
            f"{min(accuracies):.3f}",
        )


def _guarantee(name: str, rows: int) -> tuple[float, float, float, float]:
    """Seconds, the memory of the job and its table in tables, and the proved rows and accuracy."""
    warm_guarantees()
    before = peak_bytes()
    context = clouds_context(name, rows)
    seconds, result = timed(lambda: flip_guarantee(context))
    tables, counts = (peak_bytes() - before) / context.table.features.nbytes, result.predictions
    proved = counts.proved / (counts.n - counts.changed)
    return seconds, tables, proved, result.metrics.accuracy.proved or 0.0


def clouds_context(name, n):
    context = context_of(*clouds(name, n, 0))
    context.given_test = context_of(*clouds(name, TEST_ROWS, 1)).table
    return context


def flip_guarantee(context):
    model, threat = {"loss": "logistic", "C": 1}, {"type": "label_flip"}
    asked = {"fraction": SHARE, "test_dataset_id": "test", "effort": "quick", "draws": 0}
    return run("guarantee", context, model=model, contamination=threat, curve=False, **asked)


def main(arguments: list[str]) -> int:
    return print_comparisons("growth", [dense, guarantees], arguments)
