"""The least and the most that each measure of a column's spread can be, after some bad rows."""

import math

import numpy as np

from breakdown.arrays import Floats
from breakdown.proof.rigour import ROUNDING
from breakdown.proof.steps.column import Bounds, Column, Threat


def least_deviation(column: Column, mass: float, threat: Threat) -> float:
    """The standard deviation of a table of this clean mass, of which the column may be a part."""
    left = column.mass - threat.removed_mass
    if not left > ROUNDING * column.mass:
        return 0.0
    most = mass if threat.removed else mass + threat.added
    variance = _tightest_window(column, left) / (
        most if threat.added else mass - threat.removed_mass
    )
    # A window lets the removed mass come from the tails, although their rows may be light.
    offsets = column.values - column.mean_of(column.values)
    pull = max(column.most_removed(sign * offsets, threat) for sign in (-1, 1))
    squares = float(column.masses @ offsets**2) * (1 - ROUNDING)
    squares -= column.most_removed(offsets**2, threat) + pull**2 / left
    return math.sqrt(max(variance, squares / most, 0))


def _tightest_window(column: Column, mass: float) -> float:
    """The least sum of squares about its own mean that a part of this mass can have.

    Such a part is a run of the sorted values. The sum is concave as the run slides, until one of
    its ends meets the next value.
    """
    edges, spare = column.edges, column.mass - mass
    middle = int(np.searchsorted(edges, column.mass / 2)) - 1
    offsets = column.values - column.values[middle]
    starts = np.append(edges[edges <= spare], edges[edges >= mass] - mass)

    def running(terms: Floats) -> Floats:
        # These sums run outward, so that a far row's rounding stays out of the other windows.
        before, after = -np.cumsum(terms[:middle][::-1])[::-1], np.cumsum(terms[middle:])
        sums = np.concatenate([before, [0], after])
        return np.interp([starts, starts + mass], edges, sums)

    first, second = running(column.masses * offsets), running(column.masses * offsets**2)
    squares = second[1] - second[0] - (first[1] - first[0]) ** 2 / mass
    return float((squares - ROUNDING * np.abs(second).sum(axis=0)).min())


def most_deviation(column: Column, threat: Threat) -> float:
    mean = column.mean_of(column.values)
    reach = max(threat.top - mean, mean - threat.bottom, 0)
    return math.sqrt(column.highest_mean((column.values - mean) ** 2, reach * reach, threat))


def quantile_gap(column: Column, levels: Bounds, threat: Threat) -> Bounds:
    """The distance between two quantiles. One bad row moves their ranks apart by 1 at most."""
    rows = np.arange(max(threat.removed, threat.added) + 1)
    removed, added = np.minimum(rows, threat.removed), np.minimum(rows, threat.added)
    low, high = (level * (column.size - removed + added - 1) for level in levels)

    first, last = np.floor(low).astype(int), np.ceil(high).astype(int)
    starts = np.arange((first - added).min(), (first + removed).max() + 1)
    ends = np.minimum(starts + (last - first + removed).max(), (last + removed).max())
    most = np.max(column.at_ranks(ends, threat) - column.at_ranks(starts, threat))

    first, last = np.ceil(low).astype(int), np.floor(high).astype(int)
    starts = np.arange((first - added).min(), (first + removed).max() + 1)
    ends = np.maximum(starts + (last - first - added).min(), (last - added).min())
    if np.any(ends <= starts):
        return 0.0, float(most)
    # Where new rows fill a rank below the clean ones, the nearest clean value is a bound.
    starts, ends = np.maximum(starts, 0), np.minimum(ends, column.size - 1)
    least = np.min(column.at_ranks(ends, threat) - column.at_ranks(starts, threat))
    return max(float(least), 0), float(most)


def least_interpolation(size: int, levels: Bounds, threat: Threat) -> float:
    """Under drops, the least part of a gap between values that two unequal quantiles can span."""
    low, high = (level * (size - 1 - np.arange(threat.removed + 1)) for level in levels)
    parts = np.concatenate([1 - low % 1, high % 1, high - low])
    return float(parts[parts > 0].min())


def median_deviation(column: Column, medians: Bounds, swing: float, noise: float) -> Bounds:
    """The lower median of the distances from the median, among the rows that are not at it.

    It is at most d once twice the mass within d, less that at the median, reaches the whole mass.
    Bad rows move that balance by `swing` at most. Values within `noise` may count as equal.
    """
    values, edges, (low, high) = column.values, column.edges, medians
    slack = ROUNDING * column.mass
    at_median = float(column.masses[values == low].sum()) if low == high else 0.0
    least = _narrowest(column, medians, (column.mass - swing + at_median) / 2 - slack)

    def most(centres: Bounds, tied: float) -> float:
        return _widest(column, centres, (column.mass + swing + tied) / 2 + slack)

    near = values[(values >= low - noise) & (values <= high + noise)]
    tied = edges[np.searchsorted(values, near + 2 * noise, "right")]
    tied = tied - edges[np.searchsorted(values, near - 2 * noise)]
    if not len(near):
        return least, most(medians, 0)
    # One value often holds much of a column, and it is left out only when it is the median.
    commonest = float(near[np.argmax(tied)])
    at_commonest = most((commonest - noise, commonest + noise), tied.max())
    return least, max(at_commonest, most(medians, tied[near != commonest].max(initial=0)))


def _narrowest(column: Column, centres: Bounds, mass: float) -> float:
    """The least d for which this mass lies within d of one of the centres."""
    if mass <= 0:
        return 0.0
    ends = np.searchsorted(column.edges, column.edges[:-1] + mass) - 1
    fits = ends < len(column.values)
    left, right = column.values[fits], column.values[ends[fits]]
    middle = np.clip(left / 2 + right / 2, *centres)
    return float(np.maximum(middle - left, right - middle).min())


def _widest(column: Column, centres: Bounds, mass: float) -> float:
    """The most that the least such d can be, over the centres."""
    if mass > column.mass or not math.isfinite(centres[1] - centres[0]):
        return math.inf
    padded = np.concatenate([[-np.inf], column.values, [np.inf]])
    left, right = padded[:-1], padded[np.searchsorted(column.edges, column.edges + mass)]
    middle = np.clip(left / 2 + right / 2, *centres)
    return float(np.minimum(middle - left, right - middle).max())
