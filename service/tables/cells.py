"""A table as text, whatever format it came in, and the faults that are found in it.

Cells are read as text and interpreted later, by one set of rules: readers that infer types misread
late cells in silence. Only a column that its file declares to be numbers stays numbers.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.datasets import MOST_WARNED_COLUMNS
from breakdown.api_schemas.problems import Fault, ServiceError
from breakdown.arrays import Bools
from breakdown.wording import clipped, counted, listed, named, quoted

Indices = NDArray[np.int64]
BLOCK_CELLS = 250_000
NO_HEADER = "If the file has no header, set `header` to false."


class Matrix(NamedTuple):
    rows: Any
    """As `sparse_rows.canonical` gives them."""
    names: list[str]


@dataclass(frozen=True)
class Cells:
    names: list[str]
    """Empty for a column with no name."""
    text: pl.Series
    """The cells of all but the `typed` columns, row after row: stripped, and "" where empty."""
    starts: Indices
    """Where each data row begins in `text`."""
    lines: Indices
    """Each data row's number where the user sees it."""
    line_word: str
    """How to cite such a number, as "line {}"."""
    delimiter: str | None = None
    """None for a format that stores numbers as numbers, where 1.234 is never in doubt."""
    nested: Collection[int] = ()
    """The columns that hold lists, objects, bytes or another type that has no text."""
    typed: Mapping[int, pl.Series] = field(default_factory=dict)
    """The columns stored as numbers, with one entry for each data row."""
    decimal: str | None = None
    """The mark with which those are written, where they serve as labels, levels or ids."""
    index: Collection[int] = ()
    """The columns that the file says name its rows."""
    categorical: Collection[int] = ()
    """The columns that the file says are categories."""
    missing_values: Sequence[str] | None = None
    """The texts that mean missing, if they are not the usual ones."""
    matrix: Matrix | None = None
    """Sparse features, which are none of `names`."""
    lists: Mapping[str, range] = field(default_factory=dict)
    """The columns that each list of numbers was spread over, which its name stands for."""
    value_labels: Mapping[int, Mapping[str, str]] = field(default_factory=dict)
    """For columns of codes, the label that the file gives to each code's `spelling`."""
    weights: Mapping[int, str] = field(default_factory=dict)
    """The column that the file says weighs its rows, with the option that would say so."""
    widens_floats: bool = False
    """A float32 keeps its exact value, which is what pandas hands to statsmodels."""

    def __post_init__(self) -> None:
        repeated = [name for name, count in Counter(self.names).items() if name and count > 1]
        if repeated:
            raise ServiceError(
                422,
                "duplicate_columns",
                f"The header repeats {named(repeated)}. Give each column a name of its own."
                + f" {NO_HEADER}" * (self.delimiter is not None),
                [Fault(column=name, message="Repeated in the header.") for name in repeated[:100]],
            )
        if not self.n_rows:
            raise empty_table()

    @property
    def n_rows(self) -> int:
        return len(self.starts)

    @property
    def file_lines(self) -> Indices | None:
        """`lines`, if they are those of a text file or a sheet."""
        return self.lines if self.line_word in ("line {}", "row {} of the sheet") else None

    def name(self, column: int) -> str:
        return self.names[column] or f"column_{column + 1}"

    def place(self, row: int) -> str:
        return self.line_word.format(self.lines[row])

    def cell(self, row: int, column: int) -> str:
        if column in self.typed:
            return self._written(self.typed[column].slice(int(row), 1))[0]
        return self.text[int(self.starts[row] + self._offsets[column])]

    def fault(self, row: int, column: int, note: str = "") -> Fault:
        value, name = self.cell(row, column), self.name(column)
        shown = quoted(value) if value else "an empty cell"
        return Fault(
            message=f"{quoted(name)} has {shown} at {self.place(row)}{note}",
            column=name,
            row=int(row),
            value=clipped(value),
        )

    def blocks(self, columns: Sequence[int]) -> Iterator[tuple[slice, pl.Series]]:
        """Runs of rows, each with its cells in these columns of text, row after row."""
        offsets, width = self._offsets[list(columns)], len(self.names) - len(self.typed)
        step = max(1, BLOCK_CELLS // width)
        for first in range(0, self.n_rows, step):
            starts = self.starts[first : first + step]
            span = self.text.slice(int(starts[0]), int(starts[-1] - starts[0]) + width)
            wanted = ((starts - starts[0])[:, None] + offsets).ravel()
            whole = len(wanted) == len(span) and np.array_equal(wanted, np.arange(len(span)))
            yield slice(first, first + len(starts)), span if whole else span.gather(wanted)

    def column(self, column: int) -> pl.Series:
        if column in self.typed:
            return self._written(self.typed[column])
        return pl.concat([block for _, block in self.blocks([column])])

    @cached_property
    def _offsets(self) -> Indices:
        """Each column's place within a row of `text`."""
        return np.cumsum([column not in self.typed for column in range(len(self.names))]) - 1

    def _written(self, numbers: pl.Series) -> pl.Series:
        text = numbers.cast(pl.String).fill_null("").alias("")
        return text.str.replace(".", self.decimal or ".", literal=True)


def empty_table() -> ServiceError:
    return ServiceError(
        422, "empty_table", "The table has no data. Send a header and at least one row under it."
    )


def none_left() -> ServiceError:
    detail = "Every row lacks a value or has no weight, so none is left. Fill them in."
    return ServiceError(422, "empty_table", detail)


def filled(text: pl.Series) -> NDArray[np.bool_]:
    return (text != "").to_numpy()


def row_after_row(columns: Sequence[pl.Series]) -> pl.Series:
    """The cells of equally long columns of text, in the form of `Cells.text`."""
    height, width = len(columns[0]) if columns else 0, len(columns)
    step = max(1, 16 * BLOCK_CELLS // max(1, width))
    parts = [pl.Series([], dtype=pl.String)]
    for first in range(0, height, step):
        block = pl.concat([column.slice(first, step) for column in columns], rechunk=True)
        order = np.arange(len(block)).reshape(width, -1).T.ravel()
        parts.append(block.gather(order).fill_null("").str.strip_chars().alias(""))
    return pl.concat(parts)


_MOST_FAULTS = 100


@dataclass(frozen=True)
class Flaw:
    """A kind of problem. `sentence` has a `{}` for the list of places that have it."""

    code: str
    sentence: str


DROPPED = Flaw("rows_dropped", "Rows were dropped for missing values: {}.")


@dataclass
class Findings:
    """What is wrong with a table, gathered so that one answer names it all."""

    _errors: dict[Flaw, list[Fault]] = field(default_factory=dict)
    _warnings: dict[Flaw, list[tuple[str, str]]] = field(default_factory=dict)

    def refuse(self, flaw: Flaw, fault: Fault) -> None:
        """The fault's message is this place's entry in the flaw's list."""
        self._errors.setdefault(flaw, []).append(fault)

    def warn(self, flaw: Flaw, column: str, entry: str) -> None:
        self._warnings.setdefault(flaw, []).append((column, entry))

    def lacking(
        self, cells: Cells, column: int, absent: Bools, rule: str, refused: Flaw, imputed: Flaw
    ) -> None:
        """Of a column's missing cells, under the upload's `missing` rule."""
        name, count, row = cells.name(column), int(absent.sum()), int(absent.argmax())
        if rule == "error":
            entry = f"{quoted(name)} lacks {counted(count, 'value')} (first at {cells.place(row)})"
            fault = Fault(column=name, row=row, value=cells.cell(row, column), message=entry)
            self.refuse(refused, fault)
        else:
            self.warn(DROPPED if rule == "drop" else imputed, name, f"{count:,} in {quoted(name)}")

    def raise_errors(self) -> None:
        """One 422 for everything found so far, under the code of the first."""
        if not self._errors:
            return
        sentences = [
            flaw.sentence.format(listed([fault.message for fault in faults]))
            for flaw, faults in self._errors.items()
        ]
        if len(sentences) > 1:
            numbered = (f"({i}) {sentence}" for i, sentence in enumerate(sentences, 1))
            sentences = [f"The table has {len(sentences)} problems.", *numbered]
        faults = [
            fault.model_copy(
                update={"message": flaw.sentence.format(fault.message), "code": flaw.code}
            )
            for flaw, found in self._errors.items()
            for fault in found[:_MOST_FAULTS]
        ]
        raise ServiceError(422, next(iter(self._errors)).code, " ".join(sentences), faults)

    def notices(self) -> list[Notice]:
        return [
            Notice(
                code=flaw.code,
                message=flaw.sentence.format(listed([entry for _, entry in found])),
                columns=[*dict.fromkeys(column for column, _ in found)][:MOST_WARNED_COLUMNS],
            )
            for flaw, found in self._warnings.items()
        ]
