"""The levels of a column of texts: a category's, a label's, or a million groups."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from breakdown.data.encoding import ABSENT
from breakdown.data.spelling import levels_of, loosely, spelling

_PLAIN = r"^[0-9A-Za-z_-]*$|^[A-Za-z][!-~]*(?: [!-~]+)*$"
"""Texts that are their own `spelling`, as most ids are. They are spared a call each."""
_ALWAYS_COMPARED = 1000


@dataclass(frozen=True)
class Levels:
    names: list[str]
    """Sorted: by the file's codes, as numbers if all are, and else without regard to case."""
    codes: NDArray[np.int32]
    """Each row's position in `names`, or `ABSENT`."""
    respelled: list[tuple[str, str]] = field(default_factory=list)
    """Spellings that differ in case from their level's name, each with that name."""
    in_doubt: list[list[str]] = field(default_factory=list)
    """Levels that differ so little that it may be a slip."""
    value_labels: dict[str, str] = field(default_factory=dict)
    """The level of each of the file's codes, if it labels them."""

    def among(self, rows: NDArray[np.bool_]) -> "Levels":
        """The levels that these rows have."""
        codes = self.codes[rows]
        used = np.unique(codes[codes != ABSENT])
        renumbered = np.where(codes == ABSENT, ABSENT, np.searchsorted(used, codes))
        return replace(self, names=[self.names[i] for i in used], codes=renumbered.astype(np.int32))


def spellings_in(texts: pl.Series) -> tuple[pl.Series, NDArray[np.int32]]:
    """The spelling of each different text, and each row's place among them."""
    seen = texts.unique().sort()
    return _unless_plain(seen, seen, spelling), texts.cast(pl.Enum(seen)).to_physical().to_numpy()


def levels_in(texts: pl.Series, missing: Collection[str]) -> Levels:
    """`missing` holds `missing_keys`."""
    spellings, written = spellings_in(texts)
    seen = pl.DataFrame({"name": spellings, "key": _keys(spellings), "count": np.bincount(written)})
    seen = seen.with_row_index("place").filter(~pl.col("key").is_in([*missing]))
    # What case means depends on a column's other values, and the first thousand show that.
    alike = _unless_plain(seen["key"], seen["key"].str.strip_suffix("."), loosely).is_duplicated()
    compared = seen.filter(alike.to_numpy() | (np.arange(len(seen)) < _ALWAYS_COMPARED))
    counts = dict(compared.group_by("name", maintain_order=True).agg(pl.sum("count")).iter_rows())
    levels, in_doubt = levels_of(counts)
    respelled = {name: levels[name] for name in counts if levels[name] != name}
    named = seen["name"].replace(respelled)
    names = in_order(named.unique())
    codes = np.full(len(spellings), ABSENT, np.int32)
    codes[seen["place"].to_numpy()] = named.cast(pl.Enum(names)).to_physical().to_numpy()
    return Levels(names.to_list(), codes[written], [*respelled.items()], in_doubt)


def in_order(names: pl.Series) -> pl.Series:
    """As numbers if all are, and else without regard to case."""
    by_text = pl.DataFrame({"key": _keys(names), "name": names}).sort("key", "name")["name"]
    try:
        numbers = [float(name) for name in by_text.str.replace_all(",", ".", literal=True)]
    except ValueError:
        return by_text
    finite = all(map(math.isfinite, numbers))
    return by_text.gather(np.argsort(numbers, kind="stable")) if finite else by_text


def _keys(spellings: pl.Series) -> pl.Series:
    return _unless_plain(spellings, spellings.str.to_lowercase(), str.casefold)


def _unless_plain(texts: pl.Series, if_plain: pl.Series, change: Callable[[str], str]) -> pl.Series:
    others = (~texts.str.contains(_PLAIN)).arg_true()
    changed = pl.Series([*map(change, texts.gather(others))], dtype=pl.String)
    return if_plain.clone().scatter(others, changed)
