"""Columns that give the label away, and numbers that only name the rows.

A gate passes easily with either, and then says nothing about the model that was meant.
"""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np

from breakdown.api_schemas.base import Notice
from breakdown.arrays import Bools, Floats, Ints
from breakdown.data.encoding import CategoryColumn, Codes
from breakdown.data.table import Table
from breakdown.wording import named

_FEWEST_ROWS, _SCREENED_ROWS, _MOST_ROWS = 20, 128, 20_000
_MOST_NAMED, _MOST_FILLED_CELLS = 1000, 10_000_000
# A good measurement can be right for 99% of the rows, but a code or a flag seldom is.
_THRESHOLD_ERROR, _CODE_ERROR = 0.002, 0.03
_MOST_CODES = 50
_LOG_ODDS_AGAINST_CHANCE = math.log(1e4)
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uid|key)$|^id[\W_])|[a-z](Id|ID)$")
_COUNTER_NAME = re.compile(
    r"(^|[\W_])(no|nr|num|number)\.?$|^(index|idx|row|level_0|unnamed: \d+)$", re.IGNORECASE
)


def table_warnings(table: Table) -> list[Notice]:
    """From the encoded table alone, so that one stored by any release gets them."""
    if table.dataset.n_rows < _FEWEST_ROWS or table.dataset.like is not None:
        return []
    if table.dataset.stored_entries is not None:
        filled = _filled_columns(table)
        return table_warnings(filled) if filled.features.size else []
    notices = []
    if table.outcomes is None and (leaks := [*_leaks(table)]):
        message = (
            f"The label can be read off {named(leaks)} alone. If that is not known before the "
            "label is, name it in `exclude`: with it the model looks more accurate and more "
            "robust than it is."
        )
        notices.append(Notice(code="possible_leak", message=message, columns=leaks[:_MOST_NAMED]))
    if ids := [*_ids(table)]:
        message = (
            f"These numbers look like ids or a saved index, and are being used as features: "
            f"{named(ids)}. Name each in `exclude`, or one of them as `id_column`."
        )
        notices.append(Notice(code="id_like_feature", message=message, columns=ids[:_MOST_NAMED]))
    return notices


def _filled_columns(table: Table) -> Table:
    """Of a sparse table. A leak or an id has an entry in nearly every row of some class."""
    rows, classes = table.features, table.class_index
    shares = np.zeros(rows.shape[1])
    for each in np.flatnonzero(np.bincount(classes)):
        own = rows[classes == each]
        shares = np.maximum(shares, np.bincount(own.indices, minlength=len(shares)) / own.shape[0])
    fullest = np.argsort(-shares, kind="stable")[: _MOST_FILLED_CELLS // len(classes)]
    columns = np.sort(fullest[shares[fullest] >= 0.9])
    names = [table.dataset.feature_names[column] for column in columns]
    dataset = table.dataset.model_copy(update={"feature_names": names, "stored_entries": None})
    return replace(table, dataset=dataset, features=rows[:, columns].toarray(), given_encoding=None)


def missingness_warnings(absent: Mapping[str, Bools], classes: Ints) -> list[Notice]:
    """`absent` says which rows lacked each column before it was filled in."""
    leaks = [name for name, rows in absent.items() if _tells_by_absence(rows, classes)]
    message = (
        f"Whether a value is missing in {named(leaks)} gives the label away. If it is only "
        "recorded for some outcomes, name the column in `exclude`."
    )
    notice = Notice(code="possible_leak", message=message, columns=leaks[:_MOST_NAMED])
    return [notice] * bool(leaks)


def _tells_by_absence(absent: Bools, classes: Ints) -> bool:
    """Nearly always, or one way: a date of death is there only for the dead."""
    sizes = np.bincount(classes)
    for side in (absent, ~absent):
        counts = np.bincount(classes[side], minlength=len(sizes))
        count, size = counts.max(), sizes[counts.argmax()]
        by_chance = count * math.log(size / len(classes))
        only = count == counts.sum() and 10 * count >= size
        if only and by_chance < -2 * _LOG_ODDS_AGAINST_CHANCE:
            return True
    return _beyond_chance(sizes, 1) and _is_code(absent.astype(float), classes)


def _sample(classes: Ints, most: int) -> Ints:
    """Evenly spaced rows of each class."""
    sizes = np.bincount(classes)
    members = np.split(np.argsort(classes, kind="stable"), np.cumsum(sizes)[:-1])
    each = max(most // len(sizes), 2)
    return np.concatenate([rows[:: math.ceil(len(rows) / each) or 1] for rows in members])


def _beyond_chance(sizes: Ints, n_columns: int) -> bool:
    """Whether so many columns of noise are unlikely to put classes of these sizes in order."""
    orders = math.lgamma(sizes.sum() + 1) - sum(math.lgamma(size + 1) for size in sizes)
    return sizes.min() > 1 and orders > _LOG_ODDS_AGAINST_CHANCE + math.log(n_columns)


def _leaks(table: Table) -> Iterator[str]:
    # A weighted row counts once: a few heavy ones would pass for a pattern.
    once = table.first_copies() if table.dataset.count_column else slice(None)
    classes, features = table.class_index[once].astype(np.int64), table.features[once]
    if not _beyond_chance(np.bincount(classes), features.shape[1]):
        return
    screened, rows = _sample(classes, _SCREENED_ROWS), _sample(classes, _MOST_ROWS)
    suspects = _suspects(features[screened], classes[screened])
    for column, span in table.encoding.spans():
        if isinstance(column, CategoryColumn):
            if _is_code(column.codes_in(features[rows, span]), classes[rows]):
                yield column.name
        elif suspects[span.start]:
            values = features[rows, span.start]
            if _is_code(values, classes[rows]) or _is_threshold(values, classes[rows]):
                yield column.name


def _suspects(features: Floats, classes: Ints) -> Bools:
    """Screens all columns at once: in a leak's order, the class seldom changes."""
    shuffled = np.random.default_rng(0).permutation(len(classes))
    ordered = classes[shuffled][np.argsort(features[shuffled], axis=0, kind="stable")]
    changes = np.count_nonzero(np.diff(ordered, axis=0), axis=0)
    return changes <= classes.max() + 0.3 * len(classes)


def _is_code(values: Floats | Codes, classes: Ints) -> bool:
    """Each of a few values belongs to one class."""
    codes = np.unique(values, return_inverse=True)[1]
    if codes.max() >= max(classes.max() + 1, min(_MOST_CODES, len(values) // 10)):
        return False
    shares = np.zeros((codes.max() + 1, classes.max() + 1))
    np.add.at(shares, (codes, classes), 1 / np.bincount(classes)[classes])
    return bool(shares.max(axis=1).sum() / shares.shape[1] >= 1 - _CODE_ERROR)


def _is_threshold(values: Floats, classes: Ints) -> bool:
    """Each class has a range of its own."""
    groups = [np.sort(values[classes == each]) for each in range(classes.max() + 1)]
    for lower, upper in pairwise(sorted(groups, key=np.median)):
        above = 1 - np.searchsorted(lower, lower, "right") / len(lower)
        below = np.searchsorted(upper, lower, "right") / len(upper)
        if (above + below).min() / 2 > _THRESHOLD_ERROR:
            return False
    return True


def _ids(table: Table) -> Iterator[str]:
    features, dataset = table.features[table.first_copies()[:_MOST_ROWS]], table.dataset
    if len(features) < _FEWEST_ROWS:
        return
    start, indicators = features[:_FEWEST_ROWS], set(dataset.indicator_features)
    for place in np.flatnonzero((start == start.round()).all(axis=0)).tolist():
        name = dataset.feature_names[place]
        is_named = bool(_ID_NAME.search(name))
        if name in indicators or not (is_named or len({*start[:, place]}) == len(start)):
            continue
        if _is_id(features[:, place], is_named, bool(_COUNTER_NAME.search(name))):
            yield name


def _is_id(values: Floats, named_as_id: bool, named_as_counter: bool) -> bool:
    n, distinct, steps = len(values), len(np.unique(values)), np.diff(values)
    if (values != values.round()).any():
        return False
    if distinct < n:
        # One person's rows share an id.
        return named_as_id and distinct >= max(10, n // 20)
    in_order = (steps > 0).all() or (steps < 0).all()
    # So many measurements within this range would have had some ten ties.
    crowded = n * n > 20 * np.ptp(values) or np.ptp(values) < n
    return bool(named_as_id or named_as_counter or in_order or crowded)
