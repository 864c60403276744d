"""K ≈ ΦΦᵀ, with Φ the coordinates of the rows in the span of some landmark rows."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, lapack, solve_triangular

from breakdown.arrays import Floats, Ints, row_blocks
from breakdown.model.kernels import Kernel, squared_lengths

EXACT_UP_TO_ROWS = 2000
_RESOLUTION = 1e-9
_BLOCK = 2000


def choose_landmarks(kernel: Kernel, rows: Floats) -> Ints:
    """Rows that span all the others; in a long table, a random sample of them."""
    candidates = np.arange(len(rows))
    if len(rows) > EXACT_UP_TO_ROWS:
        rank = int(np.clip(4e7 / len(rows), 200, 1000))
        candidates = np.random.default_rng(0).choice(len(rows), rank, replace=False)
    # On the unit sphere, a far row cannot make the others look negligible.
    lengths = np.sqrt(np.maximum(kernel.diagonal(rows[candidates]), 1e-300))
    gram = kernel.between(rows[candidates], rows[candidates]) / lengths / lengths[:, None]
    _, order, rank, _ = lapack.dpstrf(gram, tol=_RESOLUTION, lower=1)
    return candidates[order[: max(rank, 1)] - 1]


@dataclass(frozen=True)
class KernelFactor:
    kernel: Kernel
    landmarks: Floats
    lower: Floats
    """The Cholesky factor of the landmarks' kernel matrix."""

    @classmethod
    def over(cls, kernel: Kernel, landmarks: Floats) -> "KernelFactor":
        return cls(kernel, landmarks, cholesky(kernel.between(landmarks, landmarks), lower=True))

    def __call__(self, rows: Floats) -> Floats:
        out = np.empty((len(rows), len(self.landmarks)))
        for block in row_blocks(len(rows), _BLOCK):
            products = self.kernel.between(rows[block], self.landmarks)
            out[block] = solve_triangular(self.lower, products.T, lower=True).T
        return out

    def landmark_coefficients(self, beta: Floats) -> Floats:
        return solve_triangular(self.lower, beta, lower=True, trans="T")

    def extended(self, points: Floats) -> "KernelFactor":
        """Also spans `points`. The earlier coordinates keep their meaning."""
        known = self(points)
        lengths = np.sqrt(np.maximum(self.kernel.diagonal(points), 1e-300))
        rest = (self.kernel.between(points, points) - known @ known.T) / lengths / lengths[:, None]
        if rest.diagonal().max() <= _RESOLUTION:
            return self
        factor, order, rank, _ = lapack.dpstrf(rest, tol=_RESOLUTION, lower=1)
        new = order[:rank] - 1
        corner = lengths[new, None] * np.tril(factor[:rank, :rank])
        lower = np.block([[self.lower, np.zeros((len(self.lower), rank))], [known[new], corner]])
        return KernelFactor(self.kernel, np.vstack([self.landmarks, points[new]]), lower)

    def residual(self, rows: Floats, coordinates: Floats, weights: Floats) -> float:
        """An ε with Σ weightᵢ·f(rowᵢ)² ≤ ε‖f‖² for every f orthogonal to the landmarks.

        That is at most the sum, over blocks of rows, of the Frobenius norm of the weighted K − ΦΦᵀ.
        """
        diagonal = self.kernel.diagonal(rows)
        trace = float(weights @ np.abs(diagonal - squared_lengths(coordinates)))
        rounding = 1e-13 * float(weights @ diagonal)
        if trace <= 1e4 * _RESOLUTION * float(weights @ diagonal):
            return trace + rounding
        total = rounding
        for block in np.array_split(np.arange(len(rows)), len(rows) // _BLOCK + 1):
            rest = self.kernel.between(rows[block], rows[block])
            rest -= coordinates[block] @ coordinates[block].T
            total += float(np.sqrt(weights[block] @ (rest * rest) @ weights[block]))
        return total
