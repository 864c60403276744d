"""A table of parabolas a + b·u − γ·u², each below its member of a claim's family on a grid's span.

Any blend of one member's parabolas lies below it too. So which one a row takes affects only how
good the bound is: the table holds the best for a margin with a given mean and spread.
"""

import numpy as np

from breakdown.arrays import Floats
from breakdown.compiling import compiled
from breakdown.proof.rigour import InvalidProof

MEAN_STEPS, MEAN_SCALE = 200, 6.0
SPREAD_STEPS, SPREAD_SCALE = 40, 3.0
_GROWTH = 1.5
_LARGEST_GAMMA = 8.0


def parabola_table(points: Floats, least: Floats, stiffness: float) -> Floats:
    """members × means × spreads × (a, b, γ). `least` bounds each member between the points.

    With a finite `stiffness` κ, they lie below min over r of h(u + r) + κ·r² instead.
    """
    if len(points) < 2 or not np.isfinite(least[:, 1:-1]).all():
        raise InvalidProof("A row's term is not a number.")
    flattest = max(0.01 / points[-1] ** 2, 1e-9)
    count = int(np.log(_LARGEST_GAMMA / flattest) / np.log(_GROWTH))
    gammas = np.append(0, flattest * _GROWTH ** np.arange(count + 1))
    gammas = gammas * min(1, 0.5 * stiffness / gammas[-1])
    means = _unsqueezed(np.arange(1 - MEAN_STEPS, MEAN_STEPS) / MEAN_STEPS, MEAN_SCALE)
    spreads = _unsqueezed(np.arange(SPREAD_STEPS) / SPREAD_STEPS, SPREAD_SCALE)
    table = np.empty((len(least), len(means), len(spreads), 3))
    lines, give = np.empty((2, len(means), len(gammas))), 1 / (1 - gammas / stiffness)
    for member, cells in enumerate(np.ascontiguousarray(least)):
        _fill_tangents(points, cells, gammas, means, lines)
        offsets, slopes = lines[0] - lines[1] ** 2 * give / (4 * stiffness), lines[1] * give
        options = np.stack(np.broadcast_arrays(offsets, slopes, gammas * give), axis=-1)
        heights = offsets + slopes * means[:, None] - gammas * give * means[:, None] ** 2
        gains = np.minimum.accumulate(np.diff(heights) / np.diff(gammas * give), axis=1)
        _fill_blends(options, gains, spreads**2 + 1e-3, table[member])
    return table


@compiled(error_model="numpy")
def _fill_tangents(
    points: Floats, cells: Floats, gammas: Floats, means: Floats, lines: Floats
) -> None:
    """Lines below h(u) + γ·u²: at each mean, the offset and slope of a lower convex hull."""
    size = len(points)
    heights, slopes, corners = np.empty(size), np.empty(size), np.empty(size, np.int64)
    for at in range(len(gammas)):
        gamma, last, before = gammas[at], -1, np.inf
        for j in range(size):
            after = np.inf
            if j + 1 < size:
                # Between two points, γ·u² sags below its chord by at most this.
                after = cells[j + 1] - gamma * (points[j + 1] - points[j]) ** 2 / 4
            heights[j], before = min(before, after) + gamma * points[j] ** 2 * (1 - 1e-12), after
            slope = -np.inf
            while last >= 0:
                slope = (heights[j] - heights[corners[last]]) / (points[j] - points[corners[last]])
                if last == 0 or slope > slopes[last]:
                    break
                last -= 1
            last += 1
            corners[last], slopes[last] = j, slope
        piece = 1
        for i in range(len(means)):
            while piece < last and points[corners[piece]] < means[i]:
                piece += 1
            left, right = corners[piece - 1], corners[piece]
            nearer = left if abs(points[left]) < abs(points[right]) else right
            lines[0, i, at] = heights[nearer] - slopes[piece] * points[nearer]
            lines[1, i, at] = slopes[piece]


@compiled(error_model="numpy")
def _fill_blends(options: Floats, gains: Floats, variances: Floats, blends: Floats) -> None:
    """A larger γ pays while it lifts the parabola at the mean by more than the variance."""
    for i in range(len(gains)):
        paying = gains.shape[1]
        for j in range(len(variances)):
            while paying > 0 and not gains[i, paying - 1] >= variances[j]:
                paying -= 1
            place = max(paying - 0.5, 0.5)
            if 0 < paying < gains.shape[1]:
                high, low = gains[i, paying - 1], gains[i, paying]
                part = (high - variances[j]) / (high - low)
                place += part if 0 <= part <= 1 else 0.0
            below, share = int(place), place - int(place)
            for k in range(3):
                first, second = options[i, below, k], options[i, below + 1, k]
                blends[i, j, k] = (1 - share) * first + share * second


def _unsqueezed(places: Floats, scale: float) -> Floats:
    return scale * places / (1 - np.abs(places))


def look_up(table: Floats, members: Floats, means: Floats, spreads: Floats) -> Floats:
    """rows × (a, b, γ), blended from the neighbouring entries."""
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
