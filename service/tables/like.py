"""A test table: labelled rows, encoded as another dataset's were."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from breakdown.api_schemas.datasets import ClassCount, Dataset, DatasetOptions
from breakdown.api_schemas.problems import Fault, ServiceError, refusal
from breakdown.data.spelling import KnownLevels
from breakdown.data.table import Table
from breakdown.results.admission import Described
from breakdown.service.tables.cells import Cells
from breakdown.service.tables.findings import Findings, Flaw
from breakdown.service.tables.labels import MISSING_LABEL, labelled_class
from breakdown.service.tables.levels import ABSENT, UNSEEN, places_among
from breakdown.service.tables.limits import TableLimits
from breakdown.service.tables.new_rows import DROPPED, encode_new_rows
from breakdown.service.tables.selection import (
    Header,
    refuse_nested,
    weight_option,
    with_file_weights,
)
from breakdown.service.tables.structured import cell_text
from breakdown.service.tables.totals import refuse_totals
from breakdown.service.tables.weights import read_weights, with_weights
from breakdown.wording import counted, folded, named, quoted

_UNKNOWN_CLASS = Flaw(
    "unknown_class", "The training table has no such class: {}. Correct it, or remove the row."
)


def encode_like(
    cells: Cells, options: DatasetOptions, like: Described, limits: TableLimits
) -> Table:
    training, encoding = like
    _check_options(options, like)
    own = options.missing_values
    cells = replace(cells, missing_values=encoding.missing_values if own is None else own)
    if cells.weights and not _settles_weights(like, cells):
        options = with_file_weights(cells, options)
    findings = Findings()
    label, ids, weight_column = _own_columns(cells, options, training, findings)
    imputes = any(column.fill is not None for column in encoding.columns)
    drops = imputes or options.missing != "error"
    refuse_totals(cells, label, drops_unlabelled=drops)
    classes, weights = _classes(cells, label, like, findings, drops), np.ones(cells.n_rows)
    if weight_column is not None:
        weights = read_weights(cells, weight_column, options.decimal, drops, findings)
    new = encode_new_rows(
        cells,
        encoding,
        None if ids is None else cells.name(ids),
        decimal=options.decimal,
        unseen=options.unseen,
        limits=limits,
        missing=options.missing,
        findings=findings,
    )
    rows = np.flatnonzero(new.complete & (classes != ABSENT) & (weights > 0))
    if not len(rows):
        detail = "Every row lacks a value or has no weight, so none is left. Fill them in."
        raise ServiceError(422, "empty_table", detail)
    sizes = np.bincount(classes[rows], minlength=len(training.classes)).tolist()
    dataset = Dataset(
        id="unsaved",
        n_rows=len(rows),
        n_dropped=cells.n_rows - len(rows),
        feature_names=training.feature_names,
        label=cells.name(label),
        classes=[
            ClassCount(value=entry.value, count=size)
            for entry, size in zip(training.classes, sizes, strict=True)
        ],
        positive=training.positive,
        indicator_features=training.indicator_features,
        warnings=new.warnings,
        id_column=None if ids is None else cells.name(ids),
        like=training.id,
    )
    row_ids = None if new.row_ids is None else [new.row_ids[row] for row in rows.tolist()]
    features = new.features if len(rows) == cells.n_rows else new.features[rows]
    table = Table(dataset, features, classes[rows], rows, row_ids, encoding, lines=cells.file_lines)
    if weight_column is not None:
        option = weight_option(options, training)
        table = with_weights(table, weights[rows], cells.name(weight_column), option, limits)
    return table.with_entries_counted()


def _settles_weights(like: Described, cells: Cells) -> bool:
    """Whether the file has the training table's weights, or weighs by one of its features."""
    header, trained = Header(cells), like.dataset.weighted_by
    if trained is not None and header.find(trained) is not None:
        return True
    return any(header.find(name) in cells.weights for name in like.encoding.column_names())


def _check_options(options: DatasetOptions, like: Described) -> None:
    """The training table's own options may be sent again, but none that would undo them."""
    types = {folded(column.name): column.type for column in like.encoding.columns}
    types |= dict.fromkeys(map(folded, like.encoding.sparse_columns or ()), "numeric")
    training, positive = like.dataset, cell_text(options.positive).strip()
    labels = like.encoding.labels_of(training.label)
    conflicts = {
        "label": folded(options.label or "") in types,
        "weight_column": folded(options.weight_column or "") in types,
        "count_column": folded(options.count_column or "") in types,
        "positive": positive
        and labelled_class(positive, training.class_values, labels) != (training.positive or ""),
        "exclude": any(folded(name) in types for name in options.exclude),
        "include": options.include and types.keys() - set(map(folded, options.include)),
        "categorical": any(types.get(folded(name)) == "numeric" for name in options.categorical),
    }
    for option in filter(conflicts.get, conflicts):
        detail = (
            f"`{option}` contradicts the training table, whose features and positive class a test "
            "table takes. Leave it out."
        )
        raise refusal("conflicting_options", option, detail)


def _own_columns(
    cells: Cells, options: DatasetOptions, training: Dataset, findings: Findings
) -> tuple[int, int | None, int | None]:
    """The label, the ids and the weights. The training table's last two are used if there."""
    header = Header(cells)
    unknown = header.unknown("A test table needs its rows' classes, in the column `label`.")
    label_name = options.label or training.label
    label, others = header.find(label_name), []
    if label is None:
        entry = quoted(label_name) + header.hint(label_name)
        findings.refuse(unknown, Fault(field="label", column=label_name, message=entry))
    weighting = weight_option(options, training)
    for option in ("id_column", weighting):
        name = getattr(options, option) or getattr(training, option)
        others.append(header.find(name) if name else None)
        if others[-1] is None and getattr(options, option):
            fault = Fault(field=option, column=name, message=quoted(name))
            findings.refuse(header.unknown(f"Correct `{option}`."), fault)
    refuse_nested(cells, [column for column in (label, *others) if column is not None], findings)
    findings.raise_errors()
    assert label is not None
    if others[1] == label:
        detail = f"{quoted(label_name)} is the `label`, so it cannot be in `{weighting}` too."
        raise refusal("conflicting_options", weighting, detail)
    return label, others[0], others[1]


def _classes(
    cells: Cells, column: int, like: Described, findings: Findings, drops: bool
) -> NDArray[np.int32]:
    """Each row's place among the training table's classes, or `ABSENT`."""
    values = like.dataset.class_values
    known = KnownLevels(values)

    def find(text: str) -> int | None:
        # Some test files, such as adult's, end each row with a full stop.
        places = map(known.place, (text, f"{text}.", text.removesuffix(".")))
        return next((place for place in places if place is not None), None)

    classes = places_among(cells, column, find, like.encoding.labels_of(like.dataset.label))
    unlabelled = classes == ABSENT
    if len(strange := np.flatnonzero(classes == UNSEEN)):
        note = f" (its classes are {named(values)})"
        findings.refuse(_UNKNOWN_CLASS, cells.fault(strange[0], column, note))
    if count := int(unlabelled.sum()):
        name = cells.name(column)
        if drops:
            findings.warn(DROPPED, name, f"{count:,} in the label {quoted(name)}")
        else:
            note = f" ({counted(count, 'row')} in all)"
            findings.refuse(MISSING_LABEL, cells.fault(int(unlabelled.argmax()), column, note))
    return classes
