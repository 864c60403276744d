"""Which cells an imputer may have filled, and how far bad rows can move its fill."""

from dataclasses import replace

import numpy as np

from breakdown.arrays import Bools, Floats
from breakdown.model.steps import Imputer
from breakdown.proof.question import Question
from breakdown.proof.rigour import InvalidProof
from breakdown.proof.steps.column import Bounds, Column, Threat

SINGLE_PRECISION = 1e-6
"""The caller's steps may have worked in float32."""


def fill_tolerance(question: Question, imputer: Imputer) -> float:
    """How far a missing cell's input may be from the fill, by rounding alone."""
    scaling, at = question.space.scaling, imputer.column
    return SINGLE_PRECISION * (1 + abs(imputer.fill + scaling.center[at] / scaling.scale[at]))


def missing_among(question: Question, imputer: Imputer, cells: Floats) -> Bools:
    """Which of one input's cells may be missing ones."""
    return np.abs(cells - imputer.fill) <= fill_tolerance(question, imputer)


def may_be_missing(question: Question, inputs: Floats, training: bool = False) -> Bools:
    """For dense or sparse standardised rows: a column for each of the question's imputers.

    Of the clean `training` rows, an imputer may know that none lacks its cell.
    """
    imputers = question.steps.imputers if question.steps else ()
    cells = inputs[:, [each.column for each in imputers]]
    cells = cells if isinstance(cells, np.ndarray) else cells.toarray()
    tolerances = [
        -1 if training and each.missing == 0 else fill_tolerance(question, each)
        for each in imputers
    ]
    return np.abs(cells - [each.fill for each in imputers]) <= tolerances


def filled_value(column: Column, imputer: Imputer, tolerance: float) -> Bools:
    """Marks the value that the missing cells hold, if there may be any."""
    distances = np.abs(column.values - imputer.fill)
    nearest = np.arange(len(distances)) == np.argmin(distances)
    return nearest & (distances <= tolerance) & (imputer.missing != 0)


def missing_counts(column: Column, imputer: Imputer, filled: Bools) -> tuple[int, int]:
    """The fewest and the most cells that can be missing, since the others gave the clean fill."""
    equal = int(column.counts[filled].sum())
    if imputer.missing is not None:
        return min(imputer.missing, equal), min(imputer.missing, equal)
    others = column.counts * ~filled
    needed = {
        "mean": 0,
        "median": abs(int(others @ np.sign(column.values - imputer.fill))),
        "most_frequent": int(others.max()),
    }[imputer.by]
    return 0, max(equal - max(needed, not others.any()), 0)


def fill_moves(column: Column, imputer: Imputer, tolerance: float, threat: Threat) -> Bounds:
    """An observed cell that equals the fill only holds it back, so the fewest of those count."""
    filled = filled_value(column, imputer, tolerance)
    counts = column.counts - filled * missing_counts(column, imputer, filled)[1]
    if counts.sum() <= threat.removed:
        raise InvalidProof("So many bad rows can leave a column with no value to impute from.")
    observed = replace(column, counts=counts).with_values(column.values).unweighted()
    threat = threat._replace(removed_mass=threat.removed)
    if imputer.by == "mean":
        low, high = _mean_range(observed, threat)
    elif imputer.by == "median":
        low, high = observed.lowest_quantile(0.5, threat), observed.highest_quantile(0.5, threat)
    else:
        low, high = _mode_range(observed, threat)
    if low == high and abs(low - imputer.fill) <= tolerance:
        return 0.0, 0.0
    return min(low - imputer.fill, 0) - tolerance, max(high - imputer.fill, 0) + tolerance


def _mean_range(observed: Column, threat: Threat) -> Bounds:
    """Either row of a replacement may lack its cell, which makes it a drop or an insertion."""
    dropping = threat._replace(added=0)
    inserting = threat._replace(removed=0, removed_mass=0)
    ranges = np.array([observed.mean_range(each) for each in (dropping, inserting)])
    low, high = ranges[:, 0].min(), ranges[:, 1].max()
    if threat.removed and threat.added:
        both = observed.mean_range(threat)
        low, high = min(low, both[0]), max(high, both[1])
    return float(low), float(high)


def _mode_range(observed: Column, threat: Threat) -> Bounds:
    """A value must catch up with the commonest. Of equally common ones, the lowest is taken."""
    leader = int(np.argmax(observed.counts))
    needed = observed.counts[leader] - threat.removed - threat.added
    winners = observed.values[
        observed.counts >= needed + (observed.values > observed.values[leader])
    ]
    if needed <= 0:
        return min(winners[0], threat.bottom), max(winners[-1], threat.top)
    return winners[0], winners[-1]
