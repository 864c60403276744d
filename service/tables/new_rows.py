"""Encoding rows as a dataset's own were: rows to score, and a test table, which has labels too."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.datasets import SAME_AS_TRAINING, Dataset, DatasetOptions
from breakdown.api_schemas.problems import Fault, refusal
from breakdown.data.encoding import ABSENT, UNSEEN, CategoryColumn, Encoding, NumericColumn
from breakdown.data.quantities import with_quantities
from breakdown.data.spelling import PERCENT, KnownLevels
from breakdown.data.table import Groups, Table, class_counts
from breakdown.results.admission import Described
from breakdown.service.tables.cells import DROPPED, Cells, Findings, Flaw, Indices, none_left
from breakdown.service.tables.column_types import places_among
from breakdown.service.tables.formats.structured import cell_text
from breakdown.service.tables.groups import read_groups
from breakdown.service.tables.labels import (
    MISSING_LABEL,
    labelled_class,
    read_weights,
    with_weights,
)
from breakdown.service.tables.limits import TableLimits
from breakdown.service.tables.numbers import TEXT_AMONG_NUMBERS, read_numbers, settle_numbers
from breakdown.service.tables.outcomes import check_quantities, find_quantities, read_quantities
from breakdown.service.tables.selection import (
    Header,
    refuse_nested,
    weight_option,
    with_file_weights,
)
from breakdown.service.tables.sparse import as_dense, given_columns, matrix_columns, spread
from breakdown.service.tables.totals import refuse_totals
from breakdown.sparse_rows import differing_rows
from breakdown.wording import counted, folded, named, quoted

_TEXT = Flaw(TEXT_AMONG_NUMBERS.code, "The model needs a number, but {}. Correct each cell.")
_MISSING = Flaw(
    "missing_values",
    "Values are missing: {}. Fill them in, or fit on a dataset uploaded with `missing` set to "
    "`impute`, whose medians are then used here too.",
)
_MISSING_IN_A_TEST = Flaw(
    "missing_values",
    "Values are missing: {}. Fill them in, or set `missing` to `drop`. They are imputed only if "
    "the training table was uploaded with `missing` set to `impute`.",
)
_UNSEEN = Flaw(
    "unseen_category",
    "The model was fitted without such a level: {}. Correct it, or set `unseen` to `baseline` to "
    "score it as the category's first level.",
)
_OTHER_UNIT = Flaw(
    "mixed_units",
    "The numbers may be in another unit: {}. Write them as the training table does.",
)
_AS_BASELINE = Flaw("unseen_category", "Scored as the category's first level: {}.")
_IMPUTED = Flaw("values_imputed", "Missing values were filled in as for the dataset: {}.")
_UNKNOWN_CLASS = Flaw(
    "unknown_class", "The training table has no such class: {}. Correct it, or remove the row."
)


@dataclass(frozen=True)
class NewRows:
    features: NDArray[np.float64]
    row_ids: list[str] | None
    warnings: list[Notice]
    complete: NDArray[np.bool_]
    """False for the rows that `missing` drops, whose features mean nothing."""


def encode_new_rows(
    cells: Cells,
    encoding: Encoding,
    id_column: str | None,
    *,
    decimal: str | None,
    unseen: str,
    limits: TableLimits,
    missing: str | None = None,
    findings: Findings | None = None,
) -> NewRows:
    """Columns are found by name, in any order; those that the model does not use are ignored.

    `missing` is a test table's option. Rows to predict have none, since each needs an answer.
    """
    findings = findings or Findings()
    if cells.missing_values is None:
        cells = replace(cells, missing_values=encoding.missing_values)
    places, width = None, len(encoding.sparse_columns or ())
    if encoding.sparse_columns and cells.matrix is not None:
        findings.raise_errors()
        features, complete = (
            matrix_columns(cells, encoding.sparse_columns),
            np.ones(cells.n_rows, bool),
        )
        return NewRows(features, _ids(cells, id_column), findings.notices(), complete)
    if encoding.sparse_columns:
        encoding, places = given_columns(cells, encoding.sparse_columns)
    elif cells.matrix is not None:
        cells = as_dense(cells, encoding.column_names(), limits)
    header = Header(cells)
    unknown = header.unknown("The model needs each column that it was fitted on.")
    columns = []
    for wanted in encoding.columns:
        if (column := header.find(wanted.name)) is None:
            findings.refuse(unknown, Fault(column=wanted.name, message=quoted(wanted.name)))
        else:
            columns.append(column)
    if refuse_nested(cells, columns, findings) or len(columns) < len(encoding.columns):
        findings.raise_errors()
    limits.check_shape(cells.n_rows, len(encoding.feature_names()), "Once encoded, the rows have")

    numbers = read_numbers(cells, columns)
    numeric = [i for i, c in enumerate(encoding.columns) if isinstance(c, NumericColumn)]
    units = settle_numbers(cells, columns, numbers, numeric, decimal, findings, _TEXT)
    for position, wanted in enumerate(encoding.columns):
        if isinstance(wanted, NumericColumn):
            values = numbers.values[:, position]
            _check_unit(cells, columns[position], values, units.get(position), wanted, findings)
    codes, complete = {}, np.ones(cells.n_rows, bool)
    for position, (column, wanted) in enumerate(zip(columns, encoding.columns, strict=True)):
        if isinstance(wanted, CategoryColumn):
            known, labels = KnownLevels(wanted.levels), encoding.labels_of(wanted.name)
            found = places_among(cells, column, known.place, labels)
            absent = (found == ABSENT) & (missing == "drop")
            codes[position] = found
            strange = np.flatnonzero((wanted.filled(found) < 0) & ~absent)
            _report_unseen(cells, column, strange, wanted, unseen, findings)
        else:
            absent = numbers.absent(position)
        if absent is None or not absent.any():
            continue
        entry = f"{absent.sum():,} in {quoted(wanted.name)}"
        if missing == "drop":
            findings.warn(DROPPED, wanted.name, entry)
            complete &= ~absent
        elif wanted.fill is None:
            flaw = _MISSING_IN_A_TEST if missing else _MISSING
            findings.refuse(flaw, cells.fault(int(absent.argmax()), column))
        else:
            findings.warn(_IMPUTED, wanted.name, entry)
    findings.raise_errors()

    features = numbers.features(encoding, codes)
    features = features if places is None else spread(features, places, width)
    return NewRows(features, _ids(cells, id_column), findings.notices(), complete)


def _check_unit(
    cells: Cells,
    column: int,
    values: NDArray[np.float64],
    unit: str | None,
    trained: NumericColumn,
    findings: Findings,
) -> None:
    """Plain numbers are in the training table's unit, and a currency alone changes no number."""
    if unit == trained.unit:
        return
    sizes = np.abs(np.nan_to_num(values))
    if unit is None:
        # A workbook stores 5% as 0.05.
        in_doubt = trained.unit == PERCENT and 0 < sizes.max() <= 1
    else:
        in_doubt = unit == PERCENT or trained.unit is not None
    if in_doubt:
        theirs = quoted(trained.unit) if trained.unit else "plain numbers"
        note = f", where the training table has {theirs}"
        findings.refuse(_OTHER_UNIT, cells.fault(int((sizes > 0).argmax()), column, note))


def _ids(cells: Cells, id_column: str | None) -> list[str] | None:
    column = None if id_column is None else Header(cells).find(id_column)
    return None if column is None else cells.column(column).to_list()


def _report_unseen(
    cells: Cells,
    column: int,
    rows: Indices,
    category: CategoryColumn,
    unseen: str,
    findings: Findings,
) -> None:
    if len(rows) and unseen == "error":
        note = f" (its levels are {named(category.levels)})"
        findings.refuse(_UNSEEN, cells.fault(rows[0], column, note))
    elif len(rows):
        entry = cells.fault(rows[0], column, f" ({len(rows):,} in all)").message
        findings.warn(_AS_BASELINE, category.name, entry)


def encode_like(
    cells: Cells, options: DatasetOptions, like: Described, limits: TableLimits
) -> Table:
    training, encoding = like.dataset, like.encoding
    _check_options(options, like)
    own = options.missing_values
    cells = replace(cells, missing_values=encoding.missing_values if own is None else own)
    cells = replace(cells, widens_floats=training.is_for_regression)
    if cells.weights and not _settles_weights(like, cells):
        options = with_file_weights(cells, options)
    findings = Findings()
    label, ids, weight_column = _own_columns(cells, options, training, findings)
    imputes = any(column.fill is not None for column in encoding.columns)
    drops = imputes or options.missing != "error"
    refuse_totals(cells, label, drops_unlabelled=drops)
    classes, weights = np.zeros(cells.n_rows, np.int32), np.ones(cells.n_rows)
    if training.outcome == "class":
        classes = _classes(cells, label, like, findings, drops)
    names = training.model_copy(update={"label": cells.name(label)}).quantity_columns
    columns = find_quantities(cells, names, findings)
    quantities, quantified = read_quantities(cells, columns, options.decimal, drops, findings)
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
    kept = new.complete & quantified & (classes != ABSENT) & (weights > 0)
    missing = "impute" if imputes and options.missing == "error" else options.missing
    groups, complete = _groups(cells, options, like, kept, missing, findings)
    rows = np.flatnonzero(kept & complete)
    check_quantities(cells, columns, quantities, kept & complete, findings)
    findings.raise_errors()
    if not len(rows):
        raise none_left()
    dataset = Dataset(
        id="unsaved",
        n_rows=len(rows),
        n_dropped=cells.n_rows - len(rows),
        feature_names=training.feature_names,
        label=cells.name(label),
        classes=class_counts(training, classes[rows]),
        positive=training.positive,
        indicator_features=training.indicator_features,
        warnings=findings.notices(),
        id_column=None if ids is None else cells.name(ids),
        like=training.id,
    )
    row_ids = None if new.row_ids is None else [new.row_ids[row] for row in rows.tolist()]
    features = new.features if len(rows) == cells.n_rows else new.features[rows]
    table = Table(dataset, features, classes[rows], rows, row_ids, encoding, lines=cells.file_lines)
    table = with_quantities(table, {name: each[rows] for name, each in quantities.items()}, names)
    if weight_column is not None:
        option = weight_option(options, training)
        table = with_weights(table, weights[rows], cells.name(weight_column), option, limits)
    return table.with_entries_counted().with_groups(groups)


def same_rows_warnings(test: Table, like: Described) -> list[Notice]:
    if test.dataset.classes != like.dataset.classes or test.dataset.n_rows != like.dataset.n_rows:
        return []
    training = like.load()
    if not np.array_equal(test.class_index, training.class_index):
        return []
    message = (
        "These are the training table's own rows, so metrics on them flatter the model. Give rows "
        "that it was not trained on."
    )
    differs = differing_rows(test.features, training.features).any()
    return [] if differs else [Notice(code=SAME_AS_TRAINING, message=message)]


def _groups(
    cells: Cells,
    options: DatasetOptions,
    like: Described,
    kept: NDArray[np.bool_],
    missing: str,
    findings: Findings,
) -> tuple[list[Groups], NDArray[np.bool_]]:
    """Those that the options name, and those of the training table that the file has."""
    header = Header(cells)
    for name in options.group_columns:
        if header.find(name) is None:
            entry = quoted(name) + header.hint(name)
            fault = Fault(field="group_columns", column=name, message=entry)
            findings.refuse(header.unknown("Correct `group_columns`."), fault)

    def found(names: list[str]) -> set[int]:
        return {column for column in map(header.find, names) if column is not None}

    columns = sorted(found([*like.dataset.group_columns, *options.group_columns]))
    refuse_nested(cells, columns, findings)
    findings.raise_errors()
    categories = [column.name for column in like.encoding.columns if column.type == "category"]
    categorical = {*cells.categorical, *found([*options.categorical, *categories])}
    return read_groups(cells, columns, kept, missing, findings, categorical=categorical)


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
        "outcome": options.outcome not in ("class", training.outcome),
        **{
            option: folded(getattr(options, option) or "")
            not in ("", folded(getattr(training, option) or ""))
            for option in ("offset_column", "exposure_column", "trials_column")
        },
        "exclude": any(folded(name) in types for name in options.exclude),
        "include": options.include and types.keys() - set(map(folded, options.include)),
        "categorical": any(types.get(folded(name)) == "numeric" for name in options.categorical),
    }
    for option in filter(conflicts.get, conflicts):
        detail = (
            f"`{option}` contradicts the training table, whose columns and positive class a test "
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
