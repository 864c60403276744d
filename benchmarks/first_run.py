"""The first `audit` after installing, when nothing is compiled."""

import subprocess
import tempfile
from pathlib import Path

from benchmarks.comparison import Comparison, timed
from benchmarks.rig.cluster import BREAKDOWN, clean_environment

GATE = (
    "audit wdbc.csv --label diagnosis --loss logistic --regularization 0.1 --effort quick "
    "--contamination label_flip --tolerate 1% --metric accuracy --at-least 85%"
)


def _uncompiled(command):
    with tempfile.TemporaryDirectory() as folder:
        table = subprocess.check_output([*BREAKDOWN, "sample", "wdbc"])
        Path(folder, "wdbc.csv").write_bytes(table)
        options = {"cwd": folder, "env": clean_environment() | {"NUMBA_CACHE_DIR": folder}}
        arguments = [*BREAKDOWN, *command.split()]
        return timed(lambda: subprocess.run(arguments, check=True, capture_output=True, **options))[
            0
        ]


def measure() -> list[Comparison]:
    ours, everything = _uncompiled(GATE), _uncompiled("warm")
    return [
        Comparison(
            work="a first `audit` after installing: a `quick` gate on WDBC's accuracy",
            peer="`breakdown warm`, which compiles everything",
            target="a third of the time",
            measured=f"{ours / everything:.2f} of it ({ours:.0f} s against {everything:.0f} s)",
            met=3 * ours <= everything,
        )
    ]
