"""Which scikit-learn steps bad rows leave as they are, and how near its minimum a solver stops."""

import math
from collections.abc import Iterator
from enum import Enum, auto
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.feature_selection import SelectKBest, SelectPercentile, VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    PowerTransformer,
    QuantileTransformer,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)

from breakdown.estimators.own_model import EXACT_MINIMUM, SolverRule
from breakdown.results.obstacles import Obstacle
from breakdown.wording import joined, plural

_ROW_BY_ROW = (Binarizer, FeatureHasher, HashingVectorizer, Normalizer, PolynomialFeatures)
_KEEP_RANGES = (
    *(MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler),
    *(Binarizer, PowerTransformer, QuantileTransformer, OneHotEncoder, OrdinalEncoder),
    *(SelectKBest, SelectPercentile, VarianceThreshold),
)
"""Each feature that they make rises with one column, or depends on one category's level."""
_UNSUPERVISED = tuple(
    f"sklearn.{package}"
    for package in (
        "cluster",
        "decomposition",
        "feature_extraction",
        "impute",
        "kernel_approximation",
        "manifold",
        "preprocessing",
        "random_projection",
    )
)
FREEZE = (
    "To freeze it, fit it on rows that you trust and wrap it in sklearn.frozen.FrozenEstimator, or "
    "transform X beforehand."
)
_TIGHT, _LOOSEST, _LOOSEST_IN_SINGLE = 1e-9, 1e-3, 1e-2
_LEAST_GAIN = 64 * float(np.finfo(float).eps)
"""lbfgs also stops, and reports success, at a step that lowers the objective by less than this."""
_TIMES_LESS = 100
"""So much less than a plain gradient step must gain is allowed for one of its steps."""
_TOO_LARGE = Obstacle(
    "On columns this large, lbfgs can stop far from the minimum and still report success, so no "
    'proof covers it. Scale the columns, or use `solver="newton-cholesky"`.'
)


class _Learns(Enum):
    NOTHING = auto()
    FROM_X = auto()
    FROM_ANYTHING = auto()
    """From the labels, or from what is not known."""


def inner_steps(step: Any) -> list[Any] | None:
    """None unless it is one of scikit-learn's own containers, which alone are looked into."""
    if type(step) is Pipeline:
        return [each for _, each in step.steps]
    if type(step) is FeatureUnion:
        return [each for _, each in step.transformer_list]
    if type(step) is ColumnTransformer and not any(_chooses(c) for *_, c in step.transformers):
        return [*(each for _, each, _ in step.transformers), step.remainder]
    return None


def leaves(step: Any) -> Iterator[Any]:
    """The transformers within a step."""
    if (inner := inner_steps(step)) is not None:
        for each in inner:
            yield from leaves(each)
    elif not (step is None or isinstance(step, str)):
        yield step


def leaving_ranges(steps: list[Any]) -> Iterator[str]:
    """The name of each that may make a feature which no column's least or greatest value bounds."""
    for one in (one for step in steps for one in leaves(step)):
        if isinstance(one, FrozenEstimator):
            yield from leaving_ranges([one.estimator])
        elif not _keeps_ranges(one):
            yield type(one).__name__


def _keeps_ranges(step: Any) -> bool:
    if type(step) is FunctionTransformer:
        return step.func in (None, np.log, np.log1p, np.sqrt)
    if type(step) is SimpleImputer:
        # A number that marks a missing cell widens its column's range, and not the feature's.
        return not isinstance(mark := step.missing_values, Real) or math.isnan(mark)
    return type(step) in _KEEP_RANGES


def _chooses(columns: Any) -> bool:
    """Whether a function of the user's picks the columns, which it may do by their values."""
    return callable(columns) and not isinstance(columns, make_column_selector)


def _learns(step: Any) -> _Learns:
    """By the exact type, since a subclass may do anything."""
    kind = type(step)
    if kind is FrozenEstimator or kind in _ROW_BY_ROW or _is_told_everything(step):
        return _Learns.NOTHING
    unsupervised = kind.__module__.startswith(_UNSUPERVISED) and kind is not TargetEncoder
    if kind is ColumnTransformer:
        inner = [*(each for _, each, _ in step.transformers), step.remainder]
        unsupervised = all(
            _learns(one) is not _Learns.FROM_ANYTHING for each in inner for one in leaves(each)
        )
    return _Learns.FROM_X if unsupervised or kind is VarianceThreshold else _Learns.FROM_ANYTHING


def _is_told_everything(step: Any) -> bool:
    kind = type(step)
    if kind is FunctionTransformer:
        # Any other function gets the whole table, and may take its mean.
        return step.func is None or isinstance(step.func, np.ufunc)
    if kind in (OneHotEncoder, OrdinalEncoder):
        counts = step.min_frequency is not None or step.max_categories is not None
        return not (isinstance(step.categories, str) or counts)
    if kind is SimpleImputer:
        return step.strategy == "constant" and not step.add_indicator
    return kind is CountVectorizer and step.vocabulary is not None


def is_unmoved(step: Any, moves_rows: bool) -> bool:
    """Bad rows that leave X as it is leave whatever is learnt from X alone."""
    return _learns(step) in {_Learns.NOTHING} | (set() if moves_rows else {_Learns.FROM_X})


def of_steps(changed: list[Any]) -> list[Obstacle]:
    names = [*dict.fromkeys(type(one).__name__ for one in changed)]
    if not names:
        return []
    cure = FREEZE if len(names) == 1 else FREEZE.replace("freeze it", "freeze each")
    return [Obstacle.of_step(f"the {plural(len(names), 'step')} {joined(names)}", cure)]


def solver_rule(last: Any, features: Any) -> SolverRule:
    """What a fitted classifier's stopping rule promises, on the rows that it sees."""
    solver, tol = (
        getattr(last, "solver_", getattr(last, "solver", None)),
        getattr(last, "tol", 0),
    )
    if solver in ("cholesky", "svd"):
        return SolverRule()
    caveat = EXACT_MINIMUM * (tol > _TIGHT)
    if solver in ("newton-cg", "newton-cholesky") and caveat:
        return SolverRule(caveat, min(tol, 1.0))
    if solver != "lbfgs":
        return SolverRule(caveat)
    # A gradient g lets a step gain g²/2L, where L bounds the objective's curvature.
    entries = features.data if issparse(features) else np.asarray(features, float)
    curvature = (1 + float(np.square(entries).sum()) / features.shape[0]) / 4
    gain, loosest = _TIMES_LESS * _LEAST_GAIN, _LOOSEST
    if last.coef_.dtype == np.float32:
        # The objective is then too coarse to show any smaller gain.
        gain, loosest = float(np.finfo(np.float32).eps), _LOOSEST_IN_SINGLE
    unnoticed = math.sqrt(2 * curvature * gain)
    obstacle = _TOO_LARGE if unnoticed > max(tol, loosest) else None
    return SolverRule(caveat, min(max(tol, unnoticed), 1.0), obstacle)
