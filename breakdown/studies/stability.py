"""How a multi-class Gaussian SVM and QDA vary from one random split to the next."""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from breakdown.arrays import Floats, Ints

SHAPES = ("complement", "ball", "ring", "triangle")
"""Christmann's classes 0 to 3."""

_LEAST_VARIANCE = 1e-6


@dataclass(frozen=True)
class SvmSettings:
    cost: float
    gamma: float
    most_iterations: int


@dataclass(frozen=True)
class SplitErrors:
    training_error: float
    test_error: float
    never_predicted: list[int]
    """Classes that occur among the test rows."""
    degraded: bool
    """The SVM ran out of iterations, or QDA met a singular covariance."""


def draw_shapes(n: int, classes: tuple[int, ...], rng: np.random.Generator) -> tuple[Floats, Ints]:
    """Uniform points in [−1, 1]², labelled without noise. The triangle covers the ring."""
    points = rng.uniform(-1, 1, (n, 2))
    squared = (points**2).sum(axis=1)
    inside = {
        1: squared < 0.15,
        2: (squared >= 0.15) & (squared < 0.6),
        3: 0.25 + points[:, 0] - points[:, 1] < -0.5,
    }
    labels = np.zeros(n, dtype=np.int64)
    for shape, rows in inside.items():
        if shape in classes:
            labels[rows] = shape
    return points, labels


def compare_on_split(
    features: Floats, labels: Ints, n_train: int, svm: SvmSettings
) -> tuple[SplitErrors, SplitErrors]:
    """The SVM and QDA, trained on the first rows and tested on the rest."""
    scaled = StandardScaler().fit(features[:n_train]).transform(features)

    def outcome(predicted: Ints, degraded: bool) -> SplitErrors:
        wrong = predicted != labels
        missed = np.setdiff1d(labels[n_train:], predicted[n_train:]).tolist()
        return SplitErrors(
            float(wrong[:n_train].mean()), float(wrong[n_train:].mean()), missed, degraded
        )

    known = labels[:n_train]
    return outcome(*svm_predictions(scaled, known, svm)), outcome(*qda_predictions(scaled, known))


def svm_predictions(features: Floats, known: Ints, settings: SvmSettings) -> tuple[Ints, bool]:
    """libsvm's one-against-one vote for every row; `known` labels the first rows."""
    if np.ptp(known) == 0:
        return np.full(len(features), known[0]), False
    machine = SVC(C=settings.cost, gamma=settings.gamma, max_iter=settings.most_iterations)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # reported through `fit_status_`
        machine.fit(features[: len(known)], known)
    return machine.predict(features), bool(machine.fit_status_)


def qda_predictions(features: Floats, known: Ints) -> tuple[Ints, bool]:
    """Quadratic discriminant analysis on standardised features, with a floor under each variance.

    scikit-learn's refuses a class of one row or with a constant column, and any split of a
    table with categories may have those.
    """
    classes, counts = np.unique(known, return_counts=True)
    scores, singular = [], False
    for label, count in zip(classes, counts, strict=True):
        members = features[: len(known)][known == label]
        center = members.mean(axis=0)
        _, lengths, axes = np.linalg.svd(members - center, full_matrices=False)
        variances = lengths**2 / max(count - 1, 1)
        singular = singular or bool(variances.min() < _LEAST_VARIANCE)
        relative = np.maximum(variances / _LEAST_VARIANCE, 1)
        along = (features - center) @ axes.T
        distances = (along**2 / relative).sum(axis=1)
        if len(axes) < features.shape[1]:
            distances += ((features - center - along @ axes) ** 2).sum(axis=1)
        scores.append(2 * np.log(count) - np.log(relative).sum() - distances / _LEAST_VARIANCE)
    return classes[np.argmax(scores, axis=0)], singular
