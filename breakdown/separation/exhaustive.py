"""Spend an effort's enumeration on the whole table if it suffices, or else on disjoint blocks."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Bools
from breakdown.budget import Budget
from breakdown.separation.design import Design
from breakdown.separation.enumeration import Abandoned, Enumeration, PointSet, sweep_work
from breakdown.separation.exact import distinct_rows, to_flint

_LEAST_BLOCK_PER_RANK = 8
"""Smaller blocks are too often separable to prove more than infeasible subsets do."""


@dataclass(frozen=True)
class Optima:
    """The rows to remove, or None where the count to beat is already the least."""

    complete: Bools | None
    overlap: Bools | None


def enumerated(design: Design, complete: int, overlap: int, budget: Budget) -> Optima | None:
    """Beat these counts or prove them least; None if the table is too large for the effort."""
    n_points = len(distinct_rows(design.rows * design.signs[:, None])[0])
    if sweep_work(n_points, _rarer(design), design.rank) > _sweep_limit(budget):
        return None
    points = PointSet.of(design)

    def interrupted(share: float) -> bool:
        budget.progress(0.4 + 0.2 * share, "enumerating hyperplanes")
        return budget.expired()

    enumeration = Enumeration(_exact_limit(budget) + 8 * len(points.integers), interrupted)
    try:
        found = enumeration.least(points.integers, points.costs, complete, overlap)
    except Abandoned:
        return None
    return Optima(*(None if x.sides is None else points.removed(design, x.sides) for x in found))


def block_bounds(design: Design, budget: Budget) -> tuple[int, int]:
    """A hyperplane loses at least each block's own least count, so those counts add up."""
    n, d = design.rows.shape
    limit, size = _sweep_limit(budget) / 2, _LEAST_BLOCK_PER_RANK * d

    def work(size: int) -> float:
        return sweep_work(size, math.ceil(size * _rarer(design) / n), d) * n / size

    if work(size) > limit or budget.expired():
        return 0, 0
    while size < n / 2 and work(size + size // 8) <= limit:
        size += size // 8
    points = PointSet.of(design)
    order = np.random.default_rng(budget.seed).permutation(len(points.integers))
    blocks = np.array_split(order, math.ceil(len(order) / size))
    enumeration = Enumeration(_exact_limit(budget), lambda _: budget.expired())
    complete = overlap = 0
    with suppress(Abandoned):
        for index, block in enumerate(blocks):
            budget.progress(0.4 + 0.2 * index / len(blocks), "enumerating blocks of rows")
            integers, costs = points.integers[block], points.costs[:, block]
            if to_flint(integers).rank() == d:
                minority = int(costs.sum(axis=1).min())
                found = enumeration.least(integers, costs, minority, minority)
                complete, overlap = complete + found[0].count, overlap + found[1].count
    return complete, overlap


def _rarer(design: Design) -> int:
    return int(min((design.signs > 0).sum(), (design.signs < 0).sum()))


def _sweep_limit(budget: Budget) -> float:
    return budget.pick(1e8, 1.5e9, 3e10)


def _exact_limit(budget: Budget) -> float:
    return budget.pick(1e6, 1e7, 1e8)
