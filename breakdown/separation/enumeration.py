"""Exact counts for few predictors, by visiting every pencil of hyperplanes.

Every cell and every ray of the arrangement touches some pencil through d − 2 independent points.
Tilting a hyperplane of the pencil a little moves only the points that lie on all of them, so for
n_complete those points pose the same problem in d − 2 dimensions. `sweep` dismisses nearly all
pencils, and the rest are solved here in integers. General position is never assumed.

An effort's enumeration is spent on the whole table if it suffices, or else on disjoint blocks.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from breakdown.arrays import Bools, Ints
from breakdown.budget import Budget
from breakdown.separation.design import Design
from breakdown.separation.exact import (
    Integers,
    as_integers,
    distinct_rows,
    from_flint,
    kernel,
    to_flint,
)
from breakdown.separation.sweep import (
    SMALL,
    Points,
    promising_pencils,
    residues_of,
    subsets_by_size,
)

_LEAST_BLOCK_PER_RANK = 8
"""Smaller blocks are too often separable to prove more than infeasible subsets do."""
_MOST_DIMENSIONS = 12
_MOST_BITS = 900
"""In a product of one entry from each column: beyond it, the sweep's floats could overflow."""
_WORK_PER_CALL = 20_000_000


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


class Abandoned(Exception):
    """The enumeration ran out of work or time, and proves nothing."""


@dataclass(frozen=True)
class Least:
    count: int
    sides: Ints | None = None
    """Each point's side of the hyperplane, or None if the count to beat still stands."""


@dataclass(frozen=True)
class PointSet:
    """The distinct feature vectors of a design, each with the rows of both classes."""

    integers: Integers
    costs: Ints
    places: Ints
    """Each design row's point."""

    @classmethod
    def of(cls, design: Design) -> "PointSet":
        points, places, _ = distinct_rows(design.rows * design.signs[:, None])
        costs = np.zeros((2, len(points)), dtype=np.int64)
        costs[(design.signs > 0).astype(int), places] = design.weights
        integers = np.column_stack([as_integers(column)[0] for column in points.T])
        # An affine map changes no count, and small, uncorrelated columns keep the floats sharp.
        integers[:, 1:] = _centered(integers[:, 1:])
        if design.rank > 2:
            integers[:, 1:] = _centered(from_flint(to_flint(integers[:, 1:].T).lll()).T)
        return cls(integers, costs, places)

    def removed(self, design: Design, sides: Ints) -> Bools:
        return sides[self.places] * design.signs < 0


def sweep_work(n_points: int, n_leading: int, rank: int) -> float:
    """The work of one enumeration in projected points, if the rarer class has `n_leading`."""
    if rank > _MOST_DIMENSIONS:
        return math.inf
    return float(_pencil_count(n_points, n_leading, rank)) * (n_points + rank**3 / 4)


def _pencil_count(n_points: int, n_leading: int, rank: int) -> int:
    if rank <= 2:
        return 1
    return math.comb(n_points, rank - 2) - math.comb(n_points - n_leading, rank - 2)


@dataclass
class Enumeration:
    exact_work: float
    """How many more points may be projected in integers."""
    interrupted: Callable[[float], bool]
    """Is told the share done, and answers whether to stop."""
    _rank: int = 0
    _solved: dict[bytes, Ints] = field(default_factory=dict)

    def least(
        self, integers: Integers, costs: Ints, complete: int, overlap: int
    ) -> tuple[Least, Least]:
        """n_complete and n_overlap of points (1, x) of full rank, where they beat these counts.

        A best hyperplane that keeps rows of both classes can be shifted until it meets a kept row
        of the rarer class, so only the pencils through that class's points need a visit.
        """
        m, d = integers.shape
        best = [Least(complete), Least(overlap)]
        for side in (1, -1):
            best = [_better(least, _counted(costs, np.full(m, side))) for least in best]
        if d == 1:
            return best[0], best[1]
        rarer = costs[np.count_nonzero(costs, axis=1).argmin()] > 0
        order = np.argsort(~rarer, kind="stable")
        self._solved.clear()
        self._rank = d
        everyone = np.arange(m)
        found = self._search(integers[order], costs[:, order], everyone, best, int(rarer.sum()))
        back = np.argsort(order)
        first, second = (x if x.sides is None else Least(x.count, x.sides[back]) for x in found)
        return first, second

    def _search(
        self, integers: Integers, costs: Ints, names: Ints, best: list[Least], n_leading: int
    ) -> list[Least]:
        m, d = integers.shape
        points, chosen = _as_floats(integers, costs), np.arange(d - 2)
        total, done, step = _pencil_count(m, n_leading, d), 0, 64
        while done < total:
            if d == self._rank and self.interrupted(done / total):
                raise Abandoned
            pencils = np.empty((min(step, total - done), d), dtype=np.int64)
            done += len(pencils)
            # Short first steps find a good count early, which the filter then works against.
            step = max(1, min(2 * step, _WORK_PER_CALL // m, 100_000))
            counts = np.array([best[0].count, best[1].count])
            n_found = promising_pencils(points, *subsets_by_size(d), chosen, counts, pencils)
            for kind in (0, 1):
                for pencil in pencils[np.argsort(pencils[:n_found, kind], kind="stable")]:
                    if pencil[kind] >= best[kind].count:
                        break
                    if d == self._rank and self.interrupted(done / total):
                        raise Abandoned
                    found = self._solve(integers, costs, names, pencil[2:], kind == 0, best[kind])
                    best[kind] = _better(best[kind], found)
        return best

    def _solve(
        self, integers: Integers, costs: Ints, names: Ints, chosen: Ints, strict: bool, best: Least
    ) -> Least:
        """The best hyperplane of one pencil, exactly."""
        self.exact_work -= len(integers) + 400
        if self.exact_work < 0:
            raise Abandoned
        normals = kernel(integers[chosen])
        if normals.shape[1] != 2:
            return best
        sides = best_line(integers @ normals, costs, strict)
        if not strict:
            return _counted(costs, sides)
        inner = np.flatnonzero(sides == 0)
        sides[inner] = np.where(costs[0, inner] <= costs[1, inner], 1, -1)
        if len(inner) > len(chosen) and _counted(costs, sides).count < best.count:
            key = names[inner].tobytes()
            if key not in self._solved:
                within = integers[np.ix_(inner, spanning_columns(normals))]
                unbeaten = [Least(int(costs.sum()) + 1), Least(0)]
                found = self._search(within, costs[:, inner], names[inner], unbeaten, len(inner))[0]
                assert found.sides is not None
                self._solved[key] = found.sides
            sides[inner] = self._solved[key]
        return _counted(costs, sides)


def _centered(columns: Integers) -> Integers:
    return columns - np.sort(columns, axis=0)[len(columns) // 2]


def _as_floats(integers: Integers, costs: Ints) -> Points:
    if sum(largest.bit_length() for largest in np.abs(integers).max(axis=0)) > _MOST_BITS:
        raise Abandoned
    columns = np.ascontiguousarray(integers.T, dtype=np.float64)
    magnitudes = np.abs(columns)
    scales = np.array([np.median(row[row > 0]) if row.any() else 1.0 for row in magnitudes])
    sizes = (magnitudes / scales[:, None]).max(axis=0)
    greatest = math.factorial(len(columns)) * math.prod(np.abs(integers).max(axis=0))
    costs, small = np.ascontiguousarray(costs), greatest < SMALL
    return Points(columns, scales, sizes, costs, small, *residues_of(integers, greatest))


def _counted(costs: Ints, sides: Ints) -> Least:
    return Least(int(costs[0, sides > 0].sum() + costs[1, sides < 0].sum()), sides)


def _better(best: Least, other: Least) -> Least:
    return other if other.count < best.count else best


def best_line(plane: Integers, costs: Ints, strict: bool) -> Ints:
    """Each point's side of the best line through the origin; `strict` lines avoid other points."""
    sides = np.zeros(len(plane), dtype=np.int64)
    placed = np.flatnonzero((plane != 0).any(axis=1))
    u, v = plane[placed].T
    flipped = ((v < 0) | ((v == 0) & (u < 0))).astype(np.int64)
    # Distinct ratios u/v differ by at least 1/(v·v′), so these integers sort as they do.
    shift = 2 * np.abs(plane).max().bit_length()
    keys = [(a << shift) // b if b else math.inf for a, b in zip(u, v, strict=True)]
    rank_of = {key: rank for rank, key in enumerate(sorted(set(keys)))}
    groups = np.array([rank_of[key] for key in keys])
    above, below = (np.bincount(groups, costs[side, placed]) for side in (flipped, 1 - flipped))
    losses = np.array(
        [
            np.cumsum(before) - (0 if strict else before) + after.sum() - np.cumsum(after)
            for before, after in ((above, below), (below, above))
        ]
    )
    backward, cut = np.unravel_index(np.argmin(losses), losses.shape)
    beyond = np.sign(cut + 0.5 * strict - groups).astype(np.int64)
    sides[placed] = beyond * (1 - 2 * flipped) * (1 - 2 * backward)
    return sides


def spanning_columns(normals: Integers) -> Ints:
    """All columns but two, which the others determine on the points orthogonal to `normals`."""
    first = np.flatnonzero(normals[:, 0] != 0)[0]
    minors = normals[first, 0] * normals[:, 1] - normals[first, 1] * normals[:, 0]
    return np.delete(np.arange(len(normals)), [first, np.flatnonzero(minors != 0)[0]])
