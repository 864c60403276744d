"""A table of parabolas c + a·u − γ·u², each below its member of a claim's family on a grid's span.

Any blend of one member's parabolas lies below it too. So which one a row takes affects only how
good the bound is: the table holds the best for a margin with a given mean and spread.
"""

import numpy as np
from scipy.optimize import isotonic_regression

from breakdown.arrays import Floats

MEAN_STEPS, MEAN_SCALE = 200, 6.0
SPREAD_STEPS, SPREAD_SCALE = 40, 3.0
_GROWTH = 1.5
_MOST_BENT = 8.0


def parabola_table(points: Floats, least: Floats, stiffness: float) -> Floats:
    """members × means × spreads × (c, a, γ). `least` bounds each member between the points.

    With a finite `stiffness` ρ, they lie below min over r of h(u + r) + ρ·r² instead.
    """
    flattest = max(0.01 / points[-1] ** 2, 1e-9)
    count = int(np.log(_MOST_BENT / flattest) / np.log(_GROWTH))
    bends = np.append(0, flattest * _GROWTH ** np.arange(count + 1))
    bends = bends * min(1, 0.5 * stiffness / bends[-1])
    means = _unsqueezed(np.arange(1 - MEAN_STEPS, MEAN_STEPS) / MEAN_STEPS, MEAN_SCALE)
    spreads = _unsqueezed(np.arange(SPREAD_STEPS) / SPREAD_STEPS, SPREAD_SCALE)
    table = np.empty((len(least), len(means), len(spreads), 3))
    for member, cells in enumerate(least):
        offsets, slopes = np.array([_tangents(points, cells, bend, means) for bend in bends]).T
        give = 1 / (1 - bends / stiffness)
        offsets = offsets - slopes**2 * give / (4 * stiffness)
        options = np.stack(np.broadcast_arrays(offsets, slopes * give, bends * give), axis=-1)
        table[member] = _best_blends(options, means, spreads)
    return table


def _tangents(points: Floats, cells: Floats, bend: float, means: Floats) -> Floats:
    """Lines below h(u) + bend·u²: at each mean, the offset and slope of a lower convex hull."""
    widths = np.diff(points)
    # Between two points, bend·u² sags below its chord by at most this.
    inner = cells[1:-1] - bend * widths**2 / 4
    heights = np.minimum(np.append(inner, np.inf), np.append(np.inf, inner))
    heights += bend * points**2 * (1 - 1e-12)
    # The hull's slopes are the isotonic regression of the chords' slopes.
    corners = isotonic_regression(np.diff(heights) / widths, weights=widths).blocks
    piece = np.clip(np.searchsorted(points[corners], means) - 1, 0, len(corners) - 2)
    left, right = corners[piece], corners[piece + 1]
    slopes = (heights[right] - heights[left]) / (points[right] - points[left])
    nearer = np.where(np.abs(points[left]) < np.abs(points[right]), left, right)
    return np.column_stack([heights[nearer] - slopes * points[nearer], slopes])


def _best_blends(options: Floats, means: Floats, spreads: Floats) -> Floats:
    """More bend pays while it lifts the parabola at the mean by more than the variance."""
    offsets, slopes, bends = np.moveaxis(options, -1, 0)
    heights = offsets + slopes * means[:, None] - bends * means[:, None] ** 2
    gains = np.minimum.accumulate(np.diff(heights) / np.diff(bends), axis=1)
    levels = np.arange(gains.shape[1]) + 0.5
    places = np.array([np.interp(-(spreads**2) - 1e-3, -gain, levels) for gain in gains])
    rows, below, share = np.arange(len(means))[:, None], places.astype(int), (places % 1)[..., None]
    return (1 - share) * options[rows, below] + share * options[rows, below + 1]


def _unsqueezed(places: Floats, scale: float) -> Floats:
    return scale * places / (1 - np.abs(places))


def look_up(table: Floats, members: Floats, means: Floats, spreads: Floats) -> Floats:
    """rows × (c, a, γ), blended from the neighbouring entries."""
    places = (
        members,
        np.nan_to_num(MEAN_STEPS * (1 + means / (np.abs(means) + MEAN_SCALE)) - 1),
        np.nan_to_num(SPREAD_STEPS * spreads / (spreads + SPREAD_SCALE)),
    )
    entries, shares = np.zeros((1, len(means)), int), np.ones((1, len(means)))
    for place, size in zip(places, table.shape, strict=False):
        if size > 1:
            place = np.clip(place, 0, size - 1)
            below = np.minimum(place.astype(int), size - 2)
            entries = np.vstack([entries * size + below, entries * size + below + 1])
            shares = np.vstack([shares * (1 + below - place), shares * (place - below)])
    return np.einsum("ki,kij->ij", shares, table.reshape(-1, 3).take(entries, axis=0))
