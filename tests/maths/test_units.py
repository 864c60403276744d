"""Rescaling or shifting a column must not weaken what the attacks show."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import breakdown
from breakdown.model.losses import LOSSES
from breakdown.model.problem import BinaryProblem, Solution
from breakdown.proof.enclosure import proved_doubt
from breakdown.solvers import solve

QUICK = {"effort": "quick"}
UNITS, SHIFTS = np.array([1e-4, 10, 1e5]), np.array([3e-3, 1000, 4e5])
FALL = {"type": "metric", "metric": "accuracy", "max_drop": 0.08}


def drawn(n_classes, n=60):
    """Standardised rows, the same in other units, and their labels."""
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(n, 3))
    y = (0.8 * rows[:, :n_classes] + rng.gumbel(size=(n, n_classes))).argmax(axis=1)
    rows = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    return rows, rows * UNITS + SHIFTS, y


def spec(loss="logistic", strength=0.0):
    return {"loss": loss, "regularization": strength, "standardize": False}


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("threat", ["label_flip", "drop", "arbitrary"])
def test_other_units_show_as_much(threat, n_classes):
    *tables, y = drawn(n_classes)
    plain, other = (breakdown.guarantee(spec(), X, y, 2, None, threat, **QUICK) for X in tables)
    # The attacks on the angle, which does depend on units, may happen to do the most harm.
    assert other.metrics.accuracy.shown <= plain.metrics.accuracy.shown + 2.5 / len(y)
    assert other.metrics.accuracy.shown < other.metrics.accuracy.clean
    assert other.predictions.changed >= 0.9 * plain.predictions.changed
    plain, other = (breakdown.audit(spec(), X, y, threat, FALL, **QUICK) for X in tables)
    assert other.rows_upper <= plain.rows_upper + 1


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("threat", ["bounded", "insert"])
def test_a_ball_that_holds_the_standardised_one_shows_as_much(threat, n_classes):
    rows, unscaled, y = drawn(n_classes)
    plain = breakdown.guarantee(spec(), rows, y, 2, None, threat, **QUICK)
    wider = {"type": threat, "radius": plain.radius * UNITS.max()}
    other = breakdown.guarantee(spec(), unscaled, y, 2, None, wider, **QUICK)
    assert other.metrics.accuracy.shown <= plain.metrics.accuracy.shown + 0.02
    assert other.predictions.changed >= 0.9 * plain.predictions.changed


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_column_in_dollars_hides_no_flip_from_a_penalised_model(n_classes):
    rows, _, y = drawn(n_classes)
    X = rows * [1, 12, 2e4] + [0, 45, 4e4]
    model = LogisticRegression(solver="newton-cholesky", tol=1e-10)
    accuracy = breakdown.guarantee(model, X, y, rows=1, **QUICK).metrics.accuracy
    places = np.arange(len(y))
    flips = (np.where(places == at, new, y) for at in places for new in range(n_classes))
    worst = min(model.fit(X, labels).score(X, y) for labels in flips)
    assert accuracy.proved <= worst + 1e-9 < accuracy.clean
    assert worst - 1e-9 <= accuracy.shown <= worst + 0.02


@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared_hinge"])
@pytest.mark.parametrize(("l1_ratio", "scaling"), [(0, np.inf), (0.5, np.inf), (0, 1.0), (0, 0.0)])
def test_a_refit_in_dollars_is_enclosed_closely_and_truly(loss, l1_ratio, scaling):
    rows, _, y = drawn(2)
    features, weights = rows * [1, 12, 2e4], np.full(len(y), 1 / len(y))
    problem = BinaryProblem(features, 2.0 * y - 1, weights, LOSSES[loss], 0.01, l1_ratio, scaling)
    fit = solve(problem)
    assert proved_doubt(problem, fit).of_rows(features).max() < 1e-3
    for place in range(not scaling, 4):
        error = (np.arange(4) == place) * 1e-4 / np.array([1, 1, 12, 2e4]) * (fit.theta != 0)
        doubt = proved_doubt(problem, Solution(fit.theta + error, np.nan, slopes=fit.slopes))
        assert doubt is None or np.all(0.99 * error <= [doubt.intercept, *doubt.each(3)])
