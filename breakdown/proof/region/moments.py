"""Bounds on the rows' third and fourth moments in every direction, each from one eigenvalue.

A sum of fourth powers is a quadratic form in X = xxᵀ, for which (tr X)² and ‖X‖² are both ‖x‖⁴.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, solve_triangular

from breakdown.arrays import Floats, row_blocks
from breakdown.proof.geometry import Ellipsoid, Inequality
from breakdown.proof.rigour import ROUNDING, InvalidProof

MOST_DIMENSIONS = 45
"""The work is n·p⁴/4."""
_BLOCK_ROWS = 500
_SPARE = 1.05
"""The top eigenvalue's factor. What it adds pays for the third powers."""


class _Squares:
    """X as a vector with the same length."""

    def __init__(self, size: int) -> None:
        self._first, self._second = np.triu_indices(size)
        self.trace = 1.0 * (self._first == self._second)
        self._doubled = np.where(self.trace, 1, math.sqrt(2))
        self._upper = np.zeros((len(self.trace),) * 2, order="F")

    def add(self, points: Floats, weights: Floats, others: Floats) -> Floats:
        """Adds weight·X·Xᵀ for each column x of `points`, and gives the sum of other·Xᵀ."""
        products = points[self._first]
        products *= points[self._second]
        mixed = others @ products.T * self._doubled
        products *= np.sqrt(weights)
        self._upper = blas.dsyrk(1.0, products.T, 1.0, self._upper, trans=1, overwrite_c=1)
        return mixed

    def bounded(self) -> tuple[Floats, float, float]:
        """G, s and K: the sum is XᵀGX + s·(tr X)², and K is at least G's top eigenvalue."""
        moments = (self._upper + np.triu(self._upper, 1).T) * np.outer(self._doubled, self._doubled)
        share = float(self.trace @ moments @ self.trace / self.trace.sum() ** 2)
        rest = moments - share * np.outer(self.trace, self.trace)
        return rest, share, float(np.linalg.eigvalsh(rest)[-1] + 1e3 * ROUNDING * moments.trace())


@dataclass(frozen=True)
class Kurtosis:
    """Σ hᵢ(zᵢ·d)⁴ ≤ bound·‖d‖⁴, where ‖d‖ = ‖root·d‖ is nearly the Hessian's norm at the fit.

    So few rows can be far out in their intervals at once.
    """

    curvatures: Floats
    root: Floats
    bound: float

    @classmethod
    def of(cls, features: Floats, curvatures: Floats, hessian: Floats) -> "Kurtosis":
        unit = Inequality(hessian, np.zeros(len(hessian)), 1.0).ellipsoid()
        if unit is None or features.shape[1] > MOST_DIMENSIONS:
            raise InvalidProof("The rows' fourth moments cannot be bounded.")
        squares = _Squares(len(hessian))
        for block in row_blocks(len(features), _BLOCK_ROWS):
            whitened = unit.axes[0, :, None] + unit.axes[1:].T @ features[block].T
            squares.add(whitened, curvatures[block], whitened[:0])
        _, share, top = squares.bounded()
        return cls(curvatures, np.linalg.inv(unit.axes).astype(float), share + top)

    def farthest(self, ellipsoid: Ellipsoid) -> float:
        """The most that ‖d‖ is."""
        across = ellipsoid.radius * np.linalg.norm(self.root @ ellipsoid.axes, 2)
        return float(np.linalg.norm(self.root @ ellipsoid.middle) + across) * (1 + 1e3 * ROUNDING)


def form_above(vectors: Floats, kappa: Floats, nu: Floats) -> Floats:
    """B, with Σ κᵢ(wᵢ·y)³ + νᵢ(wᵢ·y)⁴ ≤ yᵀBy wherever ‖y‖ ≤ 1. The wᵢ are columns, and ν ≥ 0."""
    size, lengths = len(vectors), np.sqrt(np.einsum("ij,ij->j", vectors, vectors))
    weights = nu * lengths + 0.01 * np.abs(kappa)
    if size > MOST_DIMENSIONS or not 1e-100 < weights @ lengths**3 < 1e100:
        raise InvalidProof("The rows' fourth moments cannot be bounded.")
    # Any metric would do. In this one, the fourth moment is about the same in every direction.
    metric = outer_sum(vectors, weights / (lengths + 1e-100))
    metric = metric / metric.trace() + 1e-3 / size * np.eye(size)
    whiten, squares = np.linalg.inv(np.linalg.cholesky(metric)), _Squares(size)
    mixed = np.zeros((size, len(squares.trace)))
    for at in row_blocks(len(nu), _BLOCK_ROWS):
        mixed += squares.add(whiten @ vectors[:, at], nu[at], vectors[:, at] * kappa[at])
    rest, share, top = squares.bounded()
    top = math.hypot(_SPARE * top, np.linalg.norm(mixed) / np.linalg.norm(metric) / 2)
    # With S = top·I − G, the sum is (share + top)·‖x‖⁴ + yᵀ·mixed·X − XᵀSX.
    root = np.linalg.cholesky(top * np.eye(len(rest)) - rest)
    halves = solve_triangular(root, mixed.T, lower=True) / 2
    form = (share + top) * metric @ metric + halves.T @ halves
    return form + 1e3 * ROUNDING * (form.trace() + np.abs(kappa) @ lengths**3) * np.eye(size)


def outer_sum(vectors: Floats, weights: Floats) -> Floats:
    """Σ weightᵢ·wᵢwᵢᵀ, over the columns."""
    blocks = row_blocks(len(weights), 4000)
    return np.sum([(vectors[:, at] * weights[at]) @ vectors[:, at].T for at in blocks], axis=0)
