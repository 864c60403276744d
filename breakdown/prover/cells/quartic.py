"""As `interior`, with a quartic for each site, by a primal-dual method.

The dual is a measure on the cell. Known only by its second moments, it may leave every row either
at rest or at an end of its interval. Its fourth moments forbid that.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy.linalg import eigvalsh
from scipy.sparse import csr_array

from breakdown.arrays import Floats
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.cells.cell import Cell, Step
from breakdown.proof.cells.plane import flat_of
from breakdown.proof.cells.terms import MOST_RANK, Monomials, Quartic, monomials
from breakdown.proof.hints import as_stored
from breakdown.prover.cells.interior import PathPoint, size_left, smallest, solved
from breakdown.prover.cells.program import SHARED, Program

_MOST_ITERATIONS = 24
_SQUARES_SHARE_OF_GAP, _TO_THE_EDGE = 0.1, 0.8


def of_the_ball(basis: Monomials) -> Floats:
    """The moments of the uniform measure."""
    rank, of_a_normal = basis.rank, np.array([1.0, 0, 1, 0, 3])[basis.exponents].prod(axis=1)
    spreads = np.array([1, 1, rank + 2, 1, (rank + 2) * (rank + 4)])
    return of_a_normal / spreads[basis.exponents.sum(axis=1)]


class Cone:
    """The means of the products of two monomials up to a degree, which are a positive matrix.

    `inside` multiplies each by 1 − ‖ξ‖². The dual is the Gram matrix of a sum of squares.
    """

    def __init__(self, basis: Monomials, degree: int, inside: bool) -> None:
        side, count = basis.up_to(degree), basis.up_to(2 * degree)
        self._basis, self._places = basis, basis.products[:side, :side]
        entries = np.ones(side**2), (self._places.ravel(), np.arange(side**2))
        self._gather = gather = csr_array(entries, (count, side**2))
        # The pairs that multiply to each monomial, padded to one length.
        at = gather.indptr[:-1, None] + np.arange(np.diff(gather.indptr).max())
        self._real = (at < gather.indptr[1:, None])[:, :, None]
        self._first, self._second = np.divmod(gather.indices.take(at, mode="clip"), side)
        self._room = None
        if inside:
            self._room = csr_array([*map(basis.times_room, np.eye(count, len(basis.factors)))])

    def matrix(self, moments: Floats) -> Floats:
        return (moments if self._room is None else self._room @ moments)[self._places]

    def polynomial(self, gram: Floats) -> Floats:
        squares = self._basis.from_gram(gram)
        return squares if self._room is None else self._basis.times_room(squares)

    def add_hessian(self, inverse: Floats, gram: Floats, hessian: Floats) -> None:
        """That of the map from moments to the polynomial of inverse·matrix(moments)·gram."""
        count = len(self._first)
        for first in range(0, count, 32):
            at = slice(first, min(first + 32, count))
            pairs = (inverse[self._first[at]] * self._real[at]).transpose(0, 2, 1)
            pairs = pairs @ gram[self._second[at]]
            own = (self._gather @ pairs.reshape(len(pairs), -1).T).T
            if self._room is None:
                hessian[at, :count] += own
            else:
                hessian += self._room[at].T @ (own @ self._room)


@lru_cache(maxsize=2)
def cones(rank: int) -> tuple[Cone, Cone, Cone]:
    """Of a step's `squares`, its `inside`, and the quadratic that is left."""
    basis = monomials(rank)
    return Cone(basis, 2, False), Cone(basis, 1, True), Cone(basis, 1, False)


class SitePowers:
    """Each site's s, s², r³ and r⁴ as polynomials. Each has weights in one stretch of the basis."""

    def __init__(self, basis: Monomials, offsets: Floats, images: Floats) -> None:
        second, third, fourth = (basis.powers(images, degree) for degree in (2, 3, 4))
        line = np.column_stack([offsets, images])
        square = np.column_stack([offsets**2, 2 * offsets[:, None] * images, second])
        self._count = len(basis.factors)
        self._blocks = [
            (slice(0, basis.up_to(1)), line),
            (slice(0, basis.up_to(2)), square),
            (basis.of_degree(3), third),
            (basis.of_degree(4), fourth),
        ]

    def means(self, moments: Floats) -> Floats:
        return np.column_stack([block @ moments[at] for at, block in self._blocks])

    def total(self, weights: Floats) -> Floats:
        """The sum over the sites, given each power's weights: powers × sites × anything."""
        total = np.zeros((self._count, *weights.shape[2:]))
        for (at, block), own in zip(self._blocks, weights, strict=True):
            total[at] += block.T @ own
        return total

    def hessian(self, weights: Floats) -> Floats:
        """That of the map from moments to `total` of weights·means: sites × powers × powers."""
        hessian = np.zeros((self._count, self._count))
        for power, (at, block) in enumerate(self._blocks):
            root = block * np.sqrt(np.abs(weights[:, power, power, None]))
            hessian[at, at] += root.T @ root
            for lower, (across, other) in enumerate(self._blocks[:power]):
                mixed = block.T @ (other * weights[:, power, lower, None])
                hessian[at, across] += mixed
                hessian[across, at] += mixed.T
        return hessian


def affordable_quartic_steps(question: BinaryQuestion, work: float) -> int:
    """`work` is about in seconds, but depends on the table's size alone."""
    n, rank = question.problem.n_distinct, flat_of(question)[1].shape[1]
    count = math.comb(rank + 4, 4)
    each = 0.03 + n * (1.3e-4 + 5e-10 * count**2) + count**2 * (3e-7 + 2e-10 * count)
    return int(work / each) if rank <= MOST_RANK else 0


def best_quartic_step(cell: Cell) -> Step | None:
    return smallest(_iterates(cell), _MOST_ITERATIONS)


def _iterates(cell: Cell) -> Iterator[tuple[float, Step]]:
    search, settled = _Search(Program(cell, 4)), False
    while True:
        left = search.left()
        matrix, vector = search.basis.quadratic_part(left)
        factor = np.linalg.cholesky(matrix)
        depth = float(vector @ np.linalg.solve(matrix, vector)) / 4
        floor = search.point.constant + left[0] - depth
        floor -= np.abs(left[search.basis.up_to(2) :]).sum()
        yield size_left(float(floor), factor.diagonal().astype(float)), search.step()
        if settled or not floor < 0.25 * len(matrix):
            return
        settled = search.point.nearly_there
        gram = np.block([[depth + search.level, vector / 2], [vector[:, None] / 2, matrix]])
        settled &= search.advance(left, gram) > 0.7


class _Search:
    """What is `left` is a quadratic at the start, and each move keeps it so."""

    def __init__(self, program: Program) -> None:
        self.point = PathPoint(program)
        rank = self.point.rank
        self.basis = basis = monomials(rank)
        self._powers, self._cones = SitePowers(basis, program.offsets, program.images), cones(rank)
        bowls = [basis.from_gram(np.pad(matrix, (1, 0))) for matrix in program.matrices]
        self._shared = np.transpose(bowls) @ program.to_matrix
        self._shared[0], self._shared[basis.of_degree(1)] = program.constants, program.vectors
        self._moments = of_the_ball(basis)
        # These two have the same terms of degree four, with opposite signs.
        squares = np.diag(basis.orderings[: basis.up_to(2)])
        self._grams = [0.1 * rank * squares, 0.1 * rank * np.eye(rank + 1)]
        self.level = 1.0
        """The least value of the quadratic, once it is raised to be a sum of squares."""

    def left(self) -> Floats:
        point = self.point
        left = self._shared @ point.y + self._powers.total(point.unknowns[:, 1:-SHARED].T)
        return left - sum(self._cones[at].polynomial(gram) for at, gram in enumerate(self._grams))

    def step(self) -> Step:
        point = self.point
        cubic, fourth = as_stored(point.unknowns[:, 3:5].T)
        squares, inside = (as_stored(np.linalg.cholesky(gram).T) for gram in self._grams)
        step = point.program.step(point.y, point.unknowns)
        return replace(step, quartic=Quartic(cubic, fourth, squares, inside))

    def advance(self, left: Floats, quadratic: Floats) -> float:
        """One Newton move. Returns the share of it that was taken."""
        barrier = _SQUARES_SHARE_OF_GAP * self.point.gap / len(self._grams[0])
        grams, matrices = [*self._grams, quadratic], [c.matrix(self._moments) for c in self._cones]
        inverses = [np.linalg.inv(matrix).astype(float) for matrix in matrices]
        # The volume is a barrier too, whose weight stays at 1.
        lacks = [w * i - g for w, i, g in zip((barrier, barrier, 1), inverses, grams, strict=True)]
        left = left - self._cones[2].polynomial(quadratic)
        move, moves, shift = self._newton(left, inverses, grams, lacks)

        most, turns = 1.0, []
        for at, cone in enumerate(self._cones):
            change = cone.matrix(shift)
            turn = lacks[at] - inverses[at] @ change @ grams[at]
            turns.append((turn + turn.T) / 2)
            most = min(most, _reach(grams[at], turns[at]), _reach(matrices[at], change))
        length = self.point.advance(move, moves, most)
        self._moments = self._moments + length * shift
        *self._grams, quadratic = (g + length * t for g, t in zip(grams, turns, strict=True))
        self.level = 1 / np.linalg.inv(quadratic)[0, 0]
        return length

    def _newton(
        self, left: Floats, inverses: list[Floats], grams: list[Floats], lacks: list[Floats]
    ) -> tuple[Floats, Floats, Floats]:
        """The moves of y, of each site's unknowns, and of the moments, whose first stays at 1."""
        powers, means = self._powers, self._powers.means(self._moments)
        sites = self.point.eliminated(means, np.zeros(len(means)))
        hessian = powers.hessian(sites.inverse[:, 1:])
        wanted = -left - powers.total(sites.moves[:, 1:].T)
        for cone, inverse, gram, lack in zip(self._cones, inverses, grams, lacks, strict=True):
            cone.add_hessian(inverse, gram, hessian)
            wanted += cone.polynomial(lack)
        by_y = (self._shared - powers.total(np.array([*map(sites.coupling, range(1, 5))])))[1:]
        answers = solved(hessian[1:, 1:].copy(), np.column_stack([wanted[1:], by_y]), 1e-13)
        gradient = self._moments @ self._shared + sites.gradient + answers[:, 0] @ by_y
        move = solved(sites.hessian + by_y.T @ answers[:, 1:], gradient)
        shift = np.append(0, answers[:, 0] - answers[:, 1:] @ move)
        return move, sites.all_moves(move, powers.means(shift)), shift


def _reach(matrix: Floats, change: Floats) -> float:
    """The share of the change that keeps the matrix well inside its cone."""
    return 1 / max(-float(eigvalsh(change, matrix, check_finite=False)[0]) / _TO_THE_EDGE, 1.0)
