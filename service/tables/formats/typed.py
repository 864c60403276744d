"""Files whose columns have types, read by other libraries: Parquet, Stata, SPSS and SAS."""

import io
import json
import os
import struct
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from breakdown.api_schemas.problems import ServiceError, refusal
from breakdown.data.spelling import spelling
from breakdown.service.tables.cells import Cells, empty_table, row_after_row
from breakdown.service.tables.formats.structured import NESTED, named_cells, without_blank_rows
from breakdown.service.tables.limits import TableLimits
from breakdown.wording import quoted, tidy

_MOST_DECIMAL_DIGITS = 38
_READERS = {"Stata": "read_dta", "SPSS": "read_sav", "SAS": "read_sas7bdat"}
_DEFLATED_SPSS = b"$FL3"
_FEW_LEVELS = 20
# Places in an SPSS file, from the chapter "System File Format" of the GNU PSPP Developers Guide.
_LAYOUT_CODE, _WEIGHT_INDEX, _FIRST_VARIABLE = 64, 76, 176
_VARIABLE_BYTES = 32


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


def read_parquet(content: bytes, decimal: str | None, limits: TableLimits) -> Cells:
    # Or polars panics at a zone such as +05:30, before any column can be left out.
    os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"
    try:
        scan = pl.scan_parquet(content)
        schema, height = scan.collect_schema(), scan.select(pl.len()).collect().item()
        limits.check_shape(height, len(schema))
        unread = [i for i, dtype in enumerate(schema.dtypes()) if not readable(dtype)]
        frame = scan.select(pl.nth(sorted({*range(len(schema))} - {*unread}))).collect()
        columns, unread, lists = list[pl.Series](), [], {}
        room = min(limits.max_columns, limits.max_cells // max(height, 1)) - len(schema)
        for place, name in enumerate(schema):
            if name in frame:
                columns.append(frame[name])
            elif spread := _spread(scan, place, room + 1):
                lists[tidy(name)] = range(len(columns), len(columns) + len(spread))
                columns, room = columns + spread, room + 1 - len(spread)
            else:
                unread.append(len(columns))
                columns.append(pl.repeat(None, height, eager=True).alias(name))
        cells, index = typed_cells(columns, decimal, unread), _index_names(content)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        detail = f"The Parquet file is damaged ({quoted(str(error))}). Write it again."
        raise ServiceError(422, "unreadable_file", detail) from None
    # pandas stores the levels of an index that have no name under these.
    unnamed = [name.startswith("__index_level_") for name in cells.names]
    names = ["" if blank else name for name, blank in zip(cells.names, unnamed, strict=True)]
    stored = {i for i, column in enumerate(columns) if unnamed[i] or column.name in index}
    return replace(cells, names=names, index=stored, lists=lists)


def _spread(scan: pl.LazyFrame, place: int, most: int) -> list[pl.Series]:
    """A column for each place in equally long lists of numbers, such as embeddings, if they fit."""
    schema = scan.collect_schema()
    name, dtype = schema.names()[place], schema.dtypes()[place]
    if not isinstance(dtype, pl.List | pl.Array) or not (
        dtype.inner.is_float() or dtype.inner.is_integer()
    ):
        return []
    lists = pl.nth(place).cast(pl.List(dtype.inner))
    lengths = scan.select(lists.list.len().drop_nulls().unique()).collect().to_series()
    if len(lengths) != 1 or not 0 < lengths[0] <= most:
        return []
    names = [f"{name}_{at}" for at in range(lengths[0])]
    if not schema.keys().isdisjoint(names):
        return []
    spread = scan.select(lists.list.to_struct(fields=names)).collect().to_series()
    return spread.struct.unnest().get_columns()


def _index_names(content: bytes) -> list[object]:
    with suppress(KeyError, TypeError, ValueError, RecursionError):
        described = json.loads(pl.read_parquet_metadata(io.BytesIO(content))["pandas"])
        return [*described["index_columns"]]
    return []


def read_statistical(content: bytes, kind: str, decimal: str | None, limits: TableLimits) -> Cells:
    import pyreadstat

    read = getattr(pyreadstat, _READERS[kind])
    with reading(kind, "Save it again, or export it as CSV."):
        meta = read(io.BytesIO(content), metadataonly=True, output_format="polars")[1]
        height, width = meta.number_rows or 0, max(meta.number_columns, 1)
        limits.check_shape(height, width)
        if height > len(content) and not content.startswith(_DEFLATED_SPSS):
            raise ValueError(f"it is too short for the {height:,} rows that it declares")
        most = limits.max_cells // width + 1
        frame, meta = read(io.BytesIO(content), row_limit=most, output_format="polars")
        weights = _weight_by(content, meta) if kind == "SPSS" else {}
    limits.check_shape(*frame.shape)
    columns, categorical, value_labels = frame.get_columns(), set(), {}
    for at, column in enumerate(columns):
        given = meta.variable_value_labels.get(column.name, {})
        labels = {
            spelling(str(code)): spelling(text) for code, text in given.items() if text.strip()
        }
        if labels:
            value_labels[at] = labels
        if _holds_codes(column, labels, meta.variable_measure.get(column.name) == "nominal"):
            categorical.add(at)
    cells = typed_cells(columns, decimal)
    return replace(cells, categorical=categorical, value_labels=value_labels, weights=weights)


def _holds_codes(column: pl.Series, labels: dict[str, str], is_nominal: bool) -> bool:
    """A quantity may label a few values too, such as 99 for a refusal, or the ends of a scale."""
    if not (labels or (is_nominal and column.dtype.is_numeric())):
        return False
    values = column.drop_nulls().unique()
    if len(values) < 2 * len(labels):
        labelled = sum(spelling(str(value)) in labels for value in values)
        if 2 * labelled > len(values):
            return True
    # SPSS calls each text nominal, and often an id or a measurement that nobody declared.
    repeats = len(values) <= max(_FEW_LEVELS, len(column) // 2)
    return is_nominal and column.dtype.is_numeric() and repeats and (values % 1 == 0).all()


def _weight_by(content: bytes, meta: Any) -> dict[int, str]:
    """pyreadstat does not give SPSS's WEIGHT BY, whose values are frequencies.

    The header counts variable records from 1, and a long text takes several. So the variable is
    found by its rank among the numeric ones, which take one each.
    """
    order = "<" if struct.unpack_from("<i", content, _LAYOUT_CODE)[0] in (2, 3) else ">"
    (index,) = struct.unpack_from(f"{order}i", content, _WEIGHT_INDEX)
    if index <= 0:
        return {}
    place, rank = _FIRST_VARIABLE, -1
    for _ in range(index):
        record, text_width, has_label, n_missing = struct.unpack_from(f"{order}4i", content, place)
        if record != 2:
            raise ValueError("its weight is none of its variables")
        place, rank = place + _VARIABLE_BYTES, rank + (text_width == 0)
        if has_label:
            (length,) = struct.unpack_from(f"{order}I", content, place)
            place += 4 + length + -length % 4
        place += 8 * abs(n_missing)
    if text_width:
        raise ValueError("its weight is a text variable")
    types = meta.readstat_variable_types
    numeric = [at for at, name in enumerate(meta.column_names) if types[name] != "string"]
    return {numeric[rank]: "count_column"}
