"""The places that a service is put in: behind a proxy, in a container, on a read-only disk."""

import builtins
import io
import os
import re
import shutil
import socket
import subprocess

import pytest

from benchmarks.rig.cluster import BREAKDOWN, Cluster, eventually
from benchmarks.rig.stand_in_jobs import single, stand_in_cluster
from breakdown.workers.settings import WorkerSettings
from tests.jobs.make_data_folder import NEW_ROWS
from tests.jobs.test_data_folder import EXPECTED, FOLDER

NEW_TABLE = {"columns": ["x", "y"], "label": "y", "rows": [[x, x % 2] for x in range(6)]}
READ_ONLY = """
import errno, os, sys

def refuse(event, arguments):
    writes = event in ("os.mkdir", "os.remove") or (
        event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    )
    if writes and any(part in str(arguments[0]) for part in os.environ["READ_ONLY"].split(":")):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

sys.addaudithook(refuse)
"""


def read_only(folder, *parts):
    """Variables under which no path with one of these parts can be written, even by root."""
    (folder / "sitecustomize.py").write_text(READ_ONLY)
    return {"PYTHONPATH": str(folder), "READ_ONLY": ":".join(map(str, parts))}


@pytest.fixture(scope="module")
def prefixed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefixed")
    with stand_in_cluster(folder, workers=1, root_path="/tools/rows/", api_keys="key") as cluster:
        yield cluster.ready()


@pytest.mark.parametrize("passed_on", ["", "/tools/rows"], ids=["stripped", "kept"])
def test_behind_a_path_prefix(prefixed, passed_on):
    def through_proxy(path, method="GET", key="key", **options):
        assert path.startswith("/tools/rows/")
        path = passed_on + path.removeprefix("/tools/rows")
        return prefixed.http.request(
            method, path, headers={"Authorization": f"Bearer {key}"}, **options
        )

    docs = through_proxy("/tools/rows/docs").text
    links = re.findall(r"""(?:src=|href=|url: )["']([^"']+)""", docs)
    assert len(links) >= 3
    assert all(through_proxy(link).is_success for link in links)
    assert through_proxy("/tools/rows/openapi.json").json()["servers"] == [{"url": "/tools/rows"}]
    for route, body in {"jobs": single(), "batches": {"jobs": [single()]}}.items():
        answer = through_proxy(f"/tools/rows/v1/{route}", "POST", json=body)
        assert through_proxy(answer.headers["Location"]).json()["id"] == answer.json()["id"]
    statuses = {"": 200, "page/page.js": 200, "readyz": 200, "v1/jobs": 401, "docs": 401}
    for path, status in statuses.items():
        assert through_proxy(f"/tools/rows/{path}", key="wrong").status_code == status
    assert through_proxy("/tools/rows/v1/jobs", "PUT").headers["Allow"] == "GET, POST"
    assert prefixed.http.get("/tools/rows").headers["Location"] == "/tools/rows/"


def test_a_second_embedded_server_is_refused(prefixed):
    second = subprocess.run(
        [*BREAKDOWN, "serve", "--port", "0", "--workers", "1"],
        env=prefixed.environment,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (second.returncode, second.stdout) == (2, "")
    assert "each job would run twice" in second.stderr


def test_a_stop_during_an_upload_answers_with_a_problem(launch):
    cluster = launch(workers=1).ready()
    with socket.create_connection(("127.0.0.1", cluster.http.base_url.port), 60) as upload:
        upload.sendall(
            b"POST /v1/datasets HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 999\r\n"
            b"Content-Type: multipart/form-data; boundary=x\r\nExpect: 100-continue\r\n\r\n"
        )
        assert b"100 Continue" in upload.recv(100)
        cluster.api.terminate()
        answer = upload.makefile("rb").read()
    assert answer.startswith(b"HTTP/1.1 503")
    assert b"application/problem+json" in answer and b'"shutting_down"' in answer
    assert cluster.api.wait(60) == 0


def test_a_read_only_folder_is_served_and_named(tmp_path, redis_url):
    data = shutil.copytree(FOLDER / "data", tmp_path / "data")
    cluster = Cluster(tmp_path, redis_url, environment=read_only(tmp_path, data))
    cluster.start_workers = lambda: None
    with cluster:
        assert eventually(cluster.readiness)["code"] == "storage_unavailable"
        assert "Read-only file system" in cluster.events(code="storage_unavailable")[0]["message"]
        fit = EXPECTED["fit"]
        assert b"<html" in cluster.client.download(fit["id"], "report")
        cluster.client.request("POST", f"/v1/jobs/{fit['id']}/predictions", json=NEW_ROWS)
        for answer in (
            cluster.http.post("/v1/jobs", json=fit["request"]),
            cluster.http.post("/v1/datasets/inline", json=NEW_TABLE),
            cluster.http.delete(f"/v1/jobs/{fit['id']}"),
        ):
            assert (answer.status_code, answer.json()["code"]) == (503, "storage_unavailable")


def test_kernels_that_cannot_load_are_named(tmp_path, dispatcher):
    variables = read_only(tmp_path, "__pycache__", "numba") | {"NUMBA_CACHE_DIR": ""}
    with Cluster(tmp_path, dispatcher, workers=1, environment=variables) as cluster:
        eventually(lambda: cluster.readiness().get("code") == "kernels_unavailable")
        assert "Set NUMBA_CACHE_DIR" in cluster.readiness()["detail"]
        assert "Set NUMBA_CACHE_DIR" in cluster.events(code="kernels_unavailable")[0]["message"]


def test_the_default_of_workers_heeds_a_cpu_quota(monkeypatch):
    quota, exists, opened = "/sys/fs/cgroup/cpu.max", os.path.exists, builtins.open
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(os.path, "exists", lambda path: path == quota or exists(path))
    monkeypatch.setattr(
        builtins,
        "open",
        lambda path, *a, **k: (
            io.StringIO("250000 100000") if path == quota else opened(path, *a, **k)
        ),
    )
    assert WorkerSettings().workers == 3


@pytest.mark.parametrize("route", ["jobs", "datasets/inline"])
def test_nesting_stops_at_200_levels(api, route):
    def code(levels, core):
        body = "[" * (levels - 1) + core + "]" * (levels - 1)
        headers = {"Content-Type": "application/json"}
        return api.http.post(f"/v1/{route}", content=body, headers=headers).json()["code"]

    for core in ("[]", "{ }", "[1]"):
        assert (code(200, core), code(201, core)) == ("invalid_request", "invalid_json")
