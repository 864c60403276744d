"""Ordinary pipelines and statsmodels calls, drawn at random, and bad rows applied by pandas."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MinMaxScaler,
    OneHotEncoder,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)
from sklearn.svm import SVC, LinearSVC

import breakdown

NUMBERS = ["age", "income", "score"]
EXACT = {"tol": 1e-10, "max_iter": 100_000}


def people(n, seed):
    """Made-up rows in everyday units, with the label in `y` and a weight in `w`."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.normal(45, 12, n).round(),
            "income": rng.lognormal(10.5, 0.5, n).round(),
            "score": rng.normal(size=n),
            "region": rng.permutation(np.resize(["north", "south", "west"], n)),
            "w": rng.choice([0.5, 1.0, 4.0], n),
        },
        index=1000 + 3 * np.arange(n),
    )
    odds = 0.08 * (table["age"] - 45) + 1.5 * table["score"] + (table["region"] == "west") - 0.6
    return table.assign(y=(rng.logistic(size=n) < odds) * 1)


@dataclass
class Training:
    table: pd.DataFrame
    fit: Callable
    """From a table to the user's fitted object."""
    predict: Callable
    arguments: Callable
    """From a fitted object to the model and the rows of a call."""


def drawn_pipeline(seed):
    rng, table = np.random.default_rng(seed), people(70, seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    if rng.random() < 0.3:
        table["y"] = table["y"].map({0: "good", 1: "bad"})
    scaler = pick(StandardScaler(), RobustScaler(), MinMaxScaler())
    if rng.random() < 0.3:
        table.loc[table.index[::9], "age"] = np.nan
        scaler = make_pipeline(SimpleImputer(), scaler)
    encoder = pick(OneHotEncoder(), OneHotEncoder(drop="first"), TargetEncoder(cv=KFold(2)))
    columns = make_column_transformer((scaler, NUMBERS), (encoder, ["region"]))
    X = table[[*NUMBERS, "region"]]
    if rng.random() < 0.5:
        columns = FrozenEstimator(columns.fit(X, table["y"]))
    between = pick([], [], [], [], [PCA(3)], [SelectKBest(k=3)])
    weights = pick(None, None, None, "balanced", {table["y"].iloc[0]: 2.0})
    last = pick(
        LogisticRegression(C=0.1, class_weight=weights, **EXACT),
        LogisticRegression(C=0.3, class_weight=weights, solver="newton-cholesky", tol=1e-10),
        LinearSVC(C=0.05, class_weight=weights, random_state=0, **EXACT),
        RidgeClassifier(alpha=10, class_weight=weights),
        SVC(C=0.5, gamma=pick("scale", 0.2), class_weight=weights, tol=1e-9),
        breakdown.RobustClassifier("logistic", C=0.1, class_weight=weights),
        GridSearchCV(RidgeClassifier(class_weight=weights), {"alpha": [0.1, 30]}, cv=2),
    )
    model, weighted, fitted = make_pipeline(columns, *between, last), *(rng.random(2) < 0.4)

    def fit(rows):
        options = {f"{model.steps[-1][0]}__sample_weight": rows["w"]} if weighted else {}
        return clone(model).fit(rows[X.columns], rows["y"], **options)

    def arguments(own):
        more = {"sample_weight": table["w"]} if weighted else {}
        return {"model": own if fitted else model, "X": X, "y": table["y"], **more}

    return Training(table, fit, lambda own, rows: own.predict(rows[X.columns]), arguments)


def drawn_regression(seed):
    rng, table = np.random.default_rng(seed), people(120, seed)
    terms = ["age + score", "np.log(income) + score + region", "center(age) + score"][seed % 3]
    outcome = rng.choice(["number", "boolean", "text"])
    table["y"] = table["y"].map(
        {"number": {0: 0, 1: 1}, "boolean": {0: False, 1: True}, "text": {0: "no", 1: "yes"}}[
            outcome
        ]
    )
    if "center" not in terms and outcome == "number":
        table.loc[table.index[[2, 5, 30]], "score"] = np.nan
    scale = rng.choice([None, 2.5, "X2"])

    def fit(rows):
        if outcome == "number" and scale is None:
            return smf.logit(f"y ~ {terms}", rows).fit(disp=0)
        return smf.glm(f"y ~ {terms}", rows, family=sm.families.Binomial()).fit(scale=scale)

    def predict(own, rows):
        # With two columns of outcomes, statsmodels models the first level.
        levels = np.array(sorted(table["y"].unique()))[:: 1 if outcome == "number" else -1]
        return levels[(own.predict(rows) > 0.5).to_numpy(int)]

    return Training(table, fit, predict, lambda own: {"model": own})


def with_bad_rows(table, bad):
    """From the user's own row numbers, and each new point's own columns."""
    table, labels = table.copy(), {str(value): value for value in table["y"].unique().tolist()}
    for change in bad.replacements:
        rows = table.index[change.row_indices]
        for column, value in {**(change.row or {}), "y": labels[change.label]}.items():
            table.loc[rows, column] = np.nan if value is None else value
    added = [
        {**point.row, "y": labels[point.label], "w": point.weight}
        for point in bad.inserted
        for _ in range(point.count)
    ]
    table = table.drop(table.index[bad.dropped_row_indices])
    return pd.concat([table, pd.DataFrame(added)], ignore_index=True) if added else table


def corruptions(table, threat, rows, rng):
    """Every single flip or drop, or else some at random. New rows are other rows, relabelled."""
    other = dict(zip(classes := table["y"].unique(), classes[::-1], strict=True))
    sets = np.arange(len(table))[:, None]
    if rows > 1 or threat not in ("label_flip", "drop"):
        sets = [rng.choice(len(table), rows, replace=False) for _ in range(15)]
    for chosen in sets:
        bad = table.copy()
        places = bad.index[chosen]
        if threat == "drop":
            yield bad.drop(places)
            continue
        donors = (
            bad.loc[places]
            if threat == "label_flip"
            else bad.dropna().sample(rows, random_state=rng)
        )
        wrong = donors.assign(y=donors["y"].map(other))
        if threat == "insert":
            yield pd.concat([bad, wrong], ignore_index=True)
        else:
            bad.loc[places, wrong.columns.drop("w")] = wrong.drop(columns="w").set_axis(places)
            yield bad
