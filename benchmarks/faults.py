"""500 real jobs through 50 faults, on each dispatcher and store, with the default settings."""

import os
import tempfile

from benchmarks.comparison import Comparison
from benchmarks.rig.cluster import Cluster
from benchmarks.rig.fault_run import FaultRun, fault_free_outcomes
from benchmarks.rig.redis_server import RedisServer
from benchmarks.rig.s3_server import S3Server, new_store_url

JOBS = 500
FAULTS = 50
RESTART_SECONDS = 30


def measure() -> list[Comparison]:
    with tempfile.TemporaryDirectory() as folder, Cluster(folder) as cluster:
        requests = _requests(cluster.ready().client.sample("wdbc").id)
        expected = fault_free_outcomes(cluster, requests)
    with RedisServer() as redis, S3Server() as s3:
        os.environ.update(s3.variables)
        return [
            _run("rq", redis, requests, expected),
            _run("embedded", None, requests, expected),
            _run("rq on a bucket", redis, requests, expected, new_store_url()),
        ]


def _requests(dataset_id: str) -> list[dict]:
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


def _run(
    name: str,
    redis: RedisServer | None,
    requests: list[dict],
    expected: list,
    store_url: str | None = None,
) -> Comparison:
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(folder, redis and redis.url, store_url=store_url) as cluster,
    ):
        cluster.ready().client.sample("wdbc")
        found = FaultRun(cluster, redis).run(requests, expected, FAULTS)
    return Comparison(
        work=f"{JOBS} jobs through {found.faults.total()} faults, {name}",
        peer="the same jobs without faults",
        target=f"the same outcomes; restarts within {RESTART_SECONDS} s",
        measured=f"{len(found.wrong)} differ; {found.interrupted_units} interrupted units, the "
        f"slowest restarted in {found.slowest_restart_seconds:.1f} s",
        met=not found.wrong and found.slowest_restart_seconds <= RESTART_SECONDS,
    )
