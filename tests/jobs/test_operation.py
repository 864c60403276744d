"""Keys, settings, metrics, the documentation page, and what starting up loads."""

import re
import subprocess
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.rig.cluster import BREAKDOWN, STAND_INS, clean_environment, eventually
from benchmarks.rig.stand_in_jobs import sharded, single, stand_in_cluster
from breakdown.client import Client
from breakdown.service.cli import main


def test_every_route_but_health_and_the_page_needs_a_key(launch):
    cluster = launch(workers=1, api_keys="first, other-key").ready()
    http, bearer = cluster.http, {"Authorization": "Bearer other-key"}
    routes = http.get("/openapi.json", headers=bearer).json()["paths"]
    guarded = [
        (method, re.sub(r"{\w+}", "x", path))
        for path, operations in {**routes, "/docs": ["get"], "/openapi.json": ["get"]}.items()
        for method in operations
        if path not in ("/", "/healthz", "/readyz")
    ]
    assert len(guarded) > 15
    for method, path in guarded:
        for wrong in (
            "",
            "Bearer",
            "Bearer other-ke",
            "Bearer first, other-key",
            "Basic other-key",
        ):
            answer = http.request(method, path, headers={"Authorization": wrong})
            assert (answer.status_code, answer.json()["code"]) == (401, "unauthorized"), path

    assert 401 not in [http.get(path).status_code for path in ("/", "/healthz", "/readyz")]
    assert http.get("/docs", auth=("anyone", "first")).status_code == 200
    assert http.get("/v1/jobs", auth=("anyone", "first")).status_code == 401
    with Client(cluster.url, "first") as client:
        assert client.run(single()).status == "succeeded"
    assert "other-key" not in str(cluster.events())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["serve", "--host", "0.0.0.0"], "BREAKDOWN_API_KEYS"),
        (["serve", "--host", "0.0.0.0", "--api-keys", " , "], "--allow-unauthenticated"),
        (["serve", "--workers", "0"], "--redis-url"),
        (["serve", "--port", "many"], "--port (BREAKDOWN_PORT)"),
        (["serve", "--redis-url", "localhost"], "--redis-url"),
        (["worker"], "--redis-url"),
        (["worker", "--redis-url", "redis://127.0.0.1:port"], "redis://HOST:PORT"),
    ],
)
def test_a_setting_that_cannot_work_is_named(arguments, words, capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("BREAKDOWN_DATA_DIR", str(tmp_path))
    for name in ("API_KEYS", "REDIS_URL", "ALLOW_UNAUTHENTICATED"):
        monkeypatch.delenv(f"BREAKDOWN_{name}", raising=False)
    assert main(arguments) == 2
    assert words in capsys.readouterr().err


def test_a_port_in_use_is_named(api, capsys):
    assert main(["serve", "--port", api.url.rpartition(":")[2]]) == 2
    assert "another --host or --port" in capsys.readouterr().err


def test_metrics_count_jobs_and_label_requests_by_route(shared):
    def samples():
        families = text_string_to_metric_families(shared.http.get("/metrics").text)
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}

    failed = ("breakdown_jobs_finished_total", "failed")
    before = samples()[failed]
    job_id = shared.client.wait(shared.client.submit(single("refuse")).id).id
    eventually(lambda: samples()[failed] > before)
    assert samples()["breakdown_workers",] == 2
    assert ("breakdown_http_requests_total", "GET", "/v1/jobs/{job_id}", "200") in samples()
    assert job_id not in str(samples())


def test_docs_load_nothing_from_outside(api):
    page = api.http.get("/docs").text
    resources = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert len(resources) >= 2
    for resource in resources:
        assert resource.startswith("/")
        assert api.http.get(resource).status_code == 200


def test_compilation_shows_progress_and_is_paid_once(tmp_path):
    variables = STAND_INS | {"STAND_IN_KERNEL": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    options = {"env": clean_environment() | variables, "stderr": subprocess.STDOUT, "text": True}
    first, second = (subprocess.check_output([*BREAKDOWN, "warm"], **options) for _ in range(2))
    assert "compiling the kernels for stability jobs (2 of 2)" in first
    assert second == "The kernels are compiled.\n"


@pytest.mark.parametrize(("limit", "compiled"), [({}, False), ({"max_job_seconds": 60}, True)])
def test_on_demand_a_start_compiles_no_other_kind_unless_jobs_are_timed(tmp_path, limit, compiled):
    variables = {"STAND_IN_KERNEL": "1", "NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    settings = {"workers": 1, "compile_on_demand": True, **limit}
    with stand_in_cluster(tmp_path, environment=variables, **settings) as cluster:
        assert cluster.ready().client.run(sharded(1)).result.replications == 1
    assert any(tmp_path.rglob("*.nbc")) == compiled


def imported_by(code):
    report = "\nimport sys; print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", code + report], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stderr.split())


def test_the_api_imports_no_solver(tmp_path):
    modules = imported_by(
        "from breakdown.service.app import Settings, create_app\n"
        f"create_app(Settings(data_dir={str(tmp_path)!r})).openapi()"
    )
    assert "fastapi" in modules
    assert not modules & {"numba", "cvxpy"}


def test_help_imports_nothing_slow():
    modules = imported_by(
        "import contextlib; from breakdown.service import cli\n"
        "with contextlib.suppress(SystemExit): cli.main(['--help'])"
    )
    assert "breakdown.service.cli.operating" in modules
    assert not modules & {"numba", "cvxpy", "scipy", "fastapi", "matplotlib", "polars"}
