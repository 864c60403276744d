"""Ranks and clipping: a rising map of each column, which is flat beyond its first and last knot."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.columns import Levels, constant_columns

_CLIPPED_SHARE = 0.05
_STEPS, _DIGITS = 1000, 12
_FROZEN_STEPS, _FROZEN_DIGITS = 20, 4
"""Ranks that a spec must list are coarser."""
_ROUNDING = 1e-9
"""Of a sum of weights, which must not decide a quantile."""


@dataclass(frozen=True)
class Transform:
    knots: tuple[Floats, ...]
    ranks: tuple[Floats, ...] | None = None
    """What each knot becomes. None leaves it as it is, and so only clips."""

    @classmethod
    def of(
        cls, name: Literal["rank", "clip"], rows: Floats, weights: Floats | None, to_freeze: bool
    ) -> "Transform":
        """It reads no label. A column with two values keeps them."""
        knots, ranks = [], []
        for column, is_constant in zip(rows.T, constant_columns(rows), strict=True):
            values, places = np.unique(column, return_inverse=True)
            totals = np.bincount(places, weights)
            if is_constant or len(values) == 2:
                own = images = values[: 1 if is_constant else 2]
            elif name == "clip":
                own = images = _limits(values, totals / totals.sum())
            else:
                own, images = _ranked(values, totals / totals.sum(), to_freeze)
            knots.append(own)
            ranks.append(images)
        return cls((*knots,), (*ranks,) if name == "rank" else None)

    @property
    def ends(self) -> Floats:
        """The least and the greatest that each column can become."""
        return np.array([each[[0, -1]] for each in self.ranks or self.knots]).T

    def apply(self, rows: Floats) -> Floats:
        if self.ranks is not None:
            rows = _interpolated(rows, self.knots, self.ranks)
        return np.clip(rows, *self.ends)

    def undo(self, points: Floats) -> Floats:
        """For points between the `ends`."""
        return points if self.ranks is None else _interpolated(points, self.ranks, self.knots)

    def of_levels(self, levels: Levels) -> Levels:
        rows = np.zeros((2, len(self.knots)))
        rows[:, levels.columns] = levels.low, levels.high
        low, high = self.apply(rows)[:, levels.columns]
        return replace(levels, low=low, high=high)

    def packed(self) -> dict[str, Floats]:
        """As arrays to store."""
        arrays = {"knots": np.hstack(self.knots), "ends": np.cumsum([*map(len, self.knots)])}
        return arrays | ({"ranks": np.hstack(self.ranks)} if self.ranks else {})

    @classmethod
    def unpacked(cls, arrays: dict[str, Floats]) -> "Transform":
        names = (name for name in ("knots", "ranks") if name in arrays)
        return cls(*((*np.split(arrays[name], arrays["ends"][:-1].astype(int)),) for name in names))


def transformed(rows: Floats, transform: Transform | None) -> Floats:
    return rows if transform is None else transform.apply(rows)


def _limits(values: Floats, shares: Floats) -> Floats:
    """A column that is nearly all one value keeps its neighbours, or nothing would be left."""
    low, from_top = (
        int(np.searchsorted(np.cumsum(each), _CLIPPED_SHARE + _ROUNDING))
        for each in (shares, shares[::-1])
    )
    high = len(values) - 1 - from_top
    if low == high:
        low, high = max(low - 1, 0), min(high + 1, len(values) - 1)
    return values[[low, high]]


def _ranked(values: Floats, shares: Floats, to_freeze: bool) -> tuple[Floats, Floats]:
    """A value's rank is the share of the rows below it, and half of those that tie with it."""
    steps, digits = (_FROZEN_STEPS, _FROZEN_DIGITS) if to_freeze else (_STEPS, _DIGITS)
    reached, kept = np.cumsum(shares), np.arange(len(values))
    if len(values) > steps + 1:
        quantiles = np.searchsorted(reached, np.arange(1, steps) / steps - _ROUNDING)
        # The rank jumps on both sides of a common value, so its neighbours are knots too.
        common = np.flatnonzero(shares > 1 / steps + _ROUNDING)
        wanted = [0, *quantiles, *common - 1, *common + 1, len(values) - 1]
        kept = np.unique(np.clip(wanted, 0, len(values) - 1))
    ranks, first = np.unique((reached - shares / 2)[kept].round(digits), return_index=True)
    return values[kept[first]], ranks


def _interpolated(rows: Floats, knots: tuple[Floats, ...], images: tuple[Floats, ...]) -> Floats:
    out = np.empty(rows.shape)
    for at, pair in enumerate(zip(knots, images, strict=True)):
        out[..., at] = np.interp(rows[..., at], *pair)
    return out
