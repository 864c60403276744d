"""The compiled filter of the enumeration: a lower bound for every pencil of hyperplanes.

In d dimensions, the hyperplanes through d − 2 chosen points form a pencil. Projected along
those points, each other point is an angle in a plane and each hyperplane is a line through the
origin. The angles are computed in floats with an error bound, and any point in doubt is counted
as rightly classified, so the bounds hold exactly. Only exact arithmetic declares two angles equal.

That arithmetic is modular: a determinant is zero if it vanishes modulo primes whose product exceeds
its greatest possible size.
"""

from functools import cache
from itertools import count, islice
from typing import NamedTuple

import numpy as np
from flint import fmpz

from breakdown.arrays import Floats, Ints
from breakdown.compiling import compiled
from breakdown.separation.exact import EPSILON, Integers

SMALL = 2**26
"""Minors below this are exact in floats, and so are their products."""
_ANGLE_ERROR = 1e-9
_PRIME_BITS = 28
"""The primes lie just above 2²⁸, so that dozens of products add up within 63 bits."""


class Points(NamedTuple):
    columns: Floats
    """d × m, each the nearest float to an integer."""
    scales: Floats
    """A typical magnitude for each column."""
    sizes: Floats
    """For each point, its greatest entry in units of `scales`."""
    costs: Ints
    """2 × m: the rows lost if the point lies on the positive side, and on the negative."""
    small: bool
    """Whether every minor is below `SMALL`; if not, ties are decided modulo `primes`."""
    primes: Ints
    residues: Ints


@cache
def subsets_by_size(width: int) -> tuple[Ints, Ints]:
    """Every set of columns as a bit mask, smallest sets first, and where each size starts."""
    masks = np.arange(1 << width)
    sizes = np.bitwise_count(masks)
    return np.argsort(sizes, kind="stable"), np.append(0, np.cumsum(np.bincount(sizes)))


@compiled()
def promising_pencils(
    points: Points, masks: Ints, starts: Ints, chosen: Ints, best: Ints, found: Ints
) -> int:
    """Visit up to `len(found)` pencils from `chosen` on, and advance `chosen` past them.

    Writes a row (bound on n_complete, bound on n_overlap, the chosen points) for each pencil
    that might beat `best`, and returns their number.
    """
    d, m = points.columns.shape
    minors = np.ones((2, 1 << d))
    normals, plane, angles = np.zeros((4, d)), np.zeros((2, m)), np.zeros(m)
    buckets = np.zeros((3, min(m // 2 + 4, 8192)), dtype=np.int64)
    groups = np.zeros((3, m), dtype=np.int64)
    modular = np.zeros((len(points.primes), d, d), dtype=np.int64)
    n_found, stale = 0, 0
    for _ in range(len(found)):
        for level in range(stale, d - 2):
            _extend_minors(points.columns, chosen[level], masks, starts, level + 1, minors)
        placed = _pick_normals(points.scales, minors, normals)
        complete = overlap = unplaced = 0
        if placed:
            unplaced = _project(points, normals, plane, angles)
            complete, overlap = _by_buckets(angles, points.costs, buckets)
        promising = complete + unplaced < best[0] or overlap < best[1]
        if promising and _is_new(points, chosen, placed, plane, modular):
            if placed:
                complete, overlap = _by_sorting(points, angles, plane, modular, groups)
            if complete + unplaced < best[0] or overlap < best[1]:
                found[n_found, 0], found[n_found, 1] = complete + unplaced, overlap
                for level in range(d - 2):
                    found[n_found, 2 + level] = chosen[level]
                n_found += 1
        stale = d - 3
        while stale >= 0 and chosen[stale] == m - (d - 2) + stale:
            stale -= 1
        if stale < 0:
            break
        chosen[stale] += 1
        for level in range(stale + 1, d - 2):
            chosen[level] = chosen[level - 1] + 1
    return n_found


@compiled()
def _extend_minors(
    columns: Floats, point: int, masks: Ints, starts: Ints, size: int, minors: Floats
) -> None:
    """Laplace's expansion along one more point. Row 1 sums magnitudes, to bound the error."""
    for place in range(starts[size], starts[size + 1]):
        mask, sign, minor, gross = masks[place], 1.0, 0.0, 0.0
        for j in range(len(columns)):
            if mask >> j & 1:
                minor += sign * columns[j, point] * minors[0, mask ^ 1 << j]
                gross += abs(columns[j, point]) * minors[1, mask ^ 1 << j]
                sign = -sign
        minors[0, mask], minors[1, mask] = minor, gross


@compiled()
def _pick_normals(scales: Floats, minors: Floats, normals: Floats) -> bool:
    """Two normals that span the pencil, by Cramer's rule, and the magnitudes behind them.

    Fails if floats cannot show that the chosen points are independent.
    """
    d = len(scales)
    full = (1 << d) - 1
    p, q, heaviest = 0, 1, 0.0
    for i in range(d):
        for j in range(i + 1, d):
            weight = abs(minors[0, full ^ 1 << i ^ 1 << j]) * scales[i] * scales[j]
            if weight > heaviest:
                p, q, heaviest = i, j, weight
    for k in range(2):
        omitted, sign = (q if k else p), 1.0
        normals[k, omitted] = normals[k + 2, omitted] = 0.0
        for j in range(d):
            if j != omitted:
                mask = full ^ 1 << omitted ^ 1 << j
                normals[k, j], normals[k + 2, j] = sign * minors[0, mask], minors[1, mask]
                sign = -sign
    return bool(abs(normals[0, q]) > (d * d + 8) * EPSILON * normals[2, q])


@compiled()
def _is_new(points: Points, chosen: Ints, placed: bool, plane: Floats, modular: Ints) -> bool:
    """False if the points span no pencil, or one that earlier points span too."""
    primes, residues = points.primes, points.residues
    if not (placed if points.small else _find_normals(primes, residues, chosen, modular)):
        return False
    for i in range(chosen[1] if len(chosen) > 1 else 0):
        if points.small:
            inside = plane[0, i] == 0 and plane[1, i] == 0
        else:
            inside = _on_every_hyperplane(primes, residues, modular, i)
        if inside and i != chosen[0]:
            return False
    return True


@compiled(error_model="numpy")
def _project(points: Points, normals: Floats, plane: Floats, angles: Floats) -> int:
    """Give each point a pseudo-angle in (0, 1), negated in the lower half-plane, or 0 if in doubt.

    Returns the rows that the points in doubt lose on either side.
    """
    d, m = points.columns.shape
    size_u = size_v = gross_u = gross_v = 0.0
    for i in range(m):
        plane[0, i] = plane[1, i] = 0.0
    for j in range(d):
        g, h, scale = normals[0, j], normals[1, j], points.scales[j]
        size_u, size_v = size_u + abs(g) * scale, size_v + abs(h) * scale
        gross_u, gross_v = gross_u + normals[2, j] * scale, gross_v + normals[3, j] * scale
        for i in range(m):
            plane[0, i] += g * points.columns[j, i]
            plane[1, i] += h * points.columns[j, i]
    a, b = 1 / size_u, 1 / size_v
    error = 2 * (d * d + 8) * EPSILON * (a * gross_u + b * gross_v)
    least_radius = 4 * error / _ANGLE_ERROR
    for i in range(m):
        u, v = a * plane[0, i], b * plane[1, i]
        # The turn keeps points of a grid off the axis, where the angle wraps round.
        x, y = u + 0.318309886 * v, v - 0.271828183 * u
        radius = abs(x) + abs(y)
        angle = ((radius if y > 0 else -radius) - x) / (2 * radius)
        inside = (abs(angle) > _ANGLE_ERROR) & (abs(angle) < 1 - _ANGLE_ERROR)
        angles[i] = angle if inside & (radius > least_radius * points.sizes[i]) else 0.0
    unplaced = 0
    for i in range(m):
        unplaced += min(points.costs[0, i], points.costs[1, i]) * (angles[i] == 0)
    return unplaced


@compiled()
def _by_buckets(angles: Floats, costs: Ints, buckets: Ints) -> tuple[int, int]:
    """Coarse bounds without sorting, which dismiss most pencils."""
    size = buckets.shape[1]
    for k in range(size):
        buckets[0, k] = buckets[1, k] = buckets[2, k] = 0
    for i in range(len(angles)):
        place, flipped = abs(angles[i]) * size, int(angles[i] < 0)
        k = int(place)
        either = min(costs[0, i], costs[1, i])
        if abs(place - k - 0.5) < 0.5 - _ANGLE_ERROR * size:
            buckets[0, k] += costs[flipped, i]
            buckets[1, k] += costs[1 - flipped, i]
            buckets[2, k] += either
    return _least_cut(buckets, size)


@compiled()
def _by_sorting(
    points: Points, angles: Floats, plane: Floats, modular: Ints, groups: Ints
) -> tuple[int, int]:
    """Bounds from groups of angles that floats cannot tell apart."""
    costs, k, last, tied, either = points.costs, -1, -1, True, 0
    for i in np.argsort(np.abs(angles)):
        if angles[i] == 0:
            continue
        if k < 0 or abs(angles[i]) - abs(angles[last]) > 2 * _ANGLE_ERROR:
            k, tied, either = k + 1, True, 0
            groups[0, k] = groups[1, k] = 0
        elif points.small:
            tied = tied and plane[0, i] * plane[1, last] == plane[0, last] * plane[1, i]
        else:
            tied = tied and _on_one_hyperplane(points.primes, points.residues, modular, i, last)
        flipped, last = int(angles[i] < 0), i
        groups[0, k] += costs[flipped, i]
        groups[1, k] += costs[1 - flipped, i]
        either += min(costs[0, i], costs[1, i])
        groups[2, k] = min(groups[0, k], groups[1, k]) if tied else either
    return _least_cut(groups, k + 1)


@compiled()
def _least_cut(groups: Ints, size: int) -> tuple[int, int]:
    """The line passes through one group, which then loses only `groups[2]`, or nothing."""
    forward = backward = 0
    for k in range(size):
        forward, backward = forward + groups[1, k], backward + groups[0, k]
    complete = overlap = min(forward, backward)
    for k in range(size):
        forward, backward = forward - groups[1, k], backward - groups[0, k]
        outside = min(forward, backward)
        complete, overlap = min(complete, outside + groups[2, k]), min(overlap, outside)
        forward, backward = forward + groups[0, k], backward + groups[1, k]
    return complete, overlap


def residues_of(integers: Integers, greatest: int) -> tuple[Ints, Ints]:
    """Enough primes for minors up to `greatest`, and the matrix modulo each."""
    primes = (number for number in count(2**_PRIME_BITS + 1, 2) if fmpz(number).is_prime())
    enough = list(islice(primes, greatest.bit_length() // _PRIME_BITS + 1))
    return np.array(enough), np.array([integers % prime for prime in enough], dtype=np.int64)


@compiled()
def _find_normals(primes: Ints, residues: Ints, chosen: Ints, normals: Ints) -> bool:
    """Whether the d − 2 chosen points are independent.

    Leaves two vectors orthogonal to them in `normals[k, :2]`, or zeros where the points are
    dependent modulo prime k, since every determinant that includes them then vanishes too.
    """
    d = residues.shape[2]
    independent = False
    for k in range(len(primes)):
        prime, basis, left = primes[k], normals[k], d
        for i in range(d):
            for j in range(d):
                basis[i, j] = i == j
        for point in chosen:
            pivot, lead = -1, 0
            for i in range(left):
                dot = _dot(basis[i], residues[k, point], prime)
                if dot and pivot < 0:
                    pivot, lead = i, dot
                elif dot:
                    for j in range(d):
                        basis[i, j] = (basis[i, j] * lead - basis[pivot, j] * dot) % prime
            if pivot < 0:
                break
            left -= 1
            for j in range(d):
                basis[pivot, j] = basis[left, j]
        independent = independent or left == 2
        if left != 2:
            for j in range(d):
                basis[0, j] = basis[1, j] = 0
    return independent


@compiled()
def _on_every_hyperplane(primes: Ints, residues: Ints, normals: Ints, point: int) -> bool:
    for k in range(len(primes)):
        for normal in range(2):
            if _dot(normals[k, normal], residues[k, point], primes[k]):
                return False
    return True


@compiled()
def _on_one_hyperplane(
    primes: Ints, residues: Ints, normals: Ints, first: int, second: int
) -> bool:
    for k in range(len(primes)):
        u1 = v1 = u2 = v2 = 0
        for j in range(residues.shape[2]):
            g, h = normals[k, 0, j], normals[k, 1, j]
            u1, v1 = u1 + g * residues[k, first, j], v1 + h * residues[k, first, j]
            u2, v2 = u2 + g * residues[k, second, j], v2 + h * residues[k, second, j]
        prime = primes[k]
        if ((u1 % prime) * (v2 % prime) - (u2 % prime) * (v1 % prime)) % prime:
            return False
    return True


@compiled()
def _dot(left: Ints, right: Ints, prime: int) -> int:
    total = 0
    for j in range(len(left)):
        total += left[j] * right[j]
    return total % prime
