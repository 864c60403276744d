"""Loading every task and its kernels. The first time compiles them into numba's cache on disk."""

import importlib
import logging
import os
import pkgutil
import time

from workers import tasks

logger = logging.getLogger(__name__)

_PROGRESS_SECONDS = 10
_THREAD_LIMITS = (
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def use_one_thread() -> None:
    """Call before importing numpy. Thread pools do not survive a fork, and sum in any order."""
    os.environ.update(dict.fromkeys(_THREAD_LIMITS, "1"))


def warm_tasks() -> list[str]:
    """Returns the kinds that could not be loaded. The others still run."""
    from api_schemas.kinds import JOB_KINDS

    present = {module.name for module in pkgutil.iter_modules(tasks.__path__)}
    kinds = [kind for kind in JOB_KINDS if kind in present]
    broken = []
    for step, kind in enumerate(kinds, 1):
        try:
            _warm(kind, f"{step} of {len(kinds)}")
        except Exception:
            logger.exception("Could not load the %s task", kind)
            broken.append(kind)
    return broken


def _warm(kind: str, step: str) -> None:
    from numba.core import event

    class Compilations(event.Listener):
        """numba tells it of what it compiles, and not of what it finds in its cache."""

        quiet_until = 0.0

        def on_start(self, _: event.Event) -> None:
            if time.monotonic() >= self.quiet_until:
                news = "still compiling" if self.quiet_until else "compiling"
                logger.warning("First run: %s the kernels for %s jobs (%s)", news, kind, step)
                self.quiet_until = time.monotonic() + _PROGRESS_SECONDS

        def on_end(self, _: event.Event) -> None:
            return None

    with event.install_listener("numba:compile", Compilations()):
        task = importlib.import_module(f"{tasks.__name__}.{kind}")
        if hasattr(task, "warm"):
            task.warm()
