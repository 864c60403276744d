"""Finds a row in the form of the user's X for a point that an attack chose among the features."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.sparse import issparse

from breakdown.arrays import Floats, Ints
from breakdown.estimators.inputs import dense, is_pandas
from breakdown.estimators.raw_rows import cells_of, is_table, shaped_like, taken, typed_like

_SAMPLE, _MOST_LEVELS = 2000, 100
_NEWTON_STEPS, _SAME_POINT = 3, 1e-9
_SHARES = (1, 0.99, 0.95, 0.9, 0.8, 0.6, 0.4, 0.2, 0.1, 0.01, 0)
"""Of the way from a typical row, for a point that would lie outside the radius."""

Option = tuple[Callable[[], Any], Floats]
"""What makes a row, and that row's scaled features."""


class Preimages:
    """It only calls the steps, so it needs no inverse and knows none of them.

    A column that moves the features smoothly takes any number, and any other takes a value that it
    has. Texts and sparse rows are not edited: the nearest training row stands in.
    """

    _most_columns = 500

    def __init__(
        self, given: Any, features: Any, mean: Floats, seen: Callable[[Any], Any], scale: Floats
    ) -> None:
        self._given, self._features, self._seen, self._scale = given, features, seen, scale
        self._mean, self._nearest_place = mean / scale, self._finder(features)

    def nearest(
        self, point: Floats, radius: float | None, in_range: bool
    ) -> tuple[Any, Floats] | None:
        """One row within the radius and, if so asked, each column's range; and its features."""
        target, inside = point / self._scale, []
        for row, image in self._options(point, in_range):
            if self._is_inside(image, radius):
                inside.append((float(np.linalg.norm(image - target)), row, image))
                if inside[-1][0] <= _SAME_POINT:
                    break
        if not inside:
            return None
        _, row, image = min(inside, key=lambda option: option[0])
        return row(), image * self._scale

    def _is_inside(self, image: Floats, radius: float | None) -> bool:
        return radius is None or bool(np.linalg.norm(image - self._mean) <= radius * (1 + 1e-9))

    def _options(self, point: Floats, in_range: bool) -> Iterator[Option]:
        """The cheapest first."""
        yield self._training_row(point)
        yield from self._edited(point / self._scale, in_range)

    def _finder(self, features: Any) -> Callable[[Floats], Ints]:
        """It gives the place of the row that is nearest to a point."""
        weights = self._scale**-2.0
        squares = (features.multiply(features) if issparse(features) else features**2) @ weights
        return lambda point: np.argmin(squares - 2 * (features @ (point * weights)), keepdims=True)

    def _training_row(self, point: Floats) -> Option:
        place = self._nearest_place(point)
        image = np.ravel(dense(self._features[place])) / self._scale
        return partial(taken, self._given, place), image

    @cached_property
    def _is_editable(self) -> bool:
        given = self._given
        if issparse(given) or not is_table(given):
            return False
        narrow = given.shape[1] <= self._most_columns
        return narrow and self._images(self._typical[None]) is not None

    def _shaped(self, cells: Any) -> Any:
        return shaped_like(self._given, cells)

    def _images(self, cells: Any) -> Floats | None:
        """None if the steps refuse such rows."""
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")
                images = np.asarray(dense(self._seen(self._shaped(cells))), float) / self._scale
        except Exception:  # The steps are the user's, and may raise anything.
            return None
        return images if len(images) == np.shape(cells)[0] and np.isfinite(images).all() else None

    @cached_property
    def _values(self) -> list[list[Any]]:
        """Each column's, the commonest first, without the missing ones."""
        n = self._given.shape[0]
        sample, values = cells_of(taken(self._given, np.arange(0, n, n // _SAMPLE + 1))), []
        for column in sample.T:
            counts: dict[Any, int] = {}
            for cell in column:
                if isinstance(cell, str) or (isinstance(cell, Real) and cell == cell):
                    counts[cell] = counts.get(cell, 0) + 1
            values.append(sorted(counts, key=counts.__getitem__, reverse=True) or [column[0]])
        return values

    def _is_quantity(self, column: int) -> bool:
        values = self._values[column]
        return len(values) > 2 and all(isinstance(value, Real) for value in values)

    @cached_property
    def _typical(self) -> Any:
        cells = np.empty(len(self._values), object)
        for column, values in enumerate(self._values):
            cells[column] = (
                sorted(values)[len(values) // 2] if self._is_quantity(column) else values[0]
            )
        return cells

    def _changes(self, column: int, values: list[Any]) -> Floats | None:
        """What these values in one column do to the typical row's features."""
        cells = np.tile(self._typical, (len(values) + 1, 1))
        cells[1:, column] = values
        images = self._images(cells)
        return None if images is None else images[1:] - images[0]

    @cached_property
    def _slopes(self) -> dict[int, Floats]:
        """Of the features, along each column that moves them smoothly."""
        slopes = {}
        for column in filter(self._is_quantity, range(len(self._values))):
            step = 1e-3 * float(np.std(self._values[column]))
            changes = self._changes(column, [self._typical[column] + k * step for k in (1, 2)])
            size = 0 if changes is None else np.linalg.norm(changes[0])
            if changes is not None and np.linalg.norm(changes[1] - 2 * changes[0]) < 0.5 * size:
                slopes[column] = changes[0] / step
        return slopes

    @cached_property
    def _levels(self) -> dict[int, tuple[list[Any], Floats]]:
        others = (at for at in range(len(self._values)) if at not in self._slopes)
        values = {at: self._values[at][:_MOST_LEVELS] for at in others}
        changes = {at: self._changes(at, each) for at, each in values.items()}
        return {at: (values[at], each) for at, each in changes.items() if each is not None}

    def _edited(self, target: Floats, in_range: bool) -> list[Option]:
        if not self._is_editable:
            return []
        cells, smooth = self._typical.copy(), [*self._slopes]
        start = self._images(cells[None])
        assert start is not None
        left = target - start[0]
        for column, (values, changes) in self._levels.items():
            best = int(np.argmin((changes**2).sum(axis=1) - 2 * changes @ left))
            cells[column], left = values[best], left - changes[best]
        origin = shift = np.zeros(len(smooth))
        slopes = np.array([*self._slopes.values()]).reshape(len(smooth), len(target))
        units = np.linalg.norm(slopes, axis=1)
        for _ in range(_NEWTON_STEPS * bool(smooth)):
            trial = shift + np.linalg.lstsq(slopes.T / units, left, rcond=None)[0] / units
            image = self._images(self._shifted(cells, trial, in_range)[None])
            if image is None:
                shift = trial if shift is origin else shift
                break
            if shift is not origin and np.linalg.norm(target - image[0]) >= 0.9 * np.linalg.norm(
                left
            ):
                break
            shift, left = trial, target - image[0]
        rows = np.array([self._shifted(cells, share * shift, in_range) for share in _SHARES])
        images = self._images(rows)
        each = [self._images(row[None]) for row in rows] if images is None else [*images[:, None]]
        return [
            (partial(self._shaped, row[None]), image[0])
            for row, image in zip(rows, each, strict=True)
            if image is not None
        ]

    def _shifted(self, cells: Any, shift: Floats, in_range: bool) -> Any:
        """A column of whole numbers stays one."""
        cells = cells.copy()
        for column, step in zip(self._slopes, shift.tolist(), strict=True):
            whole = isinstance(cells[column], Integral) and abs(step) < 1e15
            cells[column] += round(step) if whole else step
            if in_range:
                low, high = self._ranges[column]
                cells[column] = min(max(cells[column], low), high)
        return cells

    @cached_property
    def _ranges(self) -> dict[int, tuple[Any, Any]]:
        """Of each smooth column, over all the rows."""
        table, ranges = self._given.iloc if is_pandas(self._given) else self._given, {}
        for at in self._slopes:
            values = np.array([x for x in table[:, at] if isinstance(x, Real) and x == x])
            ranges[at] = values.min().item(), values.max().item()
        return ranges


class RealisticRows(Preimages):
    """For a model with no spec, which may refuse, or read otherwise, a row unlike the user's own.

    Each column keeps its type. One of whole numbers, which may be codes, takes only those that it
    has, and one with no negative number gets none.
    """

    _most_columns = 100
    _offered: Sequence[tuple[Any, Callable[[Floats], Ints]]] = ()

    def offer(self, given: Any, features: Any) -> None:
        """More rows, such as the test rows, that may be taken as they are if no range holds."""
        self._offered = [*self._offered, (given, self._finder(features))]

    def _options(self, point: Floats, in_range: bool) -> Iterator[Option]:
        yield self._training_row(point)
        for given, nearest_place in () if in_range else self._offered:
            row = taken(given, nearest_place(point))
            if (images := self._images(row)) is not None:
                yield partial(self._shaped, row), images[0]
        yield from self._edited(point / self._scale, in_range)
        # No other may lie within a small radius.
        yield self._training_row(self._mean * self._scale)

    def _shaped(self, cells: Any) -> Any:
        with warnings.catch_warnings(action="ignore"):  # pandas warns of a level that it loses.
            return typed_like(self._given, cells)

    def _is_quantity(self, column: int) -> bool:
        return super()._is_quantity(column) and any(value % 1 for value in self._values[column])

    @cached_property
    def _never_negative(self) -> list[int]:
        return [column for column in self._slopes if min(self._values[column]) >= 0]

    def _shifted(self, cells: Any, shift: Floats, in_range: bool) -> Any:
        cells = super()._shifted(cells, shift, in_range)
        cells[self._never_negative] = np.maximum(cells[self._never_negative], 0.0)
        return cells
