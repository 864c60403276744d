"""Storing a dataset. These run in a reader: each takes a body last, and returns the answer's."""

from dataclasses import replace
from typing import IO

from breakdown.api_schemas.datasets import DatasetOptions, FileOptions, InlineDataset
from breakdown.api_schemas.problems import ServiceError, refusal
from breakdown.results.admission import Described
from breakdown.service.tables.bodies import parsed_form, parsed_json
from breakdown.service.tables.cells import Cells
from breakdown.service.tables.encode import encode
from breakdown.service.tables.files import read_file
from breakdown.service.tables.like import encode_like
from breakdown.service.tables.limits import TableLimits
from breakdown.service.tables.samples import WDBC_CREDIT, wdbc
from breakdown.service.tables.structured import read_inline, without_blank_rows
from breakdown.workers.datasets import Datasets


def store_file(
    datasets: Datasets, limits: TableLimits, content_type: str, body: IO[bytes]
) -> bytes:
    with parsed_form(body, content_type, FileOptions) as (file, options):
        like = _training_table(datasets, options)
        names = [like.dataset.label, *like.encoding.column_names()] if like else []
        cells = read_file(file, options, [*filter(None, [options.label, *names])], limits)
    return _store(datasets, cells, options, limits, like)


def store_inline(datasets: Datasets, limits: TableLimits, body: IO[bytes]) -> bytes:
    inline = parsed_json(body, InlineDataset)
    like = _training_table(datasets, inline)
    cells = without_blank_rows(read_inline(inline.columns, inline.rows, inline.decimal, limits))
    return _store(datasets, cells, inline, limits, like)


def store_wdbc(datasets: Datasets, limits: TableLimits, _: IO[bytes]) -> bytes:
    cells = read_inline(*wdbc(), None, limits)
    options = DatasetOptions(label="diagnosis", positive="M")
    return _store(datasets, cells, options, limits, credit=WDBC_CREDIT)


def _training_table(datasets: Datasets, options: DatasetOptions) -> Described | None:
    if options.like is None:
        if options.label is None:
            detail = "`label` is required: name the column that holds each row's class."
            raise refusal("invalid_request", "label", detail)
        return None
    try:
        return datasets.described(options.like)
    except ServiceError as error:
        raise refusal(error.problem.code, "like", error.problem.detail) from error


def _store(
    datasets: Datasets,
    cells: Cells,
    options: DatasetOptions,
    limits: TableLimits,
    like: Described | None = None,
    credit: str | None = None,
) -> bytes:
    table = encode_like(cells, options, like, limits) if like else encode(cells, options, limits)[0]
    table = replace(table, dataset=table.dataset.model_copy(update={"credit": credit}))
    return datasets.save(table).model_dump_json().encode()
