import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import breakdown
from tests.classes.jobs import LOGISTIC, clouds

X, Y = clouds()
QUICK = {"effort": "quick"}


@pytest.mark.parametrize(
    "last",
    [
        LogisticRegression(C=0.1, tol=1e-10),
        LinearSVC(C=0.01, class_weight="balanced", tol=1e-10),
        RidgeClassifier(alpha=10),
    ],
)
def test_a_witness_changes_scikit_learns_own_prediction(last):
    model = make_pipeline(StandardScaler(), last).fit(X, Y)
    row = {f"x{at}": value for at, value in enumerate(X[25])}
    result = breakdown.audit(model, X, Y, criterion={"type": "prediction", "row": row}, **QUICK)
    assert "fit_differs" not in {notice.code for notice in result.warnings}
    assert 1 < result.rows_lower <= result.rows_upper
    rows, labels = result.to_frame(), Y.copy()
    labels[rows["row_index"]] = rows["new_label"]
    before = model.predict(X[[25]])[0]
    assert result.weakest_pair == [before, model.fit(X, labels).predict(X[[25]])[0]]


def test_a_model_of_other_rows_is_refused():
    model = LogisticRegression().fit(X, np.roll(Y, 8))
    with pytest.raises(breakdown.InputError, match="other rows"):
        breakdown.audit(model, X, Y, **QUICK)


def test_the_classifier_is_multinomial_with_any_weights():
    weights, alike = np.linspace(0.2, 3, len(Y)), {"C": 0.5, "class_weight": "balanced"}
    ours = breakdown.RobustClassifier("logistic", standardize=False, **alike).fit(X, Y, weights)
    peer = LogisticRegression(solver="newton-cg", tol=1e-12, **alike).fit(X, Y, weights)
    np.testing.assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-7)


def test_copies_of_a_row_go_bad_one_at_a_time():
    weights = np.arange(len(Y)) % 3 + 1
    weighted = breakdown.guarantee(LOGISTIC, X, Y, rows=3, counts=weights, **QUICK)
    copied = breakdown.guarantee(LOGISTIC, X.repeat(weights, 0), Y.repeat(weights), rows=3, **QUICK)
    assert weighted.metrics.accuracy.proved == copied.metrics.accuracy.proved > 0.5
    assert weighted.predictions.n == weights.sum()
    assert weighted.scores()["predicted"].len() == len(Y)


def test_harden_gives_an_estimator_whose_floor_a_guarantee_bears_out():
    asked = {"losses": ["logistic"], "tolerate": 0.04, **QUICK}
    result = breakdown.harden(LogisticRegression(C=100), X, Y, **asked)
    floor = result.candidates[0].guarantee.balanced_accuracy.proved
    again = breakdown.guarantee(result.estimator, X, Y, fraction=0.04, **QUICK)
    assert again.metrics.balanced_accuracy.proved == floor > 0.5
    assert result.estimator.classes_.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize(
    "perturbation",
    [
        {"type": "label_flip", "levels": [0, 22]},
        {"type": "adversarial", "levels": [0, 10]},
        {"type": "outlier", "levels": [0, 30], "count": 7},
    ],
)
def test_pab_breaks_only_under_contamination(perturbation):
    result = breakdown.pab(
        LOGISTIC,
        X,
        Y,
        perturbation=perturbation,
        replications=3,
        criterion={"type": "angle", "degrees": 60},
    )
    clean, worst = result.curves[0].points
    assert (clean.pab, clean.weakest_pair, worst.pab) == (0, None, 1)
    assert clean.test_error < 0.2 < worst.test_error
    assert all(repr(name) in result.summary for name in worst.weakest_pair)


def test_a_report_keeps_a_class_as_text():
    labels = np.where(Y == "b", "<b>$x$", Y)
    for result in (
        breakdown.audit(LOGISTIC, X, labels, **QUICK),
        breakdown.guarantee(LOGISTIC, X, labels, rows=1, **QUICK),
    ):
        assert "&lt;b&gt;$x$" in result.report()
        assert "<b>$x$" not in result.report()
