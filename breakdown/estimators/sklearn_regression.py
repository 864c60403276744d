"""Reads one of scikit-learn's linear regressions, alone or behind steps, and trains it again."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LinearRegression, PoissonRegressor, Ridge
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    RobustScaler,
    StandardScaler,
)
from sklearn.utils import get_tags

from breakdown.api_schemas.contamination import Contamination
from breakdown.api_schemas.models import Model
from breakdown.api_schemas.steps import Steps
from breakdown.arrays import Floats
from breakdown.estimators.inputs import (
    InputError,
    checked_weights,
    column_names,
    dense,
    is_pandas,
    numbers_in,
    unsupported,
)
from breakdown.estimators.own_model import EXACT_MINIMUM, SAME_FIT, SolverRule, scores_apart
from breakdown.estimators.own_regression import (
    Obstacles,
    OwnEstimates,
    OwnRegression,
    Sample,
    informative_columns,
    seconds_to_fit,
)
from breakdown.estimators.raw_rows import copied, indexable, taken
from breakdown.estimators.sklearn_fits import Parts
from breakdown.estimators.sklearn_model import weight_options
from breakdown.estimators.sklearn_obstacles import FREEZE, inner_steps, is_unmoved, leaves, of_steps
from breakdown.results.obstacles import Obstacle
from breakdown.results.retraining.scikit import fit_quietly, fresh_copy, isolated, unseeded
from breakdown.wording import cause_of

_KNOWN = (LinearRegression, Ridge, PoissonRegressor)
_SCALERS = (StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler)
_POSITIVE = Obstacle("No proof covers `positive=True`. Leave it out.")
_TRUNCATES = Obstacle(
    "LinearRegression ignores the directions in which the rows vary least, and these columns come "
    "near its `tol`. Scale them, or lower `tol`."
)


@dataclass(frozen=True)
class _Trained:
    last: Any
    seen: Any
    """The rows, as the last step got them."""
    names: list[str]
    converged: bool


@dataclass(kw_only=True)
class ScikitRegression(OwnRegression):
    whole_model: Any
    given: Any
    """X"""
    outcomes: Floats
    seed: int
    of_solver: list[Obstacle]

    def refit(self, sample: Sample) -> OwnEstimates:
        y = self.outcomes[sample.rows] if sample.outcomes is None else sample.outcomes
        rows = taken(self.given, sample.rows)
        return self.estimates(_trained(self.whole_model, rows, y, sample.weights, self.seed))

    def estimates(self, fit: _Trained) -> OwnEstimates:
        last, design = fit.last, np.asarray(dense(fit.seen), float)
        places = {name: at for at, name in enumerate(fit.names)}
        return OwnEstimates(
            parameters=np.append(last.coef_, last.intercept_).astype(float),
            design=np.column_stack([design, np.full(len(design), float(last.fit_intercept))]),
            places=np.array([places.get(name, -1) for name in self.names or ()]),
            intercept=float(last.intercept_),
            converged=fit.converged,
            may_lack_rank=self.model.regularization == 0,
        )

    def obstacles(self, threat: Contamination, feature: str) -> Obstacles:
        parts, drops = Parts.of(self.whole_model), threat.type == "drop"
        # Some copies of a counted row make a row of their own if their outcome is wrong.
        moves_rows = drops or self.weights_are_counts
        changed = [one for s in parts.steps for one in leaves(s) if not is_unmoved(one, moves_rows)]
        final = _side_by_side(parts.steps[-1]) if changed else []
        is_final = [any(one is each for each in final) for one in changed]
        found = Obstacles([*self.of_solver])
        if all(is_final) and all(map(self._changes_only_units, changed)):
            if any(type(one) in _SCALERS for one in changed):
                found.to_size.append(Obstacle.of_step("the scaler's units", FREEZE))
        else:
            found.to_all += of_steps(changed)
        if any(unseeded(step) for step in parts.steps) and moves_rows:
            found.to_all += of_steps(parts.steps)
        return found

    def _changes_only_units(self, step: Any) -> bool:
        is_free = self.model.regularization == 0 and self.model.fit_intercept
        if type(step) is OneHotEncoder:
            # A level that loses its rows loses a column of zeros, or else is the baseline.
            merges = step.min_frequency is not None or step.max_categories is not None
            return not merges and (step.drop is None or (is_free and step.drop != "if_binary"))
        return type(step) in _SCALERS and (is_free or self.model.standardize is True)


def _side_by_side(step: Any) -> list[Any]:
    """The transformers whose columns go straight to the last step."""
    inner = inner_steps(step) if type(step) is ColumnTransformer else None
    return [step] if inner is None else inner


def is_regressor(model: Any) -> bool:
    last = Parts.of(model).last
    return isinstance(last, BaseEstimator) and get_tags(last).estimator_type == "regressor"


def read_regressor(
    model: Any, X: Any, y: Any, sample_weight: Any, are_counts: bool, seed: int
) -> ScikitRegression:
    parts = Parts.of(model)
    _require_covered(parts)
    if X is None:
        raise InputError("invalid_table", "Give the training rows, X and y, with the model.")
    X = indexable(X)
    outcomes = numbers_in(y, "y", X.shape[0] if hasattr(X, "shape") else len(X))
    what = "counts" if are_counts else "sample_weight"
    weights = checked_weights(sample_weight, what, len(outcomes))
    try:
        fit = _trained(model, X, outcomes, weights, seed)
    except Exception as error:  # The model is the user's, and may raise anything.
        detail = f"Your model cannot be trained on these rows. {cause_of(error)}"
        raise InputError("training_failed", detail) from error
    last, features = fit.last, np.asarray(dense(fit.seen), float)
    solver = getattr(last, "solver_", getattr(last, "solver", "lsqr" * issparse(fit.seen) or "svd"))
    # Every Ridge has a `random_state`, and only two of its solvers read it.
    random_parts = [*parts.steps, *[parts.last] * (solver in ("sag", "saga"))]
    if hasattr(parts.last, "coef_") and not any(map(unseeded, random_parts)):
        _require_same_fit(model, X, fit)
    kept = informative_columns(features, last.fit_intercept)
    if not len(kept):
        raise InputError("no_features", "X has no column whose values vary.")
    is_exact = solver in ("cholesky", "svd") and np.asarray(last.coef_).dtype == float
    is_poisson = type(last) is PoissonRegressor
    own = ScikitRegression(
        model=_spec(parts, weights is None),
        rows=features[:, kept],
        y=y if is_pandas(y) and np.ndim(y) == 1 else outcomes,
        sample_weight=weights,
        weights_are_counts=are_counts,
        names=[fit.names[at] for at in kept],
        index=X.index if is_pandas(X) else None,
        solver=SolverRule(EXACT_MINIMUM * (not is_exact)),
        borrows_test=True,
        steps=Steps(penalty_per_row=True) if is_poisson and last.alpha else None,
        work=seconds_to_fit(features.shape, not is_exact),
        whole_model=fresh_copy(model, seed),
        given=X,
        outcomes=outcomes,
        seed=seed,
        of_solver=[_POSITIVE] * getattr(last, "positive", False) + [_TRUNCATES] * _truncates(last),
    )
    own.clean = own.estimates(fit)
    return own


def _require_covered(parts: Parts) -> None:
    """By the exact type, since a subclass may fit anything."""
    others = [type(each).__name__ for each in parts.searches] + parts.unknown_pipelines
    others += [type(parts.last).__name__] * (type(parts.last) not in _KNOWN)
    if others:
        reason = (
            "the regressors that are covered are scikit-learn's own LinearRegression, Ridge and "
            "PoissonRegressor, alone or in a Pipeline."
        )
        raise unsupported(others[0], reason)


def _require_same_fit(model: Any, X: Any, fit: _Trained) -> None:
    try:
        with isolated(0):
            apart = scores_apart(fit.last.predict(fit.seen), np.ravel(model.predict(copied(X))))
    except ValueError:
        apart = np.inf
    if apart > SAME_FIT:
        detail = (
            "A copy of your model, trained on these rows, is another model than yours. Give the "
            "X, y and `sample_weight` that it was fitted on, or an unfitted model."
        )
        raise InputError("model_mismatch", detail)


def _spec(parts: Parts, is_unweighted: bool) -> Model:
    last, is_poisson = parts.last, type(parts.last) is PoissonRegressor
    alpha = float(np.ravel(getattr(last, "alpha", 0))[0])
    scaler: Any = parts.steps[-1] if parts.steps else None
    # Standardising columns that are already standardised repeats the scaler on any rows.
    repeats = type(scaler) is StandardScaler and scaler.with_std and is_unweighted
    return Model(
        loss="poisson" if is_poisson else "least_squares",
        regularization=alpha / 2 if is_poisson or not alpha else None,
        C=None if is_poisson or not alpha else float(np.clip(1 / (2 * alpha), 1e-12, 1e12)),
        fit_intercept=bool(last.fit_intercept),
        standardize=bool(repeats and alpha and last.fit_intercept),
    )


def _truncates(last: Any) -> bool:
    values = getattr(last, "singular_", np.ones(1))
    real = values[values > 1e-12 * values[0]]
    return bool(len(real) and real[-1] < 10 * getattr(last, "tol", 0) * real[0] and len(real) > 1)


def _trained(model: Any, rows: Any, y: Floats, weights: Floats | None, seed: int) -> _Trained:
    again = fresh_copy(model, seed)
    options = {} if weights is None else dict.fromkeys(weight_options(again, False), weights.copy())
    warned = fit_quietly(again, copied(rows), y.copy(), options, seed)
    parts, seen, names = Parts.of(again), copied(rows), column_names(rows)
    with isolated(seed):
        for step in parts.steps:
            seen = step.transform(seen)
            names = column_names(seen) or _names_after(step, names)
    names = names or [f"x{at}" for at in range(np.shape(seen)[1])]
    return _Trained(parts.last, seen, names, not warned)


def _names_after(step: Any, names: list[str] | None) -> list[str] | None:
    try:
        return [*map(str, step.get_feature_names_out(names))]
    except (AttributeError, ValueError):  # Not every step names its columns.
        return None
