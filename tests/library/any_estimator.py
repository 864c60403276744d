"""Classifiers of a user's own, awkward tables, and a witness applied without the library's help."""

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.metrics import accuracy_score

QUICK = {"effort": "quick", "draws": 3}


class NearestMean:
    """It has no base class, no scores and no `classes_`, and its `fit` returns nothing."""

    def fit(self, X, y):
        X, y = np.asarray(X), np.asarray(y)
        self.means = {label: X[y == label].mean(axis=0) for label in np.unique(y)}

    def predict(self, X):
        apart = [np.linalg.norm(np.asarray(X) - mean, axis=1) for mean in self.means.values()]
        return np.array([*self.means])[np.argmin(apart, axis=0)]


def blobs(classes=2, dtype=float):
    X, y = make_classification(
        120, 4, n_informative=3, n_redundant=0, n_classes=classes, class_sep=0.8, random_state=1
    )
    return X[:70].astype(dtype), y[:70], X[70:].astype(dtype), y[70:]


def loans(n, seed):
    """With a category whose levels are out of order, missing cells, and narrow types."""
    rng = np.random.default_rng(seed)
    income, grade = rng.lognormal(10, 0.5, n), rng.choice(["c", "a", "b"], n)
    y = np.where(2 * np.log(income / 22_000) + (grade == "a") > rng.normal(size=n), "paid", "late")
    X = pd.DataFrame(
        {
            "income": np.where(rng.random(n) < 0.1, np.nan, income).astype(np.float32),
            "grade": pd.Categorical(
                np.where(rng.random(n) < 0.1, None, grade), ["c", "z", "a", "b"]
            ),
            "children": rng.integers(0, 4, n).astype(np.uint8),
            "owner": rng.random(n) < 0.5,
        },
        index=500 + 2 * np.arange(n),
    )
    return X, pd.Series(y, X.index)


def in_polars(X):
    grades = [None if pd.isna(each) else each for each in X["grade"]]
    columns = {name: X[name].to_numpy() for name in X.columns.drop("grade")}
    return pl.DataFrame(columns).with_columns(grade=pl.Series(grades, dtype=pl.Categorical))


def notes(n, seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n)
    words = [[*rng.integers(400, size=9), *(1000 + 3 * k + rng.integers(5, size=2))] for k in y]
    return [" ".join(f"w{word}" for word in each) for each in words], y


def _records(X):
    if isinstance(X, pd.DataFrame):
        return X.to_dict("records")
    if isinstance(X, pl.DataFrame):
        return X.to_dicts()
    if isinstance(X, list):
        return [{"text": text} for text in X]
    rows = X.toarray() if sparse.issparse(X) else X
    return [{f"x{at}": cell for at, cell in enumerate(row)} for row in rows]


def _table(records, X):
    if isinstance(X, pd.DataFrame):
        return pd.DataFrame(records).astype(X.dtypes)
    if isinstance(X, pl.DataFrame):
        return pl.DataFrame(records, X.schema)
    if isinstance(X, list):
        return [each["text"] for each in records]
    rows = np.array([[each.get(f"x{at}", 0) for at in range(X.shape[1])] for each in records])
    return sparse.csr_matrix(rows) if sparse.issparse(X) else rows.astype(X.dtype)


def with_witness(X, y, bad):
    """Changed rows keep their places, dropped ones are left out, and inserted ones come last."""
    labels = {str(label): label for label in np.asarray(y).tolist()}
    rows = dict(enumerate(zip(_records(X), np.asarray(y).tolist(), strict=True)))
    for change in bad.replacements:
        for at in change.row_indices:
            rows[at] = change.row or rows[at][0], labels[change.label]
    kept = [row for at, row in rows.items() if at not in bad.dropped_row_indices]
    kept += [(new.row, labels[new.label]) for new in bad.inserted for _ in range(new.count)]
    return _table([row for row, _ in kept], X), np.array([label for _, label in kept])


def accuracy_after(model, X, y, X_test, y_test, **options):
    model = clone(model, safe=False)
    model.fit(X, y, **options)
    return accuracy_score(y_test, model.predict(X_test))
