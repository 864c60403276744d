"""A call's arguments as JSON and plain arrays, from which they come back as they were.

Training may depend on a column's type, its categories or its missing cells, so those are kept.
Nothing is pickled, and reading builds only the types that are named here.
"""

import datetime
import io
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from breakdown.estimators.inputs import is_pandas

_FROM_TEXT: dict[type, Callable[[str], Any]] = {
    float: float,
    Decimal: Decimal,
    datetime.date: datetime.date.fromisoformat,
    datetime.time: datetime.time.fromisoformat,
    datetime.datetime: datetime.datetime.fromisoformat,
}
_SPARSE = {
    kind.__name__: kind
    for kind in (sparse.csr_array, sparse.csr_matrix, sparse.csc_array, sparse.csc_matrix)
}


class CannotSave(Exception):
    """It names the type that would not come back as it is."""


class SavedValues:
    """`described` gives JSON, which names each array by its key in `arrays`."""

    def __init__(self, arrays: Any = None) -> None:
        self.arrays = {} if arrays is None else arrays

    def described(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and np.isfinite(value)):
            return value
        if kind is list:
            return [*map(self.described, value)]
        name, *parts = self._taken_apart(value)
        return {name: [*map(self.described, parts)]}

    def restored(self, content: Any) -> Any:
        """Content that `described` did not write may raise anything."""
        if isinstance(content, list):
            return [*map(self.restored, content)]
        if not isinstance(content, dict):
            return content
        ((name, parts),) = content.items()
        return self._put_together(name, *map(self.restored, parts))

    def _taken_apart(self, value: Any) -> tuple[Any, ...]:
        kind = type(value)
        if kind in _FROM_TEXT:
            return kind.__name__, str(value)
        if kind is tuple:
            return "tuple", [*value]
        if kind is dict:
            return "dict", [*value], [*value.values()]
        if isinstance(value, np.generic):
            return "scalar", np.array(value)
        if kind in (np.ndarray, np.memmap) and value.dtype == object:
            return "objects", value.ravel().tolist(), [*value.shape]
        if kind in (np.ndarray, np.memmap) and not value.dtype.hasobject:
            key = str(len(self.arrays))
            self.arrays[key] = value
            return "array", key
        if sparse.issparse(value):
            # Training gets any other format as rows.
            rows = value if kind in _SPARSE.values() else value.tocsr()
            return "sparse", type(rows).__name__, rows.data, rows.indices, rows.indptr, rows.shape
        if kind is pl.Series:
            return "polars series", value.to_frame()
        if kind is pl.DataFrame and pl.Object not in value.dtypes:
            return "polars frame", np.frombuffer(value.write_ipc(None).getvalue(), np.uint8)
        if kind.__module__.partition(".")[0] == "pandas":
            return _of_pandas(value)
        raise CannotSave(kind.__name__)

    def _put_together(self, name: str, *parts: Any) -> Any:
        builders: dict[str, Callable[..., Any]] = {
            **{kind.__name__: read for kind, read in _FROM_TEXT.items()},
            "tuple": tuple,
            "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
            "scalar": lambda array: array[()],
            "objects": lambda cells, shape: np.fromiter(cells, object).reshape(shape),
            "array": lambda key: self.arrays[key],
            "sparse": lambda kind, *rest: _SPARSE[kind](rest[:3], shape=rest[3]),
            "polars series": pl.DataFrame.to_series,
            "polars frame": lambda content: pl.read_ipc(io.BytesIO(content.tobytes())),
        }
        return (builders.get(name) or _pandas_builders()[name])(*parts)


def _of_pandas(value: Any) -> tuple[Any, ...]:
    import pandas  # The user's rows came in it.

    kind = type(value)
    if kind is pandas.DataFrame:
        return "frame", value.index, value.columns, [_cells(each) for _, each in value.items()]
    if kind is pandas.Series:
        return "series", _cells(value), value.index, value.name
    if kind is pandas.RangeIndex:
        return "range index", value.start, value.stop, value.step, value.name
    if kind is pandas.MultiIndex:
        return "levels", [*value.levels], [*map(np.asarray, value.codes)], [*value.names]
    if isinstance(value, pandas.Index):
        return "index", _cells(value), value.name
    if kind is pandas.Categorical:
        return "categorical", np.asarray(value.codes), value.categories, value.ordered
    if kind is pandas.Interval:
        return "interval", value.left, value.right, value.closed
    if kind is pandas.arrays.IntervalArray:
        return "intervals", value.left, value.right, value.closed
    if kind is pandas.arrays.SparseArray:
        return "sparse cells", value.to_dense(), value.fill_value
    if kind is pandas.Timestamp:
        return "timestamp", value.isoformat(), value.tz and str(value.tz)
    if value is pandas.NA or value is pandas.NaT:
        return ("NA" if value is pandas.NA else "NaT",)
    if isinstance(value, pandas.api.extensions.ExtensionArray) and value.dtype == str(value.dtype):
        return "typed cells", np.asarray(value.astype(object)), str(value.dtype)
    raise CannotSave(kind.__name__)


def _cells(column: Any) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _pandas_builders() -> dict[str, Callable[..., Any]]:
    import pandas  # The user's rows came in it.

    # Without its type, pandas would take a column of objects for one of text or of dates.
    def series(cells: Any, index: Any = None, name: Any = None) -> Any:
        return pandas.Series(cells, index, cells.dtype, name)

    def frame(index: Any, names: Any, columns: list[Any]) -> Any:
        whole = pandas.DataFrame(dict(enumerate(map(series, columns))))
        return whole.set_axis(index).set_axis(names, axis=1)

    def timestamp(text: str, zone: str | None) -> Any:
        return pandas.Timestamp(text).tz_convert(zone) if zone else pandas.Timestamp(text)

    return {
        "frame": frame,
        "series": series,
        "range index": lambda *ends: pandas.RangeIndex(*ends[:3], name=ends[3]),
        "levels": lambda levels, codes, names: pandas.MultiIndex(levels, codes, names=names),
        "index": lambda cells, name: pandas.Index(
            cells, cells.dtype, name=name, tupleize_cols=False
        ),
        "categorical": pandas.Categorical.from_codes,
        "interval": pandas.Interval,
        "intervals": pandas.arrays.IntervalArray.from_arrays,
        "sparse cells": lambda cells, fill: pandas.arrays.SparseArray(cells, fill_value=fill),
        "timestamp": timestamp,
        "NA": lambda: pandas.NA,
        "NaT": lambda: pandas.NaT,
        "typed cells": pandas.array,
    }


def as_it_is_now(value: Any) -> Any:
    """A column that the user later adds to their frame, such as predictions, is no part of it."""
    return value.copy(deep=False) if is_pandas(value) else value
