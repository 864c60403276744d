"""Where a replication's rows come from: the papers' simulations, or random splits of a table."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.model.kernels import Kernel, Monomials

_TEST_PER_CLASS, _MOST_TEST_ROWS = 2500, 20_000


@dataclass(frozen=True)
class Rows:
    features: Floats
    targets: Floats
    """As in `ModelSpec`."""
    weights: Floats | None = None

    def at(self, places: Ints) -> "Rows":
        weights = None if self.weights is None else self.weights[places]
        return Rows(self.features[places], self.targets[places], weights)


@dataclass(frozen=True)
class Split:
    train: Rows
    """By class. Of two, the positive rows come first."""
    tune: Rows
    test: Rows
    with_outliers: Callable[[float, int], Floats]
    """The training features, given the outliers' severity and count."""
    bayes: dict[Kernel, Floats] = field(default_factory=dict)
    """The Bayes rule's coefficients, for the kernels whose space holds it."""
    positions: tuple[Ints, Ints] | None = None
    """Of the training and of the test rows in the table that was split."""


Source = Callable[[int, int, np.random.Generator], Split]
"""Takes the training and the tuning rows per class."""


def _balanced_signs(per_class: int) -> Floats:
    return np.repeat([1.0, -1.0], per_class)


def _moving_first(train: Rows, shift: Callable[[float], Floats]) -> Callable[[float, int], Floats]:
    def with_outliers(severity: float, count: int) -> Floats:
        features = train.features.copy()
        features[:count] += shift(severity)
        return features

    return with_outliers


def normal_clouds(mean: Floats) -> Source:
    """N(±mean, I). An outlier is a positive row about ((1 − r)₊ − r)·mean."""

    def source(train: int, tune: int, rng: np.random.Generator) -> Split:
        def draw(per_class: int) -> Rows:
            features = rng.standard_normal((2 * per_class, len(mean)))
            features[:per_class] += mean
            features[per_class:] -= mean
            return Rows(features, _balanced_signs(per_class))

        rows = draw(train)
        outliers = _moving_first(rows, lambda r: (max(1 - r, 0) - r - 1) * mean)
        return Split(rows, draw(tune), draw(_TEST_PER_CLASS), outliers, {Kernel(): mean})

    return source


def rings(noise_columns: int) -> Source:
    """Half-normal radii of mean 1 and 1/6. An outlier is a negative row far along the diagonal."""

    def half_normal(mean: Floats | float, count: int, rng: np.random.Generator) -> Floats:
        return np.abs(rng.standard_normal(count)) * mean * math.sqrt(math.pi / 2)

    def source(train: int, tune: int, rng: np.random.Generator) -> Split:
        def draw(per_class: int) -> Rows:
            signs = _balanced_signs(per_class)
            radii = half_normal(np.where(signs > 0, 1, 1 / 6), len(signs), rng)
            turns = rng.uniform(0, 2 * np.pi, len(signs))
            noise = rng.normal(0, 0.25, (len(signs), noise_columns))
            return Rows(
                np.column_stack([radii * np.cos(turns), radii * np.sin(turns), noise]), signs
            )

        rows, lengths = draw(train), half_normal(1.0, train, rng)

        def with_outliers(mean_radius: float, count: int) -> Floats:
            features = rows.features.copy()
            features[train : train + count, :2] = mean_radius * lengths[:count, None] / math.sqrt(2)
            return features

        quadratic = Kernel("polynomial")
        terms = Monomials(quadratic, 2 + noise_columns).terms
        bayes = {quadratic: np.array([float(term in ((0, 0), (1, 1))) for term in terms])}
        return Split(rows, draw(tune), draw(_TEST_PER_CLASS), with_outliers, bayes)

    return source


def splits_of(table: Rows) -> Source:
    classes = _rows_by_class(table)

    def source(train: int, tune: int, rng: np.random.Generator) -> Split:
        pieces = [np.split(rng.permutation(rows), [train, train + tune]) for rows in classes]
        chosen = [np.concatenate(pair) for pair in zip(*pieces, strict=True)]
        chosen[2] = rng.permutation(chosen[2])[:_MOST_TEST_ROWS]
        rows, tuning, test = map(table.at, chosen)
        outliers = _moving_across(rows, train)
        return Split(rows, tuning, test, outliers, positions=(chosen[0], chosen[2]))

    return source


def whole(table: Rows, rng: np.random.Generator) -> Split:
    """Trains and tests on every row. The order decides which rows become outliers."""
    first, *others = _rows_by_class(table)
    order = np.concatenate([rng.permutation(first), *others])
    rows, none = table.at(order), table.at(order[:0])
    outliers = _moving_across(rows, len(first))
    return Split(rows, none, table, outliers, positions=(order, np.arange(len(order))))


def _rows_by_class(table: Rows) -> list[Ints]:
    targets = np.unique(table.targets)
    return [
        np.flatnonzero(table.targets == one) for one in targets[:: -1 if len(targets) == 2 else 1]
    ]


def _moving_across(train: Rows, in_first: int) -> Callable[[float, int], Floats]:
    """An outlier is a row of the first class, moved r class distances beyond the rest."""
    across = train.features[in_first:].mean(axis=0) - train.features[:in_first].mean(axis=0)
    return _moving_first(train, lambda r: (1 + r) * across)


def student_t(rng: np.random.Generator) -> Rows:
    """A bivariate t₃ with correlation ¼, labelled by the logistic model 1 − x₁ + x₂."""
    normal = rng.multivariate_normal([0, 0], [[1, 0.25], [0.25, 1]], 500, method="cholesky")
    features = normal / np.sqrt(rng.chisquare(3, (500, 1)) / 3)
    latent = 1 + features @ [-1, 1] + rng.logistic(size=500)
    return Rows(features, np.where(latent > 0, 1.0, -1.0))


SIMULATIONS = {
    "toy": normal_clouds(np.array([1.0, 0.0])),
    "example1": normal_clouds(np.pad([1.0, 1.0], (0, 8))),
    "example2": normal_clouds(np.pad([1.0, 1.0], (0, 98))),
    "example3": rings(0),
    "example4": rings(8),
}
