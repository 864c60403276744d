"""A quadratic inequality in d, and the ellipsoid that it describes."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from breakdown.arrays import Floats
from breakdown.model.kernels import squared_lengths
from breakdown.proof.rigour import ROUNDING


@dataclass(frozen=True)
class Ellipsoid:
    """The points middle + radius·axes·y with ‖y‖ ≤ 1."""

    middle: Floats
    axes: Floats
    radius: float

    def lengths(self, vectors: Floats) -> Floats:
        return np.sqrt(squared_lengths(vectors @ self.axes))

    def highest(self, vectors: Floats) -> Floats:
        """The most that a·d is, for each a."""
        along, across = vectors @ self.middle, self.radius * self.lengths(vectors)
        return along + across + 1e3 * ROUNDING * (np.abs(along) + across)

    def farthest_score(self, point: Floats, radius: float) -> float:
        """The most that |d₀ + x·d_β| is, for x in a ball."""
        vector = np.append(1, point)
        beta = np.linalg.norm(self.middle[1:]) + self.radius * np.linalg.norm(self.axes[1:], 2)
        at_point = self.highest(np.array([vector, -vector])).max()
        return float(at_point + radius * beta * (1 + 1e3 * ROUNDING))

    def widened(self, by: float) -> "Ellipsoid":
        return replace(self, radius=self.radius + by)


@dataclass(frozen=True)
class Inequality:
    """dᵀ·matrix·d + vector·d ≤ constant"""

    matrix: Floats
    vector: Floats
    constant: float

    def _completed(self) -> tuple[Floats, Floats, float] | None:
        """As ‖axes⁻¹(d − middle)‖² ≤ room, if the matrix is positive definite."""
        factor, indefinite = lapack.dpotrf(self.matrix, lower=1, clean=1)
        if indefinite:
            return None
        axes = lapack.dtrtri(factor, lower=1)[0].T
        half = self.vector @ axes / 2
        room = self.constant + float(half @ half) * (1 + ROUNDING)
        return (-axes @ half, axes, room) if math.isfinite(room) else None

    def room(self) -> float:
        """The most by which the constant exceeds the left side."""
        completed = self._completed()
        return math.inf if completed is None else completed[2]

    def ellipsoid(self) -> Ellipsoid | None:
        completed = self._completed()
        if completed is None:
            return None
        return Ellipsoid(completed[0], completed[1], math.sqrt(max(completed[2], 0)))
