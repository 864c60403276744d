"""A data folder of format version 1 must always open, and give the answers that it first gave."""

import json
import shutil
from pathlib import Path

import pytest

from benchmarks.rig.cluster import Cluster
from breakdown.service.cli import main
from tests.jobs.make_data_folder import NEW_ROWS

FOLDER = Path(__file__).parent / "data_folder_v1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
GATES = Path(__file__).parent / "data_folder_v1_gates"
"""As the second release wrote it: gates, guarantees and a search, finished and not."""
OF_GATES = json.loads((GATES / "expected.json").read_text())


def running_on(folder, tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("v1"), workers=1, reconcile_seconds=0.1)
    shutil.copytree(folder / "data", cluster.data_dir)
    with cluster:
        yield cluster.ready()


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    yield from running_on(FOLDER, tmp_path_factory)


@pytest.fixture(scope="module")
def gates(tmp_path_factory):
    yield from running_on(GATES, tmp_path_factory)


def as_meant(answer):
    """In today's words: the scaling was fixed, and a gate with no criterion named its angle."""
    answer = json.loads(json.dumps(answer).replace('"standardize": true', '"standardize": "fixed"'))
    result = answer.get("result") or {}
    for request in (
        answer.get("request"),
        *(r["request"] for r in result.get("recommendations", ())),
    ):
        if request and request["kind"] == "breakdown" and request["tolerate_fraction"]:
            request["criterion"] = {"type": "angle", "degrees": 90}
    return answer


def known_part(now, then):
    """`now`, without the fields that have been added since `then`."""
    if isinstance(then, dict):
        return {name: known_part(now[name], then[name]) for name in then}
    if isinstance(then, list):
        return [known_part(*pair) for pair in zip(now, then, strict=True)]
    return now


def assert_same_answers(cluster):
    for path, then in EXPECTED["answers"].items():
        meant = then if path.endswith("certificate") else as_meant(then)
        assert known_part(cluster.http.get(path).json(), meant) == meant


def test_its_answers_are_unchanged(opened):
    assert_same_answers(opened)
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


@pytest.mark.parametrize("name", OF_GATES["jobs"])
def test_a_stored_job_keeps_its_meaning_its_report_and_its_evidence(gates, name):
    then = as_meant(OF_GATES["jobs"][name])
    assert known_part(gates.http.get(f"/v1/jobs/{then['id']}").json(), then) == then
    assert gates.http.get(f"/v1/jobs/{then['id']}/report").status_code == 200
    if name != "harden":
        assert main(["verify", "--url", gates.url, then["id"]]) == 0


def test_unfinished_jobs_answer_what_they_were_asked(gates):
    gate, guarantee = (gates.client.wait(each).result for each in OF_GATES["unfinished"].values())
    then = {name: job["result"] for name, job in OF_GATES["jobs"].items()}
    assert gate.verdict == then["gate"]["verdict"] == "pass"
    assert (
        guarantee.metrics.accuracy.proved == then["guarantee"]["metrics"]["accuracy"]["proved"] > 0
    )
    assert guarantee.metrics.recall.clean == then["guarantee"]["metrics"]["recall"]["clean"]
