"""A regression as a problem: an outcome for each row, offsets, and fixed effects."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.model.columns import Scaling
from breakdown.model.outcomes import OutcomeLoss
from breakdown.model.problem import Solution, TrainingProblem
from breakdown.model.projection import Projection

_LEAST_CURVATURE = 1e-200
_HARMLESS_SPREAD = 1e6
"""Of the rows' weighted squares. Within it, no row hides a column from a `Projection`."""


@dataclass(frozen=True, eq=False)
class RegressionProblem(TrainingProblem):
    """Minimise Σ weightᵢ·ℓ(offsetᵢ + b + β·featuresᵢ + fixed effects, outcomeᵢ) + λ‖scales·β‖².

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
    trials: Floats | None = None
    """Of a binomial given as counts. They are part of the weights already."""
    scales: Floats | float = 1.0
    """Of each column, where the penalty is on standardised ones."""
    scale_weights: Floats | None = None
    """Where `scales` are worked out again on the kept rows: the weights of their deviations."""
    rescaled: Bools | bool = True
    """The columns that `scale_weights` applies to."""
    penalty_on_mean: bool = False
    """The penalty is added to the weighted mean loss, so λ falls with the kept rows' weight."""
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
        return np.full(self.dimension, 2 * self.regularization) * self.scales**2

    @cached_property
    def infinite_sides(self) -> Ints:
        """−1 or 1 for a row that a fixed effect fits ever better as it goes to that infinity.

        Its level's outcomes are all at one end of their range. In the limit it counts for nothing.
        """
        sides = np.zeros(self.n_distinct, np.int64)
        while True:
            before = np.count_nonzero(sides)
            for codes in self.factors:
                for side, end in zip((-1, 1), self.loss.outcome_range, strict=True):
                    left = (self.weights > 0) & (sides == 0)
                    others = np.bincount(codes, left & (self.outcomes != end))
                    sides[left & (others[codes] == 0)] = side
            if np.count_nonzero(sides) == before:
                return sides

    @cached_property
    def live_weights(self) -> Floats:
        """They are 0 for a row whose score is infinite."""
        return self.weights * (self.infinite_sides == 0)

    def dropping(self, rows: Ints) -> Self:
        """What training solves on the other rows, on this problem's scale."""
        weights, scales, by = self.weights.copy(), self.scales, self.scale_weights
        weights[rows] = 0
        if by is not None:
            by = by.copy()
            by[rows] = 0
            if self.regularization and by.any():
                again = Scaling.weighted(self.features[by > 0], by[by > 0]).scale
                scales = np.where(self.rescaled, again, scales)
        share = weights.sum() / self.weights.sum() if self.penalty_on_mean else 1
        strength = self.regularization * share
        return replace(
            self, weights=weights, regularization=strength, scales=scales, scale_weights=by
        )

    def objective(self, theta: Floats) -> float:
        raise TypeError("θ leaves out the fixed effects. Use `objective_at`.")

    def objective_at(self, beta: Floats, scores: Floats) -> float:
        losses = self.loss.value(scores, self.outcomes)
        return float(self.live_weights @ losses + self.stiffness @ beta**2 / 2)

    def with_shares(self, shares: Floats) -> Self:
        return replace(self, weights=self.weights * shares)

    def without(self, rows: Ints) -> Self:
        shares = np.full(self.n_distinct, self.n_rows / (self.n_rows - len(rows)))
        shares[rows] = 0
        return self.with_shares(shares)

    def curvatures(self, scores: Floats) -> Floats:
        """Before the weights. None underflows, so every row keeps its slope in a Newton step."""
        return np.maximum(self.loss.curvature(scores, self.outcomes), _LEAST_CURVATURE)

    def residuals(self, scores: Floats) -> Floats:
        """Whitened: each row's slope over the root of its curvature."""
        slopes = self.loss.slope(scores, self.outcomes)
        return slopes * np.sqrt(self.live_weights / self.curvatures(scores))

    def projection(self, scores: Floats, factors: tuple[Ints, ...] | None = None) -> Projection:
        """Under the curvature at these scores. Other `factors` must span what its own do."""
        curvatures = self.live_weights * self.curvatures(scores)
        factors = self.factors if factors is None else factors
        return Projection(self.features, factors, self.has_intercept, curvatures, self.stiffness)

    def is_swamped(self, projection: Projection) -> bool:
        """Whether some rows so outweigh the others that it takes distinct columns for aliased.

        The true rank is the same under any weights, so it is read with the rows evened out.
        """
        live = self.live_weights > 0
        if not live.any() or (len(self.factors) < 2 and projection.width == self.dimension):
            return False
        squares = np.ones(self.n_distinct)
        for column in np.abs(self.features.T):
            if len(sizes := column[live & (column > 0)]):
                squares += (column / np.quantile(sizes, 0.25, method="lower")) ** 2
        loads = (projection.curvatures * squares)[live]
        if loads.max() <= _HARMLESS_SPREAD * loads.min():
            return False
        even = live * np.median(loads) / squares
        parts = self.features, self.factors, self.has_intercept
        return Projection(*parts, even, self.stiffness).rank > projection.rank


@dataclass(frozen=True, kw_only=True)
class RegressionFit(Solution):
    """Where the rows leave some coefficients open, θ is one of the minimisers."""

    scores: Floats = field(repr=False)
    """Of every row, dropped or not, with its offset and its fixed effects. An infinite one is
    given as ±40, where its slope and its curvature are as good as 0."""
    projection: Projection = field(repr=False)
    """Under the curvature at the fit."""
    decrement: float
    """The length of the next Newton step, in the Hessian's norm."""
