"""Joint bounds: one contamination cannot afford to overturn every prediction that it might."""

from collections import defaultdict
from itertools import pairwise
from typing import Any

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.proof.rigour import ROUNDING
from breakdown.proof.sparse.overlaps import Overlaps
from breakdown.proof.sparse.question import signed_rows


def most_bought(stakes: Floats, costs: Floats, funds: float) -> float:
    """At least the stake of any rows whose costs add up to at most `funds`."""
    order = np.argsort(costs / np.maximum(stakes, 1e-300), kind="stable")
    spent = np.cumsum(costs[order]) * (1 - ROUNDING)
    whole = int(np.searchsorted(spent, funds, "right"))
    bought = float(stakes[order[:whole]].sum())
    if whole == len(order) or stakes.min() == stakes.max():
        return bought
    left = funds - (spent[whole - 1] if whole else 0.0)
    return bought + float(stakes[order[whole]] * min(1.0, left / costs[order[whole]] + ROUNDING))


def lost_within_ball(
    rows: Any, slacks: Floats, stakes: Floats, radius: float, work: float
) -> float:
    """The stake of the rows with row·d ≤ −slack, for one d no longer than `radius`.

    Any j of them have Σ slack²/ρ(j) ≤ radius², which limits their count, and then their stake.
    """
    sure, counted = float(stakes[slacks <= 0].sum()), slacks > 0
    if not counted.any():
        return sure
    overlaps, squares = Overlaps(rows[counted], work), slacks[counted] ** 2

    def costs(count: int) -> Floats:
        return squares / (overlaps.of(count) + 1e-150)

    possible, impossible = 0, len(squares) + 1
    while impossible - possible > max(1, possible // 100):
        count = (possible + impossible) // 2
        if np.partition(costs(count), count - 1)[:count].sum() * (1 - ROUNDING) > radius**2:
            impossible = count
        else:
            possible = count
    most = impossible - 1
    by_count = float(np.sort(stakes[counted])[::-1][:most].sum())
    return sure + min(by_count, most_bought(stakes[counted], costs(most), radius**2))


def keys_of(rows: Any) -> list[bytes]:
    """Rows with equal keys are equal."""
    ends, indices = rows.indptr.tolist(), rows.indices.astype(np.int64)
    return [
        indices[start:end].tobytes() + rows.data[start:end].tobytes()
        for start, end in pairwise(ends)
    ]


def training_rows_of(probes: Any, features: Any) -> Ints:
    """For each probe that is ±(1, xᵢ), that row i, and no row twice. −1 for any other."""
    intercepts = probes[:, [0]].toarray()[:, 0]
    rows = signed_rows(probes[:, 1:], intercepts)
    # Equal sums only pair the rows. The comparison below decides.
    blend = np.random.default_rng(0).random(features.shape[1])
    unused = defaultdict(list)
    for row, total in enumerate((features @ blend).tolist()):
        unused[total].append(row)
    found = np.array([(unused[total] or [-1]).pop() for total in (rows @ blend).tolist()], int)
    paired = np.flatnonzero(found >= 0)
    differs = np.diff((rows[paired] != features[found[paired]]).indptr) > 0
    found[paired[differs]] = -1
    return np.where(np.abs(intercepts) == 1, found, -1)
