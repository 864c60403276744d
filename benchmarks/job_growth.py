"""How a job's time and memory grow with the rows. Each runs alone in a fresh process."""

import multiprocessing
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.comparison import Comparison, timed
from benchmarks.rig.in_process import context_of, run
from breakdown.jobs.kinds.breakdown import warm

ROWS, COLUMNS = (10_000, 100_000, 1_000_000), 50
MOST_GROWTH, MOST_TABLES = 12, 4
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


def _write_table(path: Path, rows: int, columns: int) -> None:
    """Five latent factors and noise, with the label in the last column."""
    rng = np.random.default_rng(0)
    loadings, factors = rng.normal(size=(5, columns)), rng.normal(size=(rows, 5))
    np.save(path, factors @ loadings + 2 * rng.normal(size=(rows, columns)))
    signs = np.where(4 * factors[:, 0] + rng.logistic(size=rows) > 0.5, 1.0, -1.0)
    np.save(path.with_suffix(".signs.npy"), signs)


def _job(path: Path, kind: str, fields: dict) -> tuple[float, int, str]:
    """Seconds, peak bytes and the bracket. The table is mapped, as a worker maps it."""
    threadpool_limits(1)
    warm()
    features, signs = np.load(path, mmap_mode="r"), np.load(path.with_suffix(".signs.npy"))
    context = context_of(np.empty((0, features.shape[1])), signs)
    context.given = replace(context.table, features=np.asarray(features))
    repeats = 3 if kind == "fit" else 1
    seconds, result = timed(lambda: run(kind, context, effort="quick", **fields), repeats)
    assert not result.truncated
    bracket = f", {result.rows_lower:,} to {result.rows_upper:,} rows" if kind != "fit" else ""
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024, bracket


def _alone(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _growth(name: str, runs: list[tuple[float, int, str]]) -> Comparison:
    steps = [later[0] / earlier[0] for earlier, later in pairwise(runs)]
    tables = runs[-1][1] / (ROWS[-1] * COLUMNS * 8)
    return Comparison(
        work=f"{name}, 10,000 to 1,000,000 × {COLUMNS}",
        peer="a tenth of the rows",
        target=f"at most {MOST_GROWTH}× a step, and {MOST_TABLES}× the table in memory",
        measured=f"{steps[0]:.1f}× and {steps[1]:.1f}× "
        f"({', '.join(f'{one[0]:.3g}' for one in runs)} s{runs[-1][2]}); memory {tables:.1f}×",
        met=max(steps) <= MOST_GROWTH and tables <= MOST_TABLES,
    )


def _without_square(work: str, path: Path, side: int, kind: str, fields: dict) -> Comparison:
    seconds, peak, bracket = _alone(_job, path, kind, fields)
    square = 8 * side * side
    return Comparison(
        work=work,
        peer=f"a {side:,} × {side:,} matrix",
        target="less memory",
        measured=f"{peak / 1e9:.2f} GB against {square / 1e9:.3g} GB ({seconds:.3g} s{bracket})",
        met=peak < square,
    )


def measure() -> list[Comparison]:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{rows}.npy") for rows in ROWS]
        wide = Path(folder, "wide.npy")
        for path, rows in zip(paths, ROWS, strict=True):
            _alone(_write_table, path, rows, COLUMNS)
        _alone(_write_table, wide, 200, 20_000)
        rows = [
            _growth(name, [_alone(_job, path, *job) for path in paths])
            for name, job in JOBS.items()
        ]
        gaussian = {"model": {"loss": "logistic", "kernel": {"type": "gaussian"}}}
        flips = JOBS["`quick` `breakdown`, logistic, flips"]
        return [
            *rows,
            _without_square("`quick` `breakdown`, 200 × 20,000", wide, 20_000, *flips),
            _without_square(
                "Gaussian-kernel `fit`, 100,000 rows", paths[1], 10**5, "fit", gaussian
            ),
        ]
