import csv
import io
import json

import httpx
import numpy as np
import pytest

from breakdown.service.private import private_service
from tests.shared_data import binary_table, shared_file
from tests.tables.reading import FEATURE_NAMES, HEADER, ROWS, column, text, upload

INLINE = {"columns": HEADER, "rows": ROWS, "label": "y"}


def test_a_file_and_the_same_rows_inline_are_one_dataset(http):
    first = upload(http, text(), positive="", exclude="")
    assert first.status_code == 201
    assert first.json()["feature_names"] == FEATURE_NAMES
    assert first.json()["classes"] == [{"value": "no", "count": 3}, {"value": "yes", "count": 2}]
    assert http.post("/v1/datasets/inline", json=INLINE).json() == first.json()
    assert http.get(f"/v1/datasets/{first.json()['id']}").json() == first.json()
    assert upload(http, text(), positive="no").json()["id"] != first.json()["id"]


def test_listing_and_deleting(http):
    ids = [upload(http, column(1, 2, 1000 + i)).json()["id"] for i in range(3)]
    listed, query = [], {"limit": 2}
    while query.get("cursor", "") is not None:
        page = http.get("/v1/datasets", params=query).json()
        listed += [item["id"] for item in page["items"]]
        query["cursor"] = page["next_cursor"]
    assert [found for found in listed if found in ids] == ids[::-1]
    assert http.delete(f"/v1/datasets/{ids[0]}").status_code == 204
    for answer in (http.get(f"/v1/datasets/{ids[0]}"), http.delete(f"/v1/datasets/{ids[0]}")):
        assert (answer.status_code, answer.json()["code"]) == (404, "dataset_not_found")
    assert http.get("/v1/datasets", params={"cursor": "x"}).json()["code"] == "invalid_cursor"


def test_the_sample_is_the_public_wdbc(http):
    dataset = http.post("/v1/datasets/samples/wdbc").json()
    assert dataset["classes"] == [{"value": "B", "count": 357}, {"value": "M", "count": 212}]
    assert dataset["positive"] == "M"
    assert "Wolberg" in dataset["credit"]
    _, *rows = csv.reader(io.StringIO(http.get(f"/v1/datasets/{dataset['id']}/table.csv").text))
    features, signs = binary_table("wdbc")
    np.testing.assert_array_equal(np.array(rows)[:, :-1].astype(float), features)
    assert [row[-1] == "M" for row in rows] == (signs > 0).tolist()
    assert http.post("/v1/datasets/samples/iris").json()["code"] == "sample_not_found"


def test_titanic_is_usable_after_one_error_message(http):
    content = shared_file("titanic").read_bytes()
    faults = upload(http, content, label="Survived").json()["errors"]
    gaps = [fault["column"] for fault in faults if "`impute`" in fault["message"]]
    ids = [fault["column"] for fault in faults if "names or ids" in fault["message"]]
    assert (gaps, ids) == (["Age", "Embarked"], ["Name", "Ticket", "Cabin"])
    dataset = upload(http, content, label="Survived", exclude=ids, missing="impute").json()
    assert dataset["n_rows"] == 891
    assert ["PassengerId"] in [notice["columns"] for notice in dataset["warnings"]]


@pytest.mark.parametrize(
    ("change", "code", "cause"),
    [
        ({"rows": [*ROWS, [float("nan"), 1, "south", "no"]]}, "missing_values", "rows[5]"),
        ({"rows": [*ROWS, [float("inf"), 1, "south", "no"]]}, "infinite_value", "rows[5]"),
        ({"rows": [*ROWS, [1, "lots", "south", "no"]]}, "text_in_numeric_column", "'lots'"),
        ({"rows": [*ROWS, [1, {}, "south", "no"]]}, "nested_column", "'income'"),
        ({"rows": [*ROWS, [1, 2]]}, "ragged_rows", "rows[5] has 2 values"),
        ({"rows": [{"dose": 1}]}, "invalid_request", "rows[0] is not a list"),
        ({"rows": []}, "invalid_request", "`rows`"),
        ({"lable": "y"}, "invalid_request", "`lable`"),
    ],
)
def test_bad_inline_tables(http, change, code, cause):
    headers = {"Content-Type": "application/json"}
    answer = http.post("/v1/datasets/inline", content=json.dumps(INLINE | change), headers=headers)
    assert (answer.status_code, answer.json()["code"]) == (422, code)
    assert answer.headers["content-type"] == "application/problem+json"
    assert cause in answer.json()["detail"]


def test_inline_values_of_any_json_type_name_a_class(http):
    table = {"columns": ["x", "y"], "rows": [[1, True], [None, None], [2, False]], "label": "y"}
    dataset = http.post("/v1/datasets/inline", json=table | {"positive": False}).json()
    assert (dataset["positive"], dataset["n_rows"], dataset["n_dropped"]) == ("false", 2, 0)


def test_bad_forms(http):
    def post(content, content_type):
        return http.post("/v1/datasets", content=content, headers={"Content-Type": content_type})

    assert post(text(), "text/csv").status_code == 415
    assert post(text(), "multipart/form-data").json()["code"] == "invalid_form"
    assert post(text(), "multipart/form-data; boundary=b").json()["code"] == "invalid_form"
    no_file = http.post("/v1/datasets", files={"label": (None, "y"), "file": (None, "table.csv")})
    assert "file=@" in no_file.json()["detail"]
    for options in ({"label": ""}, {"label": ["y", "dose"]}, {"missing": "zero"}, {"sep": ";"}):
        assert upload(http, text(), **options).json()["errors"][0]["field"] == next(iter(options))


def test_a_dataset_stays_while_an_unfinished_job_uses_it(redis_url):
    with (
        private_service(ready=False, workers=0, redis_url=redis_url) as url,
        httpx.Client(base_url=url, timeout=120, trust_env=False) as http,
    ):
        dataset_id = upload(http, text()).json()["id"]
        request = {"kind": "fit", "dataset_id": dataset_id, "model": {"loss": "logistic"}}
        job_id = http.post("/v1/jobs", json=request).json()["id"]
        answer = http.delete(f"/v1/datasets/{dataset_id}")
        assert (answer.status_code, answer.json()["code"]) == (409, "dataset_in_use")
        assert job_id in answer.json()["detail"]
        assert http.get(f"/v1/jobs/{job_id}/witness.csv").json()["code"] == "job_not_finished"
        http.post(f"/v1/jobs/{job_id}/cancel")
        assert http.delete(f"/v1/datasets/{dataset_id}").status_code == 204
