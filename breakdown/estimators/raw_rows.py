"""Rows in the form of the user's own X: an array, a sparse matrix, a frame, or texts.

`Preimages` finds such a row for a point that an attack chose after a pipeline's steps.
"""

import warnings
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from scipy.sparse import issparse

from breakdown.arrays import Floats, Ints
from breakdown.estimators.inputs import column_names, dense, is_pandas

_SAMPLE, _MOST_COLUMNS, _MOST_LEVELS = 2000, 500, 100
_NEWTON_STEPS = 3
_SHARES = (1, 0.99, 0.95, 0.9, 0.8, 0.6, 0.4, 0.2, 0.1, 0.01, 0)
"""Of the way from a typical row, for a point that would lie outside the radius."""


def indexable(rows: Any) -> Any:
    if sparse.issparse(rows):
        return rows.tocsr()
    if hasattr(rows, "shape") or isinstance(next(iter(rows), None), str | Mapping):
        return rows
    numbers = np.asarray(rows)
    return numbers if numbers.dtype.kind in "biuf" else np.asarray(rows, object)


def is_texts(rows: Any) -> bool:
    flat = getattr(rows, "ndim", 1) == 1 and not column_names(rows)
    return flat and isinstance(next(iter(rows), None), str)


def is_table(rows: Any) -> bool:
    """Else it is a list or a series of texts or of dictionaries."""
    return len(getattr(rows, "shape", ())) == 2


def copied(rows: Any) -> Any:
    """A step with `copy=False` overwrites what it is given."""
    return rows.copy() if hasattr(rows, "copy") else rows


def taken(rows: Any, places: Ints) -> Any:
    if is_pandas(rows):
        return rows.iloc[places]
    return rows[places] if hasattr(rows, "shape") else [rows[place] for place in places]


def stacked(parts: list[Any]) -> Any:
    first = parts[0]
    if sparse.issparse(first):
        return sparse.vstack(parts, "csr")
    if is_pandas(first):
        import pandas  # The user's rows came in it.

        return pandas.concat(parts, ignore_index=True)
    if isinstance(first, pl.DataFrame | pl.Series):
        return pl.concat(parts, how="vertical_relaxed" if hasattr(first, "columns") else "vertical")
    return (
        np.concatenate(parts)
        if isinstance(first, np.ndarray)
        else [row for part in parts for row in part]
    )


def names_of(rows: Any) -> list[str]:
    return column_names(rows) or [f"x{at}" for at in range(np.shape(rows)[1])]


def cells_of(rows: Any) -> Any:
    """A table of plain Python objects."""
    if isinstance(rows, pl.DataFrame):
        return np.array(rows.rows(), object).reshape(rows.shape)
    return rows.astype(object).to_numpy() if is_pandas(rows) else rows.astype(object)


def shaped_like(rows: Any, cells: Any) -> Any:
    """The `cells` in the form of these rows. A column keeps its type if its new values fit it."""
    if sparse.issparse(rows):
        return type(rows)(np.array(cells, float))
    cells = np.array(cells, object)
    if is_pandas(rows):
        frame = type(rows)(cells, columns=rows.columns).infer_objects()
        return frame.astype({n: kind for n, kind in rows.dtypes.items() if _fits(frame[n], kind)})
    if isinstance(rows, pl.DataFrame):
        pairs = zip(rows.schema.items(), cells.T.tolist(), strict=True)
        return pl.DataFrame([_polars_column(name, values, kind) for (name, kind), values in pairs])
    return cells.astype(float) if rows.dtype.kind in "biuf" else cells


def _fits(column: Any, kind: Any) -> bool:
    try:
        return bool(kind.kind == "f" or (column.astype(kind).astype(object) == column).all())
    except (TypeError, ValueError, OverflowError):
        return False


def _polars_column(name: str, values: list[Any], kind: Any) -> pl.Series:
    column = pl.Series(name, values, strict=False)
    typed = column.cast(kind, strict=False)
    return (
        typed
        if not column.dtype.is_numeric() or typed.cast(float).equals(column.cast(float))
        else column
    )


class Preimages:
    """It only calls the steps, so it needs no inverse and knows none of them.

    A column that moves the features smoothly takes any number, and any other takes a value that it
    has. Texts and sparse rows are not edited: the nearest training row stands in.
    """

    def __init__(
        self, given: Any, features: Any, mean: Floats, seen: Callable[[Any], Any], scale: Floats
    ) -> None:
        self._given, self._features, self._seen, self._scale = given, features, seen, scale
        self._mean = mean / scale

    def nearest(self, point: Floats, radius: float | None) -> tuple[Any, Floats] | None:
        """One row within the radius, and its features."""
        target, options = point / self._scale, [self._training_row(point)]
        if self._is_editable:
            options += self._edited(target)
        inside = [
            (float(np.linalg.norm(image - target)), at)
            for at, (_, image) in enumerate(options)
            if radius is None or np.linalg.norm(image - self._mean) <= radius * (1 + 1e-9)
        ]
        if not inside:
            return None
        row, image = options[min(inside)[1]]
        return row(), image * self._scale

    def _training_row(self, point: Floats) -> tuple[Callable[[], Any], Floats]:
        features, weights = self._features, self._scale**-2.0
        squares = features.multiply(features) if issparse(features) else features**2
        place = np.argmin(squares @ weights - 2 * (features @ (point * weights)), keepdims=True)
        return lambda: taken(self._given, place), np.ravel(dense(features[place])) / self._scale

    @cached_property
    def _is_editable(self) -> bool:
        given = self._given
        if issparse(given) or not is_table(given):
            return False
        return given.shape[1] <= _MOST_COLUMNS and self._images(self._typical[None]) is not None

    def _images(self, cells: Any) -> Floats | None:
        """None if the steps refuse such rows."""
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")
                seen = self._seen(shaped_like(self._given, cells))
                images = np.asarray(dense(seen), float) / self._scale
        except Exception:  # The steps are the user's, and may raise anything.
            return None
        return images if len(images) == len(cells) and np.isfinite(images).all() else None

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

    def _edited(self, target: Floats) -> list[tuple[Callable[[], Any], Floats]]:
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
            image = self._images(self._shifted(cells, trial)[None])
            if image is None:
                shift = trial if shift is origin else shift
                break
            if shift is not origin and np.linalg.norm(target - image[0]) >= 0.9 * np.linalg.norm(
                left
            ):
                break
            shift, left = trial, target - image[0]
        rows = np.array([self._shifted(cells, share * shift) for share in _SHARES])
        images = self._images(rows)
        each = [self._images(row[None]) for row in rows] if images is None else [*images[:, None]]
        return [
            (partial(shaped_like, self._given, row[None]), image[0])
            for row, image in zip(rows, each, strict=True)
            if image is not None
        ]

    def _shifted(self, cells: Any, shift: Floats) -> Any:
        """A column of whole numbers stays one."""
        cells = cells.copy()
        for column, step in zip(self._slopes, shift.tolist(), strict=True):
            whole = isinstance(cells[column], Integral) and abs(step) < 1e15
            cells[column] += round(step) if whole else step
        return cells
