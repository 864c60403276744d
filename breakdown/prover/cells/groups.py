"""Packs the rows into disjoint groups, each of which no model separates."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import linprog

from breakdown.arrays import Floats, Ints
from breakdown.proof.cells.overlap import Group, overlaps, scaled_rows, take_group
from breakdown.proof.question import Question

_CANDIDATES_PER_DIMENSION = 25


def disjoint_groups(question: Question) -> Iterator[Group]:
    """Greedily, sparing the rows that the fit gets wrong and those of rare kinds."""
    rows, rng = scaled_rows(question), np.random.default_rng(0)
    white = np.linalg.svd(rows, full_matrices=False)[0] * np.sqrt(len(rows))
    margins = question.problem.margins(question.fit.theta)
    risks = 1 - np.argsort(np.argsort(margins)) / len(rows)
    costs = (0.02 + risks**4) * np.linalg.norm(white, axis=1) ** 2
    left, free = np.argsort(margins), question.problem.row_copies.copy()
    while len(left) > rows.shape[1]:
        some = rng.permutation(left)[: _CANDIDATES_PER_DIMENSION * rows.shape[1]]
        group = _group(rows, white, costs, np.union1d(some, left[:1]), left[0], rng)
        if group is None and len(some) < len(left):
            group = _group(rows, white, costs, left, left[0], rng)
        if group is None:
            return
        yield group
        take_group(free, group[0])
        left = left[free[left] > 0]


def _group(
    rows: Floats, white: Floats, costs: Floats, among: Ints, seed: int, rng: np.random.Generator
) -> Group | None:
    """Cancels the seed, and then rows from outside the group's span while there are any."""
    weights, costs = np.zeros(len(among)), costs[among] * rng.uniform(0.8, 1.2, len(among))
    for _ in range(rows.shape[1]):
        prices = np.where((weights > 0) | (among == seed), 1e-4 * costs, costs)
        found = linprog(prices, A_eq=white[among].T, b_eq=-white[seed], options={"presolve": False})
        if found.x is None:
            return None
        weights += np.where(found.x > 1e-9, found.x, 0) + (among == seed)
        members = among[weights > 0]
        _, sizes, axes = np.linalg.svd(white[members])
        missing = axes[np.count_nonzero(sizes > 1e-7 * sizes[0]) :]
        if not len(missing):
            return (
                (members, weights[weights > 0])
                if overlaps(rows[members], weights[weights > 0])
                else None
            )
        novelty = np.linalg.norm(white[among] @ missing.T, axis=1)
        seed = among[np.argmax((novelty > 1e-5) / costs)]
    return None
