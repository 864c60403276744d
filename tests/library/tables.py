"""A small table with names, an index and a category."""

import numpy as np
import pandas as pd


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
