"""No row of data is taken for a header, and no header for a row."""

import gzip

import numpy as np
import pytest

from benchmarks.rig.tables import DATA
from tests.shared_data import shared_file
from tests.tables.reading import read, refused, upload

RANDOM = np.random.default_rng(0)
NUMBERS = np.c_[RANDOM.integers(1, 6, 30), RANDOM.normal(5, 1, (30, 2)).round(2), np.arange(30) % 2]
NUMBERS[:6, 0] = 1, 2, 1, 2, 1, 4


def lines(rows=NUMBERS, delimiter=","):
    return "".join(delimiter.join(f"{cell:g}" for cell in row) + "\n" for row in rows)


@pytest.mark.parametrize(("above", "delimiter"), [("", ","), ("", " "), ("From 1994\n\n", "\t")])
def test_without_a_header_every_row_is_kept(above, delimiter):
    table = read(above + lines(delimiter=delimiter), label="column_4", header=False)
    assert table.dataset.feature_names == ["column_1", "column_2", "column_3"]
    assert table.features.tolist() == NUMBERS[:, :3].tolist()


@pytest.mark.parametrize("label", ["0", "4", "y", "column_4"])
def test_a_row_of_data_is_refused_as_a_header(label):
    problem = refused(lines(), label=label)
    assert problem.code == "no_header" and "`header` to false" in problem.detail


def test_a_row_of_words_is_refused_too():
    rows = "".join(f"{'abc'[i % 3]}x,{'uv'[i % 2]},{['no', 'yes'][i // 10]}\n" for i in range(20))
    assert refused(rows, label="no").code == "no_header"
    assert read("kind,side,no\n" + rows, label="no").dataset.n_rows == 20


@pytest.mark.parametrize(
    "names", ["0,1,2,3", "2019,2020,2022,2023", "2019,2020,2021,y", "400,402.5,405,407.5"]
)
def test_a_header_of_numbers_is_a_header(names):
    table = read(f"{names}\n{lines()}", label=names.split(",")[-1])
    assert table.features.tolist() == NUMBERS[:, :3].tolist()


def test_pandas_numbers_are_a_header_though_the_label_s_name_is_a_class():
    assert read("0,1,2,3\n" + lines(NUMBERS[:, ::-1]), label="0").dataset.n_rows == 30


@pytest.mark.parametrize("first", [(0, 1, 6, 1), (5.5, 4.5, 3.5, 1)])
def test_a_row_that_only_starts_like_a_count_is_data(first):
    rows = np.r_[[first], NUMBERS] * [1, 1, 1, 0.5]
    assert refused(lines(rows), label="0.5").code == "no_header"


def test_true_takes_the_first_row_whatever_it_holds():
    assert read(lines(), label="0", header=True).features.tolist() == NUMBERS[1:, :3].tolist()


@pytest.mark.parametrize(("quote", "delimiter"), [('"', " "), ("", "\t"), ('"', ",")])
def test_r_s_row_names_have_no_cell_in_the_header(quote, delimiter):
    head = delimiter.join(f"{quote}{name}{quote}" for name in "abcy")
    rows = enumerate(lines(delimiter=delimiter).splitlines(), 1)
    table = read("\n".join([head, *(f"{quote}{i}{quote}{delimiter}{row}" for i, row in rows)]))
    assert table.dataset.feature_names == ["a", "b", "c"]
    assert table.features.tolist() == NUMBERS[:, :3].tolist()


def test_a_header_that_lacks_its_last_name_is_not_shifted():
    assert refused("id,a,b,y\n" + lines(np.c_[1:31, NUMBERS])).code == "ragged_rows"


def test_adult_opens_as_it_is(http):
    shared_file("pima")
    whole = (gzip.decompress((DATA / f"adult.{part}.gz").read_bytes()) for part in ("data", "test"))
    training, test = (b"\n".join(content.split(b"\n")[:400]) for content in whole)
    assert upload(http, training, label="<=50K").json()["code"] == "no_header"
    own = upload(http, training, label="column_15", header=False, missing="impute").json()
    noted = b"|1x3 Cross validator\n" + test
    held = upload(http, noted, label="column_15", like=own["id"], unseen="baseline").json()
    assert own["n_rows"] == held["n_rows"] == 400
    assert held["classes"][1] == {"value": ">50K", "count": test.count(b">50K.")}
