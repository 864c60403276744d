"""A running service and a real Redis, for any test that asks."""

import os

import httpx
import pytest

from service.client import Client
from service.private import private_service
from tests.redis_server import RedisServer


@pytest.fixture(scope="session")
def service_url():
    """Embedded workers with the real tasks. Tests share it, so none may expect it to be empty."""
    with private_service(workers=2) as url:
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


def _redis_server():
    if not RedisServer.installed():
        pytest.skip("redis-server is not installed")
    return RedisServer()
