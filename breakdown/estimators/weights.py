"""A caller's `sample_weight`."""

from typing import Any

import numpy as np

from breakdown.answers.weights import SMALLEST_WEIGHT, is_weight
from breakdown.arrays import Floats
from breakdown.estimators.errors import InputError
from breakdown.frames import as_series, one_column
from breakdown.wording import quoted


def checked_weights(given: Any, what: str, n_rows: int) -> Floats | None:
    if given is None:
        return None
    given = np.full(n_rows, given) if np.isscalar(given) else given
    cells = as_series(what, one_column(given, what, n_rows))
    weights = cells.cast(float, strict=False).to_numpy()
    if len(wrong := np.flatnonzero(~is_weight(weights))):
        detail = (
            f"`{what}` has {quoted(str(cells[int(wrong[0])]))} in row {wrong[0]}. A weight must be "
            f"0, or a finite number of at least {SMALLEST_WEIGHT:g}."
        )
        raise InputError("invalid_weight", detail)
    if not weights.any():
        raise InputError("invalid_weight", f"Every weight in `{what}` is zero, so no row is left.")
    return weights
