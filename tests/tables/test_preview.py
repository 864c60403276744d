"""Listing a file's columns before it is uploaded."""

import pandas as pd

from tests.tables.programs import spss


def test_columns_are_named_as_an_upload_names_them_and_nothing_is_stored(http):
    def stored():
        return http.get("/v1/datasets", params={"limit": 1}).json()["items"]

    def columns(content, **options):
        return http.post("/v1/columns", files={"file": content}, data=options).json()

    before = stored()
    frame = pd.DataFrame({" dose ": [1.5, 1.5, 2], "y": ["a", None, "b"]})
    assert columns(b"A title\n" + frame.to_csv().encode()) == {
        "n_rows": 3,
        "columns": [
            {"name": "column_1", "examples": ["0", "1", "2"], "names_rows": True, "role": None},
            {"name": "dose", "examples": ["1.5", "2.0"], "names_rows": False, "role": None},
            {"name": "y", "examples": ["a", "b"], "names_rows": False, "role": None},
        ],
        "sparse_features": [],
    }
    assert columns(b"1,2\n3,4\n", header="false")["columns"][1]["examples"] == ["2", "4"]
    assert columns("é,y\n1,2\n".encode("cp1252"))["code"] == "undecodable_file"
    assert stored() == before


def test_value_labels_and_a_file_s_own_weights_are_shown(http):
    frame = pd.DataFrame({"y": [0, 1], "n": [4, 5]})
    content = spss(frame, 2, variable_value_labels={"y": {0: "no", 1: "yes"}})
    label, counts = http.post("/v1/columns", files={"file": content}).json()["columns"]
    assert (label["examples"], label["role"], counts["role"]) == (
        ["no", "yes"],
        None,
        "count_column",
    )
