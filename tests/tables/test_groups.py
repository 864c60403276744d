"""`group_columns`: how they are read, stored and bound, and which requests they admit."""

import io
import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from pydantic import TypeAdapter
from scipy import sparse

from breakdown.api_schemas.contamination import SuspectRows
from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.problems import ServiceError
from breakdown.api_schemas.witnesses import BadRows, Replacement
from breakdown.data.identity import Provenance, dataset_id
from breakdown.data.suspects import allowed_count, suspect_counts, trusted_rows, with_groups_listed
from breakdown.data.table import part_of
from breakdown.data.weights import as_copies
from breakdown.estimators.inputs import as_npz
from breakdown.results.admission import Described, admitted
from tests.tables.reading import held_out, read, refused, upload, warnings

VENDORS = ["north", "south", "north", "east", "south", "north"]
BESIDE = {"group_columns": ["vendor"], "exclude": ["vendor"]}


def lines(vendors=VENDORS, counts=None):
    rows = [f"{i * i % 7},{v},{i % 2}" for i, v in enumerate(vendors)]
    if counts:
        return "\n".join(["x,vendor,y,n", *map("{},{}".format, rows, counts)])
    return "\n".join(["x,vendor,y", *rows])


def of_rows(table, column="vendor"):
    _, names, codes = table.groups_of(column)
    return [names[code] for code in codes]


@pytest.mark.parametrize(
    ("options", "features"),
    [
        ({}, ["x", "vendor=north", "vendor=south"]),
        ({"exclude": ["vendor"]}, ["x"]),
        ({"include": ["x"]}, ["x"]),
    ],
)
def test_a_group_column_is_a_feature_unless_left_out(options, features):
    table = read(lines(), group_columns=["Vendor"], **options)
    assert table.dataset.feature_names == features
    assert of_rows(table) == VENDORS and table.dataset.group_counts == {"vendor": 3}


def test_spellings_merge_as_those_of_a_category():
    table = read(lines(["North", "north", "north", "1", "1.0", "01"]), **BESIDE)
    assert of_rows(table) == ["north", "north", "north", "1", "1", "01"]
    assert "merged_spellings" in warnings(table)
    alleles = lines(["a", "A", "a", "b", "b", "A"])
    assert refused(alleles, **BESIDE).code == "ambiguous_spelling"
    assert read(alleles, **BESIDE, categorical=["vendor"]).dataset.group_counts == {"vendor": 3}


@pytest.mark.parametrize("exclude", [[], ["vendor"]])
def test_a_missing_group_follows_the_option(exclude):
    content = lines(["a", "", "a", "b", "NA", "b"])
    options = {"group_columns": ["vendor"], "exclude": exclude}
    problem = refused(content, **options)
    assert problem.code == "missing_values" and problem.detail.count("lacks 2 values") == 1
    dropped = read(content, **options, missing="drop")
    assert of_rows(dropped) == ["a", "a", "b", "b"]
    assert warnings(dropped)["rows_dropped"].message.count("2 in 'vendor'") == 1
    filled = read(content, **options, missing="impute")
    assert of_rows(filled) == ["a", "(missing)", "a", "b", "(missing)", "b"]
    assert "`only` trusts them" in warnings(filled)["missing_group"].message
    unknown = SuspectRows(only={"column": "vendor", "values": [None]})
    assert np.flatnonzero(~trusted_rows(unknown, filled)).tolist() == [1, 4]


def test_every_format_gives_the_same_groups():
    frame = pl.DataFrame({"x": [1.5, 2, 4, 3], "site": [7.0, 7, 12, 3], "y": [0, 1, 0, 1]})
    frame.write_parquet(parquet := io.BytesIO())
    beside = as_npz(sparse.csr_array(np.eye(4)), [frame["site"], frame["y"]])
    for content in (frame.write_csv(), frame.write_ndjson(), parquet.getvalue(), beside.read()):
        assert of_rows(read(content, group_columns=["site"]), "site") == ["7", "7", "12", "3"]


def test_groups_follow_counts_folding_and_parts():
    table = read(lines(counts=[2, 1, 1, 0, 3, 1]), **BESIDE, count_column="n")
    assert of_rows(table) == ["north"] * 2 + ["south", "north"] + ["south"] * 3 + ["north"]
    assert table.dataset.group_counts == {"vendor": 2}
    part = part_of(table, np.array([7, 0]))
    assert of_rows(part) == ["north"] * 2 and part.dataset.group_counts == {"vendor": 1}
    counts = [20_000, 1, 2, 3, 1, 1]
    folded = read(lines(counts=counts), **BESIDE, count_column="n")
    assert folded.dataset.folded and of_rows(folded) == VENDORS
    assert of_rows(as_copies(folded)) == np.repeat(VENDORS, counts).tolist()
    asked = SuspectRows(only={"column": "vendor", "values": ["NORTH"]}, by="vendor")
    assert suspect_counts(asked, folded) == {"n_groups": 3, "n_suspect_rows": 20_003}


def test_a_test_table_inherits_the_group_columns_that_it_has():
    training = read(lines(), **BESIDE)
    assert of_rows(held_out(training, lines(["west", "north"]))) == ["west", "north"]
    own = held_out(training, "x,y,sex\n1,0,f\n2,1,m", group_columns=["sex"])
    assert own.dataset.group_counts == {"sex": 2}
    with pytest.raises(ServiceError, match=r"'vendr' \(is it 'vendor'\?\)"):
        held_out(training, lines(), group_columns=["vendr"])


def test_the_id_binds_the_groups():
    tables = [read(lines(), exclude=["vendor"]), read(lines(), **BESIDE)]
    tables.append(read(lines(VENDORS[::-1]), **BESIDE))
    tables.append(read(lines().replace("east", "far"), **BESIDE))
    assert len({dataset_id(table, table.encoding) for table in tables}) == 4


def test_the_service_stores_them_and_refuses_at_submission(http):
    dataset = upload(http, lines(), **BESIDE).json()
    known = Provenance.model_validate_json(
        http.get(f"/v1/datasets/{dataset['id']}/provenance").content
    )
    table = known.added_to(replace(read(lines(), **BESIDE), groups=()))
    assert of_rows(table) == VENDORS and dataset_id(table, known.encoding) == dataset["id"]
    only = {"column": "vendor", "values": ["east"]}
    answer = http.post("/v1/jobs", json=guarantee(dataset["id"], only=only, from_class=0))
    assert (answer.status_code, answer.json()["code"]) == (422, "no_suspect_rows")


def guarantee(dataset="any", rows=1, **threat):
    threat = {"type": "label_flip", **threat}
    body = {"kind": "guarantee", "dataset_id": dataset, "model": {"loss": "logistic", "C": 1}}
    return body | {"rows": rows, "contamination": threat}


def admit(body, vendors=VENDORS):
    request = TypeAdapter(JobRequest).validate_json(json.dumps(body))
    return admitted(request, Described.of(read(lines(vendors), **BESIDE)), None)[0]


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({"by": "vendors"}, "unknown_column", "(is it 'vendor'?)"),
        ({"only": {"column": "x", "values": [1]}}, "unknown_column", "`group_columns`"),
        ({"only": {"column": "vendor", "values": ["east", "sout"]}}, "unknown_group", "'south'?"),
        ({"from_class": "yes"}, "unknown_class", "'0', '1'"),
        ({"by": "vendor", "rows": 4}, "too_many_rows", "only 3 groups"),
    ],
)
def test_a_request_that_does_not_fit_is_refused(fields, code, words):
    with pytest.raises(ServiceError) as raised:
        admit(guarantee(**fields))
    assert raised.value.problem.code == code and words in raised.value.problem.detail


def test_one_group_is_refused_and_more_bad_rows_than_suspects_are_not():
    with pytest.raises(ServiceError, match="one group"):
        admit(guarantee(by="vendor"), ["a"] * 6)
    assert admit(guarantee(rows=5, only={"column": "vendor", "values": ["east"]})).rows == 5


def test_bad_rows_must_be_whole_groups_of_suspects():
    table = read(lines(counts=[2, 1, 1, 1, 1, 1]), **BESIDE, count_column="n")
    asked = SuspectRows(by="vendor", from_class=0.0)

    def flipped(rows, counts):
        change = Replacement(row_indices=rows, counts=counts, features=None, label="1")
        return with_groups_listed(asked, table, BadRows(replacements=[change]))

    whole = flipped([0, 2, 4], [2, 1, 1])
    assert whole.groups == ["north", "south"] and allowed_count(asked, table, whole) == 2
    unlisted = whole.model_copy(update={"groups": None})
    assert allowed_count(SuspectRows(from_class=0), table, unlisted) == 4
    for bad, cause in [
        (flipped([0], [2]), "part of the group 'north'"),
        (flipped([0, 2], [1, 1]), "part of the group 'north'"),
        (flipped([1, 4], [1, 1]), "row 1, which is trusted"),
        (unlisted, "other `groups`"),
    ]:
        with pytest.raises(ValueError, match=cause):
            allowed_count(asked, table, bad)


def test_spellings_merge_among_many_groups_too():
    many = [f"customer {i}" for i in range(3000)]
    slips = ["Zeta  north", "ZETA north", "ZETA north", "Straße", "STRASSE", "STRASSE"]
    table = read(lines([*many, *slips]), **BESIDE)
    assert of_rows(table) == [*many, *["ZETA north"] * 3, *["STRASSE"] * 3]
    assert refused(lines([*many, "zeta", "zeta."]), **BESIDE).code == "ambiguous_spelling"
