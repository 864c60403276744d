from pathlib import Path

import numpy as np
import pytest
import scipy.io.arff

from tests.tables.reading import held_out, read, refused

HEAD = """% A note
@relation 'a trial'
@attribute 'the dose' integer % in mg
@attribute\tsite\t{north, 'south, far', "it's", Zürich}
@attribute y {0,1}
@data
"""
WEIGHTED = HEAD + "1,north,0,{5}\n2,'south, far',1, {0.25}\n3,north,1\n"


def test_rows_may_be_quoted_spaced_and_commented_each_in_its_own_way():
    rows = "1.5,north,0\n% A note\n\n2, 'south, far' ,'1' % why\n3\t'it\\'s'\t0\n4,\"Zürich\",1,\n"
    table = read(HEAD + rows)
    assert table.dataset.feature_names == [
        "the dose",
        "site=north",
        "site=south, far",
        "site=Zürich",
    ]
    assert table.features.tolist() == [[1.5, 1, 0, 0], [2, 0, 1, 0], [3, 0, 0, 0], [4, 0, 0, 1]]
    assert table.lines.tolist() == [7, 10, 11, 12]


@pytest.mark.parametrize("name", ["iris", "quoted_nominal", "quoted_nominal_spaces"])
def test_scipy_s_own_files_are_read_as_scipy_reads_them(name):
    path = Path(scipy.io.arff.__file__).parent / "tests" / "data" / f"{name}.arff"
    rows, meta = scipy.io.arff.loadarff(path)
    first, *_, label = meta.names()
    table = read(path.read_bytes(), label=label)
    np.testing.assert_array_equal(table.features[:, 0], rows[first])
    classes = [table.dataset.class_values[place] for place in table.class_index]
    assert classes == [value.decode().strip() for value in rows[label]]


@pytest.mark.parametrize(
    ("row", "code"),
    [
        ("2,north,1,30", "ragged_rows"),
        ("2,'north',1,30,{2}", "ragged_rows"),
        ("2,north", "ragged_rows"),
        ("2,north,{2}", "ragged_rows"),
        ("two,north,1", "text_in_numeric_column"),
        ("2,east,1", "unreadable_file"),
        ("2,'north,1", "unreadable_file"),
        ("{0 2, 2 1}", "unreadable_file"),
        ("?,north,1", "missing_values"),
        ("2,north,1,{x}", "text_in_numeric_column"),
        ("2,north,1,{-1}", "invalid_weight"),
    ],
)
def test_a_wrong_row_is_refused_with_its_line(row, code):
    problem = refused(f"{HEAD}1,north,0\n{row}\n")
    assert problem.code == code
    assert "line 8" in problem.detail


def test_texts_and_dates_can_be_left_out():
    head = "@relation r\n@attribute n string\n@attribute d date 'yyyy-MM-dd'\n@attribute x real\n"
    content = head + "@attribute y {a,b}\n@data\n'J. Doe',2024-01-05,1,a\nRoe,'2024-01-06',2,b\n"
    assert refused(content).code == "date_column"
    assert read(content, id_column="n", exclude=["d"]).row_ids == ["J. Doe", "Roe"]


def test_instance_weights_are_the_rows_weights():
    table = read(WEIGHTED)
    assert (table.dataset.n_rows, table.dataset.weight_column) == (3, "instance_weight")
    assert table.dataset.feature_names == ["the dose", "site=south, far"]
    assert table.weights.tolist() == held_out(table, WEIGHTED).weights.tolist() == [5, 0.25, 1]
    assert held_out(table, HEAD + "1,north,0\n").weights is None


def test_the_user_s_own_options_come_before_them():
    assert read(WEIGHTED, exclude=["instance_weight"]).weights is None
    assert read(WEIGHTED, count_column="instance_weight").dataset.n_rows == 7
    own = read(WEIGHTED, weight_column="the dose")
    assert (own.weights.tolist(), own.dataset.feature_names) == ([1, 2, 3], ["site=south, far"])
    assert held_out(own, WEIGHTED).weights.tolist() == [1, 2, 3]
