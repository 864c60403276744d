"""A data folder or a bucket may hold a user's own files. Ours are for their owner alone."""

import io
import os
import shutil
import stat
import uuid

import pytest
from fastapi.testclient import TestClient

from benchmarks.rig.cluster import eventually
from benchmarks.rig.stand_in_jobs import dataset_id, save_dataset, sharded, single
from breakdown.service.app import create_app
from breakdown.service.cli import main
from breakdown.service.settings import Settings
from breakdown.workers.jobs import Jobs
from breakdown.workers.records import folder_id
from breakdown.workers.scheduling import Reconciler
from breakdown.workers.settings import WorkerSettings
from breakdown.workers.store import StoreUnavailable, open_store
from breakdown.workers.store.bucket import DiskCache
from breakdown.workers.store.folder import FolderStore
from tests.jobs.test_data_folder import EXPECTED, FOLDER
from tests.jobs.test_store import empty_queue, submit, sweeper_of

THEIRS = [
    "notes.txt",
    "scratch/notes.txt",
    "scratch/old/notes.txt",
    f"scratch/{uuid.UUID(int=7, version=4).hex}",
    "datasets/iris.csv",
    "jobs/nightly/outcome",
    "deleted/draft.txt",
    "renewed/2020/lease.txt",
    "submissions/paper.tex",
    "finished/todo.txt",
]


@pytest.fixture
def open_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def plant(root, names, content=b"theirs"):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
        os.utime(root / name, (0, 0))


def open_to_others(root):
    paths = (path for path in root.rglob("*") if stat.S_IMODE(path.stat().st_mode) & 0o077)
    return {path.relative_to(root).as_posix() for path in paths}


def test_no_chore_and_no_deletion_takes_a_foreign_object(store):
    deleted, expired = submit(store), submit(store)
    among_ours = [f"jobs/{deleted}/notes", f"jobs/{expired}/outcome.bak"]
    theirs = [*THEIRS, *among_ours, f"renewed/{dataset_id()}/notes"]
    for key in theirs:
        store.create(key, b"theirs")
    save_dataset(store)
    jobs = Jobs(store, empty_queue())
    jobs.delete(deleted)
    jobs.cancel(expired)
    Reconciler(store, empty_queue()).run_once()
    store.tidy(0)
    sweeper = sweeper_of(store, retention_days=1e-12)
    for _ in range(3):
        sweeper.run_once()
    assert [key for key in theirs if store.read(key) != b"theirs"] == []
    assert store.list("datasets") == ["iris.csv"]
    assert store.list(f"jobs/{expired}") == ["outcome.bak"]


@pytest.mark.parametrize("linked", [False, True])
def test_only_our_own_stale_drafts_are_swept(tmp_path, linked):
    scratch = tmp_path / ("elsewhere" if linked else "scratch")
    stale, fresh = (f"breakdown-draft-{digit * 32}" for digit in "01")
    plant(scratch, ["notes.txt", "a" * 32, stale])
    plant(scratch, ["b" * 32], (FOLDER / "data" / "folder").read_bytes())
    (scratch / fresh).touch()
    if linked:
        (tmp_path / "scratch").symlink_to(scratch)
    FolderStore(tmp_path).tidy(3600)
    assert sorted(os.listdir(scratch)) == ["a" * 32, fresh, "notes.txt"]


def test_the_cache_evicts_only_its_own_copies(tmp_path):
    theirs = ["model.bin", f"{'a' * 32}.db", "tmpab12cd34", "pip/wheel"]
    plant(tmp_path, theirs)
    cache = DiskCache(tmp_path, 10, "s3://bucket")
    for name in "ab":
        cache.keep(name, '"version"', 10, io.BytesIO(bytes(10)))
    assert cache.find("b") and not cache.find("a")
    cache.drop_deleted(lambda key: False)
    assert all((tmp_path / name).exists() for name in theirs)


def test_a_cache_drops_what_another_machine_deleted(store_url, tmp_path):
    here, there = (
        open_store(WorkerSettings(data_dir=tmp_path / name, store_url=store_url, workers=0))
        for name in ("here", "there")
    )
    for name in "ab":
        there.create(f"datasets/{name}.copy", name.encode() * 300_000)
        here.read(f"datasets/{name}.copy")
    plant(tmp_path / "here" / "cache", [f"{'0' * 32}.226522"], b"of an earlier release")
    there.delete("datasets/a.copy")
    here.tidy(3600)
    assert [path.read_bytes()[:1] for path in (tmp_path / "here" / "cache").iterdir()] == [b"b"]


def test_a_copy_to_a_bucket_leaves_foreign_files_at_home(store_url, tmp_path):
    folder = shutil.copytree(FOLDER / "data", tmp_path / "data")
    plant(folder, THEIRS)
    assert main(["copy-store", "--data-dir", str(folder), "--store-url", store_url]) == 0
    bucket = open_store(WorkerSettings(data_dir=tmp_path, store_url=store_url, workers=0))
    assert not any(map(bucket.exists, THEIRS))
    ours = [path for path in (FOLDER / "data").glob("*/**/*") if path.is_file()]
    assert all(bucket.exists(path.relative_to(FOLDER / "data").as_posix()) for path in ours)


@pytest.mark.parametrize(("theirs", "words"), [("folder/a", "not a file"), ("scratch", "not a fo")])
def test_a_name_that_is_taken_is_told_and_left_alone(tmp_path, theirs, words):
    plant(tmp_path, [theirs])
    with pytest.raises(StoreUnavailable, match=words):
        folder_id(FolderStore(tmp_path))
    assert (tmp_path / theirs).read_bytes() == b"theirs"


def test_all_that_a_service_writes_is_private(open_umask, launch):
    cluster = launch(workers=1).ready()
    for request in (single(), sharded(2)):
        cluster.client.run(request)
    cluster.client.sample("wdbc")
    eventually(lambda: cluster.store.list("finished"))
    cluster.api.terminate()
    cluster.api.wait(60)
    assert open_to_others(cluster.data_dir.parent) == {"log"}


def test_a_cache_is_private(open_umask, tmp_path):
    DiskCache(tmp_path / "data" / "cache", 10, "s3://bucket").keep(
        "a", '"version"', 1, io.BytesIO(b"1")
    )
    assert len([*tmp_path.rglob("*")]) == 3 and not open_to_others(tmp_path)


def test_a_start_closes_off_what_a_release_left_and_nothing_else(open_umask, tmp_path):
    folder = shutil.copytree(FOLDER / "data", tmp_path / "data")
    for path in folder.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)
    plant(folder, ["notes.txt", "datasets/iris.csv", "scratch/notes.txt"])
    app = create_app(Settings(data_dir=folder, redis_url=None, api_keys=[]))
    theirs = {"notes.txt", "datasets", "datasets/iris.csv", "scratch", "scratch/notes.txt"}
    assert open_to_others(folder) == theirs
    http = TestClient(app, base_url="http://127.0.0.1")
    assert http.get(f"/v1/jobs/{EXPECTED['fit']['id']}").json()["status"] == "succeeded"
