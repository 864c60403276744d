"""Reads a scikit-learn estimator through the pipelines and searches around it, and retrains it."""

import copy
import textwrap
import warnings
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.contamination import Contamination
from breakdown.api_schemas.criteria import Criterion
from breakdown.api_schemas.models import Model
from breakdown.api_schemas.witnesses import Assumption
from breakdown.arrays import Floats, Ints
from breakdown.estimators.classifier import RobustClassifier
from breakdown.estimators.inputs import (
    InputError,
    as_series,
    checked_weights,
    column_names,
    dense,
    is_pandas,
    one_column,
)
from breakdown.estimators.own_model import SAME_FIT, Estimator, OwnFit, Retraining, scores_apart
from breakdown.estimators.raw_rows import (
    copied,
    indexable,
    is_table,
    is_texts,
    names_of,
    shaped_like,
    taken,
)
from breakdown.estimators.sklearn_fits import TUNE_THEMSELVES, Parts, ScikitFit, require_known
from breakdown.estimators.sklearn_obstacles import is_unmoved, leaves, of_steps, solver_rule
from breakdown.estimators.sklearn_steps import StepReader
from breakdown.results.obstacles import Obstacle
from breakdown.wording import joined, named

_FROZEN_STEPS = Assumption(
    code="frozen_preprocessing",
    message="The steps in a FrozenEstimator stay as they were fitted.",
)
_LAST_COLUMNS = Assumption(
    code="last_step_columns",
    message="Angles, radii, coefficients and a point's `features` are in the columns that the "
    "pipeline's last step sees on the clean rows.",
)
_TIMES_THE_NOISE = 5
_MOST_COPIES, _ROWS_COMPARED = 200_000, 1000

Weighing = Literal["classifier", "every step", "copies"]
"""Who gets the rows' weights. Counts may be given as that many copies of each row instead."""


@dataclass(kw_only=True)
class ScikitModel(Estimator):
    whole: Any
    seed: int
    weighing: Weighing = "classifier"
    random_steps: list[str] = field(default_factory=list)
    looks_at_other_rows: bool = False
    """Whether a row's features depend on the rows that it is transformed with."""

    def refit(self, rows: Any, labels: Ints, weights: Floats | None) -> OwnFit:
        return self.trained(self.whole, rows, taken(self._each_class, labels), weights, self.seed)

    @property
    def _each_class(self) -> Any:
        """One label of each class, in the type of y."""
        assert self.classes is not None
        labels = np.ravel(self.y)
        places = np.array([np.flatnonzero(labels == value)[0] for value in self.classes])
        return taken(self.y if np.ndim(self.y) == 1 and is_pandas(self.y) else labels, places)

    def trained(self, model: Any, rows: Any, y: Any, weights: Any, seed: int) -> ScikitFit:
        """Of a copy, which gets this seed wherever the user gave none."""
        again = clone(model)
        again.set_params(**dict.fromkeys(_unseeded(again), seed))
        if weights is not None and self.weighing == "copies":
            places = np.repeat(np.arange(len(weights)), np.round(weights).astype(int))
            rows, y, weights = taken(rows, places), taken(y, places), None
        options = [] if weights is None else _weight_options(again, self.weighing == "every step")
        y = y.set_axis(rows.index) if is_pandas(y) and is_pandas(rows) else y
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            again.fit(copied(rows), y, **dict.fromkeys(options, weights))
        warned = any(
            issubclass(each.category, ConvergenceWarning)
            or "line search" in str(each.message).lower()
            for each in caught
        )
        return ScikitFit(again, rows, y, weights, warned)

    @property
    def parts(self) -> Parts:
        assert isinstance(self.clean, ScikitFit)
        return self.clean.parts

    def _moves_rows(self, threat: Contamination) -> bool:
        """Where counts are weights, flipping some of a row's copies makes it two rows."""
        counted = self.weights_are_counts and self.sample_weight is not None
        return not threat.traits.only_relabels or (counted and self.weighing != "copies")

    def step_obstacles(self, threat: Contamination) -> list[Obstacle]:
        each = (one for step in self.parts.steps for one in leaves(step))
        changed = [one for one in each if not is_unmoved(one, self._moves_rows(threat))]
        return of_steps(changed) or self._seen_obstacles(threat)

    def _seen_obstacles(self, threat: Contamination) -> list[Obstacle]:
        """What a step's type does not tell, and trying it has shown."""
        if self.looks_at_other_rows and self._moves_rows(threat):
            cure = "To freeze it, transform X beforehand."
            return [Obstacle.of_step("a function of the whole table", cure)]
        reason = (
            "gives other columns each time that it is fitted, so no proof covers retraining. "
            "Give it a seed."
        )
        return [Obstacle(f"{joined(self.random_steps)} {reason}")] if self.random_steps else []

    def retraining(
        self, threat: Contamination, criterion: Criterion | None, scored: Any
    ) -> Retraining:
        assert isinstance(self.clean, ScikitFit)
        y = np.ravel(self.y)
        weights = checked_weights(self.sample_weight, "sample_weight", len(y))
        as_listed = weights is None or (not self.weights_are_counts and bool(weights.all()))
        found = StepReader(
            fit=self.clean,
            given=self.whole,
            features=self.rows,
            total_weight=len(y) if weights is None else float(weights.sum()),
            weighs_steps=self.weighing == "every step",
            sees_table=as_listed or self.weighing == "copies",
            moves_rows=self._moves_rows(threat),
            train=lambda last: self.trained(last, self.rows, y, weights, self.seed),
            threat=threat.traits,
        ).read(None if scored is None else indexable(scored))
        if all(each.harmless_rows for each in found.obstacles):
            found.obstacles += self._seen_obstacles(threat)
        return found

    def given_row(self, row: dict[str, Any]) -> Any:
        if len(row) == 1 and is_texts(self.given):
            return [*row.values()]  # A text, under any name.
        if not is_table(self.given):
            return [row]
        names = names_of(self.given)
        row = {str(name): np.nan if value is None else value for name, value in row.items()}
        if issparse(self.given):
            row = dict.fromkeys(names, 0.0) | row
        if lacking := [name for name in names if name not in row]:
            raise InputError("unknown_column", f"The criterion's row lacks {named(lacking)}.")
        return shaped_like(self.given, [[row[name] for name in names]]) if self.has_steps else None

    def deployable(self, classifier: Any, threat: Contamination) -> Any:
        assert isinstance(self.clean, ScikitFit)
        return _ending_in(self.clean.whole, classifier, bool(self.step_obstacles(threat)))


def read_estimator(
    model: Any, X: Any, y: Any, sample_weight: Any, are_counts: bool = False, seed: int = 0
) -> ScikitModel:
    if not hasattr(model, "get_params") or isinstance(model, type):
        require_known(model)
    if X is None:
        raise InputError("invalid_table", "Give the training rows, X and y, with the model.")
    X, was_fitted = indexable(X), _is_fitted(model)
    labels = one_column(y, "y", X.shape[0] if hasattr(X, "shape") else len(X))
    weights = checked_weights(
        sample_weight, "counts" if are_counts else "sample_weight", len(labels)
    )
    Parts.of(model).require_supported()
    own = ScikitModel(
        model=Model(loss="logistic"),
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
        weights_are_counts=are_counts,
    )
    y = y if is_pandas(y) and np.ndim(y) == 1 else labels
    weighings = _weighings(Parts.of(model), weights, are_counts)
    own.weighing = weighings[0]
    try:
        fit = (
            _as_fitted(own, y, weights, weighings)
            if was_fitted
            else own.trained(model, X, y, weights, seed)
        )
        own.rows = fit.seen(X)
    except InputError:
        raise
    except Exception as error:  # The model is the user's, and may raise anything.
        own.failure, own.rows = error, _through_the_steps(model, X, y)
        own.names = column_names(own.rows)
        return own
    own.clean, own.model, own.names, parts = fit, fit.model, fit.names, fit.parts
    known = own.classes or []
    own.classes = [next((each for each in known if each == value), value) for value in fit.classes]
    own.has_steps, own.fits_per_training = bool(parts.steps), parts.fits_per_training
    own.solver = solver_rule(parts.last, own.rows)
    frozen = any(type(one) is FrozenEstimator for step in parts.steps for one in leaves(step))
    own.assumptions = [_FROZEN_STEPS] * frozen + [_LAST_COLUMNS] * own.has_steps
    if isinstance(parts.last, RobustClassifier):
        own.search = {"effort": parts.last.effort, "seed": parts.last.seed}
    if was_fitted and parts.searches:
        _settle_if_it_cannot_search(own, y, weights)
    own.random_steps = _random_steps(own, y, weights)
    own.looks_at_other_rows = frozen and _looks_at_other_rows(own, len(labels))
    return own


def _weighings(parts: Parts, weights: Floats | None, are_counts: bool) -> list[Weighing]:
    """The likeliest first. Copies are made only where they may train otherwise than weights."""
    if weights is None:
        return ["classifier"]
    if not are_counts:
        return ["classifier", "every step"]
    last = parts.last
    counts_rows = parts.steps or parts.searches or isinstance(last, TUNE_THEMSELVES)
    counts_rows = counts_rows or last.class_weight == "balanced" or isinstance(last, SVC)
    repeats = counts_rows and not (weights % 1).any() and weights.sum() <= _MOST_COPIES
    return ["copies", "every step", "classifier"] if repeats else ["every step", "classifier"]


def _settle_if_it_cannot_search(own: ScikitModel, y: Any, weights: Floats | None) -> None:
    """A search may have been given what a copy lacks, such as `groups`."""
    try:
        own.trained(own.whole, own.given, y, weights, own.seed)
    except Exception as error:  # The model is the user's, and may raise anything.
        own.whole, own.fits_per_training = _ending_in(own.whole, own.parts.last, False), 1
        message = (
            "Your search cannot be run again here, so each refit keeps the parameters that it "
            f"chose on the clean rows. {type(error).__name__}: {textwrap.shorten(str(error), 200)}"
        )
        own.warnings.append(Notice(code="search_not_repeated", message=message))


def _as_fitted(
    own: ScikitModel, y: Any, weights: Floats | None, weighings: list[Weighing]
) -> ScikitFit:
    """The user's own object, once a copy of it shows that it was fitted on these rows."""
    theirs = ScikitFit(own.whole, own.given, y, weights, False)
    scores, settled = theirs.scores(own.given), _ending_in(own.whole, theirs.parts.last, False)
    for own.weighing in weighings:
        again = own.trained(settled, own.given, y, weights, own.seed)
        first = again.scores(own.given)
        apart = scores_apart(first, scores) if first.shape == scores.shape else np.inf
        noise = 0.0
        if SAME_FIT < apart < np.inf:
            other = own.trained(settled, own.given, y, weights, own.seed + 1)
            noise = scores_apart(first, other.scores(own.given))
        if apart <= max(SAME_FIT, _TIMES_THE_NOISE * noise):
            return ScikitFit(own.whole, *again.trained_on, not again.converged)
    size = f"Their scores differ by {apart:.1%} of their spread. " * bool(apart < np.inf)
    raise InputError(
        "model_mismatch",
        f"A copy of your model, trained on these rows, is another model than yours. {size}Most "
        "likely yours was fitted on other rows, labels, weights or parameters. Give exactly what "
        "it was trained on, with any `sample_weight`, and wrap a step that was fitted elsewhere in "
        "sklearn.frozen.FrozenEstimator.",
    )


def _random_steps(own: ScikitModel, y: Any, weights: Floats | None) -> list[str]:
    """Those that may draw at random, if a second fit with another seed gives other columns."""
    loose = [
        type(one).__name__
        for step in own.parts.steps
        for one in leaves(step)
        if type(one) is FunctionTransformer or hasattr(one, "random_state")
    ]
    if not loose:
        return []
    other = own.trained(own.whole, own.given, y, weights, own.seed + 1).seen(own.given)
    return [] if np.shape(other) == np.shape(own.rows) and _alike(own.rows, other) else loose


def _looks_at_other_rows(own: ScikitModel, n_rows: int) -> bool:
    """A FrozenEstimator does not stop a function from taking the mean of whatever it is given."""
    return not _alike(own.rows, own.seen(taken(own.given, np.arange(n_rows // 2 + 1))))


def _alike(features: Any, others: Any) -> bool:
    """In their first rows."""
    places = np.arange(min(np.shape(others)[0], _ROWS_COMPARED))
    first, second = (taken(each, places) for each in (features, others))
    if not (issparse(first) and issparse(second)):
        first, second = (np.asarray(dense(each), float) for each in (first, second))
    return bool(abs(first - second).max() <= 1e-9 * abs(first).max())


def _unseeded(model: Any) -> list[str]:
    """The names of its seeds that are not fixed. One that would shuffle nothing may not be set."""
    given = model.get_params()
    return [
        name
        for name, value in given.items()
        if name.split("__")[-1] == "random_state"
        and (value is None or isinstance(value, np.random.RandomState))
        and given.get(name.removesuffix("random_state") + "shuffle") is not False
    ]


def _weight_options(model: Any, everywhere: bool) -> list[str]:
    """The names under which its `fit` takes row weights."""
    if get_config()["enable_metadata_routing"]:
        return ["sample_weight"]
    if isinstance(model, BaseSearchCV):
        return _weight_options(model.estimator, everywhere)
    if not isinstance(model, Pipeline):
        takes = hasattr(model, "fit") and type(model) is not FrozenEstimator
        return ["sample_weight"] * (takes and has_fit_parameter(model, "sample_weight"))
    return [
        f"{name}__{option}"
        for name, step in (model.steps if everywhere else model.steps[-1:])
        for option in _weight_options(step, everywhere)
    ]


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
        check_is_fitted(model)
    except (NotFittedError, TypeError):
        return False
    return True


def _ending_in(model: Any, classifier: Any, freeze: bool) -> Any:
    """A fitted model's steps, with each search's choice, before another classifier."""
    if isinstance(model, BaseSearchCV):
        return _ending_in(model.best_estimator_, classifier, freeze)
    if not isinstance(model, Pipeline):
        return classifier
    (name, last), pipeline = model.steps[-1], copy.copy(model)
    earlier = [
        (each, FrozenEstimator(step) if freeze and _can_be_frozen(step) else step)
        for each, step in copy.deepcopy(model.steps[:-1])
    ]
    pipeline.steps = [*earlier, (name, _ending_in(last, classifier, freeze))]
    return pipeline


def _can_be_frozen(step: Any) -> bool:
    return hasattr(step, "transform") and type(step) is not FrozenEstimator
