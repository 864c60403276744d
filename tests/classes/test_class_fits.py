import numpy as np
import pytest
from scipy.special import log_softmax, softmax
from sklearn.datasets import load_digits, load_wine
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.svm import LinearSVC

from breakdown.api_schemas.problems import ServiceError
from breakdown.errors import MethodError
from breakdown.proof.classes.region import least_weights, most_weights
from tests.classes.jobs import FLIPS, LOGISTIC, clouds, evidence_of

EXACT = {"solver": "newton-cholesky", "tol": 1e-12, "max_iter": 1000}
WEIGHTS = {"a": 0.5, "c": 3.0}


@pytest.mark.parametrize(
    ("model", "peer"),
    [
        ({}, LogisticRegression(**EXACT)),
        ({"class_weight": "balanced"}, LogisticRegression(class_weight="balanced", **EXACT)),
        ({"class_weight": WEIGHTS}, LogisticRegression(class_weight=WEIGHTS, **EXACT)),
        ({"fit_intercept": False}, LogisticRegression(fit_intercept=False, **EXACT)),
        (
            {"l1_ratio": 2 / 3},
            LogisticRegression(l1_ratio=0.5, solver="saga", tol=1e-9, max_iter=10**5),
        ),
        (
            {"loss": "squared_hinge", "intercept_scaling": 1, "class_weight": WEIGHTS},
            LinearSVC(class_weight=WEIGHTS, tol=1e-12),
        ),
        ({"loss": "square"}, RidgeClassifier(alpha=0.5)),
    ],
)
def test_a_fit_is_scikit_learns(model, peer):
    fit = evidence_of("fit", {"loss": "logistic", "C": 1, "standardize": False} | model).result.fit
    peer.fit(*clouds())
    assert (fit.classes, fit.intercept, fit.coefficients) == (["a", "b", "c"], None, None)
    np.testing.assert_allclose(fit.class_coefficients, peer.coef_, atol=2e-5)
    np.testing.assert_allclose(fit.intercepts, peer.intercept_, atol=2e-5)


@pytest.mark.parametrize("load", [load_wine, load_digits])
def test_unscaled_columns_are_fitted_as_by_scikit_learn(load):
    rows, labels = (each[:400] for each in load(return_X_y=True))
    model = {"loss": "logistic", "C": 1, "standardize": False}
    fit = evidence_of("fit", model, (rows, labels)).result.fit
    peer = LogisticRegression(**EXACT).fit(rows, labels)
    assert fit.converged
    np.testing.assert_allclose(fit.class_coefficients, peer.coef_, atol=1e-5)


def test_with_no_penalty_there_is_a_fit_only_if_the_classes_overlap():
    model, mixed = {"loss": "logistic", "regularization": 0}, clouds(spread=5)
    peer = LogisticRegression(C=np.inf, **EXACT).fit(*mixed)
    fit = evidence_of("fit", model, mixed).result.fit
    np.testing.assert_allclose(fit.class_coefficients, peer.coef_ - peer.coef_.mean(0), atol=1e-6)
    with pytest.raises(MethodError, match="separates"):
        evidence_of("fit", model)


def test_a_grid_is_tuned_for_all_classes_at_once():
    result = evidence_of("fit", {"loss": "logistic", "regularization_grid": [1e3, 0.01]}).result
    assert result.fit.regularization == 0.01
    assert result.tuning[0].cv_error > 0.5 > 0.1 > result.tuning[1].cv_error


@pytest.mark.parametrize("reach", [0.01, 1, 30])
def test_the_mean_curvature_along_any_move_is_within_its_bounds(reach):
    rng, steps = np.random.default_rng(0), np.linspace(0, 1, 4001)
    scores, moves = rng.normal(size=(2, 60, 4)) * [[[4]], [[reach]]]
    box, others = np.abs(moves[:, :, None] - moves[:, None]), ~np.eye(4, dtype=bool)
    chances = softmax(scores + steps[:, None, None] * moves, axis=2)
    mean = np.trapezoid(chances[..., None] * chances[:, :, None], steps, axis=0)[:, others]
    low = least_weights(scores, box)[:, others]
    high = most_weights(log_softmax(scores, axis=1), box)[:, others]
    assert np.all((low <= mean * (1 + 1e-5)) & (mean <= high * (1 + 1e-3)))
    assert reach > 0.01 or np.all(high < 1.2 * low)


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"model": LOGISTIC | {"kernel": {"type": "gaussian"}}}, "model"),
        ({"model": LOGISTIC | {"l1_ratio": 1}}, "model"),
        ({"criterion": {"type": "sign", "feature": "x1"}}, "class_value"),
        ({"criterion": {"type": "metric", "metric": "recall", "max_drop": 0}}, "class_value"),
        ({"angle_metric": "covariance"}, "angle_metric"),
        ({"reference_direction": [1, 0, 0]}, "reference_direction"),
    ],
)
def test_what_several_classes_cannot_answer_is_refused(fields, field):
    with pytest.raises(ServiceError) as refused:
        evidence_of("breakdown", **FLIPS, **fields)
    assert refused.value.problem.errors[0].field.endswith(field)


def test_a_kind_that_compares_two_classes_still_asks_for_the_positive():
    with pytest.raises(ServiceError, match="`positive`"):
        evidence_of("loss_design")


def test_a_misspelt_class_is_named_and_proves_nothing():
    rows, labels = clouds()
    labels[0] = "z"
    result = evidence_of("guarantee", LOGISTIC, (rows, labels), rows=1, **FLIPS).result
    assert "'z'" in next(each.message for each in result.warnings if each.code == "rare_class")
    assert (result.metrics.accuracy.proved, "1 row" in result.no_proof_reason) == (None, True)
