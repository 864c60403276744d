"""An encoded table as CSV: the features in the table's units, then the label.

A counted row is written as its copies. After the label come any offsets, exposures and trials,
then any weights of rows or copies, and last a regression's groups.
A folded table has each row once; if a witness changes only some copies, they get a line of their
own. A sparse table's features are one column, of `place:value` pairs with spaces between.
Numbers are written with the fewest digits that give back the same float64.
"""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.guarantee import Scores
from breakdown.api_schemas.problems import ServiceError
from breakdown.api_schemas.witnesses import BadRows
from breakdown.arrays import Floats, Ints, row_blocks
from breakdown.data.bad_tables import NO_BAD_ROWS, BadTable, CleanRows
from breakdown.data.listed_rows import csv_field, free_name
from breakdown.data.table import Table
from breakdown.sparse_rows import canonical, compressed, differing_rows, mean_entries
from breakdown.wording import quoted

ROW_INDEX = "row_index"
_BLOCK_CELLS = 250_000
_SPARSE_COLUMN = "features"
_SCORE_COLUMNS = ("score", "proved_low", "proved_high", "status")
_CLASS_COLUMNS = ("predicted", "runner_up")
_THRESHOLD_COLUMNS = ("predicted", "score_threshold")


@dataclass(frozen=True)
class Export:
    features: NDArray[np.float64]
    signs: NDArray[np.float64]
    """With several classes, each row's place among them. Of a number, the outcomes."""
    class_index: NDArray[np.int32]
    row_indices: Ints | None
    """None if rows were dropped or weighted, and it was downloaded without `row_index=true`."""
    weights: NDArray[np.float64] | None = None
    quantities: dict[str, Floats] = field(default_factory=dict)
    groups: list[list[str]] = field(default_factory=list)
    """Each column's cells."""

    def table(self, dataset: Dataset) -> Table:
        """Without what its `Provenance` adds. It needs the `row_indices`."""
        assert self.row_indices is not None
        arrays = self.features, self.class_index, self.row_indices
        return Table(dataset, *arrays, None, weights=self.weights).with_quantities(self.quantities)

    def has_groups_of(self, table: Table, positions: Ints | slice = slice(None)) -> bool:
        written = table.groups if table.dataset.is_for_regression else ()
        due = [
            np.array([*map(_read_back, names)], object)[at[positions]] for _, names, at in written
        ]
        return self.groups == [cells.tolist() for cells in due]

    def is_written_from(self, table: Table, rows: BadTable) -> bool:
        dataset, due = table.dataset, _quantities(table, rows)
        signs = rows.labels if rows.outcomes is None else rows.outcomes
        if dataset.positive is not None:
            signs = np.where(signs == dataset.class_values.index(dataset.positive), 1, -1)
        return (
            np.array_equal(self.signs, signs)
            and not differing_rows(self.features, rows.features(table.features)).any()
            and (self.weights is None or np.array_equal(self.weights, rows.weights))
            and all(np.array_equal(self.quantities[name], due[name]) for name in due)
            and self.has_groups_of(table, rows.origins)
        )


def _quantities(table: Table, rows: BadTable) -> dict[str, Floats]:
    changed = {} if rows.outcomes is None else {"outcomes": rows.outcomes}
    return table.quantities(rows.origins) | changed


def csv_chunks(
    table: Table, bad_rows: BadRows = NO_BAD_ROWS, *, row_index: bool = False
) -> Iterator[bytes]:
    """In the order of a `BadTable`. Inserted rows have no index."""
    dataset, rows = table.dataset, BadTable.of(CleanRows.as_stored(table), bad_rows)
    yield (",".join(map(csv_field, [ROW_INDEX] * row_index + _columns(dataset))) + "\n").encode()
    labels = pl.Series([*map(csv_field, dataset.class_values)])
    numbers = [*_quantities(table, rows).values(), *[rows.weights] * dataset.has_row_weights]
    groups = table.groups if dataset.is_for_regression else ()
    group_names = [pl.Series([*map(csv_field, each.names)]) for each in groups]
    written = _written_rows if dataset.stored_entries is None else _written_entries
    step = max(1, int(_BLOCK_CELLS / (mean_entries(table.features) + 2)))
    for block in row_blocks(len(rows.origins), step):
        lines = written(rows.features(table.features, block))
        if rows.outcomes is None:
            lines = lines + "," + labels.gather(rows.labels[block])
        for values in numbers:
            lines = lines + "," + pl.Series(values[block]).cast(pl.String)
        for names, each in zip(group_names, groups, strict=True):
            lines = lines + "," + names.gather(each.codes[rows.origins[block]])
        if row_index:
            indices = pl.Series(table.row_indices[rows.origins[block]]).cast(pl.String)
            lines = indices.scatter(np.flatnonzero(rows.origins[block] < 0), "") + "," + lines
        yield "".join((lines + "\n").to_list()).encode()


def _written_rows(features: NDArray[np.float64]) -> pl.Series:
    return pl.Series(features.ravel()).cast(pl.String).reshape(features.shape).arr.join(",")


def _written_entries(rows: Any) -> pl.Series:
    rows = canonical(rows)
    pairs = pl.Series(rows.indices).cast(pl.String) + ":" + pl.Series(rows.data).cast(pl.String)
    ends, texts = rows.indptr.tolist(), pairs.to_list()
    return pl.Series([" ".join(texts[start:end]) for start, end in pairwise(ends)], dtype=pl.String)


def _columns(dataset: Dataset) -> list[str]:
    weights = [dataset.weighted_by or ""] * dataset.has_row_weights
    features = dataset.feature_names if dataset.stored_entries is None else [_SPARSE_COLUMN]
    label = [dataset.label] * (dataset.outcome == "class")
    columns = [*features, *label, *dataset.quantity_columns.values(), *weights]
    if not dataset.is_for_regression:
        return columns
    taken = [ROW_INDEX, *columns]
    return columns + [free_name(name, "group_", taken) for name in dataset.group_columns]


def scores_chunks(scores: Scores) -> Iterator[bytes]:
    """A limit that is not proved is an empty cell."""
    columns: dict[str, Sequence[object]] = {
        "score": scores.scores,
        "proved_low": scores.proved_low,
        "proved_high": scores.proved_high,
        "status": scores.status,
    }
    for name, cells in scores.class_columns().items():
        columns[name] = [*map(csv_field, cells)] if name in _CLASS_COLUMNS else cells
    if scores.row_ids is not None:
        columns = {_id_header(scores.id_column): [*map(csv_field, scores.row_ids)], **columns}
    yield (",".join(map(csv_field, [ROW_INDEX, *columns])) + "\n").encode()
    rows = zip(scores.row_indices, *columns.values(), strict=True)
    while block := [*islice(rows, _BLOCK_CELLS // len(columns))]:
        lines = (",".join("" if cell is None else str(cell) for cell in row) for row in block)
        yield ("\n".join(lines) + "\n").encode()


def _id_header(id_column: str | None) -> str:
    name = id_column or "id"
    taken = (ROW_INDEX, *_SCORE_COLUMNS, *_CLASS_COLUMNS, *_THRESHOLD_COLUMNS)
    return f"id_{name}" if name in taken else name


def read_scores(content: bytes, test: Table) -> Scores:
    """Read `scores.csv`; a 422 `invalid_export` if its lines are not those of the test table."""
    id_column, several = test.dataset.id_column, test.dataset.has_several_classes
    ids = [] if id_column is None else [_read_back(_id_header(id_column))]
    try:
        header, *lines = csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=""))
        has_threshold = header[-1] == _THRESHOLD_COLUMNS[-1]
        last = _CLASS_COLUMNS if several else _THRESHOLD_COLUMNS * has_threshold
        if header != [ROW_INDEX, *ids, *_SCORE_COLUMNS, *last]:
            raise ValueError
        columns = [*zip(*lines, strict=True)]
        spelt = {_read_back(value): value for value in test.dataset.class_values}
        classes: dict[str, Any] = {}
        if has_threshold:
            (classes["score_threshold"],) = {*columns.pop()}
        for name in reversed([each for each in last if each in _CLASS_COLUMNS]):
            classes[name] = [spelt.get(cell, cell) for cell in columns.pop()]
        indices, *names, scores, lows, highs, status = columns
        as_uploaded = {_read_back(name): name for name in test.row_ids or ()}
        return Scores.model_validate(
            {
                "row_indices": indices,
                "row_ids": [as_uploaded.get(name, name) for name in names[0]] if names else None,
                "id_column": id_column,
                "positive": [False] * len(indices)
                if several
                else (test.signs()[test.first_copies()] > 0).tolist(),
                "scores": scores,
                "proved_low": [cell or None for cell in lows],
                "proved_high": [cell or None for cell in highs],
                "status": status,
                **classes,
            }
        )
    except (ValueError, IndexError, csv.Error):
        detail = "scores.csv is not this job's scores. Download it again."
        raise ServiceError(422, "invalid_export", detail) from None


def _read_back(text: str) -> str:
    return "".join(next(csv.reader([csv_field(text)])))


def read_export(path: Path | str, dataset: Dataset, n_rows: int | None = None) -> Export:
    """Read `table.csv` or `witness.csv`; a 422 `invalid_export` if it does not fit `dataset`.

    `n_rows` is for a witness that drops or inserts rows.
    """
    # A folded witness's lines are not its rows, so they are left to be compared one by one.
    n_lines = dataset.n_stored_rows if n_rows is None else None if dataset.folded else n_rows

    def invalid(cause: str) -> ServiceError:
        detail = f"{quoted(Path(path).name)} is not a table of this dataset: {cause}."
        return ServiceError(422, "invalid_export", f"{detail} Download it again.")

    expected = [_read_back(name) for name in _columns(dataset)]
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            header = next(csv.reader(file), [])
        if header not in (expected, [ROW_INDEX, *expected]):
            raise invalid("its header is not the features and then the label")
        has_index = len(header) > len(expected)
        width, is_sparse = len(dataset.feature_names), dataset.stored_entries is not None
        types: list[type[pl.DataType]] = [pl.Int64] * has_index
        types += [pl.String] if is_sparse else [pl.Float64] * width
        label = len(types)
        types += [pl.String] * (dataset.outcome == "class")
        first = len(types)
        types += [pl.Float64] * (len(dataset.quantity_columns) + dataset.has_row_weights)
        last = len(types)
        types += [pl.String] * (len(header) - last)
        with open(path, "rb") as content:
            schema = {str(position): dtype for position, dtype in enumerate(types)}
            frame = pl.read_csv(content, has_header=False, skip_rows=1, schema=schema)
        entries = _read_entries(frame[:, label - 1], width) if is_sparse else None
    except (pl.exceptions.PolarsError, ValueError, csv.Error) as error:
        raise invalid(f"it cannot be read ({quoted(str(error))})") from None
    if n_lines not in (None, frame.height):
        raise invalid(f"it has {frame.height:,} rows, not {n_lines:,}")
    numbers = frame[:, has_index + is_sparse : label].to_numpy(order="c", writable=True)
    if any(frame.null_count().row(0)[has_index + is_sparse :]) or not np.isfinite(numbers).all():
        raise invalid("a cell is empty or not finite")
    features = numbers if entries is None else entries
    beside = [column.to_numpy() for column in frame.get_columns()[first:last]]
    quantities = dict(zip(dataset.quantity_columns, beside, strict=False))
    class_index, signs = np.zeros(frame.height, np.int32), quantities.get("outcomes")
    if signs is None:
        labels = frame[:, label]
        places = {_read_back(entry.value): place for place, entry in enumerate(dataset.classes)}
        if not labels.is_in([*places]).all():
            raise invalid("a label is none of the classes")
        class_index = labels.replace_strict(places, return_dtype=pl.Int32).to_numpy()
        signs = class_index.astype(float)
        if dataset.positive is not None:
            signs = np.where((labels == _read_back(dataset.positive)).to_numpy(), 1.0, -1.0)
    weights = beside[-1] if dataset.has_row_weights else None
    groups = [column.to_list() for column in frame.get_columns()[last:]]
    row_indices = None if dataset.n_dropped or dataset.weighted_by else np.arange(frame.height)
    row_indices = frame[:, 0].to_numpy() if has_index else row_indices
    return Export(features, signs, class_index, row_indices, weights, quantities, groups)


def _read_entries(cells: pl.Series, width: int) -> Any:
    """Raises a ValueError, or an error of polars, unless they are such pairs."""
    pairs = cells.fill_null("").str.extract_all(r"\S+")
    parts = pairs.explode().drop_nulls().str.splitn(":", 2).struct
    columns, entries = parts[0].cast(pl.Int64).to_numpy(), parts[1].cast(pl.Float64).to_numpy()
    if not np.all((columns >= 0) & (columns < width) & np.isfinite(entries)):
        raise ValueError("an entry is out of range")
    starts = np.append(0, np.cumsum(pairs.list.len().to_numpy(), dtype=np.int64))
    return canonical(compressed(entries, columns, starts, width))
