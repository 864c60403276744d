"""A regression as a problem: an outcome for each row, offsets, and fixed effects."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.model.outcomes import OutcomeLoss
from breakdown.model.problem import Solution, TrainingProblem
from breakdown.model.projection import Projection


@dataclass(frozen=True, eq=False)
class RegressionProblem(TrainingProblem):
    """Minimise Σ weightᵢ·ℓ(offsetᵢ + b + β·featuresᵢ + its fixed effects, outcomeᵢ) + λ‖β‖².

    θ is (b, β), in the table's units. The fixed effects are not penalised, and take b's place.
    A row of weight 0 is a dropped one.
    """

    features: Floats
    outcomes: Floats
    weights: Floats
    loss: OutcomeLoss  # type: ignore[assignment]
    offsets: Floats
    factors: tuple[Ints, ...] = ()
    """For each set of fixed effects, each row's level."""
    regularization: float = 0.0
    intercept_scaling: float = math.inf
    """∞ or 0: an intercept is free, or there is none."""
    l1_ratio: float = field(default=0.0, init=False)
    copies: None = field(default=None, init=False)

    @cached_property
    def labels(self) -> Ints:  # type: ignore[override]
        return np.zeros(self.n_distinct, np.int64)

    @property
    def n_classes(self) -> int:
        """All rows count as of one class, which bad rows must not empty."""
        return 1

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.dimension + 1,)

    @property
    def stiffness(self) -> Floats:
        """The penalty's second derivative in each coefficient."""
        return np.full(self.dimension, 2 * self.regularization)

    def objective(self, theta: Floats) -> float:
        raise TypeError("θ leaves out the fixed effects. Use `objective_at`.")

    def objective_at(self, beta: Floats, scores: Floats) -> float:
        losses = self.loss.value(scores, self.outcomes)
        return float(self.weights @ losses + self.stiffness @ beta**2 / 2)

    def with_shares(self, shares: Floats) -> Self:
        return replace(self, weights=self.weights * shares)

    def without(self, rows: Ints) -> Self:
        shares = np.full(self.n_distinct, self.n_rows / (self.n_rows - len(rows)))
        shares[rows] = 0
        return self.with_shares(shares)

    def projection(self, scores: Floats, factors: tuple[Ints, ...] | None = None) -> Projection:
        """Under the curvature at these scores. Other `factors` must span what its own do."""
        curvatures = self.weights * self.loss.curvature(scores, self.outcomes)
        factors = self.factors if factors is None else factors
        return Projection(self.features, factors, self.has_intercept, curvatures, self.stiffness)


@dataclass(frozen=True, kw_only=True)
class RegressionFit(Solution):
    """Where the rows leave some coefficients open, θ is one of the minimisers."""

    scores: Floats = field(repr=False)
    """Of every row, dropped or not, with its offset and its fixed effects."""
    projection: Projection = field(repr=False)
    """Under the curvature at the fit."""
    decrement: float
    """The length of the next Newton step, in the Hessian's norm."""
