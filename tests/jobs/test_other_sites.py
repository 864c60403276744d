"""What a page on another site can make a browser send."""

import pytest
from fastapi.testclient import TestClient
from pydantic import ValidationError

from breakdown.service.app import create_app
from breakdown.service.settings import Settings
from tests.jobs.test_hosting import NEW_TABLE

OPEN = {"allow_unauthenticated": True}
LISTED = {"allowed_hosts": "Rows.example.org, *.team.example"}


@pytest.mark.parametrize(
    ("settings", "host", "origin", "refusal"),
    [
        ({}, "127.0.0.1:8000", None, None),
        ({}, "[::1]:8000", "http://[::1]:8000", None),
        ({}, "LocalHost:9000", "http://localhost:9000", None),
        ({}, "other.example:8000", None, "host"),
        ({}, "localhost.other.example", "http://localhost.other.example", "host"),
        ({}, "127.0.0.1.other.example", None, "host"),
        ({}, "[", None, "host"),
        ({}, "127.0.0.1:8000", "https://other.example", "origin"),
        ({}, "127.0.0.1:8000", "http://127.0.0.1:3000", "origin"),
        ({}, "127.0.0.1:8000", "null", "origin"),
        (LISTED, "rows.example.org", "https://rows.example.org", None),
        (LISTED, "127.0.0.1:8000", "https://a.team.example", None),
        (LISTED, "otherteam.example", None, "host"),
        (OPEN, "api:8000", "http://api:8000", None),
        (OPEN, "api:8000", "http://other.example", "origin"),
        (OPEN | LISTED, "other.example", None, "host"),
        ({"api_keys": "key"}, "other.example", "http://another.example", None),
    ],
)
def test_host_and_origin(tmp_path, settings, host, origin, refusal):
    client = TestClient(create_app(Settings(data_dir=tmp_path, redis_url=None, **settings)))
    headers = {"Host": host, "Authorization": "Bearer key"} | ({"Origin": origin} if origin else {})
    answer = client.get("/page/page.css", headers=headers)
    assert answer.status_code == (403 if refusal else 200)
    assert not refusal or answer.json()["code"] == f"{refusal}_not_allowed"


def test_a_refused_request_changes_nothing(api):
    before = api.http.get("/v1/datasets").json()
    table = f"/v1/datasets/{before['items'][0]['id']}"
    for foreign in ({"Host": "other.example"}, {"Origin": "http://other.example"}):
        assert api.http.post("/v1/datasets", json=NEW_TABLE, headers=foreign).status_code == 403
        assert api.http.delete(table, headers=foreign).status_code == 403
        assert api.http.get("/healthz", headers=foreign).is_success
    assert api.http.get("/v1/datasets").json() == before


def test_an_allowed_host_is_a_bare_name():
    with pytest.raises(ValidationError, match="scheme and port"):
        Settings(allowed_hosts="https://rows.example.org:8443")
