"""Sparse files and lists of numbers, from the upload to `breakdown verify`."""

import io

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import LogisticRegression

from breakdown.service.cli import main
from breakdown.service.tables.limits import TableLimits
from tests.tables.reading import read, refused, upload, warnings

X = sparse.random_array((60, 300), density=0.03, format="csr", rng=0)
X = sparse.hstack([X, np.eye(60, 1)], "csr")
Y = (X @ np.arange(301) > np.median(X @ np.arange(301))).astype(int)
MODEL = {"loss": "logistic", "C": 1, "standardize": False}


def libsvm(rows=X, labels=Y):
    rows = sparse.csr_matrix(rows)
    dump_svmlight_file(rows, labels, file := io.BytesIO(), zero_based=False)
    return file.getvalue()


def npz(rows=X, **beside):
    sparse.save_npz(file := io.BytesIO(), rows)
    file.seek(0)
    np.savez(both := io.BytesIO(), **{**np.load(file), **beside})
    return both.getvalue()


def parts():
    arrays = {name: getattr(X, name) for name in ("data", "indices", "indptr", "shape")}
    np.savez(file := io.BytesIO(), y=Y, **arrays)
    return file.getvalue()


FILES = {"libsvm": libsvm, "arrays": parts} | {
    form: lambda form=form: npz(X.asformat(form), y=Y) for form in ("csr", "csc", "coo")
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_stays_sparse_and_its_limit_counts_entries(name):
    content, size = FILES[name](), X.nnz + 60
    table = read(content, TableLimits(max_cells=size, max_columns=10))
    assert table.dataset.stored_entries == X.nnz and table.class_index.tolist() == Y.tolist()
    assert abs(table.features - X).max() < 1e-15
    assert refused(content, limits=TableLimits(max_cells=size - 1)).code == "too_many_cells"
    assert refused(content, limits=TableLimits(max_sparse_columns=300)).code == "too_many_columns"


def test_columns_beside_a_matrix_are_its_label_ids_and_weights():
    names, counts = [f"w{at}" for at in range(301)], np.arange(60) % 3
    labels = np.where(np.arange(60) == 1, np.nan, Y)
    content = npz(y=labels, who=np.arange(60) + 100, count=counts, feature_names=names)
    assert refused(content, missing="drop").code == "column_beside_matrix"
    options = {"id_column": "who", "count_column": "count", "missing": "drop"}
    table, rows = read(content, exclude=["w0"], **options), np.repeat(np.arange(60), counts)[1:]
    assert table.dataset.feature_names == names[1:]
    assert table.row_ids == [str(100 + row) for row in rows]
    assert abs(table.features - X[rows][:, 1:]).max() == 0
    assert table.dataset.stored_entries == table.features.nnz
    assert read(content, include=["w7", "w2"], **options).dataset.feature_names == ["w2", "w7"]


def test_a_faulty_matrix_is_refused_by_its_cause():
    holed = X.copy()
    holed.data[X.indptr[5]] = np.nan
    assert "at row 5" in refused(npz(holed, y=Y)).detail
    assert "no labels" in refused(npz()).detail
    assert refused(npz(y=Y[1:])).code == "ragged_rows"
    assert refused(npz(y=Y, feature_names=["a"] * 301)).code == "duplicate_columns"
    assert refused(npz(X * 0, y=Y)).code == "no_features"
    assert refused(npz(y=Y), categorical=["x3"]).code == "conflicting_options"


def test_a_leak_among_sparse_columns_is_named():
    assert not warnings(read(npz(y=Y)))
    leaking = read(npz(sparse.hstack([X, Y[:, None]], "csr"), y=Y))
    assert warnings(leaking)["possible_leak"].columns == ["x301"]


def test_a_fit_scores_sparse_and_ordinary_rows(client, http):
    dataset = upload(http, libsvm()).json()
    job = client.wait(
        client.submit({"kind": "fit", "dataset_id": dataset["id"], "model": MODEL}).id
    )
    theirs, route = LogisticRegression(tol=1e-10).fit(X, Y), f"/v1/jobs/{job.id}/predictions"
    scores = http.post(f"{route}/file", files={"file": libsvm(X[5:8], Y[5:8])}).json()["scores"]
    assert scores == pytest.approx(theirs.decision_function(X[5:8]), abs=1e-5)
    scores = http.post(route, json={"columns": ["x9"], "rows": [[2], [0]]}).json()["scores"]
    assert scores == pytest.approx(
        theirs.intercept_ + theirs.coef_[0, 8] * np.array([2, 0]), abs=1e-5
    )
    assert "The first 60 of 302 are shown" in client.download(job.id, "report").decode()


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"kind": "overlap"}, "`overlap` job"),
        ({"kind": "loss_design", "model": MODEL}, "`loss_design` job"),
        ({"model": {"loss": "sigmoid"}}, "convex loss"),
        ({"model": MODEL | {"l1_ratio": 0.5}}, "l1_ratio"),
        ({"model": {"loss": "hinge", "regularization": 0}}, "above 0"),
        ({"model": {"loss": "hinge", "fit_intercept": False}}, "standardize"),
    ],
)
def test_what_needs_dense_rows_is_refused_at_submission(http, fields, named):
    body = {"kind": "breakdown", "dataset_id": upload(http, libsvm()).json()["id"]} | fields
    answer = http.post("/v1/jobs", json=body)
    assert (answer.status_code, answer.json()["code"]) == (422, "sparse_not_supported")
    assert named in answer.json()["detail"]


@pytest.mark.parametrize(("step", "threat"), [(1, "bounded"), (50, "bounded"), (50, "insert")])
def test_a_guarantee_is_verified_against_the_files(
    client, service_url, tmp_path, capsys, step, threat
):
    rows = sparse.csr_array((X.data, X.indices * step, X.indptr), (60, 300 * step + 1))
    training, test = tmp_path / "training.svm", tmp_path / "test.svm"
    training.write_bytes(libsvm(rows))
    test.write_bytes(libsvm(rows[40:], Y[40:]))
    dataset = client.upload(training, label="y")
    request = {
        "kind": "guarantee",
        "dataset_id": dataset.id,
        "test_dataset_id": client.upload(test, like=dataset).id,
        "model": MODEL,
        "contamination": {"type": threat},
        "rows": 1,
        "effort": "quick",
    }
    job = client.wait(client.submit(request).id)
    (point,) = job.result.witness.replacements + job.result.witness.inserted
    assert 0 < len(point.features) <= 301 and job.result.angle_degrees.proved
    files = ["--table", str(training), "--test", str(test)]
    assert main(["verify", "--url", service_url, job.id, *files]) == 0
    assert capsys.readouterr().out.endswith("Verified.\n")
    assert len(client.download(job.id, "witness.csv").splitlines()) == 61 + (threat == "insert")


def test_a_parquet_list_of_numbers_is_a_column_for_each_place():
    def parquet(lists):
        pl.DataFrame({"e": lists, "k": [1, 2, 4], "y": [0, 1, 0]}).write_parquet(
            file := io.BytesIO()
        )
        return file.getvalue()

    lists = [[0.5, 3.0], [1.0, 2.0], [7.0, 1.0]]
    for content in (parquet(lists), parquet(np.array(lists))):
        table = read(content, include=["e"])
        assert (table.dataset.feature_names, table.features.tolist()) == (["e_0", "e_1"], lists)
        assert read(content, exclude=["e"]).dataset.feature_names == ["k"]
        assert read(content, TableLimits(max_columns=3), exclude=["e"]).dataset.n_rows == 3
    assert refused(parquet([[1.0], [1.0, 2.0], []])).code == "nested_column"


def test_free_text_is_named_even_where_it_opens_a_quote():
    lines = [f"{at % 2}\t{at % 7}\tthis is the message number {at}" for at in range(30)]
    lines[9] = '1\t3\t"Never" is what she said to him'
    content = "\n".join(["y\tk\ttext", *lines])
    assert "Free text" in refused(content).detail and "TF-IDF" in refused(content).detail
    assert read(content, exclude=["text"]).dataset.n_rows == 30
    assert refused(content.replace("\t", ",")).code == "unbalanced_quotes"
