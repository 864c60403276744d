"""Reads what a user passes in: arrays, frames, labels, weights and specs.

Whatever is wrong with them is an `InputError`: one of the service's problems, as the `ValueError`
that Python users expect. pandas is never imported here.
"""

import io
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np
import polars as pl
from pydantic import ValidationError

from breakdown.api_schemas.estimators import RefittedModel, SpecOrEstimator, model_from
from breakdown.api_schemas.models import Model, check_probability
from breakdown.api_schemas.problems import Fault, ServiceError, validation_problem
from breakdown.arrays import Floats
from breakdown.data.spelling import spelling
from breakdown.data.weights import WEIGHT_RANGE, is_weight
from breakdown.errors import MethodError
from breakdown.sparse_rows import canonical, made_dense, stays_sparse
from breakdown.wording import named, quoted


class InputError(ServiceError, ValueError):
    """`problem.code` is stable; the message names the cause and the cure."""

    def __init__(self, code: str, detail: str, errors: Sequence[Fault] = ()) -> None:
        super().__init__(422, code, detail, errors)
        self.args = (code, detail, errors)


def unsupported(name: str, reason: str) -> InputError:
    return InputError("unsupported_estimator", f"{name} is not supported: {reason}")


@contextmanager
def as_input_errors(body: Any = None) -> Iterator[None]:
    """Given a `body`, it is the user's, and so are its validation errors."""
    try:
        yield
    except MethodError as error:
        raise InputError(error.code, error.detail) from None
    except ValidationError as error:
        if body is None:
            raise
        problem = validation_problem(error.errors(), body).problem
        raise InputError(problem.code, problem.detail, problem.errors) from None
    except ServiceError as error:
        if isinstance(error, InputError) or error.problem.status != 422:
            raise
        raise InputError(error.problem.code, error.problem.detail, error.problem.errors) from None


def label_text(value: Any) -> str:
    return spelling(str(value))


def parsed_model(spec: Mapping[str, Any] | Model | RefittedModel) -> SpecOrEstimator:
    """Its class weights may be keyed by the classes themselves."""
    fields = _keyed_by_text(spec)
    with as_input_errors(fields):
        return model_from(fields)


def checked_threshold(given: Any) -> float | None:
    if given is None:
        return None
    if not isinstance(given, Real) or isinstance(given, bool) or not abs(float(given)) <= 1e6:
        detail = f"`threshold` is {given!r}. Give a probability, or a score within ±1,000,000."
        raise InputError("invalid_request", detail)
    return float(given)


def spec_with(spec: Any, threshold: float | None) -> SpecOrEstimator:
    """With the call's own `threshold`."""
    if threshold is None:
        return parsed_model(spec)
    fields = parsed_model(spec).model_dump(exclude_unset=True)
    if "vote" in fields:
        return parsed_model(fields | {"vote": spec_with(fields["vote"], threshold)})
    if (own := fields.get("threshold")) not in (None, threshold):
        detail = f"The model's `threshold` is {own:g}, and the call's is {threshold:g}. Give one."
        raise InputError("invalid_request", detail)
    return parsed_model(fields | {"threshold": threshold})


def require_probability(threshold: float, whose: str) -> None:
    try:
        check_probability(threshold, whose)
    except ValueError as error:
        raise InputError("invalid_request", str(error)) from None


def require_two_classes(count: int) -> None:
    """For a model with a threshold."""
    if count > 2:
        detail = f"A `threshold` divides two classes, and y has {count:,}. Leave it out."
        raise InputError("needs_two_classes", detail)


def _keyed_by_text(given: Any) -> Any:
    if not isinstance(given, Mapping):
        return given
    fields = {name: v.item() if isinstance(v, np.generic) else v for name, v in given.items()}
    if isinstance(weights := fields.get("class_weight"), Mapping):
        fields["class_weight"] = {label_text(value): each for value, each in weights.items()}
    return fields | {name: _keyed_by_text(fields[name]) for name in {"params", "vote"} & {*fields}}


def is_pandas(values: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(values, pandas.DataFrame | pandas.Series)


def column_names(rows: Any) -> list[str] | None:
    return [str(name) for name in rows.columns] if hasattr(rows, "columns") else None


def dense(rows: Any) -> Any:
    with as_input_errors():
        return made_dense(rows)


def as_frame(rows: Any, names: list[str] | None = None) -> pl.DataFrame:
    """An array's columns get the `names`, or else x0, x1 and so on, as in scikit-learn."""
    if isinstance(rows, pl.DataFrame):
        return rows
    values = rows if is_pandas(rows) else np.asarray(dense(rows))
    if values.ndim != 2 or not all(values.shape):
        found = "it was not given" if rows is None else f"its shape is {values.shape}"
        detail = f"X must be a table of rows by columns, and {found}."
        raise InputError("invalid_table", detail)
    width = values.shape[1]
    names = column_names(rows) or names or [f"x{column}" for column in range(width)]
    if len(names) != width:
        detail = f"The rows have {width:,} columns, and the training rows have {len(names):,}."
        raise InputError("invalid_table", detail)
    if len(set(names)) < width:
        repeated = sorted({name for name in names if names.count(name) > 1})
        raise InputError("duplicate_column", f"Several columns are named {named(repeated)}.")
    columns = (rows.iloc[:, at] for at in range(width)) if is_pandas(rows) else values.T
    return pl.DataFrame([as_series(*pair) for pair in zip(names, columns, strict=True)])


def as_series(name: str, column: Any) -> pl.Series:
    """Without pyarrow, which polars' own conversion from pandas needs."""
    if isinstance(column, pl.Series):
        return column.alias(name)
    values = np.asarray(column)
    categorical = is_pandas(column) and column.dtype == "category"
    if values.dtype.kind in "biuf" and not categorical:
        return pl.Series(
            name, values.astype(float) if values.dtype.kind == "f" else values, nan_to_null=True
        )
    cells = column.tolist() if is_pandas(column) else values.tolist()
    absent = column.isna() if is_pandas(column) else [c is None or c != c for c in cells]
    texts = [None if gone else str(cell) for cell, gone in zip(cells, absent, strict=True)]
    return pl.Series(name, texts, pl.Categorical if categorical else pl.String)


def one_column(values: Any, what: str, n_rows: int) -> Any:
    """As an array, from a list, a series or a frame of one column."""
    column = np.asarray(values)
    if column.shape not in ((n_rows,), (n_rows, 1)):
        found = "it was not given" if values is None else f"its shape is {column.shape}"
        detail = f"{what} must have one value for each of the {n_rows:,} rows, and {found}."
        raise InputError("invalid_table", detail)
    return column.reshape(n_rows)


def numbers_in(values: Any, what: str, n_rows: int) -> Floats:
    cells = as_series(what, one_column(values, what, n_rows))
    numbers = cells.cast(float, strict=False).to_numpy()
    if len(wrong := np.flatnonzero(np.isnan(numbers))):
        cell = cells[int(wrong[0])]
        if cell is None:
            detail = f"{what} is missing in row {wrong[0]}. Drop such rows."
            raise InputError("missing_label" if what == "y" else "missing_values", detail)
        detail = f"{what} has {quoted(str(cell))} in row {wrong[0]}. A regression needs a number."
        raise InputError("text_in_numeric_column", detail)
    return numbers


def name_of(column: Any, default: str, taken: Collection[str]) -> str:
    """Its own name if it has one, and one that is not `taken`."""
    own = getattr(column, "name", None)
    name = default if own in (None, "") else str(own)
    folded = {each.casefold() for each in taken}
    while name.casefold() in folded:
        name += "_"
    return name


def as_npz(rows: Any, columns: list[pl.Series], names: list[str] | None = None) -> io.BytesIO:
    """Sparse rows as scipy saves them, with other columns beside them."""
    rows, file = canonical(rows), io.BytesIO()
    arrays = {
        part: getattr(rows, part) for part in ("data", "indices", "indptr", "shape", "format")
    }
    arrays |= {} if names is None else {"feature_names": np.array(names)}
    for column in columns:
        values = (
            column if column.dtype.is_numeric() else column.cast(pl.String).fill_null("").to_list()
        )
        arrays[column.name] = np.array(values)
    np.savez_compressed(file, **arrays)
    file.seek(0)
    return file


def as_upload(rows: Any, y: Any = None) -> tuple[io.BytesIO, dict[str, Any]]:
    """A file, and the options that say what its label, ids and categories are."""
    if stays_sparse(rows):
        labels = [] if y is None else [as_series("y", one_column(y, "y", rows.shape[0]))]
        return as_npz(rows, labels), {"label": "y"} if labels else {}
    frame, options = as_frame(rows), dict[str, Any]()
    if y is not None:
        options["label"] = name_of(y, "y", frame.columns)
        labels = one_column(y, "y", frame.height)
        frame = frame.with_columns(as_series(options["label"], labels))
    if is_pandas(rows) and (rows.index.name or rows.index.tolist() != [*range(len(rows))]):
        options["id_column"] = name_of(rows.index, "index", frame.columns)
        frame = frame.with_columns(pl.Series(options["id_column"], [*map(str, rows.index)]))
    kinds = frame.schema.items()
    options["categorical"] = [name for name, kind in kinds if kind in (pl.Categorical, pl.Enum)]
    frame.write_parquet(file := io.BytesIO())
    file.seek(0)
    return file, options


def weights_or_counts(weights: Any, counts: Any, suffix: str = "") -> tuple[Any, bool]:
    """Whichever is given, and whether that is the counts."""
    if weights is not None and counts is not None:
        detail = (
            f"Give `sample_weight{suffix}`, whose rows go bad whole, or `counts{suffix}`, whose "
            "copies go bad one by one, but not both."
        )
        raise InputError("conflicting_options", detail)
    return (weights, False) if counts is None else (counts, True)


def checked_weights(given: Any, what: str, n_rows: int) -> Floats | None:
    if given is None:
        return None
    given = np.full(n_rows, given) if np.isscalar(given) else given
    cells = as_series(what, one_column(given, what, n_rows))
    weights = cells.cast(float, strict=False).to_numpy()
    if len(wrong := np.flatnonzero(~is_weight(weights))):
        detail = (
            f"`{what}` has {quoted(str(cells[int(wrong[0])]))} in row {wrong[0]}. A weight must be "
            f"{WEIGHT_RANGE}."
        )
        raise InputError("invalid_weight", detail)
    if not weights.any():
        raise InputError("invalid_weight", f"Every weight in `{what}` is zero, so no row is left.")
    return weights
