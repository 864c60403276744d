"""Real tables and the real tasks: neither the dispatcher nor the number of workers shows."""

import pytest

from tests.cluster import Cluster
from tests.shared_data import LABELS, shared_file

MODEL = {"loss": "logistic", "regularization": 0.1}
REQUESTS = {
    "breakdown": {"model": MODEL | {"loss": "sigmoid"}},
    "pab": {"models": [MODEL], "replications": 30, "train_per_class": 50, "per_replication": True},
    "loss_design": {"model": MODEL, "rhos": [0, 0.5, 1]},
}


@pytest.fixture(scope="module")
def one_rq_worker(redis_url, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("rq"), redis_url, workers=1) as cluster:
        yield cluster.ready().client


@pytest.mark.parametrize("table", ["wdbc", "spambase"])
@pytest.mark.parametrize("kind", REQUESTS)
def test_one_rq_worker_agrees_with_two_embedded_ones(client, one_rq_worker, table, kind):
    def submit(service):
        dataset = service.upload(shared_file(table), label=LABELS[table])
        request = {"kind": kind, "dataset_id": dataset.id, "effort": "quick", **REQUESTS[kind]}
        return service.submit(request).id

    first, second = submit(client), submit(one_rq_worker)
    embedded, on_rq = client.wait(first), one_rq_worker.wait(second)
    assert (embedded.error, embedded.result.truncated) == (None, False)
    assert embedded.result == on_rq.result
    if kind != "pab":
        assert client.download(first, "certificate") == one_rq_worker.download(
            second, "certificate"
        )
