"""One sharded job on a bucket, against a folder, and the requests that waiting costs."""

import os
import tempfile
import time

from benchmarks.comparison import Comparison, timed
from benchmarks.rig.cluster import Cluster, eventually
from benchmarks.rig.redis_server import RedisServer
from benchmarks.rig.s3_relay import S3Relay
from benchmarks.rig.s3_server import S3Server, aws_variables, new_store_url
from benchmarks.rig.stand_in_jobs import single, stand_in_cluster

TARGET = 1.5
WATCHED_SECONDS = 30
REQUEST = {"kind": "pab", "models": [{"loss": "logistic"}, {"loss": "hinge"}], "replications": 200}


def measure() -> list[Comparison]:
    with RedisServer() as redis, S3Server() as s3:
        return [_sharded(redis.url, s3), _requests(redis.url, s3)]


def _sharded(redis_url: str, s3: S3Server) -> Comparison:
    with (
        tempfile.TemporaryDirectory() as first,
        tempfile.TemporaryDirectory() as second,
        Cluster(first, redis_url) as on_folder,
        Cluster(
            second, redis_url, environment=s3.variables, store_url=new_store_url()
        ) as on_bucket,
    ):
        clients = [cluster.ready().client for cluster in (on_folder, on_bucket)]
        (request,) = [REQUEST | {"dataset_id": i} for i in {c.sample("wdbc").id for c in clients}]
        # In turns, so that both meet the same load.
        runs = [[timed(lambda c=c: c.run(request).result) for c in clients] for _ in range(3)]
    folder, bucket = (min(seconds for seconds, _ in column) for column in zip(*runs, strict=True))
    same = runs[0][0][1] == runs[0][1][1]
    return Comparison(
        work="PAB on WDBC, 200 replications, two rq workers, SeaweedFS on loopback",
        peer="the same on a folder",
        target=f"at most {TARGET}× its time, the same result",
        measured=f"{bucket / folder:.2f}× ({bucket:.3g} s against {folder:.3g} s), "
        f"{'the same' if same else 'a different'} result",
        met=same and bucket <= TARGET * folder,
    )


def _requests(redis_url: str, s3: S3Server) -> Comparison:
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
        target="at most one a second, each",
        measured=f"{running - idle:.2f} a second on top of {idle:.2f}",
        met=max(idle, running - idle) <= 1,
    )
