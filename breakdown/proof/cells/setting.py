"""What every cell of one tree shares: the sites, the count of bad rows, and the root ellipsoid."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.linalg import lapack

from breakdown.arrays import Floats
from breakdown.model.kernels import squared_lengths
from breakdown.proof.cells.terms import Absolute, Branch
from breakdown.proof.contamination import Effect
from breakdown.proof.question import Question
from breakdown.proof.rigour import ROUNDING, InvalidProof, effect_of

Target = Literal["minimisers", "wall", "plane"]
"""The points that a tree must not lose. docs/ellipsoids.md defines each kind."""


@dataclass(frozen=True)
class Setting:
    question: Question
    rows: int
    target: Target
    centre: Floats
    shape: Floats
    """The root is θ = centre + shape·ξ, for ‖ξ‖ ≤ 1."""

    def __post_init__(self) -> None:
        if not self.question.problem.free_intercept:
            raise InvalidProof("Cells assume a free intercept.")

    @cached_property
    def effect(self) -> Effect:
        effect = effect_of(self.question)
        if effect.keeps and effect.flips:
            raise InvalidProof("A row cannot both keep its term and flip it.")
        return effect

    @property
    def ridge(self) -> float:
        """nλ₂: everything here is a sum over the rows, not a mean."""
        return self.question.problem.n_rows * self.question.problem.ridge

    @property
    def leak(self) -> float:
        """nε, for what a kernel's factor misses."""
        return self.question.problem.n_rows * self.question.residual

    @cached_property
    def weights(self) -> Floats:
        return self.question.totals_as(self.question.problem.signs)

    @cached_property
    def vectors(self) -> Floats:
        """The sites that every cell has: the signed rows, then the coefficients under ℓ1."""
        problem = self.question.problem
        rows = np.column_stack([problem.signs, problem.features * problem.signs[:, None]])
        return np.vstack([rows, np.eye(rows.shape[1])[1:]]) if problem.lasso else rows

    @cached_property
    def outside(self) -> Floats:
        """The length of each site's part that the space does not hold."""
        question, space = self.question, self.question.space
        if not question.residual:
            return np.zeros(len(self.vectors))
        whole = space.kernel.diagonal(space.inputs)
        return np.sqrt(np.abs(whole - squared_lengths(question.problem.features)) + 1e-13 * whole)

    def branches(self, cuts: int) -> list[Branch]:
        problem, fixed = self.question.problem, len(self.vectors)
        rows = slice(0, problem.n_distinct)
        branches = [Branch(rows, problem.loss, self.weights)]
        if not self.effect.keeps:
            flipped = self.question.totals_as(-problem.signs) * self.effect.flips
            branches.append(Branch(rows, problem.loss, flipped, -1.0, True, problem.copies))
        lassos = np.full(fixed - problem.n_distinct, problem.n_rows * problem.lasso)
        if len(others := np.append(lassos, np.zeros(cuts))):
            branches.append(Branch(slice(problem.n_distinct, fixed + cuts), Absolute(), others))
        return branches

    @cached_property
    def _unshape(self) -> Floats:
        """The sizes of the entries of the map from θ to the root's coordinates."""
        axes, triangle = np.linalg.qr(self.shape)
        return np.abs(_inverse(triangle) @ axes.T)

    def rounding_share(self, frame: Floats, terms: Floats) -> float:
        """Of a frame's size: how far rounding moves its points, if they sum terms this large."""
        errors = 1e-15 * self._unshape @ (np.abs(self.centre) + np.abs(self.shape) @ terms)
        return float(np.linalg.norm(np.abs(_inverse(frame)) @ errors))

    @cached_property
    def permitted(self) -> tuple[Floats, float]:
        """The middle, as a linear function of θ, and the radius of the ball of new points."""
        middle, radius = self.question.point_ball
        return np.append(1, middle), radius * (1 + ROUNDING)

    @cached_property
    def new_row_loss(self) -> float:
        """The most that the clean fit can lose on one new point."""
        question, loss = self.question, self.question.problem.loss
        if not self.effect.adds_point:
            return 0.0
        low, high = question.score_range(question.fit.theta)
        if loss.convex:
            return math.inf
        negative, positive = question.class_weights
        return max(positive * loss.at(low), negative * loss.at(-high))


def _inverse(upper_triangle: Floats) -> Floats:
    inverse, singular = lapack.dtrtri(upper_triangle)
    if singular:
        raise InvalidProof("The ellipsoid is flat.")
    return inverse
