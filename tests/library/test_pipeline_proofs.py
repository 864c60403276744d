"""A proof about a whole pipeline is held against refits of that pipeline on every bad table."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    RobustScaler,
    StandardScaler,
)
from sklearn.svm import LinearSVC

import breakdown
from breakdown import RobustClassifier
from tests.library.own_training import people

COLUMNS = ["age", "score", "region"]

pytestmark = pytest.mark.filterwarnings("ignore")


def table_of(n, seed):
    table = people(n, seed).reset_index(drop=True)
    return table.assign(age=table["age"].mask(table.index % 7 == 3))


TABLE, TEST = table_of(36, 1), table_of(20, 2)


def logistic(**options):
    return LogisticRegression(**{"C": 0.1, "solver": "newton-cholesky", "tol": 1e-10} | options)


def columns(scaler="passthrough", strategy="mean", **encoding):
    numbers = Pipeline([("fill", SimpleImputer(strategy=strategy)), ("scale", scaler)])
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False, **encoding)
    return make_column_transformer((numbers, ["age", "score"]), (encoder, ["region"]))


def fitted(model, table, weighted=False):
    options = {f"{model.steps[-1][0]}__sample_weight": table["w"]} if weighted else {}
    return clone(model).fit(table[COLUMNS], table["y"], **options)


def new_rows(clean, radius):
    """Far out, with a missing cell, and with a level that sorts first or last."""
    cells = [20.0, np.nan, 70.0], [-1.5, np.nan, 1.5], ["A new one", "north", "zone"]
    rows = pd.DataFrame(itertools.product(*cells), columns=COLUMNS)
    features, training = (clean[:-1].transform(each) for each in (rows, TABLE[COLUMNS]))
    scale = clean[-1].predictors_[0].scale if isinstance(clean[-1], RobustClassifier) else 1
    inside = np.linalg.norm((features - training.mean(axis=0)) / scale, axis=1) <= radius
    return [
        rows[inside][at : at + 1].assign(y=y, w=1.0) for at in range(inside.sum()) for y in (0, 1)
    ]


def bad_tables(threat, clean, radius):
    """With one bad row. A replacement takes each new row once, in turn with the clean ones."""
    if threat == "label_flip":
        return [TABLE.assign(y=TABLE["y"] ^ (TABLE.index == at)) for at in TABLE.index]
    if threat == "drop":
        return [TABLE.drop(at) for at in TABLE.index]
    rows = new_rows(clean, radius)
    assert any(row["age"].isna().any() for row in rows)
    assert any((row["region"] == "A new one").any() for row in rows)
    kept = [TABLE if threat == "insert" else TABLE.drop(at % 36) for at in range(len(rows))]
    return [pd.concat(pair, ignore_index=True) for pair in zip(kept, rows, strict=True)]


def limits(model, threat, weighted=False, rows=1):
    return breakdown.guarantee(
        model,
        TABLE[COLUMNS],
        TABLE["y"],
        contamination=threat,
        rows=rows,
        X_test=TEST[COLUMNS],
        y_test=TEST["y"],
        sample_weight=TABLE["w"] if weighted else None,
        effort="quick",
    )


def outside(result, scores):
    table = result.scores()
    low, high = (table[name].to_numpy(float) for name in ("proved_low", "proved_high"))
    assert np.isfinite([low, high]).all(), result.no_proof_reason
    return bool(((scores < low - 1e-7) | (scores > high + 1e-7)).any())


STANDARD, BALANCED = columns(StandardScaler()), {"class_weight": "balanced"}
SEARCH = GridSearchCV(logistic(), {"C": [0.02, 0.2]}, cv=2, scoring="f1")
CASES = {
    "standard": (make_pipeline(STANDARD, logistic()), ["drop", "insert", "bounded"]),
    "robust": (
        make_pipeline(columns(RobustScaler(), "median", drop="first"), logistic(C=0.02)),
        ["drop", "bounded"],
    ),
    "min-max": (
        make_pipeline(columns(MinMaxScaler((-1, 1)), "most_frequent"), logistic()),
        ["drop"],
    ),
    "max-abs": (make_pipeline(columns(MaxAbsScaler()), logistic(C=0.02)), ["insert"]),
    "scaled levels": (
        make_pipeline(columns(), StandardScaler(), logistic(C=0.01)),
        ["insert"],
    ),
    "no intercept": (make_pipeline(STANDARD, logistic(fit_intercept=False)), ["drop"]),
    "weighted": (make_pipeline(STANDARD, logistic(C=0.05, **BALANCED)), ["label_flip", "drop"]),
    "weighted ridge": (make_pipeline(STANDARD, RidgeClassifier(40, **BALANCED)), ["drop"]),
    "ours": (
        make_pipeline(STANDARD, RobustClassifier("logistic", regularization=0.2, **BALANCED)),
        ["drop"],
    ),
    "search": (make_pipeline(STANDARD, SEARCH), ["label_flip"]),
    "tuned": (
        make_pipeline(STANDARD, LogisticRegressionCV(Cs=[0.02, 0.2], cv=2, tol=1e-8)),
        ["drop"],
    ),
}


@pytest.mark.parametrize(
    ("name", "threat"), [(name, threat) for name, (_, each) in CASES.items() for threat in each]
)
def test_every_refit_of_the_pipeline_keeps_to_the_proved_scores(name, threat):
    model, weighted = CASES[name][0], "weighted" in name
    result, clean = limits(model, threat, weighted), fitted(model, TABLE, weighted)
    refits = [fitted(model, bad, weighted) for bad in bad_tables(threat, clean, result.radius)]
    assert not outside(result, np.array([one.decision_function(TEST[COLUMNS]) for one in refits]))
    assert not result.witness.proved


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler()])
def test_the_frozen_proof_would_be_false_where_one_row_sets_a_scale(scaler):
    X, y = TABLE[["score"]].copy(), TABLE["y"]
    X.loc[y.idxmax(), "score"] = 12.0
    scores = [
        make_pipeline(clone(scaler), logistic()).fit(X.drop(at), y.drop(at)).decision_function(X)
        for at in X.index
    ]
    frozen, whole = (
        breakdown.guarantee(
            make_pipeline(step, logistic()), X, y, rows=1, contamination="drop", effort="quick"
        )
        for step in (FrozenEstimator(clone(scaler).fit(X)), scaler)
    )
    assert outside(frozen, np.array(scores)) and not outside(whole, np.array(scores))


def test_a_proof_stops_at_the_rows_that_a_step_outlasts():
    table = people(200, 0).assign(region=lambda t: t["region"].mask(np.arange(200) < 3, "east"))
    model = make_pipeline(columns(StandardScaler(), drop="first"), logistic(C=0.02))
    X, y, asked = table[COLUMNS], table["y"], {"contamination": "drop", "effort": "quick"}
    within, past = (breakdown.guarantee(model, X, y, rows=rows, **asked) for rows in (2, 3))
    assert within.metrics.accuracy.proved > 0.6 and past.metrics.accuracy.proved is None
    bracket = breakdown.audit(model, X, y, **asked)
    assert bracket.rows_lower == 3
    assert "'east' of 'region'" in past.no_proof_reason == bracket.no_proof_reason


def test_a_selection_that_cannot_change_gets_the_proof_of_its_columns():
    table, asked = people(200, 0), {"rows": 2, "effort": "quick"}
    X, y = table[["age", "score", "w"]], table["y"]
    model = make_pipeline(StandardScaler(), SelectKBest(k=2), logistic())
    chosen = breakdown.guarantee(
        make_pipeline(StandardScaler(), logistic()), X.iloc[:, :2], y, **asked
    )
    assert breakdown.guarantee(model, X, y, **asked).metrics.accuracy == chosen.metrics.accuracy
    assert chosen.metrics.accuracy.proved > 0.6
    tied = X.assign(w=X["age"] + np.sin(np.arange(200)))
    assert "other columns" in breakdown.guarantee(model, tied, y, **asked).no_proof_reason


def test_a_candidate_whose_solver_stops_short_keeps_a_search_from_a_proof():
    table, last = people(200, 0), LogisticRegression(solver="newton-cholesky", max_iter=3)
    search = GridSearchCV(last, {"C": [1e-4, 10]}, cv=2, refit=lambda results: 0)
    result = breakdown.guarantee(search, table[["score"]], table["y"], rows=1, effort="quick")
    assert result.metrics.accuracy.proved is None
    assert "may choose C = 10. Your solver does not converge" in result.no_proof_reason


def test_a_far_row_that_rounds_a_scaled_column_flat_stops_the_proof():
    X, y = TABLE[["score", "income"]].to_numpy(copy=True), TABLE["y"].to_numpy()
    X[0, 0], model = 1e30, make_pipeline(StandardScaler(), logistic(C=1))
    result = breakdown.guarantee(model, X, y, rows=1, contamination="drop", effort="quick", draws=0)
    assert len(np.unique(StandardScaler().fit_transform(X)[:, 0])) == 2
    assert result.metrics.accuracy.proved is None
    assert "its column 0 are so far out" in result.no_proof_reason


def test_balanced_weights_of_one_class_against_the_rest_are_trained_again():
    X, y = (
        TABLE[["score"]].assign(age=TABLE["age"].fillna(45) / 12 - 4),
        TABLE["y"] + (TABLE["score"] > 0.8),
    )
    model = LinearSVC(C=0.02, class_weight="balanced", tol=1e-10)
    result = breakdown.guarantee(model, X, y, rows=1, contamination="label_flip", draws=0)
    refits = [
        clone(model).fit(X, y.mask(y.index == at, (y[at] + step) % 3)).coef_.ravel()
        for at, step in itertools.product(y.index, (1, 2))
    ]
    low, high = np.transpose([(one.proved_low, one.proved_high) for one in result.coefficients])
    assert np.all((low - 1e-6 < refits) & (refits < high + 1e-6))
    assert np.abs(np.max(refits, axis=0) - high).max() < 0.1
