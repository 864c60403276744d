"""Starting and ending child processes, so that none outlives its parent."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing import forkserver
from multiprocessing.context import ForkContext, ForkServerContext, SpawnContext
from multiprocessing.process import BaseProcess

from breakdown.workers.settings import WorkerSettings

Forker = ForkContext | ForkServerContext | SpawnContext

# Or a module in the current directory would shadow one that we import.
_SAFE_PATH = {"PYTHONSAFEPATH": "1"}

# Starting a process polls all the others, which is not safe while a thread reaps one of them.
_bookkeeping = threading.Lock()


def warm_forkserver(settings: WorkerSettings) -> ForkServerContext:
    """Forks from a process that has loaded the tasks. The first fork waits for that."""
    on_demand = settings.compile_on_demand and settings.max_job_seconds is None
    os.environ.update(
        _SAFE_PATH,
        BREAKDOWN_LOG_LEVEL=settings.log_level,
        BREAKDOWN_LOG_FORMAT=settings.log_format,
        BREAKDOWN_FORK_SERVER_PARENT=str(os.getpid()),
        BREAKDOWN_FORK_SERVER_WARMS="" if on_demand else "all",
    )
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["breakdown.workers.execution.preload"])
    forkserver.ensure_running()
    return context


def fresh_interpreters() -> SpawnContext:
    """For work that needs no kernels, and must not wait for their compilation."""
    os.environ.update(_SAFE_PATH)
    return multiprocessing.get_context("spawn")


def start(forker: Forker, target: Callable[..., None], *args: object) -> BaseProcess:
    process = forker.Process(target=target, args=args)
    with _bookkeeping:
        process.start()
    return process


def is_alive(process: BaseProcess) -> bool:
    with _bookkeeping:
        return process.is_alive()


def end(process: BaseProcess) -> int | None:
    """Kill the process if it still runs, and return its exit code."""
    process.kill()
    with _bookkeeping:
        process.join()
        code = process.exitcode
        process.close()
    return code


def exit_with_parent() -> None:
    """Call in a child of `multiprocessing`, whose pipe to the parent closes when that dies."""
    parent = multiprocessing.parent_process()
    if parent is None:
        raise RuntimeError("This process was not started by multiprocessing")
    if sys.platform == "linux":
        import fcntl

        # The kernel sends the signal, so this works inside compiled code that holds the GIL.
        fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(parent.sentinel, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, os.O_ASYNC)
        if not parent.is_alive():
            os._exit(1)
    else:

        def follow() -> None:
            parent.join()
            os._exit(1)

        threading.Thread(target=follow, daemon=True).start()
