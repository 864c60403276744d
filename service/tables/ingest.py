"""Storing a dataset. These run in a reader: each takes a body last, and returns the answer's."""

from dataclasses import replace
from typing import IO

from api_schemas.datasets import DatasetOptions, FileOptions, InlineDataset
from service.tables.bodies import parsed_form, parsed_json
from service.tables.cells import Cells
from service.tables.encode import encode
from service.tables.files import read_file
from service.tables.limits import TableLimits
from service.tables.structured import read_inline, without_blank_rows
from workers.datasets import Datasets
from workers.store import FolderStore

_WDBC_CREDIT = (
    "Breast Cancer Wisconsin (Diagnostic), by W. H. Wolberg, W. N. Street and O. L. Mangasarian; "
    "UCI Machine Learning Repository, as bundled with scikit-learn."
)


def store_file(
    store: FolderStore, limits: TableLimits, content_type: str, body: IO[bytes]
) -> bytes:
    with parsed_form(body, content_type, FileOptions, store.scratch) as (file, options):
        cells = read_file(file, options, [options.label], limits)
    return _store(store, cells, options, limits)


def store_inline(store: FolderStore, limits: TableLimits, body: IO[bytes]) -> bytes:
    inline = parsed_json(body, InlineDataset)
    cells = without_blank_rows(read_inline(inline.columns, inline.rows, inline.decimal, limits))
    return _store(store, cells, inline, limits)


def store_wdbc(store: FolderStore, limits: TableLimits, _: IO[bytes]) -> bytes:
    from sklearn.datasets import load_breast_cancer  # Too slow an import for every upload.

    sample = load_breast_cancer()
    names = [*(name.replace(" ", "_") for name in sample.feature_names), "diagnosis"]
    labels = [name[0].upper() for name in sample.target_names[sample.target]]
    rows = [[*row, label] for row, label in zip(sample.data.tolist(), labels, strict=True)]
    cells = read_inline(names, rows, None, limits)
    return _store(store, cells, DatasetOptions(label="diagnosis"), limits, _WDBC_CREDIT)


def _store(
    store: FolderStore,
    cells: Cells,
    options: DatasetOptions,
    limits: TableLimits,
    credit: str | None = None,
) -> bytes:
    table, encoding = encode(cells, options, limits)
    table = replace(table, dataset=table.dataset.model_copy(update={"credit": credit}))
    return Datasets(store).save(table, encoding).model_dump_json().encode()
