"""The chores, and damaged objects, on both stores."""

from datetime import UTC, datetime, timedelta
from unittest.mock import Mock, call

import numpy as np
import pytest
from pydantic import TypeAdapter

from benchmarks.rig.stand_in_jobs import dataset_id, save_dataset, sharded, single
from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.problems import ServiceError
from breakdown.data.table import table_from_arrays
from breakdown.service.audit.plan import parse_request
from breakdown.workers import ids
from breakdown.workers.datasets import Datasets
from breakdown.workers.dispatch.embedded import EmbeddedDispatcher
from breakdown.workers.ids import KEYLESS
from breakdown.workers.intake import Intake
from breakdown.workers.jobs import Jobs
from breakdown.workers.ledger import Ledger
from breakdown.workers.records import Outcome, folder_id
from breakdown.workers.removal import Removal, Sweeper
from breakdown.workers.scheduling import Reconciler
from breakdown.workers.settings import WorkerSettings


def empty_queue():
    return EmbeddedDispatcher(WorkerSettings(workers=0))


def sweeper_of(store, retention_days):
    return Sweeper(store, Jobs(store, empty_queue()), retention_days)


def removal_of(store):
    return Removal(store, Jobs(store, empty_queue()))


def submit(store):
    save_dataset(store)
    request = TypeAdapter(JobRequest).validate_python(single())
    return Intake(store, empty_queue(), 100).submit_job(request)


def test_listing_datasets_reads_no_table(store, monkeypatch):
    wide = table_from_arrays(np.eye(4, 5000), [0, 1, 0, 1])
    saved = Datasets(store).save(wide)
    monkeypatch.delattr(type(store), "read")
    assert Datasets(store).page(10) == ([saved], None)
    assert len(Datasets(store).encoding(saved.id).columns) == 5000


def test_a_later_format_is_refused(store):
    store.create("folder", b'{"version": 2}\n')
    with pytest.raises(ServiceError, match="format 2"):
        folder_id(store)


def test_a_late_success_does_not_undo_a_cancel(store):
    job_id, jobs = submit(store), Jobs(store, empty_queue())
    jobs.cancel(job_id)
    assert not Ledger(store).decide(job_id, Outcome(status="succeeded"))
    assert jobs.get(job_id).status == "canceled"


def test_the_reconciler_requeues_on_the_second_pass_and_never_what_is_leased(store):
    lost, leased = ids.Unit(submit(store)), ids.Unit(submit(store))
    dispatcher = empty_queue()
    dispatcher.acquire(leased, object())
    reconciler = Reconciler(store, dispatcher)
    reconciler.run_once()
    assert dispatcher.queued() == set()
    reconciler.run_once()
    assert dispatcher.queued() == {lost}


def test_the_reconciler_finishes_queueing_a_batch_of_very_many_shards(store):
    dispatcher = empty_queue()
    request = TypeAdapter(JobRequest).validate_python(sharded(100))
    Intake(store, dispatcher, 100).submit_batch([request] * 50)
    assert 0 < len(dispatcher.queued()) < 5000
    reconciler = Reconciler(store, dispatcher)
    for _ in range(3):
        reconciler.run_once()
    assert len(dispatcher.queued()) == 5000


def test_the_reconciler_reads_nothing_of_jobs_that_are_queued_or_running(store):
    dispatcher, watched = empty_queue(), Mock(wraps=store, remote=store.remote)
    request = TypeAdapter(JobRequest).validate_python(sharded(3))
    for _ in range(5):
        Intake(store, dispatcher, 100).submit_job(request)
    running = ids.Unit(submit(store))
    dispatcher.acquire(running, object())
    reconciler = Reconciler(watched, dispatcher)
    reconciler.run_once()
    watched.reset_mock()
    reconciler.run_once()
    assert watched.method_calls == [call.list("unfinished")]
    dispatcher.release(running)
    for _ in range(2):
        reconciler.run_once()
    assert running in dispatcher.queued()


def test_late_writes_are_swept(store):
    job_id = submit(store)
    Jobs(store, empty_queue()).delete(job_id)
    Ledger(store).decide(job_id, Outcome(status="succeeded"))
    store.create(f"unfinished/{'0' * 38}")
    sweeper = sweeper_of(store, retention_days=None)
    sweeper.run_once()
    sweeper.run_once()
    for prefix in (f"jobs/{job_id}", "deleted", "submissions", "unfinished"):
        assert store.list(prefix) == []
    assert store.list("datasets") == [dataset_id()]


def test_retention_removes_finished_jobs_and_then_datasets_that_none_uses(store):
    finished, unfinished, jobs = submit(store), submit(store), Jobs(store, empty_queue())

    def kept_after(days):
        Reconciler(store, empty_queue()).run_once()
        sweeper_of(store, days).run_once()
        return [job.id for job in jobs.page(10)[0]], len(Datasets(store).page(10)[0])

    jobs.cancel(finished)
    assert kept_after(days=1) == ([unfinished, finished], 1)
    assert kept_after(days=1e-12) == ([unfinished], 1)
    jobs.cancel(unfinished)
    assert kept_after(days=1e-12) == ([], 0)


def test_a_job_holds_on_to_its_test_table(store):
    datasets, jobs = Datasets(store), Jobs(store, empty_queue())
    training, test, _ = (datasets.save(table_from_arrays([[0], [x]], [0, 1])).id for x in (1, 2, 3))
    asked = {"kind": "breakdown", "model": {"loss": "hinge"}, "test_dataset_id": test}
    job_id = Intake(store, empty_queue(), 10).submit_job(
        parse_request(asked | {"dataset_id": training})
    )
    sweeper_of(store, retention_days=1e-12).run_once()
    assert {dataset.id for dataset in datasets.page(10)[0]} == {training, test}
    with pytest.raises(ServiceError, match=job_id):
        removal_of(store).delete_dataset(KEYLESS, test)
    assert [job.id for job in jobs.page(10, dataset_id=test)[0]] == [job_id]


def test_a_repeated_upload_renews_retention(store, monkeypatch):
    hour_ago = datetime.now(UTC) - timedelta(hours=1)
    with monkeypatch.context() as past:
        past.setattr("breakdown.workers.datasets.datetime", Mock(now=lambda _: hour_ago))
        save_dataset(store)
    for _ in range(2):
        save_dataset(store)
    sweeper_of(store, retention_days=0.01).run_once()
    assert Datasets(store).get(dataset_id()).created_at == hour_ago
    assert len(store.list(f"renewed/{dataset_id()}")) == 1
    sweeper_of(store, retention_days=1e-12).run_once()
    assert store.list("datasets") == store.list(f"renewed/{dataset_id()}") == []


DAMAGE = {
    "empty": lambda content: b"",
    "cut short": lambda content: content[: -80 if len(content) > 200 else 9],
    "other JSON": lambda content: b"[]\n",
}


def damage(store, key, how):
    content = bytes(store.read(key))
    store.delete(key)
    store.create(key, how(content))


@pytest.mark.parametrize("how", [*DAMAGE.values(), lambda content: content[:-200] + b"7" * 200])
def test_a_damaged_dataset_can_be_uploaded_again_or_deleted(store, how):
    datasets, key = Datasets(store), f"datasets/{save_dataset(store)}"
    other = datasets.save(table_from_arrays([[1], [2]], [0, 1]))
    damage(store, key, how)
    assert other in datasets.page(10)[0]
    assert datasets.load(save_dataset(store)).row_indices.tolist() == [0, 1, 2, 3]
    damage(store, key, how)
    removal_of(store).delete_dataset(KEYLESS, dataset_id())
    assert store.list("datasets") == [other.id]


@pytest.mark.parametrize("how", DAMAGE.values(), ids=DAMAGE)
def test_damaged_and_stray_objects_stop_no_list_and_no_chore(store, how):
    jobs = Jobs(store, empty_queue())
    healthy, no_request, no_outcome, no_mark = (submit(store) for _ in range(4))
    for job_id in (no_outcome, no_mark):
        jobs.cancel(job_id)
    Reconciler(store, empty_queue()).run_once()
    damage(store, f"submissions/{ids.token_of(no_request[4:-3])}", how)
    damage(store, f"jobs/{no_outcome}/outcome", how)
    damage(store, f"finished/{no_mark[4:-3]}", how)
    for prefix in ("datasets", "unfinished", "finished", "deleted", f"jobs/{healthy}"):
        store.create(f"{prefix}/.DS_Store")

    listed = [(job.id, job.status) for job in jobs.page(10)[0]]
    assert listed == [(no_mark, "canceled"), (no_outcome, "failed"), (healthy, "queued")]
    assert jobs.get(no_outcome).error.code == "damaged_object"
    with pytest.raises(ServiceError, match="is damaged"):
        jobs.get(no_request)
    reconciler = Reconciler(store, queue := empty_queue())
    for _ in range(2):
        reconciler.run_once()
    assert queue.queued() == {ids.Unit(healthy)}
    sweeper_of(store, retention_days=1e-12).run_once()
    jobs.delete(no_request)
    assert store.list("submissions") == [ids.token_of(healthy[4:-3])]
