"""A caller's `sample_weight` or `counts`."""

from typing import Any

import numpy as np

from breakdown.arrays import Floats
from breakdown.data.weights import WEIGHT_RANGE, is_weight
from breakdown.estimators.errors import InputError
from breakdown.estimators.frames import as_series, one_column
from breakdown.wording import quoted


def weights_or_counts(weights: Any, counts: Any, suffix: str = "") -> tuple[Any, bool]:
    """Whichever is given, and whether that is the counts."""
    if weights is not None and counts is not None:
        detail = (
            f"Give `sample_weight{suffix}`, whose rows go bad whole, or `counts{suffix}`, whose "
            "copies go bad one by one, but not both."
        )
        raise InputError("conflicting_options", detail)
    return (weights, False) if counts is None else (counts, True)


def checked_weights(given: Any, what: str, n_rows: int) -> Floats | None:
    if given is None:
        return None
    given = np.full(n_rows, given) if np.isscalar(given) else given
    cells = as_series(what, one_column(given, what, n_rows))
    weights = cells.cast(float, strict=False).to_numpy()
    if len(wrong := np.flatnonzero(~is_weight(weights))):
        detail = (
            f"`{what}` has {quoted(str(cells[int(wrong[0])]))} in row {wrong[0]}. A weight must be "
            f"{WEIGHT_RANGE}."
        )
        raise InputError("invalid_weight", detail)
    if not weights.any():
        raise InputError("invalid_weight", f"Every weight in `{what}` is zero, so no row is left.")
    return weights
