"""The commands of an operator: `serve`, `worker`, `warm` and `copy-store`.

Their flags are the settings, and a flag wins over its environment variable.
"""

import argparse
import ipaddress
import logging
import math
import shutil
import signal
import socket
import threading
from collections.abc import Mapping
from contextlib import suppress

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from breakdown.api_schemas.problems import ServiceError
from breakdown.service.cli._running import ERROR
from breakdown.service.settings import Settings
from breakdown.workers import logs
from breakdown.workers.settings import WorkerSettings, require_fork
from breakdown.workers.startup import finish_loading

logger = logging.getLogger(__name__)

_TIDY_SECONDS = 60


def add_serve(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("serve", help="run the API and its workers")
    first = {name: Settings.model_fields[name] for name in ("host", "port", "data_dir", "workers")}
    _add_flags(parser, first | Settings.model_fields)
    # For `private_service`: stop when standard input closes, and then remove this folder.
    parser.add_argument("--private-folder", help=argparse.SUPPRESS)
    parser.set_defaults(run=_serve)


def _serve(arguments: argparse.Namespace) -> int:
    require_fork("`breakdown serve`")
    from breakdown.workers.execution.processes import warm_forkserver

    settings = _settings_from(arguments)
    if settings.workers == 0 and settings.redis_url is None:
        raise _misconfigured("With --workers 0 no job would run. Raise it, or add --redis-url.")
    with _listener(settings) as listener:
        if settings.workers:
            warm_forkserver(settings)  # It loads the tasks while we import the API.
        from breakdown.service.app import serve

        serve(settings, listener, exit_with_stdin=arguments.private_folder is not None)
    if arguments.private_folder:
        shutil.rmtree(arguments.private_folder, ignore_errors=True)
    return 0


def _listener(settings: Settings) -> socket.socket:
    try:
        found = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(found)  # IPv4, for a name that has both.
        protected = settings.api_keys or settings.allow_unauthenticated
        if not protected and not ipaddress.ip_address(address[0]).is_loopback:
            raise _misconfigured(
                f"On {settings.host}, anyone who reaches this machine could read and delete every "
                "table. Set BREAKDOWN_API_KEYS, or pass --allow-unauthenticated."
            )
        listener = socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise _misconfigured(
            f"Cannot listen on {settings.host}, port {settings.port}: {error.strerror}. Choose "
            "another --host or --port."
        ) from error
    # Accepted sockets inherit it. Without it, an answer waits 40 ms for the client's ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def add_worker(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("worker", help="run rq workers for a service on Redis")
    _add_flags(parser, WorkerSettings.model_fields)
    parser.add_argument(
        "--check",
        action="store_true",
        help="Start nothing; exit with 0 if a worker on this machine is ready, else with 1.",
    )
    parser.set_defaults(run=_worker)


def _worker(arguments: argparse.Namespace) -> int:
    require_fork("`breakdown worker`")
    settings = _settings_from(arguments).for_workers()
    if settings.redis_url is None:
        raise _misconfigured("Workers need --redis-url. Without Redis, `serve` runs its own.")
    if settings.workers == 0:
        raise _misconfigured("With --workers 0 no job would run. Raise it.")
    from breakdown.workers.dispatch.redis_queue import RqDispatcher
    from breakdown.workers.dispatch.rq_worker import Pool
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


def add_warm(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("warm", help="compile the kernels now, not on the first run")
    parser.set_defaults(run=_warm)


def _warm(arguments: argparse.Namespace) -> int:
    from breakdown.workers.execution import warm  # It imports `jobs`, which `verify` must not.

    logs.configure("info", "text")
    warm.use_one_thread()
    if warm.warm_tasks():
        return ERROR
    print("The kernels are compiled.")
    return 0


def add_copy_store(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "copy-store",
        help="copy a data folder to a bucket",
        description="Stop the service first. The folder stays as it is, and a copy that broke off "
        "goes on where it stopped.",
    )
    _add_flags(
        parser, {name: WorkerSettings.model_fields[name] for name in ("data_dir", "store_url")}
    )
    parser.set_defaults(run=_copy_store)


def _copy_store(arguments: argparse.Namespace) -> int:
    from breakdown.wording import counted
    from breakdown.workers.records import folder_id
    from breakdown.workers.store import copy_folder, open_store

    settings = _settings_from(arguments)
    if settings.store_url is None:
        raise _misconfigured("Name the bucket with --store-url s3://BUCKET/PREFIX.")
    source = open_store(settings.model_copy(update={"store_url": None}))
    if not source.exists("folder"):
        raise _misconfigured(f"{settings.data_dir} is no data folder. Name one with --data-dir.")
    target = open_store(settings)
    target.probe()
    for store in (source, target):
        folder_id(store)  # Refuses a later format.
    copied, present = copy_folder(settings.data_dir, target)
    print(
        f"Copied {counted(copied, 'object')} to {settings.store_url}; it had {present:,} already."
    )
    return 0


def _add_flags(parser: argparse.ArgumentParser, fields: Mapping[str, FieldInfo]) -> None:
    parser.epilog = "Each flag is also an environment variable, such as BREAKDOWN_DATA_DIR."
    for name, field in fields.items():
        text = field.description or ""
        if field.annotation is bool:
            parser.add_argument(_flag(name), action="store_true", default=None, help=text)
            continue
        if "Default" not in text and field.default_factory is None:
            text += f" Default: {field.default}."
        parser.add_argument(_flag(name), metavar=name.rpartition("_")[2].upper(), help=text)


def _settings_from(arguments: argparse.Namespace) -> Settings:
    given = {n: v for n, v in vars(arguments).items() if n in Settings.model_fields}
    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        faults = [(str(fault["loc"][0]), fault["msg"]) for fault in error.errors()]
        raise _misconfigured(
            " ".join(f"{_flag(name)} (BREAKDOWN_{name.upper()}): {why}." for name, why in faults)
        ) from error


def _misconfigured(detail: str) -> ServiceError:
    return ServiceError(422, "invalid_setting", detail)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
