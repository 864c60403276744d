"""The Newton system of `interior`, by preconditioned conjugate gradients.

Only the coupling of the rows' γ through M is left out of the preconditioner: its rank is p²/2.
"""

import numpy as np
from scipy.linalg import lu_factor, lu_solve

from breakdown.arrays import Floats
from breakdown.prover.region.program import ALPHA, GAMMA, MU, TAU, Program, V, Variables

_MOST_STEPS, _ENOUGH = 12, 1e-3


class NewtonSystem:
    def __init__(
        self, program: Program, node_weights: Floats, scaling: Floats, shared_hessian: Floats
    ) -> None:
        """`scaling` is the Nesterov–Todd matrix W of the semidefinite constraint."""
        self.program, self.scaling, self.shared_hessian = program, scaling, shared_hessian
        terms = program.terms
        self.moments = (terms * node_weights[:, None]) @ terms.transpose(0, 2, 1)
        self._factorise()

    def times(self, x: Variables) -> Variables:
        program = self.program
        linear = program.gathered(np.einsum("ijk,ik->ij", self.moments, program.per_row(x)))
        bent = program.unbordered(self.scaling @ program.bordered(x) @ self.scaling)
        shared = linear.shared + bent.shared + self.shared_hessian @ x.shared
        return Variables(linear.own + bent.own, shared)

    def _factorise(self) -> None:
        """With W = uuᵀ + Ŵ, all but tr(ŴΔŴΔ) depends on Δu, which joins the shared unknowns."""
        z, penalty, moments = self.program.z, self.program.box.centre.penalty, self.moments
        u = self.scaling[0] / np.sqrt(self.scaling[0, 0])
        rest = self.scaling - np.outer(u, u)
        size, shared = len(u), V + len(penalty)
        local = moments[:, :3, :3].copy()
        local[:, GAMMA, GAMMA] += np.einsum("ij,ij->i", z @ rest[1:, 1:], z) ** 2
        local += 1e-12 * local * np.eye(3)
        self.whiten = _inverse_factors(local)

        border, along = np.zeros((len(z), 3, shared + size)), z @ u[1:]
        border[:, :, MU : TAU + 1] = moments[:, :3, 4:]
        border[:, :, V:shared] = moments[:, :3, 3:4] * z[:, None]
        border[:, ALPHA, shared], border[:, ALPHA, shared + 1 :] = along / 2, z * (u[0] / 2)
        border[:, GAMMA, shared + 1 :] = -z * along[:, None]
        self.border = (self.whiten @ border).reshape(3 * len(z), -1)

        corner = np.zeros((shared + size, shared + size))
        corner[MU:V, MU:V] = moments[:, 4:, 4:].sum(axis=0)
        corner[V:shared, MU:V] = z.T @ moments[:, 3, 4:]
        corner[shared, 0], corner[shared + 1 :, MU] = u[0], penalty * u[1:]
        corner[shared, V:shared] = penalty * u[1:] / 2
        corner[shared + 1 :, V:shared] = np.diag(penalty * u[0] / 2)
        corner = np.tril(corner) + np.tril(corner, -1).T
        corner[V:shared, V:shared] = (z.T * moments[:, 3, 3]) @ z
        corner[MU, MU] += penalty @ rest[1:, 1:] ** 2 @ penalty
        corner[:shared, :shared] += self.shared_hessian
        corner[shared:, shared:] = -np.linalg.inv(np.outer(u, u) + 2 * rest)
        self.corner = lu_factor(corner - self.border.T @ self.border, check_finite=False)

    def _preconditioned(self, side: Variables) -> Variables:
        half = np.einsum("ijk,ik->ij", self.whiten, side.own).ravel()
        reduced = -half @ self.border
        reduced[: len(side.shared)] += side.shared
        shared = lu_solve(self.corner, reduced, check_finite=False)
        own = np.einsum("ikj,ik->ij", self.whiten, (half - self.border @ shared).reshape(-1, 3))
        return Variables(own, shared[: len(side.shared)])

    def solve(self, side: Variables) -> Variables:
        search = self._preconditioned(side)
        x, energy = Variables(0 * side.own, 0 * side.shared), search.dot(side)
        gained = 0.0
        for _ in range(_MOST_STEPS):
            image = self.times(search)
            bend = search.dot(image)
            if not (bend > 0 and energy > 0):
                break
            length = energy / bend
            x, side = x.moved(search, length), side.moved(image, -length)
            gained += length * energy
            if length * energy < _ENOUGH * gained:
                break
            guess, previous = self._preconditioned(side), energy
            energy = guess.dot(side)
            search = guess.moved(search, energy / previous)
        return x


def _inverse_factors(blocks: Floats) -> Floats:
    """L⁻¹ for each 3 × 3 block LLᵀ. LAPACK's overhead for each block would outweigh the work."""
    (a, _, _), (b, c, _), (d, e, f) = blocks.transpose(1, 2, 0)
    first, below, lowest = 1 / np.sqrt(a), b / a, d / a
    pivot = np.maximum(c - b * below, 1e-14 * c)
    middle = (e - d * below) / pivot
    second = 1 / np.sqrt(pivot)
    third = 1 / np.sqrt(np.maximum(f - d * lowest - middle**2 * pivot, 1e-14 * f))
    out = np.zeros_like(blocks)
    out[:, 0, 0], out[:, 1, 0], out[:, 1, 1] = first, -below * second, second
    out[:, 2] = (
        np.column_stack([middle * below - lowest, -middle, np.ones(len(a))]) * third[:, None]
    )
    return out
