"""The coordinates that the prover works in: the mean score, the normal, then principal axes."""

from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Floats, Singles, row_blocks
from breakdown.proof.question import Question

TYPICAL_CURVATURE = 0.03
_BRANCHING_AXES = 14


@dataclass(frozen=True)
class Basis:
    to_theta: Floats
    rows: Singles
    """Each signed row, in these coordinates."""
    variances: Floats
    lean: Floats
    """‖β‖² is (lean·the first two coordinates)², plus the squares of the others."""
    first_axis: Floats
    """Empty if it is the mean score."""

    @property
    def axes(self) -> Floats:
        return self.to_theta[1:, 2 : 2 + _BRANCHING_AXES].T

    def metric(self, q: float) -> Floats:
        """About the curvature along each coordinate."""
        penalised = np.append(self.lean**2, np.ones(len(self.variances) - 2))
        return q * penalised + TYPICAL_CURVATURE * self.variances

    def penalised(self, point: Floats) -> Floats:
        """Half the gradient of ‖β‖²."""
        return np.append(self.lean * (self.lean @ point[:2]), point[2:])

    @classmethod
    def of(cls, question: Question) -> "Basis":
        problem, normal = question.problem, question.normal
        features, weights = problem.features, problem.weights
        mean = weights @ features / weights.sum()
        blocks = row_blocks(len(features))
        covariance = np.zeros((problem.dimension, problem.dimension))
        for block in blocks:
            scaled = (features[block] - mean) * np.sqrt(weights[block])[:, None]
            covariance += scaled.T @ scaled

        direction, length = normal[1:], 1.0
        if normal[0]:
            direction = normal[1:] - normal[0] * mean
            length = float(np.linalg.norm(direction))
            # The score of the mean row itself leaves every direction of β as good as another.
            direction = direction / length if length > 1e-100 else np.eye(1, len(mean))[0]
        vectors, variances = _principal_across(covariance, direction)
        variances = np.append(weights.sum(), variances)

        to_theta = np.eye(problem.dimension + 1)
        to_theta[0, 1:], to_theta[1:, 1:] = -mean @ vectors, vectors
        mixing, first_axis = np.eye(2), np.empty(0)
        if normal[0]:
            # The normal mixes the first two coordinates. Axis 0 becomes its conjugate among them.
            metric = TYPICAL_CURVATURE * variances[:2] + [0, 2 * problem.ridge + 1e-12]
            conjugate = metric * [length, -normal[0]]
            conjugate /= np.linalg.norm(conjugate)
            first_axis = np.append(conjugate[0], conjugate @ [mean, direction])
            mixing = np.linalg.inv([conjugate, [normal[0], length]])
            to_theta[:, :2], variances[:2] = to_theta[:, :2] @ mixing, variances[:2] @ mixing**2
        rows = np.empty((problem.n_distinct, problem.dimension + 1), np.float32)
        for block in blocks:
            rows[block, 0] = problem.signs[block]
            rows[block, 1:] = (features[block] - mean) @ vectors * problem.signs[block, None]
        rows[:, :2] = rows[:, :2] @ mixing
        return cls(to_theta, rows, variances, mixing[1], first_axis)


def _principal_across(covariance: Floats, direction: Floats) -> tuple[Floats, Floats]:
    """The direction and then the principal axes across it, as columns, with their variances."""
    # With the direction's own eigenvalue made the largest, the rest lie across it.
    image = covariance @ direction
    along = direction @ image
    across = covariance - np.outer(image, direction) - np.outer(direction, image)
    across += (along + 2 * np.trace(covariance)) * np.outer(direction, direction)
    variances, vectors = np.linalg.eigh(across)
    vectors = np.column_stack([direction, vectors[:, -2::-1]])
    return vectors, np.append(along, np.maximum(variances[-2::-1], 0))
