import numpy as np
import polars as pl
import pytest

from tests.tables.reading import column, read, refused, text, warnings


@pytest.mark.parametrize(
    ("cells", "delimiter", "options", "expected"),
    [
        (["1.234", "2.500"], ",", {}, [1.234, 2.5]),
        (["1.234", "2.500"], "\t", {}, [1.234, 2.5]),
        (["1.234", "0.500"], ";", {}, [1.234, 0.5]),
        (["1.234", "12,5"], ";", {}, [1234, 12.5]),
        (["1,234", "12,5"], ";", {}, [1.234, 12.5]),
        (["1,234", "1,234,567"], ";", {}, [1234, 1234567]),
        (["1.001", "950"], ";", {"decimal": ","}, [1001, 950]),
        (["1,001", "950"], ";", {"decimal": ","}, [1.001, 950]),
        (["1,001", "950"], ";", {"decimal": "."}, [1001, 950]),
        (["12,34,567.5", "+2"], ";", {}, [1234567.5, 2]),
        (["1,5E+3", ",5"], ";", {}, [1500, 0.5]),
        (["０．５", "1e10"], ",", {}, [0.5, 1e10]),
        (["10000000000.1", "10000000000.2"], ",", {}, [10000000000.1, 10000000000.2]),
    ],
)
def test_numbers(cells, delimiter, options, expected):
    assert read(column(*cells, delimiter=delimiter), **options).features[:, 0].tolist() == expected


@pytest.mark.parametrize(
    ("cells", "delimiter", "code", "row"),
    [
        (["950", "1.234"], ";", "ambiguous_decimal", 1),
        (["950", "1.234"], "\t", "ambiguous_decimal", 1),
        (["950", '"1,234"'], ",", "ambiguous_decimal", 1),
        (["1.5", "2,5", "3.5"], ";", "mixed_decimals", 1),
        (["1", "2", "l"], ",", "text_in_numeric_column", 2),
        (["0", "1", "<0.1", "<0.1", "<0.1"], ",", "text_in_numeric_column", 2),
        (["1", "1,23,4", "2"], ";", "text_in_numeric_column", 1),
        (["1", "-inf"], ",", "infinite_value", 1),
        (["1", "1e999"], ",", "infinite_value", 1),
        (["1e200", "1"], ",", "infinite_value", 0),
        (["1", "NaN", "2"], ",", "missing_values", 1),
        (["5.5 kg", "7.5 kg", "5.5 kg"], ",", "number_with_unit", 0),
        (["$5K", "$7K", "$5K"], ",", "number_with_unit", 0),
        (["2024-01-05", "2024-01-06T10:00Z"], ",", "date_column", 0),
        (["05.01.2024", "6.1.2024"], ";", "date_column", 0),
        (["1/5/24", "1/6/24"], ",", "date_column", 0),
        (["5 Jan 2024", '"Jan 6, 2024"'], ",", "date_column", 0),
    ],
)
def test_a_doubtful_cell_is_named(cells, delimiter, code, row):
    problem = refused(column(*cells, delimiter=delimiter))
    assert (problem.code, problem.errors[0].column, problem.errors[0].row) == (code, "x", row)
    assert f"line {row + 2}" in problem.detail


def test_other_columns_settle_a_doubtful_mark():
    assert read('a,b,y\n1.234,"0,5",0\n950,"1,5",1\n').features.tolist() == [
        [1234, 0.5],
        [950, 1.5],
    ]
    assert refused("a;b;c;y\n1.234;0,5;0.5;0\n2;1;1;1\n").code == "ambiguous_decimal"


@pytest.mark.parametrize("word", ["", "NA", "n/a", "NaN", "null", "None", "?", "-", "#N/A", "."])
def test_missing_words(word):
    content = column(1, word, 2, 9)
    assert read(content, missing="impute").features[:, 0].tolist() == [1, 2, 2, 9]
    dropped = read(content, missing="drop")
    assert (dropped.row_indices.tolist(), dropped.dataset.n_dropped) == ([0, 2, 3], 1)


def test_categories_are_sorted_and_lose_their_first_level():
    table = read(column("severe", "none", "NA", "Mild", "none"), missing="impute")
    assert table.dataset.indicator_features == ["x=none", "x=severe", "x=(missing)"]
    assert table.features[:, :3].tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 1], [0, 0, 0], [1, 0, 0]]


def test_named_categories_sort_as_numbers_and_keep_leading_zeros():
    table = read(column(10, 9, "9.0", 2, "09"), categorical=["x"])
    assert table.dataset.indicator_features == ["x=09", "x=9", "x=10"]


def test_codes_that_are_mostly_text_are_a_category():
    assert read(column("A", "B", "1", "A")).dataset.indicator_features == ["x=A", "x=B"]


def test_merged_spellings_are_reported():
    table = read(column("Male", "male ", "Male", "Female"))
    assert table.dataset.indicator_features == ["x=Male"]
    assert "'male' as 'Male'" in warnings(table)["merged_spellings"].message


def test_ids_are_refused_unless_named():
    content = column(*(f"p{i}" for i in range(30)))
    assert refused(content).code == "id_like_column"
    assert read(content, id_column="x").ids_of([0, 29]) == ["p0", "p29"]
    assert read(content, categorical=["x"]).features.shape == (30, 30)
    assert warnings(read(column(*range(30))))["row_number_feature"].columns == ["x"]


@pytest.mark.parametrize(
    ("labels", "given", "classes", "positive"),
    [
        (["10", "9"], None, ["9", "10"], "10"),
        (["+1", "-1", "1.0"], None, ["-1", "1"], "1"),
        (["0.0e+00", "1.000000e+00"], "0.0", ["0", "1"], "0"),
        (["Yes", "no", "YES", " Yes"], None, ["no", "Yes"], "Yes"),
        (["+", "-"], "+", ["+", "-"], "+"),
        (["spam", "ham"], "HAM", ["ham", "spam"], "ham"),
        (["a", "b", "c"], None, ["a", "b", "c"], None),
        (["a", "b", "c"], "b", ["a", "b", "c"], "b"),
    ],
)
def test_classes(labels, given, classes, positive):
    dataset = read(column(*labels), label="x", positive=given).dataset
    assert [entry.value for entry in dataset.classes] == classes
    assert dataset.positive == positive


@pytest.mark.parametrize(
    ("content", "options", "code", "cause"),
    [
        ("x,y\n1,yes\n2,Yes\n", {}, "one_class", "only one class"),
        ("x,y\n1,a\n2,a\n,b\n", {"missing": "drop"}, "one_class", "dropped"),
        ("x,y\n1,a\n2,b\n3,\n", {}, "missing_label", "line 4"),
        ("x,y\n1,a\n1,b\n", {}, "no_features", "vary"),
        ("y\na\nb\n", {}, "no_features", "besides the label"),
        ("x,x=b,y\na,1,0\nb,2,1\n", {}, "duplicate_columns", "'x=b'"),
        (text(), {"label": "incme"}, "unknown_column", "is it 'income'?"),
        (text(), {"exclude": ["dose,site"]}, "unknown_column", "repeat the option"),
        ("{x},y\n1,0\n", {"id_column": "{}"}, "unknown_column", "'{x}', 'y'"),
        (text(), {"exclude": ["y"]}, "conflicting_options", "`exclude`"),
        (text(), {"positive": "maybe"}, "unknown_positive", "'no', 'yes'"),
        (text(), {"encoding": "hex"}, "unknown_encoding", "`encoding`"),
        (text(), {"delimiter": "::"}, "invalid_delimiter", "one character"),
    ],
)
def test_bad_input_names_its_cause(content, options, code, cause):
    problem = refused(content, **options)
    assert problem.code == code
    assert cause in problem.detail


def test_all_problems_come_in_one_answer():
    problem = refused("a,b,c,y\n1,,inf,no\noops,2,2,yes\n3,3,3,\n")
    assert {(fault.column, fault.row) for fault in problem.errors} == {
        ("a", 1),
        ("b", 0),
        ("c", 0),
        ("y", 2),
    }


def test_columns_are_chosen_before_rows_are_judged():
    table = read("a,b,c,y\n1,,?,0\n2,oops,1,1\n", include=["A", "b"], exclude=["b"])
    assert (table.dataset.feature_names, table.dataset.n_rows) == (["a"], 2)


def test_labels_are_never_imputed():
    table = read("x,y\n1,a\n100,\n,b\n3,b\n", missing="impute")
    assert table.features.ravel().tolist() == [1, 2, 3]
    assert table.row_indices.tolist() == [0, 2, 3]


def test_dropping_warns_only_when_the_balance_shifts():
    even = column(*([1, 2, "", ""] * 10))
    assert "class_balance_shifted" not in warnings(read(even, missing="drop"))
    uneven = column(*([1, 2, 3, ""] * 10))
    assert (
        "50.0% to 33.3%" in warnings(read(uneven, missing="drop"))["class_balance_shifted"].message
    )


def test_constant_columns_go_and_copies_stay():
    table = read("a,same,empty,copy,kind,y\n1,7,,1,u,0\n2,7,,2,u,1\n,8,,3,v,1\n", missing="drop")
    assert table.dataset.feature_names == ["a", "copy"]
    found = warnings(table)
    assert found["constant_column"].columns == ["same", "kind"]
    assert found["empty_column"].columns == ["empty"]
    assert found["duplicate_feature"].columns == ["copy"]


def test_a_wide_table_with_a_small_minority():
    values = np.random.default_rng(0).integers(1000, size=(200, 20_000)) / 8
    frame = pl.DataFrame(values).with_columns(y=np.arange(200) < 2)
    table = read(frame.write_csv())
    np.testing.assert_array_equal(table.features, values)
    assert [entry.count for entry in table.dataset.classes] == [198, 2]
