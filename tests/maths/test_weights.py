"""Counts that are not whole. `tests/soundness` tries the proofs on them."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import breakdown
from breakdown.api_schemas.witnesses import BadRows, Replacement
from breakdown.reports.sections import bad_row_blocks
from tests.maths.reference import two_clouds

X, SIGNS = two_clouds(0, n=40, dimension=2, distance=0.6)
Y, WEIGHTS = (SIGNS > 0).astype(int), np.random.default_rng(0).uniform(0.1, 2.6, 40)
WEIGHTS[3] = 0
COPY = WEIGHTS / np.maximum(np.ceil(WEIGHTS), 1)


def logistic(**fields):
    return LogisticRegression(tol=1e-11, max_iter=1000, **fields)


def contaminated(witness):
    """The rows, labels and weights that it leaves."""
    left, new = WEIGHTS.copy(), []
    dropped = witness.dropped_row_indices
    left[dropped] -= COPY[dropped] * (witness.dropped_counts or [])
    for change in witness.replacements:
        for row, count in zip(change.row_indices, change.counts, strict=True):
            left[row] -= count * COPY[row]
            new.append([*(change.features or X[row]), int(change.label), count * COPY[row]])
    for point in witness.inserted:
        assert point.weight == COPY.max()
        new.append([*point.features, int(point.label), point.count * point.weight])
    rows = np.vstack([np.column_stack([X, Y, left.round(12)]), *new])
    return rows[:, :2], rows[:, 2], rows[:, 3]


@pytest.mark.parametrize("threat", ["label_flip", "drop", "bounded", "insert"])
def test_scikit_learn_has_the_same_fit_and_breaks_on_the_witness(threat):
    model = logistic(C=0.7).fit(X, Y, WEIGHTS)
    asked = {"contamination": threat, "criterion": {"type": "angle", "degrees": 30}}
    result = breakdown.audit(model, X, Y, counts=WEIGHTS, effort="quick", **asked)
    assert result.n_rows == np.ceil(WEIGHTS).sum()
    assert result.fit.coefficients == pytest.approx(model.coef_[0], rel=1e-5)
    assert result.fit.training_error == pytest.approx(1 - model.score(X, Y, WEIGHTS))
    rows, labels, weights = contaminated(result.witness)
    turned, refit = logistic(C=0.7).fit(rows, labels, weights).coef_[0], result.witness.fit
    assert refit.coefficients == pytest.approx(turned, rel=1e-4)
    assert refit.regularization == pytest.approx(1 / (2 * 0.7 * weights.sum()))
    assert result.witness.angle_degrees >= 30


def test_a_report_names_each_row_once_in_order_with_its_copies():
    changes = [
        Replacement(row_indices=rows, counts=counts, features=[at], label="1")
        for at, (rows, counts) in enumerate([([10], [2]), ([9, 10], [1, 3])])
    ]
    names, _ = bad_row_blocks(BadRows(replacements=changes), None)
    assert names.intro.startswith("6 rows") and names.names == ["9 (×1)", "10 (×5)"]


@pytest.mark.parametrize("threat", ["drop", "insert"])
def test_statsmodels_has_the_same_p_values(threat):
    def fitted(rows, labels, weights):
        family = sm.families.Binomial()
        return sm.GLM(labels, sm.add_constant(rows), family, freq_weights=weights).fit()

    theirs, criterion = fitted(X, Y, WEIGHTS), {"type": "significance", "feature": "x1"}
    result = breakdown.audit(theirs, contamination=threat, criterion=criterion, effort="quick")
    assert result.fit.standard_errors == pytest.approx(theirs.bse[1:], rel=1e-4)
    after, values = fitted(*contaminated(result.witness)).pvalues, result.criterion_values
    assert (values.clean, values.shown) == pytest.approx((theirs.pvalues[1], after[1]), rel=1e-3)
    assert result.witness.fit.p_values == pytest.approx(after[1:], rel=1e-3)
    assert values.clean < 0.05 < values.shown


def test_lambda_and_the_scaling_are_those_of_the_weighted_mean():
    scaler = StandardScaler().fit(X, sample_weight=WEIGHTS)
    theirs = logistic(C=1 / (2 * 0.05 * WEIGHTS.sum()), class_weight="balanced")
    theirs.fit(scaler.transform(X), Y, WEIGHTS)
    ours = breakdown.RobustClassifier("logistic", regularization=0.05, class_weight="balanced")
    for scale in (1, 1e-3):
        scores = ours.fit(X, Y, WEIGHTS * scale).decision_function(X)
        assert scores == pytest.approx(theirs.decision_function(scaler.transform(X)), abs=1e-5)


def test_sparse_rows_are_scaled_and_fitted_with_their_weights():
    rows = sparse.random_array((40, 300), density=0.05, rng=0).tocsr()
    scaled = StandardScaler(with_mean=False).fit_transform(rows, sample_weight=WEIGHTS)
    theirs = logistic(C=0.01).fit(scaled, Y, WEIGHTS)
    ours = breakdown.RobustClassifier("logistic", C=0.01).fit(rows, Y, WEIGHTS)
    assert ours.decision_function(rows) == pytest.approx(theirs.decision_function(scaled), abs=1e-4)


def test_a_guarantee_weighs_the_test_rows():
    model, weights = SVC(gamma=0.3, tol=1e-8).fit(X, Y, WEIGHTS), WEIGHTS[::-1]
    test = {"X_test": X, "y_test": Y, "counts_test": weights, "effort": "quick"}
    asked = {"rows": 1, "contamination": "drop", "counts": WEIGHTS}
    accuracy = breakdown.guarantee(model, X, Y, **asked, **test).metrics.accuracy
    right = accuracy_score(Y, model.predict(X), sample_weight=weights)
    assert 0 < accuracy.proved <= accuracy.shown <= accuracy.clean == pytest.approx(right)


def test_influence_leaves_out_one_copy():
    row = breakdown.influence(logistic(), X, Y, counts=WEIGHTS, effort="quick").rows[0]
    less = WEIGHTS - COPY * (np.arange(40) == row.row_index)
    fits = [logistic().fit(X, Y, w).coef_[0] for w in (WEIGHTS, less)]
    first, second = (np.degrees(np.arctan2(*fit)) for fit in fits)
    assert row.angle_degrees == pytest.approx(abs(first - second), rel=1e-3)
