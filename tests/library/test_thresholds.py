"""Thresholds in the library, against the user's own scikit-learn and statsmodels objects."""

import pickle
from itertools import combinations

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC

import breakdown
from breakdown import RobustClassifier
from breakdown.estimators.inputs import InputError
from breakdown.verification import Rejected, folder, verify
from tests.library.any_estimator import with_witness

N = 40
RNG = np.random.default_rng(5)
Y = np.resize(["no", "yes"], N)
X = RNG.normal(size=(N, 2)) + np.outer(2.0 * (Y == "yes") - 1, [1.1, 0.3])
WEIGHTS = RNG.choice([0.5, 1.0, 2.0], N)
QUICK = {"effort": "quick", "draws": 0}
Fixed = FixedThresholdClassifier


def logistic(**settings):
    return LogisticRegression(**{"C": 0.2, "solver": "newton-cholesky", "tol": 1e-10} | settings)


def flipped(rows):
    return np.where(np.isin(np.arange(N), rows), np.roll(Y, 1), Y)


def codes(result):
    return [each.code for each in result.warnings]


def assert_true_of(predict, result):
    """`predict` trains on some labels and predicts X. It is tried on the witness."""
    clean, accuracy, scores = predict(Y), result.metrics.accuracy, result.scores()
    assert accuracy.clean == pytest.approx(np.mean(clean == Y))
    assert result.fit.training_error == pytest.approx(np.mean(clean != Y))
    after = predict(with_witness(X, Y, result.witness)[1])
    assert accuracy.shown == pytest.approx(np.mean(after == Y))
    assert result.witness.clean_error == pytest.approx(np.mean(after != Y))
    assert {*np.array(scores["status"])[after != clean]} <= {"changed"}
    if "predicted" in scores.columns:
        assert [*scores["predicted"]] == [*clean]
        above = np.array(scores["score"]) - np.array(scores["score_threshold"])
        assert np.all((above > 0) == (clean == "yes"), where=np.abs(above) > 1e-12)
    else:
        assert np.array_equal(np.array(scores["score"]) > 0, clean == "yes")


def assert_proved_of(predict, result):
    """For one bad row, against every flip."""
    assert_true_of(predict, result)
    every = np.array([predict(flipped(rows)) for rows in ((), *combinations(range(N), 1))])
    assert result.method == "proof"
    assert 0.5 < result.metrics.accuracy.proved <= (every == Y).mean(axis=1).min() + 1e-9
    proved = np.array(result.scores()["status"]) == "proved"
    assert proved.any() and (every == every[0])[:, proved].all()


def refitting(model, **options):
    return lambda labels: clone(model).fit(X, labels, **options).predict(X)


PROVED = {
    "plain": Fixed(logistic(), threshold=0.3),
    "auto": Fixed(logistic()),
    "first class": Fixed(logistic(), threshold=0.3, pos_label="no"),
    "score": Fixed(logistic(), threshold=0.6, response_method="decision_function"),
    "first class's score": Fixed(RidgeClassifier(alpha=9), threshold=0.3, pos_label="no"),
    "around a pipeline": Fixed(make_pipeline(StandardScaler(), logistic()), threshold=0.65),
    "last step": make_pipeline(
        StandardScaler(), Fixed(LinearSVC(C=0.05, tol=1e-10), threshold=-0.3)
    ),
    "frozen step": Fixed(
        make_pipeline(FrozenEstimator(StandardScaler().fit(X)), logistic()), threshold=0.35
    ),
    "twice": Fixed(Fixed(logistic(), threshold=0.9), threshold=0.35),
    "in a search": GridSearchCV(
        Fixed(RidgeClassifier(), threshold=0.25), {"estimator__alpha": [8, 16]}, cv=2
    ),
    "ours": RobustClassifier("logistic", C=0.2, threshold=0.3),
}


@pytest.mark.parametrize("name", PROVED)
def test_a_fixed_threshold_is_proved(name):
    model = PROVED[name]
    given = clone(model).fit(X, Y) if len(name) % 2 else model
    assert_proved_of(refitting(model), breakdown.guarantee(given, X, Y, rows=1, **QUICK))


def test_weights_reach_the_classifier_with_or_without_routing():
    def predict(labels):
        return Fixed(logistic().fit(X, labels, WEIGHTS), threshold=0.3).predict(X)

    asked = {"rows": 1, "sample_weight": WEIGHTS, "X_test": X, "y_test": Y} | QUICK
    results = [
        breakdown.guarantee(Fixed(logistic().fit(X, Y, WEIGHTS), threshold=0.3), X, Y, **asked)
    ]
    with config_context(enable_metadata_routing=True):
        routed = Fixed(logistic().set_fit_request(sample_weight=True), threshold=0.3)
        results.append(breakdown.guarantee(routed, X, Y, **asked))
    worst = min(np.mean(predict(flipped([row])) == Y) for row in range(N))
    for result in results:
        assert [*result.scores()["predicted"]] == [*predict(Y)]
        assert result.metrics.accuracy.proved == pytest.approx(worst)


class Sharpened(LogisticRegression):
    def predict_proba(self, X):
        return super().predict_proba(3 * X)


UNPROVED = {
    "tuned": (
        TunedThresholdClassifierCV(logistic(), cv=2, thresholds=[0.3, 0.4, 0.6]),
        "the threshold that TunedThresholdClassifierCV tunes.*FixedThresholdClassifier",
    ),
    "calibrated": (
        Fixed(CalibratedClassifierCV(RidgeClassifier(), cv=2), threshold=0.3),
        "the calibration of CalibratedClassifierCV.*FixedThresholdClassifier",
    ),
    "searched": (
        GridSearchCV(Fixed(RidgeClassifier()), {"threshold": [-0.3, 0.2]}, cv=2),
        "the threshold that GridSearchCV chooses.*FixedThresholdClassifier",
    ),
    "Platt": (
        Fixed(SVC(kernel="linear", probability=True, random_state=0), threshold=0.3),
        "not known to be the logistic",
    ),
    "subclass": (Fixed(Sharpened(), threshold=0.3), "not known to be the logistic"),
    "certain": (Fixed(logistic(), threshold=1.0), "too near a probability of 0 or 1"),
    "no spec": (Fixed(GaussianNB(), threshold=0.2, pos_label="no"), "GaussianNB"),
}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", UNPROVED)
def test_any_other_is_refitted_whole(name):
    model, reason = UNPROVED[name]
    result = breakdown.guarantee(model, X, Y, rows=2, **QUICK)
    assert (result.method, result.metrics.accuracy.proved) == ("refits", None)
    assert all(part in result.no_proof_reason for part in reason.split(".*"))
    assert_true_of(refitting(model), result)


@pytest.mark.parametrize("model", [PROVED["first class"], UNPROVED["tuned"][0]])
def test_a_prediction_is_the_model_s_own(model):
    fitted = clone(model).fit(X, Y)
    row = int(np.abs(fitted.predict_proba(X)[:, 1] - 0.75).argmin())
    criterion = {"type": "prediction", "row": {"x0": X[row, 0], "x1": X[row, 1]}}
    result = breakdown.audit(fitted, X, Y, criterion=criterion, **QUICK)
    after = refitting(model)(with_witness(X, Y, result.witness)[1])
    assert after[row] != fitted.predict(X)[row]
    values = result.criterion_values
    assert values.clean > values.limit > values.shown


def by_probability(model, threshold):
    def predict(labels):
        chances = clone(model).fit(X, labels).predict_proba(X)[:, 1]
        return np.where(chances > threshold, "yes", "no")

    return predict


@pytest.mark.parametrize(
    "model", [logistic(), {"loss": "logistic", "C": 0.2, "standardize": False}]
)
def test_the_keyword_is_proved(model):
    result = breakdown.guarantee(model, X, Y, rows=1, threshold=0.3, **QUICK)
    assert result.model.threshold == 0.3
    assert_proved_of(by_probability(logistic(), 0.3), result)


def test_the_keyword_takes_a_statsmodels_result():
    def fit(labels):
        return sm.Logit((labels == "yes") * 1, sm.add_constant(X)).fit(disp=0)

    result = breakdown.guarantee(fit(Y), rows=1, threshold=0.25, **QUICK)
    every = [np.mean((fit(flipped([row])).predict() > 0.25) == (Y == "yes")) for row in range(N)]
    accuracy = result.metrics.accuracy
    assert accuracy.clean == pytest.approx(np.mean((fit(Y).predict() > 0.25) == (Y == "yes")))
    assert accuracy.proved == pytest.approx(min(every)) and accuracy.shown in every


@pytest.mark.parametrize(
    "model",
    [KNeighborsClassifier(5), {"estimator": "KNeighborsClassifier", "params": {"n_neighbors": 5}}],
)
def test_a_probability_at_the_threshold_is_not_above_it(model):
    result = breakdown.guarantee(model, X, Y, rows=2, threshold=0.2, **QUICK)
    assert_true_of(by_probability(KNeighborsClassifier(5), 0.2), result)


def test_a_named_estimator_s_threshold_is_of_the_positive_class():
    model = {"estimator": "KNeighborsClassifier", "threshold": 0.2}
    scores = breakdown.guarantee(model, X, Y, rows=1, positive="no", **QUICK).scores()
    chances = KNeighborsClassifier().fit(X, Y).predict_proba(X)[:, 0]
    assert [*scores["predicted"]] == [*np.where(chances > 0.2, "no", "yes")]
    assert scores["score_threshold"][0] == pytest.approx(2 * 0.2 - 1)


@pytest.mark.parametrize(
    "model", [logistic(), {"loss": "logistic", "C": 0.2, "standardize": False}]
)
def test_pab_counts_errors_at_the_threshold(model):
    flips = {"type": "label_flip", "levels": [0]}
    result = breakdown.pab(
        model,
        X,
        Y,
        X_test=X,
        y_test=Y,
        threshold=0.2,
        perturbation=flips,
        replications=2,
        whole_table=True,
    )
    wrong = by_probability(logistic(), 0.2)(Y) != Y
    assert result.curves[0].points[0].test_error == pytest.approx(wrong.mean())


@pytest.mark.parametrize(
    ("model", "positive"),
    [(PROVED["around a pipeline"], None), ({"loss": "logistic", "C": 1, "threshold": 0.65}, "no")],
)
def test_harden_keeps_the_probability_that_the_threshold_stands_for(model, positive):
    result = breakdown.harden(
        model, X, Y, 0.025, losses=["square"], positive=positive, effort="quick"
    )
    scores = {"logistic": 0.65, "square": 2 * 0.65 - 1}
    found = {each.model.loss: each.model.threshold for each in result.candidates}
    assert found == pytest.approx(scores)
    choice = next(each for each in result.candidates if each.chosen)
    built = [result.estimator]
    if positive:
        built.append(eval(result.python).fit(X, Y))
    for estimator in built:
        assert np.mean(estimator.predict(X) == Y) == pytest.approx(choice.guarantee.accuracy.clean)


def test_a_grid_is_tuned_at_the_threshold():
    """A heavy penalty leaves every probability near a half, which is above 0.3."""
    grid = {"loss": "logistic", "regularization_grid": [1e3, 0.01]}
    assert RobustClassifier(**grid).fit(X, Y).regularization_ == [1e3]
    assert RobustClassifier(**grid, threshold=0.3).fit(X, Y).regularization_ == [0.01]


def test_a_classifier_that_was_pickled_without_a_threshold_predicts_as_before():
    model = RobustClassifier("hinge").fit(X, Y)
    expected = model.predict(X)
    del model.threshold
    loaded = pickle.loads(pickle.dumps(model))
    assert np.array_equal(loaded.predict(X), expected) and clone(loaded).threshold is None


THREE = np.resize(["a", "b", "c"], N)


@pytest.mark.parametrize(
    ("model", "y", "threshold", "cause"),
    [
        ({"loss": "logistic", "C": 1}, Y, 1.5, "between 0 and 1"),
        (logistic(), Y, 0, "between 0 and 1"),
        (logistic(), Y, "auto", "Give a probability"),
        (logistic(), THREE, 0.3, "divides two classes"),
        ({"loss": "hinge", "C": 1}, THREE, 0.3, "divides two classes"),
        ({"estimator": "KNeighborsClassifier"}, THREE, 0.3, "divides two classes"),
        (RobustClassifier("hinge", threshold=0.3), THREE, None, "divides two classes"),
        ({"loss": "hinge", "C": 1, "threshold": 0.2}, Y, 0.3, "Give one"),
        (Fixed(logistic()), Y, 0.3, "a threshold of its own"),
        (Fixed(logistic(), threshold=0.3, pos_label="maybe"), Y, None, "none of the classes"),
        (Fixed(FrozenEstimator(logistic().fit(X, Y))), Y, None, "nothing in it is trained"),
        (Fixed(logistic().fit(X[:9], Y[:9])), Y, None, "another model than yours"),
    ],
)
def test_a_threshold_that_means_nothing_is_refused(model, y, threshold, cause):
    with pytest.raises(InputError, match=cause):
        breakdown.guarantee(model, X, y, rows=1, threshold=threshold, **QUICK)


@pytest.mark.parametrize(
    ("columns", "last", "is_warned"),
    [
        ([0, 1], [logistic()], False),
        ([0, 1], [StandardScaler(), logistic()], False),
        ([0, 1, 1], [logistic()], True),
        ([0, 1], [logistic(C=np.inf)], True),
    ],
)
def test_only_a_ridge_may_have_every_level_without_a_warning(columns, last, is_warned):
    levels = np.column_stack([np.arange(N) // 2 % 2, np.arange(N) % 3])[:, columns]
    model = make_pipeline(OneHotEncoder(sparse_output=False), *last)
    result = breakdown.guarantee(model, levels, Y, rows=1, **QUICK)
    assert ("collinear_features" in codes(result)) == is_warned


@pytest.mark.parametrize("rows", [X, sparse.random_array((N, 300), density=0.05, rng=0).tocsr()])
def test_the_evidence_of_a_threshold_is_checked(rows, tmp_path):
    model = {"loss": "logistic", "C": 0.2, "standardize": False, "threshold": 0.49}
    result = breakdown.guarantee(model, rows, Y, rows=1, **QUICK)
    chances = logistic().fit(rows, Y).predict_proba(rows)[:, 1]
    assert result.metrics.accuracy.clean == pytest.approx(np.mean((chances > 0.49) == (Y == "yes")))
    assert "A score above -0.04" in result.report()
    result.save_evidence(tmp_path)
    evidence = folder.read(tmp_path)
    assert "Every line of scores.csv follows." in verify(evidence)
    evidence.scores.score_threshold = 0.0
    with pytest.raises(Rejected, match="score_threshold"):
        [*verify(evidence)]
