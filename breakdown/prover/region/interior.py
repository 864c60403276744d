"""The best multipliers for one objective, by a primal-dual interior-point method.

    minimise   σ + Σ φᵢ + m·(τ + N(v, μ))
    such that  φᵢ ≥ lost + αᵢt − γᵢt² − (zᵢ·v + μt)·g − τs   at each node (t, g, s) of row i
               [σ, −r/2; −r/2, M] ⪰ 0,   r = a − Pv − Zᵀα,   M = μP − ZᵀΓZ − Q

This bounds a·d + dᵀQd plus the weight lost, and every iterate gives valid multipliers. A bad node's
s is the number of its row's copies. N is a smooth stand-in for a new point's term. A counted probe
is one more row, with a weight to lose and no slope. Each row is scaled so that its t is about 1.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lu_factor, lu_solve

from breakdown.arrays import Floats
from breakdown.compiling import compiled
from breakdown.proof.hints import as_stored
from breakdown.proof.region.box import Box
from breakdown.proof.region.certificate import Multipliers
from breakdown.proof.region.slopes import G, Rows, T, fill_curves, node_count

PHI, ALPHA, GAMMA = range(3)
SIGMA, MU, TAU, V = range(4)
_MOST_STEPS, _ENOUGH = 12, 1e-3
_MOST_ITERATIONS = 32
_TO_THE_BOUNDARY = 0.93
_MATRIX_SHARE = 0.1
"""Of the duality gap. More than its due keeps M well inside the cone."""
_FIRST_MU, _FIRST_GAP, _FIRST_SLACK = 3, 60, 3
"""The start, in units of the energy ellipsoid's bound. With a smaller gap, the steps stall."""


class Variables(NamedTuple):
    own: Floats
    """rows × (φ, α, γ)"""
    shared: Floats
    """σ, μ, τ, then v."""

    def moved(self, step: "Variables", length: float) -> "Variables":
        return Variables(self.own + length * step.own, self.shared + length * step.shared)

    def dot(self, other: "Variables") -> float:
        return float(np.vdot(self.own, other.own) + self.shared @ other.shared)


@compiled()
def _nodes(rows: Rows, cells: int) -> Floats:
    """rows × (CLEAN, BAD) × (T, G, SAG) × nodes"""
    out = np.empty((len(rows.u), 2, 3, node_count(rows, cells)))
    for i in range(len(out)):
        fill_curves(rows, i, cells, out[i])
    return out


def _terms(t: Floats, g: Floats, bad: Floats) -> Floats:
    """rows × (φ, α, γ, k, μ, τ) × nodes: how each node's slack depends on the multipliers."""
    return np.stack(np.broadcast_arrays(1.0, -t, t * t, g, t * g, bad), axis=1)


@dataclass(frozen=True)
class Program:
    box: Box
    z: Floats
    scales: Floats
    terms: Floats
    lost: Floats
    """rows × nodes: the weight that a counted probe loses there."""
    linear: Floats
    quadratic: Floats

    @classmethod
    def of(cls, box: Box) -> "Program":
        """With no objective yet."""
        scales = (box.intervals.high - box.intervals.low) / 2
        cells = int(np.clip(3 + 2 * np.sqrt(np.median(scales)), 4, 10))
        nodes, size = _nodes(box.rows, cells), len(box.centre.theta)
        t, g = (nodes[:, :, part].reshape(len(nodes), -1) for part in (T, G))
        bad = (
            np.repeat([0.0, 1.0], nodes.shape[3]) * box.centre.question.problem.row_copies[:, None]
        )
        terms = _terms(t / scales[:, None], g * scales[:, None], bad)
        z = box.centre.rows(slice(None)) / scales[:, None]
        return cls(box, z, scales, terms, np.zeros(t.shape), np.zeros(size), np.zeros((size, size)))

    def counting(
        self, vectors: Floats, low: Floats, edge: Floats, high: Floats, weights: Floats
    ) -> "Program":
        """Each probe's a·d lies between `low` and `high`, and loses its weight up to `edge`."""
        count, scales = self.lost.shape[1], (high - low) / 2
        lost = np.linspace(low, edge, count // 3, axis=1)
        t = np.hstack([lost, np.linspace(edge, high, count - count // 3 + 1, axis=1)[:, 1:]])
        at_nodes = weights[:, None] * (np.arange(count) < count // 3)
        terms = _terms(t / scales[:, None], np.zeros(1), np.zeros(1))
        return replace(
            self,
            z=np.vstack([self.z, vectors / scales[:, None]]),
            scales=np.append(self.scales, scales),
            terms=np.vstack([self.terms, terms]),
            lost=np.vstack([self.lost, at_nodes]),
        )

    def per_row(self, x: Variables) -> Floats:
        """rows × (φ, α, γ, k, μ, τ)"""
        spread = np.empty((len(self.z), 6))
        spread[:, :3], spread[:, 3], spread[:, 4:] = x.own, self.z @ x.shared[V:], x.shared[MU:V]
        return spread

    def gathered(self, per_row: Floats) -> Variables:
        """The adjoint of `per_row`."""
        shared = np.concatenate([[0], per_row[:, 4:].sum(axis=0), per_row[:, 3] @ self.z])
        return Variables(per_row[:, :3], shared)

    def at_nodes(self, x: Variables) -> Floats:
        return (self.per_row(x)[:, None] @ self.terms)[:, 0]

    def bordered(self, x: Variables) -> Floats:
        """The semidefinite constraint's matrix, without the objective's part."""
        penalty, matrix = self.box.centre.penalty, np.empty((self.z.shape[1] + 1,) * 2)
        matrix[0, 0] = x.shared[SIGMA]
        matrix[0, 1:] = matrix[1:, 0] = (penalty * x.shared[V:] + x.own[:, ALPHA] @ self.z) / 2
        matrix[1:, 1:] = np.diag(x.shared[MU] * penalty) - (self.z.T * x.own[:, GAMMA]) @ self.z
        return matrix

    def unbordered(self, matrix: Floats) -> Variables:
        """The adjoint of `bordered`."""
        penalty, own = self.box.centre.penalty, np.zeros((len(self.z), 3))
        own[:, ALPHA] = self.z @ matrix[0, 1:]
        own[:, GAMMA] = -np.einsum("ij,ij->i", self.z @ matrix[1:, 1:], self.z)
        first = [matrix[0, 0], penalty @ matrix.diagonal()[1:], 0]
        return Variables(own, np.concatenate([first, penalty * matrix[0, 1:]]))

    @property
    def objective_matrix(self) -> Floats:
        half = self.linear[None] / 2
        return np.block([[np.zeros((1, 1)), half], [half.T, self.quadratic]])

    def cost(self, x: Variables) -> tuple[float, Variables, Floats]:
        """Its value, its gradient, and its Hessian in v."""
        box, v = self.box, x.shared[V:]
        own, shared = np.zeros_like(x.own), np.zeros_like(x.shared)
        own[:, PHI], shared[SIGMA], shared[TAU] = 1, 1, box.m
        value, hessian = Variables(own, shared).dot(x), np.zeros((len(v), len(v)))
        if box.centre.effect.adds_point:
            point, radius = box.point_ball
            slope, reach = box.m * float(np.abs(box.point_slopes).max()), box.intervals.point_reach
            value += slope * reach * x.shared[MU]
            shared[MU] = slope * reach
            for image in (np.append(1, point)[None], radius * np.eye(len(v))[1:]):
                length = float(np.hypot(np.linalg.norm(image @ v), 0.05 * reach * x.shared[MU]))
                rising = image @ v @ image / length
                value += slope * length
                shared[V:] += slope * rising
                hessian += slope * image.T @ image / length
        return value, Variables(own, shared), hessian

    def multipliers(self, x: Variables) -> tuple[Multipliers, Floats, Floats]:
        """Those of the table's rows, and α and γ of the counted probes."""
        n = len(self.box.centre.u)
        alpha, gamma = (
            as_stored(x.own[:, ALPHA] / self.scales),
            as_stored(x.own[:, GAMMA] / self.scales**2),
        )
        rows = Multipliers(as_stored(x.shared[V:]), float(x.shared[MU]), alpha[:n], gamma[:n])
        return rows, alpha[n:], gamma[n:]


class NewtonSystem:
    """Solved by preconditioned conjugate gradients.

    Only the coupling of the rows' γ through M is left out of the preconditioner: its rank is p²/2.
    """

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


def best_multipliers(program: Program, wanted: float = -math.inf, gap: float = 0.15) -> Variables:
    """Stops once the bound is below `wanted` or cannot get there, or at this relative duality gap.

    Most of that gap is in the probabilities, so the bound is several times nearer its best. With
    no objective, it finds the ellipsoid of least volume.
    """
    state = _State(program)
    with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
        for _ in range(_MOST_ITERATIONS):
            value, spare = state.bound(), state.step()
            hopeless = state.feasible and -math.inf < wanted < value - 0.6 * spare
            if state.bound() < wanted or hopeless or not spare > gap * state.scale:
                break
    return state.x


class _Step(NamedTuple):
    x: Variables
    slacks: Floats
    matrix: Floats
    dual: float
    """How far the multipliers may move."""
    masses: Floats
    moments: Floats
    primal: float


class _State:
    """The multipliers x and their slacks; the nodes' probabilities, and the moments of d."""

    def __init__(self, program: Program) -> None:
        self.program, box = program, program.box
        self.objective = program.objective_matrix
        self.aimless = not (self.objective.any() or program.lost.any())
        axes, radius, size = box.energy.axes, box.energy.radius, len(self.objective)
        # The start is the energy's ellipsoid, scaled to the objective.
        self.scale = (
            radius * float(np.linalg.norm(program.linear @ axes))
            + 2 * radius**2 * float(np.linalg.norm(axes.T @ program.quadratic @ axes, 2))
            + float(program.lost.max(axis=1).sum())
        ) or float(size)
        own, shared = np.zeros((len(program.z), 3)), np.zeros(V + size - 1)
        shared[MU], shared[TAU] = (
            _FIRST_MU * self.scale / radius**2,
            _FIRST_SLACK * self.scale / (2 * box.m + 1),
        )
        # The rows keep some of their curvature, evenly, which is nearer the central path.
        lent, whitened = box.lent_curvatures, program.z @ axes
        own[:, GAMMA] = 0.6 * shared[MU] / np.linalg.eigvalsh(whitened.T @ whitened)[-1]
        own[: len(lent), GAMMA] -= shared[MU] * lent * program.scales[: len(lent)] ** 2
        self.x = Variables(own, shared)
        nodes = program.lost.size
        self.weight, level = _MATRIX_SHARE * nodes / size, _FIRST_GAP * self.scale / nodes
        heights = program.lost - program.at_nodes(self.x)
        own[:, PHI] = heights.max(axis=1) + _FIRST_SLACK * self.scale / len(own)
        matrix = program.bordered(self.x) - self.objective
        shared[SIGMA] = matrix[0, 1:] @ np.linalg.solve(matrix[1:, 1:], matrix[0, 1:])
        shared[SIGMA] += self._matrix_target(level)
        self.slacks, self.matrix = self._slacks(self.x), program.bordered(self.x) - self.objective
        self.masses = level / self.slacks
        self.moments = self._matrix_target(level) * np.linalg.inv(self.matrix)
        self.unmet = 1.0

    @property
    def feasible(self) -> bool:
        """Whether the probabilities and the moments nearly agree, so that the gap is real."""
        return self.unmet < 0.02

    def _matrix_target(self, level: float) -> float:
        return max(self.weight * level, 1.0 * self.aimless)

    def _slacks(self, x: Variables, with_lost: bool = True) -> Floats:
        nodes = self.program.at_nodes(x) - self.program.lost * with_lost
        return np.append(nodes, x.shared[MU:V])

    def bound(self) -> float:
        """With φ and σ as low as they can be."""
        spare = self.slacks[:-2].reshape(len(self.x.own), -1).min(axis=1).sum()
        border = self.matrix[0, 1:]
        spare += self.matrix[0, 0] - border @ np.linalg.solve(self.matrix[1:, 1:], border)
        return self.program.cost(self.x)[0] - float(spare)

    def step(self) -> float:
        """Returns the duality gap before it."""
        program, (value, gradient, hessian) = self.program, self.program.cost(self.x)
        gap = float(self.masses @ self.slacks)
        factor = np.linalg.cholesky(self.matrix)
        squares, vectors = np.linalg.eigh(factor.T @ self.moments @ factor)
        # In the coordinates of `root`, the matrix and the moments are both diag(middle).
        middle = np.sqrt(squares)
        root = np.linalg.solve(factor.T, vectors) * np.sqrt(middle)
        shape, weights = program.lost.shape, self.masses / self.slacks
        shared_hessian = np.pad(hessian, (V, 0))
        shared_hessian[[MU, TAU], [MU, TAU]] = weights[-2:]
        system = NewtonSystem(program, weights[:-2].reshape(shape), root @ root.T, shared_hessian)

        def toward(products: Floats, matrix_products: Floats) -> _Step:
            aims, aim = products / self.slacks, 2 * matrix_products / np.add.outer(middle, middle)
            side = program.gathered((program.terms @ aims[:-2].reshape(*shape, 1))[..., 0])
            side.shared[MU:V] += aims[-2:]
            x = system.solve(
                side.moved(program.unbordered(root @ aim @ root.T), 1).moved(gradient, -1)
            )
            slacks, matrix = self._slacks(x, with_lost=False), root.T @ program.bordered(x) @ root
            masses, moments = aims - self.masses - weights * slacks, aim - np.diag(middle) - matrix
            dual = _longest(self.slacks, slacks, middle, matrix)
            return _Step(
                x,
                slacks,
                matrix,
                dual,
                masses,
                moments,
                _longest(self.masses, masses, middle, moments),
            )

        # Mehrotra's predictor, then his corrector.
        identity = np.eye(len(middle))
        trial = toward(0 * weights, self._matrix_target(0) * identity)
        level = max(0.1, (1 - min(trial.dual, trial.primal)) ** 2 / 4) * gap / len(self.slacks)
        damping = math.sqrt(min(trial.dual, trial.primal))
        crossed = damping * trial.matrix @ trial.moments
        x, slacks, _, dual, masses, moments, primal = toward(
            level - damping * trial.slacks * trial.masses,
            self._matrix_target(level) * identity - (crossed + crossed.T) / 2,
        )
        matrix, moments = program.bordered(x), root @ moments @ root.T
        if not min(dual, primal) > 1e-6:
            return 0.0
        self.x = self.x.moved(x, dual)
        self.slacks, self.matrix = self.slacks + dual * slacks, self.matrix + dual * matrix
        self.masses, self.moments = self.masses + primal * masses, self.moments + primal * moments
        self.unmet *= 1 - primal
        self.scale = abs(value)
        return gap * (1 + _MATRIX_SHARE)


def _longest(values: Floats, change: Floats, diagonal: Floats, matrix_change: Floats) -> float:
    """The step, up to 1, that keeps the values positive and the matrix definite."""
    if not (np.isfinite(change).all() and np.isfinite(matrix_change).all()):
        return 0.0
    bend = np.linalg.eigvalsh(matrix_change / np.sqrt(np.outer(diagonal, diagonal)))[0]
    fastest = -min(float((change / values).min()), float(bend))
    return _TO_THE_BOUNDARY / max(fastest, _TO_THE_BOUNDARY)
