"""A table of finite numbers for any rows that a classifier takes.

No model is trained on it. It only says which rows are near one another, and what a radius holds.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import issparse
from sklearn.feature_extraction.text import HashingVectorizer

from breakdown.arrays import Floats
from breakdown.data.spelling import LARGEST
from breakdown.estimators.inputs import InputError, as_series, dense, is_pandas
from breakdown.estimators.raw_rows import indexable
from breakdown.sparse_rows import canonical

_MOST_LEVELS, _LONGEST_LEVEL = 50, 40
_WORDS_ALONE, _WORDS_BESIDE_OTHERS = 256, 16
"""The columns that a text's words are hashed into. Too many would outweigh the other columns."""

Encoded = tuple[list[str], Callable[[pl.Series], Floats]]
"""What each feature adds to its column's name, and what gives the features. A result pickles it."""


class AsNumbers:
    """Numbers stay as they are, a level gets an indicator, and a text the counts of its words."""

    def __init__(self, rows: Any, names: list[str] | None) -> None:
        self.names, self._is_sparse = names, issparse(rows)
        if self._is_sparse:
            return
        columns = _columns(indexable(rows))
        self._encoded = [_encoded(column, alone=len(columns) == 1) for column in columns]
        if names is None or len(names) != len(columns):
            names = [f"x{at}" for at in range(len(columns))]
        pairs = zip(names, self._encoded, strict=True)
        names = [name + ending for name, (endings, _) in pairs for ending in endings]
        self.names = names if len({*names}) == len(names) else None

    def __call__(self, rows: Any) -> Any:
        if self._is_sparse:
            rows = canonical(rows).copy()
            rows.data[~(np.abs(rows.data) <= LARGEST)] = 0
            return canonical(rows)
        columns = _columns(dense(indexable(rows)))
        if len(columns) != len(self._encoded):
            detail = f"The rows have {len(columns):,} columns, and X has {len(self._encoded):,}."
            raise InputError("invalid_table", detail)
        pairs = zip(columns, self._encoded, strict=True)
        return np.column_stack([encode(column) for column, (_, encode) in pairs])


def _columns(rows: Any) -> list[pl.Series]:
    if isinstance(rows, pl.DataFrame | pl.Series):
        columns = pl.DataFrame(rows).get_columns()
        plain = (not (each.dtype.is_nested() or each.dtype.is_object()) for each in columns)
        return [c if is_plain else _texts(c) for c, is_plain in zip(columns, plain, strict=True)]
    if is_pandas(rows) and rows.ndim == 2:
        return [as_series("", rows.iloc[:, at]) for at in range(rows.shape[1])]
    if not hasattr(rows, "shape"):
        return [_texts(rows)]
    return [as_series("", column) for column in np.asarray(rows).reshape(len(rows), -1).T]


def _texts(cells: Any) -> pl.Series:
    return pl.Series([str(cell) for cell in cells], dtype=pl.String)


def _floats(column: pl.Series) -> Floats:
    """Not a number where a cell is missing, infinite or text."""
    values = column.to_physical().cast(pl.Float64, strict=False).to_numpy()
    return np.where(np.abs(values) <= LARGEST, values, np.nan)


def _is_numeric(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return column.dtype not in (pl.Categorical, pl.Enum)
    return column.cast(pl.Float64, strict=False).null_count() == column.null_count()


def _encoded(column: pl.Series, alone: bool) -> Encoded:
    if _is_numeric(column):
        return _filled(_floats(column))
    levels = sorted(_words(column).unique())
    if len(levels) <= min(_MOST_LEVELS, len(column) // 2):
        endings = [f"={level[:_LONGEST_LEVEL]}" for level in levels]
        return endings, partial(_indicators, levels)
    width = _WORDS_ALONE if alone else _WORDS_BESIDE_OTHERS
    hashed = HashingVectorizer(n_features=width, token_pattern=r"\w+", alternate_sign=False)
    endings = [f" words {at}" for at in range(width)]
    return endings, partial(_word_counts, hashed)


def _indicators(levels: list[str], cells: pl.Series) -> Floats:
    return 1.0 * (_words(cells).to_numpy()[:, None] == np.array(levels))


def _word_counts(hashed: HashingVectorizer, cells: pl.Series) -> Floats:
    return hashed.transform(_words(cells)).toarray()


def _words(column: pl.Series) -> pl.Series:
    return column.cast(pl.String).fill_null("")


def _filled(values: Floats) -> Encoded:
    """A missing number counts as the median, and has an indicator if any training row lacks one."""
    known = values[~np.isnan(values)]
    median, endings = np.median(known) if len(known) else 0.0, ["", " is missing"]
    endings = endings[: 1 + (len(known) < len(values))]
    return endings, partial(_with_median, median, len(endings))


def _with_median(median: float, width: int, cells: pl.Series) -> Floats:
    missing = np.isnan(numbers := _floats(cells))
    return np.column_stack([np.where(missing, median, numbers), missing][:width])
