"""A step's quadratic as a linear function of the multipliers that the search is free to choose.

The sites' terms are sampled as atoms. An atom is a site's term at one margin. Its slack, the term
less the site's parabola, is linear in the site's unknowns: its polynomial's weights from the height
up, then the shared ω, μ, τ and k. The kernels are the search's passes over the atoms.
"""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.compiling import compiled
from breakdown.proof.cells.cell import Cell, Step
from breakdown.proof.cells.terms import Branch, Quartic
from breakdown.proof.cells.variance import Tangent, WaldBoundary
from breakdown.proof.hints import as_stored
from breakdown.proof.region.moments import form_above
from breakdown.proof.rigour import InvalidProof

SHARED = 4
_NODES = {2: (18, 6), 4: (24, 14)}
"""By the step's degree: for a term, and for one that is 0."""
OMEGA, MU, TAU, NU, NU_WALL, V = range(6)
_LARGEST_FREE_RIVAL = 100
_OF_THE_WORST = 0.7
"""About how much of the most variance they can add is added by the rows that move an estimate."""
_LENT_SHARES = (0.3, 0.6, 0.8, 0.93)


class Atoms(NamedTuple):
    starts: Ints
    """Where each site's atoms begin, and the last one's end."""
    rates: Floats
    """atoms × unknowns: the slack's coefficients."""


@compiled(fastmath=True, error_model="numpy")
def settle(atoms: Atoms, unknowns: Floats, slacks: Floats, masses: Floats, barrier: float) -> None:
    """Sets each height so that its atoms' masses, barrier over slack, add up to about 1."""
    for site in range(len(unknowns)):
        first, last, lowest = atoms.starts[site], atoms.starts[site + 1], 1e300
        for atom in range(first, last):
            total = 0.0
            for j in range(1, unknowns.shape[1]):
                total += atoms.rates[atom, j] * unknowns[site, j]
            slacks[atom], lowest = total, min(lowest, total)
        gap = barrier
        for _ in range(4):
            mass = rate = 0.0
            for atom in range(first, last):
                inverse = 1 / (slacks[atom] - lowest + gap)
                mass, rate = mass + inverse, rate + inverse * inverse
            gap += (barrier * mass - 1) * mass / rate
        unknowns[site, 0] = lowest - gap
        for atom in range(first, last):
            slacks[atom] = slacks[atom] - lowest + gap
            masses[atom] = barrier / slacks[atom]


@compiled(fastmath=True, error_model="numpy")
def eliminate(
    atoms: Atoms, slacks: Floats, masses: Floats, barrier: float, damping: Floats
) -> Floats:
    """For each site, Newton's system with its gradient as a last column, swept on the parabola."""
    width = atoms.rates.shape[1]
    systems = np.zeros((len(damping), width, width + 1))
    for site in range(len(systems)):
        system = systems[site]
        for atom in range(atoms.starts[site], atoms.starts[site + 1]):
            inverse = 1 / slacks[atom]
            for i in range(width):
                rate = atoms.rates[atom, i] * inverse
                system[i, width] += barrier * rate
                rate *= masses[atom]
                for j in range(width):
                    system[i, j] += rate * atoms.rates[atom, j]
        system[0, width] += 1
        system[2, 2] += damping[site]
        for own in range(1, width - SHARED):
            system[own, own] += 1e-9 * system[0, 0]
        for pivot in range(width - SHARED):
            inverse = 1 / system[pivot, pivot]
            for j in range(width + 1):
                system[pivot, j] *= inverse
            system[pivot, pivot] = inverse
            for i in range(width):
                if i != pivot:
                    share, system[i, pivot] = system[i, pivot], 0.0
                    for j in range(width + 1):
                        system[i, j] -= share * system[pivot, j]
    return systems


@compiled(fastmath=True, error_model="numpy")
def advance(
    atoms: Atoms,
    unknowns: Floats,
    moves: Floats,
    length: float,
    slacks: Floats,
    masses: Floats,
    barrier: float,
    patience: float,
) -> tuple[float, float, float]:
    """Takes the step, and lowers any parabola that it would push through an atom.

    Returns the length taken, the total height at which the parabolas would touch, and the gap.
    """
    changes, allowed = np.zeros(len(slacks)), 0.0
    for site in range(len(unknowns)):
        for atom in range(atoms.starts[site], atoms.starts[site + 1]):
            for j in range(moves.shape[1]):
                changes[atom] += atoms.rates[atom, j] * moves[site, j]
            allowed += patience * masses[atom] * slacks[atom]
    lifts = np.zeros(len(unknowns))
    for _ in range(20):
        for site in range(len(unknowns)):
            lift = 0.0
            for atom in range(atoms.starts[site], atoms.starts[site + 1]):
                lift = max(lift, -length * changes[atom] - 0.9 * slacks[atom])
            lifts[site] = lift
        if lifts.sum() <= allowed:
            break
        length *= 0.7
    total = gap = 0.0
    for site in range(len(unknowns)):
        first, last = atoms.starts[site], atoms.starts[site + 1]
        lowest, mass = 1e300, 0.0
        for atom in range(first, last):
            wanted = (barrier - masses[atom] * changes[atom]) / slacks[atom]
            slacks[atom] += length * changes[atom] + lifts[site]
            moved = max(masses[atom] + length * (wanted - masses[atom]), 0.1 * masses[atom])
            masses[atom] = max(moved, 0.1 * barrier / slacks[atom])
            lowest, mass = min(lowest, slacks[atom]), mass + masses[atom]
        for atom in range(first, last):
            masses[atom] /= mass
            gap += masses[atom] * slacks[atom]
        for j in range(moves.shape[1]):
            unknowns[site, j] += length * moves[site, j]
        unknowns[site, 0] -= lifts[site]
        total += unknowns[site, 0] + lowest
    return length, total, gap


def atoms_of(cell: Cell, branches: list[Branch], degree: int, fourth: Floats | None) -> Atoms:
    setting = cell.setting
    middles, halves = (cell.low + cell.high) / 2, (cell.high - cell.low) / 2 + 1e-100
    centres, fits = cell.at_sites(cell.centre), cell.at_sites(setting.question.fit.theta)
    sites, blocks = [], []
    for branch in branches:
        at = branch.sites
        count = _NODES[degree if fourth is None else 4][not branch.weights.any()]
        nodes = branch.nodes(cell.low[at], cell.high[at], count)
        margins = np.hstack([nodes, (nodes[:, 1:] + nodes[:, :-1]) / 2])
        rates = np.zeros((degree + 1 + SHARED, *margins.shape))
        s, slopes = (margins - middles[at, None]) / halves[at, None], branch.slope(margins)
        moves = margins - centres[at, None]
        rates[0], rates[1], rates[2] = -1, -s, -s * s
        if degree == 4:
            r = moves / halves[at, None]
            rates[3] = -r * r * r
            rates[4] = rates[3] * r
        rates[-3], rates[-2], rates[-1] = slopes * moves, branch.payers, -slopes
        if not setting.question.problem.loss.convex or branch.variance is not None:
            rates[-4] = branch.excess(margins, fits[at, None])[0]
        elif fourth is not None:
            rates[-4] = fourth[at, None] * np.square(np.square(moves / halves[at, None]))
        # A parabola lies above its ends and its Bézier control point, and where two of them
        # join smoothly, so does the joint.
        ends, controls = np.split(rates, [nodes.shape[1]], axis=2)
        controls += controls - (ends[:, :, 1:] + ends[:, :, :-1]) / 2
        wide = np.diff(nodes) > 1e-11 * (1 + np.abs(nodes[:, 1:]))
        joints = np.diff(wide, prepend=False, append=False)
        joints[:, 0] |= ~wide.any(axis=1)
        kept = np.hstack([joints, wide])
        sites.append(np.arange(len(middles))[at][np.nonzero(kept)[0]])
        blocks.append(rates[:, kept].T)
    owners = np.concatenate(sites)
    rates = np.concatenate(blocks).take(np.argsort(owners, kind="stable"), axis=0)
    return Atoms(np.append(0, np.cumsum(np.bincount(owners))), np.ascontiguousarray(rates))


def best_tangent(cell: Cell) -> Tangent | None:
    """None unless the target is a failed test, and the cell is small enough to bound its error."""
    question = cell.setting.question
    if cell.setting.target != "insignificant" or (test := WaldBoundary.of(question)) is None:
        return None

    def tangent(lent: float) -> Tangent:
        variance = cell.information.variance(test.vector, lent)
        gains = question.problem.per_copy(variance.gone - variance.typical) * (lent > 0)
        worst = question.suspects.worst_sum(gains, cell.setting.rows)
        return Tangent(lent, math.sqrt(variance.typical.sum() + _OF_THE_WORST * worst))

    with suppress(InvalidProof):
        return min(
            map(tangent, _LENT_SHARES if cell.information.lost else [0.0]), key=lambda one: one.root
        )
    return None


class Program:
    """The shared multipliers are (ω, μ, τ, ν, ν_wall, v) = to_all·y. The first few of y are ≥ 0."""

    def __init__(self, cell: Cell, degree: int = 2, fourth: Floats | None = None) -> None:
        """A convex loss has no use for ω. Given `fourth`, it multiplies each site's −fourth·r⁴."""
        setting, self._tangent, self._fourth = cell.setting, best_tangent(cell), fourth
        branches, test_vector, test_constant = cell.terms(self._tangent)
        self.atoms = atoms_of(cell, branches, degree, fourth)
        self.offsets, self.images = cell.scaled_sites()
        convex = setting.question.problem.loss.convex
        has_omega = not convex or self._tangent is not None or fourth is not None
        self.to_all, self.signed = to_all, _ = _free_multipliers(cell, has_omega)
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
        if self._tangent:
            vectors[:, OMEGA] = test_vector @ cell.shape
            constants[OMEGA] = test_vector @ cell.centre + test_constant
        elif fourth is not None:
            form = form_above(self.images.T, 0 * fourth, fourth)
            self.matrices = np.append(self.matrices, [-form], axis=0)
            self.to_matrix = np.array([2 * to_all[MU], *self.to_matrix[1:], to_all[OMEGA]])
            vectors[:, OMEGA] = 0
        elif has_omega:
            constants[OMEGA] = (
                ridge * (beta @ beta - fit @ fit) - setting.rows * setting.new_row_loss
            )
        self.norms: list[Floats] = []
        """New points cost the length of each of these times y."""
        slope, score_move = cell.new_row_rates
        if 0 < slope < math.inf:
            (middle, radius), rate = setting.permitted, setting.rows * slope
            self.norms = [rate * middle[None] @ to_all[V:], rate * radius * to_all[V + 1 :]]
            constants[MU] = -rate * score_move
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
        if self._tangent:
            wanted[OMEGA] = min(wanted[OMEGA], rank / np.linalg.norm(self.vectors[:, OMEGA]))
        elif self._fourth is not None:
            wanted[OMEGA] = 0.3 * rank / np.linalg.norm(self.matrices[3], 2)
        y = np.zeros(self.to_all.shape[1])
        for at in range(self.signed):
            own = self.to_all[:V, at]
            y[at] = wanted @ own if own.any() else typical / np.abs(self.to_k[:, at]).mean()
        return y

    def step(self, y: Floats, unknowns: Floats) -> Step:
        omega, mu, tau, nu, nu_wall, *v = self.to_all @ y
        linear, square = as_stored(unknowns[:, 1:3].T)
        step = Step(omega, mu, tau, nu, nu_wall, np.array(v), linear, square, tangent=self._tangent)
        if self._fourth is None:
            return step
        fourth, no_squares = as_stored(-omega * self._fourth), np.empty((0, 0))
        return replace(step, omega=0, quartic=Quartic(0 * fourth, fourth, no_squares, no_squares))


def _free_multipliers(cell: Cell, has_omega: bool) -> tuple[Floats, int]:
    setting, size = cell.setting, len(cell.centre)
    descends, wall = cell.new_row_rates[0] < math.inf, setting.target == "wall"
    used = [
        has_omega,
        descends,
        not setting.effect.keeps,
        True,
        wall,
    ]
    signed, rivals = np.eye(V, V + size)[used], cell.shape.T
    if wall:
        signed[0, V:] = setting.centre - cell.centre
    elif setting.target == "plane":
        signed = np.vstack([signed, np.append(np.zeros(V), setting.question.edge.normal)])
    if size > _LARGEST_FREE_RIVAL and setting.target == "minimisers":
        rivals = np.vstack([np.eye(1, size), setting.question.fit.theta - cell.centre])
    rivals = rivals[: len(rivals) * (descends and not wall)]
    return np.vstack([signed, np.pad(rivals, ((0, 0), (V, 0)))]).T, len(signed)
