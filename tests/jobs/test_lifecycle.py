"""A job's life, on both dispatchers."""

import pytest

from benchmarks.rig.cluster import eventually, is_running
from benchmarks.rig.stand_in_jobs import dataset_id, sharded, single
from breakdown.api_schemas.problems import ServiceError


def finish(cluster, request):
    return cluster.client.wait(cluster.client.submit(request).id)


def test_a_job_runs_and_carries_its_envelope(shared):
    answer = shared.http.post("/v1/jobs?wait=60", json=single(seed=7))
    job = answer.json()
    assert answer.status_code == 202
    assert shared.http.get(answer.headers["Location"]).json() == job
    assert (job["status"], job["done"], job["attempts"]) == ("succeeded", True, 1)
    assert job["created_at"] <= job["started_at"] <= job["finished_at"]
    assert job["request"]["model"]["regularization"] == 0.01
    assert (job["result"]["summary"], job["result"]["center"]) == ("seed 7", [4, 4])
    codes = [warning["code"] for warning in job["result"]["warnings"]]
    assert codes == ["default_regularization", "rows_dropped"]


def test_shards_are_merged_in_order_and_each_runs_once(shared):
    job = finish(shared, sharded(12, seed=3))
    assert job.result.summary == ", ".join(f"seed 3 shard {index}" for index in range(12))
    assert job.attempts == 1
    assert len(shared.events("Unit started", job_id=job.id)) == 13


def test_progress_is_reported_while_a_job_runs(shared, gate):
    job_id = shared.client.submit(single(f"await {gate}")).id
    shared.runner_of(job_id)
    job = shared.client.job(job_id, wait=0.05)
    assert (job.status, job.done, job.progress.fraction) == ("running", False, 0.5)
    assert shared.http.get(f"/v1/jobs/{job_id}/certificate").json()["code"] == "job_not_finished"
    assert shared.http.delete(f"/v1/datasets/{dataset_id()}").status_code == 409
    gate.touch()
    assert shared.client.wait(job_id).progress.fraction == 1


@pytest.mark.parametrize(
    ("name", "status", "code"),
    [
        ("refuse", 422, "zero_fit"),
        ("raise", 500, "internal_error"),
        ("hog 500", 422, "memory_limit_exceeded"),
        (f"hog {2**40}", 422, "memory_limit_exceeded"),
    ],
)
def test_a_failure_is_final_at_once_and_spares_the_next_job(shared, name, status, code):
    job = finish(shared, single(name))
    assert (job.status, job.attempts, job.result) == ("failed", 1, None)
    assert (job.error.status, job.error.code) == (status, code)
    assert "secret" not in job.error.detail
    assert finish(shared, single()).status == "succeeded"


def test_a_failing_shard_fails_its_job(shared):
    with pytest.raises(ServiceError, match="The fit is zero"):
        shared.client.run(sharded(5, "refuse"))


def test_a_search_stops_itself_at_its_time_limit(shared):
    assert finish(shared, single("search", time_limit_s=0.1)).result.truncated
    assert not finish(shared, single(time_limit_s=600)).result.truncated


def test_a_job_that_ignores_its_time_limit_is_killed_after_the_grace(shared):
    job = finish(shared, single("spin", time_limit_s=0.1))
    assert job.error.code == "time_limit_exceeded"
    assert (job.finished_at - job.started_at).total_seconds() > 2


def test_cancel_ends_compiled_code_and_can_be_repeated(shared):
    job_id = shared.client.submit(single("spin")).id
    runner = shared.runner_of(job_id)
    canceled = shared.client.cancel(job_id)
    assert (canceled.status, canceled.done) == ("canceled", True)
    eventually(lambda: not is_running(runner))
    assert shared.client.cancel(job_id) == canceled


def test_cancel_leaves_a_finished_job_as_it_is(shared):
    job = finish(shared, single())
    assert shared.client.cancel(job.id) == job


def test_delete_stops_a_job_and_leaves_nothing_of_it(shared):
    job_id = shared.client.submit(single("spin")).id
    runner = shared.runner_of(job_id)
    assert shared.http.delete(f"/v1/jobs/{job_id}").status_code == 204
    eventually(lambda: not is_running(runner))
    assert shared.http.get(f"/v1/jobs/{job_id}").status_code == 404
    assert shared.http.delete(f"/v1/jobs/{job_id}").status_code == 404
    assert not (shared.data_dir / "jobs" / job_id).exists()


def test_a_job_that_always_crashes_fails_after_three_tries(shared):
    job = finish(shared, single("crash"))
    assert (job.error.code, job.attempts) == ("worker_crashed", 3)


def test_a_rerun_serves_its_own_attachment(shared, tmp_path):
    job = finish(shared, single(f"attach-then-crash-once {tmp_path / 'ran'}"))
    assert job.attempts == 2
    assert shared.client.download(job.id, "certificate") == b'{"run": 2}'


def test_workers_keep_blas_to_one_thread(shared):
    assert finish(shared, single("threads")).result.summary == "{1}"


@pytest.mark.parametrize("small", [single(), sharded(3)], ids=["single", "sharded"])
def test_a_small_job_overtakes_a_large_batch(shared, gate, small):
    held = [single(f"await {gate}")] * 2
    batch = shared.client.submit_batch(held + [single("sleep 0.5")] * 300)
    eventually(lambda: shared.client.batch(batch.id).counts.running == 2)
    job_id = shared.client.submit(small).id
    gate.touch()
    assert shared.client.wait(job_id).status == "succeeded"
    canceled = shared.client.cancel_batch(batch.id)
    assert canceled.done
    assert canceled.counts.canceled > 200
    assert canceled.counts.canceled + canceled.counts.succeeded == 302


def test_interrupted_work_goes_first_and_each_lane_keeps_its_order(launch, dispatcher, tmp_path):
    cluster = launch(dispatcher, workers=1).ready()
    client, gates = cluster.client, [tmp_path / "first", tmp_path / "second"]
    interrupted = client.submit(single(f"await {gates[0]}")).id
    runner = cluster.runner_of(interrupted)
    holder = client.submit(single(f"await {gates[1]}")).id
    bulk = client.submit_batch([single()]).job_ids
    few_shards = [client.submit(sharded(2)).id for _ in range(2)]
    lone = [client.submit(single()).id]
    runner.kill()
    eventually(lambda: cluster.events("Job requeued", job_id=interrupted))
    lone.append(client.submit(single()).id)
    for gate in gates:
        gate.touch()
    expected = [holder, interrupted, *lone, *few_shards, *bulk]
    finished = {job_id: client.wait(job_id).finished_at for job_id in expected}
    assert sorted(finished, key=finished.get) == expected


def test_a_batch_keeps_the_order_of_its_request(shared):
    requests = [single(seed=0), single("refuse"), sharded(1, seed=2)]
    batch = shared.client.wait_batch(shared.client.submit_batch(requests).id)
    jobs = shared.client.batch_results(batch.id)
    assert (batch.counts.succeeded, batch.counts.failed) == (2, 1)
    assert [job.id for job in jobs] == batch.job_ids
    assert [job.result and job.result.summary for job in jobs] == ["seed 0", None, "seed 2 shard 0"]
    assert {job.batch_id for job in jobs} == {batch.id}
    plain = shared.http.get(f"/v1/batches/{batch.id}/results", headers={"Accept": "text/plain"})
    assert (plain.headers["Content-Type"], plain.text.count("\n")) == (
        "text/plain; charset=utf-8",
        3,
    )
