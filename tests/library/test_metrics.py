"""The metrics of scores, probabilities and groups, for every kind of model and of job."""

import numpy as np
import pytest
from sklearn import metrics as sklearn
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import breakdown
from breakdown.api_schemas.metrics import METRICS
from breakdown.estimators.inputs import InputError
from breakdown.prover.drivers import searching_only
from tests.maths.test_metric_refits import CASES, CLOSE, NAMES, Case

HINGE = {"loss": "hinge", "C": 1}


def assert_replayed(case, model, result, names=NAMES):
    clean = case.refitted(case.y, model)
    for name in names:
        found = getattr(result.metrics, name)
        replayed = case.refitted(case.labels_of(result.witnesses[name]), model)[name]
        assert found.clean == pytest.approx(clean[name], abs=1e-9), name
        assert found.shown == pytest.approx(replayed, abs=1e-9), name


@pytest.mark.parametrize("key", ["plain", "three classes"])
def test_a_stand_in_proves_what_the_estimator_itself_does(key, tmp_path):
    case = CASES[key]
    model = clone(case.estimator).set_params(solver="lbfgs", tol=1e-8)
    result = case.guarantee(model, draws=3)
    assert_replayed(case, model, result)
    for name in NAMES:
        found, sign = getattr(result.metrics, name), METRICS[name].sign
        assert 0 <= sign * (case.worst[name] - found.proved) + CLOSE < 1e-3, name
        random = result.random.metrics[name]
        assert sign * found.shown <= sign * random.worst <= sign * random.median, name
    result.save_evidence(tmp_path)
    assert breakdown.verify(tmp_path, model=model)


@pytest.mark.parametrize(
    ("model", "key"),
    [
        (DecisionTreeClassifier(max_depth=3, random_state=0), "plain"),
        (GaussianNB(), "three classes"),
        (SGDClassifier(loss="modified_huber", alpha=0.1, random_state=0), "three classes"),
    ],
)
def test_a_refitted_model_is_scored_by_its_own_probabilities(model, key):
    case = CASES[key]
    result = case.guarantee(model, draws=2)
    assert_replayed(case, model, result)
    assert all(getattr(result.metrics, name).proved is None for name in NAMES)
    assert result.metrics.log_loss.shown > result.metrics.log_loss.clean


def test_a_ranking_needs_no_probabilities():
    case, model = CASES["plain"], LinearSVC(C=0.1, tol=1e-10)
    found = case.guarantee(model, ["roc_auc"]).metrics.roc_auc
    scores = clone(model).fit(case.X, case.y).decision_function(case.X_test)
    assert found.clean == pytest.approx(sklearn.roc_auc_score(case.y_test, scores))
    assert 0.5 < found.proved <= found.shown < found.clean


def test_a_mix_of_rows_allows_for_a_fill_that_is_worked_out_again():
    case = Case(n=60, C=0.05)
    case.X[::5, 0] = case.X_test[::3, 0] = np.nan
    model = make_pipeline(SimpleImputer(), StandardScaler(), case.estimator)
    with searching_only("region"):
        result = case.guarantee(model, ["log_loss", "brier"], contamination="drop")
    for row in range(case.n):
        kept = np.arange(case.n) != row
        figures = case.figures(clone(model).fit(case.X[kept], case.y[kept]))
        assert figures["log_loss"] <= result.metrics.log_loss.proved
        assert figures["brier"] <= result.metrics.brier.proved


@pytest.mark.parametrize("model", [LogisticRegression(C=0.15), GaussianNB()])
def test_a_rise_is_measured_from_the_estimators_own_clean_fit(model):
    case, criterion = CASES["plain"], {"type": "metric", "metric": "log_loss", "max_rise": 0.02}
    result = case.ask(breakdown.audit, model, criterion=criterion, tolerate=0.05)
    values = result.criterion_values
    assert values.limit == pytest.approx(case.refitted(case.y, model)["log_loss"] + 0.02)
    replayed = case.refitted(case.labels_of(result.witness), model)["log_loss"]
    assert result.verdict == "fail" and values.shown == pytest.approx(replayed)
    assert replayed > values.limit


@pytest.mark.parametrize("model", [None, GaussianNB()])
@pytest.mark.parametrize("name", NAMES)
def test_a_replication_breaks_only_past_its_limit(name, model):
    case, flips = CASES["plain"], {"type": "label_flip", "levels": [0]}
    clean, step = case.refitted(case.y, model)[name], METRICS[name].sign * 1e-4
    for limit, broken in ((clean - step, 0), (clean + step, 1)):
        asked = {"criterion": case.criterion(name, limit), "perturbation": flips}
        result = case.ask(breakdown.pab, model, whole_table=True, replications=1, **asked)
        assert result.curves[0].points[0].pab == broken


def test_harden_chooses_among_models_that_give_probabilities():
    case = CASES["plain"]
    result = case.ask(breakdown.harden, criterion=case.criterion("brier", 0.24), tolerate=0.025)
    assert {(each.model.loss, each.model.rho) for each in result.candidates} == {("logistic", None)}
    assert result.verdict == "pass"


def test_a_class_within_the_rest_is_given_to_every_row_that_is_not_positive():
    case = CASES["three classes"]
    found = case.guarantee(metrics=["precision", "f1"], positive=0).metrics
    given = ~clone(case.estimator).fit(case.X, case.y == 0).predict(case.X_test)
    precision, _, f1, _ = sklearn.precision_recall_fscore_support(
        case.y_test == case.whose, given, average="binary", sample_weight=case.weights
    )
    assert (found.precision.clean, found.f1.clean) == pytest.approx((precision, f1))


def test_a_gap_of_two_classes_needs_no_named_class():
    case, names = CASES["plain"], np.array(["cat", "dog"])
    asked = {"rows": 1, "metrics": ["selection_gap"], "by": "group", "draws": 0, "effort": "quick"}
    found = breakdown.guarantee(HINGE, case.X, names[case.y], groups=case.X[:, 1] > 0, **asked)
    assert 0 < found.metrics.selection_gap.clean <= found.metrics.selection_gap.shown


@pytest.mark.parametrize(
    ("model", "changes", "cause"),
    [
        (HINGE, {"metrics": ["log_loss"]}, "hinge loss gives none"),
        ({"loss": "logistic", "C": 1, "rho": 0.5}, {"metrics": ["brier"]}, "with a cap"),
        (LinearSVC(), {"metrics": ["brier"]}, "`predict_proba`, which your LinearSVC lacks"),
        (HINGE, {"metrics": ["roc_auc"], "y": np.arange(40) % 3}, "AUC of several classes"),
        (HINGE, {"metrics": ["roc_auc"], "y_test": np.zeros(60, int)}, "no row of the class '1'"),
        (HINGE, {"metrics": ["f1"], "y_test": np.zeros(60, int)}, "no row of the class '1'"),
        (HINGE, {"metrics": ["f1"], "y": np.arange(40) % 3}, "needs `class_value`"),
        (HINGE, {"metrics": ["selection_gap"]}, "needs `by`"),
        (HINGE, {"by": "group"}, "not asked for"),
        (HINGE, {"metrics": ["selection_gap"], "by": "sex"}, "'sex'"),
        (HINGE, {"metrics": ["selection_gap"], "by": "group"}, "all in one group"),
    ],
)
def test_an_undefined_metric_is_refused_with_its_cause(model, changes, cause):
    case = CASES["plain"]
    tables = {"X": case.X, "y": case.y, "X_test": case.X_test, "y_test": case.y_test}
    with pytest.raises(InputError, match=cause):
        breakdown.guarantee(model, rows=1, groups_test=np.zeros(60), **tables | changes)
