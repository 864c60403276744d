"""The least and the most that each measure of a column's spread can be, after some bad rows."""

import numpy as np

from breakdown.arrays import Floats
from breakdown.proof.rigour import ROUNDING
from breakdown.proof.steps.columns import (
    Bounds,
    Columns,
    Threat,
    highest,
    lowest,
    places_in,
    taken,
    total,
)

Levels = tuple[float, float]


def least_deviation(columns: Columns, mass: Floats, threat: Threat) -> Floats:
    """The standard deviation of a table of this clean mass, of which the columns may be a part."""
    left = columns.mass - threat.removed_mass
    most = mass if threat.removed else mass + threat.added
    by_window = _tightest_window(columns, left)
    by_window /= most if threat.added else mass - threat.removed_mass
    # A window lets the removed mass come from the tails, although their rows may be light.
    offsets = columns.values - columns.mean_of(columns.values)
    shift = np.maximum(*(columns.most_removed(sign * offsets, threat) for sign in (-1, 1)))
    squares = total(columns.masses * offsets**2) * (1 - ROUNDING)
    squares -= columns.most_removed(offsets**2, threat) + shift**2 / left
    variance = np.maximum(np.maximum(by_window, squares / most), 0)
    return np.sqrt(np.where(left > ROUNDING * columns.mass, variance, 0))


def _tightest_window(columns: Columns, mass: Floats) -> Floats:
    """The least sum of squares about its own mean that a part of this mass can have.

    Such a part is a run of the sorted values. The sum is concave as the run slides, until one of
    its ends meets the next value.
    """
    edges, spare = columns.edges, columns.mass - mass
    middle = places_in(edges, columns.mass / 2) - 1
    offsets = columns.values - taken(columns.values, middle)
    starts = np.hstack(
        [edges[:, (edges <= spare).any(axis=0)], edges[:, (edges >= mass).any(axis=0)] - mass]
    ).clip(0, spare)
    ends = starts, starts + mass
    places = [np.minimum(places_in(edges, end, "right"), offsets.shape[1]) - 1 for end in ends]
    is_below = np.arange(offsets.shape[1]) < middle

    def running(values: Floats) -> list[Floats]:
        # These sums run outward, so that a far row's rounding stays out of the other windows.
        terms = columns.masses * values
        sums = -np.cumsum((terms * is_below)[:, ::-1], axis=1)[:, ::-1]
        sums[:, 1:] += np.cumsum(terms * ~is_below, axis=1)[:, :-1]
        return [
            taken(sums, at) + (end - taken(edges, at)) * taken(values, at)
            for end, at in zip(ends, places, strict=True)
        ]

    first, second = running(offsets), running(offsets**2)
    squares = second[1] - second[0] - (first[1] - first[0]) ** 2 / mass
    # A start within a value takes off part of that value's terms, and keeps their rounding.
    sizes = second[1] + np.abs(second[0]) + taken(columns.masses * offsets**2, places[0])
    return lowest(squares - ROUNDING * np.abs(sizes))


def most_deviation(columns: Columns, threat: Threat) -> Floats:
    mean = columns.mean_of(columns.values)
    reach = np.maximum(np.maximum(threat.top - mean, mean - threat.bottom), 0)
    return np.sqrt(columns.highest_mean((columns.values - mean) ** 2, reach**2, threat))


def quantile_gap(columns: Columns, levels: Levels, threat: Threat) -> Bounds:
    """The distance between two quantiles. One bad row moves their ranks apart by 1 at most."""
    rows, size = np.arange(max(threat.removed, threat.added) + 1), columns.size.max()
    removed, added = np.minimum(rows, threat.removed), np.minimum(rows, threat.added)
    low, high = (level * (size - removed + added - 1) for level in levels)

    first, last = np.floor(low).astype(int), np.ceil(high).astype(int)
    starts = np.arange((first - added).min(), (first + removed).max() + 1)
    ends = np.minimum(starts + (last - first + removed).max(), (last + removed).max())
    most = highest(columns.at_ranks(ends, threat) - columns.at_ranks(starts, threat))

    first, last = np.ceil(low).astype(int), np.floor(high).astype(int)
    starts = np.arange((first - added).min(), (first + removed).max() + 1)
    ends = np.maximum(starts + (last - first - added).min(), (last - added).min())
    # Where new rows fill a rank beyond the clean ones, the nearest clean value is a bound.
    starts, ends = starts.clip(0, size - 1), ends.clip(0, size - 1)
    least = lowest(columns.at_ranks(ends, threat) - columns.at_ranks(starts, threat))
    return np.maximum(least, 0), most


def least_interpolation(size: int, levels: Levels, threat: Threat) -> float:
    """Under drops, the least part of a gap between values that two unequal quantiles can span."""
    low, high = (level * (size - 1 - np.arange(threat.removed + 1)) for level in levels)
    parts = np.concatenate([1 - low % 1, high % 1, high - low])
    return float(parts[parts > 0].min())


def median_deviation(columns: Columns, medians: Bounds, swing: Floats, noise: Floats) -> Bounds:
    """The lower median of the distances from the median, among the rows that are not at it.

    It is at most d once twice the mass within d, less that at the median, reaches the whole mass.
    Bad rows move that balance by `swing` at most. Values within `noise` may count as equal.
    """
    values, edges, (low, high) = columns.values, columns.edges, medians
    slack = ROUNDING * columns.mass
    at_median = total(columns.masses * (values == low) * (low == high))
    least = _narrowest(columns, medians, (columns.mass - swing + at_median) / 2 - slack)

    def most(centres: Bounds, tied: Floats) -> Floats:
        return _widest(columns, centres, (columns.mass + swing + highest(tied)) / 2 + slack)

    tied = taken(edges, places_in(values, values + 2 * noise, "right"))
    tied -= taken(edges, places_in(values, values - 2 * noise))
    tied *= (values >= low - noise) & (values <= high + noise)
    # One value often holds much of a column, and it is left out only when it is the median.
    commonest = taken(values, np.argmax(tied, axis=1, keepdims=True))
    centres = np.clip(commonest - noise, low, high), np.clip(commonest + noise, low, high)
    return least, np.maximum(most(centres, tied), most(medians, tied * (values != commonest)))


def _narrowest(columns: Columns, centres: Bounds, mass: Floats) -> Floats:
    """The least d for which this mass lies within d of one of the centres."""
    ends = places_in(columns.edges, columns.edges[:, :-1] + mass) - 1
    left, right = columns.values, taken(columns.values, ends)
    middle = np.clip(left / 2 + right / 2, *centres)
    least = lowest(np.maximum(middle - left, right - middle), ends < left.shape[1])
    return np.where(mass > 0, least, 0)


def _widest(columns: Columns, centres: Bounds, mass: Floats) -> Floats:
    """The most that the least such d can be, over the centres."""
    padded = np.pad(columns.values, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
    left, right = padded[:, :-1], taken(padded, places_in(columns.edges, columns.edges + mass))
    middle = np.clip(left / 2 + right / 2, *centres)
    most = highest(np.minimum(middle - left, right - middle))
    return np.where((mass <= columns.mass) & np.isfinite(centres[1] - centres[0]), most, np.inf)
