"""Checks that witness.csv is the clean table with the result's changes."""

import numpy as np

from api_schemas.witnesses import Insertion, Replacement
from breakdown.answers.retraining.bad_tables import BadTable
from breakdown.answers.verification.evidence import Evidence, require
from breakdown.answers.weights import Copies
from breakdown.sparse_rows import differing_rows


def check_file(evidence: Evidence) -> None:
    """Of a result whose witness is known to be permitted."""
    if evidence.contaminated is None:
        return
    (features, signs, *weights), table = evidence.contaminated, evidence.table
    witness, classes, n = evidence.result.witness, table.dataset.class_values, table.dataset.n_rows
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
    for one in witness.inserted:
        sources = np.append(sources, np.full(one.count, n + len(points)))
        labels = np.append(labels, np.full(one.count, classes.index(one.label)))
        points.append(one)
    if table.dataset.positive is not None:
        labels = np.where(labels == classes.index(table.dataset.positive), 1, -1)
    shares = np.ones(n) if table.weights is None else table.weights
    added = np.full(len(labels) - n + len(dropped), table.heaviest_copy)
    due = BadTable(sources, labels, np.append(np.delete(shares, dropped), added), points)
    same = (
        np.array_equal(signs, due.labels)
        and not differing_rows(features, due.features(table.features)).any()
        and all(np.array_equal(each, due.weights) for each in weights)
    )
    require(same, "witness.csv is not the clean table with the result's changes.")
