"""Fits a frustum about the fit, by moving each part of its surface until that is just clear."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import minimize_scalar

from breakdown.arrays import Floats
from breakdown.budget import Budget
from breakdown.proof.geometry import Ellipsoid, Inequality
from breakdown.proof.hints import as_stored
from breakdown.proof.region.box import Box, Centre
from breakdown.proof.region.certificate import Frustum, Intervals, Tuning
from breakdown.proof.region.moments import MOST_DIMENSIONS
from breakdown.proof.region.polynomials import best_means
from breakdown.proof.region.region import enclosed
from breakdown.proof.region.surface import Face, Surface, faces_of, is_clear, require_the_fit
from breakdown.proof.rigour import InvalidProof
from breakdown.proof.worst_rows import Suspects

_ROUNDS = 8
_KURTOSIS = 4.0
"""A normal row's is 3, which the eigenvalue's bound overstates."""
_ROWS_PER_SQUARE = 25
"""With so many rows for each dimension squared, a sample's fourth moments are about the table's."""
_FEWEST_SAMPLED, _FEWEST_SAMPLED_BAD, _PRICED_ROWS = 10_000, 30, 300
_DEARER = 1.4
_SPARE = 0.025
"""The share by which the side steps past where it would be just clear."""
_FARTHEST_STEP = 1.6


def suits(centre: Centre) -> bool:
    """Quartics need many rows for each dimension, and cannot follow a slope that jumps."""
    size = int(centre.movable.sum()) - 1
    return (
        0 < size <= MOST_DIMENSIONS and len(centre.u) > 2 * size**2 and not centre.loss.has_corner
    )


def fitted(
    centre: Centre, m: int, tuning: Tuning, slabs: int, budget: Budget
) -> tuple[Intervals, Frustum] | None:
    """With the intervals that it implies. None if the frustum keeps growing."""
    best, outside, markup, excesses = None, 0.0, 1.0, [np.inf, np.inf]
    with suppress(InvalidProof, np.linalg.LinAlgError):
        frustum, n = _first_order(centre, m, slabs), len(centre.u)
        enough = max(_ROWS_PER_SQUARE * len(centre.theta) ** 2, _FEWEST_SAMPLED_BAD * n / max(m, 1))
        step = max(int(n / max(enough, _FEWEST_SAMPLED)), 1)
        for _ in range(_ROUNDS):
            if budget.expired():
                break
            box = _box_about(centre, m, frustum, tuning, outside)
            surface = _sampled(box, frustum, step)
            frustum = _priced(surface, markup)
            faces = faces_of(frustum)
            found = [*map(surface.inequalities, faces)]
            rooms, sides = np.array([*map(Face.room, faces, found)]), [one[0] for one in found[2:]]
            moved, excess = _side_moved(frustum, sides)
            settled = excess > -2 * _SPARE
            if rooms.max() < 0 and box.outside_bound() <= outside and (settled or step == 1):
                require_the_fit(centre, frustum)
                if step == 1 or is_clear(box, frustum):
                    best = box.intervals, frustum
                    if settled:
                        break
                step = 1
            outside, squares = (
                1.2 * box.outside_bound(),
                np.linalg.eigvalsh(sides[slabs // 2].matrix),
            )
            if squares[0] < 0.2 * abs(squares.mean()) and markup < _DEARER**2:
                # The bad rows gain about what the curvature lends, which only a higher price mends.
                markup *= _DEARER
            elif excess < max(0.7 * excesses[-2], 4 * _SPARE):
                excesses.append(excess)
                frustum = _ends_moved(moved, rooms[:2] / _energies(surface))
            else:
                break
    return best


def _first_order(centre: Centre, m: int, slabs: int) -> Frustum:
    """Its axis is where the bad rows' changes of slope are largest against the curvature."""
    effect, suspects, free = centre.effect, centre.question.suspects, centre.movable > 0
    changes = (effect.keeps - 1) * centre.sigma
    changes = changes - effect.flips * centre.other * centre.loss.slope(-centre.u)
    changes /= suspects.row_copies
    exposure = centre.gram(centre.own if effect.keeps else changes**2 * suspects.counts)
    block = np.ix_(free, free)
    basis = np.eye(len(free))[:, free] @ eigh(exposure[block], centre.smoothed_hessian[block])[1]
    axis, axes = basis[:, -1], basis[:, :-1]

    def first_order(gains: Floats, moves: Ellipsoid) -> float:
        point = effect.adds_point and moves.farthest_score(*centre.question.point_ball)
        return float(suspects.worst_sum(gains + point, m))

    gains = centre.margins_of(axis) * changes
    reach = np.array([first_order(side * gains, Ellipsoid(axis, axes, 0)) for side in (1, -1)])
    reach = np.maximum(reach, 0.7 * reach.max()) * [-1, 1]
    gains = np.linalg.norm(centre.margins_of(axes.T), axis=0) * np.abs(changes)
    radius = first_order(gains, Ellipsoid(0 * axis, axes, 1))
    cuts = np.arange(1, slabs) / slabs
    first = Frustum(np.outer(reach, axis), np.ones(2), radius * axes, cuts, np.zeros(3), _KURTOSIS)
    return _stored(first)


def _stored(frustum: Frustum) -> Frustum:
    *arrays, kurtosis = vars(frustum).values()
    middles, radii, axes, cuts, prices = map(as_stored, arrays)
    return Frustum(middles, radii, axes, cuts, prices, kurtosis)


def _box_about(centre: Centre, m: int, frustum: Frustum, tuning: Tuning, outside: float) -> Box:
    inner = replace(enclosed(centre, m, [frustum.ends]), outside=outside)
    return Box(centre, m, inner.scaled(1.001), tuning)


def _sampled(box: Box, frustum: Frustum, step: int) -> Surface:
    """Each row of the sample stands for `step` copies of itself."""
    suspects, sample = box.centre.question.suspects, slice(None, None, step)
    if step == 1:
        return Surface(box, frustum, sample, box.rows, suspects)
    rows = box.rows.at(sample)
    heavier = {name: step * getattr(rows, name) for name in ("sigma", "clean", "kept", "flipped")}
    suspects = Suspects(step * suspects.row_copies[sample], True, ~suspects.exposed[sample])
    return Surface(box, frustum, sample, rows._replace(**heavier), suspects)


def _slopes(surface: Surface, place: float) -> Floats:
    """Each clean row's g, on the axis."""
    loss, rows = surface.box.centre.loss, surface.rows
    return rows.clean / loss.scale * loss.slope(surface.margins(place)) - rows.sigma


def _energies(surface: Surface) -> Floats:
    """The clean gradient's product with the axis, outward, at the middle of each end."""
    frustum, penalty = surface.frustum, surface.box.centre.penalty
    of_rows = np.array([surface.along @ _slopes(surface, place) for place in (0, 1)])
    return (of_rows + frustum.middles @ (penalty * frustum.axis)) * [-1, 1]


def _priced(surface: Surface, markup: float) -> Frustum:
    """With the best prices, and with cuts that share out the rows' change of slope evenly."""
    frustum, places = surface.frustum, np.linspace(0, 1, 7)
    changes = np.abs(np.diff([_slopes(surface, at) for at in places], axis=0)) @ surface.lengths
    totals = np.cumsum(np.append(0, changes + 0.05 * changes.mean() + 1e-100))
    cuts = np.interp(np.linspace(0, totals[-1], len(frustum.cuts) + 2)[1:-1], totals, places)
    first, second, *slabs = faces_of(replace(frustum, cuts=cuts))
    prices = [_best_price(surface, face) for face in (first, second, slabs[len(slabs) // 2])]
    return _stored(replace(frustum, cuts=cuts, prices=markup * np.array(prices)))


def _best_price(surface: Surface, face: Face) -> float:
    """For the inequality's mean over the sphere, on a sample that favours rows that can gain."""
    copies = surface.suspects.row_copies
    reach = face.mu * surface.lengths
    sizes = np.maximum(reach - face.along * surface.along, 0.2 * reach) ** 2
    totals = np.cumsum(sizes * surface.suspects.counts)
    if not totals[-1] > 0:
        return 0.0
    picked = np.searchsorted(totals, (np.arange(_PRICED_ROWS) + 0.5) * totals[-1] / _PRICED_ROWS)
    weights = totals[-1] / _PRICED_ROWS / sizes[picked]
    clean, bad = (each / copies[picked, None] for each in surface.terms(face, picked))

    def cost(price: float) -> float:
        means = best_means(np.minimum(clean, bad + price), len(surface.across), face.kurtosis)
        return surface.box.m * price - weights @ means

    if not 0 < (most := (clean - bad).max()) < np.inf:
        return 0.0
    return float(minimize_scalar(cost, bounds=(0, most), options={"xatol": 0.005 * most}).x)


def _clear_ellipsoid(inequality: Inequality) -> tuple[Floats, Floats]:
    """The middle and the axes, in y, of one on which a slab would be about clear."""
    squares, axes = np.linalg.eigh(inequality.matrix)
    filled = (squares + np.outer([1, -1], inequality.vector @ axes)) / abs(inequality.constant)
    forth, back = np.clip(filled, _FARTHEST_STEP**-2, _FARTHEST_STEP**2) ** -0.5
    return axes @ (forth - back) / 2, axes * (forth + back) / 2


def _side_moved(frustum: Frustum, slabs: list[Inequality]) -> tuple[Frustum, float]:
    """To hold every slab's clear ellipsoid, with the logarithm of how much larger that is."""
    middles, each_axes = map(np.array, zip(*map(_clear_ellipsoid, slabs), strict=True))
    size, places = middles.shape[1], np.mean([[0, *frustum.cuts], [*frustum.cuts, 1]], axis=0)
    shares = np.column_stack([1 - places, places])
    radii = shares @ frustum.radii
    shifts = np.linalg.lstsq(shares, middles * radii[:, None])[0]
    growths = np.linalg.lstsq(shares, np.linalg.slogdet(each_axes)[1] / size)[0]
    shape = np.eye(size) / _FARTHEST_STEP**2
    for middle, axes, radius, share in zip(middles, each_axes, radii, shares, strict=True):
        missed = (middle - share @ shifts / radius) / np.sqrt(_SPARE)
        own = np.linalg.solve(shape, np.column_stack([axes, missed]) / np.exp(share @ growths))
        squares, turned = np.linalg.eigh(own @ own.T)
        shape = shape @ turned * np.sqrt(np.maximum(squares, 1))
    widening = np.linalg.slogdet(shape)[1] / size
    excess = float(growths.mean() + widening + _SPARE)
    # The bad rows gain more in a larger frustum, so the side steps past the ellipsoids.
    scale = np.exp(min(1.6 * excess, 0.5) - widening)
    moved = replace(
        frustum,
        middles=frustum.middles + 1.3 * shifts @ frustum.axes.T,
        radii=frustum.radii * np.exp(growths - growths.mean()),
        axes=frustum.axes @ shape * scale,
    )
    return moved, excess


def _ends_moved(frustum: Frustum, shortfalls: Floats) -> Frustum:
    """Each away from the fit, by the share that its energy falls short."""
    frame = np.column_stack([frustum.axis, frustum.axes])
    home = np.linalg.lstsq(frame, -frustum.middles[0])[0][0]
    stretches = np.clip(1.1 + np.maximum(0.6 * shortfalls, 1.3 * shortfalls), 0.7, 2)
    ends = [*map(frustum.disc, home + (np.array([0, 1]) - home) * stretches)]
    radii = np.maximum([end.radius for end in ends], frustum.radii / 2)
    middles, axes = np.array([end.middle for end in ends]), frustum.axes * radii.mean()
    return _stored(replace(frustum, middles=middles, radii=radii / radii.mean(), axes=axes))
