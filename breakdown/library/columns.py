"""Reads a frame's columns for `data.encoding`, which makes features of them. Nothing is imputed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import issparse

from breakdown.arrays import Floats
from breakdown.data.encoding import (
    ABSENT,
    UNSEEN,
    CategoryColumn,
    Codes,
    Encoding,
    NumericColumn,
    level_codes,
)
from breakdown.data.spelling import LARGEST, MISSING_WORDS, KnownLevels, levels_of
from breakdown.estimators.inputs import InputError, as_frame
from breakdown.sparse_rows import NPZ_PARTS, canonical, first_entry_beyond
from breakdown.wording import named, quoted

_MOST_LEVELS = 1000


@dataclass
class Encoder:
    names: list[str]
    """Of all the training columns, which also name an array's."""
    encoding: Encoding

    @classmethod
    def of(cls, frame: pl.DataFrame, as_upload: bool) -> "Encoder":
        """An upload has categories, and loses its constant columns. An estimator's rows do not."""
        if not as_upload:
            return cls(frame.columns, Encoding.of_numbers(frame.columns))
        columns = [column for column in map(_varying, frame.iter_columns()) if column]
        if not columns:
            raise InputError("no_features", "X has no column whose values vary.")
        return cls(frame.columns, Encoding(columns=columns))

    @property
    def taken(self) -> list[str]:
        """The names that a label, an index or weights cannot have in an upload of these rows."""
        return [*self.names, *NPZ_PARTS, "file"] if self.encoding.sparse_columns else self.names

    @property
    def changes_nothing(self) -> bool:
        return self.encoding == Encoding.of_numbers(self.names)

    def __call__(self, rows: Any) -> Floats:
        frame, columns = as_frame(rows, self.names), self.encoding.columns
        present = {*frame.columns}
        if lacking := [each.name for each in columns if each.name not in present]:
            raise InputError("unknown_column", f"The rows lack the columns {named(lacking)}.")
        places = [span.start for _, span in self.encoding.spans()]
        values, codes = np.empty((frame.height, len(self.encoding.feature_names()))), {}
        for at, column in zip(places, columns, strict=True):
            if isinstance(column, CategoryColumn):
                codes[at] = _codes(frame[column.name], column)
            else:
                values[:, at] = _numbers(frame[column.name])
        return self.encoding.encoded(values, codes, places)

    def decoded(self, features: Floats) -> pl.DataFrame:
        columns = []
        for column, span in self.encoding.spans():
            if isinstance(column, CategoryColumn):
                levels = pl.Series(column.name, column.levels, pl.Categorical)
                columns.append(levels.gather(column.codes_in(features[:, span])))
            else:
                columns.append(pl.Series(column.name, features[:, span.start]))
        return pl.DataFrame(columns)


class SparseEncoder(Encoder):
    """It keeps every column, even an empty one, so that coefficients keep their places."""

    @classmethod
    def named(cls, width: int, names: list[str] | None) -> "SparseEncoder":
        usable = names is not None and len({*names}) == len(names) == width
        names = names if names and usable else [f"x{column}" for column in range(width)]
        return cls(names, Encoding(columns=[], sparse_columns=names))

    def __call__(self, rows: Any) -> Any:
        shape = np.shape(rows)
        if len(shape) != 2 or shape[1] != len(self.names) or not shape[0]:
            detail = f"The rows' shape is {shape}, and X has {len(self.names):,} columns."
            raise InputError("invalid_table", detail)
        rows = canonical(
            rows if issparse(rows) else Encoder.of(as_frame(rows, self.names), False)(rows)
        )
        if wrong := first_entry_beyond(rows, LARGEST):
            row, column, value = wrong
            detail = f"{quoted(self.names[column])} has {value:g} in row {row}. Give a number."
            raise InputError("missing_values" if np.isnan(value) else "infinite_value", detail)
        return rows


def in_upload_order(levels: list[str]) -> list[str]:
    """As numbers if all are, and else without regard to case."""
    try:
        return sorted(levels, key=float)
    except ValueError:
        return sorted(levels, key=lambda level: (level.casefold(), level))


def _varying(column: pl.Series) -> NumericColumn | CategoryColumn | None:
    _require_present(column, column.is_null())
    text = column.dtype == pl.String and column.cast(pl.Float64, strict=False).is_null().all()
    if not text and column.dtype not in (pl.Categorical, pl.Enum):
        return NumericColumn(name=column.name) if np.ptp(_numbers(column)) else None
    seen = column.cast(pl.String).value_counts(name=f"{column.name} count")
    spellings = levels_of(dict(seen.iter_rows()))
    levels = [*dict.fromkeys(spellings.levels.values())]
    if len(levels) > min(_MOST_LEVELS, max(20, len(column) // 2)):
        detail = (
            f"{quoted(column.name)} is text with {len(levels):,} different values. If it names the "
            "rows, make it the index; otherwise drop it, or encode it in a Pipeline."
        )
        raise InputError("too_many_levels", detail)
    if text:
        require_clear_spellings(column.name, spellings.in_doubt)
    ordered = in_upload_order(levels)
    return CategoryColumn(name=column.name, levels=ordered) if len(levels) > 1 else None


def require_clear_spellings(column: str, in_doubt: list[list[str]]) -> None:
    if in_doubt:
        detail = (
            f"{quoted(column)} has {named(in_doubt[0])}, which differ only in "
            "letter case, width or a full stop. If they are different levels, give the column a "
            "categorical dtype. If they are one, spell it one way."
        )
        raise InputError("ambiguous_spelling", detail)


def _numbers(column: pl.Series) -> Floats:
    _require_present(column, column.is_null())
    plain = column.dtype.is_numeric() or column.dtype == pl.Boolean
    numbers = (column if plain else column.cast(pl.String)).cast(pl.Float64, strict=False)
    _require_present(column, numbers.is_nan().fill_null(False))
    values = numbers.to_numpy()
    if len(wrong := np.flatnonzero(~(np.abs(values) <= LARGEST))):
        row = int(wrong[0])
        detail = (
            f"{quoted(column.name)} has {quoted(str(column[row]))} in row {row}. Give a number."
        )
        raise InputError(
            "text_in_numeric_column" if np.isnan(values[row]) else "infinite_value", detail
        )
    return values


def _codes(column: pl.Series, category: CategoryColumn) -> Codes:
    texts = column.cast(pl.String).fill_null("")
    seen, known = texts.unique().to_list(), KnownLevels(category.levels)
    codes = texts.replace_strict(seen, level_codes(seen, known.place, MISSING_WORDS, {}))
    _require_present(column, codes == ABSENT)
    if len(unseen := texts.filter(codes == UNSEEN)):
        detail = f"{quoted(column.name)} has {quoted(unseen[0])}, which no training row has."
        raise InputError("unseen_category", detail)
    return codes.to_numpy()


def _require_present(column: pl.Series, absent: pl.Series) -> None:
    if absent.any():
        detail = (
            f"{quoted(column.name)} is missing in {absent.sum():,} of {len(column):,} rows, first "
            f"in row {absent.arg_max()}. Drop those rows, or impute in a Pipeline."
        )
        raise InputError("missing_values", detail)
