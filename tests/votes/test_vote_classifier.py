"""`VoteClassifier` as a scikit-learn estimator, and the hash that divides its rows."""

import pickle
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from breakdown import InputError, VoteClassifier
from breakdown.data.parts import row_hashes
from tests.votes.small import NearestMean, clouds

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")


@pytest.mark.parametrize(
    "estimator", [LogisticRegression(), make_pipeline(StandardScaler(), DecisionTreeClassifier())]
)
def test_it_passes_scikit_learns_checks(estimator):
    checks = check_estimator(VoteClassifier(estimator, 3), on_skip=None, on_fail=None)
    assert {c["check_name"]: c["exception"] for c in checks if c["status"] == "failed"} == {}


def test_the_hash_reads_values_and_not_types():
    numbers = np.array([[1.0, 0.0, 0.1], [np.nan, 2.0, 0.0]])
    expected = row_hashes(numbers)
    spellings = [
        np.array([[1.0, -0.0, 0.1], [-np.nan, 2.0, -0.0]], order="F"),
        np.array([[True, 0, Decimal("0.1")], [None, np.int8(2), False]], object),
        sparse.coo_matrix(numbers),
        pd.DataFrame({"a": pd.array([1, None], "Int64"), "b": [0, 2], "c": [0.1, 0]}, [5, 9]),
        pl.DataFrame({"a": [True, None], "b": [0, 2], "c": [0.1, 0.0]}),
    ]
    for each in spellings:
        assert np.array_equal(row_hashes(each), expected)
    for rounded in (numbers.astype(np.float32), np.nextafter(numbers, 2 * numbers)):
        assert np.array_equal(row_hashes(rounded)[:, 0], expected[:, 0])
    texts = {"a": ["é", None], "b": pd.to_datetime(["2020-01-02", None])}
    frame = pd.DataFrame(texts)
    for each in (frame.astype({"a": "category"}), frame.astype(object).to_numpy()):
        assert np.array_equal(row_hashes(each), row_hashes(frame))
    assert np.array_equal(row_hashes([{"a": 1, "b": "x"}]), row_hashes([{"b": "x", "a": 1.0}]))


def test_the_hash_never_changes():
    """Models that are deployed, and evidence that is stored, depend on it."""
    rows = np.array([[1.5, "a", None], [0, "é", -3]], object)
    assert row_hashes(rows).tolist() == [
        [10483714460775559726, 4064992172576199004],
        [6200889026063349130, 4730443335457106556],
    ]


def test_a_grid_of_small_numbers_is_spread_evenly():
    rows = np.indices((2,) * 12).reshape(12, -1).T
    sizes = np.bincount(VoteClassifier(None, 64).parts_of(rows))
    assert len(sizes) == 64 and ((sizes - 64) ** 2 / 64).sum() < 110


def test_it_is_the_vote_of_copies_on_its_parts():
    X, y = clouds(60, 3)
    model, labels = VoteClassifier(NearestMean(), 6), np.array([*"bca"])[y]
    parts, expected = model.fit(X, labels).parts_of(X), np.zeros((60, 3), int)
    for part in range(6):
        own = NearestMean().fit(X[parts == part], labels[parts == part])
        expected += own.predict(X)[:, None] == np.array([*"abc"])
    assert np.array_equal(model.votes(X), expected)
    assert (np.sort(expected)[:, -1] == np.sort(expected)[:, -2]).any()
    assert np.array_equal(model.predict(X), np.array([*"abc"])[expected.argmax(axis=1)])
    assert not hasattr(model, "predict_proba")


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(copy=False), SGDClassifier(max_iter=2, tol=None)),
        RandomForestClassifier(2, random_state=np.random.RandomState(1), warm_start=True),
    ],
)
def test_neither_the_order_of_the_rows_nor_chance_changes_a_vote(estimator):
    rng, (X, y) = np.random.default_rng(0), clouds(40, apart=0.5)
    # Equal rows differ in their labels and their weights.
    X, y, weights = np.tile(X, (3, 1)), np.concatenate([y, y, 1 - y]), rng.random(120)
    first = VoteClassifier(estimator, 3).fit(X, y, weights)
    order, seen = rng.permutation(120), clone(estimator).fit(X.copy(), y)
    second = VoteClassifier(seen, 3).fit(X[order], y[order], weights[order])
    assert np.array_equal(first.votes(X), second.votes(X))


def test_a_frame_with_text_and_missing_values_is_deployed_without_numba(tmp_path):
    X, y = clouds(90)
    frame = pd.DataFrame({"x": X[:, 1], "site": [f"s{at % 20}" for at in range(90)]})
    frame.loc[::7, "x"], frame.loc[::11, "site"] = np.nan, None
    steps = make_column_transformer((SimpleImputer(), ["x"]), (OneHotEncoder(), ["site"]))
    model = VoteClassifier(make_pipeline(steps, LogisticRegression()), 3).fit(frame, y)
    assert (model.votes(frame).sum(axis=1) == 3).all() and model.score(frame, y) > 0.7
    (tmp_path / "model").write_bytes(pickle.dumps((model, frame, model.predict(frame))))
    program = (
        "import pickle, sys; model, X, expected = pickle.load(open(sys.argv[1], 'rb')); "
        "assert (model.predict(X) == expected).all() and 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "model"], check=True)


def test_it_takes_texts_and_sparse_rows():
    texts = [f"{word} w{at}" for at in range(30) for word in ("good", "bad")]
    y, counts = np.arange(60) % 2, CountVectorizer().fit_transform(texts)
    of_texts = VoteClassifier(make_pipeline(CountVectorizer(), MultinomialNB()), 3)
    assert of_texts.fit(texts, y).score(texts, y) == 1
    of_counts = VoteClassifier(MultinomialNB(), 3)
    dense = clone(of_counts).fit(counts.toarray(), y).votes(counts)
    assert np.array_equal(of_counts.fit(counts.tocoo(), y).votes(counts), dense)


def test_a_part_that_is_empty_or_of_one_class_or_fails_casts_no_vote():
    X, y = clouds(24)
    model = VoteClassifier(KNeighborsClassifier(4), 11)
    with pytest.warns(FitFailedWarning, match="cast no vote"):
        parts = model.fit(X, y).parts_of(X)
    sizes = [(len(own), len({*own})) for own in (y[parts == part] for part in range(11))]
    assert {(0, 0), (2, 1), (3, 2), (4, 2)} <= {*sizes}
    voters = [size >= 4 and classes == 2 for size, classes in sizes]
    assert [each is not None for each in model.estimators_] == voters
    assert (model.votes(X).sum(axis=1) == sum(voters)).all()


class Squeamish(NearestMean):
    def predict(self, X):
        if (np.asarray(X)[:, 0] > 30 * abs(self.means_[1][0])).any():
            raise ValueError("too far")
        return super().predict(X)


def test_a_copy_that_raises_on_one_row_still_votes_on_the_others():
    X, y = clouds(140)
    model = VoteClassifier(Squeamish(), 7).fit(X, y)
    edge = 30 * np.sort([abs(each.means_[1][0]) for each in model.estimators_])[1:3].mean()
    rows = np.array([[-1, 0], [edge, 0], [-1, 2]])
    with pytest.warns(FitFailedWarning, match="raised on 1 of the rows"):
        assert model.votes(rows).sum(axis=1).tolist() == [7, 5, 7]
    with pytest.raises(ValueError, match="too far"):
        model.predict([[0, 0], [1e9, 0]])


def test_what_cannot_vote_is_refused_by_its_cause():
    X, y = clouds(40)
    refused = {
        "`parts` is 0": VoteClassifier(NearestMean(), 0),
        "`parts` is 2.5": VoteClassifier(NearestMean(), 2.5),
        "FrozenEstimator": VoteClassifier(FrozenEstimator(NearestMean().fit(X, y))),
        "precomputed": VoteClassifier(SVC(kernel="precomputed")),
        "takes no `sample_weight`": VoteClassifier(KNeighborsClassifier()),
        "no classifier": VoteClassifier(StandardScaler()),
    }
    for cause, model in refused.items():
        with pytest.raises(InputError, match=cause):
            model.fit(X, y, np.ones(40))
    with pytest.raises(ValueError, match="'C' parameter"):
        VoteClassifier(LogisticRegression(C=-1), 3).fit(X, y)
