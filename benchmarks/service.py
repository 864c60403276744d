"""What the service costs, and how it bears load and faults. Every server is on loopback."""

import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import redis
import rq

import breakdown
from benchmarks.rig.cluster import (
    BREAKDOWN,
    Cluster,
    RedisServer,
    clean_environment,
    eventually,
    is_running,
)
from benchmarks.rig.fault_run import FaultRun, fault_free_outcomes
from benchmarks.rig.measuring import Comparison, growth, print_comparisons, speedup, timed
from benchmarks.rig.s3_server import S3Relay, S3Server, aws_variables, new_store_url
from benchmarks.rig.stand_in_jobs import single, stand_in_cluster

ROUNDS = 200
SIX_ROWS = {"columns": ["x", "y"], "label": "y", "rows": [[x, x in (2, 4, 5)] for x in range(6)]}
PAB = {"kind": "pab", "models": [{"loss": "logistic"}, {"loss": "hinge"}], "replications": 200}
WATCHED_SECONDS = 30
POLLS, UPLOAD_BYTES = 200, 100 * 10**6
UPLOAD_ROWS = (10_000, 100_000, 1_000_000)
JOBS, FAULTS = 500, 50
GATE = (
    "audit wdbc.csv --label diagnosis --loss logistic --regularization 0.1 --effort quick "
    "--contamination label_flip --tolerate 1% --metric accuracy --at-least 85%"
)


def overhead() -> Iterator[Comparison]:
    """What the service adds to a job: a fit on six rows, against nothing at all in bare rq."""
    with RedisServer() as server:
        command = [sys.executable, "-m", "rq.cli", "worker", "--quiet", "--url", server.url]
        with subprocess.Popen(command) as worker:
            try:
                queue = rq.Queue(connection=redis.Redis.from_url(server.url))
                yield _trivial_job("rq", server.url, queue)
                yield _trivial_job("embedded", None, queue)
            finally:
                worker.kill()


def _trivial_job(name: str, redis_url: str | None, queue: rq.Queue) -> Comparison:
    with tempfile.TemporaryDirectory() as folder, Cluster(folder, redis_url, workers=1) as cluster:
        dataset = cluster.ready().http.post("/v1/datasets/inline", json=SIX_ROWS).json()
        request = {"kind": "fit", "dataset_id": dataset["id"], "model": {"loss": "logistic"}}

        def fit() -> None:
            assert cluster.http.post("/v1/jobs?wait=60", json=request).json()["result"]

        def nothing() -> None:
            assert queue.enqueue("os.getpid").latest_result(timeout=60).return_value

        # In turns, so that both meet the same load.
        times = [(timed(fit)[0], timed(nothing)[0]) for _ in range(ROUNDS)]
    ours, theirs = (statistics.median(column) for column in zip(*times, strict=True))
    return Comparison(
        work=f"a trivial job over HTTP, submission to result, {name}",
        peer="a bare rq no-op job",
        measured=f"{ours / theirs:.2f}× ({ours * 1e3:.1f} ms against {theirs * 1e3:.1f} ms)",
    )


def shards() -> Iterator[Comparison]:
    with RedisServer() as server:
        (one, single_result), (two, shared_result) = (_pab_on(server.url, n) for n in (1, 2))
    yield Comparison(
        work="PAB on Example 1, 200 replications, two workers",
        peer="one worker",
        measured=f"{speedup(two, one)}, {_sameness(single_result, shared_result)}",
    )


def _pab_on(redis_url: str, workers: int) -> tuple[float, object]:
    with tempfile.TemporaryDirectory() as folder, Cluster(folder, redis_url, workers) as cluster:
        client = cluster.ready().client
        return timed(lambda: client.run(PAB | {"scenario": "example1"}).result, repeats=3)


def _sameness(first: object, second: object) -> str:
    return "the same result" if first == second else "a different result"


def bucket() -> Iterator[Comparison]:
    with RedisServer() as server, S3Server() as s3:
        yield _bucket_against_folder(server.url, s3)
        yield _bucket_requests(server.url, s3)


def _bucket_against_folder(redis_url: str, s3: S3Server) -> Comparison:
    with (
        tempfile.TemporaryDirectory() as first,
        tempfile.TemporaryDirectory() as second,
        Cluster(first, redis_url) as on_folder,
        Cluster(
            second, redis_url, environment=s3.variables, store_url=new_store_url()
        ) as on_bucket,
    ):
        clients = [cluster.ready().client for cluster in (on_folder, on_bucket)]
        (request,) = [PAB | {"dataset_id": i} for i in {c.sample("wdbc").id for c in clients}]
        # In turns, so that both meet the same load.
        runs = [[timed(lambda c=c: c.run(request).result) for c in clients] for _ in range(3)]
    on_disk, in_bucket = (
        min(seconds for seconds, _ in column) for column in zip(*runs, strict=True)
    )
    return Comparison(
        work="PAB on WDBC, 200 replications, two rq workers, SeaweedFS on loopback",
        peer="the same on a folder",
        measured=f"{in_bucket / on_disk:.2f}× ({in_bucket:.3g} s against {on_disk:.3g} s), "
        f"{_sameness(*(result for _, result in runs[0]))}",
    )


def _bucket_requests(redis_url: str, s3: S3Server) -> Comparison:
    def rate(meanwhile) -> float:
        relay.requests.clear()
        until = time.monotonic() + WATCHED_SECONDS
        while time.monotonic() < until:
            meanwhile()
        return len(relay.requests) / WATCHED_SECONDS

    with tempfile.TemporaryDirectory() as folder, S3Relay(s3.endpoint) as relay:
        os.environ.update(aws_variables(relay.endpoint))
        settings = {"store_url": new_store_url(), "reconcile_seconds": 2, "lease_seconds": 10}
        with stand_in_cluster(folder, redis_url, **settings) as cluster:
            client = cluster.ready().client
            idle = rate(lambda: time.sleep(0.25))
            job_id = client.submit(single("sleep 600")).id
            eventually(lambda: client.job(job_id).status == "running")
            running = rate(lambda: client.job(job_id, wait=0.25))
    return Comparison(
        work="requests to the bucket for a running job, whose progress is read four times a second",
        peer="the API and two workers, idle",
        measured=f"{running - idle:.2f} a second on top of {idle:.2f}",
    )


def responsiveness() -> Iterator[Comparison]:
    # Stand-in tasks, since both need a job that never ends by itself.
    with tempfile.TemporaryDirectory() as folder, stand_in_cluster(folder) as cluster:
        yield _health(cluster.ready(), _large_file(Path(folder)))
        yield _cancel(cluster)


def _large_file(folder: Path) -> Path:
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
        measured=f"{p99 * 1e3:.1f} ms, against {np.quantile(idle, 0.99) * 1e3:.1f} ms",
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
        peer="",
        measured=f"{slowest:.2f} s, the slowest of 10",
    )


def uploads() -> Iterator[Comparison]:
    seconds, peaks = {}, {}
    with breakdown.private_service(workers=1) as url, breakdown.Client(url) as client:
        children = psutil.Process().children()
        api = next(child for child in children if "serve" in child.cmdline())
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "table.csv")
            for rows in UPLOAD_ROWS:
                _write_csv(path, rows, seed=rows)
                times = []
                with _peak_memory(api) as peak:
                    for _ in range(3):
                        client.sample("wdbc")  # Starts a reader, so that no size pays for that.
                        elapsed, dataset = timed(partial(client.upload, path, label="y"))
                        assert dataset.n_rows == rows
                        client.request("DELETE", f"/v1/datasets/{dataset.id}")
                        times.append(elapsed)
                seconds[rows], peaks[rows] = min(times), peak[0] / 2**20
    yield Comparison(
        work="CSV upload, 10,000 to 1,000,000 × 50",
        peer="a tenth of the rows",
        measured=f"{growth([*seconds.values()])}; the API's peak memory goes from "
        f"{peaks[UPLOAD_ROWS[0]]:.0f} to {peaks[UPLOAD_ROWS[-1]]:.0f} MiB",
    )


def _write_csv(path: Path, rows: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(rng.standard_normal((rows, 50)).round(6))
    frame.with_columns(y=rng.integers(2, size=rows)).write_csv(path)


@contextmanager
def _peak_memory(process: psutil.Process) -> Iterator[list[int]]:
    """Yields a list whose one entry is the highest resident size so far."""
    peak, done = [process.memory_info().rss], threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            peak[0] = max(peak[0], process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()


def first_run() -> Iterator[Comparison]:
    ours, everything = _seconds_uncompiled(GATE), _seconds_uncompiled("warm")
    yield Comparison(
        work="a first `audit` after installing: a `quick` gate on WDBC's accuracy",
        peer="`breakdown warm`, which compiles everything",
        measured=f"{ours / everything:.2f} of it ({ours:.0f} s against {everything:.0f} s)",
    )


def _seconds_uncompiled(command: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        table = subprocess.check_output([*BREAKDOWN, "sample", "wdbc"])
        Path(folder, "wdbc.csv").write_bytes(table)
        options = {"cwd": folder, "env": clean_environment() | {"NUMBA_CACHE_DIR": folder}}
        run = partial(subprocess.run, check=True, capture_output=True, **options)
        return timed(lambda: run([*BREAKDOWN, *command.split()]))[0]


def faults() -> Iterator[Comparison]:
    """Real jobs on each dispatcher and store, at the default settings. A wrong outcome ends it."""
    with tempfile.TemporaryDirectory() as folder, Cluster(folder) as cluster:
        requests = _mixed_jobs(cluster.ready().client.sample("wdbc").id)
        expected = fault_free_outcomes(cluster, requests)
    with RedisServer() as shared, S3Server() as s3:
        os.environ.update(s3.variables)
        for name, server, store_url in (
            ("rq", shared, None),
            ("embedded", None, None),
            ("rq on a bucket", shared, new_store_url()),
        ):
            with (
                tempfile.TemporaryDirectory() as folder,
                Cluster(folder, server and server.url, store_url=store_url) as cluster,
            ):
                cluster.ready().client.sample("wdbc")
                found = FaultRun(cluster, server).run(requests, expected, FAULTS)
            yield Comparison(
                work=f"{JOBS} jobs through {found.faults.total()} faults, {name}",
                peer="the same jobs without faults",
                measured=f"{len(found.wrong)} differ; {found.interrupted_units} interrupted units, "
                f"the slowest restarted in {found.slowest_restart_seconds:.1f} s",
            )
            if found.wrong:
                raise SystemExit("\n".join(found.wrong))


def _mixed_jobs(dataset_id: str) -> list[dict]:
    requests = []
    for seed in range(JOBS):
        loss = ("logistic", "hinge", "sigmoid")[seed % 3]
        model = {"loss": loss, "regularization": 0.1, "standardize": "fixed"}
        job = {"kind": "fit", "model": model}
        if seed % 5 == 0:
            job = {"kind": "pab", "models": [model], "replications": 30}
        elif seed % 25 == 1:
            job = {"kind": "breakdown", "model": model}
        requests.append({**job, "dataset_id": dataset_id, "effort": "quick", "seed": seed})
    return requests


def main(arguments: list[str]) -> int:
    return print_comparisons(
        "service", [overhead, shards, bucket, responsiveness, uploads, first_run, faults], arguments
    )
