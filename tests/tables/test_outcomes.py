"""A label that is a number, and a regression's offsets, exposures and trials."""

import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

from breakdown.api_schemas.problems import ServiceError
from breakdown.api_schemas.witnesses import BadRows, Replacement
from breakdown.data.bad_tables import BadTable, CleanRows
from breakdown.data.export import csv_chunks, read_export
from breakdown.data.identity import Provenance, dataset_id
from breakdown.data.listed_rows import _changed, rows_csv
from breakdown.data.quantities import regression_table
from breakdown.model.kernels import Kernel
from breakdown.model.predictor import Predictor
from breakdown.service.tables.limits import TableLimits
from breakdown.service.tables.work import Scorer
from breakdown.workers.datasets import Datasets
from breakdown.workers.store.folder import FolderStore
from tests.tables.reading import held_out, read, refused, warnings

VISITS = """who,x,clinic,year,days,shift,n,y
ann,1.5,north,2001,10,0.25,2,3
bo,2.5,=south,2002,20,-1,1,0
cy,0.5,north,2002,5,0,3,7.5
di,4,"east, far",2001,8,2,1,1
"""
NUMBER = {"outcome": "number"}
EVERYTHING = NUMBER | {
    "id_column": "who",
    "offset_column": "shift",
    "exposure_column": "days",
    "count_column": "n",
    "group_columns": ["clinic", "year"],
    "exclude": ["clinic"],
}


def small(*rows):
    return "\n".join(["x,t,y", *rows])


def test_each_column_goes_to_its_place_and_counted_rows_are_repeated():
    table = read(VISITS, **EVERYTHING)
    assert (table.dataset.classes, table.dataset.feature_names) == ([], ["x", "year"])
    assert table.outcomes.tolist() == [3, 3, 0, 7.5, 7.5, 7.5, 1]
    assert table.offsets.tolist() == [0.25, 0.25, -1, 0, 0, 0, 2]
    assert table.exposures.tolist() == [10, 10, 20, 5, 5, 5, 8]


def test_arrays_with_counts_are_repeated_however_many():
    counts = np.array([20_000.0, 0, 3])
    table = regression_table(
        [[1], [2], [4]], [5, np.nan, 7], offsets=[1, 2, 3], weights=counts, are_counts=True
    )
    assert not table.dataset.folded
    assert table.outcomes.tolist() == [5] * 20_000 + [7] * 3
    assert table.offsets.tolist() == [1] * 20_000 + [3] * 3


def test_the_outcome_is_read_as_a_feature_is_but_never_imputed():
    content = "x;y\n1;1.200,5 €\n;3,25 €\n2;n/a\n5;7 €\n"
    assert refused(content, **NUMBER).code == "missing_label"
    table = read(content, missing="impute", **NUMBER)
    assert table.outcomes.tolist() == [1200.5, 3.25, 7]
    assert table.features.ravel().tolist() == [1, 3, 5]
    assert "1 in the outcome 'y'" in warnings(table)["rows_dropped"].message


@pytest.mark.parametrize(
    ("rows", "options", "code", "words"),
    [
        (["1,2,3", "2,3,many"], NUMBER, "text_in_outcome", "'many' at line 3"),
        (["1,2,3", "2,3,3"], NUMBER, "constant_outcome", "is 3 in every row"),
        (["1,2,1", "2,4,2"], {"trials_column": "t"}, "constant_outcome", "share"),
        (["1,2,3", "2,0,1"], NUMBER | {"exposure_column": "t"}, "invalid_exposure", "line 3"),
        (["1,2,1", "2,4,5"], {"trials_column": "t"}, "invalid_successes", "'5' at line 3"),
        (["1,2,1", "2,0,0"], {"trials_column": "t"}, "invalid_trials", "line 3"),
        (["1,2,1", "2,,0"], NUMBER | {"offset_column": "t"}, "missing_values", "offset"),
        (["1,2,1", "2,3,0"], NUMBER | {"positive": "1"}, "conflicting_options", "`positive`"),
        (["1,2,1", "2,3,0"], {"exposure_column": "t"}, "conflicting_options", "`outcome`"),
        (["1,2,1", "2,3,0"], NUMBER | {"offset_column": "y"}, "conflicting_options", "`label`"),
        (["1,2,1", "2,3,0", "0,1,2"], {"offset_column": "t"}, "conflicting_options", "two classes"),
        (["1,2,", "2,3,"], NUMBER | {"missing": "drop"}, "empty_table", "none is left"),
        (["1,1e9,1", "2,3,0"], NUMBER | {"count_column": "t"}, "weights_too_large", "counts"),
        (
            ["1,2,1", "2,3,0"],
            NUMBER | {"group_columns": ["t"], "exclude": ["x", "t"]},
            "no_features",
            "Fixed effects alone",
        ),
    ],
)
def test_a_fault_is_named_with_its_row(rows, options, code, words):
    problem = refused(small(*rows), **options)
    assert (problem.code, words in problem.detail) == (code, True), problem.detail


def test_a_row_that_is_left_out_may_have_no_exposure():
    content = small("1,2,3", ",0,1", "3,1,3")
    table = read(content, exposure_column="t", missing="drop", **NUMBER)
    assert table.exposures.tolist() == [2, 1]


def test_true_and_false_are_numbers_too():
    table = read(small("1,2,True", "2,3,FALSE", "3,1,"), missing="drop", **NUMBER)
    assert table.outcomes.tolist() == [1, 0]


def test_two_classes_may_have_an_offset():
    table = read(small("1,2,no", "2,3,yes"), offset_column="t")
    assert table.outcomes is None and table.dataset.is_for_regression
    assert (table.labels().tolist(), table.offsets.tolist()) == ([0, 1], [2, 3])


def test_a_label_of_many_numbers_is_told_about_the_option():
    content = small(*(f"{at % 7},{at % 5},{at / 8}" for at in range(40)))
    assert "`outcome` to `number`" in warnings(read(content))["label_may_be_a_number"].message
    narrow = TableLimits(max_category_levels=30)
    assert "`outcome` to `number`" in refused(content, limits=narrow).detail
    assert not warnings(read(content, **NUMBER))


@pytest.mark.parametrize("excluded", [[], ["firm"]])
def test_thousands_of_groups_are_never_expanded(excluded):
    lines = (f"{at % 7},firm {at // 2},{at % 11}" for at in range(6000))
    content = "\n".join(["x,firm,y", *lines])
    table = read(content, group_columns=["firm"], exclude=excluded, **NUMBER)
    assert (table.dataset.feature_names, table.dataset.group_counts) == (["x"], {"firm": 3000})
    assert [*warnings(table)] == ([] if excluded else ["groups_not_expanded"])


def test_a_stata_file_is_read_as_pandas_reads_it():
    frame = pd.DataFrame(
        {
            "x": np.float32([0.1, 0.7, 1.3, 2.9, 3.3, 0.2]),
            "y": np.int8([1, 2, 77, 3, 1, 2]),
            "shift": np.float32([0.3, 0.1, 0.2, 0.7, 0.9, 1.1]),
            "state": np.int8([1, 2, 1, 2, 78, 1]),
            "day": pd.to_datetime(["2020-01-01", "2020-02-01"] * 3),
        }
    )
    labels = {"y": {1: "poor", 2: "fair", 3: "good"}, "state": {1: "Ohio", 2: "Utah"}}
    file = io.BytesIO()
    frame.to_stata(file, write_index=False, value_labels=labels, convert_dates={"day": "td"})
    content = file.getvalue()
    # pandas writes no extended missing values. In a byte, 102 is .a and 127 is .z.
    for at, old, new in ((2, b"M", b"f"), (4, b"\1" + frame["shift"][4].tobytes() + b"N", None)):
        before = frame["x"][at].tobytes()
        content = content.replace(before + old, before + (new or old[:-1] + b"\x7f"))
    theirs = pd.read_stata(io.BytesIO(content), convert_categoricals=False).dropna()
    options = {"group_columns": ["state", "day"], "offset_column": "shift", "missing": "drop"}
    table = read(content, **options, **NUMBER)
    assert table.row_indices.tolist() == theirs.index.tolist() == [0, 1, 3, 5]
    assert table.features[:, 0].tolist() == theirs["x"].astype(float).tolist()
    assert table.offsets.tolist() == theirs["shift"].astype(float).tolist()
    assert table.outcomes.tolist() == theirs["y"].tolist()
    assert [each.names for each in table.groups] == [["Ohio", "Utah"], ["2020-01-01", "2020-02-01"]]
    assert "'poor'" in warnings(table)["labelled_outcome"].message


def test_parquet_singles_keep_their_exact_values():
    values, file = np.float32([0.1, 0.7, -9.9, 1.3]), io.BytesIO()
    pl.DataFrame({"x": values[::-1], "y": values}).write_parquet(file)
    table = read(file.getvalue(), missing="drop", missing_values=["-9.9"], **NUMBER)
    assert table.outcomes.tolist() == values[[0, 3]].astype(float).tolist()
    assert table.features.ravel().tolist() == values[[3, 0]].astype(float).tolist()


def test_rows_like_a_regression_s_get_its_columns():
    training = read(VISITS, **EVERYTHING)
    again = held_out(training, VISITS)
    assert again.dataset.quantity_columns == training.dataset.quantity_columns
    np.testing.assert_equal(again.quantities(), training.quantities())
    with pytest.raises(ServiceError, match="'days'"):
        held_out(training, VISITS.replace("days", "weeks"))


def test_the_id_depends_on_every_quantity():
    table = read(VISITS, **EVERYTHING)
    others = [table.with_quantities({name: each + 1}) for name, each in table.quantities().items()]
    assert len({dataset_id(each, each.encoding) for each in (table, *others)}) == 4


WRONG = BadRows(
    replacements=[
        Replacement(row_indices=[2], counts=[1], features=None, label="0.1", outcome=0.1)
    ],
    dropped_row_indices=[0],
    dropped_counts=[2],
)


def test_the_exported_table_gives_the_same_id_back(tmp_path):
    table, path = read(VISITS, **EVERYTHING), tmp_path / "table.csv"
    path.write_bytes(b"".join(csv_chunks(table, row_index=True)))
    rows = read_export(path, table.dataset)
    again = Provenance.of(table).added_to(rows.table(table.dataset))
    assert dataset_id(again, again.encoding) == dataset_id(table, table.encoding)
    assert rows.has_groups_of(table)


def test_a_witness_s_table_has_its_new_outcomes_and_the_groups(tmp_path):
    table, path = read(VISITS, **EVERYTHING), tmp_path / "witness.csv"
    path.write_bytes(b"".join(csv_chunks(table, WRONG)))
    frame = pd.read_csv(path)
    assert [*frame] == ["x", "year", "y", "shift", "days", "clinic", "group_year"]
    assert frame["y"].tolist() == [0, 0.1, 7.5, 7.5, 1]
    assert frame["clinic"].tolist() == ["'=south", "north", "north", "north", "east, far"]
    rows, due = read_export(path, table.dataset, 5), BadTable.of(CleanRows.as_stored(table), WRONG)
    assert rows.is_written_from(table, due)
    assert not rows.is_written_from(replace(table, offsets=table.offsets + 1), due)
    assert not replace(rows, groups=rows.groups[::-1]).is_written_from(table, due)


def test_the_listed_rows_have_ids_both_outcomes_and_groups():
    table = read(VISITS, **EVERYTHING)
    assert b"".join(rows_csv([*_changed(WRONG)], table, table.lines)).decode().splitlines() == [
        "row_index,who,line,change,old_outcome,new_outcome,count,clinic,year",
        "0,ann,2,dropped,3.0,,2,north,2001",
        "2,cy,4,changed,7.5,0.1,1,north,2002",
    ]


def test_the_store_gives_every_quantity_back(tmp_path):
    table, datasets = read(VISITS, **EVERYTHING), Datasets(FolderStore(tmp_path))
    loaded = datasets.load(datasets.save(table).id)
    np.testing.assert_equal(loaded.quantities(), table.quantities())


def test_new_rows_are_scored_with_their_offsets_and_exposures():
    table = read(VISITS, **EVERYTHING | {"exclude": ["clinic", "year"]})
    line = Predictor(np.zeros(1), np.ones(1), Kernel("linear"), -1, np.array([0.5]), np.empty(0))
    scorer = Scorer(table.dataset, table.encoding, line.to_bytes(), TableLimits(), "poisson")

    def scored(*row):
        body = json.dumps({"columns": ["days", "x", "shift"], "rows": [row]})
        return json.loads(scorer.score_json(io.BytesIO(body.encode())))

    assert scored(10, 4, 2)["outcomes"] == pytest.approx([10 * np.exp(3)])
    for row, words in [
        ((0, 4, 2), "above 0"),
        ((1, 4, None), "Fill it in."),
        ((1, 4e3, 0), "over"),
    ]:
        with pytest.raises(ServiceError, match=words):
            scored(*row)
