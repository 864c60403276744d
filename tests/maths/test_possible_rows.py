"""Witnesses whose new rows could exist, and like rows that matter only together."""

import itertools

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import breakdown
from breakdown.model.columns import Levels
from breakdown.verification import Rejected, verify
from tests.classes.jobs import clouds, evidence_of

SPEC = {"loss": "logistic", "C": 1.0}
RNG = np.random.default_rng(0)
SITES = ["east", "north", "south"]
FRAME = pl.DataFrame(
    {
        "dose": RNG.normal(size=60),
        "site": RNG.choice(SITES, 60, p=[0.6, 0.3, 0.1]),
        "smoker": (RNG.random(60) < 0.3).astype(int),
    }
)
Y = (FRAME["dose"] + 2 * FRAME["smoker"] + RNG.logistic(size=60) > 0.5).to_numpy().astype(int)


def encoded(rows):
    return [[r["dose"], *(r["site"] == site for site in SITES[1:]), r["smoker"]] for r in rows]


def could_exist(row):
    return row.get("site") in SITES and row["smoker"] in (0, 1)


def points(witness):
    return [one for one in [*witness.replacements, *witness.inserted] if one.features]


def codes(result):
    return [warning.code for warning in result.warnings]


def test_the_nearest_point_is_the_nearest_of_all_that_could_be_rows():
    category, one_hot = [(0, 0), (1, 0), (0, 1)], 3 * np.eye(3) - 1
    every = np.array([[*a, b, *c] for a, b, c in itertools.product(category, (2, 5), one_hot)])
    rng = np.random.default_rng(0)
    levels = Levels.of(np.column_stack([every, rng.normal(size=18)]), [range(2)])
    aims = rng.normal(size=(200, 7)) * 3
    closest = every[np.linalg.norm(aims[:, None, :6] - every, axis=2).argmin(axis=1)]
    assert np.array_equal(levels.nearest(aims), np.column_stack([closest, aims[:, 6]]))


@pytest.mark.parametrize("threat", ["bounded", "insert"])
def test_a_witness_read_in_its_own_columns_breaks_scikit_learn(threat):
    result = breakdown.audit(SPEC, FRAME, Y, contamination=threat, effort="quick")
    rows, labels, witness = FRAME.to_dicts(), [*Y], result.witness
    for change in witness.replacements:
        for at in change.row_indices:
            rows[at], labels[at] = change.row or rows[at], int(change.label)
    for point in witness.inserted:
        rows, labels = rows + [point.row] * point.count, labels + [int(point.label)] * point.count
    assert points(witness) and all(map(could_exist, rows))
    assert "witness_not_categorical" not in codes(result)
    scaler = StandardScaler().fit(clean := encoded(FRAME.to_dicts()))
    before, after = (
        LogisticRegression(tol=1e-10).fit(scaler.transform(X), y).coef_[0]
        for X, y in ((clean, Y), (encoded(rows), labels))
    )
    assert before @ after < 0
    assert np.linalg.norm(scaler.transform(encoded(rows)), axis=1).max() <= result.radius + 1e-9
    assert not all(could_exist(point.row) for point in points(result.relaxed_witness))


def test_rows_that_could_not_exist_do_not_fail_a_gate():
    asked = {"contamination": "insert", "criterion": "angle", "effort": "quick"}
    spec = SPEC | {"standardize": "fixed"}
    fewest = breakdown.audit(spec, FRAME, Y, **asked).relaxed_witness.size
    gate = breakdown.audit(spec, FRAME, Y, tolerate=(fewest + 0.5) / 60, **asked)
    assert gate.verdict == "inconclusive" and "no such rows could exist" in gate.verdict_reason


@pytest.mark.parametrize("model", [SPEC, SPEC | {"kernel": {"type": "polynomial"}}])
def test_a_guarantees_witness_could_exist(model):
    result = breakdown.guarantee(model, FRAME, Y, rows=4, contamination="insert", effort="quick")
    assert {could_exist(point.row) for point in points(result.witness)} == {True}


@pytest.mark.parametrize("fields", [{"kind": "breakdown"}, {"kind": "guarantee", "rows": 3}])
def test_a_witness_among_three_classes_could_exist_and_is_verified(fields):
    rows, labels = clouds(spread=1.5)
    rows[:, 2] = rows[:, 2] > 1
    asked = {"rows_and_labels": (rows, labels), "contamination": {"type": "insert"}}
    evidence = evidence_of(**fields, **asked)
    used = {point.features[2] for point in evidence.result.witness.inserted}
    assert used and used <= {0, 1}
    assert [*verify(evidence)][-1].startswith("Every number")
    if fields["kind"] == "breakdown":
        evidence.result.relaxed_witness.inserted[0].label = "a"
        with pytest.raises(Rejected):
            [*verify(evidence)]


def test_influence_names_like_rows_that_hide_one_another():
    rng = np.random.default_rng(0)
    y = np.arange(80) % 2
    X = rng.normal(size=(80, 2)) + np.outer(2 * y - 1, [1.2, 0])
    assert breakdown.influence(SPEC, X, y, effort="quick").groups == []
    X[:10:2] = rng.normal([4, 5], 0.05, (5, 2))
    result = breakdown.influence(SPEC | {"standardize": False}, X, y, effort="quick")
    (group,) = result.groups
    assert group.row_indices == [0, 2, 4, 6, 8]
    kept = np.delete(np.arange(80), group.row_indices)
    fits = [LogisticRegression(C=80 / len(y[at])).fit(X[at], y[at]) for at in (slice(None), kept)]
    first, second = (np.degrees(np.arctan2(*fit.coef_[0])) for fit in fits)
    assert group.angle_degrees == pytest.approx(abs(first - second), abs=0.2)
    assert len(result.rows_csv("groups").split()) == 6
