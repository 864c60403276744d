"""The form of its table that a request is answered on, and that the answer is checked on.

A folded table is unfolded for the jobs that take each copy as a row. A sparse table is cut down to
the columns that are in use, as few of a hashed one's are.

A ridge holds an empty column's coefficient at 0 until a new point has an entry there. New points
may still have any: the proof by balls sees a point only through its distance from the mean row, so
it is the same with those columns as without. docs/proofs.md says more, under "Empty columns".
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel

from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.steps import CategoryStep, ImputerStep, ScalerStep
from breakdown.api_schemas.witnesses import Insertion, Replacement
from breakdown.arrays import Bools, Ints
from breakdown.data.table import Table
from breakdown.data.weights import MOST_CELLS, MOST_COPIES, as_copies
from breakdown.errors import MethodError
from breakdown.model.predictor import Predictor
from breakdown.sparse_rows import compressed, mean_entries, point_row

Body = TypeVar("Body", bound=BaseModel)
Point = Replacement | Insertion
PointT = TypeVar("PointT", Replacement, Insertion)

_TAKE_COUNTS = ("fit", "breakdown", "guarantee")
_IN_AN_EMPTY_COLUMN = {
    "coefficients": 0.0,
    "standardized_coefficients": 0.0,
    "reference_direction": 0.0,
    "center": 0.0,
    "scale": 1.0,
    "units": 1.0,
}
"""The fields of requests and results that list a number for each column."""


def as_needed(table: Table, request: JobRequest) -> Table:
    """Unfolded, unless the request's job works on counts."""
    dataset = table.dataset
    if not dataset.folded or not (what := _needs_copies(table, request)):
        return table
    most = min(MOST_COPIES, int(MOST_CELLS / mean_entries(table.features)))
    if dataset.n_rows > most:
        raise MethodError(
            "weights_too_large",
            f"{what} takes each copy as a row. The counts stand for {dataset.n_rows:,} rows, and "
            f"the limit for this table is {most:,}. If they are sampling weights, upload them as "
            "the `weight_column`.",
        )
    return as_copies(table).with_entries_counted()


def _needs_copies(table: Table, request: JobRequest) -> str | None:
    if request.kind not in _TAKE_COUNTS:
        return f"A `{request.kind}` job"
    if getattr(request, "refitted", None):
        return None
    if table.dataset.stored_entries is not None:
        return "A model of sparse rows"
    tunes = getattr(getattr(request, "model", None), "regularization_grid", None)
    return "Tuning λ" if tunes else None


def in_use(request: JobRequest, table: Table, test: Table) -> Bools:
    """Whether each column has an entry in either table, or the request says something of it."""
    names = table.dataset.feature_names
    used = np.zeros(len(names), bool)
    used[table.features.indices] = used[test.features.indices] = True
    if (criterion := getattr(request, "criterion", None)) is not None:
        asked = {*getattr(criterion, "row", ()), getattr(criterion, "feature", None)}
        asked.add(getattr(criterion, "minus", None))
        used |= [name in asked for name in names]

    def noted(values: list[float], blank: float) -> list[float]:
        used[np.array(values) != blank] = True
        return values

    def entered(places: list[int]) -> list[int]:
        used[places] = True
        return places

    _restated(request, len(names), noted, lambda point: point, entered)
    return used


def entries_of(row: ArrayLike) -> tuple[list[float], list[int]]:
    """The `features` and `feature_indices` of a point. One at 0 keeps an entry, to have some."""
    values = np.asarray(row)
    kept = np.flatnonzero(values).tolist() or [0]
    return values[kept].tolist(), kept


def with_entries_only(point: PointT) -> PointT:
    if point.features is None or point.feature_indices is not None:
        return point
    features, places = entries_of(point.features)
    return point.model_copy(update={"features": features, "feature_indices": places})


@dataclass(frozen=True)
class Columns:
    places: Ints
    """Rising. They hold every column in use, and an empty one that stands for all the others."""
    width: int

    def of_rows(self, rows: Any) -> Any:
        """Raises a ValueError if they have an entry elsewhere."""
        if not np.isin(rows.indices, self.places).all():
            raise ValueError("a row has an entry in a column that is left out")
        columns = np.searchsorted(self.places, rows.indices)
        return compressed(rows.data, columns, rows.indptr, len(self.places))

    def of_table(self, table: Table) -> Table:
        names = [table.dataset.feature_names[place] for place in self.places.tolist()]
        return replace(
            table,
            dataset=table.dataset.model_copy(update={"feature_names": names}),
            features=self.of_rows(table.features),
            given_encoding=table.encoding.model_copy(update={"sparse_columns": names}),
        )

    def narrowed(self, body: Body) -> Body:
        """A request or a result. Raises a ValueError if that would lose anything."""
        narrow: Body = _restated(
            body, self.width, self._kept, self._narrowed_point, self._own_places
        )
        return narrow

    def _kept(self, values: list[float], blank: float) -> list[float]:
        if len(values) != self.width:
            raise ValueError("a list does not have a number for each column")
        kept = [values[place] for place in self.places.tolist()]
        if values.count(blank) - kept.count(blank) != self.width - len(kept):
            raise ValueError(f"a list is not {blank:g} in a column that is left out")
        return kept

    def _own_places(self, places: list[int]) -> list[int]:
        if not np.isin(places, self.places).all():
            raise ValueError("a point has an entry in a column that is left out")
        return np.searchsorted(self.places, places).tolist()

    def _whole_places(self, places: list[int]) -> list[int]:
        return self.places[places].tolist()

    def _narrowed_point(self, point: Point) -> Point:
        places, entries = point.feature_indices or [], point.features or []
        ordered = sorted({place for place in places if 0 <= place < self.width})
        if places != ordered or len(places) != len(entries):
            raise ValueError("a point's `feature_indices` are not the places of its `features`")
        row = self.of_rows(point_row(entries, places, self.width)).toarray()[0]
        return point.model_copy(update={"features": row.tolist(), "feature_indices": None})

    def widened(self, result: Body) -> Body:
        """A fit lists every column. Points do not, since a witness may have many."""
        wide: Body = _restated(
            result, len(self.places), self._spread, self._widened_point, self._whole_places
        )
        return wide

    def _widened_point(self, point: Point) -> Point:
        features, places = point.features or [], point.feature_indices
        if places is None:
            features, places = entries_of(features)
        entries = {"features": features, "feature_indices": self._whole_places(places)}
        return point.model_copy(update=entries)

    def _spread(self, values: list[float], blank: float) -> list[float]:
        # The blanks are all one object, where an array's `tolist` would make one for each.
        spread = [blank] * self.width
        for place, value in zip(self.places.tolist(), values, strict=True):
            spread[place] = value
        return spread

    def widened_predictor(self, narrow: Predictor) -> Predictor:
        def spread(name: str) -> Any:
            values = np.full(self.width, _IN_AN_EMPTY_COLUMN[name])
            values[self.places] = getattr(narrow, name)
            return values

        arrays = {name: spread(name) for name in ("center", "scale", "coefficients")}
        return replace(narrow, landmarks=np.empty((0, self.width)), **arrays)


def _restated(
    body: BaseModel,
    width: int,
    of_list: Callable[[list[float], float], list[float]],
    of_point: Callable[[Point], Point],
    of_places: Callable[[list[int]], list[int]],
) -> Any:
    """A copy, with whatever names columns passed through one of these.

    `of_list` takes a number for each column, and what that is in an empty column. `of_point` takes
    a bad row's point, and `of_places` the places that anything else names. `width` is the number
    of columns that the body is written in.
    """

    def of_step(step: ScalerStep | ImputerStep | CategoryStep) -> BaseModel:
        if isinstance(step, ImputerStep):
            return step.model_copy(update={"feature": of_places([step.feature])[0]})
        if isinstance(step, CategoryStep) or step.features != [*range(width)]:
            return step.model_copy(update={"features": of_places(step.features)})
        # A scaler of every column stays one, so that it puts no empty column in use.
        units = of_list(step.units, _IN_AN_EMPTY_COLUMN["units"])
        return step.model_copy(update={"features": [*range(len(units))], "units": units})

    def restated(value: Any, field: str = "") -> Any:
        if isinstance(value, Point) and value.features is not None:
            return of_point(value)
        if isinstance(value, ScalerStep | ImputerStep | CategoryStep):
            return of_step(value)
        if isinstance(value, BaseModel):
            copy = value.model_copy()
            if places := getattr(value, "feature_indices", None):
                # Its lists go by those places, and not by the columns.
                parts = {name: restated(each) for name, each in value}
                vars(copy).update(parts, feature_indices=of_places(places))
                return copy
            vars(copy).update({name: restated(each, name) for name, each in value})
            return copy
        if isinstance(value, dict):
            return {key: restated(each) for key, each in value.items()}
        if not (isinstance(value, list) and value):
            return value
        if isinstance(value[0], BaseModel):
            return [restated(each) for each in value]
        return of_list(value, _IN_AN_EMPTY_COLUMN[field]) if field in _IN_AN_EMPTY_COLUMN else value

    return restated(body)
