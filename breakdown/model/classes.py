"""The training problem of three or more classes. Its θ has a row (b, β) for each class.

The derivatives at the end are of n times the multinomial objective. A row's Hessian in its scores
is Σ pⱼpₖ·(eⱼ − eₖ)(eⱼ − eₖ)ᵀ over the pairs j < k of classes. Adding one vector to every class's
row of θ changes no probability, so the rows are kept to a sum of 0.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations
from typing import Self

import numpy as np
from scipy.special import log_softmax, softmax

from breakdown.arrays import Floats, Ints
from breakdown.model.losses import LOSSES, Loss
from breakdown.model.problem import BinaryProblem, TrainingProblem


@dataclass(frozen=True)
class ClassProblem(TrainingProblem):
    """The multinomial problem if the loss is logistic, and else one `side` for each class."""

    features: Floats
    labels: Ints
    class_weights: Floats
    """For each class, the weight of the rest and its own. The multinomial loss has no rest."""
    loss: Loss
    regularization: float
    l1_ratio: float = 0.0
    intercept_scaling: float = math.inf
    shares: Floats | None = None
    """Each row's or copy's weight over the heaviest's, if they differ. It stays if it goes bad."""
    copies: Ints | None = None

    @property
    def multinomial(self) -> bool:
        return self.loss == LOSSES["logistic"]

    @property
    def n_classes(self) -> int:
        return len(self.class_weights)

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_classes, self.features.shape[1] + 1

    @cached_property
    def copy_shares(self) -> Floats:
        return np.ones(self.n_distinct) if self.shares is None else self.shares

    @cached_property
    def row_shares(self) -> Floats:
        """Of all of a row's copies together, as are `row_weights`."""
        return self.copy_shares * self.row_copies

    @cached_property
    def row_weights(self) -> Floats:
        return self.class_weights[self.labels, 1] * self.row_shares

    @cached_property
    def weights(self) -> Floats:  # type: ignore[override]
        return self.row_weights / self.n_rows

    @cached_property
    def design(self) -> Floats:
        """Each row's z = (1, x), with 0 in place of 1 if there is no intercept."""
        return np.column_stack(
            [np.full(self.n_distinct, self.intercept_scaling > 0), self.features]
        )

    @cached_property
    def stiffness(self) -> Floats:
        """P, in n times the objective: the ridge is ½ Σ P·θ² over each class's row."""
        stiffness = np.full(self.shape[1], 2 * self.n_rows * self.regularization)
        stiffness *= 1 - self.l1_ratio
        # An intercept that is held at 0 meets no row, so any stiffness keeps it there.
        stiffness[0] = stiffness[0] / self.intercept_scaling**2 if self.intercept_scaling else 1.0
        return stiffness

    def sides(self) -> Iterator[BinaryProblem]:
        return map(self.side, range(self.n_classes))

    def side(self, place: int) -> BinaryProblem:
        """That class against the rest."""
        own = self.labels == place
        return BinaryProblem(
            self.features,
            np.where(own, 1.0, -1.0),
            self.class_weights[place, own.astype(int)] * self.row_shares / self.n_rows,
            self.loss,
            self.regularization,
            self.l1_ratio,
            self.intercept_scaling,
            copies=self.copies,
        )

    def with_shares(self, shares: Floats) -> Self:
        return self.changed(shares=self.copy_shares * shares)

    def without(self, rows: Ints) -> Self:
        features, labels = np.delete(self.features, rows, 0), np.delete(self.labels, rows)
        shares = None if self.shares is None else np.delete(self.shares, rows)
        return self.changed(features=features, labels=labels, shares=shares)

    def scores(self, theta: Floats) -> Floats:
        return self.design @ theta.T

    def losses(self, scores: Floats) -> Floats:
        """What the heaviest row with these scores costs under each label."""
        if self.multinomial:
            return -log_softmax(scores, axis=1) * self.class_weights[:, 1]
        as_rest = self.loss.value(-scores) * self.class_weights[:, 0]
        as_own = self.loss.value(scores) * self.class_weights[:, 1]
        return as_rest.sum(axis=1, keepdims=True) - as_rest + as_own

    def objective(self, theta: Floats) -> float:
        """The mean loss and the penalty; of one against the rest, the sum over the classes."""
        losses = self.losses(self.scores(theta))[np.arange(self.n_distinct), self.labels]
        weighed = np.append(theta[:, 1:], theta[:, 0] / (self.intercept_scaling or math.inf))
        penalty = (1 - self.l1_ratio) * (weighed @ weighed) + self.l1_ratio * np.abs(weighed).sum()
        return float((losses * self.row_shares).sum() / self.n_rows + self.regularization * penalty)


def runners_up(scores: Floats, classes: Ints) -> Ints:
    """For each row, the best class other than the given one."""
    others = np.arange(scores.shape[1]) != classes[:, None]
    return np.where(others, scores, -np.inf).argmax(axis=1)


@cache
def pairs_of(n_classes: int) -> tuple[Ints, Ints]:
    """Each j, and each k, of the pairs j < k."""
    return np.triu_indices(n_classes, 1)


def pair_normals(beta: Floats) -> Floats:
    """βⱼ − βₖ for each j < k."""
    j, k = pairs_of(len(beta))
    return beta[j] - beta[k]


def pair_at(place: int, n_classes: int) -> tuple[int, int]:
    j, k = pairs_of(n_classes)
    return int(j[place]), int(k[place])


def pair_angles(first: Floats, second: Floats) -> Floats:
    """In degrees, between two models' `pair_normals`. 90° if either is zero."""
    return angles_between(pair_normals(first), pair_normals(second))


def angles_between(first: Floats, second: Floats) -> Floats:
    """In degrees, between vectors along the last axis. 90° if either is zero."""
    vectors = np.array(np.broadcast_arrays(first, second))
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    one, other = vectors / np.where(lengths > 0, lengths, 1.0)
    # Unlike the arccosine, this keeps its digits at small angles.
    halves = np.arctan2(*np.linalg.norm([one - other, one + other], axis=-1))
    return np.where(lengths.all(axis=(0, -1)), np.degrees(2 * halves), 90.0)


def centred(theta: Floats) -> Floats:
    return theta - theta.mean(axis=-2, keepdims=True)


def probabilities(problem: ClassProblem, theta: Floats) -> Floats:
    return softmax(problem.scores(theta), axis=1)


def score_slopes(problem: ClassProblem, chances: Floats) -> Floats:
    """Each row's derivative in its scores. Its own class's is a sum, which keeps its digits."""
    found, own = chances.copy(), (np.arange(problem.n_distinct), problem.labels)
    found[own] = 0
    found[own] = -found.sum(axis=1)
    return found * problem.row_weights[:, None]


def gradient(problem: ClassProblem, theta: Floats, chances: Floats) -> Floats:
    """Without any ℓ1 penalty."""
    return score_slopes(problem, chances).T @ problem.design + problem.stiffness * theta


def pair_matrix(problem: ClassProblem, weights: Callable[[int, int], Floats]) -> Floats:
    """Σ cᵢ·weightᵢⱼₖ·(eⱼ − eₖ)(eⱼ − eₖ)ᵀ ⊗ zᵢzᵢᵀ, over θ as one long vector."""
    (count, width), design = problem.shape, problem.design
    matrix = np.zeros((count, width, count, width))
    for j, k in combinations(range(count), 2):
        scaled = design * np.sqrt(problem.row_weights * weights(j, k))[:, None]
        block = scaled.T @ scaled
        matrix[j, :, j] += block
        matrix[k, :, k] += block
        matrix[j, :, k] = matrix[k, :, j] = -block
    return matrix.reshape(count * width, -1)


def stiffened(problem: ClassProblem, matrix: Floats, factors: Floats | float = 1.0) -> Floats:
    """With the ridge times `factors`, and a term that is 0 while the classes' rows sum to 0."""
    count = problem.n_classes
    usual = matrix.diagonal().reshape(problem.shape).mean(axis=0) / count
    whole = matrix + np.kron(np.ones((count, count)), np.diag(usual))
    whole[np.diag_indices_from(whole)] += np.tile(problem.stiffness * factors, count)
    return whole


def hessian(problem: ClassProblem, chances: Floats) -> Floats:
    return stiffened(problem, pair_matrix(problem, lambda j, k: chances[:, j] * chances[:, k]))
