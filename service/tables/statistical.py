"""Stata, SPSS and SAS files, with what they say of categories and weights."""

import io
import struct
from dataclasses import replace
from typing import Any

import polars as pl

from breakdown.data.spelling import spelling
from breakdown.service.tables.cells import Cells
from breakdown.service.tables.limits import TableLimits
from breakdown.service.tables.typed import reading, typed_cells

_READERS = {"Stata": "read_dta", "SPSS": "read_sav", "SAS": "read_sas7bdat"}
_DEFLATED_SPSS = b"$FL3"
_FEW_LEVELS = 20
# Places in an SPSS file, from the chapter "System File Format" of the GNU PSPP Developers Guide.
_LAYOUT_CODE, _WEIGHT_INDEX, _FIRST_VARIABLE = 64, 76, 176
_VARIABLE_BYTES = 32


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
