"""A stand-in does what its request's `name` says, as a verb and an argument."""

import os
import signal
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

from breakdown.errors import MethodError


def behave(request, context):
    """Returns the text of the summary."""
    verb, _, argument = (request.name or "").partition(" ")
    match verb:
        case "sleep":
            time.sleep(float(argument))
        case "await":
            _hold(context, argument)
        case "refuse-after":
            _hold(context, argument)
            raise MethodError("zero_fit", "The fit is zero. Lower λ.")
        case "attach-after":
            rows = context.table.features.tobytes()
            _hold(context, argument)
            context.attach("predictor", b"every row" + rows)
        case "spin":
            context.progress(0.5, "holding")
            sum(range(10**15))  # A loop in C that keeps the GIL and checks for no signal.
        case "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        case "crash-parent":
            os.kill(os.getppid(), signal.SIGKILL)
            os.kill(os.getpid(), signal.SIGKILL)
        case "attach-then-crash-once":
            first = not Path(argument).exists()
            Path(argument).touch()
            context.attach("certificate", b'{"run": 1}' if first else b'{"run": 2}')
            if first:
                os.kill(os.getpid(), signal.SIGKILL)
        case "hog":
            held = np.ones(int(argument) * 2**20, np.uint8)
            time.sleep(60)
            return str(held.size)
        case "large":
            return "x" * int(argument)
        case "raise":
            raise ZeroDivisionError("secret")
        case "refuse":
            raise MethodError("zero_fit", "The fit is zero. Lower λ.")
        case "search":
            while time.monotonic() < context.deadline:
                time.sleep(0.01)
        case "count":
            return f"of {context.shard_count}"
        case "threads":
            return str({pool["num_threads"] for pool in threadpool_info()})
    return f"seed {request.seed}"


def _hold(context, gate):
    context.progress(0.5, "holding")
    while not Path(gate).exists():
        time.sleep(0.01)
