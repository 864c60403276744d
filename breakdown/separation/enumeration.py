"""Exact counts for few predictors, by visiting every pencil of hyperplanes.

Every cell and every ray of the arrangement touches some pencil through d − 2 independent points.
Tilting a hyperplane of the pencil a little moves only the points that lie on all of them, so for
n_complete those points pose the same problem in d − 2 dimensions. `sweep` dismisses nearly all
pencils, and the rest are solved here in integers. General position is never assumed.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from breakdown.arrays import Bools, Ints
from breakdown.separation.design import Design
from breakdown.separation.exact import Integers, as_integers, distinct_rows, kernel
from breakdown.separation.sweep import Points, promising_pencils, subsets_by_size
from breakdown.separation.ties import residues_of

_MOST_DIMENSIONS = 12
_MOST_BITS = 900
"""In a product of one entry from each column: beyond it, the sweep's floats could overflow."""
_WORK_PER_CALL = 20_000_000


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
        # Shifting a feature changes no count, and small integers keep the floats exact.
        middle = np.argsort(points[:, 1:], axis=0, kind="stable")[len(points) // 2]
        integers[:, 1:] -= integers[middle, np.arange(1, design.rank)]
        return cls(integers, costs, places)

    def removed(self, design: Design, sides: Ints) -> Bools:
        return sides[self.places] * design.signs < 0


def sweep_work(n_points: int, rank: int) -> float:
    """The work of one enumeration, in projected points."""
    if rank > _MOST_DIMENSIONS:
        return math.inf
    return float(math.comb(n_points, max(rank - 2, 0))) * (n_points + rank**3 / 4)


@dataclass
class Enumeration:
    exact_work: float
    """How many more points may be projected in integers."""
    interrupted: Callable[[float], bool]
    """Is told the share done, and answers whether to stop."""
    _solved: dict[bytes, Ints] = field(default_factory=dict)

    def least(
        self, integers: Integers, costs: Ints, complete: int, overlap: int
    ) -> tuple[Least, Least]:
        """n_complete and n_overlap of points of full rank, where they beat the given counts."""
        return self._search(integers, costs, np.arange(len(integers)), complete, overlap, True)

    def _search(
        self, integers: Integers, costs: Ints, names: Ints, complete: int, overlap: int, top: bool
    ) -> tuple[Least, Least]:
        m, d = integers.shape
        best = [Least(complete), Least(overlap)]
        if top:
            self._solved.clear()
        if d == 1:
            sides = np.sign(integers[:, 0]).astype(np.int64)
            found = min((_counted(costs, s * sides) for s in (1, -1)), key=lambda x: x.count)
            return _better(best[0], found), _better(best[1], found)
        points, chosen = _as_floats(integers, costs), np.arange(d - 2)
        total, done, step = math.comb(m, d - 2), 0, 64
        while done < total:
            if top and self.interrupted(done / total):
                raise Abandoned
            pencils = np.empty((min(step, total - done), d), dtype=np.int64)
            done += len(pencils)
            # Short first steps find a good count early, which the filter then works against.
            step = max(1, min(2 * step, _WORK_PER_CALL // m, 100_000))
            counts = np.array([best[0].count, best[1].count])
            pencils = pencils[
                : promising_pencils(points, *subsets_by_size(d), chosen, counts, pencils)
            ]
            for kind in (0, 1):
                for pencil in pencils[np.argsort(pencils[:, kind], kind="stable")]:
                    if pencil[kind] >= best[kind].count:
                        break
                    if top and self.interrupted(done / total):
                        raise Abandoned
                    found = self._solve(integers, costs, names, pencil[2:], kind == 0, best[kind])
                    best[kind] = _better(best[kind], found)
        return best[0], best[1]

    def _solve(
        self, integers: Integers, costs: Ints, names: Ints, chosen: Ints, strict: bool, best: Least
    ) -> Least:
        """The best hyperplane of one pencil, exactly."""
        self.exact_work -= len(integers) + 100
        if self.exact_work < 0:
            raise Abandoned
        normals = kernel(integers[chosen])
        if normals.shape[1] != 2:
            return best
        sides = _best_line(integers @ normals, costs, strict)
        if not strict:
            return _counted(costs, sides)
        inner = np.flatnonzero(sides == 0)
        sides[inner] = np.where(costs[0, inner] <= costs[1, inner], 1, -1)
        if len(inner) > len(chosen) and _counted(costs, sides).count < best.count:
            key = names[inner].tobytes()
            if key not in self._solved:
                within = integers[np.ix_(inner, _spanning_columns(normals))]
                unbeaten = int(costs.sum()) + 1
                found = self._search(within, costs[:, inner], names[inner], unbeaten, 0, False)[0]
                assert found.sides is not None
                self._solved[key] = found.sides
            sides[inner] = self._solved[key]
        return _counted(costs, sides)


def _best_line(plane: Integers, costs: Ints, strict: bool) -> Ints:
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


def _spanning_columns(normals: Integers) -> Ints:
    """All columns but two, which the others determine on the points orthogonal to `normals`."""
    first = np.flatnonzero(normals[:, 0] != 0)[0]
    minors = normals[first, 0] * normals[:, 1] - normals[first, 1] * normals[:, 0]
    return np.delete(np.arange(len(normals)), [first, np.flatnonzero(minors != 0)[0]])


def _as_floats(integers: Integers, costs: Ints) -> Points:
    if sum(largest.bit_length() for largest in np.abs(integers).max(axis=0)) > _MOST_BITS:
        raise Abandoned
    columns = np.ascontiguousarray(integers.T, dtype=np.float64)
    magnitudes = np.abs(columns)
    scales = np.array([np.median(row[row > 0]) if row.any() else 1.0 for row in magnitudes])
    sizes = (magnitudes / scales[:, None]).max(axis=0)
    return Points(columns, scales, sizes, np.ascontiguousarray(costs), *residues_of(integers))


def _counted(costs: Ints, sides: Ints) -> Least:
    return Least(int(costs[0, sides > 0].sum() + costs[1, sides < 0].sum()), sides)


def _better(best: Least, other: Least) -> Least:
    return other if other.count < best.count else best
