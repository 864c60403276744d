"""Parquet files."""

import io
import json
import os
from contextlib import suppress
from dataclasses import replace

import polars as pl

from breakdown.api_schemas.problems import ServiceError
from breakdown.service.tables.cells import Cells
from breakdown.service.tables.limits import TableLimits
from breakdown.service.tables.typed import readable, typed_cells
from breakdown.wording import quoted, tidy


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
