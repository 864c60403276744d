"""An encoded table as CSV: the features in the table's units, then the label.

Numbers are written with the fewest digits that give back the same float64.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from api_schemas.datasets import Dataset
from api_schemas.kinds.breakdown import Replacement
from api_schemas.problems import ServiceError
from service.tables.cells import BLOCK_CELLS, Indices
from service.tables.wording import quoted
from workers.table import Table

ROW_INDEX = "row_index"
_PLAIN_NUMBER = re.compile(r"[-+]?[0-9]*\.?[0-9]+")
_FORMULA_STARTS = tuple("=+-@＝＋－＠'")


@dataclass(frozen=True)
class Export:
    features: NDArray[np.float64]
    signs: NDArray[np.float64]
    row_indices: Indices | None
    """None if rows were dropped and the file was downloaded without `row_index=true`."""


def csv_chunks(
    table: Table, replacements: Sequence[Replacement] = (), *, row_index: bool = False
) -> Iterator[bytes]:
    dataset = table.dataset
    classes = [entry.value for entry in dataset.classes]
    labels = pl.Series([_field(value) for value in classes])
    class_index = table.class_index.copy()
    points: list[list[float]] = []
    point_of = np.full(dataset.n_rows, -1, np.int32)
    for replacement in replacements:
        rows = np.searchsorted(table.row_indices, replacement.row_indices)
        class_index[rows] = classes.index(replacement.label)
        if replacement.features is not None:
            point_of[rows] = len(points)
            points.append(replacement.features)

    header = [ROW_INDEX] * row_index + [*dataset.feature_names, dataset.label]
    yield (",".join(map(_field, header)) + "\n").encode()
    step = max(1, BLOCK_CELLS // len(header))
    for first in range(0, dataset.n_rows, step):
        block = slice(first, first + step)
        features = table.features[block].copy()
        for row in np.flatnonzero(point_of[block] >= 0):
            features[row] = points[point_of[first + row]]
        numbers = pl.Series(features.ravel()).cast(pl.String).reshape(features.shape)
        lines = numbers.arr.join(",") + "," + labels.gather(class_index[block]) + "\n"
        if row_index:
            lines = pl.Series(table.row_indices[block]).cast(pl.String) + "," + lines
        yield "".join(lines.to_list()).encode()


def _as_text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running the text as a formula."""
    is_risky = text.startswith(_FORMULA_STARTS) and not _PLAIN_NUMBER.fullmatch(text)
    return "'" + text if is_risky else text


def _field(text: str) -> str:
    # Where the usual separator is the semicolon, spreadsheets split at that too.
    text = re.sub(r";(?=\s*[=+\-@])", ";'", _as_text(text))
    return '"' + text.replace('"', '""') + '"' if re.search('[",;\t\r\n]', text) else text


def _read_back(text: str) -> str:
    return next(csv.reader([_field(text)]))[0]


def read_export(path: Path | str, dataset: Dataset) -> Export:
    """Read `table.csv` or `witness.csv`; a 422 `invalid_export` if it does not fit `dataset`."""

    def invalid(cause: str) -> ServiceError:
        detail = f"{quoted(Path(path).name)} is not a table of this dataset: {cause}."
        return ServiceError(422, "invalid_export", f"{detail} Download it again.")

    expected = [_read_back(name) for name in (*dataset.feature_names, dataset.label)]
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            header = next(csv.reader(file), [])
        if header not in (expected, [ROW_INDEX, *expected]):
            raise invalid("its header is not the features and then the label")
        has_index = len(header) > len(expected)
        types = [pl.Int64] * has_index + [pl.Float64] * len(dataset.feature_names) + [pl.String]
        with open(path, "rb") as content:
            schema = {str(position): dtype for position, dtype in enumerate(types)}
            frame = pl.read_csv(content, has_header=False, skip_rows=1, schema=schema)
    except (pl.exceptions.PolarsError, UnicodeError, csv.Error) as error:
        raise invalid(f"it cannot be read ({quoted(str(error))})") from None
    if frame.height != dataset.n_rows:
        raise invalid(f"it has {frame.height:,} rows, not {dataset.n_rows:,}")
    features = frame[:, int(has_index) : -1].to_numpy(order="c", writable=True)
    if any(frame.null_count().row(0)) or not np.isfinite(features).all():
        raise invalid("a cell is empty or not finite")
    labels = frame[:, -1]
    if not labels.is_in([_read_back(entry.value) for entry in dataset.classes]).all():
        raise invalid("a label is none of the classes")
    if dataset.positive is None:
        raise invalid("the dataset has no positive class")
    signs = np.where((labels == _read_back(dataset.positive)).to_numpy(), 1.0, -1.0)
    if has_index:
        return Export(features, signs, frame[:, 0].to_numpy())
    return Export(features, signs, None if dataset.n_dropped else np.arange(dataset.n_rows))
