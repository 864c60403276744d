"""Which cells an imputer may have filled, and how far bad rows can move its fill."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.model.steps import Imputer
from breakdown.proof.question import Question
from breakdown.proof.rigour import InvalidProof
from breakdown.proof.steps.columns import Bounds, Columns, Threat, highest, lowest, taken, total
from breakdown.sparse_rows import as_array

SINGLE_PRECISION = 1e-6
"""The caller's steps may have worked in float32."""


def fill_tolerance(question: Question, imputer: Imputer) -> float:
    """How far a missing cell's input may be from the fill, by rounding alone."""
    scaling, at = question.space.scaling, imputer.column
    return SINGLE_PRECISION * (1 + abs(imputer.fill + scaling.center[at] / scaling.scale[at]))


def missing_among(question: Question, imputer: Imputer, cells: Floats) -> Bools:
    """Which of one input's cells may be missing ones."""
    return np.abs(cells - imputer.fill) <= fill_tolerance(question, imputer)


def lacking_rows(question: Question, imputer: Imputer) -> Bools:
    """The clean rows whose cell may be a missing one. The imputer may know that none is."""
    rows, scaling, at = question.space.rows, question.space.scaling, imputer.column
    cells = (as_array(rows[:, [at]])[:, 0] - scaling.center[at]) / scaling.scale[at]
    return missing_among(question, imputer, cells) & (imputer.missing != 0)


@dataclass(frozen=True)
class ImputedColumns:
    """Each has an imputer of the same kind."""

    question: Question
    imputers: list[Imputer]
    columns: Columns

    @cached_property
    def _fills(self) -> Floats:
        return np.array([[each.fill] for each in self.imputers])

    @cached_property
    def _tolerances(self) -> Floats:
        return np.array([[fill_tolerance(self.question, each)] for each in self.imputers])

    @cached_property
    def filled(self) -> Floats:
        """The value that the missing cells hold. NaN if there are none."""
        values = self.columns.values
        nearest = taken(values, np.abs(values - self._fills).argmin(axis=1, keepdims=True))
        may_lack = np.array([[each.missing != 0] for each in self.imputers])
        is_near = np.abs(nearest - self._fills) <= self._tolerances
        return np.where(may_lack & is_near, nearest, np.nan)

    @cached_property
    def missing(self) -> tuple[Ints, Ints]:
        """The fewest and the most cells that can be missing, if the others gave the clean fill."""
        columns, by = self.columns, self.imputers[0].by
        others = columns.counts * (columns.values != self.filled)
        equal, needed = columns.size - total(others), total(others) == 0
        if by == "median":
            lead = np.abs(total(others * np.where(columns.values > self._fills, 1, -1)))
            needed = np.maximum(needed, lead)
        elif by == "most_frequent":
            needed = np.maximum(needed, others.max(axis=1, keepdims=True))
        stated = np.array(
            [[-1 if each.missing is None else each.missing] for each in self.imputers]
        )
        fewest = np.clip(stated, 0, equal)
        return fewest, np.where(stated < 0, np.maximum(equal - needed, 0), fewest)

    def moves(self, threat: Threat) -> Bounds:
        """An observed cell that equals the fill only holds it back, so the fewest such count."""
        columns, by = self.columns, self.imputers[0].by
        is_filled = (columns.values == self.filled) & (columns.counts > 0)
        counts = columns.counts - is_filled * self.missing[1]
        if np.any(total(counts) <= threat.removed):
            raise InvalidProof("So many bad rows can leave a column with no value to impute from.")
        observed = replace(columns, counts=counts).with_values(columns.values).unweighted()
        threat = threat._replace(removed_mass=threat.removed)
        if by == "mean":
            low, high = _mean_range(observed, threat)
        elif by == "median":
            low, high = observed.quantile_range(0.5, threat)
        else:
            low, high = _mode_range(observed, threat)
        low, high, pad = low - self._fills, high - self._fills, self._tolerances
        stays = (low == high) & (np.abs(low) <= pad)
        low, high = np.minimum(low, 0) - pad, np.maximum(high, 0) + pad
        return np.where(stays, 0, low), np.where(stays, 0, high)


def _mean_range(observed: Columns, threat: Threat) -> Bounds:
    """Either row of a replacement may lack its cell, which makes it a drop or an insertion."""
    threats = threat, threat._replace(added=0), threat._replace(removed=0, removed_mass=0)
    lows, highs = zip(*map(observed.mean_range, threats), strict=True)
    return np.min(lows, axis=0), np.max(highs, axis=0)


def _mode_range(observed: Columns, threat: Threat) -> Bounds:
    """A value must catch up with the commonest. Of equally common ones, the lowest is taken."""
    values, leader = observed.values, np.argmax(observed.counts, axis=1, keepdims=True)
    needed = taken(observed.counts, leader) - threat.removed - threat.added
    wins = observed.counts >= needed + (values > taken(values, leader))
    low, high = lowest(values, wins), highest(values, wins)
    low = np.where(needed > 0, low, np.minimum(low, threat.bottom))
    return low, np.where(needed > 0, high, np.maximum(high, threat.top))
