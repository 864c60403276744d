"""How a fit answers a small push: H⁻¹, with a smooth curvature where the loss has none."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from breakdown.arrays import Floats
from breakdown.model.hessian import Hessian, smooth_curvatures
from breakdown.model.problem import TrainingProblem
from breakdown.model.sparse import SparseProblem
from breakdown.model.wald import weighted_gram
from breakdown.proof.limits import Probes
from breakdown.solvers.smoothed import has_quick_terms, quick_terms

_LEAST_CURVATURE = 1e-9


@dataclass(frozen=True)
class DenseSensitivity:
    problem: TrainingProblem
    curvature: float
    """Of all the rows, along the intercept."""
    factor: Floats

    def times(self, vectors: Floats) -> Floats:
        return np.nan_to_num(lapack.dpotrs(self.factor, vectors.T, lower=1)[0].T)

    def lengths(self, probes: Probes) -> Floats:
        """How readily each one moves."""
        return np.sqrt(np.abs(np.einsum("ij,ij->i", self.times(probes.vectors), probes.vectors)))

    def soft_axes(self, along: Floats) -> Floats:
        """The directions of β, across this one, that give way most."""
        across = np.diag(1.0 * (np.arange(len(along)) > 0)) - np.outer(along, along)
        return np.linalg.eigh(across @ self.times(across))[1].T[:-4:-1]


@dataclass(frozen=True)
class SparseSensitivity:
    problem: SparseProblem
    curvature: float
    hessian: Hessian

    def times(self, vector: Floats) -> Floats:
        return self.hessian.solve(vector[:, None], 0.02, 40)[:, 0]

    def lengths(self, probes: Probes) -> Floats:
        return probes.sizes[1]

    def soft_axes(self, along: Floats) -> Floats:
        """Most directions have only the penalty. Rows can push hardest along their main axis."""
        return np.append(0, main_axis(self.problem.features, along[1:]))[None]


def main_axis(rows: Floats, along: Floats) -> Floats:
    """About the unit vector across `along` in which the rows vary most; 0 if they do not."""
    axis = np.random.default_rng(0).normal(size=len(along))
    for _ in range(20):
        scores = rows @ axis
        spread = (scores - scores.mean()) @ rows
        axis = spread - (spread @ along) * along
        if (length := np.linalg.norm(axis)) <= 1e-12 * np.linalg.norm(spread):
            return 0 * axis
        axis /= length
    return axis


Sensitivity = DenseSensitivity | SparseSensitivity


def sensitivity_at(problem: TrainingProblem, theta: Floats) -> Sensitivity:
    if has_quick_terms(problem.loss):
        curvatures = np.maximum(quick_terms(problem.loss, problem.margins(theta))[1], 0)
    else:
        curvatures = smooth_curvatures(problem, theta)
    curvatures += _LEAST_CURVATURE
    if isinstance(problem, SparseProblem):
        # An attack may try dropping every row.
        total = float(problem.weights @ curvatures) + 1e-100
        return SparseSensitivity(problem, total, Hessian(problem, curvatures))
    hessian = weighted_gram(problem.features, problem.weights * curvatures)
    hessian += np.diag(1e-10 * hessian.diagonal() + 1e-100)
    hessian[1:, 1:] += (2 * problem.ridge + problem.lasso) * np.eye(problem.dimension)
    total = float(hessian[0, 0])
    hessian[0, 0] += 2 * problem.intercept_weights[0] if problem.has_intercept else 1e100
    return DenseSensitivity(problem, total, lapack.dpotrf(hessian, lower=1)[0])
