"""An upload keeps the id that the first release gave it."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import create_model

from api_schemas.base import Notice
from api_schemas.datasets import Dataset
from breakdown.answers.encoding import Encoding
from breakdown.answers.identity import dataset_id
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
