import shutil
from types import SimpleNamespace

import pytest

from breakdown.api_schemas.problems import ServiceError
from breakdown.client import Client
from breakdown.service.routes.jobs import get_certificate
from tests.evidence.folders import clouds, edit, verified

ASKED = {
    "kind": "harden",
    "model": {"loss": "logistic", "C": 100},
    "contamination": {"type": "label_flip"},
    "tolerate_fraction": 0.025,
    "losses": ["logistic"],
    "rhos": [1],
    "effort": "quick",
}
ACCURATE = {"type": "metric", "metric": "accuracy", "at_least": 0.75}


@pytest.fixture(scope="module")
def jobs(service_url, tmp_path_factory):
    """By whether there is a criterion: the job's id, and its evidence."""
    found = {}
    with Client(service_url) as client:
        table = client.upload(*clouds(1))
        test = client.upload(*clouds(2, n=40), like=table)
        tables = {"dataset_id": table.id, "test_dataset_id": test.id}
        for name, criterion in (("floors", None), ("gate", ACCURATE)):
            job = client.run(ASKED | tables | {"criterion": criterion})
            found[name] = job, tmp_path_factory.mktemp(name)
            client.save_evidence(job.id, found[name][1])
    return found


@pytest.mark.parametrize("name", ["floors", "gate"])
def test_an_honest_choice_is_verified_by_its_id(jobs, name, service_url, capsys):
    job, _ = jobs[name]
    code, text = verified(capsys, "--url", service_url, job.id)
    assert code == 0 and job.result.summary in text, text
    assert "Of the choice, on the test rows: " in text and "outside the check" in text


def test_a_stored_choice_with_no_certificate_says_what_to_do(jobs):
    stored = SimpleNamespace(succeeded=lambda _: jobs["gate"][0], attachment=lambda *_: None)
    with pytest.raises(ServiceError, match=r"An earlier release .* Submit it again"):
        get_certificate("id", SimpleNamespace(jobs=stored))


def chosen(result):
    return next(each for each in result["candidates"] if each["chosen"])


def another_model(result):
    for model in (result["model"], chosen(result)["model"]):
        model["C"] = 1234.0


def raised(figures, name, by):
    figures[name] += by


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("floors", lambda r: raised(chosen(r)["guarantee"]["accuracy"], "proved", 0.01)),
        ("floors", lambda r: raised(r["test"]["guarantee"]["accuracy"], "proved", 0.01)),
        ("floors", lambda r: raised(r["test"]["guarantee"]["accuracy"], "shown", -0.01)),
        ("floors", another_model),
        ("gate", lambda r: raised(chosen(r)["bracket"], "rows_lower", 1)),
        ("gate", lambda r: raised(r["test"]["bracket"], "rows_lower", 1)),
        ("gate", lambda r: raised(r["own_test"]["bracket"], "rows_lower", 1)),
        ("gate", lambda r: r.update(verdict="fail" if r["verdict"] == "pass" else "pass")),
        ("gate", lambda r: raised(r, "summary", " It is perfect.")),
    ],
)
def test_an_edited_choice_is_rejected(jobs, name, change, tmp_path, capsys):
    folder = shutil.copytree(jobs[name][1], tmp_path / "copy")
    edit(folder / "job.json", lambda job: change(job["result"]))
    assert verified(capsys, folder)[0] == 1


@pytest.mark.parametrize("name", ["floors", "gate"])
def test_a_proof_on_the_training_rows_is_none_on_the_test_rows(jobs, name, tmp_path, capsys):
    def swap(certificate):
        for each in certificate["judgings"]:
            each["on_test_rows"] = not each["on_test_rows"]

    folder = shutil.copytree(jobs[name][1], tmp_path / "copy")
    edit(folder / "certificate.json", swap)
    assert verified(capsys, folder)[0] == 1
