"""Checks that no answer has got worse: seeded jobs, compared with their recorded figures.

The jobs call only the public library, so `--against` can run them on another checkout.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numba.core import event

import breakdown
from benchmarks.recorded_jobs import JOBS, Job

RECORD = Path(__file__).with_suffix(".json")

Figures = dict[str, float | None]
"""By "<standing> <quantity>". None means that nothing was proved, or that nothing was found."""

ROUNDING = 0.001
"""The share by which a proved or clean figure may move, since fits stop at a tolerance."""
SEARCH_NOISE = 0.05
"""The share by which a shown count, angle or range may weaken. A count under 20 may not."""
METRIC_NOISE = 0.01
"""How far a shown metric may rise."""

STANDINGS = ("clean", "proved", "shown")
METRICS = ("accuracy", "balanced_accuracy", "recall", "agreement")
HIGHER_IS_SAFER = (*METRICS, "rows", "unchanged", "signs")


def _bracket(result: Any) -> Figures:
    return {"proved rows": result.rows_lower, "shown rows": result.rows_upper}


def _guarantee(result: Any) -> Figures:
    angle, counts = result.angle_degrees, result.predictions
    figures = {
        "proved angle": angle.proved,
        "shown angle": angle.shown,
        "proved unchanged": counts.proved,
        "shown changed": counts.changed,
    }
    for name in METRICS:
        if limits := getattr(result.metrics, name):
            figures |= {f"{end} {name}": getattr(limits, end) for end in STANDINGS}
    if every := result.coefficients:
        proved = [(one.proved_low, one.proved_high) for one in every]
        proved = [ends for ends in proved if None not in ends]
        width = sum(high - low for low, high in proved) if len(proved) == len(every) else None
        figures |= {
            "proved signs": sum(low > 0 or high < 0 for low, high in proved),
            "proved ranges": width,
            "shown ranges": sum(one.shown_high - one.shown_low for one in every),
        }
    return figures


def _harden(result: Any) -> Figures:
    """Only what is proved, since another choice of model may rightly change the other figures."""
    return {"proved balanced_accuracy": result.test.guarantee.balanced_accuracy.proved}


def _influence(result: Any) -> Figures:
    turns = {f"shown angle at {one.rows} rows": one.angle_degrees for one in result.maxbias}
    return {"clean angle without one row": result.rows[0].angle_degrees} | turns


def _pab(result: Any) -> Figures:
    return {
        f"shown angle of {curve.model.loss} at {point.level:g} rows": point.angle_degrees
        for curve in result.curves
        for point in curve.points
    }


_READERS = {
    "audit": _bracket,
    "guarantee": _guarantee,
    "harden": _harden,
    "influence": _influence,
    "pab": _pab,
}


def run(job: Job) -> tuple[Figures, float]:
    """A job's figures and its processor seconds. If it had to compile, it is run again."""
    arguments = job.arguments()
    with event.install_recorder("numba:compile") as compilations:
        start = time.process_time()
        result = getattr(breakdown, job.function)(**arguments)
        seconds = time.process_time() - start
    if compilations.buffer:
        start = time.process_time()
        getattr(breakdown, job.function)(**arguments)
        seconds = time.process_time() - start
    figures = _READERS[job.function](result)
    return {key: _rounded(value) for key, value in figures.items()}, seconds


def _rounded(value: float | None) -> float | None:
    return float(f"{value:.6g}") if isinstance(value, float) else value


@dataclass(frozen=True)
class Difference:
    figure: str
    recorded: float | None
    current: float | None
    verdict: str

    @property
    def fails(self) -> bool:
        return self.verdict not in ("better", "within noise")

    def __str__(self) -> str:
        verdict = self.verdict.upper() if self.fails else self.verdict
        return f"{verdict}: {self.figure}, {self.recorded} → {self.current}"


def _safety(figure: str, value: float | None) -> float:
    """The figure on a scale where higher is safer. A proof raises it, and an attack lowers it."""
    standing, quantity = figure.split()[:2]
    if value is None:
        return math.inf if standing == "shown" else -math.inf
    return value if quantity in HIGHER_IS_SAFER else -value


def _verdict(figure: str, recorded: float | None, current: float | None) -> str | None:
    standing, quantity = figure.split()[:2]
    before, after = _safety(figure, recorded), _safety(figure, current)
    rounding = 0 if isinstance(recorded, int) else ROUNDING
    if math.isclose(before, after, rel_tol=rounding):
        return None
    if standing == "clean":
        return "another model"
    if standing == "proved":
        return "better" if after > before else "worse"
    if after < before:
        return "better"
    noise = METRIC_NOISE if quantity in METRICS else SEARCH_NOISE * abs(before)
    return "within noise" if after - before <= noise else "worse"


def differences(recorded: Figures, current: Figures) -> Iterator[Difference]:
    for figure, value in recorded.items():
        if verdict := _verdict(figure, value, current.get(figure)):
            yield Difference(figure, value, current.get(figure), verdict)


def contradictions(recorded: Figures, current: Figures) -> Iterator[Difference]:
    """Where one run proves more than the other's witness allows, one of the two is false."""
    for proved in recorded:
        shown = proved.replace("proved", "shown")
        if shown == proved or shown not in recorded:
            continue
        for old, new in ((proved, shown), (shown, proved)):
            ends = {old: recorded[old], new: current.get(new)}
            floor, reached = _safety(proved, ends[proved]), _safety(shown, ends[shown])
            rounding = 0 if isinstance(ends[proved], int) else ROUNDING
            if floor > reached and not math.isclose(floor, reached, rel_tol=rounding):
                yield Difference(f"{old} against {new}", ends[old], ends[new], "contradiction")


def seconds_in(checkout: Path, names: list[str]) -> dict[str, float]:
    """Runs these benchmarks on that checkout's package, in another process."""
    with tempfile.TemporaryDirectory() as folder:
        # The working folder comes first on the path, and must offer no `breakdown` of its own.
        Path(folder, "benchmarks").symlink_to(Path(__file__).resolve().parent)
        lines = subprocess.check_output(
            [sys.executable, "-m", "benchmarks", "recorded", "--json", *names],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(checkout.resolve())},
        ).splitlines()
    return {line["job"]: line["seconds"] for line in map(json.loads, lines)}


def compare(names: list[str], against: Path | None) -> bool:
    """Prints each job's time and what moved, and returns whether every figure held."""
    record = json.loads(RECORD.read_text())
    theirs = seconds_in(against, names) if against else {}
    ours, moved = {}, []
    for name in names:
        figures, ours[name] = run(JOBS[name])
        found = [*differences(record[name], figures), *contradictions(record[name], figures)]
        print(f"{name}: {_time(ours[name], theirs.get(name))}", *found, sep="\n    ", flush=True)
        moved += found
    failed, better = sum(one.fails for one in moved), sum(one.verdict == "better" for one in moved)
    total = _time(sum(ours.values()), sum(theirs[name] for name in names) if theirs else None)
    print(f"{len(names)} jobs in {total}. Figures that failed: {failed}; that improved: {better}.")
    return not failed


def _time(ours: float, theirs: float | None) -> str:
    return f"{ours:.2f} s" + (f", {ours / theirs:.2f}× the other checkout's" if theirs else "")


def write_record(figures: dict[str, Figures]) -> None:
    """Jobs that were not run keep their figures. Each job has a line, so that diffs are short."""
    record = (json.loads(RECORD.read_text()) if RECORD.exists() else {}) | figures
    lines = [f'  "{name}": {json.dumps(record[name])}' for name in JOBS if name in record]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks recorded", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the jobs whose name has one of these")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--record", action="store_true", help="rewrite these jobs' recorded figures")
    mode.add_argument("--against", type=Path, metavar="FOLDER", help="time that checkout too")
    mode.add_argument("--json", action="store_true", help="print figures and seconds, unjudged")
    chosen = parser.parse_args(arguments)
    names = [name for name in JOBS if any(word in name for word in chosen.words or [""])]
    if not names:
        parser.error(f"no job has such a name. The jobs are {', '.join(JOBS)}")
    if chosen.against and not (chosen.against / "breakdown" / "__init__.py").exists():
        parser.error(f"{chosen.against} is not a checkout of this project")
    if chosen.record:
        write_record({name: run(JOBS[name])[0] for name in names})
    elif chosen.json:
        for name in names:
            figures, seconds = run(JOBS[name])
            print(json.dumps({"job": name, "seconds": seconds, "figures": figures}), flush=True)
    elif not compare(names, chosen.against):
        return 1
    return 0
