"""The classifiers that a search may end with, where they differ only in their penalty."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegressionCV, RidgeClassifierCV
from sklearn.model_selection import (
    GridSearchCV,
    ParameterGrid,
    ParameterSampler,
    RandomizedSearchCV,
    StratifiedKFold,
    check_cv,
)
from sklearn.model_selection._search_successive_halving import (
    HalvingGridSearchCV,
    HalvingRandomSearchCV,
)
from sklearn.pipeline import Pipeline

from breakdown.api_schemas.steps import MOST_CANDIDATES
from breakdown.arrays import Ints
from breakdown.estimators.classifier import RobustClassifier
from breakdown.estimators.sklearn_fits import Parts, is_fixed
from breakdown.solvers.fitting import FOLDS

_OF_THE_PENALTY = ("C", "l1_ratio", "penalty", "alpha", "regularization")


def searched_classifiers(search: Any, is_seeded: bool) -> list[Any] | None:
    """Unfitted, for a fitted search. None if it may end with anything but one of a short list.

    Whatever its folds, its scores and a callable `refit`, it fits one candidate on all the rows.
    """
    settings = _settings(search, is_seeded)
    if settings is None or getattr(search, "resource", "n_samples") != "n_samples":
        return None
    path, model = "", search.estimator
    while isinstance(model, Pipeline) or is_fixed(model):
        name, model = ("estimator", model.estimator) if is_fixed(model) else model.steps[-1]
        path += f"{name}__"
    free, defaults = {path + name for name in _OF_THE_PENALTY}, search.estimator.get_params()
    for name in {name for each in settings for name in each} - free:
        first, *rest = (each.get(name, defaults.get(name)) for each in settings)
        if not all(_is_same(value, first) for value in rest):
            return None
    each = (clone(search.estimator).set_params(**clone(one, safe=False)) for one in settings)
    return [Parts.of(one).last for one in each]


def _is_same(value: Any, other: Any) -> bool:
    plain = isinstance(value, str | int | float) and type(value) is type(other)
    return value is other or (plain and value == other)


def _settings(search: Any, is_seeded: bool) -> list[dict[str, Any]] | None:
    kind = type(search)
    if kind in (GridSearchCV, HalvingGridSearchCV):
        found = ParameterGrid(search.param_grid)
    elif kind in (RandomizedSearchCV, HalvingRandomSearchCV):
        # The halving search's "exhaust" draws a number that depends on the rows.
        draws = search.n_iter if kind is RandomizedSearchCV else search.n_candidates
        given = search.param_distributions
        if is_seeded and isinstance(draws, Integral):
            found = [*ParameterSampler(given, draws, random_state=search.random_state)]
            # A distribution of the user's own may ignore the seed.
            if repr(found) != repr(search.cv_results_["params"][: len(found)]):
                return None
        else:
            spaces = [given] if hasattr(given, "values") else given
            if any(hasattr(values, "rvs") for space in spaces for values in space.values()):
                return None
            found = ParameterGrid(given)
    else:
        return None
    return [*found] if len(found) <= MOST_CANDIDATES else None


def tuned_classifiers(last: Any) -> list[Any]:
    """For a fitted classifier that tunes itself, copies that each have one choice. Else none."""
    return [clone(last).set_params(**each) for each in _choices(last)]


def _choices(last: Any) -> Iterator[dict[str, Any]]:
    if isinstance(last, LogisticRegressionCV):
        has_ratios = not isinstance(last.l1_ratios, str | None)
        ratios = [{"l1_ratios": [each]} for each in last.l1_ratios] if has_ratios else [{}]
        yield from ({"Cs": [float(each)]} | ratio for each in last.Cs_ for ratio in ratios)
    elif isinstance(last, RidgeClassifierCV):
        yield from ({"alphas": [each]} for each in np.ravel(last.alphas).tolist())
    elif isinstance(last, RobustClassifier) and last.regularization_grid is not None:
        for each in dict.fromkeys(last.regularization_grid):
            yield {"regularization": each, "regularization_grid": None}


def rows_for_folds(tuner: Any, labels: Ints) -> int:
    """How many rows each class needs, so that no fold that should have it lacks it."""
    if isinstance(tuner, RobustClassifier):
        return FOLDS
    folds = check_cv(tuner.cv, labels, classifier=True)
    leaves_one_out = isinstance(tuner, RidgeClassifierCV) and tuner.cv is None
    return folds.n_splits if type(folds) is StratifiedKFold and not leaves_one_out else 2
