"""How the fit responds to one row: to first order, and by refitting."""

from dataclasses import dataclass, replace

import numpy as np

from breakdown.arrays import Floats, row_blocks
from breakdown.budget import Budget
from breakdown.multistart import descend
from breakdown.problem import Problem, Solution, angle_degrees
from breakdown.solvers import solve

_REFIT_CELLS = 3e7


def has_influence_function(problem: Problem) -> bool:
    return problem.loss.twice_differentiable and problem.lasso == 0


def across(changes: Floats, beta: Floats) -> Floats:
    """For changes of θ, the length of their part orthogonal to β, over ‖β‖."""
    turned = changes[..., 1:] - np.multiply.outer(changes[..., 1:] @ beta, beta) / (beta @ beta)
    return np.linalg.norm(turned, axis=-1) / np.linalg.norm(beta)


class Linearisation:
    """IF(z) = −H⁻¹·(weight·ℓ′(u)·z − Σ weightᵢ·ℓ′(uᵢ)·zᵢ), with z = y·(1, x).

    Where the theorem does not hold, a smooth loss lends its curvature, and this only ranks rows.
    """

    def __init__(self, problem: Problem, fit: Solution) -> None:
        self.problem, self.fit = problem, fit
        margins, exact = problem.margins(fit.theta), has_influence_function(problem)
        smooth = problem.loss if exact else problem.loss.convex_surrogate()
        curvatures = problem.weights * smooth.curvature(margins)
        settled = solve(problem, fit).slopes
        self.slopes = problem.loss.slope(margins) if exact or settled is None else settled
        # Under an ℓ1 penalty, a small change leaves the zeros where they are.
        self.free = np.flatnonzero(fit.beta) if problem.lasso else np.arange(problem.dimension)
        hessian = np.diag(np.append(0, np.full(len(self.free), 2 * problem.ridge)))
        self.mean_pull = np.zeros(len(hessian))
        for block in row_blocks(problem.n_rows):
            rows = self._signed(problem.features[block], problem.signs[block])
            hessian += (rows.T * curvatures[block]) @ rows
            self.mean_pull += (problem.weights * self.slopes)[block] @ rows
        scales = 1 / np.sqrt(np.maximum(hessian.diagonal(), 1e-300))
        balanced = np.linalg.pinv(hessian * scales * scales[:, None], rcond=1e-13, hermitian=True)
        self.inverse = balanced * scales * scales[:, None]

    def _signed(self, features: Floats, signs: Floats) -> Floats:
        return np.column_stack([signs, features[:, self.free] * signs[:, None]])

    def _changes(self, features: Floats, signs: Floats, pulls: Floats) -> Floats:
        changes = np.zeros((len(signs), len(self.fit.theta)))
        gradients = pulls[:, None] * self._signed(features, signs) - self.mean_pull
        changes[:, np.append(0, self.free + 1)] = -gradients @ self.inverse
        return changes

    def at(self, features: Floats, signs: Floats, class_weights: Floats) -> Floats:
        margins = signs * (self.fit.theta[0] + features @ self.fit.beta)
        return self._changes(features, signs, class_weights * self.problem.loss.slope(margins))

    def angular_influence_of_rows(self) -> Floats:
        problem = self.problem
        pulls = problem.weights * problem.n_rows * self.slopes
        changes = (
            self._changes(problem.features[block], problem.signs[block], pulls[block])
            for block in row_blocks(problem.n_rows)
        )
        return np.concatenate([across(change, self.fit.beta) for change in changes])


@dataclass(frozen=True)
class RowEffect:
    row: int
    angle_degrees: float
    angular_influence: float


def most_influential(linearisation: Linearisation, top: int, budget: Budget) -> list[RowEffect]:
    """Refits without each of the likeliest rows, and ranks them by the true turn."""
    problem, fit = linearisation.problem, linearisation.fit
    angular = linearisation.angular_influence_of_rows()
    affordable = int(budget.pick(0.2, 1, 5) * _REFIT_CELLS / problem.features.size)
    candidates = np.argsort(-angular, kind="stable")[: max(top + 5, min(affordable, 1000))]
    effects: list[RowEffect] = []
    for row in candidates.tolist():
        if effects and budget.expired():
            break
        budget.progress(len(effects) / len(candidates), "refitting without each row")
        weights = problem.weights * problem.n_rows / (problem.n_rows - 1)
        weights[row] = 0
        refit = descend(replace(problem, weights=weights), fit)
        effects.append(RowEffect(row, angle_degrees(fit.beta, refit.beta), float(angular[row])))
    return sorted(effects, key=lambda effect: -effect.angle_degrees)[:top]


def with_point(
    problem: Problem, fit: Solution, features: Floats, sign: float, weight: float
) -> Solution:
    """The fit of the n + 1 rows, at the same λ."""
    n = problem.n_rows
    larger = replace(
        problem,
        features=np.vstack([problem.features, features]),
        signs=np.append(problem.signs, sign),
        weights=np.append(problem.weights * n, weight) / (n + 1),
    )
    # For a bounded loss, a fresh search might beat the clean one's minimum and blame the point.
    return descend(larger, fit)
