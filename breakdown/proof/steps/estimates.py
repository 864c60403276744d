"""What each scaler and imputer estimates from one known set of rows."""

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.model.columns import Scaling, constant_columns
from breakdown.model.steps import Imputer, Scaler
from breakdown.proof.question import Question
from breakdown.proof.rigour import InvalidProof
from breakdown.proof.steps.scalers import COUNTS_AS_ZERO, clean_spread, is_weighted


def fill_of(imputer: Imputer, cells: Floats, counts: Ints) -> float:
    """From so many observed copies of each cell."""
    observed = np.repeat(cells, counts)
    if imputer.by == "mean":
        return float(np.clip(observed.mean(), observed.min(), observed.max()))
    if imputer.by == "median":
        return float(np.median(observed))
    values, times = np.unique(observed, return_counts=True)
    return float(values[np.argmax(times)])


def refitted_scaler(
    question: Question, scaler: Scaler, clean: Floats, cells: Floats, counts: Ints
) -> tuple[Floats, Floats]:
    """The scales and the centres, as in `Drift`, on so many copies of each row of `cells`.

    Those are in the table's units, as are the `clean` ones.
    """
    scaling = question.space.scaling
    center, scale = scaling.center[scaler.columns], scaling.scale[scaler.columns]
    shares = question.shares if is_weighted(scaler) else np.ones(len(counts))
    there, units = counts > 0, scaler.units
    centres, spreads = _measured(scaler, cells[there], counts[there], shares[there])
    centres, spreads = (centres - center) / scale, spreads / scale
    constant = constant_columns(cells[there])
    if scaler.by == "median_deviation":
        before = np.ones(len(units))
        if np.any(_has_two_values(cells[there]) & ~_has_two_values(clean)):
            raise InvalidProof("A column that is left with two values is not centred or scaled.")
    else:
        copies = question.problem.row_copies
        before = clean_spread(scaler, _measured(scaler, clean, copies, shares)[1] / scale, units)
    lacks_spread = (spreads < COUNTS_AS_ZERO * units) | (constant & (scaler.by != "max_abs"))
    scales = np.where(lacks_spread, units, spreads) / before
    if question.problem.free_intercept:
        # Such a column's coefficient is 0 on any scale.
        scales[constant] = 1
    if not scaler.scales:
        scales[:] = 1
    if scaler.by == "min_max":
        centres -= scales * (clean.min(axis=0) - center) / scale
    return scales, centres * (scaler.centres and scaler.by != "max_abs")


def _has_two_values(cells: Floats) -> Bools:
    return ((cells == cells.min(axis=0)) ^ (cells == cells.max(axis=0))).all(axis=0)


def _measured(scaler: Scaler, cells: Floats, counts: Ints, shares: Floats) -> tuple[Floats, Floats]:
    """Each column's centre and spread."""
    if scaler.by == "standard":
        means = np.average(cells, 0, counts * shares)
        return means, np.sqrt(np.average((cells - means) ** 2, 0, counts * shares))
    if scaler.by == "median_deviation":
        scaling = Scaling.robust(cells, counts * shares)
        return scaling.center, scaling.scale
    if scaler.by == "min_max":
        return cells.min(axis=0), np.ptp(cells, axis=0)
    if scaler.by == "max_abs":
        return np.zeros(cells.shape[1]), np.abs(cells).max(axis=0)
    low, middle, high = np.percentile(
        np.repeat(cells, counts, axis=0), [scaler.quantiles[0], 50, scaler.quantiles[1]], axis=0
    )
    return middle, high - low
