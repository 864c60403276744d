"""Real signals, a real Redis that goes away, and a disk that takes no more."""

import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from benchmarks.rig.cluster import BREAKDOWN, eventually, is_running
from benchmarks.rig.stand_in_jobs import sharded, single
from breakdown.workers.dispatch.redis_queue import RqDispatcher
from breakdown.workers.settings import WorkerSettings
from breakdown.workers.store import open_store


def test_nothing_outlives_a_killed_supervisor_and_its_work_is_redone(launch, dispatcher, gate):
    cluster = launch(dispatcher).ready()
    spinning = cluster.client.submit(single("spin")).id
    held = cluster.client.submit(sharded(2, f"await {gate}")).id
    cluster.runner_of(spinning)
    cluster.runner_of(held)
    family = psutil.Process(cluster.supervisor.pid).children(recursive=True)
    cluster.supervisor.kill()
    eventually(lambda: not any(map(is_running, family)))
    gate.touch()
    cluster.restart_supervisor()
    job = cluster.client.wait(held)
    assert (job.status, job.attempts) == ("succeeded", 2)
    eventually(lambda: cluster.client.job(spinning).attempts == 2)


def test_a_job_that_kills_its_worker_fails_after_three_tries(launch, dispatcher):
    cluster = launch(dispatcher, workers=1, lease_seconds=2).ready()
    job = cluster.client.wait(cluster.client.submit(single("crash-parent")).id)
    assert (job.error.code, job.attempts) == ("worker_crashed", 3)
    assert cluster.client.run(single()).attempts == 1


def test_a_shutdown_is_clean_and_does_not_count_as_a_crash(launch, dispatcher, gate):
    cluster = launch(dispatcher, workers=1, own_groups=True, shutdown_grace_seconds=0).ready()
    job_id = cluster.client.submit(single(f"await {gate}")).id
    # As Docker, a terminal and systemd do it.
    stops = [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT), (os.killpg, signal.SIGTERM)]
    for send, stop in stops:
        cluster.runner_of(job_id)
        family = psutil.Process(cluster.supervisor.pid).children(recursive=True)
        send(cluster.supervisor.pid, stop)
        assert cluster.supervisor.wait(60) == 0
        eventually(lambda family=family: not any(map(is_running, family)))
        cluster.restart_supervisor()
    cluster.runner_of(job_id)
    gate.touch()
    job = cluster.client.wait(job_id)
    assert (job.status, job.attempts) == ("succeeded", 4)
    assert not cluster.events(level="error")


def test_a_shutdown_answers_long_polls_and_lets_a_job_use_its_grace(launch, gate):
    cluster = launch(workers=1, shutdown_grace_seconds=120).ready()
    job_id = cluster.client.submit(single(f"await {gate}")).id
    cluster.runner_of(job_id)
    with ThreadPoolExecutor() as threads:
        poll = threads.submit(cluster.http.get, f"/v1/jobs/{job_id}?wait=60")
        cluster.client.job(job_id, wait=1)
        cluster.api.terminate()
        assert poll.result().json()["status"] == "running"
    gate.touch()
    assert cluster.api.wait(60) == 0
    assert cluster.events("Job succeeded", job_id=job_id)


def test_ready_waits_for_the_kernels(launch, dispatcher, gate):
    cluster = launch(dispatcher, environment={"STAND_IN_WARM_GATE": str(gate)})
    eventually(lambda: cluster.readiness().get("code") == "no_workers")
    job = cluster.client.submit(single(), wait=0.3)
    assert (job.status, job.progress.stage) == ("queued", "waiting for a worker to start")
    assert job.progress.waiting_for == "worker_start"
    gate.touch()
    assert cluster.ready().client.wait(job.id).status == "succeeded"


def test_a_stop_during_compilation_leaves_nothing(launch, gate):
    cluster = launch(environment={"STAND_IN_WARM_GATE": str(gate)})
    eventually(lambda: cluster.readiness() and len(cluster.descendants()) >= 2)
    family = cluster.descendants().values()
    cluster.api.terminate()
    assert cluster.api.wait(60) == 0
    eventually(lambda: not any(map(is_running, family)))


def test_redis_going_away_loses_nothing(launch, own_redis, gate):
    cluster = launch(own_redis.url, workers=1).ready()
    running = cluster.client.submit(single(f"await {gate}")).id
    cluster.runner_of(running)
    queued = cluster.client.submit(sharded(3)).id
    own_redis.send_signal(signal.SIGSTOP)
    assert "Redis" in cluster.client.job(queued).progress.stage
    own_redis.kill()

    assert cluster.readiness()["code"] == "queue_unavailable"
    assert cluster.http.get("/healthz").status_code == 200
    assert "breakdown_queue_up 0.0" in cluster.http.get("/metrics").text
    late, unwanted = cluster.client.submit(single()), cluster.client.submit(single())
    assert "Redis" in late.progress.stage
    assert cluster.client.cancel(unwanted.id).status == "canceled"

    own_redis.start()
    cluster.runner_of(running)
    gate.touch()
    jobs = [cluster.client.wait(job_id) for job_id in (running, queued, late.id)]
    assert [(job.status, job.attempts) for job in jobs] == [("succeeded", 1)] * 3
    assert cluster.ready().client.job(unwanted.id).attempts == 0


def test_workers_of_another_data_folder_do_not_count(launch, redis_url, tmp_path):
    cluster = launch(redis_url, workers=1).ready()
    check = [*BREAKDOWN, "worker", "--check"]
    assert subprocess.run(check, env=cluster.environment).returncode == 0
    elsewhere = [*check, "--data-dir", tmp_path / "other"]
    assert subprocess.run(elsewhere, env=cluster.environment).returncode == 1


def test_a_copy_has_its_own_queue_and_another_path_does_not(redis_url, tmp_path):
    def queue_of(name, **more):
        settings = WorkerSettings(data_dir=tmp_path / name, redis_url=redis_url, **more)
        return RqDispatcher(settings).queue_name

    original = queue_of("data")
    shutil.copytree(tmp_path / "data", tmp_path / "copied")
    shutil.copytree(tmp_path / "data", tmp_path / "linked", copy_function=os.link)
    assert len({original, queue_of("copied"), queue_of("linked")}) == 3
    (tmp_path / "data").rename(tmp_path / "moved")
    (tmp_path / "mount").symlink_to(tmp_path / "moved")
    assert queue_of("moved") == queue_of("mount") == original
    assert queue_of("moved", queue_name="ours") == queue_of("copied", queue_name="ours")


def test_a_copy_of_a_bucket_has_its_own_queue(redis_url, store_url, tmp_path):
    first, copied = (
        WorkerSettings(data_dir=tmp_path, redis_url=redis_url, store_url=f"{store_url}/{name}")
        for name in ("first", "copied")
    )
    original = RqDispatcher(first).queue_name
    open_store(copied).create("folder", open_store(first).read("folder"))
    assert RqDispatcher(copied).queue_name != original == RqDispatcher(first).queue_name


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs prlimit")
def test_a_full_disk_gets_a_clear_answer_and_loses_nothing(launch, redis_url):
    cluster = launch(redis_url, workers=1).ready()
    kept = cluster.client.run(single())
    api = psutil.Process(cluster.api.pid)
    unlimited = api.rlimit(psutil.RLIMIT_FSIZE)
    api.rlimit(psutil.RLIMIT_FSIZE, (100, unlimited[1]))
    refused = cluster.http.post("/v1/jobs", json=single())
    assert (refused.status_code, refused.json()["code"]) == (507, "storage_full")
    assert cluster.readiness()["code"] == "storage_full"
    assert [job["id"] for job in cluster.http.get("/v1/jobs").json()["items"]] == [kept.id]
    api.rlimit(psutil.RLIMIT_FSIZE, unlimited)

    for process in cluster.descendants().values():
        process.rlimit(psutil.RLIMIT_FSIZE, (100_000, unlimited[1]))
    too_large = cluster.client.wait(cluster.client.submit(single("large 200000")).id)
    assert too_large.error.code == "storage_full"
    assert cluster.client.job(kept.id) == kept
    assert cluster.client.run(single()).status == "succeeded"
    eventually(lambda: not list((cluster.data_dir / "scratch").iterdir()))
