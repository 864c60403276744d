"""A table with large counts, from its upload to `breakdown verify`."""

import io

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from breakdown.api_schemas.witnesses import BadRows, Replacement
from breakdown.data.export import csv_chunks, read_export
from breakdown.service.cli import main
from tests.tables.reading import read


def counted(n_classes, heavy):
    rng, counts = np.random.default_rng(0), [0.5, *(heavy * (1 + at % 4) for at in range(1, 18))]
    labels = np.arange(18) % n_classes
    lines = (f"{rng.normal() + y:.2f},{y},{n}" for y, n in zip(labels, counts, strict=True))
    return "\n".join(["x,y,n", *lines])


def test_each_row_is_held_once():
    table = read(counted(2, 10**9), count_column="n")
    assert table.dataset.folded and table.features.shape == (18, 1)
    assert table.dataset.n_rows == table.copy_counts().sum() == 42 * 10**9 + 1
    assert table.row_weights().sum() == table.dataset.total_weight and table.heaviest_copy == 1


@pytest.mark.parametrize(
    ("n_classes", "heavy", "asked"),
    [
        (2, 10**6, {"contamination": {"type": "bounded"}}),
        (2, 10**6, {"contamination": {"type": "insert"}}),
        (2, 10**6, {"kind": "guarantee", "fraction": 0.05, "contamination": {"type": "drop"}}),
        (3, 10**6, {"contamination": {"type": "label_flip"}}),
        (3, 10**6, {"kind": "guarantee", "fraction": 0.05, "contamination": {"type": "insert"}}),
        (
            2,
            250,
            {"model": {"loss": "logistic", "regularization_grid": [0.1], "standardize": False}},
        ),
    ],
)
def test_the_evidence_is_small_and_verifies(
    client, service_url, tmp_path, capsys, n_classes, heavy, asked
):
    (path := tmp_path / "counts.csv").write_text(counted(n_classes, heavy))
    dataset, folder = client.upload(path, label="y", count_column="n"), tmp_path / "evidence"
    model = {"loss": "logistic", "regularization": 0.01, "standardize": "fixed"}
    request = {"kind": "breakdown", "dataset_id": dataset.id, "model": model, "effort": "quick"}
    job = client.run(request | asked)
    source = ["--url", service_url, "--save", str(folder), "--table", str(path)]
    assert main(["verify", job.id, *source]) == 0, capsys.readouterr().out
    assert dataset.folded and job.result.n_rows == dataset.n_rows
    assert sum(file.stat().st_size for file in folder.iterdir()) < 300_000
    assert client.download(job.id, "report")

    witness, lines = job.result.witness, pl.read_csv(folder / "witness.csv")
    more = sum(point.count for point in witness.inserted) - witness.n_dropped
    assert lines["n"].sum() == pytest.approx(dataset.total_weight + more, abs=1)
    named = pl.read_csv(io.BytesIO(client.download(job.id, "rows.csv")))
    assert len(named) < 100 and "count" in named.columns
    lines.with_columns(pl.col("n") + 1).write_csv(folder / "witness.csv")
    assert main(["verify", str(folder)]) == 1 and "witness.csv" in capsys.readouterr().out


def test_a_sparse_witness_moves_only_the_copies_that_it_names(tmp_path):
    rows, content = sparse.random_array((6, 300), density=0.05, rng=0).tocsr(), io.BytesIO()
    parts = {name: getattr(rows, name) for name in ("data", "indices", "indptr", "shape")}
    np.savez(content, y=np.arange(6) % 2, n=np.full(6, 10**5), **parts)
    table, point = read(content.getvalue(), count_column="n"), np.eye(300)[7]
    moved = Replacement(row_indices=[2], counts=[40], features=point.tolist(), label="1")
    bad_rows = BadRows(replacements=[moved], dropped_row_indices=[0], dropped_counts=[10**5])
    (path := tmp_path / "witness.csv").write_bytes(b"".join(csv_chunks(table, bad_rows)))
    found = read_export(path, table.dataset, table.dataset.n_rows - 10**5)
    assert np.array_equal(found.features.toarray(), np.vstack([rows.toarray()[1:], point]))
    assert found.weights.tolist() == [1e5, 1e5 - 40, 1e5, 1e5, 1e5, 40]
