"""The m rows that gain most by going bad.

A value is that of one copy of its row. `copies` says how many of each row can go bad: None is one
of each, and 0 is a row that cannot.
"""

import math

import numpy as np

from breakdown.arrays import Floats, Ints


def largest_sum(values: Floats, count: int, copies: Ints | None = None) -> Floats:
    """The most that up to `count` copies add up to, along the last axis."""
    gains = np.maximum(values, 0)
    if copies is None:
        first = max(gains.shape[-1] - count, 0)
        return (np.partition(gains, first - 1)[..., first:] if first else gains).sum(axis=-1)
    order = np.argsort(-gains, axis=-1)
    taken = _first(np.take_along_axis(np.broadcast_to(copies, gains.shape), order, -1), count)
    return (np.where(taken > 0, np.take_along_axis(gains, order, -1), 0) * taken).sum(axis=-1)


def largest(values: Floats, count: int, copies: Ints) -> tuple[Ints, Ints]:
    """The places of the `count` best copies, the best first, and how many each place gives."""
    places = np.flatnonzero(copies)
    if 0 < count < len(places):
        places = places[np.argpartition(-values[places], count - 1)[:count]]
    places = places[np.argsort(-values[places], kind="stable")]
    taken = _first(copies[places], count)
    return places[taken > 0], taken[taken > 0]


def _first(copies: Ints, count: int) -> Ints:
    """How many of each are among the first `count`, along the last axis."""
    return np.clip(count - (np.cumsum(copies, axis=-1) - copies), 0, copies)


def most_below(values: Floats, copies: Ints, total: float) -> int:
    """How many copies, taken in this order, add up to less than `total`. No value is negative."""
    sums = np.cumsum(values * copies)
    whole = int(np.searchsorted(sums, total))
    count = int(copies[:whole].sum())
    if whole == len(sums) or not (rest := total - (sums[whole - 1] if whole else 0)) > 0:
        return count
    return count + int(np.clip(math.ceil(rest / values[whole]) - 1, 0, copies[whole] - 1))
