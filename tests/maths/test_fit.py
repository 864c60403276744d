"""The `fit` job, against scikit-learn."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from breakdown.errors import MethodError
from breakdown.model import kernels as kernel_factor
from breakdown.model.kernels import Kernel, Monomials
from breakdown.model.losses import LOSSES
from breakdown.model.predictor import Predictor
from breakdown.model.spec import ModelSpec
from tests.maths.jobs import context_of, run, wdbc
from tests.maths.reference import two_clouds


def fitted(features, signs, **model):
    context = context_of(features, signs)
    result = run("fit", context, model=model, effort="quick")
    return result, Predictor.from_bytes(context.attachments["predictor"])


def test_a_balanced_logistic_pipeline_is_matched():
    features, signs = wdbc()
    peer = LogisticRegression(C=1, class_weight="balanced", solver="newton-cholesky", tol=1e-12)
    pipeline = make_pipeline(StandardScaler(), peer).fit(features, signs)
    result, predictor = fitted(features, signs, loss="logistic", C=1, class_weight="balanced")
    np.testing.assert_allclose(result.fit.standardized_coefficients, peer.coef_[0], atol=1e-5)
    scores = result.fit.intercept + features @ result.fit.coefficients
    np.testing.assert_allclose(scores, pipeline.decision_function(features), atol=1e-4)
    probabilities = predictor.probabilities(predictor.scores(features))
    np.testing.assert_allclose(probabilities, pipeline.predict_proba(features)[:, 1], atol=1e-5)


def test_an_elastic_net_is_matched():
    features, signs = two_clouds(0, n=200, dimension=8)
    peer = LogisticRegression(C=0.1, l1_ratio=1 / 3, solver="saga", tol=1e-10, max_iter=10_000)
    result, _ = fitted(features, signs, loss="logistic", C=0.1, l1_ratio=0.5, standardize=False)
    np.testing.assert_allclose(
        result.fit.coefficients, peer.fit(features, signs).coef_[0], atol=1e-6
    )


@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        ({"type": "linear"}, {"kernel": "linear"}),
        ({"type": "gaussian"}, {"kernel": "rbf", "gamma": 1 / 30}),
        ({"type": "polynomial"}, {"kernel": "poly", "degree": 2, "gamma": 1, "coef0": 1}),
        (
            {"type": "polynomial", "degree": 3, "coef0": 2},
            {"kernel": "poly", "degree": 3, "gamma": 1, "coef0": 2},
        ),
    ],
)
def test_an_svc_is_matched_on_new_rows(kernel, options):
    features, signs = wdbc()
    peer = make_pipeline(StandardScaler(), SVC(C=1, class_weight={1: 2}, tol=1e-9, **options))
    peer.fit(features[::2], signs[::2])
    _, predictor = fitted(
        features[::2], signs[::2], loss="hinge", C=1, kernel=kernel, class_weight={"yes": 2}
    )
    expected = peer.decision_function(features[1::2])
    np.testing.assert_allclose(predictor.scores(features[1::2]), expected, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize(("degree", "coef0"), [(1, 1), (2, 0), (3, 0.5), (4, 2)])
def test_monomials_reproduce_the_kernel(degree, coef0):
    rows = np.random.default_rng(0).normal(size=(6, 3))
    kernel = Kernel("polynomial", degree, coef0)
    lifted = Monomials(kernel, 3)(rows)
    expected = polynomial_kernel(rows, degree=degree, gamma=1, coef0=coef0)
    np.testing.assert_allclose(lifted @ lifted.T + coef0**degree, expected)
    assert lifted.shape[1] + (coef0 > 0) == kernel.dimension(3)


def test_a_low_rank_factor_bounds_what_it_misses(monkeypatch):
    monkeypatch.setattr(kernel_factor, "_BLOCK", 150)
    rows, _ = two_clouds(0, n=400, dimension=6)
    weights = np.random.default_rng(0).uniform(0.5, 2, 400) / 400
    spec = ModelSpec(LOSSES["hinge"], kernel=Kernel("gaussian", gamma=0.2), standardize=False)
    space = spec.space(rows, landmark_rows=np.arange(40))
    missed = rbf_kernel(rows, gamma=0.2) - space.features @ space.features.T
    largest = np.linalg.eigvalsh(missed * np.sqrt(np.outer(weights, weights)))[-1]
    assert largest <= space.residual(weights) <= 10 * largest


def test_the_gaussian_kernel_keeps_its_digits_far_from_the_centre():
    rows, _ = two_clouds(0, n=20)
    far, near = rows.copy(), rows.copy()
    far[:, 0], near[:, 0] = (np.arange(20) % 2 * distance for distance in (1e10, 100))
    gram = Kernel("gaussian", gamma=0.3).between(far, far)
    np.testing.assert_allclose(gram, rbf_kernel(near, gamma=0.3), atol=1e-10)


def test_an_extended_factor_holds_the_new_points():
    rows, _ = two_clouds(0, n=30)
    new = np.vstack([rows[:1], rows[:3] + 1])
    spec = ModelSpec(LOSSES["hinge"], kernel=Kernel("gaussian", gamma=0.2), standardize=False)
    space = spec.space(rows).spanning(new)
    coordinates = np.vstack([space.features, space.embed(new)])
    expected = rbf_kernel(np.vstack([rows, new]), gamma=0.2)
    np.testing.assert_allclose(coordinates @ coordinates.T, expected, atol=1e-8)


def test_a_wide_table_is_solved_in_the_span_of_its_rows():
    features, signs = two_clouds(0, n=30, dimension=400)
    assert ModelSpec(LOSSES["hinge"]).space(features).features.shape == (30, 30)
    result, _ = fitted(features, signs, loss="hinge", C=0.01, standardize=False)
    peer = SVC(C=0.01, kernel="linear", tol=1e-10).fit(features, signs)
    np.testing.assert_allclose(result.fit.coefficients, peer.coef_[0], atol=1e-5)


@pytest.mark.parametrize("loss", LOSSES)
def test_units_do_not_change_a_standardised_fit(loss):
    features, signs = two_clouds(0)
    plain, _ = fitted(features, signs, loss=loss)
    scaled, _ = fitted(features * [1e10, 1, 1e-8, 1e3] + [0, 1e6, 0, 1e10], signs, loss=loss)
    assert scaled.fit.objective == pytest.approx(plain.fit.objective, rel=1e-6)


@pytest.mark.parametrize("loss", LOSSES)
def test_raw_features_near_1e10_work(loss):
    features, signs = two_clouds(0)
    plain, _ = fitted(features, signs, loss=loss, regularization=0.01, standardize=False)
    shifted, _ = fitted(features + 1e10, signs, loss=loss, regularization=0.01, standardize=False)
    huge, _ = fitted(features * 1e10, signs, loss=loss, regularization=0.01, standardize=False)
    assert shifted.fit.objective == pytest.approx(plain.fit.objective, rel=1e-4)
    assert huge.fit.converged
    assert huge.fit.objective < plain.fit.objective


def test_duplicate_columns_share_their_coefficient_without_a_penalty():
    features, signs = two_clouds(0, distance=0.4)
    single, _ = fitted(features, signs, loss="logistic", regularization=0)
    double, _ = fitted(features[:, [0, 0, 1, 2, 3]], signs, loss="logistic", regularization=0)
    assert sum(double.fit.coefficients[:2]) == pytest.approx(single.fit.coefficients[0])


def test_no_penalty_on_separated_rows_points_to_the_overlap_job():
    with pytest.raises(MethodError, match="`overlap`") as caught:
        fitted(*wdbc(), loss="logistic", regularization=0)
    assert caught.value.code == "separated_data"


def test_a_grid_takes_the_largest_of_the_best():
    features, signs = two_clouds(0, distance=6)
    result, _ = fitted(features, signs, loss="hinge", regularization_grid=[0.001, 1e4, 0.1])
    errors = {point.regularization: point.cv_error for point in result.tuning}
    assert errors == {1e4: 0.4, 0.1: 0, 0.001: 0}
    assert result.fit.regularization == 0.1


def test_a_constant_fit_is_flagged():
    result, _ = fitted(*two_clouds(0), loss="sigmoid", regularization=100)
    assert [warning.code for warning in result.warnings] == ["degenerate_fit"]
    assert not any(result.fit.coefficients)
