"""One sharded job on two rq workers, against one worker."""

import tempfile

from benchmarks.comparison import Comparison, speedup, timed
from benchmarks.rig.cluster import Cluster
from benchmarks.rig.redis_server import RedisServer

TARGET = 1.7
REQUEST = {
    "kind": "pab",
    "scenario": "example1",
    "models": [{"loss": "logistic"}, {"loss": "hinge"}],
    "replications": 200,
}


def measure() -> list[Comparison]:
    with RedisServer() as redis:
        (one, alone), (two, shared) = _run(redis.url, workers=1), _run(redis.url, workers=2)
    same = alone == shared
    return [
        Comparison(
            work="PAB on Example 1, 200 replications, two workers",
            peer="one worker",
            target=f"at least {TARGET}×, the same result",
            measured=f"{speedup(two, one)}, {'the same' if same else 'a different'} result",
            met=same and one >= TARGET * two,
        )
    ]


def _run(redis_url: str, workers: int) -> tuple[float, object]:
    with tempfile.TemporaryDirectory() as folder, Cluster(folder, redis_url, workers) as cluster:
        client = cluster.ready().client
        return timed(lambda: client.run(REQUEST).result, repeats=3)
