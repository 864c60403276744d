"""Reads an estimator, through the pipelines and searches around it."""

import copy
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import RidgeClassifier, RidgeClassifierCV
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from api_schemas.models import Model
from api_schemas.witnesses import Assumption
from breakdown.estimators.classifier import RobustClassifier
from breakdown.estimators.errors import InputError, unsupported
from breakdown.estimators.labels import parsed_model
from breakdown.estimators.own_model import LOOSE_TOLERANCE, OwnModel
from breakdown.estimators.specs import TUNE_THEMSELVES, require_known, spec_for
from breakdown.frames import as_series, column_names, dense, is_pandas, one_column
from breakdown.sparse_rows import stays_sparse
from breakdown.wording import named

_FROZEN_STEPS = Assumption(
    code="frozen_preprocessing",
    message="The pipeline's earlier steps stay as they were fitted on the clean rows. Angles, "
    "radii, coefficients and a witness's points are in the columns that its last step sees.",
)
_FROZEN_TUNING = Assumption(
    code="frozen_regularization",
    message="The parameters stay those that the search chose on the clean rows.",
)
_FROZEN_WEIGHTS = Assumption(
    code="frozen_class_weights",
    message="The balanced class weights stay those of the clean rows. To refit a witness, set "
    "`class_weight` to the request's, since `balanced` would count the bad labels.",
)


@dataclass
class ScikitModel(OwnModel):
    given: Any = None
    """X"""
    whole: Any = None
    steps: list[Any] = field(default_factory=list)
    last: Any = None

    def seen(self, rows: Any) -> Any:
        for step in self.steps:
            rows = step.transform(rows)
        return rows

    def seen_row(self, row: dict[str, Any]) -> Any:
        if not self.steps:
            return None
        if len(row) == 1 and _is_texts(self.given):
            return self.seen([*row.values()])  # A text, under any name.
        names = column_names(self.given) or [f"x{at}" for at in range(np.shape(self.given)[1])]
        row = {str(name): np.nan if value is None else value for name, value in row.items()}
        if issparse(self.given):
            row = dict.fromkeys(names, 0.0) | row
        if lacking := [name for name in names if name not in row]:
            raise InputError("unknown_column", f"The criterion's row lacks {named(lacking)}.")
        values = [[row[name] for name in names]]
        if is_pandas(self.given):
            return self.seen(type(self.given)(values, columns=self.given.columns))
        if isinstance(self.given, pl.DataFrame):
            return self.seen(pl.DataFrame(values, names, orient="row"))
        return self.seen(np.array(values, object if str in map(type, values[0]) else float))

    def deployable(self, classifier: Any) -> Any:
        return _ending_in(self.whole, classifier)

    def solver_fault(self) -> str | None:
        """Fits a copy on these rows. Only a solver that shuffles may then give other scores."""
        last, again = self.last, clone(self.last)
        if isinstance(last, RobustClassifier):
            return None
        most = getattr(last, "max_iter", None) or -1
        # A search's count is that of its folds.
        counted = (
            not isinstance(last, TUNE_THEMSELVES) and getattr(last, "n_iter_", None) is not None
        )
        stopped = counted and 0 < most <= np.max(last.n_iter_)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            _fit(again, self.rows, self.y, self.sample_weight)
        if stopped or any(issubclass(each.category, ConvergenceWarning) for each in caught):
            return "its solver stopped early. Raise `max_iter`, or scale the columns"
        assert self.scores is not None
        apart = np.std(again.decision_function(self.rows) - self.scores) / (self.scores.std() or 1)
        if apart > (0.02 if getattr(last, "solver", "") in ("sag", "saga") else 0.002):
            return None
        return LOOSE_TOLERANCE


def read_estimator(model: Any, X: Any, y: Any, sample_weight: Any) -> ScikitModel:
    if not hasattr(model, "get_params") or isinstance(model, type):
        require_known(model)
    if X is None:
        raise InputError("invalid_table", "Give the training rows, X and y, with the model.")
    labels = one_column(y, "y", X.shape[0] if hasattr(X, "shape") else len(X))
    was_fitted = _is_fitted(model)
    own = ScikitModel(None, X, y, sample_weight, column_names(X), given=X)
    own.whole, own.index = model if was_fitted else clone(model), X.index if is_pandas(X) else None
    own.last = last = _unwrapped(own, labels, was_fitted)

    own.classes = list(last.classes_ if hasattr(last, "classes_") else _distinct(labels))
    features = own.rows if stays_sparse(own.rows) else np.asarray(dense(own.rows))
    try:
        own.model = parsed_model(spec_for(last, features := features.astype(float, copy=False)))
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        detail = f"{type(last).__name__} needs numbers ({error}). Encode them in a Pipeline."
        raise InputError("text_in_numeric_column", detail) from None
    if len(own.classes) > 2:
        own.model = _of_several_classes(own, own.model, labels)
    if was_fitted and np.isfinite(features.sum()):
        own.scores = last.decision_function(own.rows)
    return own


def _unwrapped(own: ScikitModel, y: Any, fitted: bool) -> Any:
    """The classifier. On the way it fits what must be fitted, and takes the rows through."""
    model, tuned = own.whole, False
    while isinstance(model, Pipeline | BaseSearchCV):
        if isinstance(model, Pipeline):
            for _, step in model.steps[:-1]:
                if step not in (None, "passthrough"):
                    _pass_through(own, step, y, fitted)
            model = model.steps[-1][1]
            continue
        if not model.refit:
            reason = "it keeps no best estimator. Set `refit=True`."
            raise unsupported(f"{type(model).__name__}(refit=False)", reason)
        searched = model if fitted else model.fit(own.rows, y)
        model, fitted, tuned = searched.best_estimator_, True, True
    require_known(model)
    if isinstance(model, TUNE_THEMSELVES):
        model, tuned = model if fitted else _fit(model, own.rows, y, own.sample_weight), True
    own.assumptions = [_FROZEN_STEPS] * bool(own.steps) + [_FROZEN_TUNING] * tuned
    return model


def _pass_through(own: ScikitModel, step: Any, y: Any, fitted: bool) -> None:
    if not hasattr(step, "transform"):
        reason = "it changes the rows. Resample first, and give those rows with the later steps."
        raise unsupported(f"The pipeline's step {type(step).__name__}", reason)
    own.rows = step.transform(own.rows) if fitted else step.fit_transform(own.rows, y)
    own.steps.append(step)
    try:
        names = column_names(own.rows) or [*map(str, step.get_feature_names_out(own.names))]
    except (AttributeError, ValueError):
        # It may have reordered the columns, so their old names would be a guess.
        names = None
    own.names = names


def _of_several_classes(own: ScikitModel, model: Model, y: Any) -> Model:
    """Refuses what is neither multinomial nor one against the rest with our class weights."""
    last, name = own.last, f"A multi-class {type(own.last).__name__}"
    if isinstance(last, SVC):
        reason = "it fits each pair of classes apart. Use LinearSVC or LogisticRegression."
        raise unsupported(name, reason)
    if getattr(last, "solver", None) == "liblinear":
        raise unsupported(
            f"{name}(solver='liblinear')", "it is not multinomial. Use another solver."
        )
    if isinstance(last, RidgeClassifier | RidgeClassifierCV) and model.class_weight:
        raise unsupported(f"{name} with `class_weight`", "use LinearSVC or LogisticRegression.")
    if not (isinstance(last, LinearSVC) and model.class_weight == "balanced"):
        return model
    # liblinear balances the classes among themselves, and not each against its rest.
    classes, rows = np.array(own.classes), own.sample_weight
    weights = compute_class_weight("balanced", classes=classes, y=y, sample_weight=rows)
    by_class = dict(zip(classes.tolist(), weights.tolist(), strict=True))
    own.assumptions.append(_FROZEN_WEIGHTS)
    return parsed_model(model.model_dump() | {"class_weight": by_class})


def _is_texts(rows: Any) -> bool:
    return (
        getattr(rows, "ndim", 1) == 1
        and not column_names(rows)
        and isinstance(next(iter(rows)), str)
    )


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


def _fit(estimator: Any, rows: Any, y: Any, sample_weight: Any) -> Any:
    weighted = sample_weight is not None and has_fit_parameter(estimator, "sample_weight")
    return estimator.fit(
        rows, np.ravel(y), **({"sample_weight": sample_weight} if weighted else {})
    )


def _ending_in(model: Any, classifier: Any) -> Any:
    if isinstance(model, BaseSearchCV):
        return _ending_in(model.best_estimator_, classifier)
    if not isinstance(model, Pipeline):
        return classifier
    (name, last), pipeline = model.steps[-1], copy.copy(model)
    pipeline.steps = [*copy.deepcopy(model.steps[:-1]), (name, _ending_in(last, classifier))]
    return pipeline
