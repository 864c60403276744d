"""A service whose API and workers share nothing but Redis and a bucket."""

import shutil
import time

from benchmarks.rig.cluster import Cluster, eventually, is_running
from benchmarks.rig.stand_in_jobs import single
from breakdown.service.cli import main
from tests.jobs.make_data_folder import NEW_ROWS
from tests.jobs.test_data_folder import EXPECTED, FOLDER, assert_same_answers


def test_a_watched_job_seldom_asks_the_bucket_and_stops_at_once(
    launch, dispatcher, store_url, relay
):
    settings = {"store_url": store_url, "reconcile_seconds": 2, "lease_seconds": 10}
    cluster = launch(dispatcher, **settings).ready()
    job_id = cluster.client.submit(single("sleep 600")).id
    eventually(lambda: cluster.client.job(job_id).status == "running")
    runner = cluster.descendants()[cluster.events("Unit started")[-1]["runner_pid"]]
    relay.requests.clear()
    until = time.monotonic() + 4
    while time.monotonic() < until:
        cluster.client.job(job_id, wait=0.1)
    # At most one round of the questions that are asked every ten seconds, and the reconciler's.
    assert len(relay.requests) <= 14, relay.requests
    cluster.http.post(f"/v1/jobs/{job_id}/cancel").raise_for_status()
    eventually(lambda: not is_running(runner), seconds=4)


def test_an_outage_of_the_bucket_loses_no_work(launch, redis_url, store_url, relay, gate):
    cluster = launch(redis_url, workers=1, store_url=store_url, reconcile_seconds=1).ready()
    job_id = cluster.client.submit(single(f"await {gate}")).id
    cluster.runner_of(job_id)
    relay.down = True
    gate.touch()
    eventually(lambda: cluster.readiness().get("code") == "storage_unavailable")
    refused = cluster.http.post("/v1/jobs", json=single())
    assert (refused.status_code, refused.json()["code"]) == (503, "storage_unavailable")
    relay.down = False
    job = cluster.client.wait(job_id)
    assert (job.status, job.attempts) == ("succeeded", 1)
    assert cluster.events(code="storage_unavailable")


def test_a_copied_folder_serves_the_same_answers(store_url, redis_url, tmp_path, capsys):
    folder = shutil.copytree(FOLDER / "data", tmp_path / "old")
    for told in ("it had 0 already", "Copied 0 objects"):
        assert main(["copy-store", "--data-dir", str(folder), "--store-url", store_url]) == 0
        assert told in capsys.readouterr().out
    with Cluster(tmp_path, redis_url, 1, store_url=store_url, reconcile_seconds=0.2) as cluster:
        client, fit = cluster.ready().client, EXPECTED["fit"]
        assert_same_answers(cluster)
        assert cluster.http.get(f"/v1/jobs/{EXPECTED['deleted_id']}").status_code == 404
        assert client.submit(fit["request"], fit["key"]).id == fit["id"]
        assert client.wait(EXPECTED["interrupted_id"]).status == "succeeded"
        again = client.run(fit["request"])
        client.request("POST", f"/v1/jobs/{again.id}/predictions", json=NEW_ROWS)
        table = tmp_path / "large.csv"
        table.write_text("x,y\n" + "".join(f"{x % 997},{x % 997 > 500}\n" for x in range(30_000)))
        request = fit["request"] | {"dataset_id": client.upload(table, label="y").id}
        assert client.run(request).result.fit.training_error < 0.02
    assert [path.name for path in (tmp_path / "data-worker").iterdir()] == ["cache"]


def test_only_a_data_folder_is_copied(store_url, tmp_path, capsys):
    assert main(["copy-store", "--data-dir", str(tmp_path), "--store-url", store_url]) == 2
    assert "is no data folder" in capsys.readouterr().err
