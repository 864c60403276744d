"""The Compose file, checked without Docker: by Compose itself, and by running its commands."""

import os
import shutil
import subprocess
import sysconfig
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest
import yaml

from benchmarks.rig.cluster import RedisServer, clean_environment, eventually, free_port
from benchmarks.rig.s3_server import aws_variables
from breakdown.client import Client

ROOT = Path(__file__).parents[2]
FILE = ROOT / "docker-compose.yml"


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not installed")
def test_compose_accepts_the_file():
    resolved = subprocess.check_output(
        ["docker-compose", "--file", FILE, "--profile", "s3", "config"]
    )
    services = yaml.safe_load(resolved)["services"]
    assert services["api"]["volumes"] == services["worker"]["volumes"]
    assert services["api"]["environment"]["BREAKDOWN_ALLOWED_HOSTS"].startswith("api,api-s3,")
    for name in ("api-s3", "worker-s3"):
        assert not services[name].get("volumes")
        assert services[name]["environment"]["BREAKDOWN_STORE_URL"].startswith("s3://")
    unchecked = {name for name, service in services.items() if "healthcheck" not in service}
    assert unchecked == {"seaweedfs", "make-bucket"}
    for name in ("worker", "worker-s3"):
        assert not {"ports", "container_name"} & services[name].keys(), "workers must scale"


def is_ready(url):
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/readyz", trust_env=False).is_success
    return False


@pytest.mark.skipif(not RedisServer.installed(), reason="redis-server is not installed")
def test_its_commands_and_health_checks_work_as_processes(tmp_path, either_url):
    services = yaml.safe_load(FILE.read_text())["services"]
    if either_url:
        services |= {"api": services["api-s3"], "worker": services["worker-s3"]}
    redis_port, api_port = str(free_port()), str(free_port())
    # What a container's own network and volume would provide.
    local = {
        "BREAKDOWN_DATA_DIR": str(tmp_path),
        "BREAKDOWN_REDIS_URL": f"redis://127.0.0.1:{redis_port}",
        "BREAKDOWN_HOST": "127.0.0.1",
        "BREAKDOWN_PORT": api_port,
        "BREAKDOWN_API_KEYS": "",
        "BREAKDOWN_ALLOWED_HOSTS": "api,api-s3,",
    }
    if either_url:
        local |= aws_variables(os.environ["AWS_ENDPOINT_URL"]) | {"BREAKDOWN_STORE_URL": either_url}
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
        assert not either_url or start("make-bucket").wait(60) == 0
        api = start("api")
        assert not healthy("worker")
        assert not healthy("api")
        worker = start("worker")
        # Each health check starts a Python, so they are not polled while the kernels load.
        eventually(lambda: is_ready(f"http://127.0.0.1:{api_port}"), seconds=900, pause=0.3)
        eventually(lambda: healthy("worker"))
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
