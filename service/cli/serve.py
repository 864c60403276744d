"""`breakdown serve`"""

import argparse
import ipaddress
import shutil
import socket

from breakdown.service.cli._settings import add_flags, misconfigured, settings_from
from breakdown.service.settings import Settings
from breakdown.workers.platform import require_fork


def add_parser(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("serve", help="run the API and its workers")
    first = {name: Settings.model_fields[name] for name in ("host", "port", "data_dir", "workers")}
    add_flags(parser, first | Settings.model_fields)
    # For `private_service`: stop when standard input closes, and then remove this folder.
    parser.add_argument("--private-folder", help=argparse.SUPPRESS)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    require_fork("`breakdown serve`")
    from breakdown.workers.execution.processes import warm_forkserver

    settings = settings_from(arguments)
    if settings.workers == 0 and settings.redis_url is None:
        raise misconfigured("With --workers 0 no job would run. Raise it, or add --redis-url.")
    with _listener(settings) as listener:
        if settings.workers:
            warm_forkserver(settings)  # It loads the tasks while we import the API.
        from breakdown.service.server import serve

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
            raise misconfigured(
                f"On {settings.host}, anyone who reaches this machine could read and delete every "
                "table. Set BREAKDOWN_API_KEYS, or pass --allow-unauthenticated."
            )
        listener = socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise misconfigured(
            f"Cannot listen on {settings.host}, port {settings.port}: {error.strerror}. Choose "
            "another --host or --port."
        ) from error
    # Accepted sockets inherit it. Without it, an answer waits 40 ms for the client's ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
