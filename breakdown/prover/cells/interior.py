"""The step that leaves a cell the least volume, by an interior-point method.

It maximises floor + log det M over the multipliers, where floor is the least value of the step's
quadratic and M its matrix. That is concave, and unbounded just when the cell can be ruled out.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from breakdown.proof.cells.cell import Cell, Step
from breakdown.prover.cells.newton import newton_move
from breakdown.prover.cells.path import PathPoint, size_left, smallest
from breakdown.prover.cells.program import Program

_MOST_ITERATIONS = 24


def best_step(cell: Cell) -> Step | None:
    return smallest(_iterates(cell), _MOST_ITERATIONS)


def _iterates(cell: Cell) -> Iterator[tuple[float, Step]]:
    """Each step, with the log of its ellipsoid's mean axis."""
    program = Program(cell)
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
