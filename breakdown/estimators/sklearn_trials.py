"""What only trial fits show of a scikit-learn model: that it is of these rows, and steady."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.dummy import DummyClassifier
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import as_float_array

from breakdown.arrays import Floats
from breakdown.estimators.inputs import (
    InputError,
    dense,
)
from breakdown.estimators.own_model import SAME_FIT, scores_apart
from breakdown.estimators.raw_rows import (
    taken,
)
from breakdown.estimators.sklearn_fits import (
    Parts,
    ScikitFit,
)
from breakdown.estimators.sklearn_model import ScikitModel, Weighing, as_chosen, ending_in
from breakdown.estimators.sklearn_obstacles import FREEZE, leaves
from breakdown.results.obstacles import Obstacle
from breakdown.results.retraining.scikit import parts_within, unseeded
from breakdown.wording import joined

_TIMES_THE_NOISE, _TIMES_A_SEED, _PLAINLY_ANOTHER, _COPIES = 5, 1.75, 0.1, 8
_SAME_COLUMN = 1e-6
_ROWS_COMPARED = 1000


def matching_copy(own: ScikitModel, theirs: ScikitFit, weighings: list[Weighing]) -> ScikitFit:
    """A seeded copy, which shows that the user's own object was fitted on these rows."""
    settled, apart = as_chosen(own.whole), np.inf
    rows, y, weights = theirs.trained_on
    if np.array_equal(getattr(theirs.whole, "classes_", theirs.classes), theirs.classes):
        scores = theirs.scores(rows)
        for own.weighing in weighings:
            seeds = ((own.seed + step) % 2**32 for step in range(_COPIES))
            fits = (own.trained(settled, rows, y, weights, seed) for seed in seeds)
            first = next(fits)
            ours = first.scores(rows)
            apart = scores_apart(ours, scores) if ours.shape == scores.shape else np.inf
            others = (fit.scores(rows) for fit in fits)
            if apart < np.inf and _is_noise(own, scores, ours, others):
                return first
    size = f"Their scores differ by {apart:.1%} of their spread. " * bool(apart < np.inf)
    raise InputError(
        "model_mismatch",
        f"A copy of your model, trained on these rows, is another model than yours. {size}Most "
        "likely yours was fitted on other rows, labels, weights or parameters. Give exactly what "
        "it was trained on, with any `sample_weight`, and wrap a step that was fitted elsewhere in "
        "sklearn.frozen.FrozenEstimator.",
    )


def _is_noise(own: ScikitModel, theirs: Floats, ours: Floats, others: Iterator[Floats]) -> bool:
    """Whether other seeds move our scores about as far as theirs lie. Each costs a fit."""
    apart = scores_apart(ours, theirs)
    if not (own.no_spec and unseeded(own.whole)):
        return apart <= SAME_FIT or apart <= _TIMES_THE_NOISE * scores_apart(ours, next(others))
    # A forest of other rows is only a few times as far as one of another seed, so the test is
    # stricter, and takes more copies before it refuses. A tree's seed may only break a rare tie.
    return apart <= _PLAINLY_ANOTHER or any(
        min(apart, scores_apart(other, theirs)) <= _TIMES_A_SEED * scores_apart(ours, other)
        for other in others
    )


def loose_steps(parts: Parts) -> str:
    """The names of those that take a seed or a function, and so may draw or only approximate."""
    each = [one for step in parts.steps for one in leaves(step)]
    each += [part for part, _ in parts_within(each)]
    loose = (
        one for one in each if type(one) is FunctionTransformer or hasattr(one, "random_state")
    )
    names = [*dict.fromkeys(type(one).__name__ for one in loose)]
    return joined(names) if names else ""


def differ(fit: ScikitFit, other: ScikitFit, rows: Any) -> bool:
    return scores_apart(fit.scores(rows), other.scores(rows)) > SAME_FIT


def unsteady_steps(
    own: ScikitModel, names: str, reseeded: ScikitFit, y: Any, weights: Floats | None
) -> Obstacle | None:
    other = reseeded.seen(own.given)
    if np.shape(other) != np.shape(own.rows) or not _alike(own.rows, other):
        reason = f"{names} gives other columns each time that it is fitted, so no proof covers"
        return Obstacle(f"{reason} retraining. Give it a seed, or an exact solver.")
    if _trains_on_what_it_transforms(own, y, weights):
        return None
    return Obstacle(
        f"{names} gives the classifier other columns in training than `transform` does, so no "
        f'proof covers it. Use an exact solver, such as PCA\'s `svd_solver="full"`. {FREEZE}'
    )


class _Recorder(DummyClassifier):
    __metadata_request__fit: ClassVar = {"sample_weight": True}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.rows_ = X
        return self


def _trains_on_what_it_transforms(own: ScikitModel, y: Any, weights: Floats | None) -> bool:
    """A pipeline trains on `fit_transform`, which for a randomised PCA or an NMF is not that."""
    assert isinstance(own.clean, ScikitFit)
    recording = ending_in(own.clean.whole, _Recorder(), False)
    fit = own.trained(recording, own.given, y, weights, own.seed)
    trained, seen = map(as_float_array, (fit.parts.last.rows_, fit.seen(fit.trained_on[0])))
    apart, sizes = (np.ravel(dense(abs(each).max(axis=0))) for each in (trained - seen, seen))
    # A small column, such as a last component, holds the rounding of the largest.
    rounding = sizes.max() * (1e-5 if seen.dtype == np.float32 else 1e-9)
    return bool(np.all(apart <= _SAME_COLUMN * sizes + rounding))


def looks_at_other_rows(own: ScikitModel, n_rows: int) -> bool:
    """A FrozenEstimator does not stop a function from taking the mean of whatever it is given."""
    return not _alike(own.rows, own.seen(taken(own.given, np.arange(n_rows // 2 + 1))))


def _alike(features: Any, others: Any) -> bool:
    """In their first rows."""
    places = np.arange(min(np.shape(others)[0], _ROWS_COMPARED))
    first, second = (taken(each, places) for each in (features, others))
    if not (issparse(first) and issparse(second)):
        first, second = (np.asarray(dense(each), float) for each in (first, second))
    return bool(abs(first - second).max() <= 1e-9 * abs(first).max())
