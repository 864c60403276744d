"""Whether the stand-in, which a proof would be about, is the model that the user's code trains."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import expit, softmax

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.models import Model
from breakdown.arrays import Floats
from breakdown.data.table import Table
from breakdown.estimators.own_model import scores_apart
from breakdown.model.kernel_factor import EXACT_UP_TO_ROWS
from breakdown.results.retraining.procedure import Obstacle, Retrained

_MOST_ROWS = 2000
_UNNOTICED, _SOLVER_NOISE = 0.005, 0.05
"""The root mean square difference of the scores, over their spread."""
_PROBABILITY_NOISE = 0.05

NOT_CONVERGED = Obstacle(
    "Your solver does not converge on the clean rows, so a proof about the minimum would be about "
    "another model. Scale the columns, or allow it more steps."
)


def compare_fits(
    model: Model, table: Table, clean: Retrained, our_scores: Callable[[Floats], Floats]
) -> Obstacle | Notice | None:
    """An obstacle if they really differ, and a warning if a solver's tolerance explains it."""
    places = table.first_copies()
    sample = slice(None, None, len(places) // _MOST_ROWS + 1)
    ours, theirs = our_scores(table.features[places[sample]]), clean.scores("training")[sample]
    several = table.dataset.has_several_classes
    multinomial = several and model.is_multinomial()
    if multinomial:
        ours, theirs = (scores - scores.mean(axis=1, keepdims=True) for scores in (ours, theirs))
    free = model.fit_intercept and model.intercept_scaling is None
    if model.loss == "hinge" and free and not several:
        ours = _slid(ours, theirs, table.signs()[places[sample]])
    if (apart := scores_apart(ours, theirs)) <= _UNNOTICED:
        return None
    size = f"Its scores differ by {apart:.1%} of their spread"
    # A solver is rightly careless of rows far from the boundary, so their scores are squashed.
    large = scores_apart(2 * np.tanh(ours / 2), 2 * np.tanh(theirs / 2)) > _SOLVER_NOISE
    if model.is_multinomial():
        chances = partial(softmax, axis=1) if multinomial else expit
        widest = float(np.abs(chances(ours) - chances(theirs)).max())
        size += f", and its probabilities by up to {widest:.2g}"
        large = (large and not multinomial) or widest > _PROBABILITY_NOISE
    if not large:
        message = f"Your fit is near the exact minimum, which any proof here is about. {size}."
        return Notice(code="fit_differs", message=message)
    cause = "Lower its `tol`, or scale the columns."
    if not model.is_linear() and len(places) > EXACT_UP_TO_ROWS:
        cause = f"Past {EXACT_UP_TO_ROWS:,} rows our kernel is of low rank, and yours is not."
    return Obstacle(f"Your fit is not the minimum that a proof would be about. {size}. {cause}")


def _slid(ours: Floats, theirs: Floats, signs: Floats) -> Floats:
    """While no row crosses the hinge's kink, several intercepts can tie."""
    slid = ours + np.mean(theirs - ours)
    crosses = np.abs(np.sign(signs * slid - 1) - np.sign(signs * ours - 1)) == 2
    clearly = np.minimum(np.abs(signs * slid - 1), np.abs(signs * ours - 1)) > 2e-3
    return ours if np.any(crosses & clearly) else slid
