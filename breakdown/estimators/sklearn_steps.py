"""Reads what a fitted scikit-learn model's training works out again, in the terms of `Steps`.

A step that is described wrongly gives a false proof, so whatever is in doubt is an obstacle.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.svm import SVC, LinearSVC

from breakdown.api_schemas.contamination import ThreatTraits
from breakdown.api_schemas.models import Model
from breakdown.api_schemas.steps import (
    MOST_CANDIDATES,
    CategoryStep,
    ImputerStep,
    Penalty,
    ScalerStep,
)
from breakdown.arrays import Ints
from breakdown.estimators.classifier import RobustClassifier
from breakdown.estimators.own_model import OwnFit, Retraining
from breakdown.estimators.sklearn_columns import Reach, Scaling, beyond, sources_of
from breakdown.estimators.sklearn_fits import BALANCE_BY_ROWS, KNOWN, Parts, ScikitFit
from breakdown.estimators.sklearn_searches import (
    rows_for_folds,
    searched_classifiers,
    tuned_classifiers,
)
from breakdown.estimators.sklearn_trace import Columns, Trace
from breakdown.results.obstacles import CoveredStep, Obstacle
from breakdown.results.steps import TRANSFORM_STEPS
from breakdown.sparse_rows import stays_sparse

_OWN_SCALING = CoveredStep(
    "the scaling of RobustClassifier(standardize=True)",
    'To freeze it, give `standardize={"center": […], "scale": […]}`.',
)
_MIN_MAX, _MOST_LIMITS = Scaling("min_max"), 3


@dataclass(kw_only=True)
class StepReader:
    fit: ScikitFit
    given: Any
    """The model as the user gave it, without the seeds that a refit adds."""
    features: Any
    """The clean rows, as the classifier sees them."""
    total_weight: float
    weighs_steps: bool
    sees_table: bool
    moves_rows: bool
    """Both as in `Trace`."""
    train: Callable[[Any], OwnFit]
    """Fits another classifier on the `features`."""
    threat: ThreatTraits
    found: Retraining = field(default_factory=Retraining)

    def read(self, scored: Any) -> Retraining:
        found = self.found
        self._read_columns(scored)
        self._read_classifier()
        if all(each.harmless_rows for each in found.obstacles):
            self._read_search()
        # A table with many categories has many limits, and only the nearest are of interest.
        ranked = sorted(dict.fromkeys(found.obstacles), key=lambda each: each.harmless_rows)
        found.obstacles = [
            each for at, each in enumerate(ranked) if at < _MOST_LIMITS or not each.harmless_rows
        ]
        return found

    @property
    def _labels(self) -> Ints:
        return np.unique(np.ravel(self.fit.trained_on[1]), return_inverse=True)[1]

    @property
    def _withholds_weights(self) -> bool:
        """The stand-in has the rows' weights, which routing may give to other steps alone."""
        last, weights = self.fit.parts.last, self.fit.trained_on[2]
        if weights is None or last is self.fit.whole or not get_config()["enable_metadata_routing"]:
            return False
        # One that tunes itself also routes them to its scorer, which does not count.
        return not last._get_metadata_request().consumes("fit", ["sample_weight"])

    def _cover(self, name: str, cure: str, is_described: bool = True) -> None:
        if is_described:
            self.found.covered.append(CoveredStep(name, cure))
        else:
            self.found.obstacles.append(Obstacle.of_step(name, cure))

    def _read_columns(self, scored: Any) -> None:
        (rows, _, weights), model = self.fit.trained_on, self.fit.model
        reach = Reach.of(self.threat)
        trace = Trace(reach, self.moves_rows, self._labels, weights, self.sees_table)
        tables = [rows] if scored is None else [rows, scored]
        columns = trace.through(self.fit.parts.steps, tables, {}, self.weighs_steps)
        unpenalised = model.regularization == 0 or self.fit.regularization == 0
        if model.transform:
            trace.require_steady(columns, "before a `transform`")
            columns = {}
        if model.estimates_transform() and not self.threat.only_relabels:
            cure = "To freeze them, give `transform` as constants, such as `harden` names."
            self._cover(TRANSFORM_STEPS[str(model.transform)], cure, False)
        # Without a penalty, a free intercept and the coefficients make up for any scaling.
        scales = model.standardize in (None, True)
        if scales and not (self.threat.only_relabels or (unpenalised and model.fit_intercept)):
            scaling = Scaling(
                "median_deviation" if model.has_bounded_loss() else "standard", weighted=True
            )
            columns = trace.rescaled(
                columns, scaling, np.ones(self.features.shape[1]), _OWN_SCALING
            )
        if not model.is_linear():
            trace.require_steady(columns, "before a kernel")
            columns = {}
        if unpenalised:
            columns = trace.without_losses(columns)
            trace.require_steady(_with_levels(columns), "without a penalty")
        if model.has_frozen_scaling():
            columns = trace.without_losses(columns)
            reshaped = {at: one for at, one in columns.items() if one.scaling or one.levels}
            trace.require_steady(reshaped, "before constants in `standardize`")
        if not model.fit_intercept or model.intercept_scaling is not None:
            # Once it is centred, a new level's column is not 0 in the clean rows.
            centred = {at: c for at, c in columns.items() if c.scaling and c.scaling.centres}
            trace.require_steady(_with_levels(centred), "without a free intercept")
            # A `feature_range` may take an empty column to a constant, and a lost one is not that.
            trace.without_losses({at: c for at, c in centred.items() if c.scaling == _MIN_MAX})
        self.found.obstacles += trace.all_obstacles()
        if all(each.harmless_rows for each in self.found.obstacles):
            self._describe(columns)

    def _describe(self, columns: Columns) -> None:
        steps, scalers, categories = self.found.steps, defaultdict(list), defaultdict(list)
        for at, one in columns.items():
            scalers[one.scaling].append(at)
            categories[one.levels].append(at)
            if fill := one.fill:
                value = float(fill.value)
                steps.imputers.append(
                    ImputerStep(by=fill.by, feature=at, fill=value, missing=fill.missing)
                )
        steps.scalers += [
            ScalerStep(features=places, units=[columns[at].unit for at in places], **asdict(how))
            for how, places in scalers.items()
            if how
        ]
        steps.categories += [
            CategoryStep(features=places, drops_one=levels.drops_one)
            for levels, places in categories.items()
            if levels
        ]
        self.found.covered += sources_of(columns.values())

    def _read_classifier(self) -> None:
        parts, model, found = self.fit.parts, self.fit.model, self.found
        last, name = parts.last, type(parts.last).__name__
        for each in parts.unknown_pipelines:
            reason = f"{each} may train otherwise than a Pipeline, so no proof covers it."
            found.obstacles.append(Obstacle(reason))
        if type(last) not in KNOWN:
            base = next(kind.__name__ for kind in type(last).__mro__ if kind in KNOWN)
            reason = f"{name} may train otherwise than {base}, so no proof covers it."
            found.obstacles.append(Obstacle(f"{reason} Audit a {base}."))
        if self._withholds_weights:
            reason = f"Your metadata routing keeps `sample_weight` from {name}, and no proof covers"
            cure = "Give it `set_fit_request(sample_weight=True)`, or leave the weights out."
            found.obstacles.append(Obstacle(f"{reason} that. {cure}"))
        if isinstance(last.class_weight, str):
            by_rows = isinstance(last, BALANCE_BY_ROWS)
            found.steps.balanced = "rows" if by_rows else "weights"
            # Ours balances each class against the rest, and a stand-in weighs the rest at 1.
            one_problem = len(self.fit.classes) == 2 or model.is_multinomial()
            same_weights = one_problem or isinstance(last, LinearSVC)
            cure = "To freeze them, give `class_weight` as a number for each class."
            is_described = same_weights and (self.sees_table or not by_rows)
            self._cover('the weights of class_weight="balanced"', cure, is_described)
        if isinstance(last, SVC) and last.kernel != "linear" and last.gamma == "scale":
            cure = "To freeze it, give `gamma` as a number."
            found.obstacles += [Obstacle.of_step('gamma="scale"', cure)] * self.moves_rows
        if model.C is None and model.regularization != 0 and self.threat.changes_row_count:
            found.steps.penalty_per_row = True
            self._cover("the weight of a penalty that is given as λ", "To freeze it, give `C`.")

    def _read_search(self) -> None:
        """Each tuner that has more than one choice. `Steps` can describe one of them."""
        parts, searches = self.fit.parts, Parts.of(self.given).searches
        tuners: list[tuple[Any, list[Any] | None]] = [(parts.last, tuned_classifiers(parts.last))]
        for search in parts.searches:
            seeds = (getattr(each, "random_state", 0) for each in (search, *searches))
            is_seeded = all(isinstance(seed, Integral) for seed in seeds)
            tuners.append((search, searched_classifiers(search, is_seeded)))
        tuners = [(tuner, each) for tuner, each in tuners if each is None or len(each) > 1]
        for tuner, classifiers in tuners:
            is_described = len(tuners) == 1 and self._describe_penalties(classifiers)
            self._cover(*_words_for(tuner), is_described)
            labels = self._labels
            if is_described and self.threat.verb != "inserted":
                rows = np.bincount(labels).min() - rows_for_folds(tuner, labels)
                event = "a class may have too few rows for the search's folds"
                self.found.obstacles.append(beyond(rows, event, _words_for(tuner)[1]))

    def _describe_penalties(self, classifiers: list[Any] | None) -> bool:
        if classifiers is None or len(classifiers) > MOST_CANDIDATES:
            return False
        last = self.fit.parts.last
        has_grid = isinstance(last, RobustClassifier) and last.regularization_grid is not None
        if has_grid and len(self.fit.classes) > 2 and stays_sparse(self.features):
            return False  # Each class then tunes its own λ.
        try:
            fits = [self.train(each) for each in classifiers]
            penalties = [self._penalty(each.model) for each in fits]
        except Exception:  # A candidate is the user's, and may raise anything.
            return False
        self.found.steps.penalties, self.found.candidates = penalties, fits
        return True

    def _penalty(self, model: Model) -> Penalty:
        """Raises a ValueError unless a `Penalty` is all that sets it apart from the clean model."""
        clean, own = self.fit.model, {"C", "l1_ratio", "regularization", "regularization_grid"}
        # A candidate is fitted without any FixedThresholdClassifier, and no search varies that.
        own.add("threshold")
        same = model.model_dump(exclude=own) == clean.model_dump(exclude=own)
        if not same or (model.C is None) != (clean.C is None) or model.regularization == 0:
            raise ValueError("another kind of objective")
        if model.l1_ratio and stays_sparse(self.features):
            raise ValueError("sparse rows take only a ridge")
        strength = (model.regularization or 0) * self.total_weight * (2 - model.l1_ratio)
        return Penalty(C=model.C or 1 / strength, l1_ratio=model.l1_ratio)


def _with_levels(columns: Columns) -> Columns:
    return {at: one for at, one in columns.items() if one.levels}


def _words_for(tuner: Any) -> tuple[str, str]:
    """Its choice's name, and how to freeze that."""
    name = type(tuner).__name__
    if isinstance(tuner, RobustClassifier):
        return "the tuned λ", "To freeze it, give `regularization` in place of the grid."
    if isinstance(tuner, KNOWN):
        cure = f"To freeze it, give the value that it chose to a {name.removesuffix('CV')}."
        return f"the penalty that {name} tunes", cure
    cure = "To freeze it, audit its `best_estimator_`, and train with those parameters."
    return f"the choice of {name}", cure
