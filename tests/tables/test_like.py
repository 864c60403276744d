"""Test tables, and the row of a `prediction` criterion."""

import io

import numpy as np
import pytest

from breakdown.api_schemas.datasets import FileOptions
from breakdown.api_schemas.problems import ServiceError
from breakdown.jobs.running import LocalContext, answer
from breakdown.results.admission import Described
from breakdown.service.audit.plan import parse_request
from breakdown.service.tables.formats import read_file
from breakdown.service.tables.limits import TableLimits
from breakdown.service.tables.new_rows import encode_like
from tests.tables.reading import FEATURES, HEADER, ROWS, read, text, upload, warnings

GAPPY = text(rows=[*ROWS, ["", 10, "", "no"]])
MEDIAN_DOSE = 0.5
MODEL = {"loss": "logistic", "regularization": 0.1}


def like(training, content, **options):
    options, limits = FileOptions(**options), TableLimits()
    cells = read_file(io.BytesIO(content.encode()), options, HEADER, limits)
    return encode_like(cells, options, Described.of(training), limits)


def problem_of(function, *arguments, **options):
    with pytest.raises(ServiceError) as raised:
        function(*arguments, **options)
    assert raised.value.problem.status == 422
    return raised.value.problem


def test_one_row_of_one_class_gets_the_training_tables_features_and_classes():
    training = read(text(), positive="no")
    test = like(training, "Held out\nY;note;SITE;income;dose\nYES;a;zürich ;1200;3,0\n")
    assert test.features.tolist() == [FEATURES[2]]
    assert [(c.value, c.count) for c in test.dataset.classes] == [("no", 0), ("yes", 1)]
    assert test.signs().tolist() == [-1]


def test_gaps_get_the_training_tables_median_and_level():
    training = read(GAPPY, missing="impute")
    test = like(training, text(rows=[["", 1, "", "no"], [99, 2, "south", "no"], [1, 1, "", ""]]))
    assert test.features.tolist() == [[MEDIAN_DOSE, 1, 0, 0, 1], [99, 2, 1, 0, 0]]
    assert set(warnings(test)) == {"values_imputed", "rows_dropped"}


def test_dropped_rows_keep_their_place_and_id():
    training = read("id,x,site,y\na,1,n,0\nb,2,s,1\nc,4,n,1\n", id_column="id")
    test = like(
        training, "id,x,site,truth\np,,n,0\nq,7,,0\nr,8,s,1\n", missing="drop", label="truth"
    )
    assert (test.row_indices.tolist(), test.row_ids, test.dataset.n_dropped) == ([2], ["r"], 2)
    assert test.features.tolist() == [[8, 1]]
    assert like(training, "x,site,y\n1,west,1\n", unseen="baseline").features.tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("content", "options", "code", "cause"),
    [
        ("dose,site,y\n1,south,no\n", {}, "unknown_column", "'income'"),
        ("dose,income,site\n1,2,south\n", {}, "unknown_column", "'y'"),
        (text(rows=[[1, 2, "west", "no"]]), {}, "unseen_category", "'west' at line 2"),
        (text(rows=[[1, 2, "south", "maybe"]]), {}, "unknown_class", "'maybe' at line 2"),
        (text(rows=[[1, 2, "south", ""]]), {}, "missing_label", "line 2"),
        (text(rows=[["", 2, "south", "no"]]), {"missing": "impute"}, "missing_values", "`drop`"),
        (text(rows=[["", 2, "south", "no"]]), {"missing": "drop"}, "empty_table", "none is left"),
        (text(), {"positive": "no"}, "conflicting_options", "`positive`"),
        (text(), {"exclude": ["Dose"]}, "conflicting_options", "`exclude`"),
        (text(), {"label": "site"}, "conflicting_options", "`label`"),
        (text(), {"id_column": "key"}, "unknown_column", "'key'"),
    ],
)
def test_a_table_that_cannot_be_made_alike_is_refused(content, options, code, cause):
    problem = problem_of(like, read(text()), content, **options)
    assert problem.code == code
    assert cause in problem.detail


def test_a_row_is_encoded_as_the_upload_was():
    table = read(GAPPY, missing="impute")
    for row, features in zip([*ROWS, [None, "10", "NA", "no"]], table.features, strict=True):
        np.testing.assert_array_equal(
            table.encode_row(dict(zip(HEADER, row, strict=True))), features
        )
    typed = {"DOSE": " 2.125", "income": "70,25", "site ": "SOUTH"}
    assert table.encode_row(typed).tolist() == [2.125, 70.25, 1, 0, 0]


@pytest.mark.parametrize(
    ("cells", "code", "cause"),
    [
        ({"site": "west"}, "unseen_category", "'south'"),
        ({"site": None}, "missing_values", "'site'"),
        ({"dose": "1,234"}, "text_in_numeric_column", "'1,234'"),
        ({"dose": True}, "text_in_numeric_column", "'dose'"),
        ({"dose": 1e300}, "infinite_value", "'dose'"),
    ],
)
def test_a_row_that_cannot_be_encoded_is_refused(cells, code, cause):
    problem = problem_of(read(text()).encode_row, dict(zip(HEADER, ROWS[0], strict=True)) | cells)
    assert problem.code == code
    assert cause in problem.detail


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (lambda: read(text(), exclude=["income"]), "lacks 'income'"),
        (lambda: read(text(rows=ROWS[:2])), "differ in 'site'"),
        (lambda: read(text(), missing="impute"), "differ in 'dose', 'income'"),
        (lambda: read(text().replace("yes", "sure")), "classes are 'no', 'sure'"),
        (lambda: read(text(), positive="no"), "positive class is not 'yes'"),
    ],
)
def test_a_local_answer_refuses_a_test_table_that_does_not_match(other, cause):
    request = parse_request({"kind": "breakdown", "dataset_id": "local", "model": MODEL})
    problem = problem_of(answer, request, LocalContext(read(text()), given_test=other()))
    assert problem.code == "test_table_mismatch"
    assert cause in problem.detail


def test_like_over_http(http, client, tmp_path):
    training = upload(http, text()).json()
    assert training["like"] is None
    (path := tmp_path / "test.csv").write_text(text(rows=ROWS[1:3]), encoding="utf-8")
    test = client.upload(path, like=client.dataset(training["id"]))
    assert (test.like, test.feature_names) == (training["id"], training["feature_names"])
    inline = {"columns": HEADER, "rows": ROWS[1:3], "like": training["id"]}
    assert http.post("/v1/datasets/inline", json=inline).json()["id"] == test.id

    unknown, unlabelled = upload(http, text(), like="ds_0"), upload(http, text(), label="")
    assert (unknown.status_code, unknown.json()["errors"][0]["field"]) == (422, "like")
    assert (unlabelled.status_code, unlabelled.json()["errors"][0]["field"]) == (422, "label")
    fit = {"kind": "fit", "dataset_id": test.id, "model": MODEL}
    assert problem_of(client.submit, fit).code == "one_class"
