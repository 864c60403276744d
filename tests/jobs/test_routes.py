"""Requests, refusals and lists, which are the same on either dispatcher."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient

from benchmarks.rig.cluster import eventually
from benchmarks.rig.stand_in_jobs import dataset_id, sharded, single
from breakdown.service.app import create_app
from breakdown.service.settings import Settings

JSON = {"Content-Type": "application/json"}


def problem(answer, status):
    assert (answer.status_code, answer.headers["Content-Type"]) == (
        status,
        "application/problem+json",
    )
    assert answer.json()["status"] == status
    return answer.json()


@pytest.mark.parametrize(
    ("change", "field", "words"),
    [
        ({"kind": "fits"}, "kind", "'breakdown'"),
        ({"model": {}}, "model.loss", "required"),
        ({"model": {"loss": "log"}}, "model.loss", "'logistic'"),
        ({"model": {"loss": "hinge", "lambda": 1}}, "model.lambda", "spelling"),
        ({"model": {"loss": "hinge", "C": 1, "regularization": 1}}, "model", "only one"),
        ({"model": {"loss": "hinge", "class_weight": "even"}}, "model.class_weight", "balanced"),
        ({"model": {"loss": "hinge", "kernel": {}}}, "model.kernel.type", "required"),
        (
            {"model": {"loss": "hinge", "kernel": {"type": "gaussian", "gamma": -1}}},
            "model.kernel.gamma",
            "greater than 0",
        ),
        ({"model": {"loss": "hinge", "class_weight": {"c": 2}}}, "model.class_weight", "'c'"),
        ({"dataset_id": "../folder"}, "dataset_id", "No dataset"),
    ],
)
def test_a_refusal_names_the_field_as_it_was_written(api, change, field, words):
    alone = problem(api.http.post("/v1/jobs", json=single() | change), 422)
    assert [fault["field"] for fault in alone["errors"]] == [field]
    assert words in alone["detail"]
    assert problem(api.http.post("/v1/checks", json=single() | change), 422) == alone

    before = api.http.get("/v1/jobs?limit=1").json()["items"]
    batch = problem(api.http.post("/v1/batches", json={"jobs": [single(), single() | change]}), 422)
    assert [fault["field"] for fault in batch["errors"]] == [f"jobs.1.{field}"]
    after = api.http.get("/v1/jobs?limit=1").json()["items"]
    assert [job["id"] for job in after] == [job["id"] for job in before]


def test_a_check_gives_what_a_job_would_start_from_and_starts_none(api):
    body = single() | {"model": {"loss": "hinge"}, "name": uuid.uuid4().hex}
    checked = api.http.post("/v1/checks", json=body).raise_for_status().json()
    assert body["name"] not in api.http.get("/v1/jobs").text
    assert [notice["code"] for notice in checked["warnings"]] == ["default_regularization"]
    assert checked["request"] == api.http.post("/v1/jobs", json=body).json()["request"]


@pytest.mark.parametrize(
    ("content", "headers", "status", "code"),
    [
        (b"", JSON, 422, "invalid_request"),
        (b"[]", JSON, 422, "invalid_request"),
        (b"{'kind': 'fit'}", JSON, 422, "invalid_json"),
        (b'{"seed": NaN}', JSON, 422, "invalid_json"),
        (b'{"kind": "pab", "time_limit_s": 1e999}', JSON, 422, "invalid_request"),
        (b'{"name": "\\ud800"}', JSON, 422, "invalid_json"),
        (b'{"name": "\xe9"}', JSON, 422, "invalid_json"),
        (b"[" * 100_000 + b"]" * 100_000, JSON, 422, "invalid_json"),
        (b" " * (2**20 + 1), JSON, 413, "body_too_large"),
        ([b" " * 2**20, b" "], JSON, 413, "body_too_large"),
        (b"{}", {"Content-Type": "text/plain"}, 415, "unsupported_media_type"),
    ],
    ids=range(11),
)
def test_unusable_bodies_are_problems(api, content, headers, status, code):
    answer = api.http.post("/v1/jobs", content=content, headers=headers)
    assert problem(answer, status)["code"] == code


def test_json_saved_with_a_byte_order_mark_is_read(api):
    content = json.dumps(single()).encode("utf-8-sig")
    assert api.http.post("/v1/jobs", content=content, headers=JSON).status_code == 202


@pytest.mark.parametrize(
    ("method", "path", "status", "code"),
    [
        ("GET", "/v2/jobs", 404, "not_found"),
        ("GET", "/v1/jobs/nothing", 404, "job_not_found"),
        ("GET", "/v1/jobs/%00%0A", 404, "job_not_found"),
        ("GET", f"/v1/jobs/job_{'0' * 41}", 404, "job_not_found"),
        ("GET", "/v1/batches/nothing/results", 404, "batch_not_found"),
        ("GET", "/v1/jobs/nothing?wait=61", 422, "invalid_request"),
        ("GET", "/v1/jobs/nothing?wait=nan", 422, "invalid_request"),
        ("GET", "/v1/jobs?kind=fits", 422, "invalid_request"),
        ("GET", "/v1/jobs?cursor=x", 422, "invalid_cursor"),
        ("PUT", "/v1/jobs", 405, "method_not_allowed"),
    ],
)
def test_other_errors_are_problems(api, method, path, status, code):
    assert problem(api.http.request(method, path), status)["code"] == code


def test_a_wrong_method_is_told_all_the_right_ones(api):
    assert api.http.put("/v1/jobs/any").headers["Allow"] == "DELETE, GET"


@pytest.mark.parametrize("size", [0, 1001])
def test_batch_size_is_limited(api, size):
    answer = api.http.post("/v1/batches", json={"jobs": [single()] * size})
    assert problem(answer, 422)["errors"][0]["field"] == "jobs"


def test_an_idempotency_key_gives_one_job_even_in_a_race(api):
    key = str(uuid.uuid4())
    with ThreadPoolExecutor(8) as threads:
        (job_id,) = set(threads.map(lambda _: api.client.submit(single(), key).id, range(8)))
    assert api.client.wait(job_id).attempts == 1
    assert api.client.submit(dict(reversed(single().items())), key).id == job_id

    headers = {"Idempotency-Key": key}
    for path, body in [("/v1/jobs", single(seed=1)), ("/v1/batches", {"jobs": [single()]})]:
        changed = api.http.post(path, json=body, headers=headers)
        assert problem(changed, 422)["code"] == "idempotency_key_reused"

    api.http.delete(f"/v1/jobs/{job_id}")
    assert api.client.submit(single(seed=1), key).id != job_id
    assert api.http.get(f"/v1/jobs/{job_id}").status_code == 404


def test_lists_are_newest_first_filtered_and_paged(api):
    batch = api.client.submit_batch([single(), single("refuse"), sharded(1), single(), single()])
    first, failed, stability, deleted, last = api.client.wait_batch(batch.id).job_ids
    api.http.delete(f"/v1/jobs/{deleted}")
    lone = api.client.run(single()).id

    def listed(**filters):
        page = api.http.get("/v1/jobs", params=filters).json()
        assert not any("result" in job for job in page["items"])
        return [job["id"] for job in page["items"]], page["next_cursor"]

    assert listed(limit=2) == ([lone, last], last)
    assert listed(limit=3, cursor=last)[0] == [stability, failed, first]
    assert listed(batch_id=batch.id, limit=4) == ([last, stability, failed, first], None)
    assert listed(batch_id=batch.id, status="failed")[0] == [failed]
    assert listed(batch_id=batch.id, kind="stability")[0] == [stability]
    assert listed(batch_id=batch.id, dataset_id=dataset_id())[0] == [last, failed, first]
    assert api.client.batch(batch.id).job_ids == [first, failed, stability, last]


def test_a_job_without_a_proof_has_no_certificate(api):
    for name, status, code in [
        (None, 404, "certificate_not_found"),
        ("refuse", 409, "job_not_succeeded"),
    ]:
        job = api.client.wait(api.client.submit(single(name)).id)
        assert problem(api.http.get(f"/v1/jobs/{job.id}/certificate"), status)["code"] == code


def test_a_full_queue_refuses_until_there_is_room(launch, gate):
    cluster = launch(workers=1, max_queued_jobs=3).ready()
    held = single(f"await {gate}")
    batch = cluster.client.submit_batch([held, held], "key")
    refused = cluster.http.post("/v1/batches", json={"jobs": [held, held]})
    assert problem(refused, 429)["code"] == "queue_full"
    assert refused.headers["Retry-After"]
    cluster.client.submit(held)
    assert cluster.http.post("/v1/jobs", json=held).status_code == 429
    assert cluster.client.submit_batch([held, held], "key").id == batch.id
    cluster.client.cancel_batch(batch.id)
    assert len(cluster.client.submit_batch([held, held]).job_ids) == 2


def test_a_batch_that_can_never_fit_is_not_told_to_try_again(tmp_path):
    app = create_app(Settings(data_dir=tmp_path, redis_url=None, api_keys=[], max_queued_jobs=3))
    http = TestClient(app, base_url="http://127.0.0.1")
    refused = http.post("/v1/batches", json={"jobs": [sharded(1)] * 4})
    assert problem(refused, 422)["code"] == "batch_too_large"
    assert "Retry-After" not in refused.headers
    assert http.post("/v1/batches", json={"jobs": [sharded(1)] * 3}).status_code == 202


def test_logs_tie_a_request_to_its_job(api):
    answer = api.http.post("/v1/jobs?wait=60", json=single(), headers={"X-Request-Id": "mine-1"})
    assert answer.headers["X-Request-Id"] == "mine-1"
    assert api.events("Job accepted", request_id="mine-1")[0]["job_id"] == answer.json()["id"]
    eventually(lambda: api.events("Request", request_id="mine-1", status=202))
    eventually(lambda: api.events("Job succeeded", job_id=answer.json()["id"]))


def test_an_unexpected_error_is_a_problem_with_its_traceback_in_the_log(tmp_path, caplog):
    app = create_app(Settings(data_dir=tmp_path, redis_url=None, api_keys=[]))
    app.state.services.jobs = None
    answer = TestClient(app, base_url="http://127.0.0.1").get("/v1/jobs")
    assert answer.headers["X-Request-Id"] in problem(answer, 500)["detail"]
    assert [record.exc_info[0] for record in caplog.records if record.exc_info] == [AttributeError]
