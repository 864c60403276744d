"""`rows.csv`: the rows that a result names, as the user knows them."""

import csv
import io

import numpy as np
import pytest

from breakdown.api_schemas.kinds.guarantee import GuaranteeResult
from breakdown.api_schemas.witnesses import Insertion, Replacement, Witness
from breakdown.data.listed_rows import rows_csv, rows_named
from tests.tables.reading import read, upload

MODEL = {"loss": "logistic", "regularization": 0.05}


@pytest.fixture(scope="module")
def lines():
    """The first row is dropped, and the second takes two lines."""
    rng = np.random.default_rng(0)
    rows = [
        f"=r{at},{x + at % 2 * 2:.3f},{'ab'[at % 3 > 0]},{['no', 'yes'][at % 2]},note"
        for at, x in enumerate(rng.normal(size=30))
    ]
    rows[0], rows[1] = "=r0,,a,no,note", rows[1].replace("note", '"two\nlines"')
    return ["name,x,kind,y,note", *rows]


def uploaded(http, lines, before=""):
    options = {"missing": "drop", "id_column": "name", "exclude": "note"}
    return upload(http, before + "\n".join(lines), **options).json()["id"]


def listed(http, job, **query):
    answer = http.get(f"/v1/jobs/{job.id}/rows.csv", params=query)
    assert answer.headers["content-type"] == "text/csv; charset=utf-8", answer.text
    return [*csv.DictReader(io.StringIO(answer.text))]


def test_a_witness_is_listed_by_id_and_by_line_of_the_upload_before_its_job(client, http, lines):
    request = {"dataset_id": uploaded(http, lines), "model": MODEL, "effort": "quick"}
    request |= {"kind": "breakdown", "contamination": {"type": "label_flip"}}
    jobs = []
    for before in ("", "\n\n\n", "\n"):
        assert uploaded(http, lines, before) == request["dataset_id"]
        jobs.append((before, client.run(request)))
        uploaded(http, lines, before)
    for before, job in jobs:
        named = sorted(row for one in job.result.witness.replacements for row in one.row_indices)
        rows, file = listed(http, job), (before + "\n".join(lines)).split("\n")
        assert [*rows[0]] == ["row_index", "name", "line", "change", "old_label", "new_label"]
        assert [int(row["row_index"]) for row in rows] == named
        for row in rows:
            name, _, _, label, _ = file[int(row["line"]) - 1].split(",")
            assert (row["name"], row["old_label"]) == (f"'{name}", label)
            assert row["change"] == "flipped" and {label, row["new_label"]} == {"no", "yes"}


def test_other_kinds_list_their_rows_or_say_that_they_have_none(client, http, lines):
    request = {"dataset_id": uploaded(http, lines), "effort": "quick"}

    def indices(job, **query):
        return [int(row["row_index"]) for row in listed(http, job, **query)]

    ranking = client.run({"kind": "influence", "model": MODEL, **request})
    assert indices(ranking) == [row.row_index for row in ranking.result.rows]
    assert indices(ranking) != sorted(indices(ranking))
    overlap = client.run({"kind": "overlap", **request})
    assert indices(overlap) == overlap.result.n_overlap.row_indices != []
    assert indices(overlap, of="n_complete") == overlap.result.n_complete.row_indices
    line = {"response": "x", "intercept": 1, "coefficients": [0]}
    depth = client.run({"kind": "depth", **line, **request})
    assert indices(depth) == depth.result.row_indices != []

    fit = client.run({"kind": "fit", "model": MODEL, **request})
    for route in (f"{fit.id}/rows.csv", f"{overlap.id}/rows.csv?of=witness"):
        assert http.get(f"/v1/jobs/{route}").json()["code"] == "rows_not_found"


def test_new_points_are_in_the_users_own_columns():
    table = read("line,change,y\n1,a,no\n2,=b,yes\n3,c,no\n", categorical=["change"])
    assert table.dataset.feature_names == ["line", "change=a", "change=c"]
    witness = Witness.model_construct(
        replacements=[
            Replacement(row_indices=[2], features=[-7.5, 0, 0], label="yes"),
            Replacement(row_indices=[0], features=None, label="yes"),
        ],
        inserted=[Insertion(features=[4, 0, 1], label="no", count=2)],
    )
    rows = rows_named(GuaranteeResult.model_construct(witness=witness))
    assert b"".join(rows_csv(rows, table, table.lines)).decode().split() == [
        "row_index,line,change,old_label,new_label,new_line,new_change",
        "0,2,flipped,no,yes,,",
        "2,4,replaced,no,yes,-7.5,'=b",
        *[",,inserted,,no,4.0,c"] * 2,
    ]
