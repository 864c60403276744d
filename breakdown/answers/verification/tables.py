"""Binds the tables to the ids that the request names."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from api_schemas.problems import ServiceError
from breakdown.answers.encoding import Encoding, NumericColumn
from breakdown.answers.folding import as_needed, lines_after
from breakdown.answers.identity import HASHED_WARNINGS, dataset_id
from breakdown.answers.leaks import table_warnings
from breakdown.answers.table import Table
from breakdown.answers.verification.evidence import NOT_CHECKED, Evidence, Rejected, require
from breakdown.answers.verification.witnesses import check_sizes
from breakdown.sparse_rows import differing_rows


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


def as_the_job_saw(evidence: Evidence) -> Evidence:
    """A folded table's witness.csv is checked here, since the job may have unfolded the table."""
    table, witness = evidence.table, getattr(evidence.result, "witness", None)
    if not table.dataset.folded:
        return evidence
    if evidence.contaminated is not None and witness is not None:
        check_sizes(witness, table)
        changes = witness.replacements, witness.dropped_row_indices, witness.inserted
        try:
            due = lines_after(table, *changes, witness.dropped_counts)
        except ValueError as error:
            raise Rejected(f"The witness names {error}.") from error
        features, signs, weights = evidence.contaminated
        labelled = replace(table, class_index=due.class_index)
        labels = due.class_index if table.dataset.positive is None else labelled.signs()
        same = np.array_equal(signs, labels) and np.array_equal(weights, due.weights)
        same = same and not differing_rows(features, due.features(table)).any()
        require(same, "witness.csv is not the clean table with the result's changes.")
    return replace(evidence, table=as_needed(table, evidence.request), contaminated=None)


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
        yield f"{NOT_CHECKED} the upload's warnings {', '.join(others)}, which its id leaves out."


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
