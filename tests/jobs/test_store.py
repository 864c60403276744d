"""The folder store, and the chores that work on it."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import TypeAdapter

from api_schemas.kinds import JobRequest
from api_schemas.problems import ServiceError
from tests.jobs.requests import dataset_id, save_dataset, sharded, single
from workers import ids
from workers.datasets import Datasets
from workers.dispatch.embedded import EmbeddedDispatcher
from workers.intake import Intake
from workers.jobs import Jobs
from workers.ledger import Ledger
from workers.reconciler import Reconciler
from workers.records import Outcome, folder_id
from workers.settings import WorkerSettings
from workers.store import FolderStore
from workers.sweeper import Sweeper


@pytest.fixture
def store(tmp_path):
    return FolderStore(tmp_path)


def empty_queue():
    return EmbeddedDispatcher(WorkerSettings(workers=0))


def submit(store):
    save_dataset(store.root)
    request = TypeAdapter(JobRequest).validate_python(single())
    return Intake(store, empty_queue(), 100).submit_job(request)


def files(store):
    return {str(path.relative_to(store.root)) for path in store.root.rglob("*") if path.is_file()}


def test_one_of_many_writers_wins_and_readers_see_it_whole(store):
    def write(number):
        won = store.create("a/b/c", bytes([number]) * 300_000, b"end")
        return won, bytes(store.read("a/b/c"))

    with ThreadPoolExecutor(8) as threads:
        wins, seen = zip(*threads.map(write, range(16)), strict=True)
    assert sum(wins) == 1
    assert set(seen) == {bytes([wins.index(True)]) * 300_000 + b"end"}
    assert files(store) == {"a/b/c"}


def test_list_and_delete(store):
    for key in ("a/2", "a/1/x", "b"):
        store.create(key)
    assert (store.list("a"), store.list("c"), store.read("b")) == (["1", "2"], [], b"")
    for key in ("a", "a", "c"):
        store.delete(key)
    assert (store.read("a/2"), files(store)) == (None, {"b"})


@pytest.mark.parametrize("key", ["", "../x", "/x", "a//b", "a/."])
def test_keys_stay_inside_the_folder(store, key):
    with pytest.raises(ValueError, match="not a store key"):
        store.read(key)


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


def test_late_writes_and_stale_drafts_are_swept(store):
    job_id = submit(store)
    Jobs(store, empty_queue()).delete(job_id)
    Ledger(store).decide(job_id, Outcome(status="succeeded"))
    store.create(f"unfinished/{'0' * 38}")
    for name in ("stale", "fresh"):
        (store.scratch / name).touch()
    os.utime(store.scratch / "stale", (0, 0))
    sweeper = Sweeper(store, retention_days=None)
    sweeper.run_once()
    sweeper.run_once()
    assert files(store) == {f"datasets/{dataset_id()}", "scratch/fresh"}


def test_retention_removes_finished_jobs_and_then_datasets_that_none_uses(store):
    finished, unfinished, jobs = submit(store), submit(store), Jobs(store, empty_queue())

    def kept_after(days):
        Reconciler(store, empty_queue()).run_once()
        Sweeper(store, days).run_once()
        return [job.id for job in jobs.page(10)[0]], len(Datasets(store).page(10)[0])

    jobs.cancel(finished)
    assert kept_after(days=1) == ([unfinished, finished], 1)
    assert kept_after(days=1e-12) == ([unfinished], 1)
    jobs.cancel(unfinished)
    assert kept_after(days=1e-12) == ([], 0)
