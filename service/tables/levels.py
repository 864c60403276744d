"""The levels of a category or a label."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from breakdown.answers.spelling import missing_keys, spelling

ABSENT = -1


@dataclass(frozen=True)
class Levels:
    names: list[str]
    """Sorted: as numbers if all are, and else without regard to case."""
    codes: NDArray[np.int32]
    """Each row's position in `names`, or `ABSENT`."""
    respelled: list[tuple[str, str]]
    """Spellings that differ in case from their level's name, each with that name."""

    def among(self, rows: NDArray[np.bool_]) -> "Levels":
        """The levels that these rows have."""
        codes = self.codes[rows]
        used = np.unique(codes[codes != ABSENT])
        renumbered = np.where(codes == ABSENT, ABSENT, np.searchsorted(used, codes))
        return Levels([self.names[i] for i in used], renumbered.astype(np.int32), self.respelled)


def read_levels(column: pl.Series, missing_values: Collection[str] | None) -> Levels:
    """Spellings that differ only in case or spaces are one level, named by the most frequent."""
    seen = column.unique().sort().to_list()
    written = column.cast(pl.Enum(seen)).to_physical().to_numpy()
    counts = np.bincount(written).tolist()
    spellings = [spelling(text) for text in seen]
    names: dict[str, str] = {}
    missing_words = missing_keys(missing_values)
    for _, name in sorted(zip((-count for count in counts), spellings, strict=True)):
        if (key := name.casefold()) not in missing_words:
            names.setdefault(key, name)
    positions = {key: position for position, key in enumerate(_in_order(names))}
    codes = np.array([positions.get(name.casefold(), ABSENT) for name in spellings], np.int32)
    respelled = [
        (name, level)
        for name in dict.fromkeys(spellings)
        if (level := names.get(name.casefold(), name)) != name
    ]
    return Levels([names[key] for key in positions], codes[written], respelled)


def _in_order(keys: Collection[str]) -> list[str]:
    try:
        numbers = {key: float(key.replace(",", ".")) for key in keys}
    except ValueError:
        return sorted(keys)
    if not all(map(math.isfinite, numbers.values())):
        return sorted(keys)
    return sorted(keys, key=lambda key: (numbers[key], key))
