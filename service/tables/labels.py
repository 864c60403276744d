"""The label's classes and which of them is positive, and the rows' weights or counts."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.problems import Fault, ServiceError
from breakdown.api_schemas.spelling import class_named
from breakdown.arrays import Floats
from breakdown.data.encoding import ABSENT
from breakdown.data.levels import Levels
from breakdown.data.spelling import spelling
from breakdown.data.table import Table
from breakdown.data.weights import (
    MOST_COPIES,
    MOST_FOLDED_COPIES,
    WEIGHT_RANGE,
    copies_of,
    folds,
    is_weight,
    weighted,
)
from breakdown.service.tables.cells import DROPPED, Cells, Findings, Flaw
from breakdown.service.tables.column_types import checked_levels
from breakdown.service.tables.limits import TableLimits
from breakdown.service.tables.numbers import Kind, classify, read_numbers, settle_numbers
from breakdown.service.tables.selection import Selection
from breakdown.sparse_rows import mean_entries
from breakdown.wording import counted, listed, named, quoted

_ONE_CLASS = Flaw(
    "one_class", "A classifier needs two classes, but {}. Add rows, or choose another `label`."
)
_ONE_CLASS_LEFT = Flaw(
    "one_class",
    "Once the rows with missing values are dropped, {}. Name the columns that lack most values in "
    "`exclude`, or set `missing` to `impute`.",
)
_ONE_CLASS_WEIGHS = Flaw(
    "one_class",
    "Once the rows with the weight 0 or a missing value are dropped, {}. Check the weights.",
)
_UNKNOWN_POSITIVE = Flaw("unknown_positive", "`positive` is {}. Set it to one of them.")
MISSING_LABEL = Flaw(
    "missing_label",
    "The label is missing: {}. Fill it in, or set `missing` to `drop` or `impute`, both of which "
    "leave such rows out. Remove any row of units or totals.",
)
_MANY_CLASSES = Flaw(
    "many_classes",
    "The label has {}. Jobs that compare two classes need `positive`, the class to run against "
    "the rest. If you expected two, look for a misspelling.",
)
_AGAINST_THE_REST = Flaw("one_against_the_rest", "The label has {} is run against all the others.")
_BALANCE = Flaw(
    "class_balance_shifted",
    "Dropping rows changed the share of {}. Values may not be missing at random; setting "
    "`missing` to `impute` keeps the rows.",
)
_INVALID_WEIGHT = Flaw(
    "invalid_weight",
    f"A weight must be {WEIGHT_RANGE}, but {{}}. Correct it.",
)
_MISSING_WEIGHT = Flaw(
    "missing_weight",
    "A weight is missing: {}. Fill it in, or set `missing` to `drop` or `impute`, both of which "
    "leave such rows out.",
)
_ZERO_WEIGHT = Flaw("zero_weights", "Left out for having the weight 0: {}.")
_AS_A_NUMBER = "if the label is a quantity, set `outcome` to `number` for a regression"
_MOST_NUMBERED_CLASSES = 20
_NOTABLE_SHIFT = 0.05
"""Of a class's share, or a fifth of that share if it is small."""


def read_label(
    cells: Cells,
    selection: Selection,
    positive: str | None,
    drops: bool,
    most_levels: int,
    findings: Findings,
) -> Levels | None:
    """None if it is refused for having too many classes."""
    column, name = selection.label, cells.name(selection.label)
    is_named = column in selection.categorical
    label = checked_levels(cells, column, most_levels, is_named, findings, _AS_A_NUMBER)
    if label is None:
        return None
    absent = np.flatnonzero(label.codes == ABSENT)
    if len(absent) and not drops:
        note = f" ({counted(len(absent), 'row')} in all)" if len(absent) > 1 else ""
        findings.refuse(MISSING_LABEL, cells.fault(absent[0], column, note))
    if len(label.names) < 2:
        findings.refuse(_ONE_CLASS, _too_few(name, label))
    else:
        _find_positive(name, label, positive, findings)
    return label


def kept_classes(
    name: str,
    label: Levels,
    kept: NDArray[np.bool_],
    positive: str | None,
    findings: Findings,
    weights: NDArray[np.float64] | None = None,
) -> tuple[Levels, str | None]:
    """The classes of the kept rows, and the positive one."""
    flaw = _ONE_CLASS_LEFT if weights is None or weights.all() else _ONE_CLASS_WEIGHS
    weights = np.ones(len(kept)) if weights is None else weights
    classes = label.among(kept & (weights > 0))
    if len(classes.names) < 2:
        findings.refuse(flaw, _too_few(name, classes))
        return classes, None
    before, after = (
        np.bincount(label.codes[rows], weights[rows], len(label.names))
        for rows in (label.codes != ABSENT, kept)
    )
    shares = zip(label.names, before / before.sum(), after / after.sum(), strict=True)
    for value, old, new in shares:
        if old and abs(new - old) >= min(_NOTABLE_SHIFT, old / 5):
            findings.warn(_BALANCE, name, f"{quoted(value)} from {old:.1%} to {new:.1%}")

    chosen = _find_positive(name, classes, positive, findings)
    if len(classes.names) == 2:
        return classes, chosen or classes.names[1]
    sizes = zip(classes.names, np.bincount(classes.codes), strict=True)
    entry = f"{len(classes.names)} classes: " + listed([f"{quoted(v)} ({n:,})" for v, n in sizes])
    if chosen is None:
        findings.warn(_MANY_CLASSES, name, entry)
    else:
        findings.warn(_AGAINST_THE_REST, name, f"{entry}. {quoted(chosen)}")
    return classes, chosen


def quantity_warnings(dataset: Dataset) -> list[Notice]:
    """Of classes that are many, and all numbers."""
    values = pl.Series(dataset.class_values, dtype=pl.String)
    if len(values) <= _MOST_NUMBERED_CLASSES or np.isnan(classify(values)[0]).any():
        return []
    message = (
        f"The label has {len(values):,} different numbers, and each was read as a class; "
        f"{_AS_A_NUMBER}."
    )
    return [Notice(code="label_may_be_a_number", message=message, columns=[dataset.label])]


def _too_few(name: str, label: Levels) -> Fault:
    content = f"only one class, {quoted(label.names[0])}" if label.names else "no values"
    return Fault(field="label", column=name, message=f"the label {quoted(name)} has {content}")


def labelled_class(text: str, classes: list[str], value_labels: dict[str, str]) -> str | None:
    """The class of this name, or else of this code."""
    by_code = value_labels.get(spelling(text), text)
    return class_named(text, classes) or class_named(by_code, classes)


def _find_positive(
    name: str, label: Levels, positive: str | None, findings: Findings
) -> str | None:
    if positive is None:
        return None
    if found := labelled_class(positive, label.names, label.value_labels):
        return found
    entry = f"{quoted(positive)}, but the classes of {quoted(name)} are {named(label.names, 20)}"
    findings.refuse(_UNKNOWN_POSITIVE, Fault(field="positive", column=name, message=entry))
    return None


def read_weights(
    cells: Cells, column: int, decimal: str | None, drops: bool, findings: Findings
) -> Floats:
    """0 for each row that is left out."""
    numbers, name = read_numbers(cells, [column]), cells.name(column)
    settle_numbers(cells, [column], numbers, [0], decimal, findings, _INVALID_WEIGHT)
    weights, kinds = numbers.values[:, 0], numbers.kinds[:, 0]
    if len(wrong := np.flatnonzero(np.isfinite(weights) & ~is_weight(weights))):
        findings.refuse(_INVALID_WEIGHT, cells.fault(wrong[0], column))
    absent = np.flatnonzero(np.isin(kinds, [Kind.MISSING, Kind.MISSING_WORD]))
    if len(absent) and drops:
        findings.warn(DROPPED, name, f"{len(absent):,} in the weight {quoted(name)}")
    elif len(absent):
        note = f" ({counted(len(absent), 'row')} in all)" * (len(absent) > 1)
        findings.refuse(_MISSING_WEIGHT, cells.fault(absent[0], column, note))
    if zeros := int((weights == 0).sum()):
        findings.warn(_ZERO_WEIGHT, name, counted(zeros, "row"))
    return np.where(is_weight(weights), weights, 0.0)


def with_weights(
    table: Table, weights: Floats, name: str, option: str, limits: TableLimits
) -> Table:
    """`weights` are those of the table's rows, and `option` is the `weight_option`."""
    if option == "weight_column":
        return weighted(table, weights, name, are_counts=False)
    copies = copies_of(weights)
    most = min(MOST_COPIES, int(limits.max_cells / mean_entries(table.features)))
    if table.row_ids is not None:
        mean_length = copies @ [*map(len, table.row_ids)] / copies.sum()
        most = min(most, int(limits.max_decompressed_bytes / (mean_length + 4)))
    most = MOST_FOLDED_COPIES if folds(copies) and not table.dataset.is_for_regression else most
    if copies.sum() > max(most, len(weights)):
        detail = (
            f"The counts in {quoted(name)} stand for {copies.sum():,.15g} rows, and the limit for "
            f"this table is {most:,}. If they are sampling weights, set `weight_column` instead."
        )
        raise ServiceError(413, "weights_too_large", detail)
    return weighted(table, weights, name, are_counts=True)
