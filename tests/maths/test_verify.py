"""`breakdown verify`, from a running service and from files that someone has changed."""

import base64
import json
import shutil
import subprocess
import sys
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest

from breakdown.client import Client
from breakdown.service.cli import main
from tests.maths.reference import two_clouds

FIXED = {"loss": "logistic", "regularization": 0.01, "standardize": "fixed"}


@pytest.fixture(scope="module")
def own_file(tmp_path_factory):
    features, signs = two_clouds(0, n=70, dimension=3, distance=1.5)
    rows = [
        [f"r{index}", *map(repr, row), "ab"[index % 3 > 0], "yes" if sign > 0 else "no"]
        for index, (row, sign) in enumerate(zip((features * 7 + 100).tolist(), signs, strict=True))
    ]
    rows[3][1] = ""
    path = tmp_path_factory.mktemp("own") / "rows.csv"
    path.write_text("name,a,b,c,kind,y\n" + "".join(",".join(row) + "\n" for row in rows))
    return path


@pytest.fixture(scope="module")
def submit(service_url, own_file):
    with Client(service_url) as client:
        options = {"label": "y", "missing": "drop", "id_column": "name", "exclude": ["c"]}
        dataset = client.upload(own_file, **options)
        request = {"kind": "breakdown", "dataset_id": dataset.id, "effort": "quick"}
        few = own_file.with_name("test.csv")
        few.write_text("".join(own_file.read_text().splitlines(keepends=True)[::5]))
        test = {"test_dataset_id": client.upload(few, like=dataset.id, id_column="name").id}

        def run(tested=False, **fields):
            return client.run(request | fields | (test if tested else {})).id

        yield run


@pytest.mark.parametrize(
    "fields",
    [
        {"model": {"loss": "logistic"}},
        {"model": {"loss": "psi", "class_weight": "balanced"}, "angle_metric": "covariance"},
        {"model": {"loss": "sigmoid", "l1_ratio": 0.5}, "reference_direction": [1, 1, 0]},
        {"model": {"loss": "modified_huber"}, "reference_direction": [-1, -1, 0]},
        {"model": {"loss": "logistic", "kernel": {"type": "gaussian"}}},
        {"model": {"loss": "sigmoid", "kernel": {"type": "gaussian"}}},
        {"model": {"loss": "sigmoid", "kernel": {"type": "polynomial"}}},
        {"model": {"loss": "hinge", "C": 1}, "contamination": {"type": "label_flip"}},
        {
            "model": {"loss": "square", "regularization_grid": [1, 0.1]},
            "contamination": {"type": "bounded", "radius": 2},
        },
        {"model": {"loss": "logistic", "C": 1e-11}, "contamination": {"type": "label_flip"}},
        {"kind": "loss_design", "rhos": [0, 0.5]},
        {"model": FIXED, "contamination": {"type": "arbitrary"}, "tolerate_fraction": 0.02},
        {
            "model": {"loss": "logistic", "C": 1},
            "contamination": {"type": "bounded"},
            "tolerate_fraction": 0.02,
        },
        {"model": {"loss": "hinge", "regularization": 0}, "contamination": {"type": "drop"}},
        {
            "kind": "guarantee",
            "rows": 2,
            "model": {"loss": "logistic", "regularization": 0.05, "l1_ratio": 1},
            "contamination": {"type": "label_flip"},
        },
        {
            "model": {"loss": "logistic", "regularization": 0.1},
            "contamination": {"type": "drop"},
            "criterion": {"type": "metric", "metric": "accuracy", "max_drop": 0.1},
            "tested": True,
        },
        {
            "model": {"loss": "logistic", "regularization": 0.1},
            "contamination": {"type": "insert"},
            "criterion": {"type": "prediction", "row": {"a": 110, "b": 100, "kind": "a"}},
        },
    ],
)
def test_a_result_verifies_whole(service_url, submit, fields, capsys):
    assert main(["verify", "--url", service_url, submit(**fields)]) == 0, capsys.readouterr()
    assert capsys.readouterr().out.endswith("Verified.\n")


def test_an_unpenalised_fit_of_collinear_columns_verifies(service_url, capsys):
    features, signs = two_clouds(0, n=70, dimension=2, distance=0.5)
    rows = [[a, b, 2 * a, sign] for (a, b), sign in zip(features.tolist(), signs, strict=True)]
    body = {"columns": ["a", "b", "c", "y"], "rows": rows, "label": "y"}
    with Client(service_url) as client:
        dataset_id = client.request("POST", "/v1/datasets/inline", json=body).json()["id"]
        request = {"kind": "breakdown", "dataset_id": dataset_id, "effort": "quick"}
        model = {"loss": "logistic", "regularization": 0}
        job = client.run(request | {"model": model, "contamination": {"type": "bounded"}})
    assert ["a", "c"] in [warning.columns for warning in job.result.warnings]
    assert main(["verify", "--url", service_url, job.id]) == 0, capsys.readouterr()


@pytest.fixture(scope="module")
def downloaded(service_url, submit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("downloaded")
    job_id = submit(model=FIXED, contamination={"type": "bounded"})
    assert main(["verify", "--url", service_url, job_id, "--save", str(folder)]) == 0
    return folder


@pytest.fixture
def folder(downloaded, tmp_path):
    return shutil.copytree(downloaded, tmp_path / "files")


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def change_cell(path, column=1):
    lines = path.read_text().splitlines()
    cells = lines[6].split(",")
    cells[column] = "93.5"
    path.write_text("\n".join([*lines[:6], ",".join(cells), *lines[7:]]))


def assert_rejected(folder, capsys, reason, *flags):
    assert main(["verify", str(folder), *map(str, flags)]) == 1
    assert reason in capsys.readouterr().out.splitlines()[-1]


def test_an_altered_leaf_is_rejected(folder, capsys):
    def alter(certificate):
        hint = certificate["grounds"][0]["hints"]["hints"][0]
        multipliers = np.frombuffer(base64.b64decode(hint["multipliers"]), "<f4") + 9
        hint["multipliers"] = base64.b64encode(multipliers.tobytes()).decode()

    edit(folder / "certificate.json", alter)
    assert_rejected(folder, capsys, "The proof supports")


def test_a_dropped_leaf_is_rejected(folder, capsys):
    def drop(certificate):
        boxes = certificate["grounds"][0]["hints"]
        boxes["hints"].pop()
        boxes["tree"].pop()

    edit(folder / "certificate.json", drop)
    assert_rejected(folder, capsys, "do not cover")


def test_a_certificate_for_a_milder_threat_is_rejected(folder, capsys):
    edit(folder / "certificate.json", lambda c: c["contamination"].update(radius=0.1))
    assert_rejected(folder, capsys, "another question")


@pytest.mark.parametrize(
    ("name", "reason"), [("table.csv", "is not the dataset"), ("witness.csv", "witness.csv")]
)
def test_a_changed_cell_is_rejected(folder, capsys, name, reason):
    change_cell(folder / name)
    assert_rejected(folder, capsys, reason)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("dataset.json", lambda dataset: dataset.update(positive="no")),
        ("dataset.json", lambda dataset: dataset.update(warnings=[])),
        ("provenance.json", lambda provenance: provenance["row_ids"].reverse()),
    ],
)
def test_a_changed_description_is_rejected(folder, capsys, name, change):
    edit(folder / name, change)
    assert_rejected(folder, capsys, "is not the dataset")


@pytest.mark.parametrize(
    ("features", "reason"), [([100, 100, 0.5], "does not break"), ([900, 0, 0], "does not allow")]
)
def test_a_changed_witness_is_rejected(folder, capsys, features, reason):
    def move(job):
        for replacement in job["result"]["witness"]["replacements"]:
            replacement.update(features=features, row=None)

    edit(folder / "job.json", move)
    (folder / "witness.csv").unlink()
    assert_rejected(folder, capsys, reason)


def test_the_table_is_bound_to_the_users_own_file(folder, own_file, tmp_path, capsys):
    assert main(["verify", str(folder), "--table", str(own_file)]) == 0
    assert "does not use its columns 'c'" in capsys.readouterr().out
    other = Path(shutil.copy(own_file, tmp_path))
    other.write_text(own_file.read_text().replace(",", ";"))
    assert main(["verify", str(folder), "--table", str(other)]) == 0
    other.write_text(own_file.read_text())
    change_cell(other)
    assert_rejected(folder, capsys, "the row with the index 5", "--table", other)
    other.write_text(own_file.read_text() + "extra,1,2,3,a,no\n")
    assert_rejected(folder, capsys, "keeps 70 rows", "--table", other)


def test_a_guarantee_verifies_with_its_test_table_and_scores(
    service_url, submit, own_file, tmp_path, capsys
):
    model, threat = FIXED | {"regularization": 0.1}, {"type": "insert"}
    fields = {"kind": "guarantee", "rows": 2, "shards": 2, "model": model, "contamination": threat}
    job_id = submit(tested=True, **fields)
    assert main(["verify", "--url", service_url, job_id, "--save", str(tmp_path)]) == 0
    assert capsys.readouterr().out.endswith("Verified.\n")
    assert main(["verify", str(tmp_path), "--test", str(own_file.with_name("test.csv"))]) == 0
    assert_rejected(tmp_path, capsys, "The test table is not", "--test", own_file)
    change_cell(tmp_path / "scores.csv", 3)
    assert_rejected(tmp_path, capsys, "In scores.csv, `proved_low.5`")
    change_cell(tmp_path / "test_table.csv")
    assert_rejected(tmp_path, capsys, "The test table is not the dataset")


MODULES_OF_VERIFY = """
import sys
from breakdown.service.cli import main
code = main(["verify", sys.argv[1]])
print(*sys.modules)
sys.exit(code)
"""
SEARCHES = {f"breakdown.{name}" for name in ("attack", "jobs", "prover", "studies")}
FLIPS = {"model": FIXED | {"regularization": 0.1}, "contamination": {"type": "label_flip"}}
TURN = {"criterion": {"type": "angle", "degrees": 30}}


@pytest.mark.parametrize(
    ("fields", "line", "loaded"),
    [
        ({"kind": "guarantee", "rows": 2}, "The proof holds", set()),
        (TURN | {"tolerate_fraction": 0.3, "max_cost": None}, "of `recommendations.1` hold", set()),
        ({"tolerate_fraction": 0.01}, "find no harm", SEARCHES),
    ],
)
def test_only_a_default_pass_loads_a_search(service_url, submit, fields, line, loaded, tmp_path):
    with Client(service_url) as client:
        client.save_evidence(submit(**FLIPS, **fields), tmp_path)
    command = [sys.executable, "-c", MODULES_OF_VERIFY, tmp_path]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0 and line in done.stdout, done
    assert SEARCHES & set(done.stdout.splitlines()[-1].split()) == loaded


def test_a_retrained_result_is_held_to_its_witness_file(service_url, submit, tmp_path, capsys):
    job_id = submit(model={"loss": "logistic"}, contamination={"type": "bounded"})
    assert main(["verify", "--url", service_url, job_id, "--save", str(tmp_path)]) == 0
    assert "With every step frozen: " in capsys.readouterr().out
    change_cell(tmp_path / "witness.csv")
    assert_rejected(tmp_path, capsys, "witness.csv")


def test_missing_files_are_an_error(folder, capsys):
    assert main(["verify", str(folder), "--table", str(folder / "absent.csv")]) == 2
    (folder / "table.csv").unlink()
    assert main(["verify", str(folder)]) == 2
    assert "table.csv" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("job.json", []),
        ("job.json", ["result"]),
        ("job.json", ["result", "witness", "replacements", 0]),
        ("job.json", ["request"]),
        ("job.json", ["request", "model"]),
        ("certificate.json", []),
        ("certificate.json", ["grounds", 0]),
        ("certificate.json", ["grounds", 0, "hints"]),
        ("dataset.json", []),
        ("dataset.json", ["classes", 0]),
        ("provenance.json", ["encoding", "columns", 0]),
    ],
)
def test_an_invented_field_is_rejected(folder, capsys, name, path):
    edit(folder / name, lambda content: reduce(getitem, path, content).update(audited=True))
    assert_rejected(folder, capsys, "audited")


def test_it_prints_the_summary_and_holds_the_stored_one_to_it(folder, capsys):
    summary = json.loads((folder / "job.json").read_text())["result"]["summary"]
    assert main(["verify", str(folder)]) == 0
    assert summary in capsys.readouterr().out.splitlines()
    edit(folder / "job.json", lambda job: job["result"].update(summary="39 rows are safe."))
    assert_rejected(folder, capsys, "`summary`")


@pytest.mark.parametrize("edition", [1, 2])
def test_todays_evidence_cannot_claim_an_earlier_edition(folder, capsys, edition):
    edit(folder / "certificate.json", lambda file: file.update(edition=edition))
    assert_rejected(folder, capsys, "never wrote")
