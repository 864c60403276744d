"""How far rows point the same way, which bounds the length of any weighted sum of a few of them.

For a set S of at most m rows and weights w ≥ 0, ‖Σ wᵢxᵢ‖² ≤ Σ wᵢ²ρᵢ(m), since 2wᵢwⱼ ≤ wᵢ² + wⱼ².
Here ρᵢ(m) is at least the sum of the m largest (xᵢ·xⱼ)₊, that of j = i among them.
The same bound shows that one contamination cannot overturn every prediction that it might.
"""

from collections import defaultdict
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from breakdown.arrays import Floats, Ints
from breakdown.model.sparse import squared_lengths, with_entries
from breakdown.proof.binary import signed_rows
from breakdown.proof.rigour import ROUNDING

_LEVELS = 24
_PRODUCTS_AT_ONCE = 2_000_000
_DENSE_SPEED = 1000
"""A product of two filled rows of this many columns costs as much as sorting its result."""


class Overlaps:
    """Products are taken over the rarest columns that `work` affords. The rest are bounded."""

    def __init__(self, rows: Any, work: float) -> None:
        rows, n = sparse.csr_array(rows), rows.shape[0]
        counts = np.bincount(rows.indices, minlength=rows.shape[1]).astype(float)
        order = np.argsort(counts, kind="stable")
        is_rare = np.zeros(len(counts), bool)
        is_rare[order[np.cumsum(counts[order] ** 2) <= work]] = True
        filled = 2 * rows.nnz >= n * len(counts)
        if filled and n**2 * max(1, len(counts) / _DENSE_SPEED) <= work:
            is_rare[:] = True
        self._lengths = np.sqrt(squared_lengths(rows))
        self._longest = np.cumsum(np.sort(self._lengths)[::-1])
        self._levels, self._excesses = _excesses(rows[:, is_rare], filled)
        self._common = abs(rows[:, ~is_rare])
        columns = self._common.tocsc()
        self._starts = columns.indptr.astype(np.int64)
        entries = (np.sort(columns.data[start:end])[::-1] for start, end in pairwise(self._starts))
        self._tops = np.concatenate([[], *map(np.cumsum, entries)])

    def of(self, m: int) -> Floats:
        """ρᵢ(m) of each row."""
        m = min(m, len(self._lengths))
        if not m:
            return np.zeros(len(self._lengths))
        # The m largest of any numbers add up to at most mτ + Σ(number − τ)₊.
        rare = (m * self._levels + self._excesses).min(axis=1)
        tops = self._tops[np.minimum(self._starts[:-1] + m, self._starts[1:]) - 1]
        by_lengths = self._lengths * self._longest[m - 1]
        found = np.minimum(rare + self._common @ tops, by_lengths)
        return found + ROUNDING * by_lengths


def _excesses(rows: Any, filled: bool) -> tuple[Floats, Floats]:
    """For each row some levels τ, the last of them 0, and Σⱼ(xᵢ·xⱼ − τ)₊ at each."""
    n, columns = rows.shape[0], rows.T.toarray() if filled else rows.T.tocsr()
    lengths = np.sqrt(squared_lengths(rows))
    tops = lengths * lengths.max(initial=0) + 1e-300
    # Squares, so that the levels lie closest where the products do.
    shares = np.linspace(1, 0, _LEVELS + 1)[1:] ** 2
    levels, excesses = np.outer(tops, shares), np.zeros((n, _LEVELS))
    counts = np.bincount(rows.indices, minlength=rows.shape[1])
    products = np.cumsum(np.minimum(with_entries(rows, np.ones(rows.nnz)) @ counts, n) + _LEVELS)
    cuts = np.flatnonzero(np.diff(products // _PRODUCTS_AT_ONCE)) + 1
    for start, end in pairwise([0, *cuts.tolist(), n]):
        if filled and rows.nnz:
            gram = rows[start:end].toarray() @ columns
            sizes, values = (gram > 0).sum(axis=1), gram[gram > 0]
        else:
            gram = rows[start:end] @ sparse.csr_array(columns)
            sizes, values = np.diff(gram.indptr), np.maximum(gram.data, 0)
        owners = np.repeat(np.arange(end - start), sizes)
        steps = (np.sqrt(values / tops[start:end][owners]) * _LEVELS).astype(np.int64)
        places = owners * _LEVELS + np.maximum(_LEVELS - 1 - steps, 0)
        number, total = (
            np.bincount(places, each, (end - start) * _LEVELS).reshape(-1, _LEVELS).cumsum(axis=1)
            for each in (None, values)
        )
        excesses[start:end] = total - number * levels[start:end]
    return levels, excesses


def most_bought(weights: Floats, costs: Floats, funds: float) -> float:
    """At least the weight of any rows whose costs add up to at most `funds`."""
    order = np.argsort(costs / np.maximum(weights, 1e-300), kind="stable")
    spent = np.cumsum(costs[order]) * (1 - ROUNDING)
    whole = int(np.searchsorted(spent, funds, "right"))
    bought = float(weights[order[:whole]].sum())
    if whole == len(order) or weights.min() == weights.max():
        return bought
    left = funds - (spent[whole - 1] if whole else 0.0)
    return bought + float(weights[order[whole]] * min(1.0, left / costs[order[whole]] + ROUNDING))


def lost_within_ball(
    rows: Any, slacks: Floats, weights: Floats, radius: float, work: float
) -> float:
    """The weight of the rows with row·d ≤ −slack, for one d no longer than `radius`.

    Any j of them have Σ slack²/ρ(j) ≤ radius², which limits their count, and then their weight.
    """
    sure, counted = float(weights[slacks <= 0].sum()), slacks > 0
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
    by_count = float(np.sort(weights[counted])[::-1][:most].sum())
    return sure + min(by_count, most_bought(weights[counted], costs(most), radius**2))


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
