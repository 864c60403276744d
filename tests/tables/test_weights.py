"""Reading weights and counts, and such a table from its upload to `breakdown verify`."""

import json
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm

from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.problems import ServiceError
from breakdown.data.identity import dataset_id
from breakdown.service.cli import main
from breakdown.service.tables.limits import TableLimits
from breakdown.workers.datasets import Datasets
from breakdown.workers.store.folder import FolderStore
from tests.tables.reading import read, refused, warnings

STORED = Path(__file__).parent / "stored_counts"
FROZEN = {"loss": "logistic", "regularization": 0.01, "standardize": "fixed"}


def counted(*weights):
    rows = [f"{at * at};{'ab'[at % 2]};{weight}" for at, weight in enumerate(weights)]
    return "\n".join(["x;y;n", *rows])


def test_a_row_of_weight_3_is_three_rows_and_one_of_0_is_none():
    table = read(counted(3, 1, 0, "2,0"), count_column="n")
    assert table.features.ravel().tolist() == [0, 0, 0, 1, 9, 9]
    assert table.row_indices.tolist() == [0, 0, 0, 1, 3, 3]
    dataset = table.dataset
    assert (dataset.n_rows, dataset.n_weighted_rows, dataset.n_dropped) == (6, 3, 1)
    assert [entry.count for entry in dataset.classes] == [3, 3]
    assert "zero_weights" in warnings(table) and table.weights is None


def test_other_weights_are_shared_by_equal_copies_of_at_most_1():
    table = read(counted(2.4, 0.5, 0.1 * 30, 1), count_column="n")
    assert table.row_indices.tolist() == [0, 0, 0, 1, 2, 2, 2, 3]
    assert table.weights == pytest.approx([0.8, 0.8, 0.8, 0.5, 1, 1, 1, 1])


def test_a_weighted_row_is_one_row_and_another_dataset_than_its_counts():
    table = read(counted(2e9, 0.5, 0, 1), weight_column="n")
    assert table.row_indices.tolist() == [0, 1, 3] and table.weights.tolist() == [2e9, 0.5, 1]
    assert (table.dataset.n_rows, table.dataset.count_column) == (3, None)
    # With weights of at most 1 the rows are the same, and only the meaning differs.
    pair = [read(counted(0.5, 1), **{option: "n"}) for option in ("weight_column", "count_column")]
    assert len({dataset_id(one, one.encoding) for one in pair}) == 2
    for one in pair:
        assert Dataset.model_validate_json(one.dataset.model_dump_json()) == one.dataset
    both = refused(counted(1, 1), weight_column="n", count_column="x")
    assert both.code == "conflicting_options"


@pytest.mark.parametrize(
    ("option", "own", "n_rows"),
    [
        ("weight_column", {}, 2),
        ("count_column", {}, 5),
        ("count_column", {"weight_column": "n"}, 2),
        ("weight_column", {"count_column": "n"}, 5),
    ],
)
def test_a_test_table_follows_its_training_table_unless_told(client, tmp_path, option, own, n_rows):
    (path := tmp_path / "table.csv").write_text(counted(2, 3))
    training = client.upload(path, label="y", **{option: "n"})
    assert client.upload(path, like=training, **own).n_rows == n_rows


def test_stability_refuses_weights_by_name(client, survey):
    dataset = client.upload(survey[0], label="y", weight_column="n")
    with pytest.raises(ServiceError, match="`count_column`"):
        client.submit({"kind": "stability", "dataset_id": dataset.id})


def test_a_few_heavy_rows_are_no_leak():
    rows = [f"{at},{at % 2},{5000 if at in (0, 29) else 1}" for at in range(30)]
    assert "possible_leak" not in warnings(read("\n".join(["x,y,n", *rows]), count_column="n"))


def test_the_imputed_median_is_that_of_the_copies():
    table = read("x,y,n\n1,a,5\n2,b,1\n3,a,1\n9,b,1\n,b,1\n", count_column="n", missing="impute")
    assert table.features[-1, 0] == np.median([1] * 5 + [2, 3, 9])


@pytest.mark.parametrize(
    ("weights", "code"),
    [
        ((1, 1, -1), "invalid_weight"),
        ((1, 1, "many"), "invalid_weight"),
        ((1, 1, "inf"), "infinite_value"),
        ((1, 1, ""), "missing_weight"),
        ((1, 0, 1), "one_class"),
        ((0, 0, 0), "one_class"),
        ((1, 1, "1e30"), "weights_too_large"),
        ((1, 1, 999), "weights_too_large"),
    ],
)
def test_bad_weights_are_refused(weights, code):
    limits = TableLimits(max_cells=1000)
    assert refused(counted(*weights), count_column="n", limits=limits).code == code


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    rng = np.random.default_rng(0)
    X, counts = rng.normal(size=(24, 2)).round(2), rng.integers(0, 5, 24)
    y = (X[:, 0] + rng.logistic(size=24) > 0).astype(int)
    path = tmp_path_factory.mktemp("weights") / "survey.csv"
    np.savetxt(path, np.column_stack([X, y, counts]), "%g", ",", header="a,b,y,n", comments="")
    return path, X, y, counts


def test_the_fit_and_its_errors_are_those_of_statsmodels(client, survey):
    path, X, y, counts = survey
    dataset = client.upload(path, label="y", count_column="n")
    model = {"loss": "logistic", "regularization": 0}
    fit = client.run({"kind": "fit", "dataset_id": dataset.id, "model": model}).result.fit
    theirs = sm.GLM(y, sm.add_constant(X), sm.families.Binomial(), freq_weights=counts).fit()
    assert fit.coefficients == pytest.approx(theirs.params[1:], rel=1e-6)
    assert fit.standard_errors == pytest.approx(theirs.bse[1:], rel=1e-5)


def test_the_commands_count_copies_and_verify_rejects_one_too_many(
    service_url, survey, tmp_path, capsys
):
    path, _, _, counts = survey
    rows, job, evidence = (tmp_path / name for name in ("rows.csv", "job.json", "evidence"))
    asked = "--label y --count-column n --loss logistic --C 1 --contamination label_flip --rows 5"
    outputs = ["--rows-csv", str(rows), "--job", str(job), "--url", service_url, "--keep-uploads"]
    assert main(["guarantee", str(path), *asked.split(), "--effort", "quick", *outputs]) == 0
    saved = json.loads(job.read_text())
    named = np.genfromtxt(rows, delimiter=",", names=True, dtype=None, ndmin=1)
    assert len(named) < named["count"].sum() <= 5
    assert (named["count"] <= counts[named["row_index"]]).all()

    source = ["--url", service_url, "--save", str(evidence), "--table", str(path)]
    assert main(["verify", saved["id"], *source]) == 0, capsys.readouterr().out
    forged = saved["result"]["witness"]["replacements"][0]
    forged["counts"][0] = int(counts[forged["row_indices"][0]]) + 1
    (evidence / "job.json").write_text(json.dumps(saved))
    assert main(["verify", str(evidence)]) == 1
    assert "more copies than it has" in capsys.readouterr().out


def test_verify_holds_to_fractions_and_to_both_witnesses(client, service_url, tmp_path, capsys):
    rng = np.random.default_rng(0)
    lines = [
        f"{rng.normal() + at % 2:.2f},{'aaabc'[at % 5]},{at % 2},{rng.uniform(0.2, 2):.2f}"
        for at in range(30)
    ]
    (path := tmp_path / "survey.csv").write_text("\n".join(["x,site,y,w", *lines]))
    dataset = client.upload(path, label="y", count_column="w")
    request = {"kind": "breakdown", "dataset_id": dataset.id, "effort": "quick"}
    job = client.run(request | {"model": FROZEN, "contamination": {"type": "insert"}})
    source = ["--url", service_url, "--save", str(tmp_path), "--table", str(path)]
    assert main(["verify", job.id, *source]) == 0, capsys.readouterr().out

    def rejects(name, old, new, cause):
        honest = (tmp_path / name).read_text()
        (tmp_path / name).write_text(honest.replace(old, new, 1))
        assert main(["verify", str(tmp_path)]) == 1 and cause in capsys.readouterr().out
        (tmp_path / name).write_text(honest)

    weight, site = job.result.witness.inserted[0].weight, job.result.witness.inserted[0].row["site"]
    rejects("witness.csv", f",{weight}\n", ",1.0\n", "witness.csv")
    rejects("job.json", f'"site":"{site}"', '"site":"z"', "row.site")
    relaxed = job.result.relaxed_witness.inserted
    fewer = [point.model_copy(update={"count": 1}) for point in relaxed[:1]]
    stated, forged = (",".join(p.model_dump_json() for p in each) for each in (relaxed, fewer))
    rejects("job.json", stated, forged, "does not break")


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("threat", ["drop", "insert"])
def test_evidence_of_weighted_rows_verifies_but_not_as_counts(
    client, service_url, tmp_path, capsys, threat, n_classes
):
    rng = np.random.default_rng(0)
    lines = [
        f"{rng.normal() + at % n_classes:.2f},{at % n_classes},{rng.integers(1, 90)}"
        for at in range(30)
    ]
    (path := tmp_path / "survey.csv").write_text("\n".join(["x,y,w", *lines]))
    dataset = client.upload(path, label="y", weight_column="w")
    request = {"kind": "breakdown", "dataset_id": dataset.id, "effort": "quick"}
    job = client.run(request | {"model": FROZEN, "contamination": {"type": threat}})
    source = ["--url", service_url, "--save", str(tmp_path), "--table", str(path)]
    assert main(["verify", job.id, *source]) == 0, capsys.readouterr().out
    described = json.loads((tmp_path / "dataset.json").read_text())
    del described["heaviest_weight"], described["count_column"]
    (tmp_path / "dataset.json").write_text(json.dumps(described))
    assert main(["verify", str(tmp_path)]) != 0


@pytest.mark.parametrize("name", ["whole", "fractional"])
def test_a_stored_weight_column_holds_counts(client, tmp_path, capsys, name):
    """`stored_counts` is as release 49aeaaf wrote it, from an upload with `weight_column`."""
    folder, upload = STORED / name, STORED / f"{name}.csv"
    described = json.loads((folder / "dataset.json").read_text())
    assert main(["verify", str(folder), "--table", str(upload)]) == 0, capsys.readouterr().out

    store = FolderStore(tmp_path)
    store.create(f"datasets/{described['id']}", (folder / "stored").read_bytes())
    table = Datasets(store).load(described["id"])
    assert (table.dataset.count_column, table.dataset.weight_column) == ("n", None)
    assert table.dataset.n_rows == described["n_rows"] > table.dataset.n_weighted_rows
    assert dataset_id(table, table.encoding) == described["id"]
    assert client.upload(upload, label="y", count_column="n").id == described["id"]
    assert client.upload(upload, label="y", weight_column="n").id != described["id"]
