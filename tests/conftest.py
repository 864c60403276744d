"""A running service and a real Redis, for any test that asks."""

import gc
import os

import httpx
import pytest

from benchmarks.rig.cluster import RedisServer
from benchmarks.rig.s3_server import S3Relay, S3Server, aws_variables, new_store_url
from breakdown.client import Client
from breakdown.service.private import private_service


def pytest_configure():
    # A test process holds every library, so each full collection is slow.
    gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True)
def ordinary_import_path(monkeypatch):
    """An app that an earlier test ran in this process has set it, for its own children."""
    monkeypatch.setenv("PYTHONSAFEPATH", "")


@pytest.fixture(scope="session")
def service_url():
    """Embedded workers with the real tasks. Tests share it, so none may expect it to be empty."""
    with private_service(workers=2, root_path=None) as url:
        yield url


@pytest.fixture
def client(service_url):
    with Client(service_url) as client:
        yield client


@pytest.fixture
def http(service_url):
    with httpx.Client(base_url=service_url, timeout=120, trust_env=False) as http:
        yield http


@pytest.fixture(scope="session")
def redis_url():
    """Services keep apart in it by their data folders. To restart Redis, use `own_redis`."""
    if url := os.environ.get("BREAKDOWN_TEST_REDIS_URL"):
        yield url
    else:
        with _redis_server() as server:
            yield server.url


@pytest.fixture
def own_redis():
    with _redis_server() as server:
        yield server


@pytest.fixture(scope="session")
def s3_endpoint():
    if endpoint := os.environ.get("BREAKDOWN_TEST_S3_ENDPOINT"):
        yield endpoint
    elif not S3Server.installed():
        pytest.skip("SeaweedFS is not installed")
    else:
        with S3Server() as server:
            yield server.endpoint


@pytest.fixture
def relay(s3_endpoint):
    with S3Relay(s3_endpoint) as relay:
        yield relay


@pytest.fixture
def store_url(s3_endpoint, request, monkeypatch):
    """An empty prefix, for this process and those it starts; through `relay` if that is used."""
    relayed = "relay" in request.fixturenames
    endpoint = request.getfixturevalue("relay").endpoint if relayed else s3_endpoint
    for name, value in aws_variables(endpoint).items():
        monkeypatch.setenv(name, value)
    return new_store_url()


def _redis_server():
    if not RedisServer.installed():
        pytest.skip("redis-server is not installed")
    return RedisServer()
