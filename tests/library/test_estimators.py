"""A user's fitted model is the one that is audited, or the error says why it is not."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import (
    LogisticRegression,
    LogisticRegressionCV,
    RidgeClassifier,
    RidgeClassifierCV,
)
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC, LinearSVC

import breakdown
from breakdown.estimators.from_sklearn import read_estimator
from tests.library.tables import numbers, patients, pipeline, study

EXACT = {"tol": 1e-9, "max_iter": 200_000}
LOG = sm.families.links.Log()
QUICK = {"effort": "quick", "tolerate": 0.02}
ESTIMATORS = [
    LogisticRegression(C=0.3, class_weight={"Ill": 3}, **EXACT),
    LogisticRegression(C=0.3, l1_ratio=0.4, solver="saga", class_weight="balanced", **EXACT),
    LogisticRegression(C=0.3, l1_ratio=1, solver="liblinear", intercept_scaling=2, **EXACT),
    LogisticRegression(C=np.inf, fit_intercept=False, **EXACT),
    LogisticRegressionCV(Cs=3, cv=2, **EXACT),
    SVC(kernel="linear", C=0.3, **EXACT),
    SVC(class_weight="balanced", **EXACT),
    SVC(kernel="poly", degree=2, coef0=1, gamma="auto", **EXACT),
    LinearSVC(C=0.05, **EXACT),
    LinearSVC(loss="hinge", fit_intercept=False, **EXACT),
    LinearSVC(penalty="l1", C=0.1, **EXACT),
    RidgeClassifier(alpha=20),
    RidgeClassifierCV(),
    GridSearchCV(LinearSVC(**EXACT), {"C": [0.01, 0.1]}, cv=2),
]
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


@pytest.mark.parametrize("last", ESTIMATORS, ids=lambda last: type(last).__name__)
def test_the_spec_gives_the_estimators_scores(last):
    X, y = patients()
    theirs = pipeline(last).fit(X, y)
    own = read_estimator(theirs, X, y, None)
    ours = breakdown.RobustClassifier(**own.model.model_dump(exclude_defaults=True)).fit(
        own.rows, y
    )
    assert ours.decision_function(own.rows) == pytest.approx(theirs.decision_function(X), abs=2e-3)


def test_a_witness_breaks_the_users_own_pipeline():
    X, y = patients()
    model = GridSearchCV(pipeline(LogisticRegression()), {"logisticregression__C": [1]}, cv=2)
    row = X.iloc[3]
    criterion = {"type": "prediction", "row": row}
    result = breakdown.audit(model.fit(X, y), X, y, criterion=criterion, effort="quick")
    clean = model.decision_function(X.iloc[[3]])[0]
    assert result.criterion_values.clean == pytest.approx(clean, abs=0.01)
    assert result.rows_lower > 1 and not any("frozen" in a.code for a in result.assumptions)

    rows = result.to_frame()
    assert len(rows) == result.rows_upper and (y[rows.index] == rows["old_label"]).all()
    y[rows.index] = rows["new_label"]
    refit = pipeline(LogisticRegression(**EXACT)).fit(X, y)
    assert refit.decision_function(X.iloc[[3]])[0] * clean < 0


def test_an_unfitted_model_is_left_unfitted_and_gives_the_same_answer():
    X, y = patients()
    model, criterion = pipeline(LinearSVC(C=0.1)), {"type": "sign", "feature": "dose"}
    unfitted = breakdown.audit(model, X, y, criterion=criterion, **QUICK)
    assert not hasattr(model[0], "transformers_")
    fitted = breakdown.audit(model.fit(X, y), X, y, criterion=criterion, **QUICK)
    assert unfitted.model_dump() == fitted.model_dump()
    assert fitted.fit.coefficients == pytest.approx(model[-1].coef_[0], abs=1e-3)


def test_whole_counts_are_copies():
    (X, y), weights = numbers(), np.arange(90) % 3
    model = LogisticRegression(**EXACT).fit(X, y, weights)
    result = breakdown.audit(model, X, y, counts=weights, effort="quick")
    assert result.n_rows == weights.sum()
    rows = result.to_frame()
    assert (np.bincount(rows["row_index"], rows["count"], 90) <= weights).all()
    assert rows["count"].sum() == result.rows_upper
    assert {*rows.index} == {i for each in result.witness.replacements for i in each.row_ids}
    with pytest.raises(ValueError, match="'-1' in row 0"):
        breakdown.audit(model, X, y, counts=weights - 1)


@pytest.mark.parametrize("model", [LogisticRegression(), make_pipeline(MinMaxScaler(), SVC())])
def test_a_model_of_other_rows_is_refused(model):
    X, y = numbers()
    with pytest.raises(breakdown.InputError, match="other rows") as error:
        breakdown.audit(model.fit(X[:70], y[:70]), X, y, **QUICK)
    assert error.value.problem.code == "model_mismatch"


def test_a_hinge_whose_intercept_can_slide_is_no_mismatch():
    X, y = numbers()
    y = np.arange(90) < 45
    result = breakdown.audit(SVC(kernel="linear", C=1e-3).fit(X, y), X, y, **QUICK)
    assert "fit_differs" not in {notice.code for notice in result.warnings}


@pytest.mark.parametrize(
    ("model", "classes", "name"),
    [
        (SVC(), 3, "multi-class SVC"),
        (SVC(kernel="sigmoid"), 2, "sigmoid"),
        (make_pipeline(StandardScaler(), RandomForestClassifier(2)), 2, "RandomForestClassifier"),
        (RidgeClassifier(positive=True), 2, "positive=True"),
    ],
)
def test_what_cannot_be_represented_is_only_refitted_and_named(model, classes, name):
    result = breakdown.guarantee(model, numbers()[0], np.arange(90) % classes, 0, effort="quick")
    assert result.method == "refits" and name in result.no_proof_reason


def test_what_is_no_model_is_refused_by_name():
    with pytest.raises(breakdown.InputError, match="str is not supported"):
        breakdown.audit("logistic", *numbers())


@pytest.mark.parametrize(
    "fit",
    [
        lambda t: smf.logit("ill ~ age + dose + site", t).fit(disp=0),
        lambda t: smf.logit("ill ~ 0 + site + age + dose", t).fit(disp=0),
        lambda t: sm.GLM(
            t["ill"],
            sm.add_constant(t[["age", "dose"]]),
            sm.families.Binomial(),
            freq_weights=t["copies"],
        ).fit(),
    ],
)
def test_statsmodels_results_bring_their_rows(fit):
    table = study()
    theirs, criterion = fit(table), {"type": "significance", "feature": "dose"}
    result = breakdown.audit(theirs, contamination="drop", criterion=criterion, effort="quick")
    assert result.criterion_values.clean == pytest.approx(theirs.pvalues["dose"], rel=1e-4)
    rows = result.to_frame()
    gone = rows.assign(count=rows.get("count", 1))["count"].reindex(table.index, fill_value=0)
    left = table.assign(copies=getattr(theirs.model, "freq_weights", 1) - gone).query("copies > 0")
    assert fit(left).pvalues["dose"] > 0.05 > theirs.pvalues["dose"]


def test_a_formula_is_applied_to_the_test_rows():
    table = study()
    theirs, new = smf.logit("ill ~ np.log(age) + site", table).fit(disp=0), table.iloc[::9]
    result = breakdown.guarantee(theirs, rows=1, X_test=new, y_test=new["ill"] > 0, effort="quick")
    pd.testing.assert_series_equal(
        result.scores()["score"], theirs.predict(new, which="linear"), check_names=False, atol=1e-5
    )


@pytest.mark.parametrize(
    ("fit", "name"),
    [
        (lambda t: smf.mnlogit("ill ~ age", t).fit(disp=0), "MNLogit"),
        (lambda t: smf.glm("age ~ dose", t, family=sm.families.Gamma(LOG)).fit(), "Gamma"),
        (lambda t: smf.glm("age ~ dose", t, family=sm.families.Gaussian(LOG)).fit(), "Log"),
        (lambda t: smf.logit("ill ~ age", t).fit_regularized(alpha=2, disp=0), "penalised"),
        (lambda t: smf.logit("ill ~ age", t), "unfitted"),
    ],
)
def test_other_statsmodels_fits_are_refused(fit, name):
    with pytest.raises(breakdown.InputError, match=name):
        breakdown.audit(fit(study()), **QUICK)
