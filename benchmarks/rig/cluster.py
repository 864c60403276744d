"""A service and its Redis as real processes on loopback, to be killed and started again."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from breakdown.client import Client
from breakdown.workers.settings import WorkerSettings
from breakdown.workers.store import open_store

STAND_INS = {"PYTHONPATH": str(Path(__file__).parent / "stand_ins")}
BREAKDOWN = [sys.executable, "-m", "breakdown"]


def eventually(condition, seconds=60, pause=0.02):
    """The condition's first true value."""
    give_up_at = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up_at, f"still false after {seconds} s"
        time.sleep(pause)
    return value


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def clean_environment():
    return {name: v for name, v in os.environ.items() if not name.startswith("BREAKDOWN_")}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class RedisServer:
    """It keeps nothing on disk, so every restart is empty."""

    def __init__(self, *flags):
        self._flags = flags
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"

    @staticmethod
    def installed():
        return shutil.which("redis-server") is not None

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self._folder.cleanup()

    def start(self):
        self._process = subprocess.Popen(
            [
                "redis-server",
                "--bind",
                "127.0.0.1",
                "--port",
                str(self.port),
                "--save",
                "",
                *self._flags,
            ],
            cwd=self._folder.name,
            stdout=subprocess.DEVNULL,
        )
        while self._process.poll() is None:
            try:
                return socket.create_connection(("127.0.0.1", self.port)).close()
            except ConnectionRefusedError:
                time.sleep(0.02)
        raise RuntimeError("redis-server did not start")

    def send_signal(self, number):
        self._process.send_signal(number)

    def kill(self):
        self._process.kill()
        self._process.wait()


class Cluster:
    """`breakdown serve` and, given a Redis, a separate `breakdown worker`."""

    def __init__(
        self, folder, redis_url=None, workers=2, environment=None, own_groups=False, **settings
    ):
        self.data_dir, self._log = Path(folder) / "data", Path(folder) / "log"
        self.redis_url, self._workers, self._own_groups = redis_url, workers, own_groups
        settings |= {"data_dir": self.data_dir, "port": free_port(), "redis_url": redis_url or ""}
        self._store_url = settings.get("store_url") or None
        self.environment = clean_environment() | (environment or {})
        self.environment |= {
            f"BREAKDOWN_{name.upper()}": "" if v is None else str(v) for name, v in settings.items()
        }
        self.url = f"http://127.0.0.1:{settings['port']}"
        self.client = Client(self.url)
        self.http = httpx.Client(base_url=self.url, timeout=120, trust_env=False)
        self._started, self._events, self._lines_read = [], [], 0
        self.pool = None

    def __enter__(self):
        self.start_api()
        if self.redis_url:
            self.start_workers()
        return self

    def __exit__(self, *_):
        self.client.close()
        self.http.close()
        for process in self._started:
            process.kill()
            process.wait()

    @property
    def store(self):
        """For a bucket, this process needs the same AWS_* variables."""
        return open_store(
            WorkerSettings(data_dir=self.data_dir, store_url=self._store_url, workers=0)
        )

    def start_api(self):
        self.api = self._start("serve", 0 if self.redis_url else self._workers)

    def start_workers(self):
        self.pool = self._start("worker", self._workers)

    @property
    def supervisor(self):
        """The command that runs the workers."""
        return self.pool or self.api

    def restart_supervisor(self):
        self.start_workers() if self.redis_url else self.start_api()
        self.ready()

    def ready(self, seconds=900):
        # Each question writes to the store, and takes time from the workers that are loading.
        eventually(lambda: self.readiness().get("workers", 0) >= self._workers, seconds, pause=0.2)
        return self

    def readiness(self):
        assert self.api.poll() is None, self._log.read_text()
        try:
            return self.http.get("/readyz").json()
        except httpx.TransportError:
            return {}

    def events(self, message=None, **fields):
        lines = self._log.read_text().split("\n")[self._lines_read : -1]
        self._lines_read += len(lines)
        self._events += [json.loads(line) for line in lines if line.startswith("{")]
        wanted = ({"message": message} if message else {}) | fields
        return [event for event in self._events if wanted.items() <= event.items()]

    def descendants(self):
        alive = [psutil.Process(p.pid) for p in self._started if p.poll() is None]
        return {child.pid: child for root in alive for child in root.children(recursive=True)}

    def runner_of(self, job_id):
        """The process that computes the job, once it does."""
        eventually(lambda: self.client.job(job_id).progress.stage == "holding")
        return self.descendants()[self.events("Unit started", job_id=job_id)[-1]["runner_pid"]]

    def _start(self, command, workers):
        # With a bucket, no two commands share a folder.
        own = ["--data-dir", f"{self.data_dir}-{command}"] if self._store_url else []
        with self._log.open("a") as log:
            process = subprocess.Popen(
                [*BREAKDOWN, command, "--workers", str(workers), *own],
                env=self.environment,
                stdout=subprocess.DEVNULL,
                stderr=log,
                process_group=0 if self._own_groups else None,
            )
        self._started.append(process)
        return process
