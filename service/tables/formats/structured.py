"""Formats that name their columns and type their values: JSON Lines and inline rows."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from breakdown.api_schemas.problems import Fault, ServiceError
from breakdown.service.tables.cells import BLOCK_CELLS, Cells, Indices, empty_table, filled
from breakdown.service.tables.limits import TableLimits
from breakdown.wording import counted, quoted, tidy

NESTED = "[…]"


def read_json_records(text: str, decimal: str | None, limits: TableLimits) -> Cells:
    """One object per line, or one array of objects. A key that a row lacks is a missing value."""
    positions: dict[str, int] = {}
    rows: list[list[Any]] = []
    lines: list[int] = []
    fullest: dict[str, Any] = {}
    is_array = text[:1000].lstrip().startswith("[")
    for line, record in _json_records(text, is_array):
        for key in record:
            positions.setdefault(key, len(positions))
        limits.check_shape(len(rows) + 1, len(positions))
        rows.append([record.get(key) for key in positions])
        lines.append(line)
        fullest = max(fullest, record, key=len)
    # The first row may lack keys, so the fullest one sets the order of the columns.
    names = [*(fullest | positions)]
    order = [positions[name] for name in names]
    padded = ([row[i] if i < len(row) else None for i in order] for row in rows)
    cells, nested = _texts(padded, decimal)
    line_word = "record {}" if is_array else "line {}"
    return without_blank_rows(named_cells(names, cells, np.array(lines), line_word, nested))


def _json_records(text: str, is_array: bool) -> Iterator[tuple[int, dict[str, Any]]]:
    decoder = json.JSONDecoder(object_pairs_hook=_object)
    line = 1
    try:
        for line, value in enumerate(decoder.decode(text) if is_array else text.split("\n"), 1):
            if not is_array and not value.strip():
                continue
            record = value if is_array else decoder.decode(value)
            if not isinstance(record, dict):
                raise ValueError("it is not an object")
            yield line, record
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
        place = f"Record {line}" if is_array else f"Line {line}"
        if isinstance(error, json.JSONDecodeError):
            place, found = f"Line {line + error.lineno - 1}", error.doc[error.pos :][:20]
            at = quoted(found.partition("\n")[0]) if found.strip() else "its end"
            cause = f"{error.msg.lower().removesuffix(' at')} at {at}, character {error.colno}"
        raise ServiceError(
            422,
            "invalid_json",
            f"{place} cannot be read as JSON: {cause}. Write one flat object per line, or one "
            'array of them, such as {"dose": 1.5, "outcome": "yes"}, with no comments and no '
            "comma before a closing bracket.",
        ) from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"it repeats the key {quoted(key)}")
    return record


def read_inline(
    names: Sequence[str], rows: Sequence[Sequence[Any]], decimal: str | None, limits: TableLimits
) -> Cells:
    limits.check_shape(len(rows), len(names))
    for index, row in enumerate(rows):
        if len(row) != len(names):
            detail = (
                f"rows[{index}] has {counted(len(row), 'value')} for "
                f"{counted(len(names), 'column')}. Give one value per column; null is missing."
            )
            fault = Fault(field=f"rows.{index}", row=index, message=detail)
            raise ServiceError(422, "ragged_rows", detail, [fault])
    text, nested = _texts(rows, decimal)
    return named_cells(names, text, np.arange(len(rows)), "rows[{}]", nested)


def cell_text(value: Any, decimal: str | None = None) -> str:
    """A JSON value as a cell. With a decimal comma, strings use it, so numbers must too."""
    if isinstance(value, float):
        return repr(value).replace(".", decimal or ".")
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, list | dict):
        return NESTED
    return "" if value is None else str(value)


def _texts(rows: Iterable[Sequence[Any]], decimal: str | None) -> tuple[pl.Series, set[int]]:
    parts, block, nested = [], [], set()
    try:
        for row in rows:
            texts = [cell_text(value, decimal) for value in row]
            if NESTED in texts:
                nested |= {i for i, value in enumerate(row) if isinstance(value, list | dict)}
            block += texts
            if len(block) >= BLOCK_CELLS:
                parts.append(pl.Series(block))
                block = []
        parts.append(pl.Series(block, dtype=pl.String))
    except UnicodeError:
        raise half_character() from None
    return pl.concat(parts).str.strip_chars(), nested


def half_character() -> ServiceError:
    detail = "The table holds half of a character (a lone surrogate). Remove it."
    return ServiceError(422, "invalid_text", detail)


def named_cells(
    names: Sequence[str], text: pl.Series, lines: Indices, line_word: str, nested: set[int]
) -> Cells:
    if not names:
        raise empty_table()
    try:
        "".join(names).encode()
    except UnicodeError:
        raise half_character() from None
    starts = np.arange(len(lines)) * len(names)
    return Cells([tidy(name) for name in names], text, starts, lines, line_word, None, nested)


def without_blank_rows(cells: Cells) -> Cells:
    width = len(cells.names) - len(cells.typed)
    kept = np.asarray(filled(cells.text).reshape(cells.n_rows, width).any(axis=1))
    for numbers in cells.typed.values():
        kept |= numbers.is_not_null().to_numpy()
    if kept.all():
        return cells
    typed = {column: numbers.filter(pl.Series(kept)) for column, numbers in cells.typed.items()}
    return replace(cells, starts=cells.starts[kept], lines=cells.lines[kept], typed=typed)
