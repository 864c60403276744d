"""Newton's system with each site's own unknowns eliminated, which leaves the shared multipliers."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from breakdown.arrays import Floats
from breakdown.prover.cells.passes import SHARED
from breakdown.prover.cells.program import NU, Program


class Eliminated:
    def __init__(self, program: Program, systems: Floats, means: Floats) -> None:
        """`systems` is from `eliminate`. `means` has each site's powers, under the dual measure."""
        own, self._program = systems.shape[1] - SHARED, program
        self.inverse, self._lean = systems[:, :own, 1:own], systems[:, :own, own:-1]
        self.moves = systems[:, :own, -1] + np.einsum("sij,sj->si", self.inverse, means)
        """Of each site's polynomial, if nothing else moved."""
        pushes = systems[:, own:, -1] - np.einsum("sij,si->sj", self._lean[:, 1:], means)
        left, to_shared, to_k = systems[:, own:, own:-1], program.to_all[:NU], program.to_k
        self.gradient = pushes[:, :3].sum(axis=0) @ to_shared + pushes[:, 3] @ to_k
        cross = to_shared.T @ (left[:, :3, 3].T @ to_k)
        self.hessian = to_shared.T @ left[:, :3, :3].sum(axis=0) @ to_shared + cross + cross.T
        self.hessian += (to_k.T * left[:, 3, 3]) @ to_k

    def lean(self, power: int) -> Floats:
        """sites × y: how each site's weight on that power falls as y rises."""
        lean, program = self._lean[:, power], self._program
        return lean[:, :3] @ program.to_all[:NU] + lean[:, 3:] * program.to_k

    def all_moves(self, move: Floats, means: Floats) -> Floats:
        """Of each site's unknowns, given the moves of y and of the means."""
        moves = np.pad(self.moves, ((0, 0), (0, SHARED)))
        self._program.spread_out(move, moves)
        moves[:, :-SHARED] += np.einsum("sij,sj->si", self.inverse, means)
        moves[:, :-SHARED] -= np.einsum("sij,sj->si", self._lean, moves[:, -SHARED:])
        return moves


def solved(matrix: Floats, right: Floats, steadying: float = 1e-10) -> Floats:
    """Overwrites the matrix, which is positive definite but for rounding."""
    matrix.flat[:: len(matrix) + 1] += steadying * matrix.diagonal() + 1e-100
    factor = cho_factor(matrix.T, overwrite_a=True, check_finite=False)
    return cho_solve(factor, right, check_finite=False)
