"""A private service belongs to its caller, however that ends."""

import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import psutil
import pytest

from benchmarks.rig.cluster import STAND_INS, clean_environment, eventually, is_running
from benchmarks.rig.stand_in_jobs import sharded
from breakdown.api_schemas.problems import ServiceError
from breakdown.client import Client
from breakdown.service.cli._running import connected
from breakdown.service.private import private_service

OWNER = f"""
from breakdown.client import Client
from breakdown.service.private import private_service

with private_service(workers=1) as url:
    tell = lambda progress: progress.stage == "holding" and print("running", flush=True)
    Client(url).run({sharded(1, "spin")!r}, tell)
"""


@pytest.fixture
def temporary():
    """Short, unlike `tmp_path`: the fork server's socket must fit in it."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_the_owner(stop, tmp_path, temporary):
    (tmp_path / "psutil.py").write_text("raise SystemExit('the current folder was imported')")
    of_another_service = {"BREAKDOWN_API_KEYS": "key", "BREAKDOWN_DATA_DIR": str(tmp_path / "real")}
    with subprocess.Popen(
        [sys.executable, "-P", "-c", OWNER],
        cwd=tmp_path,
        env=clean_environment() | STAND_INS | of_another_service | {"TMPDIR": str(temporary)},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as owner:
        assert owner.stdout.readline() == b"running\n"
        family = psutil.Process(owner.pid).children(recursive=True)
        owner.send_signal(stop)
    assert len(family) >= 3
    eventually(lambda: not any(map(is_running, family)))
    assert not (tmp_path / "real").exists()
    assert not list(temporary.iterdir())


def test_the_service_of_a_command_answers_only_that_command():
    with connected(timed=False) as client, Client(client.url.rpartition("/")[0]) as neighbour:
        dataset = client.sample("wdbc")
        with pytest.raises(ServiceError, match="whole URL"):
            neighbour.request("GET", f"/v1/datasets/{dataset.id}/table.csv")


def test_a_service_without_a_key_answers_only_at_its_whole_url():
    with private_service(workers=1) as url, Client(url) as client:
        table = f"/v1/datasets/{client.sample('wdbc').id}/table.csv"
        assert client.request("GET", table).is_success
        port, secret = url.rsplit("/", 1)
        for guess in (port, url[:-1]):
            refused = httpx.get(guess + table, trust_env=False)
            assert refused.status_code == 404 and secret not in f"{refused.text}{refused.headers}"


def test_a_service_that_cannot_start_raises():
    with pytest.raises(ServiceError, match="did not start"), private_service(workers=0):
        pass


def test_a_client_names_a_service_that_is_gone(launch):
    cluster = launch(workers=1)
    cluster.api.kill()
    with pytest.raises(ServiceError, match="No service answers"), Client(cluster.url) as client:
        client.wait("any")
