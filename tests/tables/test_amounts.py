"""Numbers as spreadsheets show them: with a currency, a percent sign or brackets."""

import pytest

from breakdown.api_schemas.problems import ServiceError
from tests.tables.reading import column, held_out, read, refused, upload


def amounts(*cells, delimiter=","):
    return column(*(f'"{cell}"' for cell in cells), delimiter=delimiter)


@pytest.mark.parametrize(
    ("cells", "delimiter", "expected"),
    [
        (["$67,349", "$950", "$8,830"], ",", [67349, 950, 8830]),
        (["£67,349", "£8,830"], "\t", [67349, 8830]),
        (["€67,349", "€8,830"], ",", [67349, 8830]),
        (["$3.459", "$3.129"], ",", [3.459, 3.129]),
        (["$1,234.50", "($20.25)", "$ (7.00)", " $ -   "], ",", [1234.5, -20.25, -7, 0]),
        (["-$5", "$-6", "−$7", "+$8", "$9-"], ",", [-5, -6, -7, 8, -9]),
        (["(1,234.5)", "12", "3.50-"], ",", [-1234.5, 12, -3.5]),
        (
            ["1.234,50 €", "-7,25\u00a0€", "(3 €)", "- €", "2.000 €"],
            ";",
            [1234.5, -7.25, -3, 0, 2000],
        ),
        (["R$ 1.234,50", "R$ 2,125"], ";", [1234.5, 2.125]),
        (["CHF 1'234.50", "CHF 7"], ";", [1234.5, 7]),
        (["12 USD", "7.5USD"], ",", [12, 7.5]),
        (["₹12,34,567", "₹500"], ",", [1234567, 500]),
        (["$5.25", "7", "0"], ",", [5.25, 7, 0]),
        (["5%", "7.25 %", "-1%", "(2%)", "0"], ",", [5, 7.25, -1, -2, 0]),
        (["12,5 %", "3 %"], ";", [12.5, 3]),
    ],
)
def test_an_amount_is_its_number(cells, delimiter, expected):
    assert read(amounts(*cells, delimiter=delimiter)).features[:, 0].tolist() == expected


def test_money_settles_the_mark_of_other_columns_and_may_be_missing():
    content = 'a,b,y\n"$1,200","3,400",0\n,950,1\n$600,7,1\n'
    assert read(content, missing="impute").features.tolist() == [[1200, 3400], [900, 950], [600, 7]]


@pytest.mark.parametrize(
    ("cells", "delimiter", "code", "row"),
    [
        (["$5", "$6", "€7"], ",", "mixed_units", 2),
        (["$5", "6%"], ",", "mixed_units", 1),
        (["5%", "0.06", "7%"], ",", "mixed_units", 1),
        (["950 €", "1.234 €"], ";", "ambiguous_decimal", 1),
        (["1,459 €", "1,529 €"], ";", "ambiguous_decimal", 0),
        (["€950", "€1.234"], ",", "ambiguous_decimal", 1),
        (["1,234%", "2,345%"], ",", "ambiguous_decimal", 0),
        (["$5", "$6", "$7%"], ",", "text_in_numeric_column", 2),
        (["$5", "$6", "($7"], ",", "text_in_numeric_column", 2),
        (["$5", "$6", "(-7)"], ",", "text_in_numeric_column", 2),
        (["1", "2", "2-"], ",", "text_in_numeric_column", 2),
    ],
)
def test_an_amount_in_doubt_is_named(cells, delimiter, code, row):
    problem = refused(amounts(*cells, delimiter=delimiter))
    assert (problem.code, problem.errors[0].row) == (code, row)
    assert f"line {row + 2}" in problem.detail


def test_price_bands_stay_categories():
    assert read(column("$", "$$", "$")).dataset.indicator_features == ["x=$$"]
    assert read(column("5%", "9%"), categorical=["x"]).dataset.indicator_features == ["x=9%"]


@pytest.mark.parametrize(
    ("trained", "new", "expected"),
    [
        ("${}", "$7", 7),
        ("${}", "7", 7),
        ("{}%", "7%", 7),
        ("{}%", "7", 7),
        ("{}", "$7", 7),
        ("${}", "€7", None),
        ("{}", "7%", None),
        ("{}%", "0.07", None),
    ],
)
def test_new_rows_are_in_the_training_table_s_unit(trained, new, expected):
    table = read(column(*map(trained.format, (1, 2))))
    if expected is None:
        with pytest.raises(ServiceError, match="another unit"):
            held_out(table, column(new))
    else:
        assert held_out(table, column(new)).features[0, 0] == expected


def test_a_criterion_s_row_may_have_the_column_s_unit():
    table = read("a,b,y\n$1,1%,0\n$2,2%,1\n")
    assert table.encode_row({"a": "-$7.5", "b": "3 %"}).tolist() == [-7.5, 3]
    with pytest.raises(ServiceError, match="'€7'"):
        table.encode_row({"a": "€7", "b": 3})


def test_a_table_in_another_currency_is_no_test_table(http):
    dollars, euros = (upload(http, column(f"{sign}1", f"{sign}2")).json()["id"] for sign in "$€")
    job = {"kind": "guarantee", "dataset_id": dollars, "model": {"loss": "logistic", "C": 1}}
    job |= {"rows": 1, "contamination": {"type": "label_flip"}}
    answer = http.post("/v1/jobs", json=job | {"test_dataset_id": euros}).json()
    assert answer["code"] == "test_table_mismatch"
