"""Kernels, and the maps from rows to coordinates in their Hilbert spaces.

`Monomials` are exact for a small polynomial kernel. A `KernelFactor` serves any other.
"""

import itertools
import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.linalg import cholesky, lapack, solve_triangular
from scipy.spatial.distance import cdist

from breakdown.arrays import Floats, Ints, row_blocks

EXACT_UP_TO_ROWS = 2000
_RESOLUTION = 1e-9
_BLOCK = 2000


@dataclass(frozen=True)
class Kernel:
    type: Literal["linear", "polynomial", "gaussian"] = "linear"
    degree: int = 2
    coef0: float = 1.0
    gamma: float = 1.0

    def between(self, first: Floats, second: Floats) -> Floats:
        if self.type == "gaussian":
            exponent = self._squared_distances(first, second)
            exponent *= -self.gamma
            return np.exp(exponent, out=exponent)
        return self._of_products(first @ second.T)

    def _squared_distances(self, first: Floats, second: Floats) -> Floats:
        """The expanded square is quick, but cancels for rows far from the centre."""
        centre = np.median(second, axis=0)
        left, right = first - centre, second - centre
        left_squares, right_squares = squared_lengths(left), squared_lengths(right)
        if self.gamma * max(left_squares.max(initial=0), right_squares.max()) > 100:
            return cdist(first, second, "sqeuclidean")
        squares = left @ (-2 * right.T)
        squares += left_squares[:, None]
        squares += right_squares
        return np.maximum(squares, 0, out=squares)

    def diagonal(self, rows: Floats) -> Floats:
        if self.type == "gaussian":
            return np.ones(len(rows))
        return self._of_products(squared_lengths(rows))

    def _of_products(self, products: Floats) -> Floats:
        return products if self.type == "linear" else (products + self.coef0) ** self.degree

    def dimension(self, columns: int) -> float:
        """Of the Hilbert space, its constant functions included."""
        if self.type == "polynomial":
            lower_degrees = 1 if self.coef0 > 0 else 0
            return math.comb(columns + self.degree - 1 + lower_degrees, self.degree)
        return columns if self.type == "linear" else math.inf


def squared_lengths(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows)


@dataclass(frozen=True)
class Monomials:
    """Exact coordinates for a polynomial kernel. The intercept stands in for the constant one."""

    kernel: Kernel
    columns: int

    @cached_property
    def terms(self) -> list[tuple[int, ...]]:
        """The columns that each coordinate multiplies."""
        lowest = 1 if self.kernel.coef0 > 0 else self.kernel.degree
        return [
            term
            for degree in range(lowest, self.kernel.degree + 1)
            for term in itertools.combinations_with_replacement(range(self.columns), degree)
        ]

    @cached_property
    def factors(self) -> Floats:
        """The roots of the multinomial expansion's coefficients."""
        degree = self.kernel.degree
        squares = [
            math.perm(degree, len(term))
            / math.prod(math.factorial(power) for power in Counter(term).values())
            * self.kernel.coef0 ** (degree - len(term))
            for term in self.terms
        ]
        return np.sqrt(squares)

    def __call__(self, rows: Floats) -> Floats:
        padded = np.column_stack([rows, np.ones(len(rows))])
        out = np.tile(self.factors, (len(rows), 1))
        for position in range(self.kernel.degree):
            out *= padded[:, [t[position] if position < len(t) else -1 for t in self.terms]]
        return out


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
    """K ≈ ΦΦᵀ, with Φ the coordinates of the rows in the span of some landmark rows."""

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
