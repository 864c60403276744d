"""A probit as a classifier, against statsmodels' own."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.stats import norm
from sklearn.model_selection import FixedThresholdClassifier

import breakdown
from breakdown.api_schemas.models import Model
from breakdown.model.predictor import Predictor
from breakdown.prover.drivers import searching_only
from breakdown.solvers import solve
from breakdown.verification import NOT_CHECKED, Rejected, verify
from breakdown.verification.fits import second_opinion
from tests.classes.jobs import clouds, evidence_of
from tests.maths.jobs import context_of, run
from tests.maths.reference import cloud_problem

PROBIT = {"loss": "probit", "standardize": False}
rng = np.random.default_rng(1)
X = rng.normal(size=(60, 2))
Y = 1 * (X @ [0.9, -0.25] + rng.normal(size=60) > 0)


def peer(rows=X, labels=Y):
    return sm.Probit(labels, sm.add_constant(rows)).fit(disp=0)


def test_the_classifier_gives_statsmodels_probabilities_and_cuts_them_at_its_threshold():
    model = breakdown.RobustClassifier(loss="probit", regularization=0, threshold=0.7).fit(X, Y)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], peer().predict(), atol=1e-7)
    assert (model.predict(X) == (peer().predict() > 0.7)).all()
    several = breakdown.RobustClassifier(loss="probit", regularization=0.1).fit(*clouds())
    assert not hasattr(several, "predict_proba")


def test_a_stored_predictor_gives_them_too():
    context = context_of(X, Y)
    run("fit", context, model=PROBIT | {"threshold": 0.7})
    stored = Predictor.from_bytes(context.attachments["predictor"])
    np.testing.assert_allclose(stored.probabilities(stored.scores(X)), peer().predict(), atol=1e-7)
    assert stored.cut == pytest.approx(norm.ppf(0.7))


def test_a_threshold_stands_for_the_same_probability_under_another_loss():
    model = Model(loss="probit", threshold=0.8)
    assert model.with_loss("logistic", None).threshold == 0.8
    assert model.capped(0.5).threshold == pytest.approx(norm.ppf(0.8))
    assert model.capped(0.5).with_loss("hinge", None).threshold == pytest.approx(0.6)
    assert Model(loss="hinge", threshold=0.6).with_loss("probit", None).threshold == 0.8
    assert model.for_other_class().threshold == 0.2


@pytest.mark.parametrize(
    ("method", "threshold"), [("predict_proba", 0.7), ("decision_function", norm.ppf(0.7))]
)
def test_a_threshold_around_the_classifier_is_proved_at_the_same_cut(method, threshold):
    inner = breakdown.RobustClassifier(loss="probit", regularization=0, standardize=False)
    model = FixedThresholdClassifier(inner, threshold=threshold, response_method=method).fit(X, Y)
    result = breakdown.guarantee(model, X, Y, rows=1, draws=0, effort="quick")
    accuracy = result.metrics.accuracy
    assert accuracy.clean == pytest.approx(np.mean((peer().predict() > 0.7) == Y))
    assert 0.4 < accuracy.proved <= accuracy.shown < accuracy.clean


@pytest.mark.parametrize("argument", ["refits", "region", "plane"])
def test_an_unpenalised_sign_is_proved_and_verified(argument):
    def changes(gone):
        return peer(np.delete(X, gone, 0), np.delete(Y, gone)).params[1] <= value

    value = peer().params[1] - 0.07
    criterion = {"type": "sign", "feature": "x1", "value": value}
    with searching_only(argument):
        evidence = evidence_of(
            "breakdown", PROBIT, (X, Y), criterion=criterion, contamination={"type": "drop"}
        )
    result, lines = evidence.result, [*verify(evidence)]
    assert 1 < result.rows_lower <= result.rows_upper
    assert not any(map(changes, combinations(range(len(Y)), 1)))
    assert changes(result.witness.dropped_row_indices)
    np.testing.assert_allclose(result.fit.standard_errors, peer().bse[1:], rtol=1e-6)
    assert any("is stationary" in line for line in lines)
    assert not any(line.startswith(NOT_CHECKED) for line in lines)


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize("intercept_scaling", [np.inf, 2.0, 0.0])
def test_the_independent_check_tells_a_fit_from_one_near_it(l1_ratio, intercept_scaling):
    problem = cloud_problem("probit", regularization=0.1, l1_ratio=l1_ratio)
    problem = replace(problem, intercept_scaling=intercept_scaling)
    fit = solve(problem)
    assert "is stationary" in next(second_opinion("the fit", "probit", problem, fit))
    with pytest.raises(Rejected, match="not stationary"):
        next(second_opinion("the fit", "probit", problem, problem.at(1.001 * fit.theta)))


@pytest.mark.parametrize(
    ("labels", "fields", "cause"),
    [(1 * (X[:, 0] > 0), {}, "separates"), (Y, {"metrics": ["brier"]}, "not for a probit's")],
)
def test_what_a_probit_cannot_answer_is_refused(labels, fields, cause):
    with pytest.raises(breakdown.ServiceError, match=cause):
        breakdown.guarantee(PROBIT, X, labels, rows=1, **fields)
