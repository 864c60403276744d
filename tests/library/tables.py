"""A small table with names, an index and a category, and a pipeline that takes it."""

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def patients(n=90, seed=0):
    rng = np.random.default_rng(seed)
    ill = rng.random(n) < 0.45
    columns = {
        "age": 50 + 9 * (rng.normal(size=n) + 1.6 * ill),
        "dose": 2 + rng.normal(size=n) - ill,
        "site": rng.choice(["north", "South", "west"], n),
    }
    index = pd.Index([f"p{seed}-{row}" for row in range(n)], name="patient")
    # scikit-learn sorts "Ill" first, and an upload sorts it last.
    return pd.DataFrame(columns, index), pd.Series(
        np.where(ill, "Ill", "healthy"), index, name="state"
    )


def numbers(n=90, seed=0):
    X, y = patients(n, seed)
    return (X[["age", "dose"]] - [55, 1]) / [9, 1], y


def study():
    """The patients in one frame, for a formula."""
    X, y = patients()
    return X.assign(ill=(y == "Ill") * 1, copies=np.arange(90) % 2 + 1)


def pipeline(last):
    parts = [("n", StandardScaler(), ["age", "dose"]), ("c", OneHotEncoder(), ["site"])]
    return make_pipeline(ColumnTransformer(parts), last)
