"""A key sees only what it stored, and what has no owner."""

import re
import shutil
from contextlib import ExitStack

import httpx
import pytest
from fastapi.testclient import TestClient

from benchmarks.rig.stand_in_jobs import dataset_id, single, stand_in_cluster
from breakdown.service.app import create_app
from breakdown.service.settings import Settings
from tests.jobs.test_data_folder import EXPECTED, FOLDER

KEYS = {"ann": "ann:old", "ann_again": "ann:new", "bob": "plain-key", "namesake": "ann"}


@pytest.fixture(scope="module")
def keys(dispatcher, tmp_path_factory):
    folder, api_keys = tmp_path_factory.mktemp("owners"), ",".join(KEYS.values())
    with ExitStack() as stack:
        cluster = stand_in_cluster(folder, dispatcher, workers=1, api_keys=api_keys)
        options = {"base_url": stack.enter_context(cluster).ready().url, "trust_env": False}
        yield {
            name: stack.enter_context(httpx.Client(**options, headers=bearer(key), timeout=120))
            for name, key in KEYS.items()
        }


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def table(number, **options):
    return {"columns": ["x", "y"], "rows": [[0, "a"], [number, "b"]], "label": "y", **options}


def upload(http, number):
    return http.post("/v1/datasets/inline", json=table(number)).raise_for_status().json()


def listed(http, what, **filters):
    return [item["id"] for item in http.get(f"/v1/{what}", params=filters).json()["items"]]


def test_every_route_answers_another_key_as_if_nothing_had_the_id(keys):
    ann, own = keys["ann"], upload(keys["ann"], 1)["id"]
    batch = ann.post("/v1/batches?wait=60", json={"jobs": [single(dataset_id=own)]}).json()
    ids = {"dataset_id": own, "batch_id": batch["id"], "job_id": batch["job_ids"][0]}
    unknown = {name: re.sub("_.{8}", "_00000000", value) for name, value in ids.items()}
    paths = ann.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths if "_id}" in path for method in paths[path]]
    assert len(routes) > 15
    for other in (keys["bob"], keys["namesake"]):
        for method, path in routes:
            theirs, none = (other.request(method, path.format(**of)) for of in (ids, unknown))
            assert theirs.status_code == 404, path
            assert re.sub("_[0-9a-f]{32,}", "", theirs.text) == re.sub(
                "_[0-9a-f]{32,}", "", none.text
            )
        assert own not in listed(other, "datasets")
        for filters in ({}, {"batch_id": batch["id"]}, {"dataset_id": own}):
            assert ids["job_id"] not in listed(other, "jobs", **filters)
        tested = single() | {"kind": "breakdown", "test_dataset_id": own}
        for path, body in [
            ("/v1/jobs", single(dataset_id=own)),
            ("/v1/jobs", tested),
            ("/v1/batches", {"jobs": [single(dataset_id=own)]}),
            ("/v1/datasets/inline", table(5, like=own)),
        ]:
            assert other.post(path, json=body).json()["code"] == "dataset_not_found"
    assert keys["ann_again"].get(f"/v1/jobs/{ids['job_id']}").json()["status"] == "succeeded"
    assert keys["ann_again"].post("/v1/datasets/inline", json=table(5, like=own)).is_success
    assert own in listed(keys["ann_again"], "datasets")


def test_two_keys_with_the_same_table_neither_see_nor_harm_each_other(keys, gate):
    ann, bob = keys["ann"], keys["bob"]
    hers, his = upload(ann, 2), upload(bob, 2)
    assert hers["id"] == his["id"] and hers["created_at"] < his["created_at"]
    job = ann.post("/v1/jobs", json=single(f"await {gate}", dataset_id=hers["id"])).json()
    route = f"/v1/datasets/{his['id']}"
    assert bob.delete(route, params={"with_jobs": True}).status_code == 204
    assert (bob.get(route).status_code, ann.get(route).json()) == (404, hers)
    gate.touch()
    assert ann.get(f"/v1/jobs/{job['id']}?wait=60").json()["result"]["center"] == [1]


def test_each_owner_has_its_own_idempotency_keys(keys):
    def submit(name, seed):
        headers = {"Idempotency-Key": "nightly"}
        return keys[name].post("/v1/jobs", json=single(seed=seed), headers=headers).json()["id"]

    assert submit("ann", 1) == submit("ann_again", 1)
    assert len({submit("ann", 1), submit("bob", 1), submit("namesake", 2)}) == 3


def test_a_shared_table_in_use_names_no_job_of_another_key(keys, gate):
    job = keys["ann"].post("/v1/jobs", json=single(f"await {gate}")).json()
    refused = keys["bob"].delete(f"/v1/datasets/{dataset_id()}")
    assert refused.json()["code"] == "dataset_in_use" and job["id"] not in refused.text


def test_a_workspace_is_its_owners_alone(keys):
    inside = {"X-Workspace": "same-name"}
    stored = keys["ann"].post("/v1/datasets/inline", json=table(3), headers=inside).json()
    route = f"/v1/datasets/{stored['id']}"
    assert keys["bob"].get(route, headers=inside).status_code == 404
    assert keys["bob"].delete("/v1/workspaces/same-name").status_code == 204
    assert keys["ann"].get(route, headers=inside).json() == stored


def served(folder, api_keys):
    app = create_app(Settings(data_dir=folder, redis_url=None, api_keys=api_keys))
    return TestClient(app, base_url="http://127.0.0.1")


def test_what_a_release_stored_is_open_to_every_key(tmp_path):
    http, fit = (
        served(shutil.copytree(FOLDER / "data", tmp_path / "data"), "a,b:c"),
        EXPECTED["fit"],
    )
    for key in ("a", "b:c"):
        http.headers.update(bearer(key))
        assert all(http.get(path).is_success for path in EXPECTED["answers"])
        assert fit["id"] in listed(http, "jobs")
        assert listed(http, "datasets") == [fit["request"]["dataset_id"]]
        again = http.post("/v1/jobs", json=fit["request"], headers={"Idempotency-Key": fit["key"]})
        assert again.json()["id"] == fit["id"]


def test_a_replaced_key_keeps_what_belongs_to_its_name(tmp_path):
    with_old = served(tmp_path, "team:old")
    with_old.headers.update(bearer("team:old"))
    stored = upload(with_old, 1)["id"]
    later = served(tmp_path, "team:new")
    assert later.get(f"/v1/datasets/{stored}", headers=bearer("new")).status_code == 200
    assert later.get(f"/v1/datasets/{stored}", headers=bearer("team:old")).status_code == 401
    assert listed(served(tmp_path, ""), "datasets") == []
    assert not any("team" in path.name for path in tmp_path.rglob("*"))


def test_a_key_with_a_colon_works_whole_and_no_scrap_of_it_does(tmp_path):
    whole = ["q8Zr3vN1xW7pL5tYb2:x", "ends:", ":starts", "a:b:c", "one:twice", "two:twice"]
    http = served(tmp_path, whole)
    for token in whole:
        assert http.get("/v1/jobs", headers=bearer(token)).status_code == 200
    for token in ("x", "", "ends", "starts", "a", "c", "twice", "one:b:c"):
        assert http.get("/v1/jobs", headers=bearer(token)).status_code == 401
