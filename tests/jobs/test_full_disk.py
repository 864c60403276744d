"""A disk that is full for a while.

Mounting a small one needs privileges. A limit of 0 on the size of files acts as a disk with no
block left does: the kernel makes empty files, and refuses every byte.
"""

import errno
import os
from contextlib import contextmanager, suppress

import psutil
import pytest

from benchmarks.rig.cluster import Cluster, eventually
from benchmarks.rig.stand_in_jobs import sharded, single
from breakdown.api_schemas.problems import ServiceError
from breakdown.workers.store import patient
from breakdown.workers.store.folder import FolderStore
from tests.jobs.test_hosting import NEW_TABLE


@contextmanager
def full_disk(cluster):
    def limit(size):
        roots = [psutil.Process(root.pid) for root in (cluster.api, cluster.supervisor)]
        for _ in range(2):  # A process may be forked meanwhile.
            for process in (*roots, *cluster.descendants().values()):
                with suppress(psutil.NoSuchProcess):
                    process.rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))

    limit(0)
    yield
    limit(psutil.RLIM_INFINITY)


def test_jobs_wait_for_room_and_can_be_canceled_meanwhile(launch, dispatcher, gate):
    cluster = launch(dispatcher, workers=1).ready()
    client = cluster.client
    requests = [single(f"await {gate}"), single(), sharded(2), single(), single("secret")]
    batch = client.submit_batch(requests)
    first, second, stability, canceled, deleted = batch.job_ids
    cluster.runner_of(first)
    with full_disk(cluster):
        gate.touch()
        eventually(lambda: "waiting for the store" in client.job(first).progress.stage, 20)
        assert cluster.readiness()["code"] == "storage_full"
        assert client.cancel(canceled).status == "canceled"
        client.request("DELETE", f"/v1/jobs/{deleted}")
        assert client.cancel(first).status == "canceled"
        eventually(lambda: "waiting for the store" in client.job(second).progress.stage)
    client.wait_batch(batch.id)
    assert [(job.id, job.status, job.attempts) for job in client.batch_results(batch.id)] == [
        (first, "canceled", 1),
        (second, "succeeded", 1),
        (stability, "succeeded", 1),
        (canceled, "canceled", 0),
    ]
    (submission,) = (cluster.data_dir / "submissions").iterdir()
    eventually(lambda: b"secret" not in submission.read_bytes())


def test_a_failure_that_cannot_be_stored_is_no_crash(launch, dispatcher, gate):
    cluster = launch(dispatcher, workers=1).ready()
    job_id = cluster.client.submit(single(f"refuse-after {gate}")).id
    for attempt in (1, 2, 3):
        eventually(lambda n=attempt: cluster.client.job(job_id).attempts == n)
        cluster.runner_of(job_id)
        with full_disk(cluster):
            gate.touch()
            eventually(lambda: cluster.client.job(job_id).progress.waiting_for == "worker_start")
            gate.unlink()
    gate.touch()
    assert cluster.client.wait(job_id).error.code == "zero_fit"


def test_reports_predictions_and_deletion_need_no_room(tmp_path):
    with Cluster(tmp_path, workers=1, compile_on_demand=True) as cluster:
        client, http = cluster.ready().client, cluster.http
        table = http.post("/v1/datasets/inline", json=NEW_TABLE).json()["id"]
        job = client.run(
            {"kind": "fit", "dataset_id": table, "model": {"loss": "logistic", "C": 1}}
        )
        route = f"/v1/jobs/{job.id}/predictions"
        rows = {"columns": NEW_TABLE["columns"], "rows": NEW_TABLE["rows"] * 2000}
        report, scores = client.download(job.id, "report"), http.post(route, json=rows).json()
        with full_disk(cluster):
            assert len(client.download(job.id, "report")) == len(report)
            assert http.post(route, json=rows).json()["scores"] == scores["scores"]
            assert http.post("/v1/datasets/samples/wdbc").json()["code"] == "storage_full"
            assert http.delete(f"/v1/datasets/{table}").status_code == 204


@pytest.mark.parametrize(("cause", "waits"), [(errno.ENOSPC, True), (errno.EFBIG, False)])
def test_a_large_write_waits_for_room_but_not_for_a_size_limit(tmp_path, monkeypatch, cause, waits):
    sync = os.fsync

    def nearly_full(descriptor):
        if os.fstat(descriptor).st_size > 10_000:
            raise OSError(cause, os.strerror(cause))
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", nearly_full)
    store = patient(FolderStore(tmp_path), on_wait=monkeypatch.undo)
    with suppress(ServiceError):
        store.create("large", bytes(20_000))
    assert store.exists("large") == waits
