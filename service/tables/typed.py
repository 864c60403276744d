"""From the typed columns that another library read to cells."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import polars as pl

from breakdown.api_schemas.problems import ServiceError, refusal
from breakdown.service.tables.cells import Cells, empty_table, row_after_row
from breakdown.service.tables.structured import NESTED, named_cells, without_blank_rows

_MOST_DECIMAL_DIGITS = 38


@contextmanager
def reading(kind: str, cure: str) -> Iterator[None]:
    """Other libraries' readers raise whatever their parsing runs into."""
    try:
        yield
    except (ServiceError, MemoryError):
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        detail = f"The {kind} file cannot be read: {cause.removesuffix('.')!r}. {cure}"
        raise refusal("unreadable_file", "file", detail) from None


def readable(dtype: pl.DataType) -> bool:
    """Whether polars can give its values as numbers or as text."""
    if isinstance(dtype, pl.Decimal):
        return (dtype.precision or 0) <= _MOST_DECIMAL_DIGITS
    return not (dtype.is_nested() or dtype == pl.Binary or isinstance(dtype, pl.BaseExtension))


def typed_cells(
    columns: Sequence[pl.Series], decimal: str | None, unreadable: Collection[int] = ()
) -> Cells:
    height = len(columns[0]) if columns else 0
    if not height:
        raise empty_table()
    nested = {*unreadable, *(i for i, column in enumerate(columns) if not readable(column.dtype))}
    typed = {i: c for i, c in enumerate(columns) if c.dtype.is_numeric() and i not in nested}
    texts = [
        pl.repeat(NESTED, height, eager=True) if i in nested else _as_text(column)
        for i, column in enumerate(columns)
        if i not in typed
    ]
    names = [column.name for column in columns]
    cells = named_cells(names, row_after_row(texts), np.arange(height), "row {}", nested)
    starts = np.arange(height) * len(texts)
    return without_blank_rows(replace(cells, starts=starts, typed=typed, decimal=decimal))


def _as_text(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.Duration):
        return column.dt.to_string("iso")
    if isinstance(column.dtype, pl.Datetime) and (column.dtype.time_zone or "x")[0] in "+-":
        column = column.to_physical().cast(pl.Datetime(column.dtype.time_unit, "UTC"))
    return column.cast(pl.String)
