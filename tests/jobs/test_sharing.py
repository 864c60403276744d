"""One job cannot hold the workers for long."""

import json

import pytest

from benchmarks.rig.stand_in_jobs import sharded, single
from breakdown.api_schemas.kinds.pab import PabRequest
from breakdown.api_schemas.kinds.stability import StabilityRequest
from breakdown.workers.execution.runner import clock_of
from breakdown.workers.ids import MAIN, new_stamp, new_submission_id
from breakdown.workers.ledger import SHARDS_AT_ONCE, History
from breakdown.workers.settings import WorkerSettings
from breakdown.workers.store.folder import FolderStore
from breakdown.workers.submissions import Order, Submissions
from tests.jobs.test_lifecycle import finish

STAMP = "0" * 14


def test_shards_of_dear_replications_are_small():
    def count(**fields):
        request = PabRequest(kind="pab", replications=10_000, **fields)
        return request.resolved(None).shard_count()

    assert count(scenario="toy") == 100
    assert count(scenario="example4", train_per_class=500) >= 5000


def test_a_long_job_queues_a_few_shards_at_a_time():
    def due(*names):
        return [unit.part for unit in History("job", [*names]).due(10_000)]

    assert len(due()) == SHARDS_AT_ONCE
    assert set(due("shard.5")) ^ set(due()) == {"5", str(5 + SHARDS_AT_ONCE)}
    assert due(f"time_up.{STAMP}", f"attempt.{STAMP}.7") == ["0", "7"]
    assert due(f"time_up.{STAMP}", "shard.0", f"attempt.{STAMP}.{MAIN}") == [MAIN]


def test_every_shard_of_a_long_job_runs_without_the_reconciler(launch):
    cluster, count = launch(reconcile_seconds=3600).ready(), SHARDS_AT_ONCE + 5
    job = finish(cluster, sharded(1) | {"replications": count, "rows": 20_000})
    assert job.result.summary == ", ".join(f"seed 0 shard {index}" for index in range(count))
    assert not job.result.truncated


def test_no_shard_starts_once_time_is_up(shared):
    job = finish(shared, sharded(100, "search", time_limit_s=0.3))
    assert job.result.truncated
    assert job.result.replications <= 2
    assert len(shared.events("Unit started", job_id=job.id)) <= 5


def test_a_stored_job_keeps_its_count_of_shards(launch, gate):
    cluster = launch(workers=1).ready()
    cluster.runner_of(cluster.client.submit(single(f"await {gate}")).id)
    job = cluster.client.submit(sharded(3, "count"))
    (path,) = (p for p in cluster.data_dir.glob("submissions/*") if b"ball_ring" in p.read_bytes())
    head, body = path.read_text().split("\n")
    path.unlink()
    path.write_text(json.dumps(json.loads(head) | {"shard_counts": [2]}) + "\n" + body)
    gate.touch()
    assert cluster.client.wait(job.id).result.summary == "of 2 shard 0, of 2 shard 1"


def test_shards_share_one_grace(tmp_path):
    store = FolderStore(tmp_path)
    request = StabilityRequest(**sharded(3, time_limit_s=1))
    orders = [Order(request=request, warnings=[])]
    (entry,) = Submissions(store).commit(new_submission_id(None), "", orders, batch=False).entries()
    history = History(entry.id, [f"attempt.{new_stamp(101)}.0", f"time_up.{new_stamp(100)}"])
    clock = clock_of(entry, history, WorkerSettings(time_limit_grace_seconds=300, workers=0))
    assert clock.seconds_until_kill == pytest.approx(200, abs=10)


def test_max_job_seconds_caps_every_job(launch):
    capped = launch(max_job_seconds=0.3, time_limit_grace_seconds=2).ready()

    def warned(**fields):
        result = finish(capped, single("search", **fields)).result
        assert result.truncated
        return "max_job_seconds" in [warning.code for warning in result.warnings]

    assert warned() and warned(time_limit_s=600) and not warned(time_limit_s=0.1)
    error = finish(capped, single("sleep 600")).error
    assert error.code == "time_limit_exceeded"
    assert "BREAKDOWN_MAX_JOB_SECONDS" in error.detail
