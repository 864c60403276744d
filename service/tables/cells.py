"""A table as text, whatever format it came in.

Every cell is read as text and interpreted later, by one set of rules: readers that infer types
misread late cells in silence.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from api_schemas.problems import Fault, ServiceError
from service.tables.wording import clipped, named, quoted

Indices = NDArray[np.int64]
BLOCK_CELLS = 250_000


@dataclass(frozen=True)
class Cells:
    names: list[str]
    """Empty for a column with no name."""
    text: pl.Series
    """All cells, row after row: stripped, and "" where empty."""
    starts: Indices
    """Where each data row begins in `text`."""
    lines: Indices
    """Each data row's number where the user sees it."""
    line_word: str
    """How to cite such a number, as "line {}"."""
    delimiter: str | None = None
    """None for a format that stores numbers as numbers, where 1.234 is never in doubt."""
    nested: Collection[int] = ()
    """The columns that hold lists, objects or bytes."""

    def __post_init__(self) -> None:
        repeated = [name for name, count in Counter(self.names).items() if name and count > 1]
        if repeated:
            raise ServiceError(
                422,
                "duplicate_columns",
                f"The header repeats {named(repeated)}. Give each column a name of its own.",
                [Fault(column=name, message="Repeated in the header.") for name in repeated[:100]],
            )
        if not self.n_rows:
            raise empty_table()

    @property
    def n_rows(self) -> int:
        return len(self.starts)

    def name(self, column: int) -> str:
        return self.names[column] or f"column_{column + 1}"

    def place(self, row: int) -> str:
        return self.line_word.format(self.lines[row])

    def cell(self, row: int, column: int) -> str:
        return self.text[int(self.starts[row]) + column]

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
        """Runs of rows, each with its cells in these columns, row after row."""
        offsets = np.asarray(columns, dtype=np.int64)
        step = max(1, BLOCK_CELLS // len(self.names))
        for first in range(0, self.n_rows, step):
            starts = self.starts[first : first + step]
            span = self.text.slice(int(starts[0]), int(starts[-1] - starts[0]) + len(self.names))
            wanted = ((starts - starts[0])[:, None] + offsets).ravel()
            whole = len(wanted) == len(span) and np.array_equal(wanted, np.arange(len(span)))
            yield slice(first, first + len(starts)), span if whole else span.gather(wanted)

    def column(self, column: int) -> pl.Series:
        return pl.concat([block for _, block in self.blocks([column])])


def empty_table() -> ServiceError:
    return ServiceError(
        422, "empty_table", "The table has no data. Send a header and at least one row under it."
    )


def filled(text: pl.Series) -> NDArray[np.bool_]:
    return (text != "").to_numpy()


def row_after_row(columns: Sequence[pl.Series]) -> pl.Series:
    """The cells of equally long columns of text, in the form of `Cells.text`."""
    height, width = len(columns[0]), len(columns)
    step = max(1, 16 * BLOCK_CELLS // width)
    parts = [pl.Series([], dtype=pl.String)]
    for first in range(0, height, step):
        block = pl.concat([column.slice(first, step) for column in columns], rechunk=True)
        order = np.arange(len(block)).reshape(width, -1).T.ravel()
        parts.append(block.gather(order).fill_null("").str.strip_chars().alias(""))
    return pl.concat(parts)
