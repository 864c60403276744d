"""Whether the model that we would audit is the one that the user has fitted."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import expit, softmax

from api_schemas.base import Notice
from breakdown.arrays import Floats
from breakdown.estimators.errors import InputError
from breakdown.estimators.own_model import LOOSE_TOLERANCE
from breakdown.library.tables import Tables
from breakdown.model.kernel_factor import EXACT_UP_TO_ROWS

_MOST_ROWS = 2000
_UNNOTICED, _SOLVER_NOISE = 0.005, 0.05
"""The root mean square difference of the scores, over their spread."""
_PROBABILITY_NOISE = 0.05


def compare_fits(tables: Tables, our_scores: Callable[[Floats], Floats]) -> list[Notice]:
    """Raises on a real mismatch, and warns of one that a solver's tolerance explains."""
    own, model, table = tables.own, tables.own.model, tables.training
    if own.scores is None or model is None:
        return []
    sample = slice(None, None, len(tables.origins) // _MOST_ROWS + 1)
    ours, theirs = our_scores(table.features[sample]), own.scores[tables.origins[sample]]
    several = table.dataset.has_several_classes
    multinomial = several and model.is_multinomial()
    if multinomial:
        ours, theirs = (scores - scores.mean(axis=1, keepdims=True) for scores in (ours, theirs))
    free = model.fit_intercept and model.intercept_scaling is None
    if model.loss == "hinge" and free and not several:
        ours = _slid(ours, theirs, table.signs()[sample])
    if (apart := _apart(ours, theirs)) <= _UNNOTICED:
        return []
    size = f"Its scores differ by {apart:.1%} of their spread"
    # A solver is rightly careless of rows far from the boundary, so their scores are squashed.
    large = _apart(2 * np.tanh(ours / 2), 2 * np.tanh(theirs / 2)) > _SOLVER_NOISE
    if model.loss == "logistic":
        chances = partial(softmax, axis=1) if multinomial else expit
        widest = float(np.abs(chances(ours) - chances(theirs)).max())
        size += f", and its probabilities by up to {widest:.2g}"
        large = (large and not multinomial) or widest > _PROBABILITY_NOISE
    fault, kernel = own.solver_fault(), getattr(model.kernel, "type", "linear")
    if fault == LOOSE_TOLERANCE and kernel != "linear" and table.dataset.n_rows > EXACT_UP_TO_ROWS:
        message = (
            f"On this many rows our fit may use a low-rank kernel, and yours does not. {size}."
        )
        return [Notice(code="fit_differs", message=message)]
    if fault and not large:
        message = f"Your fit is near the exact minimum, which this result is about. {size}."
        return [Notice(code="fit_differs", message=message)]
    cause = fault or (
        "it was fitted on other rows, labels, weights or parameters, or behind a step such as "
        "TargetEncoder that treats its training rows differently. Give exactly what it was "
        "trained on, with any `sample_weight` or `counts`"
    )
    detail = (
        f"Your fitted model is not the minimum of its objective on these rows, so a proof would be "
        f"about another model. {size}. Most likely {cause}. To audit the exact minimum as it is, "
        "give the model unfitted."
    )
    raise InputError("model_mismatch", detail)


def _apart(ours: Floats, theirs: Floats) -> float:
    return float(np.sqrt(np.mean((ours - theirs) ** 2)) / max(ours.std(), 0.02))


def _slid(ours: Floats, theirs: Floats, signs: Floats) -> Floats:
    """While no row crosses the hinge's kink, several intercepts can tie."""
    slid = ours + np.mean(theirs - ours)
    crosses = np.abs(np.sign(signs * slid - 1) - np.sign(signs * ours - 1)) == 2
    clearly = np.minimum(np.abs(signs * slid - 1), np.abs(signs * ours - 1)) > 2e-3
    return ours if np.any(crosses & clearly) else slid
