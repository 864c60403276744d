"""A primal-dual interior-point method for a `Program`. Every iterate gives valid multipliers."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from breakdown.arrays import Floats
from breakdown.prover.region.newton import NewtonSystem
from breakdown.prover.region.program import GAMMA, MU, PHI, SIGMA, TAU, Program, V, Variables

_MOST_ITERATIONS = 32
_TO_THE_BOUNDARY = 0.93
_MATRIX_SHARE = 0.1
"""Of the duality gap. More than its due keeps M well inside the cone."""
_FIRST_MU, _FIRST_GAP, _FIRST_SLACK = 3, 60, 3
"""The start, in units of the energy ellipsoid's bound. With a smaller gap, the steps stall."""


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
        self.aimless = not (self.objective.any() or program.stakes.any())
        axes, radius, size = box.energy.axes, box.energy.radius, len(self.objective)
        # The start is the energy's ellipsoid, scaled to the objective.
        self.scale = (
            radius * float(np.linalg.norm(program.linear @ axes))
            + 2 * radius**2 * float(np.linalg.norm(axes.T @ program.quadratic @ axes, 2))
            + float(program.stakes.max(axis=1).sum())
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
        nodes = program.stakes.size
        self.weight, level = _MATRIX_SHARE * nodes / size, _FIRST_GAP * self.scale / nodes
        heights = program.stakes - program.at_nodes(self.x)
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

    def _slacks(self, x: Variables, stakes: bool = True) -> Floats:
        nodes = self.program.at_nodes(x) - self.program.stakes * stakes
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
        shape, weights = program.stakes.shape, self.masses / self.slacks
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
            slacks, matrix = self._slacks(x, stakes=False), root.T @ program.bordered(x) @ root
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
