"""Whatever is sent, the reader gives a sound table or a refusal; and what is written is read."""

import csv
import io
import json

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from breakdown.api_schemas.problems import ServiceError
from tests.tables.reading import read
from tests.tables.test_formats import SAME

seeded = settings(max_examples=400, derandomize=True, deadline=None, database=None)

AWKWARD = ["", " ", "y", "x", "NA", "-", "1", "0", "2.5", "1,234", "1.234", "1,5", "inf", "a", "B"]
AWKWARD += ['"', '""', "{}", "=1", "2024-01-05", "5%", "1e400", "٣", "−1", "\t", "\x1c", "x=B"]
cells = st.sampled_from(AWKWARD) | st.text(max_size=4)
options = st.fixed_dictionaries(
    {"missing": st.sampled_from(["error", "drop", "impute"])},
    optional={
        "decimal": st.sampled_from(".,"),
        "categorical": st.just(["x"]),
        "id_column": st.just("z"),
    },
)


def assert_sound_or_refused(content, **chosen):
    try:
        table = read(content, **chosen)
    except ServiceError as error:
        assert error.problem.status in (413, 422)
        json.loads(error.problem.model_dump_json())
        return
    dataset = table.dataset
    assert table.features.shape == (dataset.n_rows, len(dataset.feature_names))
    assert np.isfinite(table.features).all()
    assert (np.ptp(table.features, axis=0) > 0).all()
    assert np.bincount(table.class_index).tolist() == [entry.count for entry in dataset.classes]
    json.loads(dataset.model_dump_json())


@seeded
@given(st.lists(st.lists(cells, max_size=4), max_size=6), st.sampled_from(",;\t| "), st.booleans())
def test_any_lines(rows, delimiter, with_header):
    lines = [["x", "y"]] * with_header + rows
    assert_sound_or_refused("\n".join(map(delimiter.join, lines)), missing="impute")


@seeded
@given(st.lists(st.tuples(cells, cells, st.sampled_from(["0", "1", ""])), max_size=8), options)
def test_any_cells(rows, chosen):
    content = io.StringIO()
    csv.writer(content).writerows([("x", "z", "y"), *rows])
    assert_sound_or_refused(content.getvalue(), **chosen)


values = cells | st.none() | st.booleans() | st.floats() | st.integers() | st.just([1])


@seeded
@given(st.lists(st.dictionaries(st.sampled_from(["x", "y", "z", "", " y"]), values)), options)
def test_any_json_lines(records, chosen):
    assert_sound_or_refused("\n".join(map(json.dumps, records)), **chosen)


@seeded
@given(
    st.sampled_from(
        ["title", "padded quotes", "gzip", "zip", "xlsx", "xls", "parquet", "json array"]
    ),
    st.floats(0, 1),
    st.integers(0, 4),
    st.binary(max_size=4),
)
def test_damaged_files(name, where, removed, inserted):
    content = SAME[name].encode() if isinstance(SAME[name], str) else SAME[name]
    at = int(where * len(content))
    assert_sound_or_refused(content[:at] + inserted + content[at + removed :])


@seeded
@given(
    st.lists(st.floats(-1e100, 1e100), min_size=2, max_size=6),
    st.sampled_from([("", "."), (",", "."), (".", ","), (" ", ","), ("", ",")]),
    st.booleans(),
)
def test_numbers_come_back_exactly_or_the_mark_is_asked_for(numbers, marks, says_which):
    numbers = [*numbers, 7.0, 8.0]
    written = [f"{x:,}".translate({ord(","): marks[0], ord("."): marks[1]}) for x in numbers]
    written = [text.removesuffix(marks[1] + "0") for text in written]
    content = "x;y\n" + "".join(f"{text};{i % 2}\n" for i, text in enumerate(written))
    try:
        table = read(content, decimal=marks[1] if says_which else None)
    except ServiceError as error:
        assert (error.problem.code, says_which) == ("ambiguous_decimal", False)
    else:
        assert table.features[:, 0].tolist() == numbers
