"""The step that leaves a cell the least volume, by an interior-point method.

It maximises floor + log det M over the multipliers, where floor is the least value of the step's
quadratic and M its matrix. That is concave, and unbounded just when the cell can be ruled out.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack

from breakdown.arrays import Floats
from breakdown.proof.cells.cell import Cell, Step
from breakdown.prover.cells.program import NU, SHARED, Program, advance, eliminate, settle

_FIRST_GAP, _LAST_GAP = 10.0, 0.1
"""The barrier's cost, for each dimension."""
_CLOSING, _PATIENCE = 0.7, 0.2
_LARGEST_EXACT = 12
"""In more dimensions R keeps only M's trace, and each site's curvature is damped instead."""
_DAMPING = 0.7
_MOST_ITERATIONS = 24


class Eliminated:
    """Newton's system with each site's own unknowns eliminated, which leaves the shared ones."""

    def __init__(self, program: Program, systems: Floats, means: Floats) -> None:
        """`systems` is from `eliminate`. `means` has each site's powers, under the dual measure."""
        own, self._program = systems.shape[1] - SHARED, program
        self.inverse, self._coupling = systems[:, :own, 1:own], systems[:, :own, own:-1]
        self.moves = systems[:, :own, -1] + np.einsum("sij,sj->si", self.inverse, means)
        """Of each site's polynomial, if nothing else moved."""
        pushes = systems[:, own:, -1] - np.einsum("sij,si->sj", self._coupling[:, 1:], means)
        left, to_shared, to_k = systems[:, own:, own:-1], program.to_all[:NU], program.to_k
        self.gradient = pushes[:, :3].sum(axis=0) @ to_shared + pushes[:, 3] @ to_k
        cross = to_shared.T @ (left[:, :3, 3].T @ to_k)
        self.hessian = to_shared.T @ left[:, :3, :3].sum(axis=0) @ to_shared + cross + cross.T
        self.hessian += (to_k.T * left[:, 3, 3]) @ to_k

    def coupling(self, power: int) -> Floats:
        """sites × y: how each site's weight on that power falls as y rises."""
        coupling, program = self._coupling[:, power], self._program
        return coupling[:, :3] @ program.to_all[:NU] + coupling[:, 3:] * program.to_k

    def all_moves(self, move: Floats, means: Floats) -> Floats:
        """Of each site's unknowns, given the moves of y and of the means."""
        moves = np.pad(self.moves, ((0, 0), (0, SHARED)))
        self._program.spread_out(move, moves)
        moves[:, :-SHARED] += np.einsum("sij,sj->si", self.inverse, means)
        moves[:, :-SHARED] -= np.einsum("sij,sj->si", self._coupling, moves[:, -SHARED:])
        return moves


def solved(matrix: Floats, right: Floats, steadying: float = 1e-10) -> Floats:
    """Overwrites the matrix, which is positive definite but for rounding."""
    matrix.flat[:: len(matrix) + 1] += steadying * matrix.diagonal() + 1e-100
    factor = cho_factor(matrix.T, overwrite_a=True, check_finite=False)
    return cho_solve(factor, right, check_finite=False)


class PathPoint:
    """A point on the central path: the shared multipliers, the sites' polynomials, their duals."""

    def __init__(self, program: Program) -> None:
        self.program, (sites, self.rank) = program, program.images.shape
        count, width = program.atoms.rates.shape
        self.y, self.unknowns = program.start(), np.zeros((sites, width))
        program.spread_out(self.y, self.unknowns)
        self._slacks, self._masses = np.empty(count), np.empty(count)
        self.gap = _FIRST_GAP * self.rank
        settle(program.atoms, self.unknowns, self._slacks, self._masses, self.gap / count)
        self._heights = float(self.unknowns[:, 0].sum())
        self._prices = self._edge / self.y[: program.signed]

    @property
    def _edge(self) -> float:
        """The barrier on each multiplier that has a sign."""
        return self.gap / 100

    @property
    def nearly_there(self) -> bool:
        return self.gap < 1.5 * _LAST_GAP * self.rank

    @property
    def constant(self) -> float:
        """The sites' heights, less the cost of new points."""
        lengths = (float(np.linalg.norm(norm @ self.y)) for norm in self.program.norms)
        return self._heights - sum(lengths)

    def eliminated(self, means: Floats, damping: Floats) -> Eliminated:
        """With the barriers on y, and the new points' costs."""
        program, y, signed, edge = self.program, self.y, self.program.signed, self._edge
        barrier = self.gap / len(self._slacks)
        systems = eliminate(program.atoms, self._slacks, self._masses, barrier, damping)
        sites = Eliminated(program, systems, means)
        sites.gradient[:signed] += edge / y[:signed]
        sites.hessian[:signed, :signed] += np.diag(self._prices / y[:signed])
        for norm in program.norms:
            gram = norm.T @ norm / math.hypot(float(np.linalg.norm(norm @ y)), 3 * edge)
            sites.gradient -= gram @ y
            sites.hessian += gram
        return sites

    def advance(self, move: Floats, moves: Floats, most: float) -> float:
        """Goes at most that share of the way, and returns the share."""
        y, signed, barrier = self.y, self.program.signed, self.gap / len(self._slacks)
        most = min(most, 1 / max(np.max(-move[:signed] / y[:signed]) / 0.9, 1.0))
        duals = self._slacks, self._masses, barrier
        length, self._heights, reached = advance(
            self.program.atoms, self.unknowns, moves, most, *duals, _PATIENCE
        )
        prices = self._prices
        wanted = (self._edge - prices * move[:signed]) / y[:signed]
        self._prices = np.maximum(prices + length * (wanted - prices), 0.1 * prices)
        self.y = y + length * move
        self.gap = max(reached * (1 - length * _CLOSING), _LAST_GAP * self.rank)
        return length


def size_left(floor: float, diagonal: Floats) -> float:
    """The log of the ellipsoid's mean axis. `diagonal` is that of M's Cholesky factor."""
    return -math.inf if floor >= 0 else float(np.log(np.sqrt(-floor) / diagonal).mean())


def smallest(iterates: Iterator[tuple[float, Step]], most: int) -> Step | None:
    best, least = None, math.inf
    with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
        for size, step in islice(iterates, most):
            if size <= least:
                best, least = step, size
    return best


def newton_move(point: PathPoint, centre: Floats, whiten: Floats) -> tuple[Floats, Floats, float]:
    """The move of y, that of each site's unknowns, and a measure of its length.

    The quadratic is least at `centre`, and M⁻¹ = whitenᵀ·whiten. Its minimum plus log det M has the
    Hessian −RᵀR, where R gives the change in the whitened gradient and in the whitened M. Each
    site's unknowns are eliminated first, so the time is linear in the number of sites.
    """
    program = point.program
    (sites, rank), root_two = program.images.shape, math.sqrt(2)
    white = program.images @ whiten.T
    means, variances = program.offsets + program.images @ centre, (white * white).sum(axis=1)
    pressed, turned = whiten @ program.matrices @ whiten.T, program.matrices @ centre
    traces = np.einsum("kjj->k", pressed)
    gradient = program.constants + centre @ program.vectors
    gradient += (turned @ centre + traces) @ program.to_matrix

    if rank <= _LARGEST_EXACT:
        first, second = np.triu_indices(rank)
        twice = np.where(first == second, 1, root_two)
        site_part, shared_part = (
            white[:, first] * white[:, second] * twice,
            pressed[:, first, second] * twice,
        )
        damping, hessian = np.zeros(sites), np.zeros((len(gradient),) * 2)
    else:
        site_part, shared_part = (
            variances[:, None] / math.sqrt(rank),
            traces[:, None] / math.sqrt(rank),
        )
        damping = _DAMPING * sites / rank * variances**2
        rest = program.to_matrix.T @ (
            pressed - traces[:, None, None] * np.eye(rank) / rank
        ).reshape(len(traces), -1)
        hessian = rest @ rest.T
    by_line, by_square = white / root_two, np.hstack([root_two * means[:, None] * white, site_part])
    by_y = program.to_matrix.T @ np.hstack([root_two * turned @ whiten.T, shared_part])
    by_y[:, :rank] += program.vectors.T @ whiten.T / root_two

    reduced = point.eliminated(np.column_stack([means, means**2 + variances]), damping)
    by_y -= reduced.coupling(2).T @ by_square
    by_y[:, :rank] -= reduced.coupling(1).T @ by_line
    change = reduced.moves[:, 2] @ by_square
    change[:rank] += reduced.moves[:, 1] @ by_line
    gram = _gram(by_line, by_square, reduced.inverse[:, 1:])
    answers = solved(gram, np.column_stack([change, by_y.T]))
    hessian += reduced.hessian + by_y @ answers[:, 1:]
    move = solved(hessian.copy(), gradient + reduced.gradient - by_y @ answers[:, 0])

    change = answers[:, 0] + answers[:, 1:] @ move
    moves = reduced.all_moves(move, -np.column_stack([by_line @ change[:rank], by_square @ change]))
    return move, moves, float(change[:rank] @ change[:rank] + move @ hessian @ move)


def _gram(by_line: Floats, by_square: Floats, inverse: Floats) -> Floats:
    """I + Σ Rᵢ·inverseᵢ·Rᵢᵀ over the sites."""
    rank, share = by_line.shape[1], inverse[:, 0, 1] / inverse[:, 1, 1]
    mixed = by_square.copy()
    mixed[:, :rank] += share[:, None] * by_line
    mixed *= np.sqrt(np.abs(inverse[:, 1, 1]))[:, None]
    gram = mixed.T @ mixed + np.eye(mixed.shape[1])
    gram[:rank, :rank] += (
        by_line.T * np.abs(inverse[:, 0, 0] - share * inverse[:, 0, 1])
    ) @ by_line
    return gram


def best_step(cell: Cell, fourth: Floats | None = None) -> Step | None:
    """`fourth` is as for `Program`."""
    return smallest(_iterates(cell, fourth), _MOST_ITERATIONS)


def _iterates(cell: Cell, fourth: Floats | None) -> Iterator[tuple[float, Step]]:
    """Each step, with the log of its ellipsoid's mean axis."""
    program = Program(cell, 2, fourth)
    point, images, offsets = PathPoint(program), program.images, program.offsets
    matrix, settled = program.matrix(point.unknowns[:, 2], point.y), False
    while True:
        y, linear, square = point.y, point.unknowns[:, 1], point.unknowns[:, 2]
        factor = np.linalg.cholesky(matrix)
        whiten, _ = lapack.dtrtri(factor, lower=1)
        half = whiten @ ((linear + 2 * square * offsets) @ images + program.vectors @ y) / 2
        floor = point.constant + (linear + square * offsets) @ offsets + program.constants @ y
        floor -= half @ half
        yield (
            size_left(float(floor), factor.diagonal().astype(float)),
            program.step(y, point.unknowns),
        )
        if settled or not floor < 0.25 * point.rank:
            return

        move, moves, decrement = newton_move(point, -half @ whiten, whiten)
        bending = program.matrix(moves[:, 2], move)
        stretches = np.linalg.eigvalsh(whiten @ bending @ whiten.T)
        matrix = matrix + bending * point.advance(move, moves, 1 / max(-stretches[0] / 0.6, 1.0))
        settled = point.nearly_there and decrement + stretches @ stretches < 0.03 * point.rank
