"""The rows that a result names, in the user's own terms: what `rows.csv` holds."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from breakdown.api_schemas.datasets import Cell
from breakdown.api_schemas.problems import ServiceError
from breakdown.api_schemas.witnesses import BadRows, Insertion, Replacement
from breakdown.arrays import Ints
from breakdown.data.encoding import own_row
from breakdown.data.table import Table
from breakdown.wording import listed, quoted

Listed = TypeVar("Listed")

_LINES_AT_ONCE = 1000
_PLAIN_NUMBER = re.compile(r"[-+]?[0-9]*\.?[0-9]+")
_FORMULA_STARTS = tuple("=+-@＝＋－＠'")


@dataclass(frozen=True)
class ListedRow:
    row_index: int | None
    """None if it is inserted."""
    change: str
    new_label: str | float | None = None
    """A class, or an outcome."""
    count: int = 1
    features: list[float] | None = None
    feature_indices: list[int] | None = None
    own_row: Mapping[str, Cell] | None = None
    """The point in the user's own columns, if the witness gives that."""
    figures: Mapping[str, Cell] = field(default_factory=dict)


def rows_named(result: Any, of: str | None = None) -> list[ListedRow]:
    """A ranking keeps its order, and other rows are sorted. Raises a 404 if it has no such list."""
    lists = dict(_lists(result))
    if of is None and result.kind in ("breakdown", "guarantee") and result.witness is None:
        detail = "This job found no witness. A higher `effort` or another `contamination` may."
        raise ServiceError(404, "rows_not_found", detail)
    if not lists:
        detail = (
            f"A `{result.kind}` job names no rows. They come from `breakdown`, `guarantee`, "
            "`influence`, `overlap` and `depth` jobs."
        )
        raise ServiceError(404, "rows_not_found", detail)
    return [*chosen(lists, of)]


def chosen(lists: Mapping[str, Listed], of: str | None) -> Listed:
    """By default the first. Raises a 404 that names them."""
    if of is not None and of not in lists:
        detail = f"This result has no rows of {quoted(of)}. Set `of` to {listed([*lists], 40)}."
        raise ServiceError(404, "rows_not_found", detail)
    return lists[of or next(iter(lists))]


def as_counted(rows: list[ListedRow], table: Table) -> list[ListedRow]:
    """Without weights there is no `count` to show, so a point is listed once for each copy."""
    if table.dataset.weighted_by is not None:
        return rows
    return [row for row in rows for _ in range(row.count)]


def bad_rows_by_name(result: Any) -> dict[str, BadRows]:
    """By their metrics or their places in the result, the main one first."""
    found = {name: getattr(result, name, None) for name in ("witness", "relaxed_witness")}
    if result.kind == "guarantee":
        # A result that an earlier release stored has only this one.
        found |= {"accuracy": result.witness, **result.witnesses}
    for name in ("harm", "failed_trainings"):
        found |= {f"{name}.{at}": one.bad_rows for at, one in enumerate(getattr(result, name, ()))}
    return {name: each for name, each in found.items() if each is not None}


def _lists(result: Any) -> Iterator[tuple[str, Iterator[ListedRow]]]:
    for name, bad_rows in bad_rows_by_name(result).items():
        yield name, _changed(bad_rows)
    if result.kind == "overlap":
        for name in ("n_overlap", "n_complete"):
            bracket = getattr(result, name)
            yield name, _each(bracket.row_indices, bracket.counts, "dropped")
    if result.kind == "depth":
        yield "row_indices", _each(result.row_indices, result.counts, "dropped")
    if result.kind == "influence":
        yield "rows", _influential(result)
        yield "groups", _grouped(result)


def _each(indices: list[int], counts: list[int] | None, change: str) -> Iterator[ListedRow]:
    for index, count in zip(indices, counts or [1] * len(indices), strict=True):
        yield ListedRow(index, change, count=count)


def _changed(bad: BadRows) -> Iterator[ListedRow]:
    def becoming(row: ListedRow, new: Replacement | Insertion) -> ListedRow:
        point = new.features, new.feature_indices, new.row
        outcome = getattr(new, "outcome", None)
        label = new.label if outcome is None else outcome
        return ListedRow(row.row_index, row.change, label, row.count, *point)

    rows = [*_each(bad.dropped_row_indices, bad.dropped_counts, "dropped")]
    for one in bad.replacements:
        change = "flipped" if one.features is None else "replaced"
        change = change if one.outcome is None else "changed"
        rows += (becoming(row, one) for row in _each(one.row_indices, one.counts, change))
    yield from sorted(rows, key=lambda row: row.row_index or 0)
    for point in bad.inserted:
        yield becoming(ListedRow(None, "inserted", count=point.count), point)


def _influential(result: Any) -> Iterator[ListedRow]:
    for row in result.rows:
        yield ListedRow(row.row_index, "dropped", figures={"angle_degrees": row.angle_degrees})


def _grouped(result: Any) -> Iterator[ListedRow]:
    for place, group in enumerate(result.groups, 1):
        figures = {"group": place, "angle_degrees": group.angle_degrees}
        for row in _each(group.row_indices, group.counts, "dropped"):
            yield replace(row, figures=figures)


def old_labels(rows: list[ListedRow], table: Table) -> Sequence[str | float | None]:
    if table.outcomes is not None:
        outcomes: list[float] = table.outcomes[_positions(rows, table)].tolist()
        return outcomes
    codes = table.class_index[_positions(rows, table)].tolist()
    return [
        None if row.row_index is None else table.dataset.classes[code].value
        for row, code in zip(rows, codes, strict=True)
    ]


def groups_of(rows: list[ListedRow], table: Table, column: str) -> list[str | None]:
    _, names, codes = table.groups_of(column)
    places = codes[_positions(rows, table)].tolist()
    return [
        None if row.row_index is None else names[at] for row, at in zip(rows, places, strict=True)
    ]


def _positions(rows: list[ListedRow], table: Table) -> Ints:
    return np.searchsorted(table.row_indices, [row.row_index or 0 for row in rows])


def rows_csv(
    rows: list[ListedRow], table: Table, lines: Ints | None = None, by: str | None = None
) -> Iterator[bytes]:
    """`lines` is as `Table.lines`, and `by` a group column. A new point's own columns come last."""
    if by is not None:
        groups = zip(rows, groups_of(rows, table, by), strict=True)
        rows = [replace(row, figures={"group": group}) for row, group in groups]
    rows = as_counted(rows, table)
    dataset, noun = table.dataset, "label" if table.outcomes is None else "outcome"
    taken = ["row_index", "line", "change", f"old_{noun}", f"new_{noun}", "count"]
    taken += rows[0].figures if rows else ["group"] * (by is not None)
    columns = [name for name in dataset.group_columns if name != by and dataset.is_for_regression]
    other_groups = [groups_of(rows, table, name) for name in columns]
    ids, labels = table.ids_of(_positions(rows, table)), old_labels(rows, table)
    points = {id(row.features): row for row in rows if row.features}
    own = {
        key: row.own_row or own_row(table.encoding, row.features or [], row.feature_indices)
        for key, row in points.items()
    }
    names = [*dict.fromkeys(name for row in own.values() for name in row)]
    own_cells = {key: _line([row.get(name) for name in names]) for key, row in own.items()}
    weighted = dataset.weighted_by is not None

    header = [name for name in taken if weighted or name != "count"]
    if ids is not None:
        header.insert(1, free_name(dataset.id_column or "id", "id_", taken))
    header += [free_name(name, "group_", taken) for name in columns]
    yield (_line([*header, *(free_name(name, "new_", taken) for name in names)]) + "\n").encode()
    block = []
    for place, row in enumerate(rows):
        index = row.row_index
        cells = [
            index,
            *([] if ids is None else [None if index is None else ids[place]]),
            None if index is None or lines is None else int(lines[index]),
            row.change,
            labels[place],
            row.new_label,
            *[row.count] * weighted,
            *row.figures.values(),
            *(each[place] for each in other_groups),
        ]
        point = own_cells.get(id(row.features))
        block.append(_line(cells) + ("," * len(names) if point is None else f",{point}") + "\n")
        if len(block) == _LINES_AT_ONCE or place == len(rows) - 1:
            yield "".join(block).encode()
            block = []


def free_name(name: str, prefix: str, taken: list[str]) -> str:
    while name in taken:
        name = prefix + name
    taken.append(name)
    return name


def _line(cells: list[Any]) -> str:
    return ",".join(
        "" if cell is None else csv_field(cell) if isinstance(cell, str) else repr(cell)
        for cell in cells
    )


def csv_field(text: str) -> str:
    """A user's text as a cell. An apostrophe keeps a spreadsheet from running it as a formula."""
    if text.startswith(_FORMULA_STARTS) and not _PLAIN_NUMBER.fullmatch(text):
        text = "'" + text
    # Where the usual separator is the semicolon, spreadsheets split at that too.
    text = re.sub(r";(?=\s*[=+\-@])", ";'", text)
    return '"' + text.replace('"', '""') + '"' if re.search('[",;\t\r\n]', text) else text
