"""Small tables, a quick classifier, and bad rows applied by the tests alone."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

QUICK = {"effort": "quick", "draws": 2}


class NearestMean(ClassifierMixin, BaseEstimator):
    """It raises on a part whose last column has a 7 with the first class, as bad rows can."""

    def fit(self, X, y, sample_weight=None):
        X, self.classes_ = np.asarray(X, float), np.unique(y)
        if ((X[:, -1] == 7) & (y == self.classes_[0])).any():
            raise ArithmeticError("a seven")
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        self.means_ = [np.average(X[y == c], 0, weights[y == c]) for c in self.classes_]
        return self

    def predict(self, X):
        apart = np.linalg.norm(np.asarray(X, float)[:, None] - np.array(self.means_), axis=2)
        return self.classes_[apart.argmin(axis=1)]


def clouds(n, classes=2, seed=0, apart=2.0):
    rng, y = np.random.default_rng(seed), np.arange(n) % classes
    return (rng.normal(size=(n, 2)) + apart * np.eye(3)[y, :2]).round(1), y


def with_witness(X, y, witness):
    X, y = X.copy(), y.copy()
    for one in witness.replacements:
        y[one.row_indices] = y.dtype.type(one.label)
        if one.features is not None:
            X[one.row_indices] = one.features
    kept = np.setdiff1d(np.arange(len(y)), witness.dropped_row_indices)
    new = [one for one in witness.inserted for _ in range(one.count)]
    labels = np.array([one.label for one in new]).astype(y.dtype)
    return np.vstack([X[kept], *(one.features for one in new)]), np.append(y[kept], labels)
