"""The levels of a category or a label, in a training table and in new rows."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from breakdown.data.spelling import levels_of, missing_keys, spelling
from breakdown.service.tables.cells import Cells

ABSENT = -1
UNSEEN = -2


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


def read_levels(cells: Cells, column: int) -> Levels:
    spellings, written = _spellings(cells.column(column))
    labels, missing = cells.value_labels.get(column, {}), missing_keys(cells.missing_values)
    counts = Counter[str]()
    for name, count in zip(spellings, np.bincount(written).tolist(), strict=True):
        if name.casefold() not in missing and labels.get(name, name).casefold() not in missing:
            counts[name] += count
    if labels:
        levels = _labelled(_in_order(counts), labels)
        found = Levels([*levels.values()], written, value_labels=levels)
    else:
        levels, in_doubt = levels_of(counts)
        respelled = [(name, levels[name]) for name in counts if levels[name] != name]
        found = Levels(_in_order({*levels.values()}), written, respelled, in_doubt)
    places = {level: place for place, level in enumerate(found.names)}
    codes = [places[levels[name]] if name in levels else ABSENT for name in spellings]
    return replace(found, codes=np.array(codes, np.int32)[written])


def _labelled(codes: list[str], labels: Mapping[str, str]) -> dict[str, str]:
    """Codes that share a label stay apart, each with its code in its name."""
    names = {code: labels.get(code, code) for code in codes}
    uses = Counter(names.values())
    return {code: f"{name} ({code})" if uses[name] > 1 else name for code, name in names.items()}


def places_among(
    cells: Cells, column: int, find: Callable[[str], int | None], trained_labels: Mapping[str, str]
) -> NDArray[np.int32]:
    """Each new row's place among a dataset's levels, as `find` gives it, or `ABSENT` or `UNSEEN`.

    `trained_labels` are the dataset's value labels. A dataset that has none knows the codes.
    """
    spellings, written = _spellings(cells.column(column))
    labels, missing = cells.value_labels.get(column, {}), missing_keys(cells.missing_values)

    def readings(text: str) -> list[str]:
        if text not in labels:
            as_code = trained_labels.get(text, text)
            # A label can be a number too. A number that is stored as one is rather a code.
            return [as_code, text] if column in cells.typed else [text, as_code]
        label = labels[text]
        return [f"{label} ({text})", label] if trained_labels else [text, label]

    def place(text: str) -> int:
        if text.casefold() in missing:
            return ABSENT
        for name in readings(text):
            if (found := find(name)) is not None:
                return found
        return ABSENT if labels.get(text, text).casefold() in missing else UNSEEN

    return np.array([*map(place, spellings)], np.int32)[written]


def _spellings(column: pl.Series) -> tuple[Sequence[str], NDArray[np.int32]]:
    """The spelling of each different text, and each row's place among them."""
    seen = column.unique().sort().to_list()
    return [*map(spelling, seen)], column.cast(pl.Enum(seen)).to_physical().to_numpy()


def _in_order(names: Collection[str]) -> list[str]:
    by_text = sorted(names, key=lambda name: (name.casefold(), name))
    try:
        numbers = {name: float(name.replace(",", ".")) for name in names}
    except ValueError:
        return by_text
    finite = all(map(math.isfinite, numbers.values()))
    return sorted(by_text, key=numbers.__getitem__) if finite else by_text
