"""Any classifier is answered by refits, and the user's own code reproduces each figure."""

import numpy as np
import pytest
from imblearn.over_sampling import RandomOverSampler
from imblearn.pipeline import make_pipeline as with_samplers
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
)
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier

import breakdown
from tests.library.any_estimator import (
    QUICK,
    NearestMean,
    accuracy_after,
    blobs,
    in_polars,
    loans,
    notes,
    with_witness,
)

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def frames(form=lambda X: X):
    (X, y), (X_test, y_test) = loans(80, 0), loans(50, 1)
    return form(X), y, form(X_test), y_test


def texts():
    return *notes(60, 0), *notes(40, 1)


def counted_words():
    X, y, X_test, y_test = texts()
    words = CountVectorizer().fit(X)
    return words.transform(X), y, words.transform(X_test), y_test


def tree(**settings):
    return DecisionTreeClassifier(max_depth=3, random_state=0, **settings)


BOOSTING = HistGradientBoostingClassifier(max_iter=2, learning_rate=0.8, min_samples_leaf=4)
LIGHT = LGBMClassifier(n_estimators=3, learning_rate=0.6, min_child_samples=4, n_jobs=1)
ENCODED = make_column_transformer((OneHotEncoder(), ["grade"]), remainder="passthrough")
CASES = {
    "boosting, pandas": (BOOSTING, frames, "bounded"),
    "boosting, polars": (BOOSTING, lambda: frames(in_polars), "insert"),
    "LightGBM": (LIGHT, frames, "arbitrary"),
    "encoder and tree": (make_pipeline(ENCODED, tree()), frames, "insert"),
    "own class": (NearestMean(), lambda: blobs(3, np.float32), "arbitrary"),
    "threshold": (FixedThresholdClassifier(GaussianNB(), threshold=0.85), blobs, "label_flip"),
    "several-class SVC": (SVC(decision_function_shape="ovo"), lambda: blobs(4), "drop"),
    "sampler": (with_samplers(RandomOverSampler(random_state=3), RidgeClassifier()), blobs, "drop"),
    "texts": (make_pipeline(CountVectorizer(), MultinomialNB()), texts, "insert"),
    "several classes, sparse": (RidgeClassifier(), counted_words, "bounded"),
}


@pytest.mark.parametrize(("model", "rows", "threat"), CASES.values(), ids=CASES)
def test_the_users_own_fit_reproduces_the_figures(model, rows, threat, capfd, recwarn):
    X, y, X_test, y_test = rows()
    result = breakdown.guarantee(model, X, y, 4, None, threat, X_test, y_test, **QUICK)
    assert capfd.readouterr() == ("", "") and not recwarn.list
    accuracy = result.metrics.accuracy
    assert result.method == "refits" and accuracy.proved is None and not result.failed_trainings
    assert accuracy.shown < accuracy.clean and 0 < result.witness.size <= 4

    assert accuracy_after(model, X, y, X_test, y_test) == pytest.approx(accuracy.clean)
    bad = with_witness(X, y, result.witness)
    assert accuracy_after(model, *bad, X_test, y_test) == pytest.approx(accuracy.shown)
    assert len(result.to_frame()) == result.witness.size == len(result.rows_csv().splitlines()) - 1
    assert len(result.scores()) == len(y_test) and "refitted" in repr(result)


def test_every_bad_table_has_the_types_of_x():
    X, y, X_test, y_test = frames()
    X["note"], X_test["note"], seen = notes(80, 0)[0], notes(50, 1)[0], []

    class Watching(NearestMean):
        def fit(self, X, y):
            seen.append(X)
            super().fit(X[["income"]].fillna(0), y)

        def predict(self, X):
            return super().predict(X[["income"]].fillna(0))

    # The test rows know the levels in another order.
    X_test["grade"] = X_test["grade"].cat.set_categories(["a", "b", "c"])
    result = breakdown.guarantee(Watching(), X, y, 3, None, "arbitrary", X_test, y_test, **QUICK)
    assert all(each.dtypes.equals(X.dtypes) for each in seen)
    assert all([*each["grade"].cat.categories] == ["c", "z", "a", "b"] for each in seen)
    assert min(each["income"].min() for each in seen) >= 0
    assert max(each["income"].max() for each in seen) > 100 * X["income"].max()
    assert result.metrics.accuracy.shown < result.metrics.accuracy.clean


def test_a_radius_is_in_standard_deviations_whatever_the_units():
    X, y, *_ = blobs()
    X[:, 3] *= 1e6
    result = breakdown.guarantee(KNeighborsClassifier(3), X, y, 3, None, "insert", **QUICK)
    apart = np.linalg.norm((with_witness(X, y, result.witness)[0] - X.mean(0)) / X.std(0), axis=1)
    assert result.radius == pytest.approx(apart[:70].max())
    assert len(apart) > 70 and apart[70:].max() <= result.radius * (1 + 1e-8)


def test_a_witness_changes_the_criterions_row(tmp_path):
    X, y, X_test, _ = frames()
    row = X_test[X_test["grade"].isna()].iloc[:1]
    criterion = {"type": "prediction", "row": {**row.to_dict("records")[0], "grade": None}}
    result = breakdown.audit(BOOSTING, X, y, "insert", criterion, tolerate=0.2, **QUICK)
    assert (result.verdict, result.rows_lower, result.method) == ("fail", 1, "refits")
    bad = with_witness(X, y, result.witness)
    assert clone(BOOSTING).fit(*bad).predict(row) != clone(BOOSTING).fit(X, y).predict(row)
    for name in ("job.json", "report.html"):
        result.save(tmp_path / name)
        assert "HistGradientBoostingClassifier" in (tmp_path / name).read_text()


def test_weights_reach_the_classifier_and_counts_are_copies():
    (X, y, X_test, y_test), weights = blobs(), np.arange(70) % 3
    rows = {"rows": 3, "X_test": X_test, "y_test": y_test, **QUICK}
    result = breakdown.guarantee(GaussianNB(), X, y, sample_weight=weights + 0.5, **rows)
    bad = with_witness(X, y, result.witness)
    shown = accuracy_after(GaussianNB(), *bad, X_test, y_test, sample_weight=weights + 0.5)
    assert shown == pytest.approx(result.metrics.accuracy.shown)

    model = KNeighborsClassifier(3)
    result = breakdown.guarantee(model, X, y, contamination="drop", counts=weights, **rows)
    weights[result.witness.dropped_row_indices] -= result.witness.dropped_counts
    shown = accuracy_after(model, X.repeat(weights, 0), y.repeat(weights), X_test, y_test)
    assert shown == pytest.approx(result.metrics.accuracy.shown)
    with pytest.raises(breakdown.InputError, match="KNeighborsClassifier takes no `sample_weight`"):
        breakdown.guarantee(model, X, y, sample_weight=weights + 0.5, **rows)


@pytest.mark.parametrize("cause", ["ArithmeticError: row 5", "not finite"])
def test_a_failed_training_is_reported_with_its_rows(cause):
    X, y, *_ = blobs()

    class Fussy(GaussianNB):
        def fit(self, X, labels):
            super().fit(X, labels)
            if labels[5] != y[5] and cause == "not finite":
                self.var_ *= np.nan
            elif labels[5] != y[5]:
                raise ArithmeticError("row 5")
            return self

    result = breakdown.guarantee(Fussy(), X, y, rows=30, effort="quick", draws=8)
    assert result.random.failed and cause in repr(result).replace("\n ", "")
    for failure in result.failed_trainings:
        assert with_witness(X, y, failure.bad_rows)[1][5] != y[5] and cause in failure.cause
    assert with_witness(X, y, result.witness)[1][5] == y[5]


def test_a_search_may_choose_another_kind_of_classifier_on_bad_rows():
    X, y, *_ = blobs(3)
    grid = {"last": [RidgeClassifier(), KNeighborsClassifier(30)]}
    model = GridSearchCV(Pipeline([("last", RidgeClassifier())]), grid, cv=2)
    flips = {"type": "label_flip", "levels": [25, 35]}
    result = breakdown.pab(model, X, y, perturbation=flips, whole_table=True, replications=4)
    assert not result.failed_trainings and result.curves[0].points[1].test_error < 0.9


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (make_pipeline(StandardScaler(), SVR()), "SVR"),
        (KMeans(2), "no classifier"),
        (StandardScaler(), "no classifier"),
        (RandomForestClassifier, "The class RandomForestClassifier itself"),
        (FrozenEstimator(GaussianNB().fit(*blobs()[:2])), "nothing in it is trained"),
        (GridSearchCV(GaussianNB(), {}, refit=False), "refit=True"),
        (RandomForestClassifier(max_depth=-1), "cannot be trained on these rows.*max_depth"),
    ],
)
def test_what_is_no_trainable_classifier_is_refused(model, words):
    with pytest.raises(breakdown.InputError, match=words):
        breakdown.audit(model, *blobs()[:2])


def test_a_stack_that_is_not_fitted_yet_is_a_classifier():
    (X, y, *_), weights = blobs(), 1 + np.arange(70) % 3
    model = StackingClassifier([("bayes", GaussianNB()), ("tree", tree())], cv=2)
    result = breakdown.guarantee(model, X, y, rows=0, sample_weight=weights, **QUICK)
    theirs = clone(model).fit(X, y, sample_weight=weights).decision_function(X)
    assert result.scores()["score"].to_list() == pytest.approx(theirs)


def test_a_calibrated_frozen_model_is_still_trained():
    X, y, X_test, y_test = blobs()
    model = CalibratedClassifierCV(FrozenEstimator(GaussianNB().fit(X_test, y_test)), cv=2)
    flips = {"type": "label_flip", "levels": [0, 70]}
    result = breakdown.pab(model, X, y, perturbation=flips, whole_table=True, replications=1)
    errors = [1 - accuracy_after(model, X, labels, X, y) for labels in (y, 1 - y)]
    assert [point.test_error for point in result.curves[0].points] == pytest.approx(errors)


@pytest.mark.parametrize("call", ["influence", "loss_design"])
def test_calls_that_need_a_spec_say_so(call):
    with pytest.raises(breakdown.InputError, match=f"`{call}` needs .* GaussianNB"):
        getattr(breakdown, call)(GaussianNB(), *blobs()[:2])


def test_a_precomputed_kernel_takes_only_flips():
    X, y, X_test, y_test = blobs()
    model, kernels = SVC(kernel="precomputed"), (X @ X.T, y, X_test @ X.T, y_test)
    result = breakdown.guarantee(model, *kernels[:2], 3, None, "label_flip", *kernels[2:], **QUICK)
    shown = accuracy_after(model, *with_witness(*kernels[:2], result.witness), *kernels[2:])
    assert shown == pytest.approx(result.metrics.accuracy.shown)
    with pytest.raises(breakdown.InputError, match="precomputed"):
        breakdown.audit(model, *kernels[:2], "drop")


def test_pab_gives_every_model_the_same_samples_and_flips():
    class Disguised(NearestMean):
        def fit(self, X, y):
            self.inner = make_pipeline(StandardScaler(), RidgeClassifier()).fit(X, y)

        def predict(self, X):
            return self.inner.predict(X)

    X, y, *_ = blobs(3)
    models = [Disguised(), make_pipeline(StandardScaler(), RidgeClassifier())]
    flips = {"type": "label_flip", "levels": [0, 4, 16]}
    result = breakdown.pab(models, X, y, perturbation=flips, replications=4, per_replication=True)
    assert result.method == "refits" and result.job.request.criterion.max_drop == 0.05
    for refitted, linear in zip(*(curve.points for curve in result.curves), strict=True):
        assert refitted.replications.test_error == linear.replications.test_error
        assert refitted.pab == linear.pab
        assert refitted.angle_degrees is None and linear.angle_degrees is not None
    assert result.curves[0].points[0].pab == 0 < result.curves[0].points[2].pab
    assert len(result.to_frame()) == 6 and "Disguised" in result.report()
    with pytest.raises(breakdown.InputError, match="`angle` criterion is about coefficients"):
        breakdown.pab(models, X, y, criterion={"type": "angle"})


def test_pab_attacks_and_outliers_harm_a_model_with_no_spec():
    X, y, *_ = blobs()

    def error(**perturbation):
        options = {"perturbation": perturbation, "whole_table": True, "replications": 3}
        return breakdown.pab(NearestMean(), X, y, **options).curves[0].points[0].test_error

    assert error(type="adversarial", levels=[6]) > error(type="label_flip", levels=[6]) + 0.05
    assert error(type="outlier", levels=[500]) > error(type="outlier", levels=[0]) + 0.1


def test_a_linear_model_beside_a_tree_keeps_its_spec():
    X, y, *_ = blobs()
    flips = {"type": "label_flip", "levels": [0, 5]}
    models = [tree(), {"loss": "logistic", "C": 1}, LogisticRegression()]
    result = breakdown.pab(models, X, y, perturbation=flips, replications=2)
    assert [curve.points[1].norm is None for curve in result.curves] == [True, False, False]


def test_pab_gives_a_named_estimator_the_curve_of_the_users_own():
    named = {"estimator": "DecisionTreeClassifier", "params": {"max_depth": 3}}
    options = {"perturbation": {"type": "label_flip", "levels": [0, 9]}, "replications": 12}
    by_name, own = (breakdown.pab(each, *blobs()[:2], **options) for each in (named, tree()))
    assert by_name.curves[0].points == own.curves[0].points and own.curves[0].points[1].pab > 0


def test_a_client_refits_in_this_process_and_says_so(service_url):
    X, y, *_ = blobs()
    with breakdown.Client(service_url) as client:
        there = client.guarantee(NearestMean(), X, y, rows=2, **QUICK)
    assert there.metrics == breakdown.guarantee(NearestMean(), X, y, rows=2, **QUICK).metrics
    assert "ran_in_process" in {notice.code for notice in there.warnings}
