"""Real tables and the real tasks: neither the dispatcher nor the number of workers shows."""

import pytest

from benchmarks.rig.cluster import Cluster
from tests.shared_data import LABELS, shared_file

MODEL = {"loss": "logistic", "regularization": 0.1}
REQUESTS = {
    "breakdown": {"model": MODEL | {"loss": "sigmoid"}},
    "pab": {"models": [MODEL], "replications": 30, "train_per_class": 50, "per_replication": True},
    "loss_design": {"model": MODEL, "rhos": [0, 0.5, 1]},
}


def submit(service, table, kind):
    dataset = service.upload(shared_file(table), label=LABELS[table])
    request = {"kind": kind, "dataset_id": dataset.id, "effort": "quick", **REQUESTS[kind]}
    if (table, kind) == ("spambase", "breakdown"):
        # A gate stops the long table's proof early.
        request |= {"tolerate_fraction": 0.001, "contamination": {"type": "arbitrary"}}
    return service.submit(request).id


@pytest.mark.parametrize("table", ["wdbc", "spambase"])
def test_one_rq_worker_agrees_with_two_embedded_ones(table, client, redis_url, tmp_path):
    with Cluster(tmp_path, redis_url, workers=1) as cluster:
        one_rq_worker = cluster.ready().client
        for kind in REQUESTS:
            first, second = submit(client, table, kind), submit(one_rq_worker, table, kind)
            embedded, on_rq = client.wait(first), one_rq_worker.wait(second)
            assert (embedded.error, embedded.result.truncated) == (None, False)
            assert embedded.result == on_rq.result
            if kind != "pab":
                certificate = client.download(first, "certificate")
                assert certificate == one_rq_worker.download(second, "certificate")
