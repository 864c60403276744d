"""The label's classes, and which of them is positive."""

import numpy as np
from numpy.typing import NDArray

from breakdown.api_schemas.problems import Fault
from breakdown.api_schemas.spelling import class_named
from breakdown.data.spelling import spelling
from breakdown.service.tables.cells import Cells
from breakdown.service.tables.findings import Findings, Flaw
from breakdown.service.tables.levels import ABSENT, Levels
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
_NOTABLE_SHIFT = 0.05
"""Of a class's share, or a fifth of that share if it is small."""


def check_label(
    cells: Cells, column: int, label: Levels, positive: str | None, drops: bool, findings: Findings
) -> None:
    name = cells.name(column)
    absent = np.flatnonzero(label.codes == ABSENT)
    if len(absent) and not drops:
        note = f" ({counted(len(absent), 'row')} in all)" if len(absent) > 1 else ""
        findings.refuse(MISSING_LABEL, cells.fault(absent[0], column, note))
    if len(label.names) < 2:
        findings.refuse(_ONE_CLASS, _too_few(name, label))
    else:
        _find_positive(name, label, positive, findings)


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
