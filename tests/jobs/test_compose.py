"""The Compose file, checked without Docker: by Compose itself, and by running its commands."""

import os
import shutil
import subprocess
import sysconfig
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from service.client import Client
from tests.cluster import clean_environment, eventually
from tests.redis_server import RedisServer, free_port

ROOT = Path(__file__).parents[2]
FILE = ROOT / "docker-compose.yml"


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not installed")
def test_compose_accepts_the_file():
    resolved = subprocess.check_output(["docker-compose", "--file", FILE, "config"])
    services = yaml.safe_load(resolved)["services"]
    assert services["api"]["volumes"] == services["worker"]["volumes"]
    assert all("healthcheck" in service for service in services.values())
    assert not {"ports", "container_name"} & services["worker"].keys(), "workers must scale"


@pytest.mark.skipif(not RedisServer.installed(), reason="redis-server is not installed")
def test_its_commands_and_health_checks_work_as_processes(tmp_path):
    services = yaml.safe_load(FILE.read_text())["services"]
    redis_port, api_port = str(free_port()), str(free_port())
    # What a container's own network and volume would provide.
    local = {
        "BREAKDOWN_DATA_DIR": str(tmp_path),
        "BREAKDOWN_REDIS_URL": f"redis://127.0.0.1:{redis_port}",
        "BREAKDOWN_HOST": "127.0.0.1",
        "BREAKDOWN_PORT": api_port,
        "BREAKDOWN_API_KEYS": "",
    }
    path = {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}

    def options(name):
        variables = {
            key: local.get(key, v) for key, v in services[name].get("environment", {}).items()
        }
        return {"env": clean_environment() | path | variables, "cwd": tmp_path}

    def healthy(name, *address):
        _, program, *arguments = services[name]["healthcheck"]["test"]
        check = subprocess.run(
            [program, *address, *arguments], capture_output=True, **options(name)
        )
        return check.returncode == 0

    with ExitStack() as stack:

        def start(name, *address):
            process = subprocess.Popen([*services[name]["command"], *address], **options(name))
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        start("redis", "--bind", "127.0.0.1", "--port", redis_port)
        eventually(lambda: healthy("redis", "-p", redis_port))
        api = start("api")
        assert not healthy("worker")
        assert not healthy("api")
        worker = start("worker")
        eventually(lambda: healthy("worker"), seconds=900)
        eventually(lambda: healthy("api"))

        with Client(f"http://127.0.0.1:{api_port}") as client:
            model = {"loss": "logistic"}
            job = client.run(
                {"kind": "fit", "dataset_id": client.sample("wdbc").id, "model": model}
            )
        assert job.result.fit.training_error < 0.05
        for process in (worker, api):
            process.terminate()
            assert process.wait(60) == 0
