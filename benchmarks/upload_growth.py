"""How upload time grows with the rows, and what an upload costs the API in memory."""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from benchmarks.comparison import Comparison, timed
from breakdown.client import Client
from breakdown.service.private import private_service

ROWS = (10_000, 100_000, 1_000_000)
COLUMNS = 50
MOST_GROWTH = 12
MOST_API_GROWTH_MIB = 50
_MIB = 2**20


def write_table(path: Path, rows: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(rng.standard_normal((rows, COLUMNS)).round(6))
    frame.with_columns(y=rng.integers(2, size=rows)).write_csv(path)


@contextmanager
def peak_memory(process: psutil.Process) -> Iterator[list[int]]:
    """Yields a list whose one entry is the highest resident size so far."""
    peak, done = [process.memory_info().rss], threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            peak[0] = max(peak[0], process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()


def measure() -> list[Comparison]:
    seconds, peaks = {}, {}
    with private_service(workers=1) as url, Client(url) as client:
        children = psutil.Process(os.getpid()).children()
        api = next(child for child in children if "serve" in child.cmdline())
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "table.csv")
            for rows in ROWS:
                write_table(path, rows, seed=rows)
                times = []
                with peak_memory(api) as peak:
                    for _ in range(3):
                        client.sample("wdbc")  # Starts a reader, so that no size pays for that.
                        elapsed, dataset = timed(partial(client.upload, path, label="y"))
                        assert dataset.n_rows == rows
                        client.request("DELETE", f"/v1/datasets/{dataset.id}")
                        times.append(elapsed)
                seconds[rows], peaks[rows] = min(times), peak[0] / _MIB
    growth = [
        Comparison(
            work=f"upload of a CSV file, {large:,} × {COLUMNS}",
            peer=f"{small:,} rows",
            target=f"at most {MOST_GROWTH}× the time",
            measured=f"{seconds[large] / seconds[small]:.1f}× "
            f"({seconds[large]:.3g} s against {seconds[small]:.3g} s)",
            met=seconds[large] <= MOST_GROWTH * seconds[small],
        )
        for small, large in pairwise(ROWS)
    ]
    fewest, most = ROWS[0], ROWS[-1]
    memory = Comparison(
        work=f"the API's peak memory while {most:,} × {COLUMNS} is uploaded",
        peer=f"{fewest:,} rows",
        target=f"flat: at most {MOST_API_GROWTH_MIB} MiB more",
        measured=f"{peaks[most]:.0f} MiB against {peaks[fewest]:.0f} MiB",
        met=peaks[most] - peaks[fewest] <= MOST_API_GROWTH_MIB,
    )
    return [*growth, memory]
