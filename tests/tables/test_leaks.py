"""A column that gives the label away, or only names the rows, draws a warning."""

import numpy as np
import pytest

from benchmarks.rig.tables import LABELS
from tests.maths.jobs import context_of, run
from tests.shared_data import shared_file
from tests.tables.reading import read, warnings

RANDOM = np.random.default_rng(0)
N = 200
Y = (RANDOM.random(N) < 0.3).astype(int)
NOISE = RANDOM.normal(size=N).round(3)


def warned(code, name, cells, label=Y):
    rows = [f"{x},{cell},{y}" for x, cell, y in zip(NOISE + label, cells, label, strict=True)]
    found = warnings(read("\n".join([f"x,{name},y", *rows]), missing="impute"))
    return found[code].columns if code in found else []


@pytest.mark.parametrize(
    "cells",
    [
        1 - Y,
        Y ^ (np.arange(N) < 2),
        Y * 10 + NOISE,
        np.where(Y, np.arange(N) % 3 + 1, 0),
        np.where(Y, 2, np.arange(N) % 2 * 3),
        np.where(Y, "closed", np.where(np.arange(N) % 2, "open", "new")),
        np.where(Y, (np.arange(N) % 3).astype(str), ""),
        np.where(Y * (np.arange(N) % 2), NOISE.astype(str), "NA"),
    ],
)
def test_a_leak_is_named(cells):
    assert warned("possible_leak", "later", cells) == ["later"]


@pytest.mark.parametrize(
    "cells", [Y * 3 + NOISE, np.where(np.arange(N) % 4, NOISE.astype(str), ""), Y * (NOISE > 0)]
)
def test_a_strong_or_patchy_measurement_is_not(cells):
    assert warned("possible_leak", "fine", cells) == []


def test_of_three_classes_a_leak_gives_all_away():
    label = np.arange(N) % 3
    assert warned("possible_leak", "z", 10 * label + NOISE, label) == ["z"]
    assert warned("possible_leak", "z", 10 * (label > 0) + NOISE, label) == []


@pytest.mark.parametrize(
    ("name", "cells", "is_id"),
    [
        ("customer_id", RANDOM.choice(10**6, N, replace=False), True),
        ("patientId", np.arange(N) // 4, True),
        ("z", RANDOM.permutation(2 * N)[:N], True),
        ("Unnamed: 0", np.arange(N), True),
        ("income", RANDOM.choice(10**6, N, replace=False), False),
        ("store_id", np.arange(N) % 3, False),
        ("paid", RANDOM.choice(10**6, N, replace=False), False),
    ],
)
def test_numbers_that_name_rows_are_told_from_measurements(name, cells, is_id):
    assert warned("id_like_feature", name, cells) == [name] * is_id


@pytest.mark.parametrize(
    ("name", "label"), [*LABELS.items(), ("iris", "species"), ("wells", "switched")]
)
def test_of_the_public_tables_only_birthwt_draws_one(name, label):
    found = warnings(read(shared_file(name).read_bytes(), label=label))
    columns = [
        found[code].columns for code in ("possible_leak", "id_like_feature") if code in found
    ]
    assert columns == [["bwt"]] * (name == "birthwt")


def test_a_result_warns_though_its_table_was_stored_without():
    result = run("fit", context_of(np.c_[NOISE, Y], 2.0 * Y - 1), model={"loss": "square", "C": 1})
    assert [(w.code, w.columns) for w in result.warnings] == [("possible_leak", ["x1"])]


@pytest.mark.parametrize(("positives", "warns"), [(4, True), (5, False)])
def test_tuning_needs_five_rows_of_each_class(positives, warns):
    context = context_of(NOISE[:, None], np.where(np.arange(N) < positives, 1.0, -1.0))
    result = run("fit", context, model={"loss": "square", "regularization_grid": [1, 0.1]})
    assert ("too_few_rows_to_tune" in [w.code for w in result.warnings]) == warns
