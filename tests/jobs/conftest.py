"""Services with stand-in tasks. A test that asks for `dispatcher` runs on both."""

from contextlib import ExitStack

import pytest

from benchmarks.rig.stand_in_jobs import stand_in_cluster
from breakdown.workers.settings import WorkerSettings
from breakdown.workers.store import open_store


@pytest.fixture(scope="session", params=["embedded", "rq"])
def dispatcher(request):
    """The Redis URL to serve with."""
    return request.getfixturevalue("redis_url") if request.param == "rq" else None


@pytest.fixture(scope="session")
def shared(dispatcher, tmp_path_factory):
    """Two workers, for tests that leave the service as they found it."""
    folder = tmp_path_factory.mktemp("shared")
    settings = {"max_job_memory_bytes": 400 * 2**20, "time_limit_grace_seconds": 2}
    with stand_in_cluster(folder, dispatcher, **settings) as cluster:
        yield cluster.ready()


@pytest.fixture(scope="session")
def api(tmp_path_factory):
    """For what does not depend on the dispatcher."""
    with stand_in_cluster(tmp_path_factory.mktemp("api"), max_json_bytes=2**20) as cluster:
        yield cluster.ready()


@pytest.fixture
def launch(tmp_path):
    with ExitStack() as stack:
        yield lambda *args, **more: stack.enter_context(stand_in_cluster(tmp_path, *args, **more))


@pytest.fixture(params=["folder", "bucket"])
def either_url(request):
    """A test that asks for it, or for `store`, runs on both stores."""
    return request.getfixturevalue("store_url") if request.param == "bucket" else None


@pytest.fixture
def store(either_url, tmp_path):
    return open_store(WorkerSettings(data_dir=tmp_path, store_url=either_url, workers=0))


@pytest.fixture
def gate(tmp_path):
    """Jobs named `await <gate>` hold until it exists."""
    path = tmp_path / "gate"
    yield path
    path.touch()
