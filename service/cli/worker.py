"""`breakdown worker`"""

import argparse
import logging
import math
import signal
import threading
from contextlib import suppress

from breakdown.api_schemas.problems import ServiceError
from breakdown.service.cli._settings import add_flags, misconfigured, settings_from
from breakdown.workers import logs
from breakdown.workers.platform import require_fork
from breakdown.workers.settings import WorkerSettings
from breakdown.workers.startup import finish_loading

logger = logging.getLogger(__name__)

_TIDY_SECONDS = 60


def add_parser(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("worker", help="run rq workers for a service on Redis")
    add_flags(parser, WorkerSettings.model_fields)
    parser.add_argument(
        "--check",
        action="store_true",
        help="Start nothing; exit with 0 if a worker on this machine is ready, else with 1.",
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    require_fork("`breakdown worker`")
    settings = settings_from(arguments).for_workers()
    if settings.redis_url is None:
        raise misconfigured("Workers need --redis-url. Without Redis, `serve` runs its own.")
    if settings.workers == 0:
        raise misconfigured("With --workers 0 no job would run. Raise it.")
    from breakdown.workers.dispatch.pool import Pool
    from breakdown.workers.dispatch.redis_queue import RqDispatcher
    from breakdown.workers.store import open_store

    dispatcher = RqDispatcher(settings)
    if arguments.check:
        return 0 if dispatcher.ready_here() else 1
    store = open_store(settings)
    store.make_private()
    logs.configure(settings.log_level, settings.log_format)
    stopping = threading.Event()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: stopping.set())
    fields = {
        "workers": settings.workers,
        "store": settings.store_url or settings.data_dir.absolute(),
    }
    logger.info("Starting workers", extra={**fields, "queue": dispatcher.queue_name})
    pool = Pool(settings)
    pool.start()
    finish_loading()
    while not stopping.wait(_TIDY_SECONDS):
        with suppress(ServiceError):  # A later pass does it.
            store.tidy(math.inf)  # Only the cache: the API sweeps drafts.
    pool.stop()
    return 0
