"""Follows each column through a fitted pipeline's steps, and notes what retraining does to it.

Whatever is not known by its exact type, or comes in an order that `Steps` cannot describe, is an
obstacle.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.sparse import csc_array, issparse
from sklearn import get_config
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectKBest, SelectPercentile, chi2, f_classif
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.utils import _safe_indexing, as_float_array, check_array

from breakdown.arrays import Floats, Ints
from breakdown.estimators.inputs import column_names, dense
from breakdown.estimators.raw_rows import copied
from breakdown.estimators.selection import Selection
from breakdown.estimators.sklearn_columns import (
    Column,
    Reach,
    Read,
    Scaling,
    beyond,
    read_encoder,
    read_imputer,
    scaling_of,
    source,
    sources_of,
    swamped_columns,
)
from breakdown.estimators.sklearn_obstacles import FREEZE, inner_steps, is_unmoved, leaves, of_steps
from breakdown.results.obstacles import CoveredStep, Obstacle
from breakdown.wording import joined

Columns = dict[int, Column]
Tables = list[Any]
"""As one step is given them: the rows that it was fitted on, and then any that are scored."""

_SAME_OUTPUT = 1e-6


@dataclass
class Trace:
    reach: Reach
    moves_rows: bool
    """Whether the steps see other rows. Flipping some of a weighted row's copies makes it two."""
    labels: Ints
    weights: Floats | None
    """Those that a step is given, if it takes any."""
    sees_table: bool
    """Whether a step that takes no weights sees the table's rows, each copy once and no others."""
    obstacles: list[Obstacle] = field(default_factory=list)
    unknown: list[Any] = field(default_factory=list)
    """The steps that retraining changes in a way that nothing describes."""

    def through(self, steps: list[Any], tables: Tables, columns: Columns, weighs: bool) -> Columns:
        """`weighs` says whether a pipeline hands these steps the weights."""
        for at, step in enumerate(steps):
            if not columns and self._stay(steps[at:]):
                break
            if at:
                tables = _transformed(steps[at - 1], tables)
            columns = self._step(step, tables, columns, weighs)
        return columns

    def all_obstacles(self) -> list[Obstacle]:
        return of_steps(self.unknown) + self.obstacles

    def _stay(self, steps: list[Any]) -> bool:
        """Even an imputer of a constant leaves out a column that has lost all its values."""
        return all(
            is_unmoved(one, self.moves_rows) and not (type(one) is SimpleImputer and self._changes)
            for step in steps
            for one in leaves(step)
        )

    @property
    def _changes(self) -> bool:
        return self.reach.removes or self.reach.adds

    def _step(self, step: Any, tables: Tables, columns: Columns, weighs: bool) -> Columns:
        kind, name = type(step), type(step).__name__
        if _is_identity(step) or (not columns and self._stay([step])):
            return columns
        if inner_steps(step) is not None:
            if kind in (ColumnTransformer, FeatureUnion):
                return self._side_by_side(step, tables, columns)
            return self.through([each for _, each in step.steps], tables, columns, weighs)
        if kind in (SelectKBest, SelectPercentile):
            return self._selected(step, tables, columns)
        if (scaled := self._scaled(step, tables, columns, weighs)) is not None:
            return scaled
        self.require_steady(columns, f"before {name}")
        read = self._read(step, tables)
        if read is None and not is_unmoved(step, self.moves_rows):
            self.unknown.append(step)
        self.obstacles += read.obstacles if read else []
        return read.columns if read else {}

    def _read(self, step: Any, tables: Tables) -> Read | None:
        if type(step) is SimpleImputer and self._changes and not issparse(tables[0]):
            counts = step.strategy in ("mean", "median", "most_frequent") and self.sees_table
            if counts or step.strategy == "constant":
                return read_imputer(step, tables, self.reach)
        if type(step) is OneHotEncoder and isinstance(step.categories, str):
            counts = step.min_frequency is not None or step.max_categories is not None
            if (self.sees_table or not counts) and _has_the_levels_of(step, tables[0]):
                return read_encoder(step, tables, self.reach)
        return None

    def require_steady(self, columns: Columns, where: str) -> None:
        self._refuse(self._without_fills(self.without_losses(columns)), where)

    def _refuse(self, columns: Columns, where: str) -> None:
        if steps := sources_of(columns.values()):
            reason = (
                f"Retraining works out {joined([each.name for each in steps])} again from the bad "
                f"rows, and no proof covers that {where}."
            )
            cures = dict.fromkeys(each.cure for each in steps)
            self.obstacles.append(Obstacle(" ".join([reason, *cures])))

    def without_losses(self, columns: Columns) -> Columns:
        """Holds the proof to so few rows that no column vanishes."""
        self.obstacles += [one.vanishes for one in columns.values() if one.vanishes]
        left = {at: replace(one, vanishes=None) for at, one in columns.items()}
        return {at: one for at, one in left.items() if one.changes}

    def _without_fills(self, columns: Columns) -> Columns:
        """Holds the proof to so few rows that each commonest value stays."""
        held = {at: one.fill.moves for at, one in columns.items() if one.fill and one.fill.moves}
        self.obstacles += held.values()
        return columns | {at: replace(columns[at], fill=None) for at in held}

    def _side_by_side(self, step: Any, tables: Tables, columns: Columns) -> Columns:
        # Each branch knows its columns by their places, which a level that comes or goes shifts.
        columns, found = self.without_losses(columns), Columns()
        self._refuse(
            {at: c for at, c in columns.items() if c.levels}, f"before {type(step).__name__}"
        )
        for name, branch, places, start in _branches(step, tables[0]):
            given, own = tables, columns
            if places is not None:
                given = [_given_to(step, name, places, each) for each in tables]
                own = {at: columns[place] for at, place in enumerate(places) if place in columns}
            own = self._step(branch, given, own, False)
            factor = (step.transformer_weights or {}).get(name)
            if factor is not None and not np.array_equal(factor, 1):
                own = self._multiplied(own, factor)
            found |= {start + at: one for at, one in own.items()}
        return found

    def _multiplied(self, columns: Columns, factor: Any) -> Columns:
        """`Steps` takes a new level's column, and a constant one's scale, to be the usual ones."""
        if np.ndim(factor) == 0 and factor > 0:
            unusual = {
                at: c for at, c in columns.items() if c.levels or (c.scaling and c.unit == 1)
            }
        else:
            unusual = columns
        self.require_steady(unusual, "with these `transformer_weights`")
        return {
            at: replace(one, unit=one.unit * factor, fill=one.fill and _moved(one, factor, 0))
            for at, one in columns.items()
            if at not in unusual
        }

    def _scaled(self, step: Any, tables: Tables, columns: Columns, weighs: bool) -> Columns | None:
        """None unless the step is a scaler whose statistics are those of the table's rows."""
        if self.weights is not None and get_config()["enable_metadata_routing"]:
            weighs = type(step) is StandardScaler
            weighs = weighs and bool(step.get_metadata_routing().consumes("fit", ["sample_weight"]))
        if (found := scaling_of(step, weighs and self.weights is not None)) is None:
            return None
        scaling, units = found
        if not ((scaling.weighted or self.sees_table) and self._is_refitted(step, tables, scaling)):
            return None
        self.obstacles += swamped_columns(step, tables[0], units)
        outputs = _transformed(step, tables) if any(c.fill for c in columns.values()) else []
        scaled = self.rescaled(columns, scaling, units, source(step))
        for at, one in scaled.items():
            if one.fill:
                # A cell that holds the fill comes out exactly as it is in the table.
                before, after = (_cells(each, at) for each in (tables, outputs))
                nearest = np.nanargmin(np.abs(before - float(one.fill.value)))
                shift = after[nearest] - units[at] * before[nearest]
                scaled[at] = replace(one, fill=_moved(one, units[at], shift))
        return scaled

    def _is_refitted(self, step: Any, tables: Tables, scaling: Scaling) -> bool:
        """The user's fitted scaler may have had other weights, and given nearly the same model."""
        options = {"sample_weight": self.weights} if scaling.weighted else {}
        again = clone(step).fit(copied(tables[0]), **options)
        return all(
            np.allclose(getattr(again, name), fitted, _SAME_OUTPUT, 1e-12, equal_nan=True)
            for name in ("scale_", "mean_", "center_", "min_")
            if (fitted := getattr(step, name, None)) is not None
        )

    def rescaled(
        self, columns: Columns, scaling: Scaling, units: Floats, step: CoveredStep
    ) -> Columns:
        """Standardising undoes an earlier scaler. No other scaler may follow one."""
        if not (scaling.by == "standard" and scaling.centres and scaling.scales):
            self._refuse({at: c for at, c in columns.items() if c.scaling}, f"before {step.name}")
        if not np.all((units > 1e-300) & (units < 1e300)):
            self.obstacles.append(Obstacle.of_step(step.name, step.cure))
        each = ((at, columns.get(at, Column()), unit) for at, unit in enumerate(units.tolist()))
        return {
            at: replace(one, sources=(*one.sources, step), scaling=scaling, unit=unit)
            for at, one, unit in each
        }

    def _selected(self, step: Any, tables: Tables, columns: Columns) -> Columns:
        name, kept = type(step).__name__, step.get_support()
        if step.get_params().get("k") == "all":
            return columns
        if self.reach.adds or not (self.sees_table and self._keeps_the_best(step, tables[0])):
            self.unknown.append(step)
            return {}
        columns = self.without_losses(columns)
        moving = {at: c for at, c in columns.items() if c.fill and c.fill.missing}
        self._refuse(
            {at: c for at, c in self._without_fills(moving).items() if c.fill}, f"before {name}"
        )
        # f_classif is blind to a scaler, but for the rounding that it leaves in a constant column.
        blind = (step.score_func is f_classif) & ~np.isnan(step.scores_)
        self._refuse(
            {at: c for at, c in columns.items() if c.scaling and not blind[at]}, f"before {name}"
        )
        rows = as_float_array(check_array(tables[0], accept_sparse=True), copy=False)
        rows, by_variance = (
            csc_array(rows) if issparse(rows) else rows,
            step.score_func is f_classif,
        )
        selection = Selection(rows, self.labels, kept, step.scores_, by_variance, not self._changes)
        if not kept.all():
            event = f"{name} may keep other columns"
            self.obstacles.append(beyond(selection.harmless_rows(), event, FREEZE))
        places = enumerate(np.flatnonzero(kept).tolist())
        return {at: columns[place] for at, place in places if place in columns}

    def _keeps_the_best(self, step: Any, rows: Any) -> bool:
        """A fixed number of these rows' columns, by a score that `Selection` bounds."""
        # A percentile that falls just short of a score keeps it or not as rounding decides.
        place = np.percentile(np.arange(step.n_features_in_), 100 - getattr(step, "percentile", 0))
        if 0 < np.ceil(place) - place < 1e-6 or step.score_func not in (f_classif, chi2):
            return False
        # An earlier step's `fit_transform` may have given it other rows than `transform` does.
        again = clone(step).fit(rows, self.labels).scores_
        return np.allclose(again, step.scores_, 1e-9, 1e-12, equal_nan=True)


def _is_identity(step: Any) -> bool:
    is_plain = type(step) is FunctionTransformer and step.func is None
    return step is None or (isinstance(step, str) and step == "passthrough") or is_plain


def _transformed(step: Any, tables: Tables) -> Tables:
    return tables if _is_identity(step) else [step.transform(copied(each)) for each in tables]


def _has_the_levels_of(step: OneHotEncoder, rows: Any) -> bool:
    """The user's fitted encoder may have seen other rows, with nearly the same model."""
    pairs = zip(clone(step).fit(rows).categories_, step.categories_, strict=True)
    return all([*map(str, again)] == [*map(str, fitted)] for again, fitted in pairs)


def _branches(step: Any, rows: Any) -> list[tuple[str, Any, list[int] | None, int]]:
    """The name, the transformer, its input columns unless it takes all, and its first output."""
    if type(step) is ColumnTransformer:
        inputs = step._transformer_to_input_indices
        return [
            (name, branch, inputs[name], step.output_indices_[name].start)
            for name, branch, _ in step.transformers_
            if branch != "drop" and len(inputs[name])
        ]
    found, end = list[tuple[str, Any, list[int] | None, int]](), 0
    for name, branch in step.transformer_list:
        if branch != "drop":
            found.append((name, branch, None, end))
            end += np.shape(_transformed(branch, [rows])[0])[1]
    return found


def _given_to(step: ColumnTransformer, name: str, places: list[int], rows: Any) -> Any:
    """A frame's columns go by their names, and a single one that was not in a list goes flat."""
    keys = places
    if column_names(rows) and hasattr(step, "feature_names_in_"):
        keys = step.feature_names_in_[places].tolist()
    is_flat = any(each == name and np.isscalar(asked) for each, _, asked in step.transformers_)
    return _safe_indexing(rows, keys[0] if is_flat else keys, axis=1)


def _cells(tables: Tables, at: int) -> Floats:
    each = (dense(_safe_indexing(rows, [at], axis=1)) for rows in tables)
    return np.concatenate([np.asarray(cells, float).ravel() for cells in each])


def _moved(column: Column, factor: Any, shift: float) -> Any:
    assert column.fill is not None
    return replace(column.fill, value=float(column.fill.value) * factor + shift)
