"""A user's scikit-learn model: how a copy is trained, and rebuilt around another classifier."""

import copy
from dataclasses import dataclass
from inspect import Parameter, signature
from typing import Any, Literal

import numpy as np
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from breakdown.api_schemas.contamination import Contamination
from breakdown.api_schemas.criteria import Criterion
from breakdown.arrays import Floats, Ints
from breakdown.estimators.as_numbers import AsNumbers
from breakdown.estimators.inputs import (
    InputError,
    checked_weights,
    is_pandas,
)
from breakdown.estimators.own_model import Estimator, OwnFit, Retraining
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
    Parts,
    ScikitFit,
    inside,
    is_fixed,
    predicts,
)
from breakdown.estimators.sklearn_obstacles import is_unmoved, leaves, leaving_ranges, of_steps
from breakdown.estimators.sklearn_steps import StepReader
from breakdown.results.obstacles import Obstacle
from breakdown.results.retraining.scikit import fit_quietly, fresh_copy
from breakdown.wording import named

Weighing = Literal["classifier", "every step", "copies"]
"""Who gets the rows' weights. Counts may be given as that many copies of each row instead."""


@dataclass(kw_only=True)
class ScikitModel(Estimator):
    whole: Any
    seed: int
    threshold: float | None = None
    """One that the caller puts on it."""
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
        trainee = again if weights is None else weighable(again)
        names = [] if weights is None else weight_options(trainee, self.weighing == "every step")
        y = y.set_axis(rows.index) if is_pandas(y) and is_pandas(rows) else y
        options = {name: weights.copy() for name in names}
        warned = fit_quietly(trainee, copied(rows), copied(y), options, seed)
        return ScikitFit(again, rows, y, weights, warned, seed, self.threshold)

    @property
    def parts(self) -> Parts:
        assert isinstance(self.clean, ScikitFit)
        return self.clean.parts

    def moves_rows(self, threat: Contamination) -> bool:
        """Where counts are weights, flipping some of a row's copies makes it two rows."""
        counted = self.weights_are_counts and self.sample_weight is not None
        return not threat.traits.only_relabels or (counted and self.weighing != "copies")

    def step_obstacles(self, threat: Contamination) -> list[Obstacle]:
        each = (one for step in self.parts.steps for one in leaves(step))
        changed = [one for one in each if not is_unmoved(one, self.moves_rows(threat))]
        return of_steps(changed) or self._seen_obstacles(threat)

    def _seen_obstacles(self, threat: Contamination) -> list[Obstacle]:
        """What a step's type does not tell, and trying it has shown."""
        if self.looks_at_other_rows and self.moves_rows(threat):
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
            moves_rows=self.moves_rows(threat),
            train=lambda last: self.trained(last, self.rows, y, weights, self.seed),
            threat=threat.traits,
        ).read(None if scored is None else indexable(scored))
        if all(each.harmless_rows for each in found.obstacles):
            found.obstacles += self._seen_obstacles(threat)
        return found

    def steps_that_leave_ranges(self) -> list[str]:
        return [*dict.fromkeys(leaving_ranges(self.parts.steps))]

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
        # A step that is fitted again may round otherwise, which moves a row to another part.
        freeze = hasattr(classifier, "parts") or bool(self.step_obstacles(threat))
        return ending_in(self.clean.whole, classifier, freeze)


def weighable(model: Any) -> Any:
    """Only with routing does a FixedThresholdClassifier hand on weights. Without it, users fit the
    classifier and wrap it afterwards."""
    routes = get_config()["enable_metadata_routing"]
    return model.estimator if is_fixed(model) and not routes else model


def weight_options(model: Any, everywhere: bool) -> list[str]:
    """The names under which its `fit` takes row weights."""
    if get_config()["enable_metadata_routing"]:
        return ["sample_weight"]
    if isinstance(model, BaseSearchCV):
        return weight_options(model.estimator, everywhere)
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
        for option in weight_options(step, everywhere)
    ]


def as_chosen(model: Any) -> Any:
    """A fitted model, with each search's choice in the search's place."""
    if isinstance(model, BaseSearchCV):
        return as_chosen(model.best_estimator_)
    if is_fixed(model):
        settings = model.get_params(deep=False) | {"estimator": as_chosen(inside(model))}
        return type(model)(**settings)
    return (
        _with_last(model, as_chosen(model.steps[-1][1])) if isinstance(model, Pipeline) else model
    )


def ending_in(model: Any, classifier: Any, freeze: bool) -> Any:
    """A fitted model's steps, with each search's choice, before another classifier.

    A threshold belongs to the classifier that it was set for, so it is left out.
    """
    if isinstance(model, BaseSearchCV):
        return ending_in(model.best_estimator_, classifier, freeze)
    if is_fixed(model):
        return ending_in(inside(model), classifier, freeze)
    if not isinstance(model, Pipeline):
        return classifier
    return _with_last(model, ending_in(model.steps[-1][1], classifier, freeze), freeze)


def _with_last(model: Pipeline, last: Any, freeze: bool = False) -> Pipeline:
    pipeline = copy.copy(model)
    earlier = [
        (name, FrozenEstimator(step) if freeze and _can_be_frozen(step) else step)
        for name, step in copy.deepcopy(model.steps[:-1])
    ]
    pipeline.steps = [*earlier, (model.steps[-1][0], last)]
    return pipeline


def _can_be_frozen(step: Any) -> bool:
    return hasattr(step, "transform") and type(step) is not FrozenEstimator
