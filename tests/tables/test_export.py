import csv
import io
from collections import Counter

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from breakdown.api_schemas.kinds.breakdown import Replacement
from breakdown.api_schemas.kinds.guarantee import Scores
from breakdown.api_schemas.problems import ServiceError
from breakdown.api_schemas.witnesses import BadRows, Insertion
from breakdown.data.bad_tables import BadTable, CleanRows
from breakdown.data.export import csv_chunks, read_export, scores_chunks
from breakdown.data.table import table_from_arrays
from tests.tables.reading import column, read, upload


def saved(folder, table, *replacements, **options):
    path = folder / "table.csv"
    path.write_bytes(b"".join(csv_chunks(table, BadRows(replacements=replacements), **options)))
    return path


def test_numbers_come_back_bit_for_bit_across_chunks(tmp_path):
    rng = np.random.default_rng(0)
    features = rng.standard_normal((6000, 100)) * 10.0 ** rng.integers(-90, 90, (6000, 100))
    table = table_from_arrays(features, rng.choice([-1.0, 1.0], 6000))
    point = Replacement(row_indices=[1, 5999], features=[0.1] * 100, label="1")
    assert len(list(csv_chunks(table))) > 2
    path = saved(tmp_path, table, point)
    expected, signs = features.copy(), table.signs()
    expected[[1, 5999]], signs[[1, 5999]] = 0.1, 1
    export = read_export(path, table.dataset)
    np.testing.assert_array_equal(export.features, expected)
    np.testing.assert_array_equal(export.signs, signs)
    whole = np.loadtxt(path, delimiter=",", skiprows=1)
    np.testing.assert_array_equal(whole, np.column_stack([expected, signs]))


def test_replacements_name_rows_as_they_were_uploaded(tmp_path):
    table = read(column("", 2, 3, 4), missing="drop")
    flip = Replacement(row_indices=[2], features=None, label="1")
    export = read_export(saved(tmp_path, table, flip, row_index=True), table.dataset)
    assert (export.row_indices.tolist(), export.signs.tolist()) == ([1, 2, 3], [1, 1, 1])
    assert read_export(saved(tmp_path, table), table.dataset).row_indices is None


def test_dropped_rows_are_left_out_and_inserted_ones_come_last():
    table = read(column("", 2, 3, 4), missing="drop")
    inserted = [Insertion(features=[0.1, -5], label="1", count=2)]
    bad_rows = BadRows(replacements=[], dropped_row_indices=[2], inserted=inserted)
    lines = b"".join(csv_chunks(table, bad_rows, row_index=True)).decode().split()
    assert lines == ["row_index,x,k,y", "1,2.0,1.0,1", "3,4.0,0.0,1", *[",0.1,-5.0,1"] * 2]


def test_scores_keep_ids_as_text_and_leave_unproved_limits_empty():
    scores = Scores(
        row_indices=[0, 7],
        row_ids=["=1+1", "a,b"],
        id_column="score",
        positive=[True, False],
        scores=[0.1, -2],
        proved_low=[0.05, None],
        proved_high=[0.3, None],
        status=["proved", "unknown"],
    )
    assert [*csv.reader(io.StringIO(b"".join(scores_chunks(scores)).decode()))] == [
        ["row_index", "id_score", "score", "proved_low", "proved_high", "status"],
        ["0", "'=1+1", "0.1", "0.05", "0.3", "proved"],
        ["7", "a,b", "-2.0", "", "", "unknown"],
    ]


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    names = ["=1+1", "@a", 'say "hi", twice', "a;=2", "row_index"]
    table = table_from_arrays(np.eye(5), ["-x", "+1", "-x", "+1", "-x"], feature_names=names)
    path = saved(tmp_path, table)
    header, *rows = csv.reader(io.StringIO(path.read_text()))
    assert header == ["'=1+1", "'@a", 'say "hi", twice', "a;'=2", "row_index", "y"]
    assert [row[-1] for row in rows[:2]] == ["'-x", "+1"]
    np.testing.assert_array_equal(read_export(path, table.dataset).signs, table.signs())


@pytest.mark.parametrize(
    ("old", "new"),
    [("x1", "x9"), ("2.0,b\n", ""), ("2.0", "two"), ("2.0", "nan"), ("2.0", ""), (",b", ",c")],
)
def test_an_altered_file_is_refused(tmp_path, old, new):
    table = table_from_arrays([[1], [2]], ["a", "b"])
    path = saved(tmp_path, table)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ServiceError, match="not a table of this dataset"):
        read_export(path, table.dataset)


def test_scikit_learn_breaks_on_the_downloaded_witness(client, http):
    rng = np.random.default_rng(0)
    rows = [f"{x + i % 2 * 2},{z},{i % 2}" for i, (x, z) in enumerate(rng.normal(size=(60, 2)))]
    dataset = upload(http, "\n".join(["a,b,y", ",1,0", *rows]), missing="drop").json()
    model = {"loss": "logistic", "C": 1, "standardize": False}
    request = {"dataset_id": dataset["id"], "model": model, "effort": "quick"}
    job = client.run({"kind": "breakdown", "contamination": {"type": "bounded"}, **request})

    def download(route):
        answer = http.get(route)
        assert answer.headers["content-type"] == "text/csv; charset=utf-8"
        table = np.loadtxt(io.StringIO(answer.text), delimiter=",", skiprows=1)
        return table, LogisticRegression(C=1, tol=1e-10).fit(table[:, :-1], table[:, -1]).coef_[0]

    clean, direction = download(f"/v1/datasets/{dataset['id']}/table.csv")
    witness, turned = download(f"/v1/jobs/{job.id}/witness.csv")
    assert (clean != witness).any(axis=1).sum() == job.result.rows_upper
    assert direction @ turned <= 0

    wrong_kind = http.post(f"/v1/jobs/{job.id}/predictions", json={"columns": ["a"], "rows": [[1]]})
    assert wrong_kind.json()["code"] == "not_a_fit"
    fit = client.run({"kind": "fit", **request})
    assert http.get(f"/v1/jobs/{fit.id}/witness.csv").json()["code"] == "witness_not_found"


@pytest.mark.parametrize("scale", [1, 5000], ids=["listed", "folded"])
@pytest.mark.parametrize("seed", range(10))
def test_a_bad_table_has_the_copies_that_counting_them_by_hand_gives(seed, scale):
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 4, 12) * scale
    rows = "".join(f"{x},{x % 2},{count}\n" for x, count in enumerate(counts))
    table = read("x,y,n\n" + rows, count_column="n")
    assert table.dataset.folded == (scale > 1)
    due = Counter({(x, x % 2): count for x, count in enumerate(counts)})

    def some_copies():
        left = [x for x in range(12) if due[x, x % 2]]
        named = sorted(rng.choice(left, 3, replace=False).tolist())
        taken = [scale * int(rng.integers(due[x, x % 2] // scale) + 1) for x in named]
        due.subtract({(x, x % 2): count for x, count in zip(named, taken, strict=True)})
        return named, taken

    (moved, n_moved), (dropped, n_dropped), (again, n_again) = (some_copies() for _ in range(3))
    bad_rows = BadRows(
        replacements=[
            Replacement(row_indices=moved, counts=n_moved, features=[50], label="1"),
            Replacement(row_indices=again, counts=n_again, features=[60], label="0"),
        ],
        dropped_row_indices=dropped,
        dropped_counts=n_dropped,
        inserted=[Insertion(features=[70], label="0", count=4)],
    )
    due.update({(50, 1): sum(n_moved), (60, 0): sum(n_again), (70, 0): 4})
    for clean, features in (
        (CleanRows.as_stored(table), table.features),
        (CleanRows.of(table), table.features[table.first_copies()]),
    ):
        bad, found = BadTable.of(clean, bad_rows), Counter()
        for (x,), label, weight in zip(
            bad.features(features), bad.labels, bad.weights, strict=True
        ):
            found[x, label] += weight
        assert found == due
