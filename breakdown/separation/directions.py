"""Upper bounds from directions: the best cut along each, and the exact hyperplane behind it."""

from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.separation.design import Design
from breakdown.separation.exact import Integers, row_space
from breakdown.separation.frame import Frame

_TIE = 1e-11
_CELLS_AT_ONCE = 500_000


@dataclass(frozen=True)
class Removal:
    """An exact direction, and the rows that it needs removed."""

    direction: Integers
    removed: Bools
    count: int

    @classmethod
    def along(cls, design: Design, direction: Integers, strict: bool) -> "Removal":
        removed = design.removed_by(direction, strict)
        return cls(direction, removed, int(design.weights[removed].sum()))


@dataclass(frozen=True)
class Sample:
    """Rows to search on, in the coordinates of the design's frame, whose first is the intercept."""

    rows: Floats
    signs: Floats
    weights: Ints

    @classmethod
    def of(cls, design: Design, positions: Ints | slice = slice(None)) -> "Sample":
        rows = design.frame.rows[positions]
        return cls(rows, design.signs[positions], design.weights[positions])

    def cuts(self, directions: Floats, strict: bool) -> tuple[Ints, Floats]:
        """Give each direction its best intercept and orientation. The counts are estimates."""
        step = max(1, _CELLS_AT_ONCE // len(self.rows))
        starts = range(0, len(directions), step)
        parts = [self._cuts(directions[start : start + step], strict) for start in starts]
        return np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts])

    def best(self, directions: Floats, strict: bool) -> Floats:
        counts, cut = self.cuts(directions, strict)
        return cut[np.argmin(counts)]

    def _cuts(self, directions: Floats, strict: bool) -> tuple[Ints, Floats]:
        slopes = directions[:, 1:]
        scores = (slopes @ self.rows[:, 1:].T) * self.signs
        order = np.argsort(scores, axis=1)
        scores = np.take_along_axis(scores, order, axis=1)
        reach = np.abs(scores).max(axis=1, keepdims=True) + 1e-100
        scores = np.hstack([-3 * reach, scores, 3 * reach])
        is_gap = np.diff(scores, axis=1) > _TIE * reach
        below = np.zeros((2, *is_gap.shape), dtype=np.int64)
        for side, sign in enumerate((1, -1)):
            np.cumsum((self.weights * (self.signs == sign))[order], axis=1, out=below[side, :, 1:])
        above = below[::-1, :, -1:] - below[::-1]
        if strict:
            levels, allowed = (scores[:, :-1] + scores[:, 1:]) / 2, is_gap
        else:
            # The cut runs through the tied rows before a gap, and they cost nothing.
            below = np.maximum.accumulate(below * is_gap, axis=2)[:, :, :-1]
            above, levels, allowed = above[:, :, 1:], scores[:, 1:-1], is_gap[:, 1:]
            allowed = allowed & is_gap[:, 1:-1].any(axis=1, keepdims=True)
        losses = np.where(allowed, below + above, self.weights.sum())
        each = np.arange(len(directions))
        places = losses.argmin(axis=2)
        counts = np.take_along_axis(losses, places[:, :, None], axis=2)[:, :, 0]
        reverse = counts.argmin(axis=0)
        intercepts = -levels[each, places[reverse, each]] / (self.rows[0, 0] * self.signs[0])
        cut = np.column_stack([intercepts, slopes]) * (1 - 2 * reverse)[:, None]
        return counts[reverse, each], cut


def strict_removal(design: Design, coordinates: Floats) -> Removal:
    return Removal.along(design, design.frame.direction(coordinates), strict=True)


def tied_removal(design: Design, coordinates: Floats) -> Removal | None:
    """Make exact the ties that the direction has in floats, if some hyperplane holds them all."""
    scores = design.frame.rows @ coordinates
    tied = np.abs(scores) <= 10 * _TIE * np.abs(scores).max()
    basis = row_space(design.rows[tied])[1]
    if not basis.shape[1]:
        return None
    frame = Frame(design.rows, basis)
    direction = frame.direction(frame.rows.T @ scores)
    return Removal.along(design, direction, strict=False) if direction.any() else None
