"""Rows of very unequal weights, which go bad whole, against scikit-learn's refits."""

from itertools import combinations, product

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import breakdown

QUICK = {"effort": "quick"}
THREATS = ["label_flip", "drop", "bounded", "insert"]
RADIUS = 3.0


def drawn(n_classes, seed=0, spread=1.2):
    """Each class has a few heavy rows, so that one bad row leaves something to prove."""
    rng, y = np.random.default_rng(seed), np.arange(8 * n_classes) % n_classes
    turns = 2 * np.pi * y / n_classes
    X = 1.5 * np.column_stack([np.cos(turns), np.sin(turns)]) + rng.normal(0, 0.5, (len(y), 2))
    weights = np.exp(rng.normal(0, spread, len(y)))
    weights[: 6 * n_classes] = 200 * rng.uniform(0.5, 1, 6 * n_classes)
    return X, y, weights


def logistic(C=5e-4):
    return LogisticRegression(C=C, solver="newton-cholesky", tol=1e-11)


def one_bad_row(X, y, weights, threat):
    """Every flip and drop, and points round the edge of the permitted ball."""
    turns = np.linspace(0, 2 * np.pi, 6, endpoint=False)
    points = X.mean(axis=0) + RADIUS * np.column_stack([np.cos(turns), np.sin(turns)])
    rows, labels = np.arange(len(y)), np.unique(y)
    if threat == "insert":
        for point, label in product(points, labels):
            yield np.vstack([X, point]), np.append(y, label), np.append(weights, weights.max())
    elif threat == "bounded":
        for row, point, label in product(np.argsort(-weights)[:4], points, labels):
            here = rows == row
            yield np.where(here[:, None], point, X), np.where(here, label, y), weights
    elif threat == "drop":
        yield from ((X, y, weights * (rows != row)) for row in rows)
    else:
        yield from (
            (X, np.where(rows == row, new, y), weights) for row, new in product(rows, labels)
        )


def asked(threat):
    return {"type": threat, "radius": RADIUS} if threat in ("bounded", "insert") else threat


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("threat", THREATS)
def test_no_refit_passes_a_proved_limit(threat, n_classes, monkeypatch):
    # On so few rows, refitting every set would hide the other proofs.
    monkeypatch.setattr("breakdown.proof.refits.MOST_SETS", 0)
    X, y, weights = drawn(n_classes)
    question = {"rows": 1, "contamination": asked(threat), "sample_weight": weights, **QUICK}
    result = breakdown.guarantee(logistic(), X, y, **question)
    refits = [logistic().fit(*table) for table in one_bad_row(X, y, weights, threat)]
    values = np.array([refit.coef_.ravel() for refit in refits])
    lows, highs = np.array([(one.proved_low, one.proved_high) for one in result.coefficients]).T
    assert result.n_rows == len(y)
    assert (lows <= values.min(axis=0)).all() and (values.max(axis=0) <= highs).all()
    worst = min(refit.score(X, y, weights) for refit in refits)
    assert (result.metrics.accuracy.proved or 0) <= worst + 1e-9


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("threat", THREATS)
def test_scikit_learn_refits_the_witness_alike(threat, n_classes):
    X, y, weights = drawn(n_classes)
    question = asked(threat), {"type": "angle", "degrees": 10}
    result = breakdown.audit(logistic(), X, y, *question, sample_weight=weights, **QUICK)
    witness, (rows, labels, left) = result.witness, (X.copy(), y.copy(), weights.copy())
    left[witness.dropped_row_indices] = 0
    for change in witness.replacements:
        labels[change.row_indices] = int(change.label)
        rows[change.row_indices] = change.features or X[change.row_indices]
    for point in witness.inserted:
        assert point.weight == weights.max()
        rows, labels = np.vstack([rows, point.features]), np.append(labels, int(point.label))
        left = np.append(left, point.count * point.weight)
    theirs, ours = logistic().fit(rows, labels, left), witness.fit
    coefficients = np.array(ours.class_coefficients or [ours.coefficients])
    assert coefficients == pytest.approx(theirs.coef_, rel=1e-4, abs=1e-7)
    assert ours.regularization == pytest.approx(1 / (2 * 5e-4 * left.sum()))
    assert ours.training_error == pytest.approx(1 - theirs.score(rows, labels, left))


def test_two_flips_of_heavy_rows_are_found_and_not_proved_safe():
    X, y, _ = drawn(2)
    weights = np.where(np.arange(len(y)) < 4, 500.0, 1.0)
    test = {"X_test": X, "y_test": y, **QUICK}
    accuracy = breakdown.guarantee(
        logistic(), X, y, 2, sample_weight=weights, **test
    ).metrics.accuracy
    flipped = (y ^ np.isin(np.arange(len(y)), rows) for rows in combinations(range(len(y)), 2))
    worst = min(logistic().fit(X, labels, weights).score(X, y) for labels in flipped)
    assert (accuracy.proved or 0) <= worst <= accuracy.shown <= 0.5


@pytest.mark.parametrize("n_classes", [2, 3])
def test_pab_fits_and_tests_with_the_weights(n_classes):
    X, y, weights = drawn(n_classes)
    y[:2] = y[1::-1]
    flips = {"type": "label_flip", "levels": [0]}
    study = {"whole_table": True, "replications": 1, "perturbation": flips}
    point = breakdown.pab(logistic(), X, y, sample_weight=weights, **study).curves[0].points[0]
    theirs = logistic().fit(X, y, weights)
    assert point.test_error == pytest.approx(1 - theirs.score(X, y, weights))
    assert point.norm == pytest.approx(np.linalg.norm(theirs.coef_), rel=1e-4)


def test_overlap_counts_rows_and_weighs_its_hidden_fit():
    X, y, _ = drawn(2)
    y[:2], weights = y[1::-1], np.arange(len(y)) % 4 + 2
    plain, copied = breakdown.overlap(X, y), breakdown.overlap(X, y, counts=weights)
    result = breakdown.overlap(X, y, sample_weight=weights)
    assert result.n_complete.upper == plain.n_complete.upper < copied.n_complete.upper
    ours, theirs = result.hidden_logistic.mel, copied.hidden_logistic.mel
    assert ours.coefficients == pytest.approx(theirs.coefficients)
    assert ours.standard_errors == pytest.approx(theirs.standard_errors)


def test_weights_and_counts_together_are_refused():
    X, y, weights = drawn(2)
    with pytest.raises(ValueError, match="not both"):
        breakdown.audit(logistic(), X, y, sample_weight=weights, counts=weights)
