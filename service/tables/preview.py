"""Listing a file's columns as an upload would read them. This runs in a reader."""

from typing import IO

from breakdown.api_schemas.datasets import Column, ColumnList, ColumnsOptions
from breakdown.data.spelling import spelling
from breakdown.service.tables.bodies import parsed_form
from breakdown.service.tables.cells import Cells
from breakdown.service.tables.files import read_file
from breakdown.service.tables.limits import TableLimits
from breakdown.wording import clipped

_SAMPLED_COLUMNS, _SAMPLED_ROWS, _EXAMPLES = 1000, 10, 3


def list_columns(limits: TableLimits, content_type: str, body: IO[bytes]) -> bytes:
    with parsed_form(body, content_type, ColumnsOptions) as (file, options):
        cells = read_file(file, options, [*filter(None, [options.label])], limits)
    columns = [
        Column(
            name=cells.name(column),
            examples=_examples(cells, column) if column < _SAMPLED_COLUMNS else [],
            names_rows=not name or column in cells.index,
            role=cells.weights.get(column),
        )
        for column, name in enumerate(cells.names)
    ]
    features = cells.matrix.names if cells.matrix else []
    listed = ColumnList(n_rows=cells.n_rows, columns=columns, sparse_features=features)
    return listed.model_dump_json().encode()


def _examples(cells: Cells, column: int) -> list[str]:
    first = (cells.cell(row, column) for row in range(min(cells.n_rows, _SAMPLED_ROWS)))
    labels = cells.value_labels.get(column, {})
    shown = (labels.get(spelling(text), text) for text in first if text)
    return [*dict.fromkeys(map(clipped, shown))][:_EXAMPLES]
