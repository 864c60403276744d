"""A step's quadratic as a linear function of the multipliers that the search is free to choose."""

import math

import numpy as np

from breakdown.arrays import Floats
from breakdown.proof.cells.cell import Cell, Step
from breakdown.prover.cells.atoms import atoms_of

OMEGA, MU, TAU, NU, NU_WALL, V = range(6)
_LARGEST_FREE_RIVAL = 100


class Program:
    """The shared multipliers are (ω, μ, τ, ν, ν_wall, v) = to_all·y. The first few of y are ≥ 0."""

    def __init__(self, cell: Cell, degree: int = 2) -> None:
        setting, self.atoms = cell.setting, atoms_of(cell, degree)
        self.offsets, self.images = cell.scaled_sites()
        self.to_all, self.signed = to_all, _ = _free_multipliers(cell)
        self.to_k = cell.at_sites(to_all[V:])

        beta, moves, ridge = cell.centre[1:], cell.shape[1:], setting.ridge
        rank, fit = len(cell.origin), setting.question.fit.beta
        self.matrices = np.array(
            [moves.T @ moves * ridge, np.eye(rank), -cell.frame.T @ cell.frame]
        )
        self.to_matrix = np.array([to_all[OMEGA] + 2 * to_all[MU], to_all[NU], to_all[NU_WALL]])
        vectors, constants = np.zeros((rank, len(to_all))), np.zeros(len(to_all))
        vectors[:, OMEGA] = vectors[:, MU] = 2 * ridge * beta @ moves
        vectors[:, NU_WALL] = -2 * cell.origin @ cell.frame
        vectors[:, V + 1 :], constants[V + 1 :] = -2 * ridge * moves.T, -2 * ridge * beta
        constants[TAU], constants[NU] = -setting.rows, -1
        constants[NU_WALL] = 1 - cell.origin @ cell.origin
        if to_all[OMEGA].any():
            constants[OMEGA] = (
                ridge * (beta @ beta - fit @ fit) - setting.rows * setting.new_row_loss
            )
        self.norms: list[Floats] = []
        """New points cost the length of each of these times y."""
        slope, swing = cell.new_row_rates
        if 0 < slope < math.inf:
            (middle, radius), rate = setting.permitted, setting.rows * slope
            self.norms = [rate * middle[None] @ to_all[V:], rate * radius * to_all[V + 1 :]]
            constants[MU] = -rate * swing
        self.vectors, self.constants = vectors @ to_all, constants @ to_all

    def matrix(self, square: Floats, y: Floats) -> Floats:
        shared = np.tensordot(self.to_matrix @ y, self.matrices, 1)
        return (self.images.T * square) @ self.images + shared

    def spread_out(self, y: Floats, unknowns: Floats) -> None:
        unknowns[:, -4:-1], unknowns[:, -1] = self.to_all[:NU] @ y, self.to_k @ y

    def start(self) -> Floats:
        """Nearly the cell itself, with a little of every other multiplier."""
        sites, rank = self.images.shape
        typical = 3 * rank / sites
        sizes = np.append(np.abs(self.atoms.rates[:, -4:-2]).mean(axis=0), 1 / 3)
        wanted = np.append(typical / (sizes + 1e-9), [rank, 0.0])
        wanted[NU_WALL] = 0.3 * rank / np.abs(self.matrices[2]).sum(axis=1).max()
        wanted[:TAU] = np.minimum(wanted[:TAU], rank / (np.trace(self.matrices[0]) / rank + 1e-100))
        y = np.zeros(self.to_all.shape[1])
        for at in range(self.signed):
            own = self.to_all[:V, at]
            y[at] = wanted @ own if own.any() else typical / np.abs(self.to_k[:, at]).mean()
        return y

    def step(self, y: Floats, unknowns: Floats) -> Step:
        omega, mu, tau, nu, nu_wall, *v = self.to_all @ y
        linear, square = as_stored(unknowns[:, 1:3].T)
        return Step(omega, mu, tau, nu, nu_wall, np.array(v), linear, square)


def as_stored(numbers: Floats) -> Floats:
    """In single precision, as in a certificate."""
    return numbers.astype(np.float32).astype(float, order="C")


def _free_multipliers(cell: Cell) -> tuple[Floats, int]:
    setting, size = cell.setting, len(cell.centre)
    descends, wall = cell.new_row_rates[0] < math.inf, setting.target == "wall"
    used = [
        not setting.question.problem.loss.convex,
        descends,
        not setting.effect.keeps,
        True,
        wall,
    ]
    signed, rivals = np.eye(V, V + size)[used], cell.shape.T
    if wall:
        signed[0, V:] = setting.centre - cell.centre
    elif setting.target == "plane":
        signed = np.vstack([signed, np.append(np.zeros(V), setting.question.normal)])
    if size > _LARGEST_FREE_RIVAL and setting.target == "minimisers":
        rivals = np.vstack([np.eye(1, size), setting.question.fit.theta - cell.centre])
    rivals = rivals[: len(rivals) * (descends and not wall)]
    return np.vstack([signed, np.pad(rivals, ((0, 0), (V, 0)))]).T, len(signed)
