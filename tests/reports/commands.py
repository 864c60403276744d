"""The `breakdown` command, run as a user runs it."""

import os
import subprocess
import sys

COMMAND = [sys.executable, "-m", "breakdown"]
PATIENCE_SECONDS = 900


def breakdown(*arguments, stdin=None, **variables):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
        env=os.environ | variables,
    )
