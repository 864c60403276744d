"""Imported by the fork server alone, for its effect: every worker forks from a warm process."""

import importlib
import os
import signal
import threading

from breakdown.workers import logs, startup
from breakdown.workers.execution.warm import use_one_thread, warm_on_demand, warm_tasks


def _exit_if_orphaned(warmed: threading.Event) -> None:
    # The fork server watches its parent only after this import, and compiling takes minutes.
    while not warmed.wait(0.2):
        if os.getppid() != int(os.environ["BREAKDOWN_FORK_SERVER_PARENT"]):
            os._exit(1)


def _preload() -> None:
    # Signals sent to the whole process group are for the command, which decides when we end.
    # Every process forked from here inherits this.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    logs.configure(os.environ["BREAKDOWN_LOG_LEVEL"], os.environ["BREAKDOWN_LOG_FORMAT"])
    warmed = threading.Event()
    watch = threading.Thread(target=_exit_if_orphaned, args=(warmed,), daemon=True)
    watch.start()
    use_one_thread()
    startup.begin_loading()
    importlib.import_module("breakdown.workers.execution.supervisor")
    if os.environ["BREAKDOWN_FORK_SERVER_WARMS"]:
        warm_tasks()
    else:
        warm_on_demand()
    warmed.set()
    watch.join()
    startup.finish_loading()


_preload()
