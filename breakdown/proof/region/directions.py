"""Bounds a·d for many directions at once: the influence function, plus a bounded remainder.

With v = H⁻¹a and kᵢ = zᵢ·v, row i adds μ·ψᵢ(kᵢ/μ), where ψᵢ(x) is the maximum over its curve of
x·hᵢt − (x + t)·g. That is convex in x, so a table of its chords bounds it for every direction.
"""

from functools import cached_property

import numpy as np

from breakdown.arrays import Floats, Ints, row_blocks
from breakdown.compiling import compiled
from breakdown.model.hessian import balanced_inverse
from breakdown.proof.region.box import Box
from breakdown.proof.region.slopes import (
    BAD,
    CLEAN,
    SAG,
    G,
    Rows,
    T,
    fill_curves,
    highest,
    node_count,
)
from breakdown.proof.rigour import ROUNDING
from breakdown.proof.worst_rows import largest_sum

_SIDE = 12
_FIRST_STEP = 0.55
_BLOCK_ROWS, _KEPT_BLOCKS, _PRODUCTS_AT_ONCE = 4000, 16, 200_000
_GROUP_SUMS_AT_ONCE = 10_000_000
_NO_CHARGES, _NO_GROUPS = np.empty((0, 0, 0)), np.empty(0, np.int64)


@compiled(error_model="numpy")
def _fill_values(curve: Floats, margin_error: float, h: float, knots: Floats, out: Floats) -> None:
    """ψ at each knot, as `highest` gives it. The knots share each segment's work."""
    last, steepest = curve.shape[1] - 1, 0.0
    out[:] = -np.inf
    for j in range(last):
        t, g, sag = curve[T, j], curve[G, j], curve[SAG, j]
        step, rise = curve[T, j + 1] - t, curve[G, j + 1] - g
        square, steepest = -rise * step, max(steepest, abs(g), abs(g + rise))
        to_vertex = -0.5 / square if square < -1e-300 else 0.0
        for at in range(len(knots)):
            x = knots[at]
            linear = (x * h - g) * step - (x + t) * rise
            vertex = min(max(linear * to_vertex, 0.0), 1.0)
            gain = max((linear + square * vertex) * vertex, linear + square)
            strayed = sag * max(abs(x + t), abs(x + t + step))
            out[at] = max(out[at], x * h * t - (x + t) * g + gain + strayed)
    for at in range(len(knots)):
        out[at] += margin_error * (abs(knots[at] * h) + steepest)


@compiled(error_model="numpy")
def _chords(rows: Rows, first: int, curvatures: Floats, cells: int, stride: float) -> Floats:
    """pieces × rows × (offset, slope) of the clean row's ψ, and of what a bad row adds to it."""
    table = np.empty((2 * _SIDE, len(curvatures), 4))
    curves, knots = np.empty((2, 3, node_count(rows, cells))), np.zeros(2 * _SIDE + 1)
    for j in range(1, 2 * _SIDE):
        knots[j] = stride * (j - _SIDE) / (_SIDE - abs(j - _SIDE))
    values = np.empty(2 * _SIDE + 1)
    for i in range(len(curvatures)):
        fill_curves(rows, first + i, cells, curves)
        h, margin_error = curvatures[i], rows.margin_error[first + i]
        for state in (CLEAN, BAD):
            curve = curves[state]
            _fill_values(curve, margin_error, h, knots[:-1], values[:-1])
            # At the two ends: ψ's slope as x goes to ±∞.
            for j, x in ((0, -1.0), (2 * _SIDE, 1.0)):
                values[j] = highest(curve, margin_error, (x * h, 0.0, 0.0, 0.0), x, 0.0)
            for j in range(2 * _SIDE):
                if j == 0:
                    slope = -values[0]
                elif j == 2 * _SIDE - 1:
                    slope = values[j + 1]
                else:
                    slope = (values[j + 1] - values[j]) / (knots[j + 1] - knots[j])
                offset = values[max(j, 1)] - slope * knots[max(j, 1)]
                if state == CLEAN:
                    table[j, i, 0], table[j, i, 1] = offset, slope
                else:
                    table[j, i, 2], table[j, i, 3] = offset - table[j, i, 0], slope - table[j, i, 1]
    return table


@compiled()
def _replace_least(heap: Floats, sizes: Ints, value: float, size: int) -> None:
    at = 0
    while 2 * at + 1 < len(heap):
        child = 2 * at + 1
        if child + 1 < len(heap) and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= value:
            break
        heap[at], sizes[at] = heap[child], sizes[child]
        at = child
    heap[at], sizes[at] = value, size


@compiled(error_model="numpy")
def _accumulate(
    table: Floats,
    stride: float,
    k: Floats,
    mu: Floats,
    copies: Ints,
    exposed: Ints,
    charges: Floats,
    groups: Ints,
    least_in_group: float,
    sums: Floats,
    heaps: Floats,
    sizes: Ints,
) -> None:
    """For each direction and μ: adds the clean rows' terms, and keeps the largest bad ones.

    Those are of one copy, and `sizes` has how many of their rows' copies are `exposed`. A copy
    is also charged for the steps that it changes, unless `charges` is empty. Given the rows'
    `groups`, a heap is instead the sum of each group's bad terms.
    """
    n, charged, grouped = k.shape[1], charges.size > 0, groups.size > 0
    flat, starts, parts = table.ravel(), np.empty(n, np.int32), 1 / copies
    for a in range(len(k)):
        for trial in range(mu.shape[1]):
            ks, scale, heap, total = k[a], mu[a, trial], heaps[a, trial], 0.0
            for i in range(n):
                place = _SIDE * (1 + ks[i] / (abs(ks[i]) + stride * scale))
                starts[i] = 4 * (max(0, min(np.int32(place), 2 * _SIDE - 1)) * n + i)
            least = -np.inf if grouped else heap[0]
            for i in range(n):
                at = np.uint32(starts[i])
                total += scale * flat[at] + ks[i] * flat[at + np.uint32(1)]
                extra = scale * flat[at + np.uint32(2)] + ks[i] * flat[at + np.uint32(3)]
                extra *= parts[i]
                if charged:
                    extra += charges[a, trial, i]
                if not (extra > least and exposed[i]):
                    continue
                if grouped:
                    heap[groups[i]] += exposed[i] * max(extra + 1e-11 * abs(extra), least_in_group)
                else:
                    _replace_least(heap, sizes[a, trial], extra, exposed[i])
                    least = heap[0]
            sums[a, trial] += total


class Directions:
    def __init__(self, box: Box) -> None:
        self.box, self._tables = box, dict[int, Floats]()
        self.hessian = np.diag(box.centre.penalty) + box.centre.gram(box.curvatures)

    @cached_property
    def inverse(self) -> Floats:
        return balanced_inverse(self.hessian)

    @cached_property
    def _rounding(self) -> Floats:
        """Its product with |v| covers the rounding in vᵀHd, however ill-conditioned H is."""
        roots, energy = np.sqrt(self.hessian.diagonal()), self.box.energy
        return 1e-14 * roots * energy.radius * (roots @ np.linalg.norm(energy.axes, axis=1))

    def _table(self, block: slice) -> Floats:
        box = self.box
        table = self._tables.get(block.start)
        if table is None:
            curvatures = box.curvatures[block]
            # Wide intervals need more nodes.
            cells = box.cells(int(np.clip(2 + 4 * box.intervals.high.mean() ** 0.75, 4, 28)))
            table = _chords(box.rows, block.start, curvatures, cells, box.tuning.stride)
            if len(self._tables) < _KEPT_BLOCKS:
                self._tables[block.start] = table
        return table

    def highest(self, vectors: Floats, trials: int) -> Floats:
        """The most that a·d is, for each a, at the best of so many values of μ."""
        tuning = self.box.tuning
        mu, steps = np.full(len(vectors), tuning.mu), np.full(len(vectors), _FIRST_STEP)
        # Together, since a long table's chords are too many to keep from one pass to the next.
        first = self.at_each(vectors, np.column_stack([mu, mu * np.exp(steps)][: max(trials, 1)]))
        best = first[:, 0]
        # The bound is convex in μ: go on while it falls, and else turn back with a shorter step.
        for trial in range(1, trials):
            further = (mu * np.exp(steps))[:, None]
            found = first[:, 1] if trial == 1 else self.at_each(vectors, further)[:, 0]
            better = found < best
            mu, best = np.where(better, mu * np.exp(steps), mu), np.minimum(found, best)
            steps = np.where(better, steps, -steps * (1 if trial == 1 else 0.5))
        return best

    def at_each(self, vectors: Floats, relative_mu: Floats) -> Floats:
        """The bound of each direction at each μ, which is relative to ‖a‖ in H⁻¹."""
        suspects = self.box.centre.question.suspects
        if suspects.groups is None or not len(vectors):
            return self._at_each(vectors, relative_mu)
        mu = np.broadcast_to(relative_mu, (len(vectors), relative_mu.shape[-1]))
        blocks = row_blocks(len(mu), _GROUP_SUMS_AT_ONCE // (mu.shape[1] * len(suspects.sizes)) + 1)
        return np.vstack([self._at_each(vectors[block], mu[block]) for block in blocks])

    def _at_each(self, vectors: Floats, relative_mu: Floats) -> Floats:
        box, centre, suspects = self.box, self.box.centre, self.box.centre.question.suspects
        v = vectors @ self.inverse * centre.movable
        sizes = np.sqrt(np.abs(np.einsum("ij,ij->i", v, vectors))) + 1e-100
        mu = sizes[:, None] * relative_mu
        points = box.point_terms(v[:, None], mu)
        costs = box.forces.costs(v[:, None], mu, centre.penalty) if box.forces else None
        if costs and centre.effect.adds_point:
            points += costs.of_point
        if (groups := suspects.groups) is None:
            # A bad row counts only if it gains, its new point included.
            heaps = np.repeat(-points[..., None], max(min(box.m, len(centre.u)), 1), axis=2)
        else:
            heaps = np.zeros((*mu.shape, len(suspects.sizes)))
        sums, sizes_in_heaps = np.zeros_like(mu), np.zeros(heaps.shape, np.int64)
        least_in_group = -np.inf if suspects.whole_groups else 0.0
        for block in row_blocks(len(centre.u) if len(v) else 0, _BLOCK_ROWS):
            table, own = self._table(block), _NO_GROUPS if groups is None else groups[block]
            for some in row_blocks(len(v), max(1, _PRODUCTS_AT_ONCE // table.shape[1])):
                k = centre.margins_of(v[some], block)
                kept = sums[some], heaps[some], sizes_in_heaps[some]
                charges = costs[some].of_copies(block) if costs else _NO_CHARGES
                bad = suspects.row_copies[block], suspects.counts[block], charges
                _accumulate(table, box.tuning.stride, k, mu[some], *bad, own, least_in_group, *kept)
        if groups is None:
            counted = sizes_in_heaps if suspects.folded else None
            worst = largest_sum(heaps + points[..., None], box.m, counted)
        else:
            totals = heaps + points[..., None] * suspects.sizes
            worst = largest_sum(totals, suspects.units_within(box.m))
        leftover = box.energy.highest(vectors - v @ self.hessian) + np.abs(v @ centre.e)
        leftover += np.abs(v) @ self._rounding
        bounds = sums + worst + leftover[:, None] + mu * box.inexactness
        bounds += costs.shared if costs else 0.0
        bounds += 1e3 * ROUNDING * (np.abs(sums) + worst)
        return np.where(np.isfinite(bounds), bounds, np.inf)
