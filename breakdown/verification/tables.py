"""Binds the tables to the ids that the request names."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from breakdown.api_schemas.problems import ServiceError
from breakdown.data.encoding import Encoding, NumericColumn
from breakdown.data.identity import HASHED_WARNINGS, dataset_id
from breakdown.data.leaks import table_warnings
from breakdown.data.table import Table
from breakdown.verification.evidence import NOT_CHECKED, NOTE, Evidence, Rejected, require
from breakdown.wording import named


def check_tables(evidence: Evidence) -> Iterator[str]:
    request, table = evidence.request, evidence.table
    same = evidence.certificate.dataset_id == request.dataset_id == table.dataset.id
    require(same, "The job, the certificate and dataset.json do not name the same dataset.")
    yield from _check_id("table", table)
    test, test_id = evidence.given_test, getattr(request, "test_dataset_id", None)
    require((test and test.dataset.id) == test_id, "The test table is not the request's.")
    if test is not None:
        yield from _check_id("test table", test)
    try:
        resolved = evidence.admitted()[0]
    except ServiceError as error:
        raise Rejected(f"The request cannot run on this table. {error}") from error
    require(resolved == request, "The request lacks defaults that a job would have filled in.")


def _check_id(name: str, table: Table) -> Iterator[str]:
    dataset, encoding = table.dataset, table.given_encoding
    changed = f"The {name} is not the dataset {dataset.id}: it or its description has changed."
    counts = np.bincount(table.class_index, table.copies, len(dataset.classes)).tolist()
    described = counts == [entry.count for entry in dataset.classes]
    require(described and _has_its_copies(table), changed)
    if dataset.stored_entries is not None:
        require(encoding and encoding.sparse_columns == dataset.feature_names, changed)
    if encoding is None and (dataset.indicator_features or dataset.id_column):
        yield (
            f"{NOT_CHECKED} that the {name} is the dataset {dataset.id}. Its categories or row ids "
            "were not saved. Give your own file with --table, or download the evidence again."
        )
        return
    encodings = _of_numbers(table) if encoding is None else [encoding]
    require(any(dataset_id(table, one) == dataset.id for one in encodings), changed)
    yield f"The {name} is the dataset {dataset.id}."
    rebuilt = table_warnings(table)
    if others := sorted({w.code for w in dataset.warnings if w not in rebuilt} - HASHED_WARNINGS):
        yield f"{NOTE} the upload's warnings {named(others)} cannot be rebuilt from the table."


def _has_its_copies(table: Table) -> bool:
    """Rows are in order, and those that share an index are the equal copies of a counted one."""
    dataset, steps, weights = table.dataset, np.diff(table.row_indices), table.weights
    if dataset.weight_column is not None or dataset.folded:
        positive = weights is not None and weights.min() > 0
        counted = dataset.count_column is not None
        whole = int(table.copy_counts().sum()) == dataset.n_rows
        return bool((steps > 0).all() and positive and whole and counted == dataset.folded)
    if dataset.count_column is None:
        return bool((steps > 0).all()) and weights is None
    later = np.flatnonzero(steps == 0) + 1
    arrays: list[Any] = [table.features, table.class_index, *([] if weights is None else [weights])]
    return (
        bool((steps >= 0).all())
        and not any((each[later] != each[later - 1]).sum() for each in arrays)
        and (weights is None or bool(((weights > 0) & (weights <= 1)).all()))
    )


def _of_numbers(table: Table) -> list[Encoding]:
    """With and without imputation. Filling in a column's median leaves its median as it was."""
    names, medians = table.dataset.feature_names, np.median(table.features, axis=0).tolist()
    return [
        Encoding(columns=[NumericColumn(name=n, fill=f) for n, f in zip(names, fills, strict=True)])
        for fills in ([None] * len(names), medians)
    ]
