"""The problem in sum form about the fit θ̂: Σ cᵢ ℓ(uᵢ + tᵢ) + ½θᵀPθ, with tᵢ = zᵢ·d."""

import math
from functools import cached_property

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.model.kernel_factor import KernelFactor
from breakdown.model.kernels import squared_lengths
from breakdown.model.losses import HINGE
from breakdown.model.wald import weighted_gram
from breakdown.proof.question import Question
from breakdown.proof.region.kurtosis import Kurtosis
from breakdown.proof.rigour import InvalidProof, effect_of


def obstacle(question: Question) -> str | None:
    """Why no region can be proved for this question, if so."""
    problem, effect = question.problem, question.contamination.effect
    if effect is None:
        return f"Nothing is proved under `{question.contamination.name}`."
    if not problem.loss.convex or problem.lasso:
        return "A region needs a convex loss and no ℓ1 penalty."
    if effect.adds_point and question.point_ball[1] == math.inf:
        return (
            "One row far enough out can move this model anywhere. If you reject rows outside the "
            "usual range, ask about `bounded` rows."
        )
    if question.has_outside and not problem.regularization:
        return "Without a penalty, the rows do not determine the fit. Set `regularization` above 0."
    return None


class Centre:
    def __init__(self, question: Question, duals: Floats) -> None:
        if reason := obstacle(question):
            raise InvalidProof(reason)
        problem = question.problem
        self.question, self.effect, self.loss = question, effect_of(question), problem.loss
        self.features, self.signs, self.theta = problem.features, problem.signs, question.fit.theta
        self.u = problem.margins(self.theta)
        self.own = question.totals_as(self.signs)
        self.other = question.totals_as(-self.signs)
        self.penalty = np.full(problem.dimension + 1, 2 * problem.n_rows * problem.ridge)
        """P's diagonal."""
        self.penalty[0] = 2 * problem.n_rows * problem.intercept_weights[0]
        self.movable = np.append(problem.has_intercept, np.ones(problem.dimension))
        """Only these parts of the gradient vanish, so a multiplier v must be 0 in the rest."""
        if not problem.has_intercept:
            if self.theta[0]:
                raise InvalidProof("The fit has an intercept, and the model has none.")
            # d₀ = 0, so any value is true. A large one tells the ellipsoids so.
            self.penalty[0] = 1e10 * problem.n_rows
        self.duals, slopes, self.slip = duals, self.loss.slope(self.u), np.zeros(1)
        if self.loss.shape == HINGE:
            if duals.shape != self.u.shape:
                raise InvalidProof("The hinge needs a dual value for each row.")
            slopes = np.clip(duals, -self.loss.scale, 0)
            # How far each margin is from one at which its dual value is a subgradient.
            below, above = np.maximum(1 - self.u, 0), np.maximum(self.u - 1, 0)
            self.slip = below * (slopes > -self.loss.scale) + above * (slopes < 0)
        self.sigma = self.own * slopes
        self.e = (self.combined(self.sigma) + self.penalty * self.theta) * self.movable

    def margins_of(self, vectors: Floats, rows: slice = slice(None)) -> Floats:
        """zᵢ·v for each v (vectors × rows), or for one v."""
        products = vectors[..., 1:] @ self.features[rows].T
        products += vectors[..., :1]
        products *= self.signs[rows]
        return products

    def rows(self, places: Ints | slice) -> Floats:
        signs = self.signs[places, None]
        return np.hstack([signs, signs * self.features[places]])

    def combined(self, amounts: Floats) -> Floats:
        """Σ amountᵢ·zᵢ"""
        signed = amounts * self.signs
        return np.append(signed.sum(), signed @ self.features)

    def gram(self, amounts: Floats) -> Floats:
        """Σ amountᵢ·zᵢzᵢᵀ"""
        return weighted_gram(self.features, amounts)

    def diagonal(self, amounts: Floats) -> Floats:
        return np.append(amounts.sum(), np.einsum("i,ij,ij->j", amounts, *[self.features] * 2))

    @cached_property
    def kurtosis(self) -> Kurtosis:
        curvatures = self.own * self.loss.curvature(self.u)
        return Kurtosis.of(self.features, curvatures, np.diag(self.penalty) + self.gram(curvatures))

    @cached_property
    def unseen(self) -> Floats:
        """The length of each row's part that a kernel's factor misses."""
        space = self.question.space
        if not isinstance(space.lift, KernelFactor):
            return np.zeros(1)
        whole = space.kernel.diagonal(space.inputs)
        return np.sqrt(np.abs(whole - squared_lengths(self.features)) + 1e-13 * whole)
