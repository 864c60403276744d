"""What the service adds to a job: a fit on six rows, against a job that does nothing in bare rq."""

import statistics
import subprocess
import sys
import tempfile

import redis
import rq

from benchmarks.comparison import Comparison, timed
from benchmarks.rig.cluster import Cluster
from benchmarks.rig.redis_server import RedisServer

TARGET = 3
ROUNDS = 200
TABLE = {"columns": ["x", "y"], "label": "y", "rows": [[x, x in (2, 4, 5)] for x in range(6)]}


def measure() -> list[Comparison]:
    with RedisServer() as server:
        command = [sys.executable, "-m", "rq.cli", "worker", "--quiet", "--url", server.url]
        with subprocess.Popen(command) as worker:
            try:
                queue = rq.Queue(connection=redis.Redis.from_url(server.url))
                return [_compare("rq", server.url, queue), _compare("embedded", None, queue)]
            finally:
                worker.kill()


def _compare(name: str, redis_url: str | None, queue: rq.Queue) -> Comparison:
    with tempfile.TemporaryDirectory() as folder, Cluster(folder, redis_url, workers=1) as cluster:
        dataset = cluster.ready().http.post("/v1/datasets/inline", json=TABLE).json()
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
        target=f"at most {TARGET}× its time",
        measured=f"{ours / theirs:.2f}× ({ours * 1e3:.1f} ms against {theirs * 1e3:.1f} ms)",
        met=ours <= TARGET * theirs,
    )
