"""Loading every task and its kernels. The first time compiles them into numba's cache on disk."""

import logging
import os
import pkgutil
import time
from typing import TYPE_CHECKING

from breakdown.api_schemas.problems import ServiceError
from breakdown.jobs import kinds as recipes
from breakdown.wording import joined

if TYPE_CHECKING:
    from numba.core.event import Listener

logger = logging.getLogger(__name__)

_COMPILING = "numba:compile"
_PROGRESS_SECONDS = 10
_THREAD_LIMITS = (
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
_failures: dict[str, str] = {}


def use_one_thread() -> None:
    """Call before importing numpy. Thread pools do not survive a fork, and sum in any order."""
    os.environ.update(dict.fromkeys(_THREAD_LIMITS, "1"))


def warm_tasks() -> list[str]:
    """Returns the kinds that could not be loaded. The others still run."""
    from breakdown.api_schemas.kinds import JOB_KINDS

    present = {module.name for module in pkgutil.iter_modules(recipes.__path__)}
    kinds = [kind for kind in JOB_KINDS if kind in present]
    for step, kind in enumerate(kinds, 1):
        _warm(kind, f"{kind} jobs ({step} of {len(kinds)})")
    return list(_failures)


def warm_on_demand() -> None:
    """Loads only the solver, which every job needs. The rest is left to the jobs that call it."""
    _warm("fit", "the solver")
    if _failures:
        warm_tasks()  # So that each kind that shares the fault is refused with its cause.
    else:
        from numba.core.event import register

        register(_COMPILING, _compilation_log("this job"))


def load_failure(kind: str | None = None) -> ServiceError | None:
    """Why this kind, or any, could not be loaded here or in the process that this forked from."""
    kinds = [failed for failed in _failures if kind in (None, failed)]
    if not kinds:
        return None
    detail = f"{joined(kinds, most=12)} jobs could not be loaded. {_failures[kinds[0]]}"
    return ServiceError(503, "kernels_unavailable", detail)


def _compilation_log(what: str) -> "Listener":
    from numba.core.event import Event, Listener

    class Compilations(Listener):
        """numba tells it of what it compiles, and not of what it finds in its cache."""

        quiet_until = 0.0

        def on_start(self, _: Event) -> None:
            if time.monotonic() >= self.quiet_until:
                news = "still compiling" if self.quiet_until else "compiling"
                logger.warning("First run: %s the kernels for %s", news, what)
                self.quiet_until = time.monotonic() + _PROGRESS_SECONDS

        def on_end(self, _: Event) -> None:
            return None

    return Compilations()


def _warm(kind: str, what: str) -> None:
    try:
        from numba.core.event import install_listener

        with install_listener(_COMPILING, _compilation_log(what)):
            task = recipes.recipe_for(kind)
            if hasattr(task, "warm"):
                task.warm()
    except Exception as error:
        logger.exception("Could not load the %s task", kind)
        _failures[kind] = f"{type(error).__name__}: {error}"
