"""The coordinates that the prover works in: the mean score, w, then the principal axes across w."""

from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Floats, row_blocks
from breakdown.proof.certificate import Singles
from breakdown.question import Question

_BRANCHING_AXES = 14


@dataclass(frozen=True)
class Frame:
    to_theta: Floats
    rows: Singles
    """Each signed row, in these coordinates."""
    variances: Floats

    @property
    def axes(self) -> Floats:
        return self.to_theta[1:, 2 : 2 + _BRANCHING_AXES].T

    @classmethod
    def of(cls, question: Question) -> "Frame":
        problem, direction = question.problem, question.direction
        features, weights = problem.features, problem.weights
        mean = weights @ features / weights.sum()
        blocks = row_blocks(len(features))
        covariance = np.zeros((problem.dimension, problem.dimension))
        for block in blocks:
            scaled = (features[block] - mean) * np.sqrt(weights[block])[:, None]
            covariance += scaled.T @ scaled

        # With w's own eigenvalue made the largest, it comes first and the rest lie across it.
        image = covariance @ direction
        along = direction @ image
        across = covariance - np.outer(image, direction) - np.outer(direction, image)
        across += (along + 2 * np.trace(covariance)) * np.outer(direction, direction)
        variances, vectors = np.linalg.eigh(across)
        vectors = np.column_stack([direction, vectors[:, -2::-1]])
        variances = np.concatenate([[weights.sum(), along], np.maximum(variances[-2::-1], 0)])

        to_theta = np.eye(problem.dimension + 1)
        to_theta[0, 1:], to_theta[1:, 1:] = -mean @ vectors, vectors
        rows = np.empty((problem.n_rows, problem.dimension + 1), np.float32)
        for block in blocks:
            rows[block, 0] = problem.signs[block]
            rows[block, 1:] = (features[block] - mean) @ vectors * problem.signs[block, None]
        return cls(to_theta, rows, variances)
