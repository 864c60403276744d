"""A weighted, penalised classification problem, and a point in it."""

from dataclasses import dataclass, field, replace

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.losses import Loss


@dataclass(frozen=True)
class Solution:
    theta: Floats
    """The intercept, then the coefficients."""
    objective: float
    converged: bool = True
    slopes: Floats | None = field(default=None, repr=False)
    """Each row's loss derivative as the solver settled it: at a kink, margins do not tell."""

    @property
    def beta(self) -> Floats:
        return self.theta[1:]

    @property
    def constant(self) -> bool:
        return not self.beta.any()


@dataclass(frozen=True)
class Problem:
    """Minimise Σ weightᵢ·ℓ(signᵢ·(b + β·featuresᵢ)) + λ·((1 − r)‖β‖² + r‖β‖₁)."""

    features: Floats
    signs: Floats
    weights: Floats
    """The class weight over n, so that the sum is a mean."""
    loss: Loss
    regularization: float
    l1_ratio: float = 0.0

    @property
    def n_rows(self) -> int:
        return len(self.signs)

    @property
    def dimension(self) -> int:
        return self.features.shape[1]

    @property
    def ridge(self) -> float:
        return self.regularization * (1 - self.l1_ratio)

    @property
    def lasso(self) -> float:
        return self.regularization * self.l1_ratio

    def scores(self, theta: Floats) -> Floats:
        return theta[0] + self.features @ theta[1:]

    def margins(self, theta: Floats) -> Floats:
        return self.signs * self.scores(theta)

    def penalty(self, beta: Floats) -> float:
        return float(self.ridge * (beta @ beta) + self.lasso * np.abs(beta).sum())

    def objective(self, theta: Floats) -> float:
        return float(self.weights @ self.loss.value(self.margins(theta))) + self.penalty(theta[1:])

    def at(self, theta: Floats) -> Solution:
        return Solution(theta, self.objective(theta))

    def mistakes(self, theta: Floats) -> Floats:
        return ((self.scores(theta) > 0) != (self.signs > 0)).astype(float)

    def restricted(self, rows: Ints) -> "Problem":
        """The same mean loss over some of the rows."""
        weights = self.weights[rows] * (self.n_rows / len(rows))
        return replace(self, features=self.features[rows], signs=self.signs[rows], weights=weights)

    def thinned(self, size: int, rng: np.random.Generator) -> "Problem":
        """An unbiased sample of about `size` rows that keeps both classes and every heavy row."""
        if self.n_rows <= size:
            return self
        class_total = np.bincount(self.signs > 0, self.weights, 2)[(self.signs > 0).astype(int)]
        share = 1 / self.weights.sum() + 0.5 / np.maximum(class_total, 1e-300)
        chance = np.minimum(1.0, size / 2 * self.weights * share)
        rows = np.flatnonzero(rng.random(self.n_rows) < chance)
        return replace(self.restricted(rows), weights=self.weights[rows] / chance[rows])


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
    return float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))
