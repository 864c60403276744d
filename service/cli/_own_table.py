"""`--table` and `--test`: the user's own files, read as their uploads were, and compared."""

import argparse
from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from breakdown.api_schemas.datasets import QUANTITIES, Dataset, FileOptions
from breakdown.api_schemas.problems import ServiceError
from breakdown.data.encoding import Encoding
from breakdown.data.spelling import MISSING_LEVEL
from breakdown.data.table import Table
from breakdown.results.admission import Described
from breakdown.service.cli._files import format_of_test, in_flags, in_test_flags
from breakdown.service.tables.cells import Cells
from breakdown.service.tables.encode import encode
from breakdown.service.tables.formats import read_file
from breakdown.service.tables.limits import TableLimits
from breakdown.service.tables.new_rows import encode_like
from breakdown.sparse_rows import differing_rows
from breakdown.verification import Evidence, Rejected
from breakdown.wording import named, quoted


def check_own_table(
    evidence: Evidence, path: Path, arguments: argparse.Namespace
) -> Generator[str, None, Evidence]:
    """Returns the evidence with the file's encoding and row ids, if it had none."""
    dataset, limits, flags = evidence.table.dataset, TableLimits(), _flags(arguments)
    cells = _cells(path, evidence.table, flags)
    flags = {"missing_values": evidence.table.encoding.missing_values} | flags
    columns = [cells.name(column) for column in range(len(cells.names))]
    columns += cells.matrix.names if cells.matrix else []
    implied = _implied_options(dataset, columns, "exclude" in flags)

    causes = []
    # A dataset does not say which of the two it was uploaded with.
    imputed = dataset.imputed_columns or _fills_groups(evidence.table)
    for missing in ("impute", "drop") if imputed else ("drop", "impute"):
        try:
            table = encode(cells, FileOptions(**implied | {"missing": missing} | flags), limits)
        except ServiceError as error:
            causes.append(in_flags(error.problem.detail))
            continue
        encoding = table.encoding
        if cause := _difference(table, encoding, evidence.table):
            causes.append(cause)
            continue
        yield f"The table is {path}, as an upload reads it."
        used = {dataset.label, dataset.id_column, *encoding.column_names()}
        used |= {dataset.weighted_by, *dataset.group_columns, *dataset.quantity_columns.values()}
        if unused := [name for name in columns if name not in used]:
            yield f"The model does not use its columns {named(unused, 20)}."
        if dataset.n_dropped:
            yield _left_out(dataset)
        if evidence.table.given_encoding is not None:
            return evidence
        with_ids = replace(evidence.table, row_ids=table.row_ids, given_encoding=encoding)
        return replace(evidence, table=with_ids)
    raise Rejected(
        f"The table is not {path}. {causes[0]} If it was uploaded with options, give them too."
    )


def check_own_test(evidence: Evidence, path: Path, arguments: argparse.Namespace) -> Iterator[str]:
    test = evidence.given_test
    if test is None:
        raise Rejected(f"The job has no test table, so its result is not about {path}.")
    dataset, flags = test.dataset, format_of_test(arguments)
    cells, training = _cells(path, test, flags, is_test=True), evidence.table
    implied = {"label": dataset.label, "id_column": dataset.id_column, "unseen": "baseline"}
    implied |= {"weight_column": dataset.weight_column, "count_column": dataset.count_column}
    implied |= _implied_groups(dataset, [])
    missing = "impute" if _fills_groups(test) else "drop" if dataset.n_dropped else "error"
    options = FileOptions(**implied, **flags, missing=missing)
    try:
        own = encode_like(cells, options, Described.of(training), TableLimits())
        cause = _difference(own, test.encoding, test)
    except ServiceError as error:
        cause = in_flags(error.problem.detail)
    if cause:
        raise Rejected(f"The test table is not {path}. {cause}")
    yield f"The test table is {path}, as an upload reads it."
    if dataset.n_dropped:
        yield _left_out(dataset)


def _left_out(dataset: Dataset) -> str:
    weightless = " or have the weight 0" * (dataset.weighted_by is not None)
    return f"It leaves out the {dataset.n_dropped:,} of its rows that lack a value{weightless}."


def _flags(arguments: argparse.Namespace) -> dict[str, Any]:
    flags = {name: getattr(arguments, name, None) for name in FileOptions.model_fields}
    return {name: value for name, value in flags.items() if value is not None}


def _cells(path: Path, table: Table, flags: dict[str, Any], *, is_test: bool = False) -> Cells:
    names = [table.dataset.label, *table.encoding.column_names()]
    try:
        return read_file(path.open("rb"), FileOptions(**flags), names, TableLimits())
    except ServiceError as error:
        cause = in_test_flags(str(error)) if is_test else str(error)
        raise OSError(f"{path} cannot be read. {in_flags(cause)}") from None


def _implied_options(dataset: Dataset, columns: list[str], excluding: bool) -> dict[str, Any]:
    numbers = set(dataset.feature_names) - set(dataset.indicator_features)
    categories = [
        name
        for name in columns
        if name not in numbers
        and name not in (dataset.label, dataset.id_column, dataset.weighted_by)
        and any(feature.startswith(f"{name}=") for feature in dataset.indicator_features)
    ]
    return {
        "positive": dataset.positive,
        **dataset.model_dump(include={"outcome", *QUANTITIES.values()}),
        "id_column": dataset.id_column,
        "weight_column": dataset.weight_column,
        "count_column": dataset.count_column,
        "include": [] if excluding else [*sorted(numbers), *categories],
        **_implied_groups(dataset, categories),
    }


def _implied_groups(dataset: Dataset, categories: list[str]) -> dict[str, Any]:
    """The upload has settled any doubt about their spellings."""
    texts = [name for name in dataset.group_columns if name not in dataset.feature_names]
    return {"group_columns": dataset.group_columns, "categorical": [*categories, *texts]}


def _fills_groups(table: Table) -> bool:
    return any(MISSING_LEVEL in each.names for each in table.groups)


def _beside_features(table: Table) -> list[Any]:
    """Each row's class and its `QUANTITIES`, or None for those that the table lacks."""
    classes = table.dataset.class_values
    labels = np.array(classes)[table.class_index] if classes else None
    return [labels, *(getattr(table, quantity) for quantity in QUANTITIES)]


def _difference(own: Table, encoding: Encoding, table: Table) -> str | None:
    if own.dataset.feature_names != table.dataset.feature_names:
        return f"The file gives the features {named(own.dataset.feature_names)}."
    same_rows = np.array_equal(own.row_indices, table.row_indices)
    if not same_rows or own.dataset.n_dropped != table.dataset.n_dropped:
        return f"The file keeps {own.dataset.n_rows:,} rows, and not the dataset's."
    changed = differing_rows(own.features, table.features)
    for mine, theirs in zip(_beside_features(own), _beside_features(table), strict=True):
        changed |= mine != theirs
    if changed.any():
        return f"They first differ in the row with the index {own.row_indices[changed.argmax()]}."
    if not np.array_equal(own.row_weights(), table.row_weights()):
        return "The rows' weights differ."
    read = {column: (names, codes.tolist()) for column, names, codes in own.groups}
    for column, names, codes in table.groups:
        if read.get(column) != (names, codes.tolist()):
            return f"The rows' groups in {quoted(column)} differ."
    if own.dataset.positive != table.dataset.positive:
        return "The positive class is another."
    if table.given_encoding is None:
        return None
    if own.row_ids != table.row_ids:
        return "The rows' ids differ."
    return None if encoding.columns == table.given_encoding.columns else "Its encoding is another."
