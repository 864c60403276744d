"""Rows of totals and means are refused, and rows that only resemble them are not."""

import numpy as np
import pandas as pd
import pytest

from breakdown.api_schemas.problems import ServiceError
from tests.tables.reading import held_out, read, refused
from tests.tables.test_formats import workbook

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "site": np.repeat(["north", "south", "west"], 10),
        "dose": RANDOM.uniform(0, 9, 30).round(2),
        "cost": RANDOM.integers(100, 9000, 30),
        "y": np.arange(30) % 2,
    }
)
CLEAN = FRAME.to_csv(index=False)
DOSE, COST, Y = FRAME.dose.sum().round(2), FRAME.cost.sum(), FRAME.y.sum()
MEANS = f"{DOSE / 30:.2f},{COST / 30:.0f},0.5"


@pytest.mark.parametrize(
    "footer",
    [
        *(
            f"{word},{DOSE},{COST},{Y}"
            for word in ("Total", "GRAND TOTAL:", "Summe", "合計", "All", "")
        ),
        f"Total (n = 30),{DOSE / 30:.1f},{COST},",
        f'Total,{DOSE},"{COST:,}",1',
        f"Whatever,{DOSE},{COST},{Y}",
        "Total,0,0,",
        f"Average,{MEANS}",
        f",{MEANS}",
        f"Median,{FRAME.dose.median()},{FRAME.cost.median()},0.5",
        f"Mean,{MEANS}\nSD,2.6,2500,0.51\nMax,9,9000,1",
        f"Sum,{DOSE},{COST},{Y}\nMean,{MEANS}",
    ],
)
def test_a_footer_is_refused_with_its_line(footer):
    problem = refused(f"{CLEAN}\n{footer}\n", exclude=["site"])
    assert (problem.code, problem.errors[0].row) == ("total_row", 30)
    assert "line 33" in problem.detail


def test_totals_on_top_between_groups_in_a_sheet_and_in_a_test_table():
    assert "line 2 " in refused(CLEAN.replace("y\n", f"y\nTotal,{DOSE},{COST},{Y}\n", 1)).detail
    groups = "site,dose,cost,y\n" + "".join(
        rows.to_csv(index=False, header=False)
        + f"{site} Total,{rows.dose.sum():.2f},{rows.cost.sum()},{rows.y.sum()}\n"
        for site, rows in FRAME.groupby("site")
    )
    assert refused(groups + "east,1,1,0\n").errors[0].row == 10
    assert refused(groups).code == "total_row"
    sheet = [[*FRAME], *FRAME.to_numpy().tolist(), ["Total", DOSE, COST, Y]]
    assert "row 32 of the sheet" in refused(workbook({"S": sheet})).detail
    with pytest.raises(ServiceError, match="sums up other rows"):
        held_out(read(CLEAN), f"{CLEAN}Total,{DOSE},{COST},1\n")


def test_a_total_with_no_label_goes_with_the_other_unlabelled_rows():
    table = read(f"{CLEAN}Total,{DOSE},{COST},\n", missing="drop")
    assert table.features.tolist() == read(CLEAN).features.tolist()


@pytest.mark.parametrize(
    "rows",
    [
        "Total,4.5,700,1",
        "Total,4.5,700,1\nTotal,1.5,900,0\nnorth,1,1,0",
        "average,1.5,700,1",
        f"average,1,1,0\nnorth,1,1,0\naverage,{(DOSE + 2) / 32:.2f},{(COST + 2) / 32:.0f},1",
        f"north,{DOSE / 30},{COST / 30},1",
        f"Max,{FRAME.dose.max()},{FRAME.cost.max()},1",
        "north,900,9000000,2",
        "Total,4.5,700,rare",
    ],
)
def test_a_real_row_is_kept(rows):
    assert read(f"{CLEAN}{rows}\n").dataset.n_rows == 30 + len(rows.splitlines())


def test_short_scales_and_grades_raise_no_alarm():
    random = np.random.default_rng(1)
    for _ in range(150):
        n = random.integers(6, 40)
        frame = pd.DataFrame(random.integers(0, 4, (n, 2)), columns=["a", "b"])
        frame["grade"] = [*random.choice(["poor", "good"], n - 1), "average"]
        frame["y"] = np.arange(n) % 2
        for label in ("y", "grade"):
            assert read(frame.to_csv(index=False), label=label).dataset.n_rows == n
