"""The geometry that the arguments share: the rows as vectors, and ellipsoids from inequalities."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from breakdown.arrays import Floats, Ints, row_blocks
from breakdown.model.kernels import squared_lengths
from breakdown.model.problem import BinaryProblem
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.rigour import ROUNDING


def signed_vectors(problem: BinaryProblem, places: Ints | slice = slice(None)) -> Floats:
    """zᵢ = yᵢ·(1, xᵢ), whose product with θ is row i's margin."""
    signs = problem.signs[places, None]
    return np.hstack([signs, signs * problem.features[places]])


def unseen_lengths(question: BinaryQuestion) -> Floats:
    """At least the length of each row's part that a kernel's factor misses."""
    whole = question.space.kernel.diagonal(question.space.inputs)
    return np.sqrt(np.abs(whole - squared_lengths(question.problem.features)) + 1e-13 * whole)


def distances_from(question: BinaryQuestion, mean: Floats) -> Floats:
    """Of each row from a point of the space, under the true kernel."""
    features, space = question.problem.features, question.space
    squares = np.concatenate(
        [squared_lengths(features[at] - mean) for at in row_blocks(len(features))]
    )
    if question.residual:
        squares += np.abs(space.kernel.diagonal(space.inputs) - squared_lengths(features))
    return np.sqrt(squares) * (1 + ROUNDING)


def parabola_peaks(alpha: Floats, gamma: Floats, low: Floats, high: Floats) -> Floats:
    """The maximum of αt − γt² on each interval."""
    with np.errstate(divide="ignore", invalid="ignore"):
        vertex = np.clip(np.where(gamma > 0, alpha / (2 * gamma), low), low, high)
    return np.max([(alpha - gamma * t) * t for t in (low, vertex, high)], axis=0)


def completed_square(matrix: Floats, vector: Floats) -> tuple[Floats, Floats] | None:
    """A and h, with dᵀ·matrix·d + vector·d = ‖A⁻¹d + h‖² − ‖h‖². None unless it has a minimum."""
    factor, indefinite = lapack.dpotrf(matrix, lower=1, clean=1)
    if indefinite or not np.isfinite(factor.diagonal()).all():
        return None
    axes = lapack.dtrtri(factor, lower=1)[0].T
    return axes, vector @ axes / 2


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
        return self.both_ways(vectors)[0]

    def both_ways(self, vectors: Floats) -> Floats:
        """The same for each a, and for each −a."""
        along, across = vectors @ self.middle, self.radius * self.lengths(vectors)
        return np.array([along, -along]) + across + 1e3 * ROUNDING * (np.abs(along) + across)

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
        if (square := completed_square(self.matrix, self.vector)) is None:
            return None
        axes, half = square
        room = self.constant + float(half @ half) * (1 + ROUNDING)
        return (-axes @ half, axes, room) if math.isfinite(room) else None

    def room(self) -> float:
        """The most by which the constant exceeds the left side."""
        completed = self._completed()
        return math.inf if completed is None else completed[2]

    def room_on_sphere(self) -> float:
        """At least the most by which it does so where ‖d‖ = 1."""
        return self._room_with_multiplier(-math.inf)

    def room_in_ball(self) -> float:
        """The same where ‖d‖ ≤ 1."""
        return self._room_with_multiplier(0.0)

    def _room_with_multiplier(self, least: float) -> float:
        """The left side gains s·(‖d‖² − 1), for the best s of some that are at least `least`."""
        if not (np.isfinite(self.matrix).all() and np.isfinite(self.vector).all()):
            return math.inf
        squares, vectors = np.linalg.eigh(self.matrix)
        halves = self.vector @ vectors / 2
        size = np.abs(squares).max() + np.linalg.norm(halves) + 1e-300
        shifts = max(-squares[0], least) + size * np.geomspace(1e-5, 1, 100)
        gains = shifts + (halves**2 / (shifts[:, None] + squares)).sum(axis=1)
        return float(self.constant + gains.min() + 1e3 * ROUNDING * size)

    def ellipsoid(self) -> Ellipsoid | None:
        completed = self._completed()
        if completed is None:
            return None
        return Ellipsoid(completed[0], completed[1], math.sqrt(max(completed[2], 0)))
