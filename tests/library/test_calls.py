"""The functions give the service's numbers, here and through a client."""

import io
import json
import pickle

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import breakdown
from breakdown.service.cli import main
from tests.library.tables import numbers, patients

SPEC = {"loss": "logistic", "regularization": 0.1}
FLIPS = {"contamination": {"type": "label_flip"}}
CALLS = {
    "audit": ("breakdown", FLIPS),
    "guarantee": ("guarantee", {"rows": 2, **FLIPS}),
    "influence": ("influence", {"top": 3, **FLIPS}),
    "loss_design": ("loss_design", {"rhos": [0.5]}),
    "pab": ("pab", {"replications": 3}),
    "overlap": ("overlap", {}),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_function_gives_the_result_of_an_uploaded_file(client, name):
    (X, y), (kind, fields) = patients(60), CALLS[name]
    file = io.StringIO(X.join(y).to_csv())
    dataset = client.upload(file, label="state", id_column="patient")
    model = {"overlap": {}, "pab": {"models": [SPEC]}}.get(name, {"model": SPEC})
    job = client.run({"kind": kind, "dataset_id": dataset.id, "effort": "quick"} | model | fields)
    result = getattr(breakdown, name)(*[SPEC] * bool(model), X, y, effort="quick", **fields)
    assert result.model_dump() == job.result.model_dump()
    assert len(result.to_frame()) and result.summary[:40] in repr(result)


def test_a_client_gives_the_functions_result(client, tmp_path):
    (X, y), (X_test, y_test) = numbers(), numbers(20, seed=1)
    model = make_pipeline(StandardScaler(), LogisticRegression(class_weight={"Ill": 2})).fit(X, y)
    arguments = {"rows": 2, "X_test": X_test[["age", "dose"]], "y_test": y_test, "effort": "quick"}
    here, there = (place.guarantee(model, X, y, **arguments) for place in (breakdown, client))
    assert here.model_dump() == there.model_dump()
    assert here.scores().equals(there.scores()) and here.scores().index.equals(X_test.index)
    assert here.scores()["score"].to_numpy() == pytest.approx(
        model.decision_function(X_test), abs=0.01
    )
    there.save(tmp_path / "there.html")
    assert "<svg" in (page := (tmp_path / "there.html").read_text("utf-8")) or "<img" in page
    with pytest.raises(breakdown.InputError, match="other rows"):
        client.audit(model, X[:50], y[:50])


def test_a_result_is_shown_saved_and_pickled(tmp_path):
    X, y = numbers()
    X.columns = ["<b>age</b>", '"dose"']
    result = pickle.loads(pickle.dumps(breakdown.audit(SPEC, X, y, tolerate=0.5, effort="quick")))
    assert repr(result).startswith("FAIL") and "rows_upper" in dir(result)
    assert result._repr_html_().count("<") == 2 and "<b>age" not in result.report()
    result.save(tmp_path / "job.json")
    assert json.loads((tmp_path / "job.json").read_bytes())["result"]["verdict"] == "fail"


def test_every_kind_of_table_gives_one_answer():
    X, y = numbers()
    rows, labels = X.to_numpy(), (y == "Ill").to_numpy()
    tables = [
        (X, y),
        (rows, labels),
        (rows.tolist(), labels * 1.0),
        (sparse.csr_array(rows), labels[:, None]),
        (pl.DataFrame(rows, ["age", "dose"]), pl.Series(labels)),
        (X.astype("Float64"), y.astype("category")),
    ]
    fits = [breakdown.guarantee(SPEC, *table, rows=0, effort="quick").fit for table in tables]
    assert all(fit == fits[0] for fit in fits)


def test_a_client_uploads_frames_arrays_and_open_files(client):
    X, y = patients()
    text = X.join(y).to_csv()
    from_text = client.upload(io.BytesIO(text.encode()), label="state", id_column="patient")
    assert client.upload(X, y).id == client.upload(X.join(y), label="state").id == from_text.id
    assert (
        client.upload(pl.read_csv(text.encode()), label="state", id_column="patient") == from_text
    )
    assert client.upload(X[:9], y[:9], like=from_text).like == from_text.id
    array = client.upload(X[["age", "dose"]].to_numpy(), y.to_numpy())
    assert (array.feature_names, array.label, array.id_column) == (["x0", "x1"], "y", None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: {"X": X.mask(X > 2)}, "'age' is missing"),
        (lambda X, y: {"X": X.replace(X["dose"].iloc[4], np.inf)}, "in row 4"),
        (lambda X, y: {"X": X["age"]}, "rows by columns"),
        (lambda X, y: {"X": X[["age", "age"]]}, "Several columns"),
        (lambda X, y: {"X": X.reset_index()}, "make it the index"),
        (lambda X, y: {"y": y[:-1]}, "each of the 90 rows"),
        (lambda X, y: {"y": y.mask(y.index == "p0-7")}, "missing in row 7"),
        (lambda X, y: {"y": y == "none"}, "two classes"),
        (lambda X, y: {"X_test": X}, "y_test"),
        (lambda X, y: {"X_test": X[["age"]], "y_test": y}, "lack the columns 'dose'"),
        (lambda X, y: {"X_test": X, "y_test": y.str.upper()}, "classes are"),
        (lambda X, y: {"tolerate": 2}, "tolerate_fraction"),
        (lambda X, y: {"contamination": "flip"}, "label_flip"),
        (lambda X, y: {"efort": "quick"}, "efort"),
        (lambda X, y: {"criterion": {"type": "sign", "feature": "Dose"}}, "Did you mean 'dose'"),
    ],
)
def test_bad_input_is_a_value_error_that_names_it(change, message):
    X, y = numbers()
    with pytest.raises(ValueError, match=message):
        breakdown.audit(SPEC, **{"X": X, "y": y} | change(X, y))


@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}], ids=["liblinear", "none"])
def test_a_result_without_a_free_intercept_is_verified(client, options, capsys):
    X, y = numbers(40)
    with breakdown.Client(client.url, keep_uploads=True) as keeping:
        result = keeping.audit(LinearSVC(C=0.1, **options).fit(X, y), X, y, effort="quick")
    assert result.rows_lower > 1 and main(["verify", "--url", client.url, result.job.id]) == 0
    assert "cvxpy reaches the same minimum as the fit" in capsys.readouterr().out
