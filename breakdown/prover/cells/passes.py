"""The compiled passes of the interior-point search, over every atom.

An atom is a site's term at one margin. Its slack, the term less the site's parabola, is linear in
the site's unknowns: its polynomial's weights from the height up, then the shared ω, μ, τ and k.
"""

from typing import NamedTuple

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.compiling import compiled

SHARED = 4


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
