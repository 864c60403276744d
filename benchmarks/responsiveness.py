"""How soon the API answers under load, and how soon a cancel ends compiled code."""

import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.comparison import Comparison, timed
from benchmarks.rig.cluster import Cluster, eventually, is_running
from benchmarks.rig.stand_in_jobs import single, stand_in_cluster

POLLS = 200
UPLOAD_BYTES = 100 * 10**6


def measure() -> list[Comparison]:
    # Stand-in tasks, since both need a job that never ends by itself.
    with tempfile.TemporaryDirectory() as folder, stand_in_cluster(folder) as cluster:
        return [_health(cluster.ready(), _table(Path(folder))), _cancel(cluster)]


def _table(folder: Path) -> Path:
    path, random = folder / "table.csv", np.random.default_rng(0)
    with path.open("w") as file:
        print(*(f"x{j}" for j in range(50)), "y", sep=",", file=file)
        while file.tell() < UPLOAD_BYTES:
            rows = np.column_stack([random.normal(size=(5000, 50)), random.integers(2, size=5000)])
            np.savetxt(file, rows, fmt="%.8g", delimiter=",")
    return path


def _health(cluster: Cluster, table: Path) -> Comparison:
    def probe() -> float:
        time.sleep(0.005)
        return timed(lambda: cluster.http.get("/healthz").raise_for_status())[0]

    job_id = cluster.client.submit(single("sleep 600")).id
    idle, loaded = [probe() for _ in range(200)], []
    with ExitStack() as stack, ThreadPoolExecutor(1) as thread:
        address = (cluster.http.base_url.host, cluster.http.base_url.port)
        polls = [stack.enter_context(socket.create_connection(address)) for _ in range(POLLS)]
        for poll in polls:
            poll.sendall(f"GET /v1/jobs/{job_id}?wait=60 HTTP/1.0\r\n\r\n".encode())
        while len(loaded) < 500:
            upload = thread.submit(cluster.client.upload, table, label="y")
            while not upload.done():
                loaded.append(probe())
            upload.result()
        cluster.client.cancel(job_id)
        held = sum(b'"canceled"' in poll.makefile("rb").read() for poll in polls)
    p99 = float(np.quantile(loaded, 0.99))
    return Comparison(
        work=f"/healthz with {held} long polls open and a 100 MB upload in flight",
        peer="the idle service",
        target="under 100 ms at the 99th percentile",
        measured=f"{p99 * 1e3:.1f} ms, against {np.quantile(idle, 0.99) * 1e3:.1f} ms",
        met=held == POLLS and p99 < 0.1,
    )


def _cancel(cluster: Cluster) -> Comparison:
    def seconds() -> float:
        job_id = cluster.client.submit(single("spin")).id
        runner, began = cluster.runner_of(job_id), time.perf_counter()
        cluster.client.cancel(job_id)
        eventually(lambda: not is_running(runner))
        return time.perf_counter() - began

    slowest = max(seconds() for _ in range(10))
    return Comparison(
        work="cancel inside compiled code, until the process is gone",
        peer="none",
        target="within 1 s",
        measured=f"{slowest:.2f} s, the slowest of 10",
        met=slowest < 1,
    )
