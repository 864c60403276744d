"""One Newton move of the interior-point search, in time linear in the number of sites.

The objective's smooth part, the quadratic's minimum plus log det M, has the Hessian −RᵀR, where R
gives the change in the whitened gradient and in the whitened M. Each site's unknowns are eliminated
first, which leaves the shared multipliers y and the change e = R·move.
"""

import math

import numpy as np

from breakdown.arrays import Floats
from breakdown.prover.cells.path import PathPoint
from breakdown.prover.cells.sites import solved

_LARGEST_EXACT = 12
"""In more dimensions R keeps only M's trace, and each site's curvature is damped instead."""
_DAMPING = 0.7


def newton_move(point: PathPoint, centre: Floats, whiten: Floats) -> tuple[Floats, Floats, float]:
    """The move of y, that of each site's unknowns, and a measure of its length.

    The quadratic is least at `centre`, and M⁻¹ = whitenᵀ·whiten.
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
        ).reshape(3, -1)
        hessian = rest @ rest.T
    by_line, by_square = white / root_two, np.hstack([root_two * means[:, None] * white, site_part])
    by_y = program.to_matrix.T @ np.hstack([root_two * turned @ whiten.T, shared_part])
    by_y[:, :rank] += program.vectors.T @ whiten.T / root_two

    reduced = point.eliminated(np.column_stack([means, means**2 + variances]), damping)
    by_y -= reduced.lean(2).T @ by_square
    by_y[:, :rank] -= reduced.lean(1).T @ by_line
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
