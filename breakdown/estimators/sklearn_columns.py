"""What retraining does to the columns of one fitted imputer, encoder or scaler of scikit-learn."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Literal

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    RobustScaler,
    StandardScaler,
)

from breakdown.api_schemas.contamination import ThreatTraits
from breakdown.arrays import Bools, Floats, Ints
from breakdown.estimators.raw_rows import copied
from breakdown.estimators.selection import most_rows
from breakdown.estimators.sklearn_obstacles import FREEZE
from breakdown.results.obstacles import CoveredStep, Obstacle
from breakdown.wording import counted, quoted

_NAME_LEVELS = "To freeze them, give the encoder its `categories`."
_RESOLVED = 1e4


@dataclass(frozen=True)
class Reach:
    """What one bad row can do to the features that a step is fitted on."""

    removes: bool
    adds: bool

    @classmethod
    def of(cls, traits: ThreatTraits) -> "Reach":
        replaces = traits.moves_features and traits.verb != "inserted"
        return cls(traits.removes_rows or replaces, traits.moves_features or traits.adds_rows)


@dataclass(frozen=True)
class Scaling:
    """As in `ScalerStep`."""

    by: Literal["standard", "robust", "min_max", "max_abs", "median_deviation"]
    centres: bool = True
    scales: bool = True
    quantiles: tuple[float, float] = (25, 75)
    weighted: bool = False


@dataclass(frozen=True)
class Fill:
    by: Literal["mean", "median", "most_frequent"]
    value: Any
    missing: int
    moves: Obstacle | None
    """Of a commonest value, which stays as it is under so many bad rows."""


@dataclass(frozen=True, eq=False)
class Levels:
    """Those of one category, which a new row may add to. Its columns share this object."""

    drops_one: bool


@dataclass(frozen=True)
class Column:
    """One that retraining can change. Any other is left out of the trace."""

    sources: tuple[CoveredStep, ...] = ()
    """The steps that change it."""
    fill: Fill | None = None
    levels: Levels | None = None
    vanishes: Obstacle | None = None
    """It goes with its last row. Under a penalty that is the same as a coefficient of 0."""
    scaling: Scaling | None = None
    unit: float = 1.0
    """How far it moves when the scaler's input moves by 1."""

    @property
    def changes(self) -> bool:
        return bool(self.fill or self.levels or self.scaling)


@dataclass
class Read:
    """One step's columns, by their place in its output."""

    columns: dict[int, Column] = field(default_factory=dict)
    obstacles: list[Obstacle] = field(default_factory=list)


def source(step: Any) -> CoveredStep:
    return CoveredStep(type(step).__name__, FREEZE.replace("freeze it", "freeze a step"))


def sources_of(columns: Iterable[Column]) -> list[CoveredStep]:
    """Of those that change in more than their presence."""
    return [*dict.fromkeys(step for one in columns if one.changes for step in one.sources)]


def beyond(rows: int, event: str, cure: str) -> Obstacle:
    """Something that so many bad rows cannot bring about, and that more may."""
    rows = max(int(rows), 0)
    reason = f"With {counted(rows + 1, 'bad row')}, {event}, and no proof covers that."
    return Obstacle(f"{reason} {cure}", rows)


def scaling_of(step: Any, weighted: bool) -> tuple[Scaling, Floats] | None:
    """With each column's unit. None unless it is exactly a scaler that does not clip."""
    kind = type(step)
    if kind is StandardScaler:
        scaling = Scaling("standard", step.with_mean, step.with_std, weighted=weighted)
    elif kind is RobustScaler:
        low, high = map(float, step.quantile_range)
        scaling = Scaling("robust", step.with_centering, step.with_scaling, (low, high))
    elif kind is MaxAbsScaler and not step.clip:
        scaling = Scaling("max_abs", centres=False)
    elif kind is MinMaxScaler and not step.clip:
        return Scaling("min_max"), step.scale_.astype(float)
    else:
        return None
    scales = step.scale_ if scaling.scales else np.ones(step.n_features_in_)
    with np.errstate(divide="ignore"):
        return scaling, 1 / scales.astype(float)


def swamped_columns(step: Any, rows: Any, units: Floats) -> list[Obstacle]:
    """A far row can drag a centre so far that the other rows' differences are rounded away.

    Dropping it brings them back, and the table that a proof sees does not hold them.
    """
    if issparse(rows):
        return []
    found, scaled = [], np.asarray(step.transform(copied(rows)))
    for at, cells in enumerate(np.asarray(rows, float).T):
        apart = np.abs(cells - np.nanmedian(cells))
        rounding = np.finfo(scaled.dtype).eps * abs(np.nanmedian(scaled[:, at]))
        if np.any(apart > 0) and np.median(apart[apart > 0]) * units[at] < _RESOLVED * rounding:
            reason = (
                f"A few values of {column_name(step, at)} are so far out that the scaler rounds "
                "the differences between the others away. Remove or cap them."
            )
            found.append(Obstacle(reason))
    return found


def column_name(step: Any, at: int) -> str:
    names = getattr(step, "feature_names_in_", None)
    return f"its column {at}" if names is None else quoted(str(names[at]))


def read_imputer(step: SimpleImputer, tables: list[Any], reach: Reach) -> Read:
    """`tables` are dense: the training rows, and then any that are scored."""
    (cells, missing), *others = (_filled(step, each) for each in tables)
    lacking = np.any([mask.any(axis=0) for mask in (missing, *(mask for _, mask in others))], 0)
    found, end = Read(), 0
    for at, absent in enumerate(missing.T):
        name, observed = column_name(step, at), int((~absent).sum())
        if not (step.keep_empty_features and step.strategy == "constant"):
            if reach.adds and not observed:
                found.obstacles.append(
                    beyond(0, f"SimpleImputer may see a value of {name}", FREEZE)
                )
            if reach.removes and 0 < observed < len(absent):
                event = f"SimpleImputer may see no value of {name}"
                found.obstacles.append(beyond(observed - 1, event, FREEZE))
        if observed and step.strategy != "constant" and (reach.adds or lacking[at]):
            value = cells[absent.argmax(), at] if absent.any() else step.statistics_[at]
            moves = None
            if step.strategy == "most_frequent":
                event = f"SimpleImputer may find another commonest value of {name}"
                moves = beyond(_lead(cells[~absent, at], reach), event, FREEZE)
            fill = Fill(step.strategy, value, len(absent) - observed, moves)
            found.columns[end] = Column((source(step),), fill)
        end += bool(observed or step.keep_empty_features)
    for at, count in enumerate(missing.sum(axis=0).tolist() if step.add_indicator else ()):
        event = f"SimpleImputer may {'lose' if count else 'gain'} an indicator for "
        changes = beyond(count - 1, event + column_name(step, at), FREEZE)
        if count and reach.removes:
            found.columns[end] = Column((source(step),), vanishes=changes)
        found.obstacles += [changes] * (reach.adds and not count)
        end += bool(count)
    return found


def _filled(step: SimpleImputer, rows: Any) -> tuple[Any, Bools]:
    """With which cells were missing, by the imputer's own reading of the rows."""
    every = clone(step).set_params(add_indicator=True, keep_empty_features=True, copy=True)
    cells, width = every.set_output(transform="default").fit_transform(rows), step.n_features_in_
    missing = np.zeros((len(cells), width), bool)
    missing[:, every.indicator_.features_] = cells[:, width:].astype(bool)
    return cells, missing


def _lead(values: Any, reach: Reach) -> int:
    """The most bad rows after which the commonest value is still commoner than any other."""
    first, second, *_ = *(count for _, count in Counter(values.tolist()).most_common(2)), 0
    return (first - second - 1) // (reach.removes + reach.adds)


def read_encoder(step: OneHotEncoder, tables: list[Any], reach: Reach) -> Read:
    """For one that finds its own `categories`. `tables` are the training rows, and any scored."""
    plain = OneHotEncoder(handle_unknown="ignore").set_output(transform="default").fit(tables[0])
    splits = np.cumsum([len(levels) for levels in plain.categories_])[:-1]
    totals = [
        np.split(np.ravel(plain.transform(t).sum(axis=0)).astype(int), splits) for t in tables
    ]
    found, end = Read(), 0
    for at, (counts, *scored) in enumerate(zip(*totals, strict=True)):
        asked = scored[0] if scored else 0 * counts
        unknown = bool(scored) and asked.sum() < tables[1].shape[0]
        category = _Category(step, at, counts, asked > 0, unknown, reach)
        found.obstacles += category.obstacles()
        for column in category.columns():
            if column.vanishes or column.levels:
                found.columns[end] = column
            end += 1
    return found


class _Category:
    """One of an encoder's input columns."""

    def __init__(
        self, step: OneHotEncoder, at: int, counts: Ints, asked: Bools, unknown: bool, reach: Reach
    ) -> None:
        """`asked` marks the levels of the scored rows, and `unknown` says that one has another."""
        self.step, self.counts, self.reach = step, counts, reach
        self.asked, self.unknown = asked, unknown
        self.name, self.levels = column_name(step, at), step.categories_[at]
        self.baseline = None if step.drop_idx_ is None else step.drop_idx_[at]
        self.groups = step.min_frequency is not None or step.max_categories is not None
        self.rare = np.zeros(len(counts), bool)
        if self.groups and (rare := step.infrequent_categories_[at]) is not None:
            # As text, since a missing value is a level too and does not equal itself.
            self.rare = np.isin([*map(repr, self.levels)], [*map(repr, rare)])
        self.pools_unknown = step.handle_unknown in ("infrequent_if_exist", "warn")

    def columns(self) -> list[Column]:
        drops_one = self.baseline is not None
        if self.rare.any():
            # Within its obstacles' rows, such an encoder stays as it is.
            return [Column()] * int((~self.rare).sum() + 1 - drops_one)
        levels = Levels(drops_one) if self.reach.adds else None
        return [
            Column(
                (source(self.step),),
                levels=levels,
                vanishes=self._loses(at, "") if self.reach.removes else None,
            )
            for at in range(len(self.counts))
            if at != self.baseline
        ]

    def _loses(self, at: int, why: str, cure: str = _NAME_LEVELS) -> Obstacle:
        level = f"{quoted(str(self.levels[at]))} of {self.name}{why}"
        return beyond(self.counts[at] - 1, f"OneHotEncoder may lose the level {level}", cure)

    def obstacles(self) -> Iterator[Obstacle]:
        counts, has_rare = self.counts, self.rare.any()
        if self.groups:
            event = f"OneHotEncoder may find other levels of {self.name} infrequent"
            yield beyond(most_rows(self._groups_stay, int(counts.sum())), event, FREEZE)
        if self.reach.removes:
            yield from self._lost_levels()
        if_binary = isinstance(self.step.drop, str) and self.step.drop == "if_binary"
        if if_binary and self.reach.removes and len(counts) > 1 and not has_rare:
            rows = np.sort(counts)[: max(len(counts) - 2, 1)].sum() - 1
            event = f"OneHotEncoder may judge otherwise whether {self.name} is binary"
            yield beyond(rows, event, _NAME_LEVELS)
        if not self.reach.adds or has_rare:
            return
        if len(counts) == 1 and self.step.drop is not None:
            yield beyond(0, f"OneHotEncoder may find a second level of {self.name}", _NAME_LEVELS)
        if self.unknown and self.baseline is not None:
            # In the table such a row looks like one of the level that is left out.
            event = f"OneHotEncoder may learn a level of {self.name} that only a scored row has"
            yield beyond(0, event, _NAME_LEVELS)

    def _lost_levels(self) -> Iterator[Obstacle]:
        """A level that is lost becomes unknown, which must give the row its clean features."""
        if self.baseline is not None and not self.rare[self.baseline]:
            yield self._loses(self.baseline, ", which it leaves out")
        needed = self.asked & (not self.pools_unknown)
        cure = 'Give the encoder its `categories`, or `handle_unknown="infrequent_if_exist"`.'
        if self.step.handle_unknown == "ignore":
            needed &= self.rare
        if needed.any():
            rarest = int(np.flatnonzero(needed)[self.counts[needed].argmin()])
            yield self._loses(rarest, ", which a scored row has", cure)

    def _groups_stay(self, m: int) -> bool:
        """Whether the same levels have columns of their own, apart from any new ones."""
        step, lost, gained = self.step, m * self.reach.removes, m * self.reach.adds
        frequent, rare = self.counts[~self.rare], self.counts[self.rare]
        floors = np.full(2, step.min_frequency or 1)
        if not isinstance(step.min_frequency, Integral | None):
            floors = floors * (self.counts.sum() + np.sort([0, gained - lost]))
        weakest = frequent.min(initial=2 * self.counts.sum() + 1) - lost
        if (len(rare) or step.min_frequency) and len(frequent) and weakest < floors[1]:
            return False
        if not len(rare):
            return step.max_categories is None or len(frequent) + gained < step.max_categories
        if rare.sum() <= lost or (gained and not self.pools_unknown):
            return False
        is_full = len(frequent) + 1 == step.max_categories
        crowded_out = is_full and rare.max() - lost >= floors[1] and rare.max() + gained < weakest
        return bool(rare.max() + gained < floors[0] or crowded_out)
