"""The tables that a user's model and rows stand for."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.datasets import ClassCount, Dataset
from breakdown.api_schemas.models import NUMBER_LOSSES
from breakdown.api_schemas.spelling import says_which_is_positive
from breakdown.arrays import Bools, Floats, Ints
from breakdown.data.identity import dataset_id
from breakdown.data.quantities import check_quantities, regression_table, with_quantities
from breakdown.data.table import Groups, Table
from breakdown.data.weights import (
    MOST_CELLS,
    MOST_COPIES,
    MOST_FOLDED_COPIES,
    copies_of,
    folds,
    weighted,
)
from breakdown.estimators.inputs import (
    InputError,
    as_frame,
    as_input_errors,
    as_series,
    checked_weights,
    dense,
    is_pandas,
    label_text,
    name_of,
    numbers_in,
    one_column,
)
from breakdown.estimators.own_model import Estimator, OwnCode, OwnModel
from breakdown.library.columns import Encoder, SparseEncoder, in_upload_order
from breakdown.library.groups import Grouping
from breakdown.sparse_rows import mean_entries, stays_sparse
from breakdown.wording import named, quoted


@dataclass(frozen=True)
class Tables:
    own: OwnModel
    encoder: Encoder
    training: Table
    test: Table | None = None
    test_index: Any = None
    given_test: Any = None
    """X_test"""

    @property
    def origins(self) -> Ints:
        """The row of X behind each of the table's. A row with the count 3 is three of them."""
        return self.training.row_indices

    @property
    def no_spec(self) -> str | None:
        """Why the model can only be refitted."""
        return self.own.no_spec if isinstance(self.own, Estimator) else None

    @property
    def tested(self) -> Table:
        """The rows that metrics are taken on."""
        return self.test or self.training

    def used_by(self, request: object) -> "Tables":
        """Without the test rows, unless the request names them."""
        return self if getattr(request, "test_dataset_id", None) else replace(self, test=None)


def tables_of(
    own: OwnModel,
    X_test: Any = None,
    y_test: Any = None,
    positive: Any = None,
    test_weights: Any = None,
    test_weights_are_counts: bool = False,
    grouping: Grouping | None = None,
) -> Tables:
    grouping = grouping or Grouping()
    encoder, features = _encoded(own)
    weights = _weights(own.sample_weight, own.weights_are_counts, features)
    label = name_of(own.y, "y", encoder.taken)
    if _has_a_number(own):
        if any(each is not None for each in (X_test, y_test, positive, test_weights)):
            detail = "A regression has no `positive` class and no test rows. Leave them out."
            raise InputError("invalid_request", detail)
        return Tables(own, encoder, _of_numbers(own, encoder, features, weights, grouping))
    labels = _labels(own.y, "y", features.shape[0])
    was_named = positive is not None or own.classes is not None
    classes, positive = _classes(own, labels if weights is None else labels[weights > 0], positive)
    dataset = Dataset(
        id="",
        n_rows=0,
        n_dropped=0,
        feature_names=encoder.encoding.feature_names(),
        indicator_features=encoder.encoding.indicator_names(),
        label=label,
        classes=[ClassCount(value=value, count=0) for value in classes],
        positive=positive,
        positive_named=was_named or positive is None or says_which_is_positive(classes),
    )
    described = dataset.model_copy(update={"warnings": _notices(encoder, grouping)})
    groups = grouping.of_training(own, _in_use(labels, weights), X_test is not None)
    training = _table(
        described, encoder, features, labels, own.index, weights, own.weights_are_counts, groups
    )
    if own.quantities:
        values, names = _quantities(own, encoder, training.dataset.weighted_by)
        kept = {name: each[training.row_indices] for name, each in values.items()}
        with as_input_errors():
            check_quantities(values, names, training.row_indices)
            training = _with_id(with_quantities(training, kept, names))
    if isinstance(own, Estimator) and own.failure is not None:
        cause = f"{type(own.failure).__name__}: {own.failure}"
        detail = f"Your model cannot be trained on these rows. {cause}"
        raise InputError("training_failed", detail) from own.failure
    if all(each is None for each in (X_test, y_test, test_weights, grouping.groups_test)):
        return Tables(own, encoder, training)
    if X_test is None:
        detail = "`y_test`, `sample_weight_test`, `counts_test` and `groups_test` need `X_test`."
        raise InputError("invalid_table", detail)
    features, index = encoder(own.seen(X_test)), X_test.index if is_pandas(X_test) else None
    like = dataset.model_copy(update={"like": training.dataset.id})
    labels = _as_spelt(_labels(y_test, "y_test", features.shape[0]), classes)
    weights = _weights(test_weights, test_weights_are_counts, features, "_test")
    groups = grouping.of_test(X_test, _in_use(labels, weights))
    test = _table(like, encoder, features, labels, index, weights, test_weights_are_counts, groups)
    return Tables(own, encoder, training, test, index, X_test)


def _notices(encoder: Encoder, grouping: Grouping) -> list[Notice]:
    used = {*encoder.encoding.column_names()}
    constant = [name for name in encoder.names if name not in used]
    message = f"Left out for being constant: {named(constant)}."
    notices = [Notice(code="constant_column", message=message, columns=constant)] * bool(constant)
    return notices + grouping.notices


def _has_a_number(own: OwnModel) -> bool:
    return getattr(own.model, "loss", None) in NUMBER_LOSSES or "trials" in own.quantities


def _quantities(
    own: OwnModel, encoder: Encoder, *taken: str | None
) -> tuple[dict[str, Floats], dict[str, str]]:
    """Their values, and a name for each column of the table that is no feature."""
    names = {"outcomes": name_of(own.y, "y", encoder.taken)}
    others = [*encoder.taken, *filter(None, taken)]
    names["row_ids"] = name_of(own.index, "index", [*others, *names.values()])
    arguments = {"offsets": "offset", "exposures": "exposure", "trials": "trials"}
    for name, default in (arguments | {"weights": "weight"}).items():
        names[name] = name_of(None, default, [*others, *names.values()])
    n_rows = np.shape(own.rows)[0]
    return {n: numbers_in(v, arguments[n], n_rows) for n, v in own.quantities.items()}, names


def _of_numbers(
    own: OwnModel, encoder: Encoder, features: Any, weights: Floats | None, grouping: Grouping
) -> Table:
    outcomes, (values, names) = numbers_in(own.y, "y", features.shape[0]), _quantities(own, encoder)
    groups = grouping.of_training(own, _in_use(outcomes, weights), False)
    with as_input_errors():
        table = regression_table(
            dense(features),
            outcomes,
            **values,
            weights=weights,
            are_counts=own.weights_are_counts,
            groups=groups,
            encoding=encoder.encoding,
            row_ids=None if own.index is None else [*map(str, own.index)],
            columns=names,
        )
    warned = table.dataset.model_copy(update={"warnings": _notices(encoder, grouping)})
    return _with_id(replace(table, dataset=warned))


def _in_use(labels: Any, weights: Floats | None) -> Bools:
    return np.ones(len(labels), bool) if weights is None else weights > 0


def _encoded(own: OwnModel) -> tuple[Encoder, Any]:
    if stays_sparse(own.rows) and not _has_a_number(own):
        encoder: Encoder = SparseEncoder.named(own.rows.shape[1], own.names)
        return encoder, encoder(own.rows)
    frame = as_frame(own.rows, own.names)
    encoder = Encoder.of(frame, as_upload=not isinstance(own, OwnCode))
    return encoder, encoder(frame)


def _labels(y: Any, what: str, n_rows: int) -> Any:
    column = as_series(what, one_column(y, what, n_rows))
    if column.has_nulls():
        detail = f"{what} is missing in row {column.is_null().arg_max()}. Drop such rows."
        raise InputError("missing_label", detail)
    values, codes = np.unique(column.to_numpy(), return_inverse=True)
    return np.array([label_text(value) for value in values])[codes]


def _as_spelt(labels: Any, classes: list[str]) -> Any:
    """False and True are 0 and 1 to a model, so test labels may have either spelling."""
    for spellings in (("False", "True"), ("0", "1")), (("0", "1"), ("False", "True")):
        if {*classes} == {*spellings[1]} and {*labels} <= {*spellings[0]}:
            return np.array(spellings[1])[(labels == spellings[0][1]).astype(int)]
    return labels


def class_codes(y: Any, dataset: Dataset) -> Ints:
    """Each label's place among the classes; 0 for another, which only a row of weight 0 has."""
    labels = _labels(y, "y", len(y))
    return np.argmax([labels == value for value in dataset.class_values], axis=0)


def _classes(own: OwnModel, labels: Any, positive: Any) -> tuple[list[str], str | None]:
    classes = in_upload_order(np.unique(labels).tolist())
    if len(classes) < 2:
        detail = f"A classifier needs two classes, and y has only {named(classes)}."
        raise InputError("one_class", detail)
    if own.classes is not None:
        if positive is not None:
            detail = "An estimator's positive class is its `classes_[1]`. Leave `positive` out."
            raise InputError("invalid_request", detail)
        classes = [label_text(value) for value in own.classes]
    if positive is None:
        return classes, classes[1] if len(classes) == 2 else None
    if label_text(positive) not in classes:
        detail = f"`positive` is {quoted(str(positive))}, but the classes are {named(classes)}."
        raise InputError("unknown_positive", detail)
    return classes, label_text(positive)


def _weights(given: Any, are_counts: bool, features: Any, suffix: str = "") -> Floats | None:
    what = ("counts" if are_counts else "sample_weight") + suffix
    if (weights := checked_weights(given, what, features.shape[0])) is None or not are_counts:
        return weights
    total, most = (
        copies_of(weights).sum(),
        min(MOST_COPIES, int(MOST_CELLS / mean_entries(features))),
    )
    most = MOST_FOLDED_COPIES if folds(copies_of(weights)) else most
    if total > max(most, len(weights)):
        detail = (
            f"The `{what}` stand for {total:,.15g} rows, and the limit for this table "
            f"is {most:,}. If they are sampling weights, give them as `sample_weight{suffix}`."
        )
        raise InputError("weights_too_large", detail)
    return weights


def _table(
    dataset: Dataset,
    encoder: Encoder,
    features: Floats,
    labels: Any,
    index: Any,
    weights: Floats | None,
    are_counts: bool,
    groups: list[Groups],
) -> Table:
    classes = [entry.value for entry in dataset.classes]
    codes = np.full(len(labels), -1, np.int32)
    for code, value in enumerate(classes):
        codes[labels == value] = code
    counted = _in_use(labels, weights)
    if len(unknown := labels[counted][codes[counted] < 0]):
        detail = (
            f"A row's label is {quoted(str(unknown[0]))}, but the model's classes are "
            f"{named(classes)}."
        )
        raise InputError("unknown_class", detail)
    counts = np.bincount(codes[counted], minlength=len(classes)).tolist()
    sizes = [ClassCount(value=value, count=n) for value, n in zip(classes, counts, strict=True)]
    ids = id_column = None
    taken = [*encoder.taken, dataset.label]
    if index is not None:
        ids, id_column = [str(value) for value in index], name_of(index, "index", taken)
    known = {"n_rows": len(codes), "classes": sizes, "id_column": id_column}
    dataset, places = dataset.model_copy(update=known), np.arange(len(codes))
    table = Table(dataset, features, codes, places, ids, encoder.encoding)
    if weights is not None:
        column = name_of(None, "weight", [*taken, id_column or ""])
        table = weighted(table, weights, column, are_counts=are_counts)
    return _with_id(table.with_entries_counted().with_groups(groups))


def _with_id(table: Table) -> Table:
    described = table.dataset.model_copy(update={"id": dataset_id(table, table.encoding)})
    return replace(table, dataset=described)
