"""A vote of copies of any classifier, as a scikit-learn estimator."""

import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sklearn.utils import Tags, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)
from threadpoolctl import threadpool_limits

from breakdown.api_schemas.estimators import MOST_PARTS, PARTS
from breakdown.arrays import Floats, Ints
from breakdown.data.parts import divided, parts_of, row_hashes
from breakdown.estimators.inputs import InputError, checked_weights, column_names, unsupported
from breakdown.estimators.raw_rows import indexable
from breakdown.model.vote_predictor import vote_scores
from breakdown.results.retraining.copies import (
    FAILS,
    SEED,
    Learner,
    ballots_of,
    idle_parts,
    require_most_trained,
    rows_at,
    trained_copy,
)

_FOR_UNKNOWN_LEVELS: dict[type, dict[str, Any]] = {
    OneHotEncoder: {"handle_unknown": "ignore"},
    OrdinalEncoder: {"handle_unknown": "use_encoded_value", "unknown_value": -1},
}
"""A part lacks many of the table's levels."""


class VoteClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Trains a copy of the estimator on each part of the rows, and predicts by their votes.

    A row's part follows from a hash of its own values. So a bad row spoils one copy, or two if it
    is replaced, and `breakdown.guarantee` proves what the rest still get right. Put every step that
    learns from the rows inside `estimator`: a scaler before the vote moves them all to other parts.

    A tie goes to the first of `classes_`. A part casts no vote if it has fewer than two classes or
    its copy raises; the error is passed on only if most do. There is no `predict_proba`, since
    shares of a vote are not calibrated.

    Parameters
    ----------
    estimator : any classifier or pipeline. In each copy, a `random_state` that is no number is 0,
        and an encoder that would refuse an unknown level takes it.
    parts : more parts withstand more bad rows, and leave each copy fewer to learn from.

    Attributes
    ----------
    estimators_ : each part's copy, or None where it has none.
    """

    seeds_itself = True
    """The library then leaves the `random_state` within it as it is."""

    def __init__(self, estimator: Any, parts: int = PARTS) -> None:
        self.estimator, self.parts = estimator, parts

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`sample_weight` goes to the estimator's last step."""
        learn, n_parts = self.learner(sample_weight is not None), self._checked_parts()
        rows = self.checked_rows(X, reset=True)
        if y is None:
            raise ValueError("VoteClassifier requires y to be passed, but the target y is None.")
        y = column_or_1d(y, warn=True)
        check_consistent_length(rows, y)
        check_classification_targets(y)
        weights = checked_weights(sample_weight, "sample_weight", len(y))
        classes, codes = np.unique(y, return_inverse=True)
        # Several threads would sum in another order.
        with threadpool_limits(1):
            copies = [
                trained_copy(
                    learn, rows_at(rows, at), y[at], None if weights is None else weights[at]
                )
                for at in divided(row_hashes(rows), codes, weights, n_parts)
            ]
        require_most_trained(copies)
        if message := idle_parts(copies):
            warnings.warn(message, FitFailedWarning, stacklevel=2)
        if stalled := sum(not each.converged for each in copies):
            message = f"The solver stopped early in {stalled:,} of the {n_parts:,} copies."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self.classes_, self.estimators_ = classes, [each.model for each in copies]
        return self

    def learner(self, is_weighted: bool) -> Learner:
        """What trains one copy."""
        # Late, so that a deployed model predicts without loading numba.
        from breakdown.estimators.sklearn_fits import Parts, require_classifier
        from breakdown.estimators.sklearn_model import weighable, weight_options
        from breakdown.results.retraining.scikit import fit_quietly, fresh_copy, parts_within

        require_classifier(self.estimator)
        # Unlike a deep copy, a clone forgets any rows that the estimator has seen.
        template = fresh_copy(clone(self.estimator), SEED)
        last = Parts.of(template).last
        if type(last) is FrozenEstimator:
            raise unsupported("A vote of a FrozenEstimator", "no copy would learn from its part.")
        if isinstance(last, BaseEstimator) and get_tags(last).input_tags.pairwise:
            raise unsupported("A vote on a precomputed kernel", "a part has only its own rows.")
        for step, settings in parts_within(template):
            if type(step) in _FOR_UNKNOWN_LEVELS and settings["handle_unknown"] == "error":
                step.set_params(**_FOR_UNKNOWN_LEVELS[type(step)])
        names = weight_options(weighable(template), everywhere=False) if is_weighted else []
        if is_weighted and not names:
            detail = f"The `fit` of {type(last).__name__} takes no `sample_weight`. Leave it out."
            raise InputError("weights_not_supported", detail)

        def learn(rows: Any, labels: Any, weights: Floats | None) -> tuple[Any, bool]:
            copy, options = clone(template), dict.fromkeys(names, weights)
            warned = fit_quietly(weighable(copy) if names else copy, rows, labels, options, SEED)
            return copy, not warned

        return learn

    def parts_of(self, X: Any) -> Ints:
        """The part that each row would be in."""
        return parts_of(row_hashes(indexable(X)), self._checked_parts())

    def votes(self, X: Any) -> Ints:
        """For each row, how many copies give it each of `classes_`."""
        check_is_fitted(self)
        rows, copies = self.checked_rows(X, reset=False), self.estimators_
        ballots = ballots_of(copies, rows, self.classes_, len(copies) / 2)
        if failed := int((ballots == FAILS).any(axis=0).sum()):
            message = f"Some copies raised on {failed:,} of the rows, and cast no vote on those."
            warnings.warn(message, FitFailedWarning, stacklevel=2)
        return np.column_stack([(ballots == at).sum(axis=0) for at in range(len(self.classes_))])

    def decision_function(self, X: Any) -> Floats:
        """Each class's share of the parts. Of two classes, the second's less the first's."""
        return vote_scores(self.votes(X), len(self.estimators_))

    def predict(self, X: Any) -> Any:
        places = self.votes(X).argmax(axis=1)
        return self.classes_[places]

    def _checked_parts(self) -> int:
        parts = self.parts
        if (
            not isinstance(parts, Integral)
            or isinstance(parts, bool)
            or not 1 <= parts <= MOST_PARTS
        ):
            detail = f"`parts` is {parts!r}. Give a whole number from 1 to {MOST_PARTS:,}."
            raise InputError("invalid_request", detail)
        return int(parts)

    def checked_rows(self, X: Any, reset: bool) -> Any:
        """Frames and texts reach the copies as they are."""
        tags = get_tags(self)
        if tags.no_validation or column_names(X):
            rows = indexable(X if np.iterable(X) or issparse(X) else np.asarray(X))
            if not np.shape(rows)[0] if hasattr(rows, "shape") else not len(rows):
                raise ValueError("X has no rows.")
            return validate_data(self, rows, skip_check_array=True, reset=reset)
        return validate_data(
            self,
            X,
            accept_sparse=tags.input_tags.sparse and "csr",
            ensure_all_finite="allow-nan" if tags.input_tags.allow_nan else True,
            reset=reset,
        )

    def __sklearn_tags__(self) -> Tags:
        tags, estimator = super().__sklearn_tags__(), self.estimator
        # A pipeline's tags do not say what it takes, and those of a user's class seldom do.
        is_known = type(estimator).__module__.startswith(("sklearn.", "breakdown."))
        holds_others = is_known and any("__" in name for name in estimator.get_params())
        tags.no_validation = not is_known or holds_others or get_tags(estimator).no_validation
        if isinstance(estimator, BaseEstimator):
            own = get_tags(estimator).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = own.sparse, own.allow_nan
        assert tags.classifier_tags is not None
        tags.classifier_tags.poor_score = True
        return tags
