"""For each row, the polynomial below its term that is highest on average over a sphere.

That is a linear program whose dual asks for the distribution on the nodes, with the sphere's
moments, under which the term is least. The moments are the same for every row, so the dual's
vertices are listed once. Nothing rests on the choice, as the checker then takes each row's maximum.
"""

from functools import lru_cache
from itertools import combinations

import numpy as np

from breakdown.arrays import Floats

_EVEN = np.linspace(-1, 1, 15)
NODES = _EVEN * (0.35 + 0.65 * np.abs(_EVEN))
"""Of s = w·y/‖w‖. They are closer near 0, where most of a sphere lies."""


@lru_cache(8)
def _vertices(dimension: int, kurtosis: float) -> tuple[Floats, Floats]:
    """The distributions, vertices × nodes, and their interpolants, vertices × powers × nodes."""
    variance = 1 / (dimension + 1)
    moments = np.array([1, 0, variance, 0, min(kurtosis * variance, 0.9) * variance])
    found = []
    # The fourth moment is only bounded above, which keeps the fourth power's sign.
    for size in (4, 5) if kurtosis else (3,):
        chosen = np.array([*combinations(range(len(NODES)), size)])
        inverses = np.linalg.inv(NODES[chosen, None] ** np.arange(size))
        masses = moments[:size] @ inverses
        fourth = (masses * NODES[chosen] ** 4).sum(axis=1)
        kept = (masses.min(axis=1) >= 0) & ((size != 4) | (fourth <= moments[4]))
        spread = inverses[kept] @ np.eye(len(NODES))[chosen[kept]]
        found.append(np.pad(spread, ((0, 0), (0, 5 - size), (0, 0))))
    interpolants = np.concatenate(found)
    return moments @ interpolants, interpolants


def best_means(values: Floats, dimension: int, kurtosis: float) -> Floats:
    """Of the polynomials that `polynomials_below` gives."""
    return (values @ _vertices(dimension, kurtosis)[0].T).min(axis=1)


def polynomials_below(values: Floats, dimension: int, kurtosis: float) -> Floats:
    """(α, γ, κ, ν) × rows of αs − γs² − κs³ − νs⁴, with ν ≥ 0. `values` are rows × `NODES`."""
    distributions, interpolants = _vertices(dimension, kurtosis)
    best = (values @ distributions.T).argmin(axis=1)
    powers = -np.einsum("ikj,ij->ki", interpolants[best, 1:], values)
    powers[0], powers[3] = -powers[0], np.maximum(powers[3], 0)
    return powers
