"""Reads a scikit-learn estimator through the pipelines and searches around it."""

import copy
from contextlib import nullcontext
from typing import Any, cast

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.svm import SVC
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.estimators import OwnEstimator
from breakdown.api_schemas.models import Model
from breakdown.api_schemas.witnesses import Assumption
from breakdown.arrays import Floats
from breakdown.estimators.as_numbers import AsNumbers
from breakdown.estimators.classifier import RobustClassifier
from breakdown.estimators.inputs import (
    InputError,
    as_series,
    checked_weights,
    column_names,
    is_pandas,
    one_column,
    require_probability,
    require_two_classes,
)
from breakdown.estimators.raw_rows import (
    copied,
    indexable,
)
from breakdown.estimators.sklearn_fits import (
    TUNE_THEMSELVES,
    Parts,
    ScikitFit,
    inside,
    is_fixed,
    require_classifier,
)
from breakdown.estimators.sklearn_model import (
    ScikitModel,
    Weighing,
    as_chosen,
    weighable,
    weight_options,
)
from breakdown.estimators.sklearn_obstacles import leaves, solver_rule
from breakdown.estimators.sklearn_thresholds import sets_a_threshold
from breakdown.estimators.sklearn_trials import (
    differ,
    looks_at_other_rows,
    loose_steps,
    matching_copy,
    unsteady_steps,
)
from breakdown.estimators.vote import VoteClassifier
from breakdown.results.retraining.scikit import unseeded
from breakdown.wording import cause_of, joined

_FROZEN_STEPS = Assumption(
    code="frozen_preprocessing",
    message="The steps in a FrozenEstimator stay as they were fitted.",
)
_LAST_COLUMNS = Assumption(
    code="last_step_columns",
    message="Angles, radii, coefficients and a point's `features` are in the columns that the "
    "pipeline's last step sees on the clean rows.",
)
_OF_A_VOTE = "A vote has no one objective."
_MOST_COPIES, _LONGEST_NAME = 200_000, 70


def read_estimator(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    are_counts: bool = False,
    seed: int = 0,
    no_spec: str | None = None,
    threshold: float | None = None,
) -> ScikitModel:
    """`no_spec` is a reason to only refit it, though a spec has its objective."""
    require_classifier(model)
    if X is None:
        raise InputError("invalid_table", "Give the training rows, X and y, with the model.")
    X, was_fitted = indexable(X), _is_fitted(model)
    no_spec = no_spec or (_OF_A_VOTE if type(Parts.of(model).last) is VoteClassifier else None)
    labels = one_column(y, "y", X.shape[0] if hasattr(X, "shape") else len(X))
    weights = checked_weights(
        sample_weight, "counts" if are_counts else "sample_weight", len(labels)
    )
    own = ScikitModel(
        model=Model(loss="logistic"),
        no_spec=no_spec or Parts.of(model).no_spec,
        rows=X,
        y=y,
        sample_weight=sample_weight,
        names=column_names(X),
        classes=[*_distinct(labels)],
        index=X.index if is_pandas(X) else None,
        given=X,
        clean=None,
        whole=model,
        seed=seed,
        threshold=threshold,
        weights_are_counts=are_counts,
    )
    if threshold is not None:
        _require_no_other(Parts.of(model).decider)
        require_two_classes(len(own.classes or ()))
    y = y if is_pandas(y) and np.ndim(y) == 1 else labels
    weighings = _weighings(own, weights)
    own.weighing = weighings[0]
    try:
        # As in each refit. Several threads would sum in another order.
        with threadpool_limits(1) if own.no_spec else nullcontext():
            fit = _clean_fit(own, y, weights, weighings if was_fitted else None, no_spec)
        own.rows, own.names = fit.seen(X), fit.names
    except InputError:
        raise
    except Exception as error:  # The model is the user's, and may raise anything.
        own.failure = error
        own.rows = np.zeros((len(y), 1)) if own.no_spec else _through_the_steps(model, X, y)
        own.names = column_names(own.rows)
        return own
    if threshold is not None:
        _require_a_response(fit)
    own.clean, parts, known = fit, fit.parts, own.classes or []
    own.classes = [next((each for each in known if each == value), value) for value in fit.classes]
    if own.no_spec:
        return _for_refits_alone(own)
    own.model = fit.model
    own.has_steps, own.fits_per_training = bool(parts.steps), parts.fits_per_training
    own.solver = solver_rule(parts.last, own.rows)
    frozen = any(type(one) is FrozenEstimator for step in parts.steps for one in leaves(step))
    own.assumptions = [_FROZEN_STEPS] * frozen + [_LAST_COLUMNS] * own.has_steps
    if isinstance(parts.last, RobustClassifier):
        own.search = {"effort": parts.last.effort, "seed": parts.last.seed}
    if was_fitted and parts.searches:
        _searched_again(own, y, weights)
    if names := loose_steps(parts):
        other = own.trained(own.whole, X, y, weights, seed + 1)
        own.unsteady = unsteady_steps(own, names, other, y, weights)
        own.steps_draw |= bool(own.unsteady) and differ(fit, other, X)
    if own.steps_draw:
        message = (
            "Training draws at random. Every figure, the clean ones too, is that of a copy with "
            f"{seed} for `numpy.random.seed` and for each `random_state` that is None. "
            "`seed` sets it."
        )
        own.assumptions.append(Assumption(code="seeded", message=message))
    own.looks_at_other_rows = frozen and looks_at_other_rows(own, len(labels))
    return own


def _require_no_other(decider: Any) -> None:
    if sets_a_threshold(decider):
        detail = f"Your {type(decider).__name__} has a threshold of its own. Leave `threshold` out."
        raise InputError("invalid_request", detail)


def _require_a_response(fit: ScikitFit) -> None:
    assert fit.threshold is not None
    name = type(fit.parts.last).__name__
    if fit.threshold.of_probability:
        require_probability(fit.threshold.value, f"Your {name}")
    elif not hasattr(fit.whole, "decision_function"):
        detail = f"`threshold` needs probabilities or scores, and {name} gives neither."
        raise InputError("invalid_request", detail)


def _clean_fit(
    own: ScikitModel,
    y: Any,
    weights: Floats | None,
    weighings: list[Weighing] | None,
    no_spec: str | None,
) -> ScikitFit:
    """`weighings` are those that a fitted model may have had."""
    if weighings is None:
        fit = own.trained(own.whole, own.given, y, weights, own.seed)
        own.no_spec = no_spec or fit.no_spec
        return fit
    # Even predicting may draw from a RandomState that the user's object holds.
    whole = copy.deepcopy(own.whole) if own.no_spec else own.whole
    theirs = ScikitFit(whole, own.given, y, weights, False, own.seed, own.threshold)
    own.no_spec = no_spec or theirs.no_spec
    again = matching_copy(own, theirs, weighings)
    # Beside a model of another seed, even no bad rows would seem to do harm.
    may_draw = not own.no_spec and bool(loose_steps(theirs.parts))
    own.steps_draw = may_draw and differ(theirs, again, own.given)
    if not (own.no_spec or own.steps_draw):
        return ScikitFit(own.whole, *again.trained_on, not again.converged, own.seed, own.threshold)
    return (_searched_again(own, y, weights) if theirs.parts.searches else None) or again


def _for_refits_alone(own: ScikitModel) -> ScikitModel:
    own.as_numbers, own.has_steps = AsNumbers(own.rows, own.names), True
    own.rows, own.names = own.as_numbers(own.rows), own.as_numbers.names
    own.whole = clone(own.whole, safe=False)
    last = Parts.of(own.whole).last
    # Its settings tell two in a list apart. An object's address would differ from run to run.
    call = " ".join(repr(last).split())
    name = call if len(call) <= _LONGEST_NAME and "<" not in call and " at 0x" not in call else None
    name = name or type(last).__name__[:_LONGEST_NAME]
    parts = int(last.parts) if type(last) is VoteClassifier else None
    own.model = cast(Model, OwnEstimator(name=name, threshold=_steady_threshold(own), parts=parts))
    own.title = "your pipeline" if own.parts.steps else f"your {type(own.whole).__name__}"
    if isinstance(own.whole, BaseEstimator) and isinstance(last, BaseEstimator):
        own.takes_pairs = get_tags(own.whole).input_tags.pairwise
    if loose := unseeded(own.whole):
        message = (
            f"Every figure, the clean ones too, is that of a copy with `random_state={own.seed}` "
            f"in {joined(loose)}, where you gave no number. `seed` sets it."
        )
        own.assumptions.append(Assumption(code="seeded", message=message))
    return own


def _steady_threshold(own: ScikitModel) -> float | None:
    """That of the positive class, if every refit has the same."""
    assert isinstance(own.clean, ScikitFit)
    found, parts = own.clean.threshold, own.parts
    if found is None or not (found.is_added or (parts.fixed and not parts.searches)):
        return None
    return round(found.of_probability - found.value, 15) if found.of_first else found.value


def _weighings(own: ScikitModel, weights: Floats | None) -> list[Weighing]:
    """The likeliest first. Copies are made only where they may train otherwise than weights."""
    if weights is None:
        return ["classifier"]
    parts, found = Parts.of(own.whole), list[Weighing]()
    last, are_counts = parts.last, own.weights_are_counts
    counts_rows = own.no_spec or parts.steps or parts.searches or isinstance(last, TUNE_THEMSELVES)
    counts_rows = counts_rows or last.class_weight == "balanced" or isinstance(last, SVC)
    counts_rows = counts_rows or parts.fixed
    if are_counts and counts_rows and not (weights % 1).any() and weights.sum() <= _MOST_COPIES:
        found = ["copies"]
    if weight_options(weighable(own.whole), False):
        found += ["every step", "classifier"] if are_counts else ["classifier", "every step"]
    if not found:
        detail = (
            f"The `fit` of {type(last).__name__} takes no `sample_weight`. Leave the weights out, "
            f"or give whole `counts` that add up to at most {_MOST_COPIES:,}, which become copies."
        )
        raise InputError("weights_not_supported", detail)
    return found


def _searched_again(own: ScikitModel, y: Any, weights: Floats | None) -> ScikitFit | None:
    """A search may have been given what a copy lacks, such as `groups`. Its choice then stays."""
    try:
        return own.trained(own.whole, own.given, y, weights, own.seed)
    except Exception as error:  # The model is the user's, and may raise anything.
        own.whole = as_chosen(own.whole)
        own.fits_per_training = 1
        message = (
            "Your search cannot be run again here, so each refit keeps the parameters that it "
            f"chose on the clean rows. {cause_of(error)}"
        )
        own.warnings.append(Notice(code="search_not_repeated", message=message))
        return None


def _through_the_steps(model: Any, rows: Any, y: Any) -> Any:
    """As far as they go, so that a fault in the rows can be named."""
    for step in Parts.of(model).steps:
        try:
            rows = clone(step).fit_transform(copied(rows), y)
        except Exception:  # That is then the failure to report.
            return np.zeros((len(y), 1))
    return rows


def _distinct(labels: Any) -> Any:
    """Sorted as scikit-learn would. The table refuses the missing ones later, by their row."""
    present = as_series("y", labels).is_not_null().to_numpy()
    return np.unique(labels[present])


def _is_fitted(model: Any) -> bool:
    try:
        check_is_fitted(inside(model) if is_fixed(model) else model)
    except (NotFittedError, TypeError, AttributeError):  # It need not be a BaseEstimator.
        return False
    return True
