"""Checks that witness.csv is the clean table with the result's changes."""

import numpy as np

from breakdown.api_schemas.witnesses import BadRows, Insertion, Replacement
from breakdown.arrays import Floats, Ints
from breakdown.data.folding import lines_after
from breakdown.data.table import Table
from breakdown.data.weights import Copies
from breakdown.results.retraining.bad_tables import BadTable
from breakdown.sparse_rows import differing_rows
from breakdown.verification.evidence import Evidence, require
from breakdown.verification.witnesses import check_description


def check_file(evidence: Evidence) -> None:
    if evidence.contaminated is None:
        return
    (features, signs, *weights), table = evidence.contaminated, evidence.table
    check_description(witness := evidence.result.witness, table)
    rows, labels, shares = (_folded if table.dataset.folded else _unfolded)(witness, table)
    if table.dataset.positive is not None:
        labels = np.where(labels == table.dataset.class_values.index(table.dataset.positive), 1, -1)
    same = (
        np.array_equal(signs, labels)
        and not differing_rows(features, rows).any()
        and all(np.array_equal(each, shares) for each in weights)
    )
    require(same, "witness.csv is not the clean table with the result's changes.")


def _folded(witness: BadRows, table: Table) -> tuple[Floats, Ints, Floats]:
    """The features, classes and weights of a file that has each counted row once."""
    changes = witness.replacements, witness.dropped_row_indices, witness.inserted
    due = lines_after(table, *changes, witness.dropped_counts)
    return due.features(table), due.class_index.astype(np.int64), due.weights


def _unfolded(witness: BadRows, table: Table) -> tuple[Floats, Ints, Floats]:
    """Likewise, of one that has a line for each copy."""
    classes, n = table.dataset.class_values, table.dataset.n_rows
    copies, sources, labels = Copies(table), np.arange(n), table.class_index.astype(np.int64)
    points: list[Replacement | Insertion] = []
    for one in witness.replacements:
        rows = copies.take(one.row_indices, one.counts)
        labels[rows] = classes.index(one.label)
        if one.features is not None:
            sources[rows] = n + len(points)
            points.append(one)
    dropped = copies.take(witness.dropped_row_indices, witness.dropped_counts)
    sources, labels = np.delete(sources, dropped), np.delete(labels, dropped)
    for new in witness.inserted:
        sources = np.append(sources, np.full(new.count, n + len(points)))
        labels = np.append(labels, np.full(new.count, classes.index(new.label)))
        points.append(new)
    shares = np.ones(n) if table.weights is None else table.weights
    added = np.full(len(labels) - n + len(dropped), table.heaviest_copy)
    due = BadTable(sources, labels, np.append(np.delete(shares, dropped), added), points)
    return due.features(table.features), due.labels, due.weights
