"""A data folder of format version 1 must always open, and give the answers that it first gave."""

import json
import shutil
from pathlib import Path

import pytest

from benchmarks.rig.cluster import Cluster
from service.cli import main
from tests.jobs.make_data_folder import NEW_ROWS

FOLDER = Path(__file__).parent / "data_folder_v1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("v1"), workers=1, reconcile_seconds=0.1)
    shutil.copytree(FOLDER / "data", cluster.data_dir)
    with cluster:
        yield cluster.ready()


def known_part(now, then):
    """`now`, without the fields that have been added since `then`."""
    if isinstance(then, dict):
        return {name: known_part(now[name], then[name]) for name in then}
    if isinstance(then, list):
        return [known_part(*pair) for pair in zip(now, then, strict=True)]
    return now


def test_its_answers_are_unchanged(opened):
    for path, then in EXPECTED["answers"].items():
        assert known_part(opened.http.get(path).json(), then) == then
    statuses = {answer.get("status") for answer in EXPECTED["answers"].values()}
    assert statuses >= {"succeeded", "failed", "canceled"}
    assert opened.http.get(f"/v1/jobs/{EXPECTED['deleted_id']}").status_code == 404


def test_its_fit_still_predicts_and_its_key_still_replays(opened):
    fit = EXPECTED["fit"]
    answer = opened.client.request("POST", f"/v1/jobs/{fit['id']}/predictions", json=NEW_ROWS)
    assert answer.json()["scores"] == pytest.approx(fit["predictions"]["scores"])
    assert opened.client.submit(fit["request"], fit["key"]).id == fit["id"]


def test_its_certificate_and_witness_still_hold(opened):
    assert main(["verify", "--url", opened.url, EXPECTED["breakdown_id"]]) == 0


def test_its_interrupted_job_finishes(opened):
    job = opened.client.wait(EXPECTED["interrupted_id"])
    same_request = opened.client.job(EXPECTED["fit"]["id"])
    assert job.attempts == 2
    assert job.result.fit.objective == pytest.approx(same_request.result.fit.objective)
