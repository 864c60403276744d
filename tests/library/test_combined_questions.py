"""Metrics, suspects, steps and the curve together, against scikit-learn's own refits."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import breakdown
from breakdown.results.curves import counts_of
from tests.maths.reference import two_clouds

FEATURES, SIGNS = two_clouds(1, 100, 3, 0.7)
LABELS = (SIGNS > 0).astype(int)
X, y, X_TEST, Y_TEST = FEATURES[:40], LABELS[:40], FEATURES[40:], LABELS[40:]
ROWS = {"X": X, "y": y, "X_test": X_TEST, "y_test": Y_TEST, "effort": "quick"}
SPEC = {"loss": "logistic", "C": 0.05}


@pytest.mark.parametrize("standardize", [True, False])
def test_a_curve_allows_for_the_scaling_while_a_first_level_keeps_a_row(standardize, tmp_path):
    far, sites = X.copy(), np.where(np.arange(40) < 2, "a", "b")
    far[5, 0] = 25
    frames = {
        "X": pd.DataFrame(far, columns=[*"uvw"]).assign(site=sites),
        "X_test": pd.DataFrame(X_TEST, columns=[*"uvw"]).assign(site="b"),
    }
    spec = SPEC | {"standardize": standardize}
    asked = {"rows": 2, "contamination": "drop", "metrics": ["log_loss"], "draws": 0}
    result = breakdown.guarantee(spec, **ROWS | frames, **asked)

    rows, scored = np.column_stack([far, sites == "b"]), np.column_stack([X_TEST, np.ones(60)])
    model = make_pipeline(
        StandardScaler(with_std=standardize), LogisticRegression(C=0.05, tol=1e-10)
    )
    worst = max(
        log_loss(Y_TEST, model.fit(rows[kept], y[kept]).predict_proba(scored))
        for kept in ~np.eye(40, dtype=bool)
    )
    one, two = (point.metrics["log_loss"] for point in result.curve)
    assert worst - 1e-7 <= one.proved < worst + 0.01 and two.proved is None
    assert "the first level of 'site'" in result.no_proof_reason
    result.save_evidence(tmp_path)
    assert breakdown.verify(tmp_path)


def test_a_random_set_has_no_more_rows_than_can_go_bad():
    result = breakdown.guarantee(SPEC, **ROWS, rows=8, suspect=np.arange(40) < 3, draws=4)
    assert result.random.rows == 3 and "4 random sets of 3," in result.summary


def test_an_intercept_that_ties_leaves_a_witness_its_auc():
    # One flip evens the classes, and then every intercept near 0 is as good under the hinge.
    kept = np.r_[np.flatnonzero(LABELS == 0)[:9], np.flatnonzero(LABELS == 1)[:11]]
    rows, labels = FEATURES[kept], LABELS[kept]
    spec = {"loss": "hinge", "C": 0.01, "standardize": False}
    asked = {"rows": 1, "metrics": ["roc_auc"], "draws": 0, "suspect": labels == 1}
    result = breakdown.guarantee(spec, **ROWS | {"X": rows, "y": labels}, **asked)
    (flip,) = result.witnesses["roc_auc"].replacements
    labels[flip.row_indices] = 0
    scores = SVC(kernel="linear", C=0.01, tol=1e-9).fit(rows, labels).decision_function(X_TEST)
    assert result.metrics.roc_auc.shown == pytest.approx(roc_auc_score(Y_TEST, scores))


def test_a_summary_says_each_thing_once():
    asked = {"rows": 16, "metrics": ["roc_auc", "precision", "log_loss"], "draws": 3}
    spec = SPEC | {"threshold": 0.45}
    result = breakdown.guarantee(spec, **ROWS, **asked, suspect=np.arange(40) < 30)
    assert result.most_proved("roc_auc").rows < 16
    for words in ("training labels", "suspect rows", "test rows", "threshold", "the median"):
        assert result.summary.count(words) == 1, words
    assert result.summary.count(f"clean {result.metrics.roc_auc.clean:.3f}") == 1
    assert "take AUC to" in result.summary


def test_a_curve_has_a_count_between_its_last_proof_and_a_far_one():
    request = SimpleNamespace(bad_rows=lambda _: 375, curve=True)
    counts = counts_of(request, SimpleNamespace(dataset=None), [9, 11, 13])
    assert counts == [1, 9, 11, 13, 44, 150, 375]
