"""A weighted, penalised classification problem, and a point in it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np

from breakdown.arrays import Bools, Floats, Ints, compiled_form
from breakdown.compiling import compiled
from breakdown.model.losses import Loss


@dataclass(frozen=True)
class Solution:
    theta: Floats
    """The intercept, then the coefficients. With several classes, a row of them for each."""
    objective: float
    converged: bool = True
    slopes: Floats | None = field(default=None, repr=False)
    """Each row's loss derivative as the solver settled it: at a kink, margins do not tell."""
    faint: bool = False
    """β is clear of the solver's error, under a penalty so heavy that the objective may hide it."""
    sides: tuple["Solution", ...] = field(default=(), repr=False)
    """Of one against the rest: each class's own, as the solver left it."""

    @classmethod
    def of_sides(cls, sides: Sequence["Solution"]) -> "Solution":
        theta, objective = np.array([s.theta for s in sides]), sum(s.objective for s in sides)
        return cls(theta, objective, all(side.converged for side in sides), sides=tuple(sides))

    @property
    def beta(self) -> Floats:
        return self.theta[..., 1:]

    @property
    def constant(self) -> bool:
        return not self.beta.any()


class TrainingProblem(ABC):
    """A weighted mean loss and a penalty, over rows of two classes or of several."""

    features: Floats
    labels: Ints
    """Each row's class, from 0. Of two, the positive class is 1."""
    weights: Floats
    """Each row's part of the mean: its class's weight over n, for all its `copies` together."""
    loss: Loss
    regularization: float
    l1_ratio: float
    intercept_scaling: float
    """s: b/s is penalised as a coefficient is. ∞ leaves b free, and 0 holds it at 0."""
    copies: Ints | None
    """How many equal rows, each of which can go bad alone, each one stands for. None is 1."""
    cut: float = 0.0
    """Of two classes, the score above which a row is positive. Training ignores it."""
    absorbs_points: ClassVar[bool] = False
    """Whether so many columns are all but unused that a refit soon gets any new point right."""

    @property
    @abstractmethod
    def n_classes(self) -> int: ...

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """Of θ."""

    @abstractmethod
    def objective(self, theta: Floats) -> float: ...

    @abstractmethod
    def with_shares(self, shares: Floats) -> Self:
        """With each row's weight multiplied by its share."""

    @abstractmethod
    def without(self, rows: Ints) -> Self:
        """The mean loss over the other rows, at the same λ."""

    @property
    def has_intercept(self) -> bool:
        return self.intercept_scaling > 0

    @property
    def free_intercept(self) -> bool:
        return self.intercept_scaling == math.inf or (
            self.has_intercept and not self.regularization
        )

    @property
    def n_rows(self) -> int:
        """The n of the proofs, which counts every copy."""
        return self.n_distinct if self.copies is None else int(self.copies.sum())

    @property
    def n_distinct(self) -> int:
        """The length of the arrays."""
        return self.features.shape[0]

    @property
    def row_copies(self) -> Ints:
        return np.ones(self.n_distinct, np.int64) if self.copies is None else self.copies

    def per_copy(self, totals: Floats) -> Floats:
        return totals if self.copies is None else totals / self.copies

    def mean_of(self, values: Floats) -> Floats:
        """Over the copies, of an array with an entry or a row for each row."""
        return np.average(values, 0, self.copies)

    @property
    def dimension(self) -> int:
        return self.features.shape[1]

    @property
    def ridge(self) -> float:
        return self.regularization * (1 - self.l1_ratio)

    @property
    def lasso(self) -> float:
        return self.regularization * self.l1_ratio

    @cached_property
    def counts(self) -> Ints:
        """Of each class's rows."""
        return np.bincount(self.labels, self.copies, self.n_classes).astype(np.int64)

    def scores(self, theta: Floats) -> Floats:
        """With several classes, a column for each."""
        return theta[..., 0] + self.features @ theta[..., 1:].T

    def mistakes(self, theta: Floats) -> Bools:
        return classes_of(self.scores(theta), self.cut) != self.labels

    def at(self, theta: Floats) -> Solution:
        return Solution(theta, self.objective(theta))

    def times(self, factor: float) -> Self:
        """The same minimisers, with the objective on another scale."""
        scaled = self.with_shares(np.full(self.n_distinct, factor))
        return scaled.changed(regularization=self.regularization * factor)

    def changed(self, **fields: Any) -> Self:
        return replace(cast(Any, self), **fields)


ProblemT = TypeVar("ProblemT", bound=TrainingProblem)


@dataclass(frozen=True)
class BinaryProblem(TrainingProblem):
    """Two classes: minimise Σ weightᵢ·ℓ(signᵢ·(b + β·featuresᵢ)) + λ·((1 − r)‖β‖² + r‖β‖₁)."""

    features: Floats
    signs: Floats
    weights: Floats
    loss: Loss
    regularization: float
    l1_ratio: float = 0.0
    intercept_scaling: float = math.inf
    copies: Ints | None = field(default=None, kw_only=True)
    cut: float = field(default=0.0, kw_only=True)

    @cached_property
    def labels(self) -> Ints:  # type: ignore[override]
        return (self.signs > 0).astype(np.int64)

    @property
    def n_classes(self) -> int:
        return 2

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.dimension + 1,)

    @property
    def intercept_weights(self) -> tuple[float, float]:
        """Of b² and of |b| in the penalty."""
        scaling = self.intercept_scaling or math.inf
        return self.ridge / scaling**2, self.lasso / scaling

    def lifted(self) -> "BinaryProblem":
        """With no intercept: a penalised one becomes a last, constant feature."""
        if not self.has_intercept:
            return self
        features = np.column_stack(
            [self.features, np.full(self.n_distinct, self.intercept_scaling)]
        )
        return replace(self, features=features, intercept_scaling=0.0)

    def lift(self, theta: Floats) -> Floats:
        """θ in the `lifted` problem."""
        last = [theta[0] / self.intercept_scaling] if self.has_intercept else []
        return np.concatenate([[0.0], theta[1:], last])

    def lift_probe(self, vector: Floats) -> Floats:
        """The same linear function of θ, in the `lifted` problem."""
        last = [vector[0] * self.intercept_scaling] if self.has_intercept else []
        return np.concatenate([[0.0], vector[1:], last])

    def spread_of(self, values: Floats) -> float:
        """The standard deviation over the copies."""
        return math.sqrt(self.mean_of((values - self.mean_of(values)) ** 2))

    def deviations(self, values: Floats) -> Floats:
        """Of columns from their means, so scaled that their products are the covariances."""
        return (values - self.mean_of(values)) * np.sqrt(self.row_copies / self.n_rows)[:, None]

    @property
    def reducible(self) -> float:
        """See `reducible_share`. A tolerance on the objective is multiplied by this."""
        features = compiled_form(self.features)
        return reducible_share(features, self.signs, self.weights, float(self.ridge))

    def scores(self, theta: Floats) -> Floats:
        return theta[0] + self.features @ theta[1:]

    def margins(self, theta: Floats) -> Floats:
        return self.signs * self.scores(theta)

    def penalty(self, beta: Floats) -> float:
        return float(self.ridge * (beta @ beta) + self.lasso * np.abs(beta).sum())

    def objective(self, theta: Floats) -> float:
        value = float(self.weights @ self.loss.value(self.margins(theta))) + self.penalty(theta[1:])
        if self.free_intercept or not theta[0]:
            return value
        return (
            value + self.penalty(theta[:1] / self.intercept_scaling)
            if self.has_intercept
            else math.inf
        )

    def with_shares(self, shares: Floats) -> Self:
        return replace(self, weights=self.weights * shares)

    def without(self, rows: Ints) -> Self:
        weights = self.weights * self.n_rows / (self.n_rows - len(rows))
        weights[rows] = 0
        return replace(self, weights=weights)

    def restricted(self, rows: Ints) -> "BinaryProblem":
        """The same mean loss over some of the rows."""
        weights = self.weights[rows] * (self.n_distinct / len(rows))
        features = self.features.take(rows, axis=0)
        return replace(
            self, features=features, signs=self.signs[rows], weights=weights, copies=None
        )

    def thinned(self, size: int, rng: np.random.Generator) -> "BinaryProblem":
        """An unbiased sample of about `size` rows that keeps both classes and every heavy row."""
        return self.sampled(size, rng)[0]

    def sampled(self, size: int, rng: np.random.Generator) -> tuple["BinaryProblem", Ints]:
        """As `thinned`, with the places of its rows."""
        if self.n_distinct <= size:
            return self, np.arange(self.n_distinct)
        class_total = np.bincount(self.signs > 0, self.weights, 2)[(self.signs > 0).astype(int)]
        share = 1 / self.weights.sum() + 0.5 / np.maximum(class_total, 1e-300)
        chance = np.minimum(1.0, size / 2 * self.weights * share)
        rows = np.flatnonzero(rng.random(self.n_distinct) < chance)
        return replace(self.restricted(rows), weights=self.weights[rows] / chance[rows]), rows


@compiled()
def reducible_share(features: Floats, signs: Floats, weights: Floats, ridge: float) -> float:
    """About the largest share of the best constant's objective that β can take off; at most 1.

    That drop is near ‖gradient‖²/(4·ridge), so it falls as 1/λ under a heavy penalty.
    """
    positive = total = 0.0
    for i in range(len(signs)):
        positive += weights[i] * (signs[i] > 0)
        total += weights[i]
    lighter, squares = min(positive, total - positive), 0.0
    for i in range(len(signs)):
        for j in range(features.shape[1]):
            squares += weights[i] * features[i, j] * features[i, j]
        if 10 * lighter * squares >= ridge * total:
            return 1.0
    return max(10 * lighter * squares / (ridge * total), 1e-100) if lighter * squares > 0 else 1.0


def classes_of(scores: Floats, cut: float = 0.0) -> Ints:
    """The class that each row's scores give it. A tie goes to the first class."""
    return (scores > cut).astype(np.int64) if scores.ndim == 1 else scores.argmax(axis=1)


def mirrored(values: Floats) -> Floats:
    """Followed by their negatives. An intercept then gains nothing, so what is true of the mirrored
    rows and signs with one (separation, collinearity) is true of the rows without one."""
    return np.concatenate([values, -values])


def angle_degrees(first: Floats, second: Floats) -> float:
    """90° if either vector is zero."""
    lengths = np.linalg.norm(first) * np.linalg.norm(second)
    if not lengths:
        return 90.0
    # Unlike the arccosine, this keeps its digits at small angles.
    first, second = first / np.linalg.norm(first), second / np.linalg.norm(second)
    return float(
        np.degrees(2 * np.arctan2(*np.linalg.norm([first - second, first + second], axis=1)))
    )


def degrees_of(cosine: float) -> float:
    return float(np.degrees(np.arccos(min(max(cosine, -1.0), 1.0))))
