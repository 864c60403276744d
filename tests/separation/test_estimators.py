"""Hidden logistic regression and the paper's directions, against scikit-learn."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit
from sklearn.covariance import MinCovDet
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from breakdown.separation.design import Design
from breakdown.separation.upper_bounds import Approximations
from tests.separation.checks import run_overlap


def noisy_table(n=120):
    rng = np.random.default_rng(3)
    features = np.c_[rng.normal(size=(n, 2)) * [1, 30] + [0, 200], rng.integers(2, size=n)].round(2)
    return features, np.where(features @ [2, 0, 1] + rng.logistic(size=n) > 0, 1.0, -1.0)


def pseudo_responses(signs):
    share = np.mean(signs > 0)
    return np.where(signs > 0, 1 + share * 0.01, share * 0.01) / 1.01


def weighted_fit(features, signs, weights):
    """A fractional response is a one and a zero with weights."""
    ones = pseudo_responses(signs)
    model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(
        np.tile(features, (2, 1)),
        np.repeat([1, 0], len(signs)),
        sample_weight=np.append(weights * ones, weights * (1 - ones)),
    )
    return np.append(model.intercept_, model.coef_)


def test_mel_with_its_standard_errors_and_odds_ratios():
    features, signs = noisy_table()
    mel = run_overlap(features, signs).hidden_logistic.mel
    theta, design = weighted_fit(features, signs, 1), np.c_[np.ones(len(signs)), features]
    assert [mel.intercept, *mel.coefficients] == pytest.approx(theta, rel=1e-7)
    information = approx_fprime(theta, lambda t: design.T @ expit(design @ t), 1e-9)
    errors = np.sqrt(np.diag(np.linalg.inv(information)))
    assert [mel.intercept_standard_error, *mel.standard_errors] == pytest.approx(errors, rel=1e-3)
    assert mel.odds_ratios == pytest.approx(np.exp(theta[1:]))
    assert mel.odds_ratios_high == pytest.approx(np.exp(theta + 1.96 * errors)[1:], rel=1e-2)


def test_wemel_resists_leverage_points_that_turn_mel():
    features, signs = noisy_table()
    features[:4, 0], signs[:4] = [40, 41, 42, 43], -1
    hidden = run_overlap(features, signs).hidden_logistic
    distances = MinCovDet(support_fraction=0.75, random_state=0).fit(features[:, :2]).dist_
    cutoff = np.quantile(distances, 0.75)
    expected = weighted_fit(features, signs, cutoff / np.maximum(distances, cutoff))
    assert hidden.wemel.coefficients == pytest.approx(expected[1:], rel=0.02, abs=1e-3)
    assert hidden.mel.coefficients[0] < 0.1 < 1 < hidden.wemel.coefficients[0]
    assert (hidden.leverage_features, hidden.wemel.n_downweighted) == (["x1", "x2"], 30)


@pytest.mark.parametrize(
    ("method", "peer"),
    [
        ("logistic", LogisticRegression(C=np.inf, tol=1e-10)),
        ("discriminant", LinearDiscriminantAnalysis()),
        ("svm", SVC(kernel="linear", C=1e5 / 3)),
    ],
)
def test_directions_are_those_of_the_methods_they_are_named_for(method, peer):
    features, signs = noisy_table(40)
    design = Design.of(features, signs)
    direction = getattr(Approximations(design, np.arange(len(design.rows))), method)()[0]
    ours = (design.frame.rows @ direction)[design.places] * signs
    theirs = make_pipeline(StandardScaler(), peer).fit(features, signs).decision_function(features)
    assert np.corrcoef(ours, theirs)[0, 1] > 0.9999
