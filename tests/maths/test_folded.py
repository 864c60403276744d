"""Large counts are kept as counts. The answers must be those of the table with every copy."""

from itertools import combinations_with_replacement

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression

import breakdown
from breakdown.data import weights
from breakdown.proof import refits
from breakdown.proof.worst_rows import largest, largest_sum, most_below

QUICK = {"effort": "quick"}
MODEL = {"loss": "logistic", "C": 0.05, "standardize": False}
THREATS = ["label_flip", "drop", "bounded", "insert"]


def drawn(n_classes, n=12):
    rng, y = np.random.default_rng(0), np.arange(n) % n_classes
    turns = 2 * np.pi * y / n_classes
    X = np.column_stack([np.cos(turns), np.sin(turns)]) + rng.normal(0, 0.7, (n, 2))
    return X, y, np.append([1, 2], rng.uniform(5, 60, n - 2).round(1))


def refitted(X, y, counts, C=0.05):
    return LogisticRegression(C=C, solver="newton-cholesky", tol=1e-11).fit(X, y, counts)


def limits(result):
    return np.array([(one.proved_low, one.proved_high) for one in result.coefficients]).T


@pytest.fixture
def folded(monkeypatch):
    monkeypatch.setattr(weights, "_FEW_COPIES", 0)


@pytest.mark.parametrize("count", [0, 1, 4, 9, 100])
def test_the_worst_copies_are_those_of_the_repeated_values(count):
    rng = np.random.default_rng(count)
    values, copies = rng.normal(size=7), rng.integers(0, 5, 7)
    repeated = -np.sort(-values.repeat(copies))
    assert largest_sum(values, count, copies) == pytest.approx(repeated[:count].clip(0).sum())
    assert largest_sum(repeated, count) == pytest.approx(repeated[:count].clip(0).sum())
    places, counts = largest(values, count, copies)
    assert values[places].repeat(counts).tolist() == repeated[:count].tolist()
    sums = np.abs(values).repeat(copies).cumsum()
    assert most_below(np.abs(values), copies, count) == (sums < count).sum()


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("threat", THREATS)
def test_a_guarantee_is_as_tight_as_on_the_copies(threat, n_classes, monkeypatch):
    # The folded rows are so few that every set of them would be refitted.
    monkeypatch.setattr(refits, "MOST_SETS", 0)
    X, y, counts = drawn(n_classes)
    copied = breakdown.guarantee(MODEL, X, y, 5, None, threat, counts=counts, **QUICK)
    monkeypatch.setattr(weights, "_FEW_COPIES", 0)
    result = breakdown.guarantee(MODEL, X, y, 5, None, threat, counts=counts, **QUICK)
    assert (result.n_rows, result.predictions.n) == (copied.n_rows, copied.predictions.n)
    assert result.radius == pytest.approx(copied.radius)
    assert result.fit.objective == pytest.approx(copied.fit.objective)
    width = np.ptp(limits(copied), axis=0)
    assert np.all(np.abs(limits(result) - limits(copied)) < 0.05 * width)
    assert result.angle_degrees.shown == pytest.approx(copied.angle_degrees.shown, rel=0.02)


@pytest.mark.parametrize("every_set", [True, False])
@pytest.mark.parametrize(("n_classes", "threat"), [(2, "label_flip"), (2, "drop"), (3, "drop")])
def test_no_two_bad_copies_pass_a_proved_limit(threat, n_classes, every_set, folded, monkeypatch):
    if not every_set:
        monkeypatch.setattr(refits, "MOST_SETS", 0)
    X, y, counts = drawn(n_classes, 9)
    result = breakdown.guarantee(MODEL, X, y, 2, None, threat, counts=counts, **QUICK)
    values = []
    # The place past the last row stands for no row.
    for rows in combinations_with_replacement(range(len(y) + 1), 2):
        moved = np.bincount(rows, minlength=len(y) + 1)[:-1] * counts / np.ceil(counts)
        if (moved <= counts).all():
            both = np.append(counts - moved, moved * (threat == "label_flip"))
            labels = np.append(y, (y + 1) % n_classes)
            values.append(refitted(np.vstack([X, X]), labels, both).coef_.ravel())
    reached = np.array([np.min(values, axis=0), np.max(values, axis=0)])
    room = (limits(result) - reached) * [[-1], [1]] / np.ptp(reached, axis=0)
    assert room.min() > -1e-6 and room.max() < (1e-3 if every_set else 1)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("threat", THREATS)
def test_billions_of_copies_have_a_witness_that_scikit_learn_refits(threat, n_classes):
    X, y, counts = drawn(n_classes)
    counts, model = np.ceil(counts) * 10**7, MODEL | {"C": 5e-9}
    turn = {"type": "angle", "degrees": 20}
    result = breakdown.audit(model, X, y, threat, turn, counts=counts, **QUICK)
    assert result.n_rows == counts.sum() and 10**7 < result.rows_lower <= result.rows_upper

    witness, left, new = result.witness, counts.copy(), []
    left[witness.dropped_row_indices] -= witness.dropped_counts or []
    for change in witness.replacements:
        left[change.row_indices] -= change.counts
        for row, count in zip(change.row_indices, change.counts, strict=True):
            new.append([*(change.features or X[row]), int(change.label), count])
    new += [[*point.features, int(point.label), point.count] for point in witness.inserted]
    rows = np.vstack([np.column_stack([X, y, left]), *new])
    theirs, ours = refitted(rows[:, :2], rows[:, 2], rows[:, 3], 5e-9), witness.fit
    assert left.min() >= 0 and result.to_frame()["count"].sum() == result.rows_upper
    coefficients = np.array(ours.class_coefficients or [ours.coefficients])
    assert coefficients == pytest.approx(theirs.coef_, rel=1e-4, abs=1e-6)
    assert ours.regularization == pytest.approx(1 / (2 * 5e-9 * rows[:, 3].sum()))


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_several_classes_have_the_bracket_of_their_copies(loss, monkeypatch):
    (X, y, counts), model = drawn(3), MODEL | {"loss": loss}
    copied = breakdown.audit(model, X, y, counts=counts, **QUICK)
    monkeypatch.setattr(weights, "_FEW_COPIES", 0)
    result = breakdown.audit(model, X, y, counts=counts, **QUICK)
    assert result.rows_lower == pytest.approx(copied.rows_lower, rel=0.1) and result.rows_lower > 5
    assert result.rows_upper == pytest.approx(copied.rows_upper, rel=0.05)


def test_the_p_values_are_those_of_statsmodels(folded):
    X, y, counts = drawn(2)
    y[2:6], design = 1 - y[2:6], sm.add_constant(X)

    def fitted(counts):
        return sm.GLM(y, design, sm.families.Binomial(), freq_weights=counts).fit()

    theirs, criterion = fitted(counts), {"type": "significance", "feature": "x1"}
    result = breakdown.audit(theirs, contamination="drop", criterion=criterion, **QUICK)
    assert result.fit.standard_errors == pytest.approx(theirs.bse[1:], rel=1e-4)
    rows = result.witness.dropped_row_indices
    counts[rows] *= 1 - result.witness.dropped_counts / np.ceil(counts[rows])
    after = fitted(counts).pvalues
    assert result.criterion_values.shown == pytest.approx(after[1], rel=1e-3)
    assert result.witness.fit.p_values == pytest.approx(after[1:], rel=1e-3)


def test_a_job_that_needs_the_copies_gets_them_or_says_that_they_are_too_many(monkeypatch):
    X, y, counts = drawn(2)
    copied = breakdown.influence(MODEL, X, y, counts=counts, **QUICK)
    monkeypatch.setattr(weights, "_FEW_COPIES", 0)
    assert breakdown.influence(MODEL, X, y, counts=counts, **QUICK).rows == copied.rows
    with pytest.raises(ValueError, match="takes each copy as a row"):
        breakdown.influence(MODEL, X, y, counts=counts * 1e6, **QUICK)
