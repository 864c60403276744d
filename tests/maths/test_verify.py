"""`breakdown verify`, from a running service and from files that someone has changed."""

import base64
import json
import shutil

import numpy as np
import pytest

from service.cli import main
from service.client import Client
from tests.maths.reference import two_clouds


@pytest.fixture(scope="module")
def submit(service_url):
    features, signs = two_clouds(0, n=70, dimension=3, distance=1.5)
    rows = [
        [*row, "yes" if sign > 0 else "no"]
        for row, sign in zip(features * 7 + 100, signs, strict=True)
    ]
    rows[3][0] = None
    body = {"columns": ["a", "b", "c", "y"], "rows": rows, "label": "y", "missing": "drop"}
    with Client(service_url) as client:
        dataset_id = client.request("POST", "/v1/datasets/inline", json=body).json()["id"]
        request = {"kind": "breakdown", "dataset_id": dataset_id, "effort": "quick"}
        yield lambda **fields: client.run(request | fields).id


@pytest.mark.parametrize(
    "fields",
    [
        {"model": {"loss": "logistic"}},
        {"model": {"loss": "psi", "class_weight": "balanced"}, "angle_metric": "covariance"},
        {"model": {"loss": "sigmoid", "l1_ratio": 0.5}, "reference_direction": [1, 1, 0]},
        {"model": {"loss": "logistic", "kernel": {"type": "gaussian"}}},
        {"model": {"loss": "sigmoid", "kernel": {"type": "gaussian"}}},
        {"model": {"loss": "sigmoid", "kernel": {"type": "polynomial"}}},
        {"model": {"loss": "hinge", "C": 1}, "contamination": {"type": "label_flip"}},
        {
            "model": {"loss": "square", "regularization_grid": [1, 0.1]},
            "contamination": {"type": "bounded", "radius": 2},
        },
        {"kind": "loss_design", "rhos": [0, 0.5]},
    ],
)
def test_a_result_verifies(service_url, submit, fields, capsys):
    assert main(["verify", "--url", service_url, submit(**fields)]) == 0, capsys.readouterr()


@pytest.fixture(scope="module")
def downloaded(service_url, submit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("downloaded")
    job_id = submit(model={"loss": "logistic"}, contamination={"type": "bounded"})
    assert main(["verify", "--url", service_url, job_id, "--save", str(folder)]) == 0
    return folder


@pytest.fixture
def folder(downloaded, tmp_path):
    return shutil.copytree(downloaded, tmp_path / "files")


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def assert_rejected(folder, capsys, reason):
    assert main(["verify", str(folder)]) == 1
    assert reason in capsys.readouterr().out.splitlines()[-1]


def test_untouched_files_verify(folder):
    assert main(["verify", str(folder)]) == 0


def test_an_altered_leaf_is_rejected(folder, capsys):
    def alter(certificate):
        hint = certificate["proof"]["hints"][0]
        multipliers = np.frombuffer(base64.b64decode(hint["multipliers"]), "<f4") + 9
        hint["multipliers"] = base64.b64encode(multipliers.tobytes()).decode()

    edit(folder / "certificate.json", alter)
    assert_rejected(folder, capsys, "The proof supports")


def test_a_dropped_leaf_is_rejected(folder, capsys):
    edit(
        folder / "certificate.json", lambda c: (c["proof"]["hints"].pop(), c["proof"]["tree"].pop())
    )
    assert_rejected(folder, capsys, "do not cover")


def test_a_claim_beyond_the_proof_is_rejected(folder, capsys):
    edit(folder / "job.json", lambda job: job["result"].update(rows_lower=30))
    assert_rejected(folder, capsys, "The proof supports")


@pytest.mark.parametrize(
    "changes", [{"verdict": "pass"}, {"fraction_lower": 0.9}, {"radius": 1e9}, {"witness": None}]
)
def test_a_figure_that_does_not_follow_is_rejected(folder, changes):
    edit(folder / "job.json", lambda job: job["result"].update(changes))
    assert main(["verify", str(folder)]) == 1


def test_a_certificate_for_a_milder_threat_is_rejected(folder, capsys):
    edit(folder / "certificate.json", lambda c: c["contamination"].update(radius=0.1))
    assert_rejected(folder, capsys, "another question")


@pytest.mark.parametrize(
    ("name", "reason"), [("table.csv", "does not match this table"), ("witness.csv", "witness.csv")]
)
def test_a_changed_cell_is_rejected(folder, capsys, name, reason):
    lines = (folder / name).read_text().splitlines()
    cells = lines[5].split(",")
    lines[5] = ",".join([*cells[:-2], "93.5", cells[-1]])
    (folder / name).write_text("\n".join(lines))
    assert_rejected(folder, capsys, reason)


@pytest.mark.parametrize(
    ("features", "reason"), [([100, 100, 100], "does not break"), ([900, 0, 0], "does not allow")]
)
def test_a_changed_witness_is_rejected(folder, capsys, features, reason):
    def move(job):
        for replacement in job["result"]["witness"]["replacements"]:
            replacement["features"] = features

    edit(folder / "job.json", move)
    (folder / "witness.csv").unlink()
    assert_rejected(folder, capsys, reason)


def test_missing_files_are_an_error(folder, capsys):
    (folder / "table.csv").unlink()
    assert main(["verify", str(folder)]) == 2
    assert "table.csv" in capsys.readouterr().err
