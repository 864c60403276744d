"""One pencil of hyperplanes, in integers."""

import math

import numpy as np

from breakdown.arrays import Ints
from breakdown.separation.exact import Integers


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
