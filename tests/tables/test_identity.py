"""An upload keeps the id that the first release gave it."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import create_model

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.datasets import Dataset
from breakdown.data.encoding import Encoding
from breakdown.data.identity import dataset_id
from tests.tables.reading import read, text, upload

SAVED = Path(__file__).parents[1] / "maths" / "evidence_v1"


@pytest.mark.parametrize(
    ("name", "folder", "options"),
    [
        ("plain.csv", "gate", {"missing": "impute"}),
        ("mixed.csv", "mixed", {"missing": "drop", "id_column": "name"}),
    ],
)
def test_an_upload_keeps_its_released_id(http, name, folder, options):
    released = json.loads((SAVED / folder / "dataset.json").read_text())["id"]
    assert upload(http, (SAVED / name).read_bytes(), **options).json()["id"] == released


def test_what_is_added_later_counts_only_where_it_is_used():
    table, encoding = read(text()), Encoding(columns=[])
    later = create_model("Dataset", __base__=Dataset, added=(str | None, None))

    def id_with(**fields):
        return dataset_id(replace(table, dataset=later(**dict(table.dataset) | fields)), encoding)

    first = dataset_id(table, encoding)
    assert id_with() == id_with(warnings=[Notice(code="added", message="")]) == first
    assert first != id_with(added="used")
    assert first != id_with(warnings=[Notice(code="rows_dropped", message="")])


def test_naming_the_positive_class_keeps_the_id_and_lets_recall_be_asked(http):
    rows = [[at % 7 + 3.5 * (at % 2), ["fraud", "legit"][at % 2]] for at in range(24)]
    table = {"columns": ["amount", "kind"], "rows": rows, "label": "kind"}
    gate = {
        "kind": "breakdown",
        "model": {"loss": "logistic", "C": 1},
        "criterion": {"type": "metric", "metric": "recall", "at_least": 0.99},
        "effort": "quick",
    }
    ids, codes = set(), []
    for named in ({}, {"positive": "legit"}, {}):
        ids.add(dataset_id := http.post("/v1/datasets/inline", json=table | named).json()["id"])
        codes.append(
            http.post("/v1/jobs", json=gate | {"dataset_id": dataset_id}).json().get("code")
        )
    assert len(ids) == 1 and codes == ["class_required", None, "class_required"]
