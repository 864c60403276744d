"""RobustClassifier is a scikit-learn estimator, and its fit is the service's."""

import pickle

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import check_estimator

from breakdown import InputError, RobustClassifier
from tests.library.tables import numbers


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [RobustClassifier(effort="quick"), RobustClassifier("logistic", kernel="gaussian")],
    ids=["sigmoid", "logistic"],
)
def test_it_passes_scikit_learns_checks(estimator):
    check_estimator(estimator)


@pytest.mark.parametrize("seed", range(4))
def test_a_sigmoid_fit_is_the_same_whichever_descent_wins(seed):
    rng = np.random.default_rng(seed)
    rows, weights = rng.normal(size=(40, 5)), rng.integers(0, 4, 40)
    labels = rows[:, 0] + rng.normal(size=40) / 2 > 0
    weighted = RobustClassifier(effort="quick").fit(rows, labels, weights)
    repeated = RobustClassifier(effort="quick").fit(rows.repeat(weights, 0), labels.repeat(weights))
    assert weighted.coef_ == pytest.approx(repeated.coef_, abs=1e-11)


@pytest.mark.parametrize(
    "spec",
    [
        {"loss": "sigmoid", "regularization": 0.01, "class_weight": {"Ill": 2}},
        {"loss": "hinge", "rho": 0.5, "C": 1, "kernel": {"type": "polynomial", "degree": 2}},
        {"loss": "psi", "regularization_grid": [0.01, 0.1], "fit_intercept": False},
    ],
)
def test_its_fit_is_the_services(client, spec):
    X, y = numbers()
    ours = pickle.loads(pickle.dumps(RobustClassifier(**spec).fit(X, y)))
    dataset = client.upload(X, y, positive=ours.classes_[1])
    job = client.run({"kind": "fit", "dataset_id": dataset.id, "model": spec})
    rows = {"columns": [*X], "rows": X.to_numpy().tolist()}
    theirs = client.request("POST", f"/v1/jobs/{job.id}/predictions", json=rows).json()
    assert ours.decision_function(X) == pytest.approx(theirs["scores"], abs=1e-9)
    assert ours.predict(X).tolist() == theirs["labels"]


def test_it_is_searched_in_a_pipeline_and_calibrated():
    X, y = numbers()
    pipeline = make_pipeline(MinMaxScaler(), RobustClassifier("hinge", effort="quick"))
    search = GridSearchCV(pipeline, {"robustclassifier__rho": [0.5, 1]}, cv=2).fit(X, y)
    assert search.best_score_ > 0.75 and not hasattr(search, "predict_proba")
    calibrated = CalibratedClassifierCV(search.best_estimator_, ensemble=False, cv=3).fit(X, y)
    order = np.argsort(search.decision_function(X))
    assert np.all(np.diff(calibrated.predict_proba(X)[order, 1]) >= 0)


def test_the_logistic_loss_has_scikit_learns_probabilities():
    X, y = numbers()
    ours = RobustClassifier("logistic", C=0.5, standardize=False).fit(X, y)
    theirs = LogisticRegression(C=0.5, tol=1e-10).fit(X, y)
    assert ours.predict_proba(X) == pytest.approx(theirs.predict_proba(X), abs=1e-6)
    assert ours.coef_ == pytest.approx(theirs.coef_, abs=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "huber"}, "`loss`"),
        ({"C": 1, "regularization": 1}, "only one"),
        ({"class_weight": {"ill": 2}}, "classes are"),
        ({"effort": "slow"}, "`effort`"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(InputError, match=message):
        RobustClassifier(**options).fit(*numbers())
