"""From cells and options to a table of features and classes."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from breakdown.api_schemas.datasets import ClassCount, Dataset, DatasetOptions
from breakdown.api_schemas.problems import Fault, ServiceError, refusal
from breakdown.api_schemas.spelling import says_which_is_positive
from breakdown.arrays import Floats
from breakdown.data.encoding import ABSENT, CategoryColumn, Encoding, NumericColumn
from breakdown.data.leaks import missingness_warnings, table_warnings
from breakdown.data.levels import Levels
from breakdown.data.quantities import with_quantities
from breakdown.data.spelling import MISSING_LEVEL, level_key
from breakdown.data.table import Table
from breakdown.data.weights import weighted_median
from breakdown.service.tables.cells import BLOCK_CELLS, DROPPED, Cells, Findings, Flaw, none_left
from breakdown.service.tables.column_types import ColumnTypes, column_types
from breakdown.service.tables.formats.structured import cell_text
from breakdown.service.tables.groups import read_groups
from breakdown.service.tables.labels import (
    kept_classes,
    quantity_warnings,
    read_label,
    read_weights,
    with_weights,
)
from breakdown.service.tables.limits import TableLimits
from breakdown.service.tables.numbers import Numbers, read_numbers, settle_numbers
from breakdown.service.tables.outcomes import (
    check_outcome_options,
    check_quantities,
    read_quantities,
)
from breakdown.service.tables.selection import Selection, select, weight_option, with_file_weights
from breakdown.service.tables.sparse import chosen_columns, refuse_others
from breakdown.service.tables.totals import refuse_totals
from breakdown.wording import quoted

_MISSING = Flaw(
    "missing_values",
    "Values are missing: {}. Set `missing` to `drop` (leaves those rows out) or `impute` (fills in "
    "the median, or a level of its own), or name the columns in `exclude`.",
)
_IMPUTED = Flaw("values_imputed", "Missing values were filled in: {}.")
_CONSTANT = Flaw("constant_column", "Left out for being constant: {}.")
_REPEATED_IDS = Flaw("repeated_ids", "Some rows share an id in {}. Row indices tell them apart.")
_SAME_NAME = Flaw(
    "duplicate_columns", "Two features would be named {}. Rename one of their columns."
)
_DUPLICATE = Flaw(
    "duplicate_feature",
    "Some features are copies: {}. All were kept, and share their weight in a penalised fit.",
)
_ROW_NUMBERS = Flaw(
    "row_number_feature",
    "A feature only counts the rows: {}. Give it as `id_column` or in `exclude`.",
)
_FEWEST_COUNTED_ROWS = 20


def encode(cells: Cells, options: DatasetOptions, limits: TableLimits) -> Table:
    findings, cells = Findings(), replace(cells, missing_values=options.missing_values)
    check_outcome_options(options, cells.matrix is not None)
    if options.reads_a_number or options.offset_column:
        cells = replace(cells, widens_floats=True)
    matrix, options = (None, options) if cells.matrix is None else chosen_columns(cells, options)
    options = with_file_weights(cells, options)
    selection = select(cells, options, findings)
    if matrix is not None:
        refuse_others([cells.name(column) for column in selection.features])
    if not (selection.features or (matrix and matrix.rows.nnz)):
        findings.raise_errors()
        raise _no_features("besides the label", selection)
    positive = cell_text(options.positive).strip() or None
    label_name = cells.name(selection.label)
    most_levels = limits.max_category_levels
    drops, is_number = options.missing != "error", options.reads_a_number
    refuse_totals(cells, selection.label, drops_unlabelled=drops)
    label = (
        None if is_number else read_label(cells, selection, positive, drops, most_levels, findings)
    )
    quantities, quantified = read_quantities(
        cells, selection.quantities, options.decimal, drops, findings
    )
    numbers = read_numbers(cells, selection.features)
    types = column_types(cells, selection, numbers, limits, findings)
    units = settle_numbers(
        cells, selection.features, numbers, types.numeric, options.decimal, findings
    )
    kept, absent = _rows_kept(cells, selection, numbers, types, options.missing, findings)
    weights = None
    if selection.weight_column is not None:
        weights = read_weights(cells, selection.weight_column, options.decimal, drops, findings)
    findings.raise_errors()

    kept &= quantified
    if label is not None and (n_unlabelled := int((label.codes == ABSENT).sum())):
        findings.warn(DROPPED, label_name, f"{n_unlabelled:,} in the label {quoted(label_name)}")
        kept &= label.codes != ABSENT
    groups, complete = read_groups(
        cells,
        selection.groups,
        kept if weights is None else kept & (weights > 0),
        options.missing,
        findings,
        categorical=selection.categorical,
        checked={selection.label, *(selection.features[at] for at in types.categories)},
    )
    kept &= complete
    was_named = positive is not None
    if label is not None:
        classes, positive = kept_classes(label_name, label, kept, positive, findings, weights)
    kept = kept if weights is None else kept & (weights > 0)
    check_quantities(cells, selection.quantities, quantities, kept, findings)
    findings.raise_errors()
    if not kept.any():
        raise none_left()
    if label is None:
        classes = Levels([], np.zeros(kept.sum(), np.int32))
    elif quantities and positive is None:
        detail = (
            f"An offset needs a number or two classes, and {quoted(label_name)} has "
            f"{len(classes.names):,}. Set `outcome` to `number`, or name the `positive` class."
        )
        raise refusal("conflicting_options", "offset_column", detail)

    names, impute = [cells.name(c) for c in selection.features], options.missing == "impute"
    columns, codes = _encoded_columns(names, numbers, types, kept, impute, weights)
    for position in sorted({*types.numeric, *types.categories} - columns.keys()):
        findings.warn(_CONSTANT, names[position], quoted(names[position]))
    if not (columns or matrix):
        raise _no_features("whose values vary", selection)
    positions = sorted(columns)
    for position in units.keys() & columns.keys():
        columns[position] = columns[position].model_copy(update={"unit": units[position]})
    coded = {names[at]: types.categories[at] for at in sorted(codes)}
    coded |= {} if label is None else {label_name: label}
    value_labels = {name: each.value_labels for name, each in coded.items() if each.value_labels}
    own = options.missing_values
    encoding = Encoding(
        columns=[columns[position] for position in positions],
        missing_values=None if own is None else sorted({*map(level_key, own)} - {""}),
        sparse_columns=matrix.names if matrix else None,
        value_labels=value_labels or None,
    )
    rows = np.flatnonzero(kept)
    feature_names = encoding.feature_names()
    if matrix is None:
        stage = "With its categories encoded, the table has"
        limits.check_shape(len(rows), len(feature_names), stage)
        features = numbers.features(encoding, codes, positions, rows)
        _review_features(encoding, features, findings)
    else:
        features = matrix.rows[rows]
    findings.raise_errors()

    row_ids = id_name = None
    if selection.id_column is not None:
        ids, id_name = (
            cells.column(selection.id_column).gather(rows),
            cells.name(selection.id_column),
        )
        if ids.n_unique() < len(ids):
            findings.warn(_REPEATED_IDS, id_name, quoted(id_name))
        row_ids = ids.to_list()
    sizes = np.bincount(classes.codes).tolist()
    dataset = Dataset(
        id="unsaved",
        n_rows=len(rows),
        n_dropped=cells.n_rows - len(rows),
        feature_names=feature_names,
        label=label_name,
        classes=[ClassCount(value=v, count=n) for v, n in zip(classes.names, sizes, strict=False)],
        positive=positive,
        positive_named=was_named or positive is None or says_which_is_positive(classes.names),
        indicator_features=encoding.indicator_names(),
        warnings=findings.notices(),
        id_column=id_name,
    )
    table = Table(dataset, features, classes.codes, rows, row_ids, encoding, lines=cells.file_lines)
    table = with_quantities(
        table,
        {name: values[rows] for name, values in quantities.items()},
        {name: cells.name(column) for name, column in selection.quantities.items()},
    )
    if weights is not None and selection.weight_column is not None:
        weight_name = cells.name(selection.weight_column)
        table = with_weights(table, weights[rows], weight_name, weight_option(options), limits)
    table = table.with_entries_counted().with_groups(groups)
    filled_in = {names[at]: absent[at][kept] for at in positions if at in absent}
    table.dataset.warnings += table_warnings(table) + quantity_warnings(table.dataset)
    if not is_number:
        table.dataset.warnings += missingness_warnings(filled_in, classes.codes.astype(np.int64))
    return table


def _no_features(which: str, selection: Selection) -> ServiceError:
    detail = (
        f"The table has no column {which}, so there is nothing to learn from. Add one, or check "
        "`include`, `exclude` and `delimiter`."
    )
    if selection.effects:
        detail += " Fixed effects alone leave no coefficient to ask about."
    return ServiceError(422, "no_features", detail)


def _rows_kept(
    cells: Cells,
    selection: Selection,
    numbers: Numbers,
    types: ColumnTypes,
    rule: str,
    findings: Findings,
) -> tuple[NDArray[np.bool_], dict[int, NDArray[np.bool_]]]:
    """Also the rows that are filled in, for each column that has any."""
    kept, filled_in = np.ones(cells.n_rows, bool), {}
    for position in sorted([*types.numeric, *types.categories]):
        absent: NDArray[np.bool_] | None
        if position in types.categories:
            absent = types.categories[position].codes == ABSENT
        else:
            absent = numbers.absent(position)
        if absent is None or not absent.any():
            continue
        findings.lacking(cells, selection.features[position], absent, rule, _MISSING, _IMPUTED)
        if rule == "drop":
            kept &= ~absent
        elif rule != "error":
            filled_in[position] = absent
    return kept, filled_in


def _median(values: Floats, kept: NDArray[np.bool_], weights: Floats | None) -> float:
    if weights is None:
        return float(np.nanmedian(values[kept]))
    return weighted_median(values[kept], weights[kept])


def _encoded_columns(
    names: list[str],
    numbers: Numbers,
    types: ColumnTypes,
    kept: NDArray[np.bool_],
    impute: bool,
    weights: Floats | None,
) -> tuple[dict[int, NumericColumn | CategoryColumn], dict[int, NDArray[np.int32]]]:
    """The columns that vary among the kept rows, and the codes of those that are categories."""
    columns: dict[int, NumericColumn | CategoryColumn] = {}
    lowest = np.fmin.reduce(numbers.values, axis=0, where=kept[:, None], initial=np.inf)
    highest = np.fmax.reduce(numbers.values, axis=0, where=kept[:, None], initial=-np.inf)
    for position in types.numeric:
        if lowest[position] < highest[position]:
            fill = _median(numbers.values[:, position], kept, weights) if impute else None
            columns[position] = NumericColumn(name=names[position], fill=fill)
    codes = {}
    for position, category in types.categories.items():
        levels = category.among(kept)
        column = CategoryColumn(name=names[position], levels=levels.names)
        if (levels.codes == ABSENT).any():
            column.levels.append(MISSING_LEVEL)
            column.fill = MISSING_LEVEL
        if len(column.levels) > 1:
            columns[position], codes[position] = column, levels.codes
    return columns, codes


def _review_features(encoding: Encoding, matrix: NDArray[np.float64], findings: Findings) -> None:
    names = encoding.feature_names()
    for name, count in Counter(names).items():
        if count > 1:
            findings.refuse(_SAME_NAME, Fault(column=name, message=quoted(name)))

    # Equal columns have equal sums of bits; only those are compared in full.
    alike: dict[int, list[int]] = defaultdict(list)
    weights = np.random.default_rng(0).integers(2**63, size=len(matrix), dtype=np.uint64)
    digests = np.zeros(len(names), np.uint64)
    step = max(1, BLOCK_CELLS // len(names))
    for first in range(0, len(matrix), step):
        bits = matrix[first : first + step].view(np.uint64)
        digests += ((bits ^ (bits >> 32)) * weights[first : first + step, None]).sum(axis=0)
    for feature, digest in enumerate(digests.tolist()):
        alike[digest].append(feature)
    for original, *others in alike.values():
        for other in others:
            if np.array_equal(matrix[:, original], matrix[:, other]):
                entry = f"{quoted(names[other])} of {quoted(names[original])}"
                findings.warn(_DUPLICATE, names[other], entry)

    if len(matrix) >= _FEWEST_COUNTED_ROWS:
        numeric = {c.name for c in encoding.columns if isinstance(c, NumericColumn)}
        rising = (np.diff(matrix[:_FEWEST_COUNTED_ROWS], axis=0) >= 1).all(axis=0)
        for feature in np.flatnonzero(rising).tolist():
            steps = np.diff(matrix[:, feature])
            if names[feature] in numeric and steps.min() == np.median(steps) == 1:
                findings.warn(_ROW_NUMBERS, names[feature], quoted(names[feature]))
