"""A call's `groups`, `groups_test` and `suspect`, as the group columns of its tables."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.contamination import MASK_COLUMN, Only
from breakdown.api_schemas.kinds.pab import USUAL_FLIPS
from breakdown.api_schemas.scenarios import with_threat_spread
from breakdown.arrays import Bools
from breakdown.data.levels import levels_in
from breakdown.data.suspects import places_of
from breakdown.data.table import Groups
from breakdown.estimators.inputs import (
    InputError,
    as_input_errors,
    as_series,
    column_names,
    is_pandas,
    name_of,
)
from breakdown.estimators.own_model import OwnModel
from breakdown.library.columns import require_clear_spellings
from breakdown.results.suspects import near_name, require_values
from breakdown.wording import named, quoted

_OF_AN_ARRAY = "group"
_SUSPECT, _TRUSTED = "yes", "no"
_FLAGS: dict[Any, bool] = {0: False, 1: True}
_UNUSED = Notice(
    code="unused_groups",
    message="The groups change nothing, since no `by` or `only` names them. They are never passed "
    "to your model's `fit`.",
)


@dataclass(frozen=True)
class Grouping:
    """What a call gives, and the columns that its request names. Only those are kept."""

    groups: Any = None
    groups_test: Any = None
    suspect: Any = None
    X: Any = None
    of_threat: tuple[str, ...] = ()
    compared: tuple[str, ...] = ()
    """Those between whose groups a metric is taken."""
    only: Only | None = None
    """The caller's own, which `suspect` narrows."""
    of_model: tuple[str, ...] = ()
    """A regression's fixed effects, and those that its test needs."""

    @classmethod
    def of(
        cls, body: dict[str, Any], X: Any, groups: Any, groups_test: Any, suspect: Any
    ) -> tuple["Grouping", dict[str, Any]]:
        """Also the request, with an `only` that stands for `suspect`."""
        field, threat = _threat(body)
        only = threat.get("only")
        of_threat = _names([threat.get("by"), isinstance(only, dict) and only.get("column")])
        criterion = body.get("criterion")
        compared = _names([body.get("by"), isinstance(criterion, dict) and criterion.get("by")])
        found = cls(groups, groups_test, suspect, X, of_threat, compared)
        if suspect is None:
            return found, body
        if not threat or threat.get("type") == "outlier":
            detail = (
                "`suspect` says which rows can go bad, so it needs a `contamination`, or a `pab` "
                "study's `label_flip` or `adversarial` perturbation."
            )
            raise InputError("invalid_request", detail)
        with as_input_errors(only):
            own = None if only is None else Only.model_validate(only)
        threat = threat | {"only": {"column": MASK_COLUMN, "values": [_SUSPECT]}}
        return replace(found, only=own), body | {field: threat}

    def for_model(self, model: Any, test: Mapping[str, Any]) -> "Grouping":
        levels = test.get("design_levels")
        names = [*getattr(model, "fixed_effects", ()), test.get("cluster")]
        return replace(self, of_model=_names(names + (levels if isinstance(levels, list) else [])))

    @property
    def notices(self) -> list[Notice]:
        is_given = self.groups is not None or self.groups_test is not None
        return [_UNUSED] * (is_given and not (self.of_threat or self.compared or self.of_model))

    def of_training(self, own: OwnModel, in_use: Bools, has_test: bool) -> list[Groups]:
        """Of each of the model's rows. Those that are not `in_use` have the weight 0."""
        rows = _Aligned(own.index, in_use, "X", own.row_numbers, own.n_left_out)
        always, frames = self.of_threat + self.of_model, (self.X, own.source_frame)
        needed, given = (
            always + self.compared * (not has_test),
            own.groups | columns_of(self.groups),
        )
        found = rows.groups(given, "groups", frames, always + self.compared, needed)
        return found if self.suspect is None else [*found, self._suspects(rows, found)]

    def of_test(self, X_test: Any, in_use: Bools) -> list[Groups]:
        rows = _Aligned(X_test.index if is_pandas(X_test) else None, in_use, "X_test")
        return rows.groups(self.groups_test, "groups_test", [X_test], self.compared, self.compared)

    def _suspects(self, rows: "_Aligned", found: list[Groups]) -> Groups:
        cells = rows.column(self.suspect, "suspect")
        flags = [_FLAGS.get(c) if isinstance(c, Real | np.bool_) else None for c in cells]
        if None in flags:
            row = flags.index(None)
            detail = (
                f"`suspect` must be True or False in each row, and has "
                f"{quoted(str([*cells][row]))} in row {row}. Give a mask, such as `vendor == 'b'`."
            )
            raise InputError("invalid_table", detail)
        mask = np.array(flags)
        if self.only is not None:
            groups = next(each for each in found if each.column == self.only.column)
            with as_input_errors():
                require_values(self.only, groups, "contamination")
            mask &= np.isin(groups.codes, np.array(places_of(self.only.values, groups)))
        if not (mask & rows.in_use).any():
            which = "training row" if self.only is None else "training row that `only` names"
            detail = f"There are no suspect rows: `suspect` is false in every {which}."
            raise InputError("no_suspect_rows", detail)
        return Groups(MASK_COLUMN, [_TRUSTED, _SUSPECT], mask.astype(np.int32))


def _threat(body: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The field that says which rows can go bad, and what it holds."""
    if body["kind"] == "pab":
        field, threat = "perturbation", body.get("perturbation", USUAL_FLIPS.model_dump())
    else:
        field, threat = "contamination", body.get("contamination")
    return field, with_threat_spread(threat) if isinstance(threat, dict) else {}


def _names(given: Iterable[Any]) -> tuple[str, ...]:
    """Anything else is left for the request's validation to refuse."""
    return tuple(name for name in given if name and isinstance(name, str))


@dataclass(frozen=True)
class _Aligned:
    """Reads columns that have a value for each row of X, or of X_test."""

    index: Any
    in_use: Bools
    table: str
    kept: Any = None
    """The user's own numbers of the rows, if the model left `n_left_out` others out."""
    n_left_out: int = 0

    def groups(
        self,
        given: Any,
        what: str,
        frames: Iterable[Any],
        wanted: tuple[str, ...],
        needed: tuple[str, ...],
    ) -> list[Groups]:
        """A column that is not `given` is taken from one of the `frames`."""
        own = {name: self.column(each, what) for name, each in columns_of(given).items()}
        others = {
            name: (frame, at)
            for frame in reversed([*frames])
            for at, name in enumerate(column_names(frame) or ())
        }
        found = []
        for name in dict.fromkeys(wanted):
            if name in own:
                found.append(self._read(name, own[name]))
            elif name in others:
                found.append(self._read(name, self.column(_column_at(*others[name]), self.table)))
            elif name in needed:
                there = f"`{what}` has {named([*own])}" if own else f"`{what}` is not given"
                detail = (
                    f"No group column is named {quoted(name)}{near_name(name, [*own, *others])}: "
                    f"{there}, and {self.table} has no such column. Give `{what}` as a frame with "
                    f"that column, or as an array, whose name is {quoted(_OF_AN_ARRAY)}."
                )
                raise InputError("unknown_column", detail)
        return found

    def column(self, values: Any, what: str) -> Any:
        """In the model's rows. A series stays one, so that it keeps its type."""
        if is_pandas(values) and values.shape[1:] == (1,):
            values = values.iloc[:, 0]
        if not (is_pandas(values) or isinstance(values, pl.Series)):
            # Among texts, numpy would write NaN as the text "nan".
            values = np.asarray(values, object if isinstance(values, list | tuple) else None)
            values = values[:, 0] if values.shape[1:] == (1,) else values
        n_rows = len(self.in_use)
        if self.n_left_out and values.shape == (n_rows + self.n_left_out,):
            values = values.iloc[self.kept] if is_pandas(values) else values[self.kept]
        if values.shape != (n_rows,):
            detail = (
                f"`{what}` must have one value for each of the {n_rows + self.n_left_out:,} rows "
                f"of {self.table}, and its shape is {values.shape}."
            )
            raise InputError("invalid_table", detail)
        if is_pandas(values) and self.index is not None and not values.index.equals(self.index):
            detail = (
                f"The index of `{what}` is not that of {self.table}, so their rows may not match. "
                f"Align them, as with `{what}.loc[{self.table}.index]`, or give an array."
            )
            raise InputError("invalid_table", detail)
        return values

    def _read(self, name: str, values: Any) -> Groups:
        column = as_series(name, values)
        texts = (column.fill_nan(None) if column.dtype.is_float() else column).cast(pl.String)
        texts = texts.fill_null("").str.strip_chars()
        if (absent := (texts == "").to_numpy() & self.in_use).any():
            row = absent.argmax() if self.kept is None else self.kept[absent.argmax()]
            detail = (
                f"The group {quoted(name)} is missing in {absent.sum():,} of {len(absent):,} rows "
                f"of {self.table}, first in row {row}. Drop those rows, or give them a group."
            )
            raise InputError("missing_values", detail)
        levels = levels_in(texts.scatter(np.flatnonzero(~self.in_use), ""), {""})
        if column.dtype not in (pl.Categorical, pl.Enum):
            require_clear_spellings(name, levels.in_doubt)
        return Groups(name, levels.names, levels.codes)


def columns_of(given: Any) -> dict[str, Any]:
    if given is None:
        return {}
    if isinstance(given, Mapping):
        return {str(name): column for name, column in given.items()}
    if (names := column_names(given)) is None:
        return dict.fromkeys([name_of(given, _OF_AN_ARRAY, ()), _OF_AN_ARRAY], given)
    if len({*names}) < len(names):
        raise InputError("duplicate_column", f"The groups' columns repeat a name: {named(names)}.")
    return {name: _column_at(given, at) for at, name in enumerate(names)}


def _column_at(frame: Any, at: int) -> Any:
    return frame.iloc[:, at] if is_pandas(frame) else frame[:, at]
