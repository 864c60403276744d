"""A service of one's own, on a free loopback port, for as long as a `with` block lasts."""

import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx

from breakdown.api_schemas.problems import ServiceError
from breakdown.workers.settings import require_fork

_EXIT_SECONDS = 10


@contextmanager
def private_service(*, ready: bool = True, **settings: object) -> Iterator[str]:
    """Yields the URL: once a job would run or, without `ready`, as soon as the API answers.

    `settings` are those of `breakdown serve`. Limits set in the environment apply; its address,
    keys, store and Redis belong to another service, and do not.

    Every user of this machine can reach the port. So unless `api_keys` or `root_path` is given, the
    URL ends in a secret path, which any client can send without being told of a key.
    """
    require_fork("A private service")
    guarded = settings.get("api_keys") or "root_path" in settings
    secret = "" if guarded else f"/{secrets.token_urlsafe()}"
    with tempfile.TemporaryDirectory(prefix="breakdown-") as data_dir:
        chosen = {
            "host": "127.0.0.1",
            "port": 0,
            "data_dir": data_dir,
            "api_keys": None,
            "redis_url": None,
            "queue_name": None,
            "store_url": None,
            "root_path": secret,
            "require_root_path": bool(secret),
            "log_level": "warning",
            "log_format": "text",
            "shutdown_grace_seconds": 0,
            **settings,
        }
        variables = {
            f"BREAKDOWN_{name.upper()}": "" if value is None else str(value)
            for name, value in chosen.items()
        }
        # Its own session keeps Ctrl-C for us. If we are killed, its standard input closes.
        with subprocess.Popen(
            [sys.executable, "-P", "-m", "breakdown", "serve", "--private-folder", data_dir],
            env=os.environ | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                yield _url(process, secret, ready)
            finally:
                _stop(process)


def _url(process: subprocess.Popen[str], path: str, ready: bool) -> str:
    line = process.stdout.readline() if process.stdout else ""
    url = line.strip().removeprefix("Listening on ") + path
    with suppress(httpx.TransportError), httpx.Client(trust_env=False, timeout=60) as http:
        while line:
            if not ready or (answer := http.get(f"{url}/readyz")).is_success:
                return url
            if answer.json()["code"] != "no_workers":
                raise ServiceError(503, answer.json()["code"], answer.json()["detail"])
            time.sleep(0.05)
    raise ServiceError(503, "not_started", "The service did not start; its message is above.")


def _stop(process: subprocess.Popen[str]) -> None:
    try:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_EXIT_SECONDS)
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
