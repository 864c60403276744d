"""Reads a scikit-learn estimator through the pipelines and searches around it, and retrains it."""

import copy
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from inspect import Parameter, signature
from typing import Any, ClassVar, Literal, Self, cast

import numpy as np
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from sklearn.utils import as_float_array, get_tags
from sklearn.utils.validation import check_is_fitted, has_fit_parameter
from threadpoolctl import threadpool_limits

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.contamination import Contamination
from breakdown.api_schemas.criteria import Criterion
from breakdown.api_schemas.estimators import OwnEstimator
from breakdown.api_schemas.models import Model
from breakdown.api_schemas.witnesses import Assumption
from breakdown.arrays import Floats, Ints
from breakdown.estimators.as_numbers import AsNumbers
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
from breakdown.estimators.sklearn_fits import (
    TUNE_THEMSELVES,
    Parts,
    ScikitFit,
    predicts,
    require_classifier,
)
from breakdown.estimators.sklearn_obstacles import FREEZE, is_unmoved, leaves, of_steps, solver_rule
from breakdown.estimators.sklearn_steps import StepReader
from breakdown.results.obstacles import Obstacle
from breakdown.results.retraining.estimators import cause_of
from breakdown.results.retraining.scikit import fit_quietly, fresh_copy, parts_within, unseeded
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
_TIMES_THE_NOISE, _TIMES_A_SEED, _PLAINLY_ANOTHER, _COPIES = 5, 1.75, 0.1, 8
_SAME_COLUMN = 1e-6
_MOST_COPIES, _ROWS_COMPARED, _LONGEST_NAME = 200_000, 1000, 70

Weighing = Literal["classifier", "every step", "copies"]
"""Who gets the rows' weights. Counts may be given as that many copies of each row instead."""


@dataclass(kw_only=True)
class ScikitModel(Estimator):
    whole: Any
    seed: int
    weighing: Weighing = "classifier"
    unsteady: Obstacle | None = None
    """Of steps that do not give the classifier `rows` even when it is trained on X."""
    looks_at_other_rows: bool = False
    """Whether a row's features depend on the rows that it is transformed with."""
    as_numbers: AsNumbers | None = None
    """Makes `rows` of what the last step sees, for a model with no spec."""

    def refit(self, rows: Any, labels: Ints, weights: Floats | None, seed: int | None) -> OwnFit:
        y, used = taken(self._each_class, labels), self.seed if seed is None else seed
        return self.trained(self.whole, rows, y, weights, used, every_seed=seed is not None)

    def seen(self, rows: Any) -> Any:
        seen = super().seen(rows)
        return seen if self.as_numbers is None else self.as_numbers(seen)

    @property
    def _each_class(self) -> Any:
        """One label of each class, in the type of y."""
        assert self.classes is not None
        labels = np.ravel(self.y)
        places = np.array([np.flatnonzero(labels == value)[0] for value in self.classes])
        return taken(self.y if np.ndim(self.y) == 1 and is_pandas(self.y) else labels, places)

    def trained(
        self, model: Any, rows: Any, y: Any, weights: Any, seed: int, every_seed: bool = False
    ) -> ScikitFit:
        """Of a copy, which gets this seed wherever the user gave none."""
        again = fresh_copy(model, seed, every_seed=every_seed, one_job=bool(self.no_spec))
        if weights is not None and self.weighing == "copies":
            places = np.repeat(np.arange(len(weights)), np.round(weights).astype(int))
            rows, y, weights = taken(rows, places), taken(y, places), None
        names = [] if weights is None else _weight_options(again, self.weighing == "every step")
        y = y.set_axis(rows.index) if is_pandas(y) and is_pandas(rows) else y
        options = {name: weights.copy() for name in names}
        warned = fit_quietly(again, copied(rows), copied(y), options, seed)
        return ScikitFit(again, rows, y, weights, warned, seed)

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
        return [self.unsteady] if self.unsteady else []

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
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    are_counts: bool = False,
    seed: int = 0,
    no_spec: str | None = None,
) -> ScikitModel:
    """`no_spec` is a reason to only refit it, though a spec has its objective."""
    require_classifier(model)
    if X is None:
        raise InputError("invalid_table", "Give the training rows, X and y, with the model.")
    X, was_fitted = indexable(X), _is_fitted(model)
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
        weights_are_counts=are_counts,
    )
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
    if names := _loose_steps(parts):
        other = own.trained(own.whole, X, y, weights, seed + 1)
        own.unsteady = _unsteady_steps(own, names, other, y, weights)
        own.steps_draw |= bool(own.unsteady) and _differ(fit, other, X)
    if own.steps_draw:
        message = (
            "Training draws at random. Every figure, the clean ones too, is that of a copy with "
            f"{seed} for `numpy.random.seed` and for each `random_state` that is None. "
            "`seed` sets it."
        )
        own.assumptions.append(Assumption(code="seeded", message=message))
    own.looks_at_other_rows = frozen and _looks_at_other_rows(own, len(labels))
    return own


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
    theirs = ScikitFit(whole, own.given, y, weights, False, own.seed)
    own.no_spec = no_spec or theirs.no_spec
    again = _matching_copy(own, theirs, weighings)
    # Beside a model of another seed, even no bad rows would seem to do harm.
    may_draw = not own.no_spec and bool(_loose_steps(theirs.parts))
    own.steps_draw = may_draw and _differ(theirs, again, own.given)
    if not (own.no_spec or own.steps_draw):
        return ScikitFit(own.whole, *again.trained_on, not again.converged, own.seed)
    return (_searched_again(own, y, weights) if theirs.parts.searches else None) or again


def _for_refits_alone(own: ScikitModel) -> ScikitModel:
    own.as_numbers, own.has_steps = AsNumbers(own.rows, own.names), True
    own.rows, own.names = own.as_numbers(own.rows), own.as_numbers.names
    own.whole = clone(own.whole, safe=False)
    last = Parts.of(own.whole).last
    # Its settings tell two in a list apart. An object's address would differ from run to run.
    call = " ".join(repr(last).split())
    name = call if len(call) <= _LONGEST_NAME and "<" not in call and " at 0x" not in call else None
    own.model = cast(Model, OwnEstimator(name=name or type(last).__name__[:_LONGEST_NAME]))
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


def _weighings(own: ScikitModel, weights: Floats | None) -> list[Weighing]:
    """The likeliest first. Copies are made only where they may train otherwise than weights."""
    if weights is None:
        return ["classifier"]
    parts, found = Parts.of(own.whole), list[Weighing]()
    last, are_counts = parts.last, own.weights_are_counts
    counts_rows = own.no_spec or parts.steps or parts.searches or isinstance(last, TUNE_THEMSELVES)
    counts_rows = counts_rows or last.class_weight == "balanced" or isinstance(last, SVC)
    if are_counts and counts_rows and not (weights % 1).any() and weights.sum() <= _MOST_COPIES:
        found = ["copies"]
    if _weight_options(own.whole, False):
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
        own.whole = _ending_in(own.whole, Parts.of(own.whole).last, False)
        own.fits_per_training = 1
        message = (
            "Your search cannot be run again here, so each refit keeps the parameters that it "
            f"chose on the clean rows. {cause_of(error)}"
        )
        own.warnings.append(Notice(code="search_not_repeated", message=message))
        return None


def _matching_copy(own: ScikitModel, theirs: ScikitFit, weighings: list[Weighing]) -> ScikitFit:
    """A seeded copy, which shows that the user's own object was fitted on these rows."""
    settled, apart = _ending_in(own.whole, theirs.parts.last, False), np.inf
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


def _loose_steps(parts: Parts) -> str:
    """The names of those that take a seed or a function, and so may draw or only approximate."""
    each = [one for step in parts.steps for one in leaves(step)]
    each += [part for part, _ in parts_within(each)]
    loose = (
        one for one in each if type(one) is FunctionTransformer or hasattr(one, "random_state")
    )
    names = [*dict.fromkeys(type(one).__name__ for one in loose)]
    return joined(names) if names else ""


def _differ(fit: ScikitFit, other: ScikitFit, rows: Any) -> bool:
    return scores_apart(fit.scores(rows), other.scores(rows)) > SAME_FIT


def _unsteady_steps(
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
    recording = _ending_in(own.clean.whole, _Recorder(), False)
    fit = own.trained(recording, own.given, y, weights, own.seed)
    trained, seen = map(as_float_array, (fit.parts.last.rows_, fit.seen(fit.trained_on[0])))
    apart, sizes = (np.ravel(dense(abs(each).max(axis=0))) for each in (trained - seen, seen))
    # A small column, such as a last component, holds the rounding of the largest.
    rounding = sizes.max() * (1e-5 if seen.dtype == np.float32 else 1e-9)
    return bool(np.all(apart <= _SAME_COLUMN * sizes + rounding))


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


def _weight_options(model: Any, everywhere: bool) -> list[str]:
    """The names under which its `fit` takes row weights."""
    if get_config()["enable_metadata_routing"]:
        return ["sample_weight"]
    if isinstance(model, BaseSearchCV):
        return _weight_options(model.estimator, everywhere)
    if not isinstance(model, Pipeline):
        if not hasattr(model, "fit") or type(model) is FrozenEstimator:
            return []
        # A classifier around another may hand on whatever it is given.
        kinds = [each.kind for each in signature(model.fit).parameters.values()]
        hands_on = predicts(model) and Parameter.VAR_KEYWORD in kinds
        return ["sample_weight"] * (hands_on or has_fit_parameter(model, "sample_weight"))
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
    except (NotFittedError, TypeError, AttributeError):  # It need not be a BaseEstimator.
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
