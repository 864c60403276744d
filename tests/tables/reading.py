"""The reader without HTTP, and a small table to write in many ways."""

import io

import pytest

from breakdown.api_schemas.datasets import FileOptions
from breakdown.api_schemas.problems import ServiceError
from breakdown.results.admission import Described
from breakdown.service.tables.encode import encode
from breakdown.service.tables.formats import read_file
from breakdown.service.tables.limits import TableLimits
from breakdown.service.tables.new_rows import encode_like

HEADER = ["dose", "income", "site", "y"]
ROWS = [
    [0.5, 1234567.5, "north end", "no"],
    [-1.25, 950, "south", "yes"],
    [3, 1200, "Zürich", "yes"],
    [2.125, 48000, "south", "no"],
    [1.23456789012e-07, 70.25, "north end", "no"],
]
FEATURE_NAMES = ["dose", "income", "site=south", "site=Zürich"]
FEATURES = [[row[0], row[1], row[2] == "south", row[2] == "Zürich"] for row in ROWS]


def read(content, limits=None, label="y", **options):
    content = content.encode() if isinstance(content, str) else content
    options, limits = FileOptions(label=label, **options), limits or TableLimits()
    cells = read_file(io.BytesIO(content), options, [label], limits)
    return encode(cells, options, limits)


def held_out(training, content, **options):
    """The content as a test table of that training table."""
    content = content.encode() if isinstance(content, str) else content
    options, like = FileOptions(**options), Described.of(training)
    cells = read_file(io.BytesIO(content), options, [like.dataset.label], TableLimits())
    return encode_like(cells, options, like, TableLimits())


def refused(content, **options):
    with pytest.raises(ServiceError) as raised:
        read(content, **options)
    return raised.value.problem


def text(delimiter=",", cell=str, rows=ROWS):
    return "".join(delimiter.join(map(cell, row)) + "\n" for row in [HEADER, *rows])


def column(*values, delimiter=","):
    """A table with these cells as `x`, beside a label and a whole number."""
    rows = [("x", "k", "y"), *((value, i % 3, i % 2) for i, value in enumerate(values))]
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def warnings(table):
    return {notice.code: notice for notice in table.dataset.warnings}


def upload(http, content, label="y", **options):
    files = {"file": ("table.csv", content)}
    return http.post("/v1/datasets", files=files, data={"label": label, **options})
