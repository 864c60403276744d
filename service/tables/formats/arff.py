"""ARFF files.

No library reads them whole. scipy's reader loses cells past the last attribute and takes its
quoting from the first row; liac-arff knows neither instance weights nor dates.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from breakdown.api_schemas.problems import Fault, ServiceError, refusal
from breakdown.estimators.inputs import name_of
from breakdown.service.tables.cells import BLOCK_CELLS, Cells, empty_table
from breakdown.service.tables.formats.typed import typed_cells
from breakdown.service.tables.limits import TableLimits
from breakdown.wording import counted, named, quoted

_QUOTED = r""" "(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+' """.strip()
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_LEVELS = re.compile(rf"\{{((?:{_QUOTED}|[^}}])*+)\}}\s*(?:%.*)?")
_TYPE = re.compile(r"(numeric|real|integer)\b|(string|date)\b", re.IGNORECASE)
_TOKEN = re.compile(rf"""{_QUOTED}|%.*|\{{[^{{}}]*+\}}|,|[^\s,'"{{][^\s,{{]*+|\S""")
_NOT_PLAIN = re.compile(r"""['"{%\s]""")
_ESCAPE = re.compile(r"\\(.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}
_MISSING = "?"

Lines = Iterator[tuple[int, str]]


class _Attribute(NamedTuple):
    name: str
    is_numeric: bool = False
    levels: list[str] | None = None


def read_arff(text: str, decimal: str | None, limits: TableLimits) -> Cells:
    limits.check_unread_cells(text.count("\n") + text.count(","))
    stripped = enumerate(map(str.strip, text.split("\n")), 1)
    lines = ((number, line) for number, line in stripped if line and line[0] != "%")
    attributes = _attributes(lines)
    limits.check_shape(0, len(attributes))
    values, weights, places = _rows(lines, len(attributes), limits)
    columns = [
        _column(attribute, values.gather_every(len(attributes), at), places)
        for at, attribute in enumerate(attributes)
    ]
    own_weights = {}
    if any(weights):
        own_weights[len(columns)] = "weight_column"
        name = name_of(None, "instance_weight", [each.name for each in attributes])
        written = pl.Series([weight or "1" for weight in weights])
        columns.append(_column(_Attribute(name, is_numeric=True), written, places))
    cells = typed_cells(columns, decimal)
    return replace(
        cells,
        lines=np.array(places)[cells.lines],
        line_word="line {}",
        categorical={at for at, each in enumerate(attributes) if each.levels is not None},
        weights=own_weights,
    )


def _attributes(lines: Lines) -> list[_Attribute]:
    """Reads up to @data."""
    attributes: list[_Attribute] = []
    next(lines)  # The relation's name.
    for number, line in lines:
        if line[:5].lower() == "@data" and attributes:
            return attributes
        if not (found := _ATTRIBUTE.fullmatch(line)):
            raise _unreadable(number, f"{quoted(line)} is no @attribute with a name and a type")
        name = _unquoted(found[1])
        if levels := _LEVELS.fullmatch(found[2]):
            declared = _values(_tokens(levels[1], number))
            attributes.append(_Attribute(name, levels=declared))
        elif kind := _TYPE.match(found[2]):
            attributes.append(_Attribute(name, is_numeric=bool(kind[1])))
        else:
            cause = "is not numeric, string, date or a list of levels"
            raise _unreadable(number, f"the type {quoted(found[2])} {cause}")
    raise empty_table()


def _rows(lines: Lines, width: int, limits: TableLimits) -> tuple[pl.Series, list[str], list[int]]:
    """The values, row after row; each row's weight, or ""; and each row's line."""
    parts, block, weights, places = [], list[str](), [], list[int]()
    for number, line in lines:
        values, weight = _row(line, number) if _NOT_PLAIN.search(line) else (line.split(","), "")
        if len(values) == width + 1 and not values[-1]:
            values.pop()
        if len(values) != width:
            detail = (
                f"The file declares {counted(width, 'attribute')}, but line {number} has "
                f"{counted(len(values), 'value')}. Give each row one value per attribute, with ? "
                "for a missing one. A row's weight goes last, in braces."
            )
            raise ServiceError(422, "ragged_rows", detail, [Fault(row=len(places), message=detail)])
        block += values
        weights.append(weight)
        places.append(number)
        if len(block) >= BLOCK_CELLS:
            limits.check_shape(len(places), width)
            parts.append(pl.Series(block))
            block = []
    limits.check_shape(len(places), width)
    return pl.concat([*parts, pl.Series(block, dtype=pl.String)]), weights, places


def _row(line: str, number: int) -> tuple[list[str], str]:
    if line[0] == "{":
        raise _unreadable(number, "sparse rows are not read, so save the table as LIBSVM or CSV")
    tokens = _tokens(line, number)
    if tokens[-1][0] != "{":
        return _values(tokens), ""
    weight = tokens.pop()[1:-1].strip() or _MISSING
    return _values(tokens[:-1] if tokens[-1] == "," else tokens), weight


def _tokens(text: str, number: int) -> list[str]:
    """Without the comment at the end."""
    tokens = [token for token in _TOKEN.findall(text) if token[0] != "%"]
    if unclosed := {"'", '"', "{"}.intersection(tokens):
        raise _unreadable(number, f"a {min(unclosed)} is not closed")
    return tokens


def _values(tokens: list[str]) -> list[str]:
    """Commas separate values, or else white space does."""
    if "," not in tokens[:-1]:
        return [_unquoted(token) for token in tokens if token != ","]
    words: list[list[str]] = [[]]
    for token in tokens:
        if token == ",":
            words.append([])
        else:
            words[-1].append(_unquoted(token))
    return [*map(" ".join, words)]


def _unquoted(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return _ESCAPE.sub(lambda found: _ESCAPED.get(found[1], found[1]), token[1:-1])


def _column(attribute: _Attribute, written: pl.Series, places: list[int]) -> pl.Series:
    """A question mark is the format's own null, whatever `missing_values` says."""
    written = written.alias(attribute.name).replace([_MISSING, ""], None)
    if attribute.is_numeric:
        column = written.cast(pl.Float64, strict=False)
        wrong = column.is_null() & written.is_not_null()
        code, cure = "text_in_numeric_column", "Give a number"
        column = column.fill_null(np.nan)
    elif attribute.levels is not None:
        column, wrong = written, ~written.is_in(attribute.levels)
        code, cure = "unreadable_file", f"Give one of its levels, {named(attribute.levels)}"
    else:
        return written
    if wrong.any():
        row = wrong.arg_true()[0]
        detail = (
            f"{quoted(attribute.name)} has {quoted(written[row])} at line {places[row]}. {cure}, "
            "or ? for a missing value."
        )
        raise ServiceError(
            422, code, detail, [Fault(column=attribute.name, row=row, message=detail)]
        )
    return column


def _unreadable(number: int, cause: str) -> ServiceError:
    detail = f"The ARFF file cannot be read at line {number}: {cause}."
    return refusal("unreadable_file", "file", detail)
