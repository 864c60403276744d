"""Files that other programs wrote give the table that their CSV does."""

import base64
import bz2
import io
import json
import pickle
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import scipy.sparse
import xlsxwriter
from sklearn.datasets import dump_svmlight_file

from breakdown.service.tables.limits import TableLimits
from tests.tables.reading import read, refused, upload, warnings

X = np.array([[0, 0, 0], [1.5, 0, 2], [0, -3, 0.125], [4, 1e-9, 0], [2, 2, 7]])
Y = np.array([0, 1, 0, 1, 1])
FRAME = pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=Y)


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def sparse_npz(**changes):
    matrix = dict(np.load(io.BytesIO(written(lambda f: scipy.sparse.save_npz(f, csr(X))))))
    return written(lambda file: np.savez(file, y=Y, **matrix | changes))


def csr(values):
    return scipy.sparse.csr_array(values)


def arff(*kinds):
    head = [f"@ATTRIBUTE {name} {kind}" for name, kind in zip("abcy", kinds, strict=True)]
    rows = FRAME.to_csv(header=False, index=False)
    return "\r\n".join(["% A note", "@Relation r", *head, "@data", rows])


FILES = {
    "arff": lambda: arff("real", "numeric", "real", "{0,1}"),
    "libsvm": lambda: written(lambda f: dump_svmlight_file(X, Y, f, zero_based=False)),
    "libsvm from 0": lambda: written(lambda f: dump_svmlight_file(X, Y, f, comment="A note")),
    "npz": lambda: written(lambda f: np.savez_compressed(f, X=X.astype(">f8"), y=Y)),
    "npz of columns": lambda: written(lambda f: np.savez(f, **FRAME)),
    "sparse npz": sparse_npz,
    "stata 114": lambda: written(lambda f: FRAME.to_stata(f, write_index=False, version=114)),
    "stata 118": lambda: written(lambda f: FRAME.to_stata(f, write_index=False, version=118)),
}


@pytest.mark.parametrize("name", FILES)
def test_a_format_gives_its_rows_and_a_cut_file_is_refused_or_shorter(name):
    table = read(content := FILES[name]())
    assert (table.features.tolist(), table.class_index.tolist()) == (X.tolist(), Y.tolist())
    assert [entry.value for entry in table.dataset.classes] == ["0", "1"]
    assert refused(content, limits=TableLimits(max_cells=12)).status == 413
    if not name.startswith("libsvm"):
        assert refused(content[: len(content) // 2]).status == 422


def test_spss_gives_its_rows(tmp_path):
    pyreadstat.write_sav(FRAME, tmp_path / "rows.sav")
    assert read((tmp_path / "rows.sav").read_bytes()).features.tolist() == X.tolist()


def test_arff_s_nominal_numbers_are_levels():
    names = read(arff("{0.0,1.5,2.0,4.0}", "real", "real", "{0,1}")).dataset.feature_names
    assert names == ["a=1.5", "a=2", "a=4", "b", "c"]


def test_a_libsvm_test_table_may_lack_features(http):
    own = upload(http, FILES["libsvm"]()).json()
    held = upload(http, b"1 2:5\n0 2:6\n", like=own["id"]).json()
    rows = http.get(f"/v1/datasets/{held['id']}/table.csv").text.split()
    assert [float(cell) for cell in rows[1].split(",")] == [0, 5, 0, 1]


def test_what_would_be_huge_or_unsafe_is_refused():
    assert refused("1 2000000000:1\n0 1:1\n").code == "too_many_columns"
    assert refused(sparse_npz(indices=csr(X).indices + 10**6)).code == "unreadable_file"
    objects = written(lambda f: np.savez(f, X=X, y=Y.astype(object)))
    assert "Pickles are never read" in refused(objects).detail


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (pickle.dumps(FRAME), "pickle"),
        (written(lambda f: np.save(f, X)), "NumPy"),
        (written(pl.DataFrame(X).write_ipc), "Feather"),
        (bz2.compress(b"a,y\n1,0\n"), "bzip2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_binary_format_is_named(content, name):
    detail = refused(content).detail
    assert name in detail and "encoding" not in detail


def test_bytes_of_no_known_format_are_refused_as_no_text():
    problem = refused(np.random.default_rng(0).bytes(500))
    assert problem.code == "undecodable_file" and "is not 'utf-8' text" in problem.detail


def parquet(index=(), **columns):
    frame = pl.DataFrame({"x": X[:, 0], "y": Y}).with_columns(**columns)
    metadata = {"pandas": json.dumps({"index_columns": [*index]})}
    return written(lambda file: frame.write_parquet(file, metadata=metadata))


@pytest.mark.parametrize("name", ["__index_level_0__", "patient"])
def test_a_stored_index_is_no_feature(name):
    content = parquet([name], **{name: pl.Series([7, 3, 9, 1, 4])})
    assert read(content).dataset.feature_names == ["x"]
    (column,) = warnings(read(content))["stored_index"].columns
    assert read(content, id_column=column).row_ids == ["7", "3", "9", "1", "4"]


def test_a_period_or_a_zone_s_offset_is_no_damage():
    months = pl.Series(range(5)).ext.to(pl.Extension("pandas.period", pl.Int64, '{"freq": "M"}'))
    # polars will not write an offset, so one replaces a zone's name of the same length.
    zoned = parquet(p=pl.Series(range(5)).cast(pl.Datetime("us", "Poland")))
    schema = pl.read_parquet_metadata(io.BytesIO(zoned))["ARROW:schema"].encode()
    offset = base64.b64encode(base64.b64decode(schema).replace(b"Poland", b"+05:30"))
    assert offset != schema
    files = {"nested_column": parquet(p=months), "date_column": zoned.replace(schema, offset)}
    for code, content in files.items():
        assert read(content, exclude=["p"]).dataset.feature_names == ["x"]
        assert refused(content).code == code


def test_a_spill_error_is_a_missing_value():
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([["x", "y"], *zip(X[:, 0], Y.tolist(), strict=True)]):
            sheet.write_row(at, 0, row)
        sheet.write_formula(2, 0, "=1/0", None, "#DIV/0!")
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(copy := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"#DIV/0!", b"#SPILL!"))
    assert read(copy.getvalue(), missing="drop").row_indices.tolist() == [0, 2, 3, 4]
