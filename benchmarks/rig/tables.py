"""The public tables beside the checkout, and simulated ones."""

import csv
from pathlib import Path

import numpy as np
import polars as pl

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"

LABELS = {
    "birthwt": "low",
    "endometrial": "HG",
    "foodstamp": "participation",
    "haberman": "survival_status",
    "ionosphere": "class",
    "pima": "diabetes",
    "remission": "remiss",
    "spambase": "type",
    "swiss_banknote": "counterfeit",
    "vaso": "Y",
    "wdbc": "diagnosis",
}
LEAKS = {"birthwt": "bwt"}
MORE_LABELS = {"titanic": "Survived", "wells": "switched"}
"""Tables that only the benchmarks run in full."""
_UCI = "the UCI Machine Learning Repository, as"
PUBLISHED = {
    "adult": f"{_UCI} Adult",
    "birthwt": "R's MASS package",
    "endometrial": "R's detectseparation package",
    "foodstamp": "R's robustbase package",
    "haberman": f"{_UCI} Haberman's Survival",
    "ionosphere": f"{_UCI} Ionosphere",
    "iris": f"{_UCI} Iris",
    "pima": "the NIDDK's Pima Indians Diabetes Database",
    "regression": "the replication files of the papers that docs/benchmarks.md lists",
    "remission": "the SAS/STAT examples of logistic regression, after Lee (1974)",
    "sms": f"{_UCI} SMS Spam Collection",
    "spambase": f"{_UCI} Spambase",
    "swiss_banknote": "R's ncomplete package",
    "titanic": "Kaggle's Titanic training set",
    "vaso": "R's robustbase package",
    "wdbc": f"{_UCI} Breast Cancer Wisconsin (Diagnostic)",
    "wells": "posteriordb",
}


def public_file(name):
    """Its path. Without the file, the benchmark ends by saying where to get it."""
    if not (DATA / name).exists():
        table = name.partition(".")[0].partition("/")[0]
        label = (LABELS | MORE_LABELS).get(table)
        raise SystemExit(
            f"This benchmark needs ../shared/data/{name}, beside the checkout"
            + (f", with a header and the label in the column {label}" if label else "")
            + f". The table is published in {PUBLISHED[table]}."
        )
    return DATA / name


def binary_table(name):
    """Features without constant or leaking columns, and signs with +1 for the greater class."""
    with public_file(f"{name}.csv").open() as lines:
        rows = list(csv.DictReader(lines))
    label = (LABELS | MORE_LABELS)[name]
    columns = [column for column in rows[0] if column not in (label, LEAKS.get(name))]
    if name == "titanic":
        features = _passengers(rows)
    else:
        features = np.array([[float(row[column]) for column in columns] for row in rows])
    labels = np.array([row[label] for row in rows])
    varying = np.ascontiguousarray(features[:, np.ptp(features, axis=0) > 0])
    return varying, np.where(labels == max(labels), 1.0, -1.0)


def _passengers(rows):
    """The numbers, with the median for a missing age, and a column for each sex and port."""
    counts = ["Pclass", "Age", "SibSp", "Parch", "Fare"]
    numbers = np.array([[float(row[column] or "nan") for column in counts] for row in rows])
    levels = [("Sex", "female"), ("Sex", "male"), *(("Embarked", port) for port in "CQS")]
    # Two passengers have no port, and take the commonest.
    indicators = [[(row[column] or "S") == level for column, level in levels] for row in rows]
    return np.hstack(
        [np.where(np.isnan(numbers), np.nanmedian(numbers, axis=0), numbers), indicators]
    )


def named_table(name):
    """Features with the categories one-hot encoded as in an upload, signs, and feature names."""
    frame, label = pl.read_csv(public_file(f"{name}.csv")), (LABELS | MORE_LABELS)[name]
    if name == "birthwt":
        frame = frame.drop(LEAKS[name]).cast({"race": pl.String})
    return _encoded(frame, label, frame[label].max())


def adult():
    """The training rows and then the test rows, with a mark on the latter."""
    files = [
        pl.read_csv(public_file(name), has_header=False, comment_prefix="|", infer_schema=False)
        .drop_nulls()
        .select(pl.all().str.strip_chars(" ."))
        for name in ("adult.data.gz", "adult.test.gz")
    ]
    frame = pl.concat(files)
    numeric = [frame.columns[at] for at in (0, 2, 4, 10, 11, 12)]
    frame = frame.with_columns(pl.col(numeric).cast(pl.Float64))
    features, signs, _ = _encoded(frame, frame.columns[-1], ">50K")
    return features, signs, np.arange(len(signs)) >= len(files[0])


CLOUD_COLUMNS = 20
CLOUD_MEANS = {
    "overlapping clouds": np.ones(CLOUD_COLUMNS) / np.sqrt(CLOUD_COLUMNS),
    "clouds at ±1": 1.0 * (np.arange(CLOUD_COLUMNS) < 2),
}
"""Of the positive class. The best errors are 16% and 8%, and the smaller is the harder to prove."""


def clouds(name, n, seed):
    """Two standard normal clouds with opposite means, and their signs."""
    rng = np.random.default_rng(seed)
    signs, features = rng.choice([-1.0, 1.0], n), rng.normal(size=(n, CLOUD_COLUMNS))
    features += signs[:, None] * CLOUD_MEANS[name]
    return features, signs


def _encoded(frame, label, positive):
    texts = [name for name, kind in frame.schema.items() if kind == pl.String and name != label]
    features = frame.drop(label).fill_null(strategy="mean")
    features = features.to_dummies(texts, drop_first=True) if texts else features
    signs = np.where(frame[label].to_numpy() == positive, 1.0, -1.0)
    return features.to_numpy().astype(float, order="C"), signs, features.columns


def messages():
    """The texts of the SMS collection, and their labels."""
    lines = public_file("sms.tsv").read_text("utf-8").split("\n")[:-1]
    labels, texts = np.array([line.split("\t", 1) for line in lines], object).T
    return texts, labels


def with_test_rows(X, y, held=None):
    """The library's arguments for training and test rows. By default every fifth row is held."""
    held = np.arange(len(y)) % 5 == 4 if held is None else held
    return {"X": X[~held], "y": y[~held], "X_test": X[held], "y_test": y[held]}


def two_clouds(seed, n=60, dimension=4, distance=1.0):
    rng = np.random.default_rng(seed)
    signs = np.where(np.arange(n) % 5 < 2, 1.0, -1.0)
    mixing = np.eye(dimension) + 0.4 * rng.normal(size=(dimension, dimension)) / dimension**0.5
    features = rng.normal(size=(n, dimension)) @ mixing
    features[:, :2] += distance * signs[:, None]
    return features, signs
